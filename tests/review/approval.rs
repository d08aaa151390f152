//! What an approval lets through, and for how long.

use std::fs;

use pgleash_harness::{Postgres, Proxy, eventually};
use serde_json::json;

use super::{DBA, LEAD, Scene, TOP, assert_fails, assert_has, review_id};
use crate::PGLEASH;

#[tokio::test]
async fn constants_hold_unless_the_reviewer_frees_them_and_no_other_rule_is_lifted() {
    let mut scene = Scene::open(|config| config).await;
    let (id, other_kind) = (scene.refused(TOP).await, TOP.replace("none", "k10"));
    assert_has(&scene.review(DBA, &["approve", &id]).ok(), &["as it stands"]);
    let direct = scene.db.execute(TOP).await.rows();
    assert_eq!(scene.proxy.other_agent().wire().await.run(TOP).await.ok().rows(), direct);
    assert_has(&scene.proxy.cli(&["check", "--agent", "bot", TOP]).ok(), &[&id]);

    assert_has(
        &scene.refusal(&other_kind).await.message,
        &["approved only with other constants", &id],
    );
    assert_eq!(scene.state(&id), "pending");
    assert!(scene.passes(TOP).await);
    scene.review(DBA, &["approve", &id, "--parameters"]).ok();
    scene.proxy.restart().await;
    assert!(scene.passes(&TOP.replace("none", "k20")).await);
    assert!(!scene.passes(&TOP.replace("limit 3", "limit 4")).await);

    assert!(scene.proxy.reload(scene.config.clone().policy("max_rows = 2")).await);
    assert_eq!(scene.refusal(TOP).await.code, "54000");
    assert!(scene.proxy.reload(scene.config.clone().policy("deny_tables = ['activity']")).await);
    assert_has(&scene.refusal(TOP).await.message, &["is denied by policy"]);
    assert_fails(scene.review(DBA, &["approve", &id]), "is denied by policy");

    assert!(scene.proxy.reload(&scene.config).await);
    assert_has(&scene.review(DBA, &["reject", &id]).ok(), &["earlier approval holds"]);
    assert_eq!(scene.state(&id), "approved");
    assert!(scene.passes(TOP).await);
    scene.review(DBA, &["reject", &id]).ok();
    eventually("the approval is gone", async || !scene.passes(TOP).await).await;
}

#[tokio::test]
async fn an_approved_query_becomes_a_tool_and_returns_to_review_when_its_plan_drifts() {
    let scene = Scene::open(|config| config).await;
    let sql = "select count(note) from activity where day >= date '2026-02-01' and day < '2026-02-03' and user_id > -1";
    let id = scene.json(&["submit", "--agent", "bot", sql])["id"].as_str().unwrap().to_owned();
    let approve = |tool| {
        scene.review(
            DBA,
            &[
                "approve",
                &id,
                "--parameter",
                "1=since",
                "--parameter",
                "2=until",
                "--tool",
                tool,
                "--description",
                "Counts a span.",
            ],
        )
    };
    assert_fails(approve("query"), "reserved");
    assert_fails(scene.review(DBA, &["approve", &id, "--parameter", "9=x"]), "there is no value 9");
    assert_has(&approve("span").ok(), &["span(since date, until date)"]);

    let http = scene.proxy.http();
    eventually("the tool is listed", async || {
        http.list().await.iter().any(|it| it["name"] == "span")
    })
    .await;
    let arguments = json!({"since": "2026-03-01", "until": "2026-03-04"});
    assert_eq!(http.ok("span", arguments.clone()).await["rows"], json!([[900]]));
    assert_eq!(
        http.error("span", json!({"since": "2026-03-01'; --", "until": "2026-03-04"})).await["rule"],
        "arguments"
    );

    scene.db.execute("drop index activity_day_idx").await;
    let error = http.error("span", arguments.clone()).await;
    assert_eq!([&error["rule"], &error["review"]], ["plan.drift", &id]);
    assert_has(
        &scene.review("", &["show", &id]).ok(),
        &["pending", "Approved plan:", "activity_day_idx"],
    );
    scene.db.execute("create index on activity (day)").await;
    assert_eq!(http.ok("span", arguments).await["rows"], json!([[900]]));

    let other = scene.refused(TOP).await;
    assert_fails(
        scene.review(DBA, &["approve", &other, "--tool", "span", "--description", "x"]),
        "has a tool of that name",
    );
}

