//! Whom a write runs as.

use pgleash_harness::Postgres;
use serde_json::json;

use super::{CLOSE, Scene, WRITES};
use crate::tools::scene::assert_says;

#[tokio::test]
async fn an_agent_with_its_own_login_needs_its_own_writer() {
    let scene = Scene::open(|config| config).await;
    let own_reader =
        scene.db.role("own_reader", &format!("in role {}_reader", scene.db.name)).await;
    let own_writer = scene.db.role("own_writer", &format!("in role {}", scene.writer.user)).await;
    let login = |key, it: &pgleash_harness::Endpoint| {
        format!("{key} = {{ user = '{}', password = '{}' }}", it.user, it.password)
    };
    let (config, arguments) = (
        scene.config.clone().agent(&login("login", &own_reader)),
        json!({"sql": "update tickets set note = current_user where id <= 2"}),
    );
    assert!(scene.proxy.reload(&config).await);
    assert_says(
        &scene.acme().error("propose_and_commit", arguments.clone()).await["message"],
        "needs its own `writer`",
    );
    assert_says(&json!(scene.proxy.cli(&["check"]).ok()), "agents.bot: cannot write");

    assert!(scene.proxy.reload(config.agent(&login("writer", &own_writer))).await);
    scene
        .db
        .execute(&format!(
            "create policy one on tickets as restrictive to {} using (id = 1)",
            own_reader.user
        ))
        .await;
    assert_eq!(
        scene.acme().error("propose_and_commit", arguments.clone()).await["rule"],
        "row_security"
    );
    scene
        .db
        .execute(&format!(
            "alter policy one on tickets to {}, {}",
            own_reader.user, own_writer.user
        ))
        .await;
    scene.acme().ok("propose_and_commit", arguments).await;
    assert_eq!(scene.count(&own_writer.user).await, "1");
    assert_eq!(scene.acme().ok("whoami", json!({})).await["writer"], own_writer.user);
}

#[tokio::test]
async fn a_writer_that_would_see_every_tenant_is_refused() {
    let scene = Scene::open(|config| config).await;
    scene.db.execute("alter table tickets no force row level security").await;
    for (writer, cause) in
        [(&scene.db.owner, "does not bind the writing role"), (&scene.db.admin, "cannot log in")]
    {
        assert!(
            scene
                .proxy
                .reload(scene.config.clone().database(&format!("writer = '{}'", writer.dsn())))
                .await
        );
        assert_says(
            &scene.acme().error("propose_and_commit", json!({ "sql": CLOSE })).await["message"],
            cause,
        );
    }
    assert_says(&json!(scene.proxy.cli(&["check"]).ok()), "is a superuser");
    assert_eq!(scene.status().await, "open");
}

#[tokio::test]
async fn check_warns_of_what_would_not_work() {
    let tables = "tables = ['teams', 'missing', { name = 'inbox', columns = ['Body'] }]\nassertions.odd = 'select nothing'";
    let scene = Scene::open(|config| config.set(WRITES, tables)).await;
    let report = json!(scene.proxy.cli(&["check"]).ok());
    for warning in [
        "DELETE on app.teams is refused",
        "writes.tables: missing matches nothing",
        "app.inbox has no column \"Body\"",
        "the assertion odd cannot be run",
    ] {
        assert_says(&report, warning);
    }
}

#[tokio::test]
async fn a_write_goes_to_the_primary_though_reads_never_do() {
    let primary = Postgres::new("");
    let scene = Scene::on(&primary, |config, _| config).await;
    let replica = primary.replica("");
    let reader = scene.writer.as_user(&format!("{}_reader", scene.db.name), &scene.writer.password);
    let lines =
        format!("replicas = ['{}']\nprimary_fallback = false", reader.at(replica.address()).dsn());
    assert!(scene.proxy.reload(scene.config.clone().database(&lines)).await);
    scene.proxy.wait_until_ready().await;
    scene.acme().ok("propose_and_commit", json!({ "sql": CLOSE })).await;
    assert_eq!(scene.status().await, "closed");
}

#[tokio::test]
async fn a_trigger_leaves_nothing_on_the_connection_for_the_next_write() {
    let scene = Scene::open(|config| config).await;
    let sticky = "create or replace function stamp() returns trigger language plpgsql as $$ begin
        new.body := current_setting('app.left', true); perform set_config('app.left', new.tenant, false); return new; end $$";
    scene.db.execute(sticky).await;
    for http in [scene.acme(), scene.globex(), scene.acme(), scene.globex()] {
        http.ok("propose_and_commit", json!({"sql": "update stamped set body = 'x' where id = 1"}))
            .await;
    }
    assert_eq!(scene.value("select count(*) from stamped where body <> ''").await, "0");
}

#[tokio::test]
async fn a_writer_in_another_database_is_refused() {
    let (scene, copy) = (Scene::open(|config| config).await, Scene::open(|config| config).await);
    let config = scene.config.clone().database(&format!("writer = '{}'", copy.writer.dsn()));
    assert!(scene.proxy.reload(config).await);
    let error = scene.acme().error("propose_and_commit", json!({ "sql": CLOSE })).await;
    assert_says(&error["message"], "are different databases");
    assert_says(
        &json!(scene.proxy.cli(&["check"]).ok()),
        "is not the database that `primary` leads to",
    );
}
