//! A commit that is cut short at any step is applied once or not at all, and the record says which.

use std::collections::BTreeSet;

use pgleash_harness::{Postgres, eventually};
use serde_json::{Value, json};

use super::Scene;
use super::valve::Valve;
use crate::proxy::scene::wait_for_backends;

async fn scene(server: &Postgres) -> (Scene, Valve) {
    let valve = Valve::before(server.address()).await;
    let through = |config: pgleash_harness::Config, writer: &pgleash_harness::Endpoint| {
        config.database(&format!("writer = '{}'", writer.at(valve.address).dsn()))
    };
    (Scene::on(server, through).await, valve)
}

impl Scene {
    /// Its key is new by nature, so only the claim keeps it from being inserted twice.
    async fn insertion(&self, note: &str) -> Value {
        self.shown(&format!("insert into tickets (note) values ('{note}')")).await
    }

    /// With no help from the agent the record comes to say what Postgres has, and a retry leaves one row.
    async fn assert_recovers(&self, id: &Value, note: &str) -> bool {
        eventually("nothing is in doubt", async || self.state(id).await != "committing").await;
        let (is_applied, history) = (self.count(note).await == "1", self.history(id));
        let last = history.iter().rfind(|it| it.starts_with("commit")).map_or("", String::as_str);
        match is_applied {
            true => assert_eq!(
                (last, self.state(id).await),
                ("commit ok committed", json!("committed"))
            ),
            false => assert!(
                ["", "commit error proposed"].contains(&last) && self.state(id).await == "proposed",
                "{history:?}"
            ),
        }
        assert_eq!(self.acme().ok("commit", id.clone()).await["state"], "committed");
        assert_eq!(self.count(note).await, "1", "{history:?}");
        let kept = self
            .proxy
            .audit()
            .into_iter()
            .rfind(|it| it["write"]["id"] == id["id"] && it["write"]["changes"].is_array())
            .unwrap();
        let row = self.value(&format!("select id from tickets where note = '{note}'")).await;
        assert_eq!(
            (kept["write"]["changes"][0]["after"]["id"].to_string(), &kept["outcome"]),
            (row, &json!("ok"))
        );
        is_applied
    }

    fn lock_store(&self) -> rusqlite::Connection {
        let store = rusqlite::Connection::open(self.proxy.folder().join("state/state.db")).unwrap();
        store.execute_batch("begin immediate").unwrap();
        store
    }
}

#[tokio::test]
async fn kill_9_at_each_message_to_and_from_postgres() {
    let ((mut scene, valve), mut outcomes) = (scene(Postgres::shared()).await, BTreeSet::new());
    for step in 0.. {
        let note = format!("step {step}");
        let (id, mut left, http) = (scene.insertion(&note).await, step + 1, scene.acme());
        valve.hold_at(move |_, _| {
            left -= 1;
            left == 0
        });
        let mut call = http.begin("POST", "tools/commit", &id.to_string()).await;
        tokio::select! {
            () = valve.has_held() => {}
            _ = pgleash_harness::Response::read(&mut call) => break,
        }
        scene.proxy.kill();
        valve.cut();
        scene.proxy.restart().await;
        let was_claimed = scene.history(&id).contains(&"commit started committing".into());
        outcomes.insert((was_claimed, scene.assert_recovers(&id, &note).await));
    }
    assert_eq!(outcomes, [(false, false), (true, false), (true, true)].into());
    scene.proxy.cli(&["audit", "verify"]).ok();
}