#[tokio::test]
async fn an_unlimited_read_needs_two_reviewers_who_agree() {
    let scene = Scene::open(|config| config).await;
    // A LIMIT that cuts nothing is none.
    let sql = "select count(*) from activity where note <> 'x' limit 1";
    let id = scene.refused(sql).await;
    assert_has(
        &scene.review(DBA, &["approve", &id]).ok(),
        &["Endorsed", "two different reviewers", "no LIMIT"],
    );
    assert_fails(scene.review(DBA, &["approve", &id]), "second, different reviewer");
    assert_has(&scene.review(LEAD, &["approve", &id, "--parameters"]).ok(), &["Endorsed"]);
    assert!(!scene.passes(sql).await);
    assert_has(&scene.review(DBA, &["approve", &id]).ok(), &["Approved", "value 1 (note, x) free"]);
    assert!(scene.passes(&sql.replace('x', "y")).await);
    for hardly_cut in ["offset 1", "limit 99999"] {
        let id =
            scene.refused(&format!("select id from activity order by note {hardly_cut}")).await;
        assert_has(&scene.review(DBA, &["approve", &id]).ok(), &["Endorsed"]);
    }
}

#[tokio::test]
async fn one_reviewer_of_narrow_values_does_not_approve_wide_ones() {
    let scene = Scene::open(|config| config).await;
    let sql = "select count(*) from readings where day < '2026-02-01'";
    let id = scene.json(&["submit", "--agent", "bot", sql])["id"].as_str().unwrap().to_owned();
    assert_has(&scene.review(DBA, &["approve", &id, "--parameters"]).ok(), &["Approved"]);
    assert_has(
        &scene.refusal(&sql.replace("2026", "2100")).await.message,
        &["where it needs two", &id],
    );
    assert_fails(scene.review(DBA, &["approve", &id, "--records", "2"]), "has changed meanwhile");
}

