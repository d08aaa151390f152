//! What becomes of each limit while the store is down, hangs or is set back.

use std::process::Command;

use pgleash_harness::{Config, Postgres, Proxy, Run, Wire, eventually, program};
use serde_json::json;

use super::{Fleet, others_refusal};
use crate::PGLEASH;
use crate::identity::budgets::{assert_over, used};
use crate::identity::{Credential, ENDLESS, shop, sleepers};
use crate::writes::valve::Valve;

async fn has_noticed(proxy: &Proxy) {
    eventually("it is logged", async || proxy.log().contains("cannot use the state store at "))
        .await;
}

#[tokio::test]
async fn while_it_is_down_what_was_known_holds_and_nothing_is_lost() {
    let fleet = Fleet::open(|config| config.policy("budget = { rows = 100 }\nmax_rows = 70")).await;
    let [first, second] = fleet.proxies();
    let [known, unseen] =
        ["known", "unseen"].map(|name| Credential::from_cli(first, &["add", name]));
    first.cli(&["agent", "revoke", "other"]).ok();
    let mut wire = first.wire().await;
    wire.run("select * from numbers limit 20").await.ok();
    assert_eq!(known.works(first).await, [true; 2]);
    eventually("it has settled", async || used(second)["rows"] == 20).await;

    let _inside = fleet.close_store().await;
    has_noticed(first).await;
    assert_eq!(first.get("/readyz").await.0, 200);
    assert_eq!(others_refusal(first).await.unwrap(), "28000");
    known.endpoint(first).wire().await.run("select * from numbers limit 1").await.ok();
    // Nobody knows what this one has spent elsewhere.
    assert_over(&unseen.endpoint(first).wire().await.run("table numbers").await, "cannot be read");
    assert_eq!(wire.run("table numbers").await.code(), Some("54000"));
    let replies = wire.run("table numbers").await;
    assert_eq!((replies.row_count(), replies.code()), (10, Some("53400")));

    let revocation = first.cli(&["agent", "revoke", "known"]);
    assert!(
        !revocation.succeeded() && revocation.stderr.contains("not currently accepting"),
        "{revocation:?}"
    );
    let start = Proxy::new(PGLEASH, &fleet.config).cli(&["serve"]);
    assert!(
        start.code == Some(1) && start.stderr.contains("cannot use the state store"),
        "{start:?}"
    );
    for text in [first.log(), revocation.stderr, start.stderr] {
        assert!(!text.contains(&fleet.store.owner.password));
    }

    fleet.reopen_store().await;
    eventually("the spending is stored", async || used(second)["rows"] == 100).await;
    let mut wire = unseen.endpoint(first).wire().await;
    eventually("it is served", async || {
        wire.run("select min(n) from numbers").await.error().is_none()
    })
    .await;
    assert!(!first.log().contains("has been replaced"));
}

#[tokio::test]
async fn while_it_hangs_credentials_expire_and_past_the_grace_nobody_is_served() {
    let fleet = Fleet::open(|config| {
        config
            .set("", "state_store_grace = '8s'")
            .set("policies.watched", "databases = ['shop']\nmode = 'observe'")
            .set("agents.other", "policy = 'watched'")
    })
    .await;
    let proxy = &fleet.shop.proxy;
    let (mut running, mut observed) = (proxy.wire().await, proxy.other_agent().wire().await);
    running.query(ENDLESS).send().await;
    let lasting = Credential::from_cli(proxy, &["mint", "bot"]);
    let brief = Credential::from_cli(proxy, &["mint", "bot", "--ttl", "3s"]);
    let mut expiring = brief.endpoint(proxy).wire().await;

    let mut holder = fleet.store.owner.wire().await;
    holder.run("begin; lock pgleash.revision").await.ok();
    assert_eq!(lasting.works(proxy).await, [true; 2]);
    assert!(expiring.replies().await.error().unwrap().message.contains("has expired"));

    assert_eq!(running.replies().await.code(), Some("57P03"));
    eventually("its query has stopped", async || sleepers(&fleet.shop).await.is_empty()).await;
    let refusal = Wire::login(&proxy.endpoint(), &[]).await.err().unwrap();
    assert!(refusal.message.contains("cannot tell who has been revoked"), "{refusal:?}");
    assert_eq!(proxy.http().call("query", json!({"sql": "select 1"})).await.status, 503);
    let (status, reason) = proxy.get("/readyz").await;
    assert!(status == 503 && reason.contains("state_store_grace"), "{reason}");
    observed.run("select 1").await.ok();

    drop(holder);
    proxy.wait_until_ready().await;
    proxy.wire().await.run("select 1").await.ok();
}

