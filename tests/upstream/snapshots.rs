//! Keeping the catalog snapshot current.

use futures_util::future::join_all;
use pgleash_harness::{Postgres, eventually};
use pgleash_upstream::Want;

use super::leases::*;

#[tokio::test]
async fn the_snapshot_changes_when_the_catalog_does() {
    // Roles are shared by a cluster's databases, so other tests would change the catalog too.
    let server = Postgres::new("log_statement = all");
    let db = server.database().await;
    let database = start(&config(&db.owner)).await;
    let first = database.catalog().unwrap().version();
    assert_eq!(database.refresh_catalog().await.unwrap().version(), first);

    db.execute("create table asked_for ()").await;
    let second = database.refresh_catalog().await.unwrap().version();
    assert_ne!(second, first);
    db.execute("create table not_asked_for ()").await;
    eventually("the timer notices", async || database.catalog().unwrap().version() != second).await;

    let statements = || server.log().matches("LOG:  ").count();
    let before = statements();
    assert!(
        join_all((0..2000).map(|_| database.refresh_catalog())).await.iter().all(Result::is_ok)
    );
    assert!(statements() - before < 200, "refreshes are not shared");
}

#[tokio::test]
async fn a_database_that_is_down_at_start_becomes_ready_alone() {
    let server = Postgres::new("");
    let db = server.database().await;
    server.stop();
    let database = start(&config(&db.owner)).await;
    assert!(!database.is_ready());
    let errors = [database.catalog().err(), database.role(None).lease(Want::default()).await.err()];
    for error in errors.map(Option::unwrap) {
        assert_eq!(error.code(), "57P03");
        assert!(!error.for_client().contains("127.0.0.1"));
    }

    server.start();
    assert_eq!(ask(&mut lease(&database).await, "select 1").await, "1");
    eventually("it is ready", async || database.is_ready()).await;
}

#[tokio::test]
async fn the_catalog_is_summed_only_after_a_write_or_a_reload() {
    let server = Postgres::new("log_statement = all\nautovacuum = off");
    let db = server.database().await;
    let database = start(&config(&db.owner)).await;
    let sums = async || {
        database.refresh_catalog().await.unwrap();
        server.log().matches("temporary_schemas as").count()
    };
    let quiet = sums().await;
    assert_eq!(sums().await, quiet);

    // It takes its number before a later transaction does, and ends after it.
    let mut slow = db.owner.wire().await;
    slow.run("begin; create table slow ()").await.ok();
    db.execute("select pg_current_xact_id()").await;
    assert_eq!(sums().await, quiet + 1);
    let version = database.catalog().unwrap().version();
    slow.run("commit").await.ok();
    assert_ne!(database.refresh_catalog().await.unwrap().version(), version);

    let version = database.catalog().unwrap().version();
    db.execute_as_admin("alter system set random_page_cost = 2").await;
    db.execute_as_admin("select pg_reload_conf()").await;
    eventually("the setting is seen", async || database.catalog().unwrap().version() != version)
        .await;
}

#[tokio::test]
async fn a_name_is_lacking_only_while_nothing_has_it() {
    let db = Postgres::shared().database().await;
    let views = (0..1001).map(|number| format!("create view v{number} as select;"));
    db.execute(&views.collect::<String>()).await;
    let database = start(&config(&db.owner)).await;
    for (name, sql) in [
        ("Ledger ż", "create view \"Ledger ż\" as select 1"),
        ("twice", "create function twice(int) returns int language sql as 'select 2 * $1'"),
        ("mood", "create type mood as enum ()"),
    ] {
        eventually("the name is lacking", async || database.lacks(name).await).await;
        db.execute(sql).await;
        assert!(!database.lacks(name).await, "{name}");
    }
}

#[tokio::test]
async fn a_server_that_tells_no_moment_is_summed_each_time() {
    let db = Postgres::shared().database().await;
    db.execute_as_admin("revoke execute on function pg_conf_load_time() from public").await;
    let database = start(&config(&db.owner)).await;
    let first = database.catalog().unwrap().version();
    db.execute("create table later ()").await;
    assert_ne!(database.refresh_catalog().await.unwrap().version(), first);
}
