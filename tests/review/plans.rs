//! What the plan gate refuses and passes, with Postgres's own count of rows read as the oracle.

use pgleash_harness::{Wire, eventually};
use serde_json::{Value, json};

use super::{DBA, Scene, assert_has, review_id};

const TABLE_ROWS: f64 = 100_000.0;

/// Of the large table that it reads most of, and as the proxy would run it.
async fn part_read(direct: &mut Wire, sql: &str) -> f64 {
    fn rows(node: &Value, table: &str) -> f64 {
        let number = |key| node[key].as_f64().unwrap_or(0.0);
        let is_scan = node["Relation Name"].as_str().is_some_and(|name| name.starts_with(table));
        let own =
            (number("Actual Rows") + number("Rows Removed by Filter")) * number("Actual Loops");
        let own = if node["Sampling Method"] == "bernoulli" { TABLE_ROWS } else { own };
        node["Plans"].as_array().into_iter().flatten().map(|it| rows(it, table)).sum::<f64>()
            + if is_scan { own } else { 0.0 }
    }
    let explain =
        format!("explain (analyze, timing off, format json) select * from ({sql}) q limit 10001");
    let plan: Value = serde_json::from_str(&direct.run(&explain).await.value()).unwrap();
    rows(&plan[0]["Plan"], "activity").max(rows(&plan[0]["Plan"], "readings")) / TABLE_ROWS
}

