//! Postgres restarted, promoted, frozen and out of connections, and the watchdog without its connection.

use std::time::Instant;

use pgleash_harness::{Config, Database, Endpoint, Frozen, Postgres, Wire, eventually};

use super::request::{Answer, Exchange, Request};
use super::scene::{Scene, database_on, dsn};
use crate::proxy::scene::wait_for_backends;

const FEW_CONNECTIONS: &str = "max_connections = 16";
const WATCHDOG: &str = "application_name = 'pgleash watchdog'";
const STUBBORN: &str = "
    create function stubborn() returns int language plpgsql as $$
    begin
        loop
            begin perform pg_sleep(60); exception when query_canceled then null; end;
        end loop;
    end $$";

async fn scene_on(server: &Postgres) -> Scene {
    Scene::open(database_on(server).await, |config| config).await
}

async fn terminate(db: &Database, condition: &str) {
    let sql =
        format!("select pg_terminate_backend(pid, 10000) from pg_stat_activity where {condition}");
    assert_ne!(db.execute_as_admin(&sql).await.row_count(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn restarted() {
    let server = Postgres::new("");
    let mut scene = scene_on(&server).await;
    for stop in [Postgres::stop, Postgres::kill] {
        scene.until_served().await;
        stop(&server);
        scene.endure().await;
        server.start();
    }
    scene.verdict("Postgres restarted", Instant::now()).await.assert_any(&["57P03"]);
    assert!(server.log().contains("automatic recovery in progress"));
}

/// `adjust` is given the logins at the primary and at the standby.
async fn fail_over(fault: &str, adjust: impl FnOnce(Config, [&Endpoint; 2]) -> Config) {
    let primary = Postgres::new("");
    let db = database_on(&primary).await;
    let standby = primary.replica("");
    let logins = [db.owner.clone(), db.owner.at(standby.address())];
    let mut scene = Scene::open(db, |config| adjust(config, logins.each_ref())).await;
    primary.kill();
    scene.endure().await;
    standby.promote();
    let ended = Instant::now();
    scene.db.owner.address = standby.address();
    scene.db.admin.address = standby.address();
    // The workload's transactions are SERIALIZABLE, which only a primary can run.
    scene.verdict(fault, ended).await.assert_any(&["57P03"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_listed_replica_promoted() {
    let adjust = |config: Config, [_, standby]: [&Endpoint; 2]| {
        config.database(&format!("replicas = ['{}']", dsn(standby)))
    };
    fail_over("A listed replica promoted", adjust).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_second_host_of_a_dsn_promoted() {
    let adjust = |config: Config, [primary, standby]: [&Endpoint; 2]| {
        let hosts = format!("{},{}", primary.address, standby.address);
        let dsn = dsn(primary).replace(&primary.address.to_string(), &hosts);
        config.database(&format!("primary = '{dsn}&target_session_attrs=primary'"))
    };
    fail_over("A DSN's second host promoted", adjust).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn frozen() {
    let server = Postgres::new("");
    let mut scene = scene_on(&server).await;
    let frozen = server.freeze();
    scene.until_logged("server is unusable").await;
    scene.endure().await;
    assert_eq!(scene.proxy.get("/readyz").await.0, 503);
    drop(frozen);
    scene.verdict("Postgres frozen", Instant::now()).await.assert_any(&["57014"]);
}

/// Ends those of the proxy's connections that meet the condition, and has others take every place.
async fn crowd_out(db: &Database, condition: &str) -> Vec<Wire> {
    let (other, role) = (db.role("other", "").await, &db.owner.user);
    db.execute_as_admin(&format!("alter role {role} nologin")).await;
    terminate(db, condition).await;
    let mut admin = db.admin.wire().await;
    let mut crowd = Vec::new();
    let refusal = loop {
        match Wire::login(&other, &[]).await {
            Ok(wire) => crowd.push(wire),
            Err(refusal) => break refusal,
        }
    };
    assert_eq!(refusal.code, "53300");
    admin.run(&format!("alter role {role} login")).await.ok();
    crowd.push(admin);
    crowd
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn out_of_connections() {
    let server = Postgres::new(FEW_CONNECTIONS);
    let mut scene = scene_on(&server).await;
    let crowd = crowd_out(&scene.db, "application_name like 'pgleash%'").await;
    scene.endure().await;
    drop(crowd);
    scene.verdict("Postgres out of connections", Instant::now()).await.assert_any(&["53300"]);
}

/// Without these two the catalog lapses, and then the pool's backends are of no use.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn out_of_connections_for_the_monitor_and_the_catalog() {
    let server = Postgres::new(FEW_CONNECTIONS);
    let mut scene = scene_on(&server).await;
    let own = "application_name in ('pgleash monitor', 'pgleash catalog')";
    let mut crowd = crowd_out(&scene.db, own).await;
    let began = Instant::now();
    let admin = crowd.last_mut().unwrap();
    let sql = format!("select from pg_stat_activity where {own}");
    eventually("both are back", async || admin.run(&sql).await.row_count() == 2).await;
    println!(
        "The monitor and the catalog crowded out: both are back after {:.1?}",
        began.elapsed()
    );
    scene.proxy.wait_until_ready().await;
    scene.until_served().await;
    assert!(scene.proxy.log().contains("53300"));
    drop(crowd);
    scene.verdict("The monitor and the catalog crowded out", began).await;
}

/// A statement that traps its cancel ends at its timeout, and is gone from the server.
async fn assert_a_runaway_ends(scene: &Scene) {
    let mut wire = scene.proxy.wire().await;
    let request = Request::new("select stubborn()", "", Err("57014"));
    wire.query(&request.sql);
    let exchange = Exchange::of(Some(request), async { Answer::of(&wire.replies().await) }).await;
    assert_eq!(exchange.failure(), None);
    wait_for_backends(&scene.db, 0, "query like '%stubborn()%'").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_watchdogs_connection_lost() {
    let server = Postgres::new("");
    let db = database_on(&server).await;
    db.execute(STUBBORN).await;
    let Endpoint { user, password, .. } = db.role("watchdog", "in role pg_signal_backend").await;
    let login = format!("watchdog = {{ user = '{user}', password = '{password}' }}");
    let mut scene = Scene::open(db, |config| config.database(&login)).await;
    wait_for_backends(&scene.db, 1, WATCHDOG).await;

    // The connection falls silent, and no other can be opened.
    let find = format!("select pid from pg_stat_activity where {WATCHDOG}");
    let pid = scene.db.execute_as_admin(&find).await.value();
    scene.db.execute_as_admin(&format!("alter role {user} nologin")).await;
    let frozen = Frozen::process(pid.parse().unwrap());
    assert_a_runaway_ends(&scene).await;
    scene.until_logged("watchdog: cannot terminate").await;

    scene.db.execute_as_admin(&format!("alter role {user} login")).await;
    let ended = Instant::now();
    wait_for_backends(&scene.db, 1, &format!("{WATCHDOG} and pid <> {pid}")).await;
    println!("The watchdog's connection lost: it is back after {:.1?}", ended.elapsed());
    assert_a_runaway_ends(&scene).await;
    scene.until_logged(r#""watchdog: terminate""#).await;
    scene.verdict("The watchdog's connection lost", ended).await;
    drop(frozen);
}
