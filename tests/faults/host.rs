//! The proxy's own disk full, its descriptors used up, and kill -9.

use std::fs;
use std::time::Instant;

use futures_util::future::join_all;
use pgleash_harness::{PASSWORD, Postgres};

use super::request::{CLOSED, Exchange, log_in};
use super::scene::{Scene, database_on, descriptors};

async fn scene() -> Scene {
    let hoarder = format!("policy = 'analyst'\npassword = '{PASSWORD}'");
    let db = database_on(Postgres::shared()).await;
    // A budget keeps the state store at work.
    let budget = "budget = { rows = 1000000000 }";
    Scene::open(db, |config| config.set("agents.hoarder", &hoarder).policy(budget)).await
}

/// A write past the file size limit fails as one to a full disk does.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_disk_full() {
    let mut scene = scene().await;
    // First an audit line is torn. Then no file can be written: log, checkpoint or state store.
    for limit in [fs::metadata(scene.proxy.audit_path()).unwrap().len() + 5000, 0] {
        scene.proxy.limit_file_size(Some(limit));
        scene.endure().await;
        scene.endure().await;
    }
    assert_eq!(scene.proxy.get("/readyz").await.0, 503);
    scene.proxy.limit_file_size(None);
    let failures = scene.verdict("The disk full", Instant::now()).await;
    failures.assert_any(&["42501"]);
    assert!(scene.proxy.audit().iter().any(|line| line["rule"] == "unwritten"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn descriptors_used_up() {
    let mut scene = scene().await;
    scene.proxy.limit_descriptors(descriptors(&scene.proxy).len() as u64 + 2);
    let hoarder = scene.proxy.endpoint().as_user("hoarder", PASSWORD);
    let mut hoard: Vec<_> = (0..15).map(|_| None).collect();
    let logins = hoard.iter_mut().map(|slot| Exchange::of(None, log_in(&hoarder, slot)));
    assert!(join_all(logins).await.iter().any(|login| login.failure() == Some(CLOSED)));
    scene.endure().await;
    drop(hoard);
    let ended = Instant::now();
    scene.verdict("Descriptors used up", ended).await.assert_any(&[CLOSED]);
    scene.until_logged("Too many open files").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kill_9() {
    let mut scene = scene().await;
    let mut started = Instant::now();
    for _ in 0..3 {
        scene.until_served().await;
        scene.proxy.kill();
        scene.endure().await;
        started = Instant::now();
        scene.proxy.spawn().await;
    }
    scene.verdict("kill -9", started).await.assert_any(&[CLOSED]);
}
