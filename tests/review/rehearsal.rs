//! Rehearsals, and the clones that they refuse.

use serde_json::{Value, json};

use super::{DBA, Scene, TOP, assert_fails, assert_has, review_id};

fn last(mut review: Value) -> Value {
    review["records"].as_array_mut().unwrap().pop().unwrap()
}

#[tokio::test]
async fn it_runs_on_the_clone_as_production_would_and_records_all() {
    let scene = Scene::with_clone(|config| {
        config.policy("max_rows = 30\ntimeout = '20s'").agent("settings = { 'app.tenant' = 't1' }")
    })
    .await;
    scene.clone.wire().await.run("update notes set body = body; update activity set note = 'only on the clone' where id = 1").await.ok();
    let client = scene.proxy.client().await;
    client.batch_execute("set search_path = pg_catalog, public").await.unwrap();
    client.batch_execute("set timezone = 'Asia/Tokyo'").await.unwrap();
    let sql = "select note, to_timestamp(0), null::int, current_setting('app.tenant') from activity where id <> all($1) order by note desc";
    let error = client.query(sql, &[&vec![2, 3]]).await.unwrap_err();
    let id = review_id(error.as_db_error().unwrap().message());
    assert_fails(scene.review(DBA, &["approve", &id]), "rehearse it first");
    assert_eq!(scene.json(&["show", &id])["records"][0]["params"][0]["text"], r#"{"2","3"}"#);

    let record = last(scene.json(&["rehearse", &id]));
    assert_eq!(
        [&record["event"], &record["by"], &record["search_path"]],
        ["rehearsed", "dba", "pg_catalog, public"]
    );
    assert_eq!([&record["row_count"], &record["row_cap"], &record["timeout_ms"]], [30, 30, 20_000]);
    assert_eq!(record["rows"].as_array().unwrap().len(), 20);
    assert_eq!(
        record["rows"][0],
        json!(["only on the clone", "1970-01-01 09:00:00+09", null, "t1"])
    );
    assert!(
        record["plan"][0]["Plan"]["Output"].is_array() && record["elapsed_ms"].as_f64() > Some(0.0)
    );
    assert!(record["analysed_plan"][0]["Plan"]["Shared Hit Blocks"].is_number());
    assert_has(&record["warnings"].to_string(), &["more rows than the cap of 30"]);

    let groups = scene.refused("select length(note), count(*) from activity group by 1").await;
    assert_has(
        &scene.review(DBA, &["rehearse", &groups]).ok(),
        &["Aggregate was estimated at ", "rows and gave 2"],
    );
    let misjudged = scene.refused("select count(*) from activity where length(note) = 32").await;
    assert_has(
        &scene.review(DBA, &["rehearse", &misjudged]).ok(),
        &["warning: ", "Seq Scan on activity was estimated at "],
    );
}

#[tokio::test]
async fn one_that_fails_is_recorded_and_bars_approval() {
    let scene =
        Scene::with_clone(|config| config.policy("timeout = '3s'\nallow_functions = ['pg_sleep']"))
            .await;
    for (sql, cause) in [
        ("select pg_sleep(60), count(*) from activity", "timeout"),
        ("select 1 / (count(*) * 0) from activity", "division by zero"),
    ] {
        let id = scene.refused(sql).await;
        let run = scene.review(DBA, &["rehearse", &id]);
        assert_eq!(run.code, Some(1));
        assert_has(&run.stdout, &["The rehearsal failed", cause]);
        assert_fails(scene.review(DBA, &["approve", &id]), "its rehearsal failed");
    }
    let sleepers = format!(
        "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = '{}'",
        scene.clone.database
    );
    assert_eq!(scene.db.execute_as_admin(&sleepers).await.value(), "0");
}

#[tokio::test]
async fn a_clone_that_is_laxer_or_unlike_is_refused_and_missing_statistics_are_told() {
    let scene = Scene::with_clone(|config| config).await;
    let (role, name) = (&scene.clone.user, &scene.clone.database);
    scene
        .db
        .execute_as_admin(&format!(
            "alter role {role} set statement_timeout = '30s'; revoke delete on activity from {role}"
        ))
        .await;
    let mut clone = scene.db.admin.in_database(name).wire().await;
    clone.run(&format!("revoke delete on activity from {role}")).await.ok();
    let id = scene.refused(TOP).await;
    let in_clone = format!("alter role {role} in database {name}");
    for (change, undo, cause) in [
        (
            format!("{in_clone} set statement_timeout = 0"),
            format!("{in_clone} reset all"),
            "more permissive than production: its statement_timeout is 0",
        ),
        (
            format!("grant delete on activity to {role}"),
            format!("revoke delete on activity from {role}"),
            "on public.activity its role has DELETE",
        ),
        (
            "create index extra on activity (note)".into(),
            "drop index extra".into(),
            "in structure: public.activity differs in its indexes (only on the clone: btree (note))",
        ),
        (
            "alter table activity add extra int".into(),
            "alter table activity drop extra".into(),
            "differs in its columns",
        ),
        (
            "alter table activity rename to gone".into(),
            "alter table gone rename to activity".into(),
            "it lacks public.activity",
        ),
    ] {
        clone.run(&change).await.ok();
        assert_fails(scene.review(DBA, &["rehearse", &id]), cause);
        clone.run(&undo).await.ok();
    }
    let secured = scene.refused("select max(body) from notes").await;
    clone.run("alter table notes no force row level security").await.ok();
    assert_fails(scene.review(DBA, &["rehearse", &secured]), "with no row-level security");

    assert_eq!(last(scene.json(&["rehearse", &id]))["warnings"], json!([]));
    clone.run("delete from pg_statistic where starelid = 'activity'::regclass").await.ok();
    assert_has(
        &scene.review(DBA, &["rehearse", &id]).ok(),
        &["public.activity has no statistics on the clone"],
    );

    assert!(
        scene
            .proxy
            .reload(
                scene
                    .config
                    .clone()
                    .database(&format!("clone = '{}'", scene.db.admin.in_database(name).dsn()))
            )
            .await
    );
    assert_fails(scene.review(DBA, &["rehearse", &id]), "is a superuser");

    for production in [scene.db.owner.dsn(), scene.db.owner.dsn().replace("127.0.0.1", "localhost")]
    {
        assert!(
            scene
                .proxy
                .reload(scene.config.clone().database(&format!("clone = '{production}'")))
                .await
        );
        assert_fails(scene.review(DBA, &["rehearse", &id]), "the clone is production itself");
    }
}
