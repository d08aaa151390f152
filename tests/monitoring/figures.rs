//! The figures are those of the audit log and of the system, under labels that no client chooses.

use std::fs;

use pgleash_harness::{Postgres, Proxy, Wire, eventually};
use serde_json::json;

use super::{Scrape, config};
use crate::PGLEASH;
use crate::proxy::scene::wait_for_naps;

#[tokio::test]
async fn counts_agree_with_the_audit_log() {
    let db = Postgres::shared().database().await;
    let proxy = Proxy::start(PGLEASH, config(&db).policy("timeout = '2s'\nmax_rows = 5")).await;
    let (mut wire, http) = (proxy.wire().await, proxy.http());
    let statements = [
        "select generate_series(1, 3)",
        "select 1",
        "select generate_series(1, 9)",
        "create table t ()",
        "select 1 / 0",
    ];
    for sql in statements {
        wire.run(sql).await;
        http.call("query", json!({"sql": sql})).await;
        http.rpc("tools/call", json!({"name": "query", "arguments": {"sql": sql}})).await;
    }
    assert_eq!(wire.run("select pg_sleep(60)").await.code(), Some("57014"));

    let scrape = Scrape::of(&proxy).await;
    let mut lines = proxy.audit();
    lines.retain(|line| line["event"] == "statement" && line["outcome"] != "started");
    assert_eq!((lines.len(), scrape.sum("pgleash_statements_total")), (16, 16.0));
    for line in &lines {
        let keys = ["database", "door", "outcome", "rule"];
        let alike = lines.iter().filter(|it| keys.iter().all(|key| it[key] == line[key])).count();
        let labels =
            keys.map(|key| format!("{key}=\"{}\"", line[key].as_str().unwrap_or_default()));
        let selector = format!("pgleash_statements_total{{{}}}", labels.join(","));
        assert_eq!(scrape.sum(&selector), alike as f64, "{selector}");
    }
    lines.retain(|line| line["outcome"] != "refused");
    let total = |key| lines.iter().map(|line| line[key].as_f64().unwrap()).sum::<f64>();
    assert_eq!(scrape.sum("pgleash_result_rows_total"), total("rows"));
    assert_eq!(scrape.sum("pgleash_result_bytes_total"), total("bytes"));
    let time = scrape.sum("pgleash_statement_duration_seconds_sum");
    assert!((time - total("ms") / 1000.0).abs() < 1e-6);
    for (bound, ms) in [("0.005", 5.0), ("1", 1000.0), ("+Inf", f64::INFINITY)] {
        let within = lines.iter().filter(|line| line["ms"].as_f64().unwrap() <= ms).count();
        let bucket = format!("pgleash_statement_duration_seconds_bucket{{le=\"{bound}\"}}");
        assert_eq!(scrape.sum(&bucket), within as f64);
    }
    let cancels = r#"pgleash_backend_signals_total{signal="cancel",outcome="delivered"}"#;
    eventually("the cancel counts", async || Scrape::of(&proxy).await.sum(cancels) >= 1.0).await;
}

