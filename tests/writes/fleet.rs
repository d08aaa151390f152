//! A proposal and its review belong to the whole fleet.

use futures_util::future::join_all;
use pgleash_harness::{Postgres, Proxy, Wire};
use serde_json::json;

use super::{DBA, Scene, WRITES};
use crate::PGLEASH;
use crate::identity::Credential;

const BUDGET: &str = "budget = { rows = 100 }";
const KEPT: &str = "pgleash_kept-token-0123456789";

#[tokio::test]
async fn it_is_proposed_on_one_proxy_approved_on_another_and_kept_once() {
    let store = Postgres::shared().database().await;
    let scene =
        Scene::open(|it| it.set(WRITES, "approval = 'required'").state_store(&store.owner)).await;
    let second = Proxy::start(PGLEASH, &scene.config).await;
    let sql = "insert into tickets (note) values ('fleet')";
    let pending = scene.acme().ok("propose_and_commit", json!({ "sql": sql })).await;
    let id = json!({"id": pending["id"]});
    assert_eq!(second.http().ok("commit", id.clone()).await["state"], "pending");
    let approval = format!("/operator/reviews/{}/approve", id["id"].as_str().unwrap());
    assert_eq!(second.http().with_token(DBA).send("POST", &approval, "{}").await.status, 200);

    let doors = [scene.acme(), second.http(), scene.acme(), second.http()];
    for answer in join_all(doors.iter().map(|door| door.ok("commit", id.clone()))).await {
        assert_eq!(answer["state"], "committed");
    }
    assert_eq!(scene.count("fleet").await, "1");
    assert_eq!(second.http().error("commit", json!({"id": "\0"})).await["code"], "42704");

    // Without the store no write is made.
    store.execute("alter table pgleash.proposals add check (false) not valid").await;
    assert_eq!(
        second.http().error("propose_and_commit", json!({ "sql": sql })).await["code"],
        "58030"
    );
    assert_eq!(scene.count("fleet").await, "1");
}

#[tokio::test]
async fn a_postgres_store_of_format_1_opens_whole() {
    let store = Postgres::shared().database().await;
    store.execute(include_str!("postgres-store-1.sql")).await;
    let scene = Scene::open(|it| it.policy(BUDGET).state_store(&store.owner)).await;
    for (id, rows) in [("9672ba59503167ef", 3), ("5240f6bbbb8d6e72", 1)] {
        assert_eq!(scene.acme().ok("commit", json!({ "id": id })).await["row_count"], rows);
        assert_eq!(scene.review_state(id), "committed");
    }
    assert_eq!(scene.status().await, "closed");
    let kept = Credential(json!({"user": "kept", "password": "kept-password", "token": KEPT}));
    assert_eq!(kept.works(&scene.proxy).await, [true; 2]);
    let spent = kept.http(&scene.proxy).error("query", json!({"sql": "table tickets"})).await;
    assert_eq!(spent["rule"], "budget");
    assert_eq!(Wire::login(&scene.proxy.other_agent(), &[]).await.err().unwrap().code, "28000");
}