#[tokio::test]
async fn revocations_outlast_a_store_that_is_set_back_or_lost() {
    let fleet = Fleet::open(|config| config).await;
    let [first, second] = fleet.proxies();
    for _ in 0..5 {
        Credential::from_cli(first, &["mint", "bot"]);
    }
    first.cli(&["agent", "revoke", "other"]).ok();
    let revoked = "select from pgleash.agents where name = 'other' and revoked_at is not null";
    for loss in [
        "delete from pgleash.agents; update pgleash.revision set latest = 1",
        "drop schema pgleash cascade",
    ] {
        for proxy in fleet.proxies() {
            eventually("it is known", async || others_refusal(proxy).await.is_some()).await;
        }
        let mut inside = fleet.close_store().await;
        inside.run(loss).await.ok();
        fleet.reopen_store().await;
        // Only one that starts makes a store.
        drop(Proxy::start(PGLEASH, &fleet.config).await);
        eventually("it is there again", async || inside.run(revoked).await.row_count() == 1).await;
    }
    assert_eq!(others_refusal(second).await.unwrap(), "28000");
}

#[tokio::test]
async fn a_revocation_is_not_missed_for_a_revision_that_was_used_before() {
    let fleet = Fleet::open(|config| config).await;
    let proxy = &fleet.second;
    assert_eq!(Credential::from_cli(proxy, &["mint", "bot"]).works(proxy).await, [true; 2]);
    // A failover has lost revision 1, and another proxy has made a new one.
    let mut inside = fleet.close_store().await;
    let other_history = "delete from pgleash.credentials; insert into pgleash.agents values ('other', null, null, 1, 1)";
    inside.run(other_history).await.ok();
    fleet.reopen_store().await;
    eventually("it is known", async || others_refusal(proxy).await.is_some()).await;
}

#[tokio::test]
async fn a_failover_that_loses_a_revocation_does_not_undo_it_but_a_restore_meanwhile_does() {
    let fleet = Fleet::open(|config| config).await;
    let proxy = &fleet.shop.proxy;
    for name in ["other", "bot"] {
        proxy.cli(&["agent", "revoke", name]).ok();
    }
    for proxy in fleet.proxies() {
        let is_out = async || Wire::login(&proxy.endpoint(), &[]).await.is_err();
        eventually("both are known", is_out).await;
    }
    let mut inside = fleet.close_store().await;
    let history =
        "delete from pgleash.agents where name = 'other'; update pgleash.revision set latest = 3;
        update pgleash.agents set revoked_at = null, revision = 3";
    inside.run(history).await.ok();
    fleet.reopen_store().await;
    eventually("one is back", async || Wire::login(&proxy.endpoint(), &[]).await.is_ok()).await;
    assert_eq!(others_refusal(proxy).await.unwrap(), "28000");
    let revoked = "select string_agg(name, ' ') from pgleash.agents where revoked_at is not null";
    assert_eq!(inside.run(revoked).await.value(), "other");
}