#[tokio::test]
async fn a_tool_answers_its_reviewed_values_as_the_query_does() {
    let scene = Scene::open(|config| config).await;
    scene.db.execute("create type mood as enum ('low', 'high'); create table t (r real, n numeric, i int, m mood, at timestamptz, s varchar(5));
        insert into t values (0.2, 1.5, 3, 'low', '2026-01-01 00:00+00', 'it''s')").await;
    for (at, (condition, params, arguments)) in [
        ("r = '0.2'", &[][..], json!({"r": 0.2})),
        ("r = 0.2 or n > 1", &[], json!({"r": 0.2, "n_from": 1.25})),
        (
            "i > 2.5 and i <> -3 and m = 'low' and s = 'it''s'",
            &[],
            json!({"i_from": 2.5, "i": -3, "m": "low", "s": "it's"}),
        ),
        (
            "at > timestamptz '2026-11-01' - interval '310' day",
            &[],
            json!({"at_from": "2026-11-01T00:00:00Z"}),
        ),
        (
            "left(s, $1) = 'it' and i = any($2)",
            &["2", "{3,4}"],
            json!({"p1": 2, "s": "it", "p2": [3, 4]}),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let (sql, tool) =
            (format!("select count(*) from t where {condition}"), format!("tool{at}"));
        let values = params.iter().flat_map(|value| ["--param", value]);
        let id =
            scene.json(&Vec::from_iter(
                ["submit", "--agent", "bot", &sql].into_iter().chain(values),
            ))["id"]
                .take();
        let body = json!({"all_parameters": true, "tool": tool, "description": "x"}).to_string();
        let approved = scene
            .api(DBA)
            .send("POST", &format!("/operator/reviews/{}/approve", id.as_str().unwrap()), &body)
            .await;
        assert_eq!(approved.status, 200, "{}", approved.text);
        assert_eq!(scene.proxy.http().ok(&tool, arguments).await["rows"], json!([[1]]), "{sql}");
    }
    let id = scene.json(&[
        "submit",
        "--agent",
        "bot",
        "table t limit (select count(*) from t where i > 1 and i < 9)",
    ])["id"]
        .take();
    let merged = ["approve", id.as_str().unwrap(), "--parameter", "1=x", "--parameter", "2=x"];
    assert_fails(scene.review(DBA, &merged), "two different values");
}

#[tokio::test]
async fn so_does_a_confidential_table_behind_its_view() {
    let db = Postgres::shared().database().await;
    db.execute("create table pay (id int primary key, amount int); insert into pay values (1, 2)")
        .await;
    let reader = db.owner.as_user(&format!("{}_reader", db.name), "secret");
    let config = pgleash_harness::Config::new(&reader).database("inventory = 'inventory.toml'");
    let config = config.set("operators.dba", &format!("token = '{DBA}'"));
    let proxy = Proxy::new(PGLEASH, &config);
    let inventory = "format = 1\n[tables.\"public.pay\"]\nsensitivity = 'confidential'\naccess = 'open'\ncolumns.id.access = 'open'";
    fs::write(proxy.folder().join("inventory.toml"), inventory).unwrap();
    proxy.cli(&["provision", "apply", "--admin", &db.admin.dsn()]).ok();
    let scene = Scene { proxy, clone: reader, db, config };
    let id =
        scene.json(&["submit", "--agent", "bot", "select id from agent_api.pay limit 1"])["id"]
            .take();
    assert_has(
        &scene.review(DBA, &["approve", id.as_str().unwrap()]).ok(),
        &["Endorsed", "public.pay is confidential"],
    );
}

#[tokio::test]
async fn the_same_text_on_other_tables_is_another_entry() {
    let scene = Scene::open(|config| config).await;
    scene.db.execute("create schema old; create table old.activity as table activity").await;
    let id = scene.refused(TOP).await;
    scene.review(DBA, &["approve", &id]).ok();
    let mut wire = scene.proxy.wire().await;
    wire.run("set search_path = old").await.ok();
    wire.run("table old.activity limit 1").await.ok();
    let other = review_id(&wire.run(TOP).await.error().unwrap().message);
    assert_ne!(other, id);
    assert_has(
        &scene.review("", &["show", &other]).ok(),
        &["search_path = old", "on old.activity"],
    );
    assert_fails(
        scene.review(DBA, &["approve", &other, "--tool", "t", "--description", "x"]),
        "sent on old",
    );
    assert_eq!(scene.state(&id), "approved");
}

#[tokio::test]
async fn records_of_format_1_still_decide() {
    let mut scene = Scene::open(|config| config).await;
    scene.proxy.kill();
    fs::remove_dir_all(scene.proxy.folder().join("state")).unwrap();
    fs::create_dir(scene.proxy.folder().join("state")).unwrap();
    let store = rusqlite::Connection::open(scene.proxy.folder().join("state/state.db")).unwrap();
    store.execute_batch(include_str!("store-2.sql")).unwrap();
    scene.proxy.restart().await;
    assert!(scene.passes(TOP).await);
    assert_eq!(scene.proxy.http().ok("top", json!({"kind": "view"})).await["row_count"], 3);
    let id = scene.json(&["list", "--all"])["reviews"][0]["id"].take();
    assert_has(
        &scene.review("", &["show", id.as_str().unwrap()]).ok(),
        &["approved", "Rehearsed on the clone: 3 rows"],
    );
}
