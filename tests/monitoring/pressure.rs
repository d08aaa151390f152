//! Heavy agents give way to a crowded pool and to a replica that falls behind, and nobody else does.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pgleash_harness::{Database, Postgres, Proxy, Replies, Wire, eventually};
use serde_json::json;
use tokio::time::sleep;

use super::{Scrape, config, with_replica};
use crate::PGLEASH;
use crate::proxy::scene::{assert_stopped, run_all};

pub const RULES: [&str; 2] = ["pool_wait", "replica_lag"];
const ON_REPLICA: &str = "select pg_is_in_recovery()";
/// A new statement gives way once earlier ones have waited for 2 s.
const LIMITS: &str = "timeout = '6s'\nidle_in_transaction = '1m'";

async fn assert_told_to_retry(proxy: &Proxy, wire: &mut Wire, rule: &str) {
    let http = proxy.http();
    let (replies, response) =
        tokio::join!(wire.run("select 1"), http.call("query", json!({"sql": "select 1"})));
    assert_stopped(&replies, "53400", rule);
    assert!(replies.error().unwrap().other[&'H'].starts_with("Try again in "), "{replies:?}");
    assert_eq!((response.status, &response.json()["error"]["rule"]), (429, &json!(rule)));
    assert!((1..=12).contains(&response.header("retry-after").unwrap().parse().unwrap()));
    let refusals = format!("pgleash_statements_total{{outcome=\"refused\",rule=\"{rule}\"}}");
    assert_eq!(Scrape::of(proxy).await.sum(&refusals), 2.0);
}

/// The pool's one backend is held, three statements have waited for over 4 s, and a fifth client is idle.
async fn crowded(policy: &str) -> (Proxy, Database, Vec<Wire>) {
    let db = Postgres::shared().database().await;
    let config = config(&db)
        .database("pool_size = 1")
        .policy(LIMITS)
        .policy("timeout = '12s'")
        .policy(policy);
    let proxy = Proxy::start(PGLEASH, config).await;
    let mut wires = join_all((0..5).map(|_| proxy.wire())).await;
    run_all(&mut wires[0], &["begin", "select 1"]).await;
    for wire in &mut wires[1..4] {
        wire.query("select 1").send().await;
    }
    sleep(Duration::from_millis(4600)).await;
    (proxy, db, wires)
}

async fn all_replies(wires: &mut [Wire]) -> Vec<Replies> {
    join_all(wires.iter_mut().map(async |wire| wire.replies().await.ok())).await
}

#[tokio::test]
async fn in_a_crowded_pool_the_heavy_agent_is_told_to_retry_and_the_light_one_is_served() {
    let (proxy, _db, mut heavy) = crowded("").await;
    let mut light = proxy.other_agent().wire().await;
    light.query("select 1").send().await;
    assert_told_to_retry(&proxy, &mut heavy[4], RULES[0]).await;

    heavy[4].query("set timezone = 'Asia/Tokyo'").send().await;
    heavy[0].run("commit").await.ok();
    light.replies().await.ok();
    all_replies(&mut heavy[1..]).await;
    heavy[4].run("select 1").await.ok();
}

#[tokio::test]
async fn observe_mode_refuses_nothing() {
    let (_proxy, _db, mut wires) = crowded("mode = 'observe'").await;
    wires[4].query("select 1").send().await;
    sleep(Duration::from_millis(200)).await;
    wires[0].run("commit").await.ok();
    all_replies(&mut wires[1..]).await;
}

#[tokio::test]
async fn a_pause_is_no_pressure() {
    let db = Postgres::shared().database().await;
    let config = config(&db).database("pool_size = 1").policy(LIMITS);
    let proxy = Proxy::start(PGLEASH, config.set("console", "admin_users = ['other']")).await;
    let mut console = proxy.other_agent().in_database("pgbouncer").wire().await;
    let mut wires = join_all((0..6).map(|_| proxy.wire())).await;
    console.run("pause").await.ok();
    for wire in &mut wires[..4] {
        wire.query("select pg_sleep(0.1)").send().await;
    }
    sleep(Duration::from_millis(2400)).await;
    wires[4].query("select 1").send().await;
    console.run("resume").await.ok();
    wires[5].query("select 1").send().await;
    all_replies(&mut wires).await;
}

#[tokio::test]
async fn a_small_pool_that_is_saturated_with_quick_statements_refuses_none() {
    let db = Postgres::shared().database().await;
    let proxy = Proxy::start(PGLEASH, config(&db).database("pool_size = 1").policy(LIMITS)).await;
    let wires = join_all((0..20).map(|_| proxy.wire())).await;
    let began = Instant::now();
    join_all(wires.into_iter().map(async |mut wire| {
        while began.elapsed() < Duration::from_secs(3) {
            wire.run("select pg_sleep(0.005)").await.ok();
        }
    }))
    .await;
    assert!(Scrape::of(&proxy).await.sum("pgleash_pool_wait_seconds_sum") > 30.0);
}

#[tokio::test]
async fn an_agent_that_holds_up_replay_is_rationed_until_the_replica_is_out_of_use() {
    let primary = Postgres::new("autovacuum = off");
    let db = primary.database().await;
    db.execute("create table events as select generate_series(1, 1000) as id").await;
    let replica = primary.replica("max_standby_streaming_delay = -1");
    let config = with_replica(&db, &replica).database("max_replica_lag = '18s'").policy(LIMITS);
    let proxy = Proxy::start(PGLEASH, config).await;
    let mut heavy = join_all((0..5).map(|_| proxy.wire())).await;
    let mut light = proxy.other_agent().wire().await;
    let gauge = async |name: &str| Scrape::of(&proxy).await.sum(&format!("pgleash_{name}"));
    let reads_replica = async |wire: &mut Wire| wire.run(ON_REPLICA).await.value() == "t";
    eventually("reads go to the replica", async || reads_replica(&mut light).await).await;
    for wire in &mut heavy[..3] {
        run_all(wire, &["begin isolation level repeatable read", "table events"]).await;
        assert!(reads_replica(wire).await);
    }
    assert!(gauge("replica_lag_seconds").await < 6.0);

    // Replay of the vacuum must wait for those snapshots.
    db.execute("delete from events where id > 500").await;
    db.execute("vacuum (truncate false) events").await;
    db.execute("insert into events values (0)").await;
    eventually("it is rationed", async || gauge("replica_rationed").await == 1.0).await;
    assert!(reads_replica(&mut light).await && reads_replica(&mut heavy[0]).await);
    assert!((9.0..18.0).contains(&gauge("replica_lag_seconds").await));
    let asked = Instant::now();
    assert_told_to_retry(&proxy, &mut heavy[3], RULES[1]).await;
    assert!(asked.elapsed() >= Duration::from_secs(2), "it was refused before it had been slowed");

    let usable = r#"server_usable{server="replica 1"}"#;
    eventually("it is out of use", async || gauge(usable).await == 0.0).await;
    assert!(gauge("replica_lag_seconds").await > 16.0 && gauge("replica_rationed").await == 0.0);
    let mut more = join_all((0..5).map(|_| proxy.wire())).await;
    for wire in &mut more {
        wire.run("begin").await.ok();
        assert!(!reads_replica(wire).await);
    }

    for wire in &mut heavy[..3] {
        wire.run("commit").await.ok();
    }
    eventually("it catches up", async || gauge("replica_lag_seconds").await < 1.0).await;
    for wire in &mut heavy {
        wire.run("begin").await.ok();
        assert!(reads_replica(wire).await);
    }
}
