//! Limits, and what pruning saves.

use std::time::Duration;

use futures_util::future::join_all;
use pgleash_harness::{Config, OTHER_TOKEN, Postgres, Proxy, eventually};
use serde_json::{Value, json};

use crate::scene::{Folder, assert_fails, count, count_of, is, last_record, rows, serve};

/// 400,000 rows in four partitions of ten row groups.
fn sorted() -> Folder {
    let folder = Folder::new();
    let query = "select range as id, md5(range::text) as text, range // 100000 as part from range(400000) order by id";
    let files = [0, 1, 2, 3].map(|part| {
        (
            format!("log/part={part}/a.parquet row_group_size 10240"),
            format!("select id, text from ({query}) where part = {part}"),
        )
    });
    folder.write(&files.each_ref().map(|(path, query)| (&**path, &**query)));
    folder
}

/// Ten billion rows, in hard links to one file.
fn endless() -> (Folder, Value) {
    let folder = Folder::new();
    folder.write(&[("log/0.parquet", "select range % 7 as n from range(10000000)")]);
    (1..1000).for_each(|at| {
        std::fs::hard_link(folder.join("log/0.parquet"), folder.join(&format!("log/{at}.parquet")))
            .unwrap()
    });
    (
        folder,
        json!({"from": "log", "group_by": ["n"], "aggregates": [{"fn": "sum", "column": "n"}]}),
    )
}

/// Waits until the process uses the processor no more.
async fn assert_falls_idle(proxy: &Proxy) {
    let ticks = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", proxy.pid())).unwrap();
        stat.split(' ').skip(13).take(2).map(|it| it.parse::<u64>().unwrap()).sum::<u64>()
    };
    eventually("the scan stops", async || {
        let before = ticks();
        tokio::time::sleep(Duration::from_millis(500)).await;
        ticks() - before <= 1
    })
    .await;
}

#[tokio::test]
async fn partitions_row_groups_and_columns_are_pruned() {
    let folder = sorted();
    let (proxy, http) = folder.serve(|config| config).await;
    let scanned = async |request: Value| {
        rows(&http, request).await;
        last_record(&proxy)["scanned"].as_u64().unwrap()
    };
    let all = json!([{"fn": "max", "column": "text"}, {"fn": "sum", "column": "id"}]);
    let whole = scanned(json!({"from": "log", "aggregates": all})).await;
    assert!(whole > 10_000_000);
    for (request, share) in [
        (json!({"from": "log", "aggregates": all, "where": [is("part", "in", json!([1, 9]))]}), 3),
        (
            json!({"from": "log", "aggregates": all, "where": [is("id", "between", json!([150_000, 150_010]))]}),
            30,
        ),
        (json!({"from": "log", "aggregates": [{"fn": "sum", "column": "id"}]}), 5),
        (
            json!({"from": "log", "order_by": [{"column": "id", "direction": "desc"}], "page": {"size": 5}}),
            3,
        ),
    ] {
        assert!(
            scanned(request.clone()).await < whole / share,
            "{request}: {}",
            last_record(&proxy)
        );
    }
    assert_eq!(scanned(count_of("log", json!([]))).await, 0);
}

#[tokio::test]
async fn a_large_aggregate_counts_each_row_group_once() {
    let folder = Folder::new();
    folder.write(&[(
        "log.parquet row_group_size 30000",
        "select range % 1000 as k, range as n from range(1100000)",
    )]);
    let (_proxy, http) = folder.serve(|config| config).await;
    let request = json!({"from": "log", "group_by": ["k"], "aggregates": [{"fn": "count"}, {"fn": "max", "column": "n"}],
        "where": [is("n", "gte", 100_000)], "page": {"size": 2}});
    assert_eq!(rows(&http, request).await, json!([[0, 1000, 1_099_000], [1, 1000, 1_099_001]]));
}

#[tokio::test]
async fn bytes_scanned_and_memory_are_capped() {
    let folder = sorted();
    let (proxy, http) = folder
        .serve(|config| config.policy("lake = { max_scan_bytes = '5MB', max_memory = '4MB' }"))
        .await;
    let error = http
        .error("read_rows", json!({"from": "log", "aggregates": [{"fn": "max", "column": "text"}]}))
        .await;
    assert_fails(&error, "54000", "would read");
    let record = last_record(&proxy);
    assert_eq!(
        json!([record["outcome"], record["rule"], record["scanned"]]),
        json!(["limit", "lake.max_scan_bytes", 0])
    );

    let error = http
        .error("read_rows", json!({"from": "log", "where": [is("text", "contains", "none")]}))
        .await;
    assert_fails(&error, "54000", "reads over 5.0 MB");
    assert!((1..=5_000_000).contains(&last_record(&proxy)["scanned"].as_u64().unwrap()));

    let error = http
        .error(
            "read_rows",
            json!({"from": "log", "group_by": ["id"], "aggregates": [{"fn": "count"}]}),
        )
        .await;
    assert_fails(&error, "54000", "needs over 4.0 MB of memory (lake.max_memory)");
    assert_eq!(
        count(&http, "log", json!([is("part", "eq", 1), is("text", "contains", "none")])).await,
        0
    );
}

