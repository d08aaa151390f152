//! The verbs at the Postgres door and over MCP.

use pgleash_harness::{Protocol, Run};
use serde_json::{Value, json};

use super::{CLOSE, Scene};
use crate::drivers::scene::python;
use crate::tools::scene::{assert_says, names};

#[tokio::test]
async fn psql_and_drivers_propose_and_commit() {
    let scene = Scene::open(|config| config).await;
    let script = scene.proxy.folder().join("script.sql");
    let text = "select id from pgleash.propose('update tickets set status = $1 where id = $2', 'closed', 1) \\gset
        select row_count from pgleash.dry_run(:'id');
        select state from pgleash.commit(:'id');
        select agent, tenant from pgleash.whoami();
        select \"table\", key from pgleash.discover('inbox');";
    std::fs::write(&script, text).unwrap();
    let printed = Run::of(scene.proxy.endpoint().psql_command().arg("-f").arg(script)).ok();
    assert_eq!(
        (&*printed, &*scene.status().await),
        ("1\ncommitted\nbot|acme\napp.inbox|[\"tenant\",\"id\"]\n", "closed")
    );

    let printed = Run::of(python("with_writes.py").arg(scene.proxy.endpoint().dsn())).ok();
    assert_eq!(
        printed,
        "['proposed', 1, False] 2030-01-02 00:00:00+00\n['committed', 1, False] 2030-01-02 00:00:00+00\ncommitted 1.25\n[1, 1, 1]\n"
    );
    assert_eq!(scene.count("it''s").await, "2");

    let call = r"select * from pgleash.propose_and_commit('update tickets set tags = $1 where id = 1', array[['a\', null], ['NULL', '}']])";
    scene.proxy.wire().await.run(call).await.ok();
    assert_eq!(
        scene.value("select tags from tickets where (tenant, id) = ('acme', 1)").await,
        r#"{{"a\\",NULL},{"NULL","}"}}"#
    );
}

#[tokio::test]
async fn a_verb_takes_its_place_in_the_protocol() {
    let scene = Scene::open(|config| config).await;
    let mut wire = scene.proxy.wire().await;
    let (commit, acts) = (
        format!("select state from pgleash.propose_and_commit($${CLOSE}$$)"),
        "select id from pgleash.acts()",
    );
    for protocol in Protocol::BOTH {
        for (sql, code) in [
            (CLOSE, "25006"),
            ("select * from pgleash.propose((select 'x'))", "42601"),
            ("select * from pgleash.commit()", "42601"),
            ("select nothing from pgleash.whoami()", "42601"),
            (&format!("{commit} where false"), "42601"),
            (&format!("{commit} limit 0"), "42601"),
            (&format!("explain analyze {commit}"), "3F000"),
            ("select * from pgleash.commit('none')", "42704"),
            ("select * from pgleash.comit('none')", "42883"),
            ("select * from pgleash.propose('x', array['{a}'::text[]])", "42601"),
        ] {
            assert_eq!(wire.run_in(protocol, sql).await.code(), Some(code), "{sql}");
        }
        wire.run("begin").await.ok();
        assert_eq!(
            wire.run_in(protocol, "select agent from pgleash.whoami()").await.value(),
            "bot"
        );
        let refused = wire.run_in(protocol, &commit).await;
        assert_eq!((refused.code(), refused.status()), (Some("25001"), Some('E')));
        wire.run("rollback").await.ok();
    }
    assert_eq!(wire.run("select * from pgleash.propose($1)").await.code(), Some("42P02"));
    assert_eq!(wire.run(&format!("set timezone = 'UTC'; {commit}")).await.code(), Some("42501"));
    // After an error in a pipeline the rest is skipped.
    assert_eq!(
        wire.extended("select 1 / 0", &[]).extended(&commit, &[]).sync().replies().await.code(),
        Some("22012")
    );
    assert_eq!(scene.status().await, "open");

    wire.extended("select 1", &[]).parse("s", &commit, &[]).describe_statement("s").bind(
        "p",
        "s",
        &[],
    );
    let replies =
        wire.execute("p", 0).execute("p", 0).extended("select 2", &[]).sync().replies().await;
    assert_eq!(
        (replies.outline(), replies.rows().concat()),
        ("12TDC1tT2DCC12TDCZ".into(), vec!["1".into(), "committed".to_owned(), "2".into()])
    );
    wire.run(&commit).await.ok();
    assert_eq!(
        wire.parse("", acts, &[])
            .bind("", "", &[])
            .execute("", 1)
            .execute("", 0)
            .sync()
            .replies()
            .await
            .outline(),
        "12DsDCZ"
    );
    let lines = scene.proxy.audit().into_iter().filter(|it| it["code"] == "42704");
    assert_eq!(
        Vec::from_iter(lines.map(|it| json!([it["door"], it["tool"]]))),
        vec![json!(["wire", "commit"]); 2]
    );
}

#[tokio::test]
async fn a_proposal_keeps_the_meaning_that_it_had_for_its_client() {
    let scene = Scene::open(|config| config).await;
    let mut wire = scene.proxy.wire().await;
    wire.run(
        "set timezone = 'Asia/Tokyo'; set datestyle = 'SQL, DMY'; set search_path = app, public",
    )
    .await
    .ok();
    let id = wire.run("select id from pgleash.propose($$update tickets set due = '01/02/2030 09:00' where id = 1$$)").await.value();
    assert_eq!(
        scene.acme().ok("commit", json!({ "id": id })).await["changes"][0]["after"]["due"],
        "2030-02-01 09:00:00+09"
    );

    scene.db.execute("create table vault.tickets (status text, id int)").await;
    wire.run("set search_path = vault, app").await.ok();
    assert!(
        wire.run(&format!("select * from pgleash.propose_and_commit($${CLOSE}$$)"))
            .await
            .error()
            .is_some()
    );
    assert_eq!(scene.status().await, "open");
}

#[tokio::test]
async fn mcp_hosts_are_told_which_tools_write() {
    let scene = Scene::open(|config| {
        config
            .set("policies.readers", "databases = ['shop']\nsettings.app.tenant = '{tenant}'")
            .set("agents.other", "policy = 'readers'")
    })
    .await;
    let tools = scene.acme().rpc("tools/list", json!({})).await.json()["result"]["tools"].take();
    let writing =
        super::oracle::list(&tools).filter(|it| it["annotations"]["readOnlyHint"] == false);
    assert_eq!(names(&Value::from_iter(writing.cloned())), ["commit", "propose_and_commit"]);
    let error = scene
        .acme()
        .error("propose", json!({"sql": "update tickets\nset note = 'é' where id = 1 and żółć"}))
        .await;
    assert_says(&error["near"], ">>>żółć");
    let call = json!({"name": "propose_and_commit", "arguments": {"sql": format!("{CLOSE} returning id")}});
    let answer =
        scene.acme().rpc("tools/call", call).await.json()["result"]["content"][0]["text"].take();
    assert_says(&answer, r#""rows":[[1]]"#);
    assert_eq!(scene.status().await, "closed");

    assert!(!names(&json!(scene.globex().list().await)).contains(&"propose"));
    assert_eq!(scene.globex().call("propose", json!({ "sql": CLOSE })).await.status, 404);
    let refused =
        scene.proxy.other_agent().wire().await.run("select * from pgleash.whoami()").await;
    assert_eq!(refused.error().unwrap().message, "pgleash: policy \"readers\" has no writes");
}
