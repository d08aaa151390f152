//! What a commit keeps, and whose it is.

use futures_util::future::join_all;
use pgleash_harness::eventually;
use serde_json::json;

use super::{CLOSE, Scene, WRITES};
use crate::proxy::scene::wait_for_backends;
use crate::tools::scene::assert_says;

#[tokio::test]
async fn a_commit_is_refused_with_the_difference() {
    let scene = Scene::open(|config| config).await;
    for (sql, meanwhile, difference) in [
        (
            CLOSE,
            "update tickets set note = 'mine' where id = 1",
            "In the row of app.tickets with tenant = 'acme' and id = '1', note was 'acme1' and is now 'mine'.",
        ),
        (
            CLOSE,
            "delete from tickets where id = 1",
            "It would no longer update the row of app.tickets with tenant = 'acme' and id = '1'.",
        ),
        (
            "delete from tickets where score = 1",
            "update tickets set score = 1 where id = 2",
            "It would now also delete the row of app.tickets with tenant = 'acme' and id = '2'.",
        ),
        (
            "update tickets set score = (select count(*) from inbox) where id = 1",
            "delete from inbox where id = 1",
            "score was to become '3' and would now become '2'",
        ),
        (
            "insert into tickets (score) select count(*) from inbox",
            "delete from inbox where id = 1",
            "In a row of app.tickets, score was to become '3'",
        ),
        (
            "delete from orders where id = 1",
            "update items set body = 'other' where order_id = 1",
            "app.items with tenant = 'acme' and order_id = '1' and n = '1', body was 'item'",
        ),
        (
            "insert into accounts (id, email) values (9, 'a') on conflict (tenant, id) do update set balance = 1",
            "insert into accounts values ('acme', 9, 'b')",
            "It would now also update",
        ),
        // What is new by nature gives an agent no room for a value of its choice.
        (
            "update tickets set due = now() + (select count(*) from inbox) * interval '-1 year' where id = 1",
            "delete from inbox where id = 1",
            "due was to become",
        ),
        (
            "update tickets set note = gen_random_uuid()::text || '!' where id = 1",
            "select",
            "note was to become",
        ),
        (
            "update tickets set note = excluded.id from (select count(*) as id from inbox) excluded where tickets.id = 1",
            "delete from inbox where id = 1",
            "note was to become",
        ),
        (
            "update tickets set tags[1] = gen_random_uuid()::text, tags[2] = (select count(*) from inbox) where id = 1",
            "select",
            "tags was to become",
        ),
        (
            "insert into accounts (id, email) values (1, 'x') on conflict (tenant, id) do update set day = current_date - (select count(*) from inbox)::int",
            "delete from inbox where id = 1",
            "day was to become",
        ),
        (
            "insert into stamped (id, slug) select 1, count(*) from inbox on conflict (tenant, id) do update set slug = (select count(*) from inbox)",
            "delete from inbox where id = 1",
            "slug was to become",
        ),
        (
            "update tickets set note = 'at ' || clock_timestamp() where id = 1",
            "select",
            "note was to become",
        ),
        (
            "update tickets set note = repeat('x', 99) || (select count(*) from inbox) where id = 1",
            "delete from inbox where id = 1",
            "xxx3' and would now become '…xxx",
        ),
        (
            "update noisy set copies = 1 where id = 1",
            "alter function shout rename to old; create or replace function old() returns trigger language plpgsql as 'begin return null; end'",
            "It was shown with the side effect on app.log: 1 inserted",
        ),
        (CLOSE, "alter table tickets add more int", "The columns of app.tickets have changed."),
    ] {
        let id = scene.shown(sql).await;
        scene.db.execute_as_admin(meanwhile).await;
        let before = scene.oracle().await.snapshot().await;
        let response = scene.acme().call("commit", id.clone()).await;
        assert_eq!(
            (response.status, &response.json()["error"]["rule"]),
            (409, &json!("writes.changed")),
            "{sql}: {}",
            response.text
        );
        assert_says(&response.json()["error"]["detail"], difference);
        assert_eq!(scene.oracle().await.snapshot().await, before);
        if meanwhile != "select" {
            scene.acme().ok("dry_run", id.clone()).await;
            assert_eq!(scene.acme().ok("commit", id).await["state"], "committed", "{sql}");
        }
        scene.db.execute_as_admin("call fill()").await;
    }
}

