//! A person approves that very effect.

use pgleash_harness::{Run, eventually};
use serde_json::{Value, json};

use super::{CLOSE, DBA, LEAD, Scene, WRITES};
use crate::drivers::programs::node;
use crate::tools::scene::assert_says;

async fn scene(lines: &str) -> Scene {
    Scene::open(|config| config.set(WRITES, "approval = 'required'").set(WRITES, lines)).await
}

impl Scene {
    async fn pending(&self, sql: &str) -> (Value, String) {
        let answer = self
            .acme()
            .ok("propose_and_commit", json!({"sql": sql, "note": "the customer has asked"}))
            .await;
        assert_eq!(answer["state"], "pending");
        (json!({"id": answer["id"]}), answer["id"].as_str().unwrap().to_owned())
    }

    pub(super) fn review_state(&self, id: &str) -> Value {
        serde_json::from_str::<Value>(&self.review("", &["show", id, "--json"]).ok()).unwrap()["state"].take()
    }
}

#[tokio::test]
async fn it_is_kept_only_once_it_is_approved() {
    let scene = scene("").await;
    let ((id, name), http) = (scene.pending(CLOSE).await, scene.acme());
    assert_eq!(
        (http.ok("commit", id.clone()).await["state"].take(), scene.status().await),
        (json!("pending"), "open".into())
    );
    let shown = json!(scene.review("", &["show", &name[..6]]).ok());
    for part in [
        "it updates 1 row of app.tickets",
        "~ status: 'open' -> 'closed'",
        "the customer has asked",
    ] {
        assert_says(&shown, part);
    }
    assert_eq!(
        http.send("POST", &format!("/operator/reviews/{name}/approve"), "{}").await.status,
        401
    );
    for (act, cause) in [
        (&["rehearse", &name][..], "not rehearsed"),
        (&["approve", &name, "--parameters"], "as it stands"),
    ] {
        assert_says(&json!(scene.review(DBA, act).stderr), cause);
    }
    scene.review(DBA, &["approve", &name]).ok();
    assert_eq!((scene.state(&id).await, scene.status().await), (json!("approved"), "open".into()));
    assert_eq!(http.ok("commit", id).await["state"], "committed");
    assert_eq!(
        (scene.review_state(&name), scene.status().await),
        (json!("committed"), "closed".into())
    );
    assert_says(&json!(scene.review(DBA, &["reject", &name]).stderr), "committed already");
    // An approval is for one proposal, not for a shape.
    scene.pending(CLOSE).await;
}

#[tokio::test]
async fn an_approval_does_not_stretch_to_another_effect_or_outlast_one() {
    let scene = scene("").await;
    for (tool, last, rule) in [
        ("commit", 2, "writes.changed"),
        ("dry_run", 2, "writes.changed"),
        ("commit", 12, "writes.max_rows"),
    ] {
        let ((id, name), http) =
            (scene.pending("delete from tickets where score = 1").await, scene.acme());
        scene.review(DBA, &["approve", &name]).ok();
        assert_eq!(http.ok("dry_run", id.clone()).await["state"], "approved");
        scene
            .db
            .execute_as_admin(&format!("update tickets set score = 1 where id <= {last}"))
            .await;
        assert_eq!(http.error(tool, id.clone()).await["rule"], rule);
        scene.db.execute_as_admin("update tickets set score = id").await;
        assert_eq!(http.error("commit", id.clone()).await["rule"], "writes.proposal");
        assert_eq!([scene.state(&id).await, scene.review_state(&name)], ["refused", "expired"]);
    }
    assert_eq!(scene.status().await, "open");
}

#[tokio::test]
async fn a_dry_run_that_a_commit_overtakes_does_not_say_that_nothing_was_kept() {
    let scene = scene("lock_timeout = '1m'").await;
    let ((id, name), http, mut holder) = (
        scene.pending("update tickets set score = score + 1 where id = 1").await,
        scene.acme(),
        scene.db.admin.wire().await,
    );
    scene.review(DBA, &["approve", &name]).ok();
    holder.run("begin; select from tickets where id = 1 for update").await.ok();
    let waiting = |count| {
        crate::proxy::scene::wait_for_backends(&scene.db, count, "wait_event_type = 'Lock'")
    };
    let (kept, error, _) = tokio::join!(
        http.ok("commit", id.clone()),
        async {
            waiting(1).await;
            http.error("dry_run", id.clone()).await
        },
        async {
            waiting(2).await;
            holder.run("rollback").await.ok()
        }
    );
    assert_eq!(
        [&kept["state"], &error["code"], &scene.state(&id).await],
        ["committed", "40001", "committed"]
    );
}