#[tokio::test]
async fn a_backup_is_restored_under_running_proxies_and_revives_nobody() {
    let fleet = Fleet::open(|config| config).await;
    let proxy = &fleet.shop.proxy;
    let [leaked, kept, _, _] = [(); 4].map(|()| Credential::from_cli(proxy, &["mint", "bot"]));
    let (dsn, backup) = (fleet.store.owner.dsn(), proxy.folder().join("backup"));
    Run::of(
        Command::new(program("pg_dump")).args(["--format=custom", &dsn, "--file"]).arg(&backup),
    )
    .ok();
    for name in [leaked.field("user"), "other"] {
        proxy.cli(&["agent", "revoke", name]).ok();
    }
    for proxy in fleet.proxies() {
        eventually("it is known", async || others_refusal(proxy).await.is_some()).await;
    }
    fleet.close_store().await.run("drop schema pgleash cascade").await.ok();
    fleet.reopen_store().await;
    drop(Proxy::start(PGLEASH, &fleet.config).await);
    eventually("an empty one is in use", async || kept.works(proxy).await == [false; 2]).await;

    let restore = ["--clean", "--if-exists", "--single-transaction", "--dbname", &dsn];
    let is_restored = async || {
        Run::of(Command::new(program("pg_restore")).args(restore).arg(&backup)).succeeded()
    };
    // It may lose a deadlock with a proxy.
    eventually("it is restored", is_restored).await;
    eventually("the backup is in use", async || kept.works(proxy).await == [true; 2]).await;
    let newcomer = Proxy::start(PGLEASH, &fleet.config).await;
    for proxy in [proxy, &newcomer] {
        assert_eq!(leaked.works(proxy).await, [false; 2]);
        assert_eq!(others_refusal(proxy).await.unwrap(), "28000");
    }
}

#[tokio::test]
async fn the_first_act_after_a_backup_is_restored_holds() {
    let fleet = Fleet::open(|config| config).await;
    let proxy = &fleet.second;
    proxy.cli(&["agent", "revoke", "other"]).ok();
    eventually("it is known", async || others_refusal(proxy).await.is_some()).await;
    // What pg_restore does, to the table by which a proxy knows its store.
    let remake = "set search_path = pgleash; alter table revision rename to old;
        create table revision as table old; drop table old";
    fleet.store.execute(remake).await;
    for proxy in fleet.proxies() {
        eventually("it is noticed", async || proxy.log().contains("no longer the one")).await;
        // A login waits for the round that has noticed.
        Wire::login(&proxy.endpoint().as_user("unknown", "secret"), &[]).await.err().unwrap();
    }
    proxy.cli(&["agent", "restore", "other"]).ok();
    for proxy in fleet.proxies() {
        eventually("it is back", async || others_refusal(proxy).await.is_none()).await;
    }
}

#[tokio::test]
async fn spending_counts_once_whether_its_commit_or_the_answer_is_lost() {
    let store = Postgres::shared().database().await;
    let valve = Valve::before(store.owner.address).await;
    let dsn = store.owner.at(valve.address);
    let shop = shop(|it| it.state_store(&dsn).policy("budget = { rows = 1000 }")).await;
    let mut wire = shop.wire().await;
    let stored =
        async || store.execute("select coalesce(sum(rows), 0) from pgleash.spending").await.value();
    for (is_request, total) in [(true, "11"), (false, "22")] {
        valve.hold_at(move |bytes, to_server| {
            let word = if is_request { b"commit\0" } else { b"COMMIT\0" };
            to_server == is_request && bytes.windows(7).any(|it| it == word)
        });
        wire.run("select * from numbers limit 10").await.ok();
        valve.has_held().await;
        valve.cut();
        wire.run("select * from numbers limit 1").await.ok();
        eventually("all is stored", async || stored().await == total).await;
    }
}

#[tokio::test]
async fn one_that_takes_no_writes_counts_as_down() {
    let limits =
        |it: Config| it.set("", "state_store_grace = '2s'").policy("budget = { rows = 100 }");
    let fleet = Fleet::open(limits).await;
    let proxy = &fleet.second;
    fleet.store.execute("alter table pgleash.spending add constraint shut check (false)").await;
    proxy.wire().await.run("select * from numbers limit 10").await.ok();
    eventually("nobody is served", async || others_refusal(proxy).await.is_some()).await;
    fleet.store.execute("alter table pgleash.spending drop constraint shut").await;
    eventually("all are served", async || others_refusal(proxy).await.is_none()).await;
    eventually("nothing is lost", async || used(proxy)["rows"] == 10).await;
}
