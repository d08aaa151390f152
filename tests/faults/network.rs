//! The network between the proxy and Postgres, cut and black-holed.

use std::time::Instant;

use pgleash_harness::{Config, Postgres, Proxy, eventually};

use super::scene::{Scene, database_on, dsn};
use crate::PGLEASH;
use crate::upstream::balancer::Balancer;

async fn scene() -> (Scene, Balancer) {
    let db = database_on(Postgres::shared()).await;
    let network = Balancer::over(&[db.owner.address]).await;
    let primary = format!("primary = '{}'", dsn(&db.owner.at(network.address)));
    (Scene::open(db, |config| config.database(&primary)).await, network)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn cut() {
    let (mut scene, network) = scene().await;
    network.cut();
    scene.until_logged("server is unusable").await;
    scene.endure().await;
    network.recover();
    scene.verdict("The network cut", Instant::now()).await.assert_any(&["57P03"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn black_holed() {
    let (mut scene, network) = scene().await;
    network.fall_silent();
    scene.until_logged("server is unusable").await;
    scene.endure().await;
    network.recover();
    scene.verdict("The network black-holed", Instant::now()).await.assert_any(&["57014"]);
    eventually("the proxy has closed each dead connection", async || network.dead_ends() == 0)
        .await;

    // In a real black hole the server never hears of those closes, and must find them out itself.
    let mut wire = scene.proxy.wire().await;
    for (name, value) in [("idle", "30"), ("interval", "10"), ("count", "3")] {
        assert_eq!(wire.run(&format!("show tcp_keepalives_{name}")).await.value(), value);
    }
}

/// The lock stands in for a black hole that begins just after a login.
#[tokio::test]
async fn a_backend_that_stalls_in_its_set_up_is_given_up_after_connect_timeout() {
    let db = Postgres::shared().database().await;
    let config = Config::new(&db.owner).database(&format!("primary = '{}'", dsn(&db.owner)));
    let proxy = Proxy::start(PGLEASH, config).await;
    let (mut holder, mut seeker) = (proxy.wire().await, proxy.wire().await);
    holder.run("begin").await.ok();
    holder.run("select 1").await.ok();
    let mut admin = db.admin.wire().await;
    let lock =
        "set allow_system_table_mods = on; begin; alter view pg_roles set (security_barrier)";
    admin.run(lock).await.ok();

    let began = Instant::now();
    seeker.query("select 1").send().await;
    eventually("it is given up", async || proxy.log().contains("cannot open a backend")).await;
    assert!(began.elapsed().as_secs() < 20);
    admin.run("rollback").await.ok();
    eventually("another is opened", async || proxy.psql(&["select 1"]).succeeded()).await;
}