#[tokio::test]
async fn what_is_new_by_nature_is_marked_and_may_move_with_the_clock() {
    let scene = Scene::open(|config| config).await;
    let mut ids = Vec::new();
    for (sql, marked) in [
        ("insert into tickets (note) values ('x')", json!(["id", "token", "opened", "label"])),
        ("insert into tickets (id, token, opened) values (99, null, '2020-01-01')", json!([])),
        (
            "update tickets set due = now() + '1 day', opened = opened + '1 day' where id = 1",
            json!(["due"]),
        ),
        ("insert into stamped (id) values (9)", json!(["touched", "slug", "day"])),
        ("update stamped set body = 'x' where id = 1", json!(["touched", "day"])),
    ] {
        ids.push(scene.shown(sql).await);
        assert_eq!(
            scene.acme().ok("dry_run", ids[ids.len() - 1].clone()).await["changes"][0]["new_by_nature"],
            marked,
            "{sql}"
        );
    }
    // Longer than the slack for rounding.
    tokio::time::sleep(std::time::Duration::from_millis(2100)).await;
    for id in ids {
        assert_eq!(scene.acme().ok("commit", id).await["state"], "committed");
    }
}

#[tokio::test]
async fn commits_that_race_in_two_processes_apply_it_once() {
    let scene = Scene::open(|config| config).await;
    for sql in [
        "insert into tickets (note) values ('once')",
        "update tickets set note = 'once', score = score + 1 where id = 1",
    ] {
        let (id, http, before) = (scene.shown(sql).await, scene.acme(), scene.count("once").await);
        let mut call = scene.proxy.command(&["call", "--agent", "bot", "commit", &id.to_string()]);
        let call = tokio::task::spawn_blocking(move || pgleash_harness::Run::of(&mut call).ok());
        let answers = join_all((0..12).map(|_| http.ok("commit", id.clone()))).await;
        assert!(
            answers.iter().all(|it| *it == answers[0] && it["state"] == "committed"),
            "{answers:?}"
        );
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&call.await.unwrap()).unwrap(),
            answers[0]
        );
        assert_eq!(scene.count("once").await, (before.parse::<u8>().unwrap() + 1).to_string());
        assert_eq!(http.error("dry_run", id).await["rule"], "writes.proposal");
    }
    assert_eq!(
        scene.value("select score from tickets where (tenant, id) = ('acme', 1)").await,
        "2"
    );
}

#[tokio::test]
async fn writes_that_meet_on_one_row_lose_no_update() {
    let scene = Scene::open(|config| config).await;
    let (http, sql) =
        (scene.acme(), json!({"sql": "update accounts set balance = balance + 1 where id = 1"}));
    let answers = join_all((0..6).map(|_| http.ok("propose_and_commit", sql.clone()))).await;
    let mut befores = Vec::from_iter(
        answers.iter().map(|it| it["changes"][0]["before"]["balance"].as_u64().unwrap()),
    );
    befores.sort();
    assert_eq!(befores, Vec::from_iter(100..106));
}

#[tokio::test]
async fn a_proposal_is_its_agents_and_expires() {
    let scene = Scene::open(|config| config).await;
    let id = scene.shown(CLOSE).await;
    for tool in ["dry_run", "commit", "acts"] {
        assert_eq!(scene.globex().error(tool, id.clone()).await["code"], "42704");
    }
    assert_eq!(scene.globex().ok("acts", json!({})).await, json!({"acts": []}));
    assert!(scene.proxy.reload(scene.config.clone().agent("tenant = 'globex'")).await);
    assert_eq!(scene.acme().error("commit", id.clone()).await["code"], "42704");

    assert!(
        scene
            .proxy
            .reload(scene.config.clone().set(WRITES, "tables = ['inbox']\nexpires = '1s'"))
            .await
    );
    assert_eq!(scene.acme().error("commit", id).await["rule"], "writes.tables");
    let id =
        json!({"id": scene.acme().ok("propose", json!({"sql": "delete from inbox"})).await["id"]});
    eventually("it has expired", async || scene.state(&id).await == "expired").await;
    assert_says(&scene.acme().error("commit", id).await["message"], "has expired");
    assert_eq!(
        (scene.status().await, scene.value("select count(*) from inbox").await),
        ("open".into(), "6".into())
    );
}