#[tokio::test]
async fn gauges_show_the_pool_the_clients_and_the_process() {
    let db = Postgres::shared().database().await;
    let proxy = Proxy::start(PGLEASH, config(&db).database("pool_size = 1")).await;
    let (mut busy, mut queued) = (proxy.wire().await, proxy.wire().await);
    let _idle = proxy.wire().await;
    busy.query("select pg_sleep(60)").send().await;
    wait_for_naps(&db, 1).await;
    queued.query("select 1").send().await;
    let waiting = r#"pgleash_clients{state="waiting"}"#;
    eventually("it waits", async || Scrape::of(&proxy).await.sum(waiting) == 1.0).await;

    let scrape = Scrape::of(&proxy).await;
    for selector in [
        r#"pgleash_clients{database="shop",door="wire",state="idle"}"#,
        r#"pgleash_clients{state="active"}"#,
        r#"pgleash_pool_size{database="shop",server="primary"}"#,
        "pgleash_pool_open",
        "pgleash_pool_in_use",
        "pgleash_server_up",
        "pgleash_ready",
        "pgleash_state_store_up",
    ] {
        assert_eq!(scrape.sum(selector), 1.0, "{selector}");
    }
    assert_eq!(scrape.sum(r#"pgleash_logins_total{outcome="ok"}"#), 3.0);
    let descriptors = fs::read_dir(format!("/proc/{}/fd", proxy.pid())).unwrap().count() as f64;
    assert!((scrape.sum("process_open_fds") - descriptors).abs() <= 4.0);
    let memory = scrape.sum("process_resident_memory_bytes") / proxy.peak_memory() as f64;
    assert!((0.3..1.1).contains(&memory) && scrape.sum("process_cpu_seconds_total") > 0.0);

    busy.canceller().cancel().await;
    queued.replies().await.ok();
    let scrape = Scrape::of(&proxy).await;
    assert_eq!(scrape.sum(r#"pgleash_statements_total{rule="cancel"}"#), 1.0);
    assert!(scrape.sum("pgleash_pool_wait_seconds_sum") >= 0.1);
}

#[tokio::test]
async fn a_broken_audit_log_and_state_store_show() {
    let db = Postgres::shared().database().await;
    let proxy = Proxy::start(PGLEASH, config(&db)).await;
    let mut wire = proxy.wire().await;
    proxy.limit_file_size(Some(1));
    assert!(wire.run("select 1").await.error().is_some());
    let scrape = Scrape::of(&proxy).await;
    assert_eq!([scrape.sum("pgleash_audit_failing"), scrape.sum("pgleash_ready")], [1.0, 0.0]);
    assert_eq!(scrape.sum(r#"pgleash_statements_total{outcome="ok"}"#), 0.0);
    assert_eq!(scrape.sum(r#"pgleash_statements_total{rule="audit"}"#), 1.0);
    proxy.limit_file_size(None);

    let store = rusqlite::Connection::open(proxy.folder().join("state/state.db")).unwrap();
    store.execute_batch("alter table revision rename to lost").unwrap();
    let is_down = async || Scrape::of(&proxy).await.sum("pgleash_state_store_up") == 0.0;
    eventually("the store is down", is_down).await;
}

#[tokio::test]
async fn an_observed_statement_counts_as_it_ended_and_as_it_would_have() {
    let db = Postgres::shared().database().await;
    let proxy = Proxy::start(PGLEASH, config(&db).policy("mode = 'observe'")).await;
    proxy.wire().await.run("create table t ()").await.ok();
    let scrape = Scrape::of(&proxy).await;
    assert_eq!(scrape.sum(r#"pgleash_statements_total{outcome="ok",rule=""}"#), 1.0);
    assert_eq!(scrape.sum("pgleash_statements_total"), 1.0);
    let objection = r#"pgleash_observed_objections_total{would="refused",rule="read_only"}"#;
    assert_eq!(scrape.sum(objection), 1.0);
}

#[tokio::test]
async fn no_label_is_a_name_that_a_client_has_chosen() {
    let db = Postgres::shared().database().await;
    let config = config(&db)
        .policy("settings = { 'app.tenant' = '{tenant}' }")
        .agent("tenant = 'zzacme'")
        .set("agents.other", "tenant = 'zzglobex'");
    let proxy = Proxy::start(PGLEASH, config).await;
    let round = async |name: &str| {
        let (login, http) = (proxy.endpoint(), proxy.http());
        assert!(Wire::login(&login.as_user(name, "wrong"), &[]).await.is_err());
        assert!(Wire::login(&login.in_database(name), &[]).await.is_err());
        let mut wire = Wire::login(&login, &[("application_name", name)]).await.unwrap();
        assert!(wire.run(&format!("table {name}")).await.error().is_some());
        for http in [http.with_token(name), http.in_database(name), http] {
            assert!(http.call(name, json!({})).await.status >= 400);
        }
        Scrape::of(&proxy).await
    };
    let (first, second) = (round("zzone").await, round("zztwo").await);
    assert_eq!(first.samples.len(), second.samples.len());
    assert_eq!(second.sum(r#"pgleash_logins_total{outcome="refused"}"#), 8.0);
    for secret in ["zz", "\"bot\"", &db.owner.user, "127.0.0.1"] {
        assert!(!second.text.contains(secret), "{secret} in {}", second.text);
    }
    let rebound = proxy.http().with("Host", "pages.example").send("GET", "/metrics", "").await;
    assert_eq!(rebound.status, 403);
}
