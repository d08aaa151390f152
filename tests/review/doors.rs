//! The plan gate at each door, and in each form that a query can take.

use pgleash_harness::{Config, Postgres, Protocol, eventually};
use serde_json::json;

use super::{Scene, assert_has, review_id};

const BY_KIND: &str = "select sum(length(note)) from activity where kind = $1";

#[tokio::test]
async fn no_earlier_verdict_lets_a_costly_value_through() {
    let scene = Scene::open(|config| config).await;
    let (mut wire, client) = (scene.proxy.wire().await, scene.proxy.client().await);
    let prepared = client.prepare(BY_KIND).await.unwrap();
    wire.run(&format!("prepare by_kind as {BY_KIND}")).await.ok();
    // Past five runs Postgres would consider one plan for all values.
    for (kind, passes) in [("k10", true); 7].into_iter().chain([("view", false), ("k20", true)]) {
        let literal = BY_KIND.replace("$1", &format!("'{kind}'"));
        for protocol in Protocol::BOTH {
            assert_eq!(
                wire.run_in(protocol, &literal).await.error().is_none(),
                passes,
                "{literal}"
            );
        }
        assert_eq!(
            wire.extended(BY_KIND, &[kind]).sync().replies().await.error().is_none(),
            passes
        );
        assert_eq!(client.query(&prepared, &[&kind]).await.is_ok(), passes);
        assert_eq!(wire.run(&format!("execute by_kind('{kind}')")).await.error().is_none(), passes);
        let call =
            scene.proxy.http().call("query", json!({"sql": BY_KIND, "params": [kind]})).await;
        assert_eq!(call.status, if passes { 200 } else { 403 });
    }
    let entries = scene.json(&["list"]);
    assert_eq!(entries["reviews"].as_array().unwrap().len(), 1, "one shape: {entries}");
    let refused =
        scene.proxy.audit_of(BY_KIND).into_iter().find(|it| it["outcome"] == "refused").unwrap();
    assert_eq!((&refused["rule"], &refused["params"]), (&json!("plan.scan"), &json!(["view"])));
}

#[tokio::test]
async fn what_passes_is_answered_as_postgres_answers_it() {
    let scene = Scene::open(|config| config).await;
    let (mut proxied, mut direct) = (scene.proxy.wire().await, scene.db.owner.wire().await);
    let range = "select id, day from activity where id between $1 and $2 order by id";
    for sql in [
        range,
        "select nope from activity where id between $1 and $2",
        "select 1 / (id - 3) from activity where id between $1 and $2",
    ] {
        for values in [["1", "5"], ["1", "x"]] {
            let mut answers = Vec::new();
            for wire in [&mut proxied, &mut direct] {
                wire.extended(sql, &values)
                    .parse("s", range, &[])
                    .bind("p", "s", &["7", "9"])
                    .execute("p", 2)
                    .execute("p", 0);
                let pipeline = wire.close_statement("s").sync().replies().await;
                answers.push((
                    pipeline,
                    wire.run(&sql.replace("$1", values[0]).replace("$2", values[1])).await,
                ));
            }
            assert_eq!(answers[0], answers[1], "{sql} {values:?}");
        }
    }
    proxied.run("begin").await.ok();
    proxied.run("savepoint s").await.ok();
    assert_eq!(proxied.run("select count(*) from activity").await.status(), Some('E'));
    proxied.run("rollback to s").await.ok();
    assert_eq!(proxied.run("select count(*) from activity where id < 4").await.value(), "3");
}