#[tokio::test]
async fn assertions_must_hold_afterwards_also_for_two_writes_together() {
    let assertions = "someone_is_funded = 'select sum(balance) > 0 from accounts;'";
    let scene = Scene::open(|config| config.set(&format!("{WRITES}.assertions"), assertions)).await;
    let (http, drain) = (
        scene.acme(),
        |id| json!({"sql": "update accounts set balance = 0 where id = any ($1)", "params": [id]}),
    );
    let error = http.error("propose_and_commit", drain(json!([1, 2, 3]))).await;
    assert_says(&error["message"], "the assertion someone_is_funded would not hold");
    for _ in 0..5 {
        let calls =
            join_all((1..=3).map(|id| http.call("propose_and_commit", drain(json!([id]))))).await;
        assert_eq!(calls.iter().filter(|it| it.status == 200).count(), 2, "{calls:?}");
        assert_eq!(
            scene.value("select sum(balance) from accounts where tenant = 'acme'").await,
            "100"
        );
        scene.db.execute_as_admin("update accounts set balance = 100").await;
    }
    for sql in [
        "select null::bool",
        "select ''t''",
        "select true from accounts",
        "select ssn::int > 0 from accounts",
    ] {
        assert!(
            scene
                .proxy
                .reload(scene.config.clone().set(
                    &format!("{WRITES}.assertions"),
                    &format!("odd = \"{}\"", sql.replace("''", "'"))
                ))
                .await
        );
        let error = http.error("propose_and_commit", json!({ "sql": CLOSE })).await;
        assert!(
            error["rule"] == "writes.assertions" && !error.to_string().contains("ssn"),
            "{error}"
        );
    }
    assert_eq!(scene.status().await, "open");
}

#[tokio::test]
async fn a_write_waits_for_a_lock_only_briefly_and_can_be_stopped() {
    let scene = Scene::open(|config| config.set(WRITES, "lock_timeout = '100ms'")).await;
    let (id, mut holder) = (scene.shown(CLOSE).await, scene.db.admin.wire().await);
    holder.run("begin; update tickets set score = 0 where id = 1").await.ok();
    assert_eq!(scene.acme().error("dry_run", id.clone()).await["code"], "55P03");

    let commit =
        format!("select * from pgleash.commit({})", id["id"].to_string().replace('"', "'"));
    assert!(
        scene
            .proxy
            .reload(
                scene.config.clone().set(WRITES, "lock_timeout = '1m'").policy("timeout = '1m'")
            )
            .await
    );
    let mut wire = scene.proxy.wire().await;
    wire.query(&commit).send().await;
    wait_for_backends(&scene.db, 1, "wait_event_type = 'Lock' and query like '/* agent=bot %'")
        .await;
    wire.canceller().cancel().await;
    assert_eq!(wire.replies().await.code(), Some("57014"));
    wait_for_backends(&scene.db, 0, "wait_event_type = 'Lock'").await;

    wire.query(&commit).send().await;
    wait_for_backends(&scene.db, 1, "wait_event_type = 'Lock'").await;
    scene.proxy.cli(&["agent", "revoke", "bot"]).ok();
    assert_eq!(wire.replies().await.code(), Some("28000"));
    wait_for_backends(&scene.db, 0, "wait_event_type = 'Lock'").await;
    holder.run("rollback").await.ok();
    assert_eq!(scene.status().await, "open");
}