#[tokio::test]
async fn a_small_file_of_one_long_string_does_not_take_its_size_in_memory() {
    let folder = Folder::new();
    folder.write(&[(
        "log.parquet string_dictionary_page_size_limit 1000000",
        "select repeat('x', 50000) as text from range(8192)",
    )]);
    let (proxy, http) =
        folder.serve(|config| config.policy("lake = { max_memory = '16MB' }")).await;
    let answer = http.call("read_rows", json!({"from": "log", "page": {"size": 1}})).await.json();
    assert!(answer["row_count"] == 1 || answer["error"]["rule"] == "lake.max_memory", "{answer}");
    assert!(proxy.peak_memory() < 350_000_000, "{}", proxy.peak_memory());
}

#[tokio::test]
async fn rows_bytes_cells_and_budgets_are_as_in_postgres() {
    let folder = Folder::new();
    folder
        .write(&[("log.parquet", "select range as id, repeat('é', 100) as text from range(100)")]);
    let limits =
        "mcp = { max_rows = 10, max_bytes = 500, max_cell_chars = 50 }\nbudget = { rows = 20 }";
    let (proxy, http) = folder.serve(|config| config.policy(limits)).await;
    let ids = json!({"from": "log", "columns": ["id"]});
    let outline = |answer: &Value| {
        json!([answer["row_count"], answer["truncated"], answer["next"].is_string()])
    };
    assert_eq!(outline(&http.ok("read_rows", ids.clone()).await), json!([10, true, true]));
    assert_eq!(last_record(&proxy)["rule"], "max_rows");
    let wide = http.ok("read_rows", json!({"from": "log"})).await;
    assert_eq!(
        (outline(&wide), &wide["rows"][0][1]),
        (json!([4, true, true]), &json!("é".repeat(50)))
    );
    assert_eq!(outline(&http.ok("read_rows", ids.clone()).await), json!([6, true, true]));
    assert_fails(&http.error("read_rows", ids.clone()).await, "53400", "budget");

    let http = http.with_token(OTHER_TOKEN);
    let many =
        |count| json!([{"any": Vec::from_iter((0..count).map(|at| is("id", "eq", 2 * at)))}]);
    assert_eq!(count(&http, "log", many(500)).await, 50);
    assert_eq!(count(&http, "log", json!([is("id", "in", Vec::from_iter(90..19_000))])).await, 10);
    assert_fails(
        &http.error("read_rows", count_of("log", many(501))).await,
        "54000",
        "500 comparisons",
    );
}

#[tokio::test]
async fn a_timeout_a_budget_and_a_client_that_leaves_stop_the_scan() {
    let (folder, request) = endless();
    let config = crate::scene::config(&folder.keys()).set("databases.lake", "refresh = '1h'");
    let (proxy, http) = serve(config.clone()).await;
    http.ok("describe_tables", json!({})).await;
    let socket = http.begin("POST", "tools/read_rows", &request.to_string()).await;
    eventually("it is recorded as started", async || {
        proxy.audit().iter().any(|it| it["outcome"] == "started")
    })
    .await;
    drop(socket);
    assert_falls_idle(&proxy).await;
    assert_eq!(last_record(&proxy)["code"], "08006");

    for (limit, code, rule) in
        [("timeout = '3s'", "57014", "timeout"), ("budget = { time = '1s' }", "53400", "budget")]
    {
        assert!(proxy.reload(config.clone().policy(limit)).await);
        assert_fails(&http.error("read_rows", request.clone()).await, code, rule);
        assert_eq!(last_record(&proxy)["rule"], rule);
        assert_falls_idle(&proxy).await;
    }
}

#[tokio::test]
async fn the_wire_door_and_other_agents_are_served_beside_endless_scans() {
    let ((folder, request), db) = (endless(), Postgres::shared().database().await);
    folder.write(&[("small.parquet", "select 1 as n")]);
    let policy = format!("databases = ['shop', 'lake']\n{}", crate::scene::UNMETERED);
    let config = Config::new(&db.owner).set("databases.lake", &folder.keys()).policy(&policy);
    let (proxy, http) = serve(config.set("databases.lake", "refresh = '1h'")).await;
    let scans = join_all((0..12).map(|_| http.call("read_rows", request.clone())));
    let others = async {
        eventually("they run", async || {
            proxy.audit().iter().filter(|it| it["outcome"] == "started").count() == 12
        })
        .await;
        let mut wire = proxy.wire().await;
        for _ in 0..200 {
            assert_eq!(wire.run("select 1").await.value(), "1");
        }
        assert_eq!(count(&http.with_token(OTHER_TOKEN), "small", json!([])).await, 1);
    };
    tokio::select! {
        () = others => {}
        ended = scans => panic!("the scans ended first: {}", ended[0].text),
    }
}