#[tokio::test]
async fn no_wrapping_gets_a_query_past_it() {
    let scene = Scene::open(|config| config.policy("copy_out = true")).await;
    let (costly, cheap) = (
        "select * from activity order by note",
        "select * from activity where id < 9 order by note",
    );
    let mut ids = Vec::new();
    for form in [
        "{}",
        "copy ({}) to stdout",
        "explain analyze {}",
        "explain analyse verbose {}",
        "explain (analyze 1, buffers) {}",
        "declare c cursor with hold for {}",
    ] {
        assert!(scene.passes(&form.replace("{}", cheap)).await, "{form}");
        assert!(scene.passes(&format!("explain (analyze 0, buffers) {costly}")).await);
        ids.push(scene.refused(&form.replace("{}", costly)).await);
    }
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    assert!(!scene.passes("explain analyze select * from activity").await);

    let mut wire = scene.proxy.wire().await;
    wire.run(&format!("prepare p as {costly}")).await.ok();
    wire.run("explain execute p").await.ok();
    assert_eq!(wire.run("explain analyze execute p").await.code(), Some("42501"));
    wire.run("begin").await.ok();
    wire.run("declare c cursor for select * from activity").await.ok();
    assert_eq!(wire.run("fetch 5 c").await.ok().row_count(), 5);
    wire.run(&format!("prepare k as {BY_KIND}")).await.ok();
    for _ in 0..7 {
        wire.run("execute k('k10')").await.ok();
    }
    assert_eq!(wire.run("execute k('view')").await.code(), Some("42501"));
}

#[tokio::test]
async fn tools_and_the_command_line_meet_it_and_a_vetted_query_does_not() {
    let vetted = "description = 'All of it'\nsql = 'select count(*) from activity'";
    let scene = Scene::open(|config| config.set("databases.shop.queries.total", vetted)).await;
    let http = scene.proxy.http();
    let error = http
        .error(
            "read_rows",
            json!({"from": "activity", "aggregates": [{"fn": "max", "column": "note", "as": "n"}]}),
        )
        .await;
    assert_eq!(error["rule"], "plan.scan");
    assert_eq!(error["review"], review_id(error["message"].as_str().unwrap()));
    assert_eq!(http.ok("read_rows", json!({"from": "activity"})).await["rows"][0][0], 1);
    let call = json!({"name": "query", "arguments": {"sql": "select count(*) from activity"}});
    assert_has(&http.rpc("tools/call", call).await.text, &["\"isError\":true", "plan.scan"]);
    assert_eq!(http.ok("total", json!({})).await["rows"], json!([[100_000]]));

    let check = |sql| scene.proxy.cli(&["check", "--agent", "bot", sql]);
    assert_has(&check("select max(note) from activity").stdout, &["refused by rule plan.scan"]);
    assert_has(&check(BY_KIND).ok(), &["will be judged with its values"]);
    let alone = scene.proxy.cli(&[
        "call",
        "--agent",
        "bot",
        "query",
        r#"{"sql": "select min(note) from activity"}"#,
    ]);
    assert_has(&format!("{alone:?}"), &["plan.scan", "(review "]);
}

#[tokio::test]
async fn small_tables_and_lookups_are_never_explained_and_a_read_is_still_retried() {
    let server = Postgres::new("log_statement = all");
    let db = server.database().await;
    db.execute(include_str!("schema.sql")).await;
    db.execute("alter table readings add primary key (day, sensor)").await;
    let scene =
        Scene::serve(db, false, |config: Config| config.policy("allow_functions = ['pg_sleep']"))
            .await;
    let explained = || server.log().matches("EXPLAIN (FORMAT JSON").count();
    for sql in [
        "select * from users order by country",
        "select * from activity where id = 1",
        "select * from readings where day = '2026-01-02' and sensor = 5",
        "select * from activity a join users u on u.id = a.user_id where a.id = 2",
    ] {
        assert!(scene.passes(sql).await);
    }
    assert_eq!(explained(), 0);
    assert!(scene.passes("select * from activity where id < 3").await);
    assert_eq!(explained(), 1);
    assert!(!scene.passes("select * from readings where sensor = 5 and note = ''").await);

    let mut wire = scene.proxy.wire().await;
    let mut admin = scene.db.admin.wire().await;
    for protocol in Protocol::BOTH {
        wire.statement(protocol, "select id from activity, pg_sleep(0.4) where id < 2")
            .send()
            .await;
        let kill = "select count(pg_terminate_backend(pid)) from pg_stat_activity where wait_event = 'PgSleep'";
        eventually("its backend is gone", async || admin.run(kill).await.value() == "1").await;
        assert_eq!(wire.replies().await.value(), "1");
    }
}
