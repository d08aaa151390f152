//! A cancel that lands on the wrong proxy.

use pgleash_harness::{Canceller, Response, eventually};

use super::Fleet;
use crate::identity::{ENDLESS, sleepers};
use crate::mcp::cancel::{cancel, in_new_session};
use crate::mcp::query;

#[tokio::test]
async fn it_stops_its_own_statement_and_no_other() {
    let fleet = Fleet::open(|config| config).await;
    let ([first, second], shop) = (fleet.proxies(), &fleet.shop);
    let (mut wire, mut bystander) = (first.wire().await, first.wire().await);
    let astray = Canceller { address: second.endpoint().address, ..wire.canceller() };
    wire.query(ENDLESS).send().await;
    bystander.query(ENDLESS).send().await;
    eventually("both run", async || sleepers(shop).await.len() == 2).await;

    // A guess costs the store nothing.
    let refuse = "alter table pgleash.cancels add constraint none check (false)";
    fleet.store.execute(refuse).await;
    for at in [0, 7] {
        let mut guess = astray.clone();
        guess.key[at] ^= 1;
        guess.cancel().await;
    }
    assert!(!second.log().contains("cannot use the state store"), "{}", second.log());
    fleet.store.execute("alter table pgleash.cancels drop constraint none").await;

    astray.cancel().await;
    assert_eq!(wire.replies().await.code(), Some("57014"));
    // One that comes too late is over when its sender is let go.
    astray.cancel().await;
    wire.run("select pg_sleep(0.5)").await.ok();
    assert_eq!(sleepers(shop).await.len(), 1);

    // That of a client which has left does not stay.
    drop(wire);
    astray.cancel().await;
    let left = async || fleet.store.execute("table pgleash.cancels").await.row_count();
    eventually("none is left", async || left().await == 0).await;
}

#[tokio::test]
async fn so_does_one_of_mcp() {
    let fleet = Fleet::open(|config| config).await;
    let ([first, second], shop) = (fleet.proxies(), &fleet.shop);
    let (own, other) = (in_new_session(&first.http()).await, in_new_session(&first.http()).await);
    let mut cancelled = own.begin("POST", "mcp", &query(7, ENDLESS)).await;
    let _spared = other.begin("POST", "mcp", &query(7, "select pg_sleep(3601)")).await;
    eventually("both run", async || sleepers(shop).await.len() == 2).await;
    cancel(&own.at(second.http_address()), 7).await;
    assert_eq!(Response::read(&mut cancelled).await.text, "");
    eventually("one has stopped", async || sleepers(shop).await.len() == 1).await;
    assert!(sleepers(shop).await[0].contains("3601"));
}
