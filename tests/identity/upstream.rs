//! What Postgres learns of an agent, and a password for it that comes from a command.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pgleash_harness::{Config, PASSWORD, Postgres, Protocol, Proxy, eventually};
use serde_json::json;

use super::{ENDLESS, shop, sleepers};
use crate::PGLEASH;

#[tokio::test]
async fn pg_stat_activity_shows_whose_query_it_is() {
    let odd = format!("policy = 'analyst'\npassword = '{PASSWORD}'");
    let shop =
        shop(|config| config.database("pool_size = 1").set("agents.x */ drop é", &odd)).await;
    let mut admin = shop.db.admin.wire().await;
    let last = "select query from pg_stat_activity where datname = current_database() and query like '%agent=%' and pid <> pg_backend_pid()";
    let odd = shop.proxy.endpoint().as_user("x */ drop é", PASSWORD);
    // A lookup is prepared once for each agent, though they share the backend.
    for (endpoint, name) in [
        (shop.proxy.endpoint(), "bot"),
        (shop.proxy.other_agent(), "other"),
        (odd, "x%20%2A%2F%20drop%20%C3%A9"),
    ] {
        let mut wire = endpoint.wire().await;
        for protocol in Protocol::BOTH.repeat(2) {
            wire.run("begin").await.ok();
            assert_eq!(
                wire.run_in(protocol, "/* agent=somebody */ select n from numbers where n = 5")
                    .await
                    .value(),
                "5"
            );
            let shown = admin.run(last).await.value();
            assert!(shown.starts_with(&format!("/* agent={name} */ ")), "{shown}");
            wire.run("rollback").await.ok();
        }
    }
    let _call = shop
        .proxy
        .http()
        .begin("POST", "tools/query", &json!({ "sql": ENDLESS }).to_string())
        .await;
    eventually("it sleeps", async || {
        sleepers(&shop)
            .await
            .first()
            .is_some_and(|it| it.starts_with("/* agent=bot */ select pg_sleep"))
    })
    .await;
}

#[tokio::test]
async fn an_upstream_password_can_come_from_a_command() {
    let db = Postgres::shared().database().await;
    let role = db.role("iam", "").await;
    let primary = format!("primary = 'postgres://{}@{}/{}'", role.user, role.address, db.name);
    let config = Config::new(&role)
        .database(&format!("{primary}\npassword = {{ command = ['./issue', 'two words'] }}"));
    let mut proxy = Proxy::new(PGLEASH, config);
    let file = |proxy: &Proxy, name: &str| proxy.folder().join(name);
    let script =
        "#!/bin/sh\necho \"$1 $PGUSER $PGPORT\" >> runs\necho leaked-to-stderr >&2\ncat token\n";
    fs::write(file(&proxy, "issue"), script).unwrap();
    fs::set_permissions(file(&proxy, "issue"), fs::Permissions::from_mode(0o755)).unwrap();
    proxy.spawn().await;
    eventually("the failure is logged", async || {
        proxy.log().contains("the password command ./issue failed (exit status: 1)")
    })
    .await;

    fs::write(file(&proxy, "token"), format!("{}\r\n", role.password)).unwrap();
    proxy.wait_until_ready().await;
    fs::remove_file(file(&proxy, "runs")).unwrap();
    let mut clients = [proxy.wire().await, proxy.wire().await, proxy.wire().await];
    for wire in &mut clients {
        wire.run("begin").await.ok();
        assert_eq!(wire.run("select current_user").await.value(), role.user);
    }
    assert!(!file(&proxy, "runs").exists(), "each new backend has run the command");

    // The token expires before its time.
    fs::write(file(&proxy, "token"), "next-token").unwrap();
    db.execute_as_admin(&format!("alter role {0} password 'next-token'; select pg_terminate_backend(pid) from pg_stat_activity where usename = '{0}'", role.user)).await;
    eventually("it has the new one", async || proxy.psql(&["select 1"]).succeeded()).await;
    assert!(fs::read_to_string(file(&proxy, "runs")).unwrap().starts_with(&format!(
        "two words {} {}\n",
        role.user,
        role.address.port()
    )));
    assert!(
        ![&role.password, "next-token", "leaked-to-stderr"]
            .iter()
            .any(|secret| proxy.log().contains(secret))
    );
}
