//! The audit log on standard output.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;

use pgleash_harness::{Config, Postgres, Proxy, eventually};
use serde_json::json;

use crate::PGLEASH;

async fn proxy() -> Proxy {
    let db = Postgres::shared().database().await;
    Proxy::new(PGLEASH, Config::new(&db.owner).set("audit", "stdout = true"))
}

fn fifo(proxy: &Proxy) -> PathBuf {
    let pipe = proxy.folder().join("stdout");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    pipe
}

#[tokio::test]
async fn it_has_each_line_before_the_answer_and_those_of_commands_too() {
    let mut proxy = proxy().await;
    proxy.restart().await;
    let read = |name| fs::read_to_string(proxy.folder().join(name)).unwrap();
    let mut wire = proxy.wire().await;
    for sql in ["select 1", "create table t ()", &format!("select '{}'", "é".repeat(9000))] {
        wire.run(sql).await;
        assert!(read("stdout").lines().last().unwrap().contains(sql));
    }
    proxy.http().ok("query", json!({"sql": "select 2"})).await;
    assert_eq!(read("stdout"), read("state/audit.jsonl"));

    let printed = proxy.cli(&["agent", "revoke", "other"]).ok();
    assert!(!printed.contains("\"seq\""), "{printed}");
    let act = read("state/audit-agent.jsonl");
    eventually("the act is passed on", async || read("stdout").contains(&act)).await;
    wire.run("select 3").await.ok();
    assert_eq!(read("stdout").replacen(&act, "", 1), read("state/audit.jsonl"));

    assert!(proxy.stop().await.success());
    proxy.cli(&["agent", "restore", "other"]).ok();
    proxy.restart().await;
    let stdout = || fs::read_to_string(proxy.folder().join("stdout")).unwrap();
    eventually("an act from meanwhile is passed on", async || stdout().contains("agent restore"))
        .await;
    assert!(!stdout().contains("agent revoke"));
}

#[tokio::test]
async fn an_act_from_before_the_first_start_is_passed_on() {
    let mut proxy = proxy().await;
    proxy.cli(&["agent", "add", "early"]).ok();
    proxy.restart().await;
    let stdout = || fs::read_to_string(proxy.folder().join("stdout")).unwrap();
    eventually("it is passed on", async || stdout().contains("agent add early")).await;
}

#[tokio::test]
async fn a_reader_that_stalls_stops_answers_and_then_misses_no_line() {
    let mut proxy = proxy().await;
    let pipe = fifo(&proxy);
    let (resume, resumed) = mpsc::channel();
    let reader = std::thread::spawn(move || {
        let (mut pipe, mut text) = (File::open(pipe).unwrap(), String::new());
        resumed.recv().unwrap();
        pipe.read_to_string(&mut text).map(|_| text).unwrap()
    });
    proxy.restart().await;
    let (mut wire, sql) = (proxy.wire().await, format!("select 1 -- {}", "x".repeat(10_000)));
    eventually("the pipe is full", async || wire.run(&sql).await.error().is_some()).await;
    assert_eq!([proxy.get("/readyz").await.0, proxy.get("/healthz").await.0], [503, 200]);
    assert!(!proxy.http().call("query", json!({"sql": "select 1"})).await.text.contains("rows"));

    resume.send(()).unwrap();
    proxy.wait_until_ready().await;
    proxy.wire().await.run("select 2").await.ok();
    assert!(proxy.stop().await.success());
    assert_eq!(reader.join().unwrap(), fs::read_to_string(proxy.audit_path()).unwrap());
}

#[tokio::test]
async fn a_reader_that_exits_stops_answers_and_fails_the_liveness_probe() {
    let mut proxy = proxy().await;
    let pipe = fifo(&proxy);
    let reader = std::thread::spawn(move || File::open(pipe).unwrap());
    proxy.restart().await;
    drop(reader.join().unwrap());
    // A child that another test has just forked may still hold the pipe.
    eventually("a statement is refused", async || {
        proxy.http().call("query", json!({"sql": "select 1"})).await.status != 200
    })
    .await;
    let (status, reason) = proxy.get("/healthz").await;
    assert_eq!((status, reason.trim()), (503, "the reader of standard output has exited"));
}
