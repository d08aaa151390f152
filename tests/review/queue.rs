//! The queue, its records and its webhook.

use std::fs;
use std::time::Duration;

use pgleash_harness::{OTHER_TOKEN, Postgres, Proxy, TOKEN, eventually};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::{DBA, Scene, TOP, assert_fails, assert_has};
use crate::PGLEASH;

#[tokio::test]
async fn a_shape_has_one_entry_and_an_agent_has_a_hundred() {
    let scene = Scene::open(|config| config).await;
    let id = scene.refused(TOP).await;
    assert_eq!(
        scene
            .refused(
                "SELECT id, note /* again */ FROM activity\nWHERE kind<>'x' ORDER BY note LIMIT 4;"
            )
            .await,
        id
    );
    eventually("both are counted", async || scene.json(&["list"])["reviews"][0]["seen"] == 2).await;
    assert_has(
        &scene.review("", &["show", &id[..6]]).ok(),
        &[TOP, "Seq Scan on activity", "<- hot", "Next: pgleash review approve"],
    );

    let secret =
        scene.refusal("select * from activity where note = 'postgres://a:hunter2@db/x'").await;
    assert_has(&secret.other[&'H'], &["not been queued", "password"]);

    let mut wire = scene.proxy.wire().await;
    let mut hint = async |n| {
        wire.run(&format!("select max(note) as m{n} from activity")).await.error().unwrap().other
            [&'H']
            .clone()
    };
    for n in 1..100 {
        assert_has(&hint(n).await, &["approve review"]);
    }
    assert_has(&hint(100).await, &["has 100 queries waiting"]);
    let others = scene
        .api(OTHER_TOKEN)
        .error("query", json!({"sql": "select min(note) from activity"}))
        .await;
    assert!(others["review"].is_string());
    scene.review(DBA, &["reject", &id, "--note", "Use the summary table."]).ok();
    assert_has(&hint(100).await, &["approve review"]);
    assert_has(
        &scene.refusal(TOP).await.other[&'H'],
        &["has rejected queries of this shape: Use the summary table."],
    );
    assert_eq!(scene.state(&id), "rejected");
}