#[tokio::test]
async fn nobody_is_asked_about_what_cannot_be_kept() {
    let scene = scene("").await;
    for (sql, rule) in [
        ("update tickets set note = 'at ' || now() where id = 1", "writes.changed"),
        ("delete from tickets where false", "writes.approval"),
    ] {
        assert_eq!(
            scene.acme().error("propose_and_commit", json!({ "sql": sql })).await["rule"],
            rule
        );
    }
    assert!(!scene.review("", &["list", "--all"]).ok().contains("tickets"));
}

#[tokio::test]
async fn a_rejection_or_withdrawal_holds_even_against_a_commit_under_way() {
    let scene = scene("lock_timeout = '1m'").await;
    let ((id, name), http, mut holder) =
        (scene.pending(CLOSE).await, scene.acme(), scene.db.admin.wire().await);
    scene.review(DBA, &["approve", &name]).ok();
    holder.run("begin; select from tickets where id = 1 for update").await.ok();
    let (error, _) = tokio::join!(http.error("commit", id.clone()), async {
        crate::proxy::scene::wait_for_backends(&scene.db, 1, "wait_event_type = 'Lock'").await;
        scene.review(LEAD, &["reject", &name, "--note", "not this one"]).ok();
        holder.run("rollback").await.ok()
    });
    assert_says(&error["message"], "a reviewer has rejected this write: not this one");
    assert_says(&json!(scene.review(DBA, &["approve", &name]).stderr), "has been rejected");
    assert_eq!((scene.state(&id).await, scene.status().await), (json!("rejected"), "open".into()));
}

#[tokio::test]
async fn a_mass_update_takes_two_reviewers() {
    let scene = scene("second_reviewer_above = 2").await;
    let (id, name) = scene.pending("update tickets set note = 'many' where id <= 3").await;
    assert_says(
        &json!(scene.review(DBA, &["approve", &name]).ok()),
        "since it changes more than 2 rows",
    );
    assert!(!scene.review(DBA, &["approve", &name]).succeeded());
    assert_eq!(scene.acme().ok("commit", id.clone()).await["state"], "pending");
    scene.review(LEAD, &["approve", &name]).ok();
    scene.acme().ok("commit", id).await;
    assert_eq!(scene.count("many").await, "3");
}

#[tokio::test]
async fn a_proposal_that_expires_leaves_the_queue() {
    let scene = scene("expires = '3s'").await;
    let (id, name) = scene.pending(CLOSE).await;
    eventually("its entry is closed", async || scene.review_state(&name) == "expired").await;
    assert!(!scene.review(DBA, &["approve", &name]).succeeded());
    assert_eq!(scene.acme().error("commit", id).await["rule"], "writes.proposal");
}

/// tests/drivers/node/writes.js has the steps.
#[tokio::test]
async fn an_operator_decides_in_a_browser() {
    let scene = scene("").await;
    let mut browser = node("writes.js");
    browser.args([
        &format!("http://{}", scene.proxy.http_address()),
        &scene.proxy.endpoint().dsn(),
        DBA,
    ]);
    Run::of(browser.args(std::env::var_os("PGLEASH_TEST_SCREENSHOTS"))).ok();
    assert_eq!(scene.status().await, "closed");
    assert_eq!(scene.value("select count(*) from orders").await, "6");
}

#[tokio::test]
async fn proposals_in_a_store_of_format_3_still_hold() {
    let mut scene = scene("").await;
    scene.proxy.kill();
    let state = scene.proxy.folder().join("state");
    std::fs::remove_dir_all(&state).unwrap();
    std::fs::create_dir(&state).unwrap();
    rusqlite::Connection::open(state.join("state.db"))
        .unwrap()
        .execute_batch(include_str!("store-3.sql"))
        .unwrap();
    scene.proxy.restart().await;
    for (id, rows) in [("9672ba59503167ef", 3), ("5240f6bbbb8d6e72", 1)] {
        assert_eq!(scene.acme().ok("commit", json!({ "id": id })).await["row_count"], rows);
        assert_eq!(scene.review_state(id), "committed");
    }
    assert_eq!(
        [scene.status().await, scene.value("select count(*) from orders").await],
        ["closed", "6"]
    );
}
