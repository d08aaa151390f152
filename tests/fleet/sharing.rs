//! What one proxy of a fleet learns, all know.

use futures_util::future::join_all;
use pgleash_harness::{AGENT, Proxy, eventually};
use serde_json::json;

use super::{Fleet, others_refusal};
use crate::PGLEASH;
use crate::door::passwords::salt;
use crate::identity::budgets::{assert_over, used};
use crate::identity::{Credential, ENDLESS, sleepers};

#[tokio::test]
async fn a_credential_works_everywhere_at_once_and_a_revocation_ends_it_everywhere() {
    let fleet = Fleet::open(|config| config).await;
    let [first, second] = fleet.proxies();
    let added = Credential::from_cli(first, &["add", "helper"]);
    let run = Credential::from_cli(second, &["mint", "helper", "--label", "it's ünï"]);
    let mut wires = Vec::new();
    for proxy in fleet.proxies() {
        assert_eq!([added.works(proxy).await, run.works(proxy).await], [[true; 2]; 2]);
        let mut wire = run.endpoint(proxy).wire().await;
        wire.query(ENDLESS).send().await;
        wires.push(wire);
    }
    eventually("both run", async || sleepers(&fleet.shop).await.len() == 2).await;

    first.cli(&["agent", "revoke", "helper"]).ok();
    for (wire, proxy) in wires.iter_mut().zip(fleet.proxies()) {
        assert_eq!(wire.replies().await.code(), Some("28000"));
        assert_eq!([added.works(proxy).await, run.works(proxy).await], [[false; 2]; 2]);
        assert!(!proxy.folder().join("state/state.db").exists());
    }
    eventually("both have stopped", async || sleepers(&fleet.shop).await.is_empty()).await;

    second.cli(&["agent", "revoke", "other"]).ok();
    let replacement = Proxy::start(PGLEASH, &fleet.config).await;
    assert_eq!(others_refusal(&replacement).await.unwrap(), "28000");
    replacement.cli(&["agent", "restore", "other"]).ok();
    eventually("it is back", async || others_refusal(second).await.is_none()).await;
}

#[tokio::test]
async fn a_budget_is_the_fleets_and_every_row_counts_once() {
    let fleet = Fleet::open(|config| config.policy("budget = { rows = 1000 }")).await;
    let [first, second] = fleet.proxies();
    let mut idle = second.wire().await;
    let spend = async |proxy: &Proxy| {
        let (mut wire, mut other) = (proxy.wire().await, proxy.other_agent().wire().await);
        for _ in 0..30 {
            wire.run("select * from numbers limit 10").await.ok();
            other.run("select * from numbers limit 1").await.ok();
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    join_all(fleet.proxies().map(spend)).await;
    eventually("both have settled", async || used(first)["rows"] == 600).await;

    let mut replacement = Proxy::start(PGLEASH, &fleet.config).await;
    let replies = replacement.wire().await.run("table numbers").await;
    assert_eq!((replies.row_count(), replies.code()), (400, Some("53400")));
    assert!(replacement.stop().await.success());
    // This proxy has long known the account, and reads nothing that would cost a row.
    let free = "select * from numbers where false";
    eventually("it is spent", async || idle.run(free).await.error().is_some()).await;
    assert_over(&idle.run("table numbers").await, "1000 rows");
    assert_eq!(used(second)["rows"], 1000);
    first.other_agent().wire().await.run("select * from numbers limit 940").await.ok();
}

#[tokio::test]
async fn a_page_follows_on_any_proxy_and_no_salt_tells_them_apart() {
    let fleet = Fleet::open(|config| config).await;
    let [first, second] = fleet.proxies();
    let mut arguments = json!({"from": "numbers", "page": {"size": 2}});
    arguments["page"]["after"] =
        first.http().ok("read_rows", arguments.clone()).await["next"].take();
    assert_eq!(second.http().ok("read_rows", arguments).await["rows"], json!([[3], [4]]));
    for name in [AGENT, "nobody"] {
        assert_eq!(salt(first, name).await, salt(second, name).await);
    }
}