#[tokio::test]
async fn kill_9_at_each_write_to_the_state_store() {
    let (mut scene, valve) = scene(Postgres::shared()).await;
    let id = scene.insertion("claim").await;
    let store = scene.lock_store();
    let _call = scene.acme().begin("POST", "tools/commit", &id.to_string()).await;
    wait_for_backends(&scene.db, 1, "state = 'idle in transaction' and backend_xid is not null")
        .await;
    scene.proxy.kill();
    drop(store);
    scene.proxy.restart().await;
    assert!(!scene.assert_recovers(&id, "claim").await);

    let id = scene.insertion("end").await;
    valve.hold_commit(false);
    let _call = scene.acme().begin("POST", "tools/commit", &id.to_string()).await;
    valve.has_held().await;
    let store = scene.lock_store();
    valve.release();
    eventually("it is recorded", async || {
        scene.history(&id).contains(&"commit ok committed".into())
    })
    .await;
    scene.proxy.kill();
    drop(store);
    scene.proxy.restart().await;
    assert!(scene.assert_recovers(&id, "end").await);
}

#[tokio::test]
async fn a_connection_that_is_lost_around_commit_is_looked_into_at_once() {
    let (scene, valve) = scene(Postgres::shared()).await;
    for is_request in [true, false] {
        let note = format!("lost {is_request}");
        let (id, http) = (scene.insertion(&note).await, scene.acme());
        valve.hold_commit(is_request);
        let (answer, ()) = tokio::join!(http.ok("commit", id.clone()), async {
            valve.has_held().await;
            valve.cut()
        });
        assert_eq!((&answer["state"], scene.count(&note).await), (&json!("committed"), "1".into()));
    }
}

#[tokio::test]
async fn a_caller_that_leaves_during_commit_finds_its_outcome_later() {
    let (scene, valve) = scene(Postgres::shared()).await;
    let id = scene.insertion("left").await;
    valve.hold_commit(false);
    let call = scene.acme().begin("POST", "tools/commit", &id.to_string()).await;
    valve.has_held().await;
    drop(call);
    eventually("it is recorded", async || {
        scene.history(&id).contains(&"commit ok committed".into())
    })
    .await;
    assert!(scene.assert_recovers(&id, "left").await);
}

#[tokio::test]
async fn after_a_crash_of_postgres_the_rows_decide() {
    let server = Postgres::new("");
    let (mut scene, valve) = scene(&server).await;
    for (note, is_request) in [("kept", false), ("never sent", true), ("gone since", false)] {
        let id = scene.insertion(note).await;
        valve.hold_commit(is_request);
        let _call = scene.acme().begin("POST", "tools/commit", &id.to_string()).await;
        valve.has_held().await;
        scene.proxy.kill();
        server.kill();
        valve.cut();
        server.start();
        // The id of a transaction that left no trace is given out again.
        for _ in 0..3 {
            scene.db.execute_as_admin("delete from tickets where note = 'gone since'; select pg_current_xact_id(); update inbox set body = 'x'").await;
        }
        scene.proxy.restart().await;
        eventually("nothing is in doubt", async || scene.state(&id).await != "committing").await;
        match (note, scene.state(&id).await.as_str().unwrap()) {
            ("kept", "committed") | ("never sent", "proposed") => {
                assert_eq!(scene.assert_recovers(&id, note).await, !is_request)
            }
            ("never sent" | "gone since", "unknown") => {
                assert_eq!(
                    scene.acme().error("commit", id.clone()).await["rule"],
                    "writes.proposal"
                );
                assert_eq!(scene.count(note).await, "0");
            }
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn nothing_is_committed_without_its_record() {
    let scene = Scene::open(|config| config).await;
    let id = scene.insertion("unrecorded").await;
    // The store's files stay under the limit, and the log is past it.
    scene.acme().ok("query", json!({"sql": format!("select '{}'", "x".repeat(900_000))})).await;
    scene.proxy.limit_file_size(Some(800_000));
    assert_eq!(scene.acme().error("commit", id.clone()).await["rule"], "audit");
    assert_eq!(scene.count("unrecorded").await, "0");
    scene.proxy.limit_file_size(None);
    scene.proxy.wait_until_ready().await;
    assert!(!scene.assert_recovers(&id, "unrecorded").await);
}
