//! `pgleash serve`: starting, failing to start, logging and stopping.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use pgleash_harness::{Config, Postgres, Proxy, Run, Wire, eventually, program};
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::TcpListener;

use super::{assert_serves, config, limited_proxy, proxy};
use crate::PGLEASH;

fn signal(proxy: &Proxy, signal: Signal) {
    kill_process(Pid::from_raw(proxy.pid() as i32).unwrap(), signal).unwrap();
}

#[track_caller]
fn assert_fails(run: Run, causes: &[&str]) {
    assert_eq!(run.code, Some(1), "{run:?}");
    assert!(causes.iter().all(|cause| run.stderr.contains(cause)), "{causes:?}: {run:?}");
}

#[tokio::test]
async fn an_upstream_alone_gives_a_dsn_for_psql() {
    let db = Postgres::shared().database().await;
    let name = format!("{} /?ż", db.name);
    let rename = format!(r#"alter database {} rename to "{name}""#, db.name);
    Postgres::shared().superuser().wire().await.run(&rename).await.ok();
    let upstream = format!("{}%20%2F%3F%C5%BC", db.owner.dsn());

    let mut proxy = Proxy::new(PGLEASH, "not read");
    let flags = "serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --state-dir kept --log-format json";
    let flags: Vec<_> = flags.split(' ').collect();
    let (mut by_flag, mut by_variable) = (proxy.command(&flags), proxy.command(&flags));
    by_flag.args(["--upstream", &upstream, "--threads", "1", "--log-level", "trace"]);
    by_variable.env("PGLEASH_UPSTREAM", &upstream);
    let mut passwords = Vec::new();
    for mut command in [by_flag, by_variable] {
        proxy.spawn_command(&mut command).await;
        proxy.wait_until_ready().await;
        let dsn = fs::read_to_string(proxy.folder().join("stdout")).unwrap();
        let mut psql = Command::new(program("psql"));
        psql.env_clear().args(["-XAtw", dsn.trim(), "-c", "select current_database()"]);
        assert_eq!(Run::of(&mut psql).ok().trim(), name);

        let password = dsn.split([':', '@']).nth(2).unwrap().to_owned();
        let written =
            proxy.log() + &fs::read_to_string(proxy.folder().join("kept/audit.jsonl")).unwrap();
        assert!(!written.contains(&password) && !written.contains(&db.owner.password), "{written}");
        passwords.push(password);
    }
    assert_ne!(passwords[0], passwords[1]);
}

#[tokio::test]
async fn what_stops_start_up_is_named() {
    let config = config().await;
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let changed = |table, lines: &str| config.clone().set(table, lines);
    let cases = [
        (changed("listen", &format!("postgres = '{taken}'")), [&*taken, "in use"]),
        (changed("listen", &format!("http = '{taken}'")), [&*taken, "in use"]),
        (changed("listen", "tls = { cert = 'a.pem', key = 'b.pem' }"), ["a.pem", "No such file"]),
        (changed("agents.bot", "password = { file = 'gone' }"), ["\"bot\"", "gone"]),
        (changed("agents.bot", "password = { env = 'NOT_SET' }"), ["\"bot\"", "NOT_SET"]),
        (changed("agents.bot", "password = 'SCRAM-SHA-256$cut'"), ["bot", "verifier"]),
        (changed("", "state_dir = 'pgleash.toml'"), ["cannot", "pgleash.toml"]),
        (changed("listen", "postgress = 1"), ["pgleash.toml:", "postgress"]),
    ];
    for (config, causes) in cases {
        assert_fails(Proxy::new(PGLEASH, config).cli(&["serve"]), &causes);
    }

    let proxy = Proxy::start(PGLEASH, config).await;
    assert_fails(proxy.cli(&["serve"]), &["another pgleash process", "state"]);
    assert_fails(proxy.cli(&["serve", "--config", "gone.toml"]), &["gone.toml"]);
    assert_fails(proxy.cli(&["serve", "--listen", "127.0.0.1:0"]), &["--upstream"]);
    let exposed = ["serve", "--upstream", &proxy.endpoint().dsn(), "--listen", "0.0.0.0:0"];
    assert_fails(proxy.cli(&exposed), &["off loopback", "--plaintext"]);
    let elsewhere = Run::of(proxy.command(&["serve"]).current_dir(proxy.folder().join("state")));
    assert_fails(elsewhere, &["no pgleash.toml", "--upstream"]);
    assert_eq!(proxy.cli(&["serve", "--config", "pgleash.toml", "--plaintext"]).code, Some(2));
    assert_serves(&proxy.endpoint()).await;
}

#[tokio::test]
async fn a_text_log_has_the_warnings_and_no_colour() {
    let config = config()
        .await
        .set("databases.events", "lake = 'data'")
        .policy("databases = ['shop', 'events']");
    let proxy = Proxy::new(PGLEASH, config);
    let log = fs::File::create(proxy.folder().join("stderr")).unwrap();
    let mut serve = proxy.command(&["serve", "--log-format", "text"]).stderr(log).spawn().unwrap();
    eventually("it listens or exits", async || {
        proxy.log().contains("listening") || serve.try_wait().unwrap().is_some()
    })
    .await;
    serve.kill().unwrap();
    serve.wait().unwrap();
    let log = proxy.log();
    assert!(log.contains("INFO listening postgres=127.0.0.1:"), "{log}");
    assert!(
        log.lines().any(|line| line.contains("WARN") && line.contains("databases.events")),
        "{log}"
    );
    assert!(!log.contains('\x1b'), "{log}");
}

/// A proxy, a client of it whose query waits for a lock, and the holder of that lock.
async fn blocked() -> (Proxy, Wire, Wire) {
    let db = Postgres::shared().database().await;
    db.execute("create table held as select 7").await;
    let proxy = Proxy::start(PGLEASH, Config::new(&db.owner)).await;
    let (mut client, mut holder) = (proxy.wire().await, db.owner.wire().await);
    holder.run("begin; lock held").await.ok();
    client.query("table held").send().await;
    let waits = "select count(*) from pg_locks where relation = 'held'::regclass and not granted";
    eventually("the query waits", async || holder.run(waits).await.value() == "1").await;
    (proxy, client, holder)
}

#[tokio::test]
async fn a_signal_lets_statements_finish() {
    for stop in [Signal::TERM, Signal::INT] {
        let (mut proxy, mut busy, mut holder) = blocked().await;
        let mut idle = proxy.wire().await;
        signal(&proxy, stop);
        assert_eq!(idle.replies().await.code(), Some("57P01"));
        assert_eq!(proxy.get("/readyz").await.0, 503);
        let refusal = Wire::login(&proxy.endpoint(), &[]).await.err().unwrap();
        assert_eq!(refusal.code, "57P03");

        holder.run("rollback").await.ok();
        assert_eq!(busy.replies().await.rows(), [["7"]]);
        assert_eq!(proxy.wait().await.code(), Some(0));
        assert_eq!(proxy.audit_of("table held").last().unwrap()["outcome"], "ok");
        proxy.cli(&["audit", "verify"]).ok();
    }
}

#[tokio::test]
async fn a_second_signal_does_not_wait() {
    let (mut proxy, _busy, _holder) = blocked().await;
    signal(&proxy, Signal::TERM);
    eventually("it drains", async || proxy.log().contains("draining")).await;
    signal(&proxy, Signal::INT);
    assert_eq!(proxy.wait().await.code(), Some(0));
    assert!(proxy.log().contains("without waiting"));
}

#[tokio::test]
async fn the_file_size_limit_refuses_queries_but_ends_nothing() {
    let mut proxy = limited_proxy("ulimit -f 256").await;
    let mut wire = proxy.wire().await;
    let query = format!("select 1 -- {}", "a".repeat(2000));
    eventually("the record is full", async || wire.run(&query).await.error().is_some()).await;
    assert_eq!(proxy.get("/healthz").await.0, 200);
    assert_eq!(proxy.stop().await.code(), Some(0));
}

#[tokio::test]
async fn the_salt_key_is_private() {
    let proxy = proxy().await;
    let key = fs::metadata(proxy.folder().join("state/salt.key")).unwrap();
    assert_eq!((key.len(), key.permissions().mode() & 0o777), (32, 0o600));
}
