//! The network between the proxy and Postgres, cut and black-holed.

use std::time::Instant;

use pgleash_harness::{Postgres, eventually};

use super::scene::{Scene, database_on, dsn};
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