#[tokio::test]
async fn a_query_is_refused_if_it_would_really_read_most_of_a_large_table() {
    let scene = Scene::open(|config| {
        config.policy("on_limit = 'truncate'\nplan = { large_table = '4MB', probation = '1m' }")
    })
    .await;
    let (mut direct, mut wrong) = (scene.db.owner.wire().await, Vec::new());
    let parallel = "parallel_setup_cost = 0\nparallel_tuple_cost = 0\nmin_parallel_table_scan_size = 0\nmin_parallel_index_scan_size = 0";
    for settings in ["", "random_page_cost = 1.1", parallel] {
        assert!(
            scene
                .proxy
                .reload(
                    scene
                        .config
                        .clone()
                        .policy(&format!("[settings]\n{}", settings.replace("1.1", "'1.1'")))
                )
                .await
        );
        let mut wire = scene.proxy.wire().await;
        for line in
            include_str!("plans.txt").lines().filter(|it| !it.is_empty() && !it.starts_with('#'))
        {
            let (expected, sql) = line.split_once(' ').unwrap();
            let replies = wire.run(sql).await;
            let record = scene.proxy.audit_of(sql).pop().unwrap();
            let mut verdict =
                replies.error().map_or("pass", |_| record["rule"].as_str().unwrap_or("error"));
            if expected == "doubt" {
                // Under other costs the planner may know enough to refuse it.
                let is_doubted = || {
                    scene
                        .proxy
                        .cli(&["check", "--agent", "bot", sql])
                        .stdout
                        .contains("guesses hold")
                };
                verdict = if !settings.is_empty() || is_doubted() { "doubt" } else { verdict };
            }
            // Other costs may give another plan, and so another rule.
            if verdict != expected
                && (settings.is_empty() || verdict == "pass" || expected == "pass")
            {
                wrong.push(format!(
                    "{line}\n  under {settings:?}: {verdict} {:?}",
                    replies.error().map(|it| &it.message)
                ));
            }
            if settings.is_empty()
                && (part_read(&mut direct, sql).await > 0.5) == (expected == "pass")
            {
                wrong.push(format!(
                    "{line}\n  Postgres reads {}",
                    part_read(&mut direct, sql).await
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn a_refusal_says_what_would_help_and_withholds_estimates_under_row_security() {
    let scene = Scene::open(|config| config.agent("settings = { 'app.tenant' = 't1' }")).await;
    let scan = scene.refusal("select sum(length(note)) from activity").await;
    assert_eq!(scan.code, "42501");
    assert_has(
        &scan.message,
        &[
            "pgleash: ",
            "Seq Scan",
            "all of public.activity (",
            " MB, about 100000 rows)",
            "(review ",
        ],
    );
    assert_has(&scan.other[&'H'], &["id, day, kind, user_id", "approve review"]);

    let view = scene.refusal("select sum(length(note)) from recent").await;
    assert_has(
        &format!("{} {}", view.message, view.other[&'H']),
        &["public.recent (", "around it: id, day. "],
    );
    assert_has(
        &scene.refusal("select count(*) from readings").await.other[&'H'],
        &["around it: day. "],
    );

    let pairs = "select count(*) from activity a join activity b on a.note < b.note where a.id < 3000 and b.id < 3000";
    assert_has(
        &scene.refusal(pairs).await.message,
        &["Nested Loop would compare too many pairs of rows, about "],
    );

    let hidden = scene.refusal("select max(body) from notes").await.message;
    assert_has(&hidden, &["Seq Scan would read most of public.notes (", " MB) (review "]);
    assert!(!hidden.contains("rows") && !hidden.contains('%'), "{hidden}");
}

#[tokio::test]
async fn a_hash_must_fit_and_a_cost_may_have_a_ceiling() {
    let scene = Scene::open(|config| config).await;
    let join = "select max(a.kind || b.kind) from activity a join activity b using (note) where a.id < 20000 and b.id > 80000";
    assert!(scene.passes(join).await);
    assert!(
        scene
            .proxy
            .reload(
                scene
                    .config
                    .clone()
                    .policy("settings = { work_mem = '64kB', enable_mergejoin = false }")
            )
            .await
    );
    assert_has(&scene.refusal(join).await.message, &["a Hash of about ", "would not fit in "]);
    assert_eq!(scene.proxy.audit_of(join).pop().unwrap()["rule"], "plan.hash");

    assert!(
        scene
            .proxy
            .reload(scene.config.clone().policy("plan = { large_table = '4MB', max_cost = 500 }"))
            .await
    );
    assert_has(&scene.refusal(join).await.message, &["more than 500"]);
    assert!(scene.passes("select * from activity where id < 100").await);

    assert!(
        scene
            .proxy
            .reload(scene.config.clone().policy("plan = { large_table = '4MB', enabled = false }"))
            .await
    );
    assert!(scene.passes("select count(*) from activity").await);
}

#[tokio::test]
async fn a_table_is_large_once_it_has_grown_with_no_vacuum_and_under_a_lock() {
    let scene = Scene::open(|config| config).await;
    scene.db.execute("create table fresh (n int, note text)").await;
    let count = "select count(*) from fresh";
    assert!(scene.passes(count).await);
    let mut migration = scene.db.owner.wire().await;
    migration.run("begin; lock table activity").await.ok();
    scene
        .db
        .execute("insert into fresh select n, md5(n::text) from generate_series(1, 100000) n")
        .await;
    eventually("the table counts as large", async || !scene.passes(count).await).await;
    migration.run("rollback").await.ok();
    assert!(!scene.passes("select count(*) from activity").await);

    assert_eq!(
        scene.proxy.http().ok("query", json!({"sql": "select * from fresh limit 2"})).await["row_count"],
        2
    );
}

#[tokio::test]
async fn sizes_come_from_the_catalog_for_a_role_that_may_not_see_locks() {
    let mut scene = Scene::open(|config| config).await;
    scene.db.execute_as_admin("revoke select on pg_locks from public").await;
    scene.proxy.restart().await;
    assert!(scene.passes("select count(*) from users").await);
    assert_has(
        &scene.refusal("select count(*) from activity").await.message,
        &["about 100000 rows"],
    );
}

#[tokio::test]
async fn a_plan_that_rests_on_a_guess_is_stopped_early_unless_it_delivers_or_is_approved() {
    let policy = "allow_functions = ['pg_sleep']\ntimeout = '1h'\ntransaction_timeout = '1h'\nidle_in_transaction = '1h'\non_limit = 'truncate'\ncopy_out = true\nplan = { large_table = '4MB', probation = '300ms' }";
    let scene = Scene::open(|config| config.policy(policy)).await;
    let search = |seconds| {
        format!("select id from activity where pg_sleep({seconds})::text || kind = 'view' limit 1")
    };
    let stopped = scene.refusal(&search(3600)).await;
    assert_has(
        &stopped.message,
        &["gets only 300ms, since its Seq Scan may read most of public.activity"],
    );
    let sleepers = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    assert_eq!(scene.db.execute_as_admin(sleepers).await.value(), "0");
    assert_eq!(
        scene.proxy.http().error("query", json!({"sql": search(3599)})).await["review"],
        review_id(&stopped.message)
    );
    assert_eq!(
        scene.proxy.http().ok("request_review", json!({"sql": search(1)})).await["may_run"],
        false
    );
    assert_has(
        &scene.review(DBA, &["submit", "--agent", "bot", &search(1)]).ok(),
        &["may read most"],
    );
    scene.review(DBA, &["approve", &review_id(&stopped.message)]).ok();
    assert!(scene.passes(&search(1)).await);
    assert!(
        scene.passes("select id, pg_sleep(1) from activity where id < 2").await,
        "nothing is guessed"
    );
    assert!(scene.passes("select *, pg_sleep((id = 5001)::int) from activity where kind || '' > 'a' limit 9000").await);

    let mut wire = scene.proxy.wire().await;
    for far in ["move all c", "fetch all c"] {
        wire.run("begin").await.ok();
        wire.run("declare c cursor for select *, pg_sleep((id = 90000)::int * 3600) from activity")
            .await
            .ok();
        assert_eq!(wire.run("move 5 c").await.ok().tags(), ["MOVE 5"]);
        assert_eq!(wire.run(far).await.code(), Some("42501"), "{far}");
        wire.run("rollback").await.ok();
    }
    assert_eq!(wire.run("copy activity to stdout").await.code(), Some("42501"));
    wire.run("copy (table activity) to stdout").await.ok();
    let check = |sql| scene.proxy.cli(&["check", "--agent", "bot", sql]).stdout;
    assert_has(&check("copy activity to stdout"), &["refused by rule plan.scan"]);
    scene
        .db
        .execute("create index on activity (user_id, day); drop index activity_user_id_idx")
        .await;
    let since = "select (select count(*) from activity a where a.user_id = u.id and a.day >= date '2026-01-01' + u.id) from users u where id < 9";
    assert_eq!(check(since), "allowed, up to 10000 rows\n");
}