#[tokio::test]
async fn every_step_is_in_the_record_and_in_the_agents_history() {
    let scene = Scene::open(|config| config).await;
    let http = scene.acme();
    http.error("propose", json!({"sql": "delete from teams"})).await;
    let proposed = http.ok("propose", json!({"sql": "update tickets set note = $1 where id = $2", "params": ["new", 1], "note": "asked for"})).await;
    let id = json!({"id": proposed["id"]});
    for tool in ["dry_run", "commit", "commit"] {
        http.ok(tool, id.clone()).await;
    }
    assert_eq!(
        scene.history(&id),
        [
            "propose ok proposed",
            "dry_run ok proposed",
            "commit started committing",
            "commit ok committed",
            "commit ok committed"
        ]
    );
    let lines =
        Vec::from_iter(scene.proxy.audit().into_iter().filter(|it| it["write"].is_object()));
    assert_eq!(
        [&lines[0]["outcome"], &lines[0]["rule"], &lines[0]["sql"]],
        ["refused", "writes.allow_cascades", "delete from teams"]
    );
    let (kept, change) = (&lines[4], &lines[4]["write"]["changes"][0]);
    assert_eq!(
        [
            &change["before"]["note"],
            &change["after"]["note"],
            &kept["tenant"],
            &kept["write"]["note"]
        ],
        ["acme1", "new", "acme", "asked for"]
    );
    assert_eq!(
        (&kept["params"], &kept["rows"], &kept["id"]),
        (&json!(["new", "1"]), &json!(1), &lines[3]["id"])
    );
    assert_says(&kept["write"]["checks"], r#""catalog","constraints","row_limit","effect""#);

    let acts = http.ok("acts", json!({})).await["acts"].take();
    assert_eq!([&acts[0]["state"], &acts[1]["state"]], ["committed", "refused"]);
    assert_says(&acts[1]["reason"], "members_tenant_team_fkey");

    scene
        .db
        .execute_as_admin("update tickets set note = 'postgres://app:hunter2@db/shop' where id = 2")
        .await;
    http.ok("propose_and_commit", json!({"sql": "delete from tickets where id = 2"})).await;
    http.error("propose", json!({"sql": "update tickets set note = $1", "params": ["postgres://app:hunter2@db/shop"]})).await;
    assert!(!std::fs::read_to_string(scene.proxy.audit_path()).unwrap().contains("hunter2"));
    assert_says(&json!(scene.proxy.cli(&["audit", "replay"]).ok()), "no statements");
}

#[tokio::test]
async fn an_answer_is_held_to_the_caps_and_the_budget_of_reads() {
    let scene = Scene::open(|config| {
        config.policy(
            "mcp = { max_rows = 2, max_cell_chars = 5 }\nbudget = { rows = 3, bytes = '1MB' }",
        )
    })
    .await;
    let http = scene.acme();
    let kept = http
        .ok(
            "propose_and_commit",
            json!({"sql": "update tickets set note = 'longer than five' where id <= 4"}),
        )
        .await;
    assert_eq!(
        json!([
            kept["row_count"],
            kept["truncated"],
            kept["changes"][1]["after"]["note"],
            kept["changes"][2]
        ]),
        json!([4, true, "longe", null])
    );
    assert_eq!(scene.count("longer than five").await, "4");
    let huge = json!({"sql": "update tickets set note = repeat('x', 5000000) where id = 1"});
    assert_eq!(http.error("propose_and_commit", huge).await["rule"], "size");
    assert_eq!(
        http.error("propose", json!({"sql": format!("{CLOSE} -- {}", "x".repeat(100_000))})).await
            ["rule"],
        "statement_size"
    );
    let id = scene.shown(CLOSE).await;
    assert_eq!(http.error("dry_run", id).await["rule"], "budget");
}

#[tokio::test]
async fn the_plan_gate_holds_for_a_write() {
    let scene = Scene::open(|config| config.policy("plan.large_table = '1MB'")).await;
    scene.db.execute_as_admin("insert into inbox select 'acme', n, repeat('x', 99) from generate_series(10, 20000) n; analyze inbox").await;
    let scan =
        json!({"sql": "update tickets set note = (select max(body) from inbox) where id = 1"});
    eventually("the table counts as large", async || {
        scene.acme().call("propose", scan.clone()).await.json()["error"]["rule"] == "plan.scan"
    })
    .await;
    assert_eq!(scene.acme().error("propose_and_commit", scan).await["rule"], "plan.scan");
    scene.acme().ok("propose_and_commit", json!({"sql": "update tickets set note = (select body from inbox where id = 10) where id = 1"})).await;
}

#[tokio::test]
async fn a_trigger_is_heard_unless_it_could_quote_a_hidden_column() {
    let scene = Scene::open(|config| config).await;
    for (sql, value, words) in [
        ("update soft set is_gone = $1 where id = 1", "false", "not for (acme,1,)"),
        ("update accounts set day = $1 where id = 1", "1999-09-09", "may quote a hidden column"),
        (
            "update accounts set day = $1 where id = 1",
            "never",
            "invalid input syntax for type date",
        ),
    ] {
        let error =
            scene.acme().error("propose_and_commit", json!({"sql": sql, "params": [value]})).await;
        assert_says(&error["message"], words);
    }
}

#[tokio::test]
async fn a_drain_lets_a_write_that_has_started_commit() {
    let mut scene = Scene::open(|config| config.set(WRITES, "lock_timeout = '14s'")).await;
    let mut holder = scene.db.admin.wire().await;
    holder.run("begin; lock tickets in exclusive mode").await.ok();
    let http = scene.acme();
    let (written, ()) = tokio::join!(http.ok("propose_and_commit", json!({"sql": CLOSE})), async {
        wait_for_backends(&scene.db, 1, "wait_event_type = 'Lock'").await;
        scene.proxy.terminate();
        tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
        holder.run("rollback").await.ok();
    });
    assert_eq!(written["state"], "committed");
    assert_eq!(scene.proxy.wait().await.code(), Some(0));
    assert_eq!(scene.status().await, "closed");
}
