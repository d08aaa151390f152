//! Clients that hold every backend and then stop reading, drip their requests or vanish.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pgleash_harness::{Endpoint, Http, PASSWORD, Postgres, Wire};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::request::CLOSED;
use super::scene::{POOL_SIZE, Scene, database_on};
use crate::proxy::scene::{run_all, wait_for_backends};
use crate::upstream::balancer::Balancer;

const TOKEN: &str = "flaky-token-0123456789abcdef";
/// Far more than the sockets between the server and the client can hold.
const FLOOD: &str = "select repeat('y', 60000) from items";
const NAP: &str = "select pg_sleep(600)";
const BLOCKED: &str = "wait_event = 'ClientWrite'";

/// With the logins of a third agent.
async fn scene() -> (Scene, Endpoint, Http) {
    let flaky = format!("policy = 'analyst'\npassword = '{PASSWORD}'\ntoken = '{TOKEN}'");
    let db = database_on(Postgres::shared()).await;
    let scene = Scene::open(db, |config| config.set("agents.flaky", &flaky)).await;
    let endpoint = scene.proxy.endpoint().as_user("flaky", PASSWORD);
    let http = scene.proxy.http().with_token(TOKEN);
    (scene, endpoint, http)
}

async fn a_pool_of_clients(to: &Endpoint) -> Vec<Wire> {
    join_all((0..POOL_SIZE).map(|_| to.wire())).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn slow() {
    let (mut scene, flaky, http) = scene().await;
    let mut clients = a_pool_of_clients(&flaky).await;
    let (deaf, dripping) = clients.split_at_mut(POOL_SIZE / 2);
    let mut caller = TcpStream::connect(http.address).await.unwrap();
    let call = http.request("POST", "tools/query", &json!({"sql": NAP}).to_string());
    caller.write_all(&call.as_bytes()[..call.len() - 15]).await.unwrap();
    for wire in &mut *dripping {
        run_all(wire, &["begin", "select 1"]).await;
        wire.raw(b"Q\0\0\x10\0");
    }
    for wire in &mut *deaf {
        wire.query(FLOOD).send().await;
    }
    let began = Instant::now();
    wait_for_backends(&scene.db, 1, &format!("{BLOCKED} limit 1")).await;
    for _ in 0..10 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        caller.write_all(b" ").await.unwrap();
        for wire in &mut *dripping {
            wire.raw(b" ").send().await;
        }
    }

    // They stay, and the verdict finds that they have lost their backends all the same.
    scene.sockets_at_rest += POOL_SIZE + 1;
    wait_for_backends(&scene.db, 0, BLOCKED).await;
    scene.verdict("Slow clients", began).await.assert_none(CLOSED);
    for wire in deaf {
        assert_eq!(wire.replies().await.tags(), [""; 0], "a cut result must not complete");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn vanishing() {
    let (mut scene, flaky, http) = scene().await;
    let mut leavers = a_pool_of_clients(&flaky).await;
    leavers[0].query(FLOOD).replies_until("D").await;
    leavers[1].query(NAP).send().await;
    let caller = http.begin("POST", "tools/query", &json!({"sql": NAP}).to_string()).await;
    wait_for_backends(&scene.db, 2, &format!("query like '%{NAP}%' and state = 'active'")).await;
    drop((leavers, caller));

    // These leave no word, so their connections last until TCP gives up on them.
    let network = Balancer::over(&[flaky.address]).await;
    let mut ghosts = a_pool_of_clients(&flaky.at(network.address)).await;
    join_all(
        ghosts.iter_mut().map(|wire| wire.query("begin").query("select 1").replies_until("DE")),
    )
    .await;
    network.fall_silent();
    let began = Instant::now();
    scene.sockets_at_rest += POOL_SIZE;
    scene.verdict("Vanishing clients", began).await.assert_none(CLOSED);
    let rules = ["pool_size", "idle_in_transaction"];
    let is_ended =
        |line: &Value| line["agent"] == "flaky" && rules.iter().any(|rule| line["rule"] == *rule);
    assert!(scene.proxy.audit().iter().any(is_ended));
}
