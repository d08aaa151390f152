//! Budgets of rows, bytes and database time.

use futures_util::future::join_all;
use pgleash_harness::{OTHER_TOKEN, Proxy, Replies, Shop, eventually};
use serde_json::{Value, json};

use super::{Credential, ENDLESS, shop, sleepers};

async fn with_budget(budget: &str) -> Shop {
    shop(|config| config.policy(&format!("budget = {{ {budget} }}\ncopy_out = true"))).await
}

pub fn used(proxy: &Proxy) -> Value {
    serde_json::from_str::<Value>(&proxy.cli(&["agent", "list", "bot", "--json"]).ok()).unwrap()["agents"][0]["used"].take()
}

#[track_caller]
pub fn assert_over(replies: &Replies, words: &str) {
    let error = replies.error().unwrap();
    assert!(
        error.code == "53400"
            && error.message.starts_with("pgleash:")
            && error.message.contains(words),
        "{error:?}"
    );
}

#[tokio::test]
async fn a_table_cannot_be_drained_in_pages_by_any_door_or_credential() {
    let mut shop = with_budget("rows = 250").await;
    let mut wire = shop.wire().await;
    assert_eq!(wire.run("select * from numbers limit 50").await.ok().row_count(), 50);
    wire.run("begin").await.ok();
    for sql in [
        "declare c cursor for table numbers",
        "fetch 30 from c",
        "prepare p as select * from numbers limit 20",
        "execute p",
        "commit",
    ] {
        wire.run(sql).await.ok();
    }
    assert_eq!(
        wire.run("copy (select * from numbers limit 40) to stdout").await.ok().row_count(),
        40
    );
    let run = Credential::from_cli(&shop.proxy, &["mint", "bot"]);
    assert_eq!(
        run.http(&shop.proxy)
            .ok("read_rows", json!({"from": "numbers", "page": {"size": 60}}))
            .await["row_count"],
        60
    );
    eventually("the store has it", async || used(&shop.proxy)["rows"] == 200).await;

    shop.proxy.restart().await;
    let called =
        shop.proxy.cli(&["call", "--agent", "bot", "query", r#"{"sql": "table numbers"}"#]).ok();
    let answer: Value = serde_json::from_str(&called).unwrap();
    assert!(
        answer["row_count"] == 50
            && answer["truncated"] == true
            && called.contains("budget has run out"),
        "{called}"
    );

    let mut wire = run.endpoint(&shop.proxy).wire().await;
    eventually("the proxy knows", async || {
        wire.run("select from numbers limit 0").await.error().is_some()
    })
    .await;
    let refused = wire.run("select 1 from numbers limit 1").await;
    assert_over(&refused, "has used its budget of 250 rows in 1h");
    assert!(refused.error().unwrap().other[&'H'].starts_with("Try again in "));
    let response = shop.proxy.http().call("query", json!({"sql": "table numbers"})).await;
    assert!(
        response.status == 429
            && response.header("retry-after").unwrap().parse::<u32>().unwrap() > 3000,
        "{response:?}"
    );
    assert_eq!(shop.proxy.audit_of("table numbers").pop().unwrap()["rule"], "budget");
    // Drivers and psql still get what they need, and other agents are untouched.
    assert_eq!(
        wire.run("select count(*) from pg_class where relname = 'numbers'").await.value(),
        "1"
    );
    assert_eq!(
        shop.proxy
            .http()
            .with_token(OTHER_TOKEN)
            .ok("query", json!({"sql": "select * from numbers limit 250"}))
            .await["truncated"],
        false
    );
}

#[tokio::test]
async fn pipelines_on_many_connections_get_not_one_row_too_many() {
    let shop = with_budget("rows = 2500").await;
    let drain = async |_| {
        let mut wire = shop.wire().await;
        (0..20).for_each(|_| _ = wire.extended("table numbers", &[]));
        let replies = wire.sync().replies().await;
        assert_over(&replies, "budget");
        replies.row_count()
    };
    let delivered: usize = join_all((0..8).map(drain)).await.into_iter().sum();
    assert!((1000..=2500).contains(&delivered), "{delivered}");
    eventually("all of it is spent", async || used(&shop.proxy)["rows"] == 2500).await;
}

#[tokio::test]
async fn rows_packed_into_one_value_or_an_error_count_as_bytes() {
    let shop = with_budget("rows = 10").await;
    let packed = "select string_agg(n::text, ',') from numbers";
    let mut wire = shop.wire().await;
    assert_eq!(
        [wire.run(packed).await.ok().row_count(), wire.run(packed).await.ok().row_count()],
        [1, 1]
    );
    let stopped = wire.run(packed).await;
    assert_over(&stopped, "budget of bytes has run out");
    assert_eq!(stopped.row_count(), 0);

    let mut other = shop.proxy.other_agent().wire().await;
    for _ in 0..3 {
        assert_eq!(other.run(&format!("select ({packed})::int")).await.code(), Some("22P02"));
    }
    assert_over(
        &other.run(&format!("select ({packed})::int")).await,
        "has used its budget of 10.0 kB",
    );
}

#[tokio::test]
async fn database_time_stops_a_running_query_and_comes_back_with_the_window() {
    let shop = with_budget("window = '4s', time = '500ms'").await;
    let mut wire = shop.wire().await;
    assert_over(&wire.run(ENDLESS).await, "500ms of database time in 4s");
    assert_eq!(shop.proxy.audit_of(ENDLESS).pop().unwrap()["outcome"], "limit");
    assert_over(&wire.run("select 1").await, "database time");
    wire.run("begin").await.ok();
    wire.run("rollback").await.ok();
    eventually("its query has ended", async || sleepers(&shop).await.is_empty()).await;
    eventually("the window has moved on", async || {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        wire.run("select 1").await.error().is_none()
    })
    .await;
}

#[tokio::test]
async fn what_is_spent_outlasts_a_stop_and_a_reload() {
    let mut shop = with_budget("rows = 1500").await;
    shop.wire().await.run("table numbers").await.ok();
    shop.proxy.stop().await;
    shop.proxy.restart().await;
    let mut wire = shop.wire().await;
    let config = std::fs::read_to_string(shop.proxy.folder().join("pgleash.toml")).unwrap();
    assert!(shop.proxy.reload(config.replace("1500", "1700")).await);
    assert_eq!(
        shop.proxy.http().ok("query", json!({"sql": "select * from numbers limit 400"})).await["row_count"],
        400
    );
    assert_eq!(wire.run("select * from numbers limit 300").await.ok().row_count(), 300);
    assert_over(&wire.run("table numbers").await, "1700 rows");
}

#[tokio::test]
async fn a_reload_that_brings_a_budget_fails_no_statement() {
    let shop = shop(|config| config.policy("queries_per_minute = 10000000")).await;
    let config = std::fs::read_to_string(shop.proxy.folder().join("pgleash.toml")).unwrap();
    let mut wire = shop.wire().await;
    let reading = async {
        loop {
            wire.run("select * from numbers where n = 1").await.ok();
        }
    };
    let reloading = async {
        assert!(shop.proxy.reload(config + "[policies.analyst.budget]\nrows = 1000000\n").await);
        eventually("the budget counts", async || used(&shop.proxy)["rows"].as_i64() > Some(0))
            .await;
    };
    tokio::select! {
        () = reading => {}
        () = reloading => {}
    }
}