#[tokio::test]
async fn agents_and_operators_submit_and_only_operators_review() {
    let scene = Scene::open(|config| config.policy("deny_tables = ['users']")).await;
    let ask = async |sql: &str| {
        scene
            .proxy
            .http()
            .call("request_review", json!({"sql": sql, "note": "for the weekly report"}))
            .await
    };
    let answer = ask(TOP).await.json();
    let id = answer["review"].as_str().unwrap();
    assert_eq!((&answer["state"], &answer["may_run"]), (&json!("pending"), &json!(false)));
    assert_eq!(scene.json(&["show", id])["records"][0]["note"], "for the weekly report");
    for (sql, rule) in [
        ("select * from users", "deny_tables"),
        ("update activity set note = ''", "read_only"),
        ("show timezone", "review"),
    ] {
        assert_eq!(ask(sql).await.json()["error"]["rule"], rule);
        assert!(!scene.review(DBA, &["submit", "--agent", "bot", sql]).succeeded());
    }

    assert_eq!(ask("select repeat('x', 40000000)").await.json()["error"]["rule"], "plan.size");
    assert!(scene.proxy.peak_memory() < 150_000_000);

    let path = format!("/operator/reviews/{id}/approve");
    for token in [TOKEN, "wrong"] {
        assert_fails(scene.review(token, &["approve", id]), "no operator's token");
        assert_eq!(scene.api(token).send("POST", &path, "").await.status, 401);
        assert_eq!(scene.api(token).send("GET", "/operator/reviews", "").await.status, 401);
    }
    assert_fails(scene.review("", &["reject", id]), "--token-file");
    for (body, status) in [
        (r#"{"records": 7}"#, 409),
        (r#"{"tol": "x"}"#, 400),
        (r#"{"parameters": {"1": "kind"}}"#, 200),
    ] {
        assert_eq!(scene.api(DBA).send("POST", &path, body).await.status, status, "{body}");
    }
    assert_eq!(ask(TOP).await.json()["may_run"], true);
    let record = scene.proxy.audit_of(&format!("review approve {id}")).pop().unwrap();
    assert_eq!(
        [&record["agent"], &record["door"], &record["message"]],
        ["dba", "operator", "approved"]
    );

    let body = json!({"agent": "other", "database": "shop", "sql": "select * from activity where id < $1", "params": ["5"]});
    let submitted =
        scene.api(DBA).send("POST", "/operator/reviews", &body.to_string()).await.json();
    assert_eq!([&submitted["state"], &submitted["records"][0]["by"]], ["pending", "dba"]);
}

#[tokio::test]
async fn records_are_only_added_and_an_export_changes_no_more_than_they_do() {
    let scene = Scene::with_clone(|config| config).await;
    let id = scene.refused(TOP).await;
    let export = || {
        scene.review("", &["export", "reviews"]).ok();
        fs::read_to_string(scene.proxy.folder().join(format!("reviews/{id}.json"))).unwrap()
    };
    let before = export();
    scene.refused(TOP).await;
    assert_eq!(export(), before);
    scene.review(DBA, &["rehearse", &id]).ok();
    scene.review(DBA, &["approve", &id]).ok();
    let after = export();
    assert!(
        after.starts_with(
            before.replace("\"pending\"", "\"approved\"").trim_end_matches("\n  ]\n}\n")
        )
    );

    let store = rusqlite::Connection::open(scene.proxy.folder().join("state/state.db")).unwrap();
    for change in ["update review_records set record = ''", "delete from review_records"] {
        assert_has(&store.execute(change, []).unwrap_err().to_string(), &["append-only"]);
    }
}

#[tokio::test]
async fn a_webhook_hears_of_each_new_entry_once_though_it_fails_at_first() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let keys = format!(
        "webhook = 'http://{}/hook'\npublic_url = 'https://leash.example/'",
        listener.local_addr().unwrap()
    );
    let mut scene = Scene::open(|config| config.set("review", &keys)).await;
    let hear = async |status| hear(&listener, status).await;
    let id = scene.refused(TOP).await;
    let news = hear("503 Down").await;
    assert_eq!([&news["id"], &news["agent"], &news["rule"]], [&*id, "bot", "plan.scan"]);
    assert_eq!(news["url"], format!("https://leash.example/console/reviews/{id}"));
    assert!(!news.to_string().contains("'none'"));
    scene.proxy.restart().await;
    assert_eq!(hear("200 OK").await, news);

    scene.refused(TOP).await;
    let submitted = scene.json(&["submit", "--agent", "bot", "select 1"]);
    assert_eq!(hear("200 OK").await["id"], submitted["id"]);
}

async fn hear(listener: &TcpListener, status: &str) -> Value {
    let (mut socket, mut request) = (listener.accept().await.unwrap().0, Vec::new());
    while !request.ends_with(b"\"}") {
        assert!(socket.read_buf(&mut request).await.unwrap() > 0);
    }
    socket
        .write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes())
        .await
        .unwrap();
    serde_json::from_str::<Value>(
        str::from_utf8(&request).unwrap().split_once("\r\n\r\n").unwrap().1,
    )
    .unwrap()
}

#[tokio::test]
async fn a_fleet_has_one_queue_and_one_of_it_announces() {
    let (listener, store) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Postgres::shared().database().await);
    let webhook = format!(
        "webhook = 'http://{}/hook'\npublic_url = 'https://leash.example'",
        listener.local_addr().unwrap()
    );
    let mut scene = Scene::open(|it| it.set("review", &webhook).state_store(&store.owner)).await;
    let id = scene.refused(TOP).await;
    let (first_call, _) = listener.accept().await.unwrap();
    let second = Proxy::start(PGLEASH, &scene.config).await;
    assert!(second.wire().await.run(TOP).await.error().unwrap().message.contains(&id));
    eventually("both are counted", async || scene.json(&["list"])["reviews"][0]["seen"] == 2).await;
    // While one is being answered, the other does not call.
    assert!(tokio::time::timeout(Duration::from_secs(2), listener.accept()).await.is_err());
    scene.proxy.kill();
    drop(first_call);
    assert_eq!(hear(&listener, "200 OK").await["id"], id);

    scene.review(DBA, &["approve", &id[..6]]).ok();
    second.wire().await.run(TOP).await.ok();
}
