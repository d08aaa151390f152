//! Trino's protocol and limits, against the real server.

use std::sync::{Arc, Mutex};

use pgleash_harness::eventually;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::scene::{Folder, assert_fails, config, count, count_of, is, last_record, rows, serve};
use crate::scope::{BY_PARTITION, assert_confined, partitioned, with_tenants};
use crate::servers::{TRINO, in_trino, trino_keys};

fn external(folder: &Folder, table: &str, columns: &str, options: &str) -> String {
    let location = folder.join(table.split_once('.').unwrap().1);
    format!(
        "create table hive.{table} ({columns}) with (format = 'PARQUET', external_location = 'file://{}'{options});",
        location.display()
    )
}

#[tokio::test]
async fn a_scope_holds_in_trino() {
    let (folder, mut sql) = (partitioned(), "create schema hive.scoped;".to_owned());
    for table in ["events", "salaries"] {
        sql += &external(
            &folder,
            &format!("scoped.{table}"),
            "n bigint, email varchar, tenant varchar",
            ", partitioned_by = array['tenant']",
        );
        sql += &format!("call hive.system.sync_partition_metadata('scoped', '{table}', 'ADD');");
    }
    in_trino(
        &(sql
            + &external(&folder, "scoped.rates", "rate int", "")
            + &external(&folder, "scoped.untenanted", "other varchar", "")),
    );
    let (proxy, http) =
        serve(with_tenants(config(&trino_keys("scoped"))).policy(BY_PARTITION)).await;
    assert_confined(&http).await;

    let by_schema = config(&trino_keys("default")).policy("lake = { prefix = '{tenant}' }");
    assert!(proxy.reload(by_schema.clone().agent("tenant = 'scoped'")).await);
    assert_eq!(count(&http, "events", json!([])).await, 10);
    for tenant in ["Scoped", "information_schema", "default"] {
        assert!(proxy.reload(by_schema.clone().agent(&format!("tenant = '{tenant}'"))).await);
        assert_fails(
            &http.error("read_rows", json!({"from": "tables"})).await,
            "F0000",
            "one further schema",
        );
    }
}

#[tokio::test]
async fn nested_values_faults_and_limits_come_through() {
    let folder = Folder::new();
    folder.write(&[
        ("nested/a.parquet", "select {'x': 1, 'at': date '2024-03-31', 'tags': ['t']} as point, map {'k': 1.5::double} as counts"),
        ("large/a.parquet", "select range as n, md5(range::text) as text from range(300000)"),
        ("broken/a.parquet", "select 1 as n"),
    ]);
    std::fs::write(
        folder.join("broken/b.parquet"),
        "This is not Parquet, though it is long enough.",
    )
    .unwrap();
    let tables = [
        (
            "limits.nested",
            "point row(x int, \"at\" date, tags array(varchar)), counts map(varchar, double)",
        ),
        ("limits.large", "n bigint, text varchar"),
        ("limits.broken", "n int"),
    ];
    let endless = "create view hive.limits.endless as select n + m as n from hive.limits.large, unnest(sequence(1, 10000)) a (m), unnest(sequence(1, 10000)) b (k) where n + m + k > 0";
    in_trino(&format!(
        "create schema hive.limits; {} {endless}",
        tables.map(|(table, columns)| external(&folder, table, columns, "")).concat()
    ));
    let config = config(&trino_keys("limits")).set("databases.lake", "refresh = '1h'");
    let (proxy, http) = serve(
        config.clone().policy("max_rows = 100000\nmcp = { max_rows = 100000, max_bytes = '50MB' }"),
    )
    .await;

    let conditions = [
        is("point", "contains", json!({"x": 1, "tags": ["t"]})),
        is("counts", "contains", json!({"k": 1.5})),
    ];
    let expected = json!([[r#"{"x": 1, "at": "2024-03-31", "tags": ["t"]}"#, r#"{"k": 1.5}"#]]);
    assert_eq!(rows(&http, json!({"from": "nested", "where": conditions})).await, expected);
    assert_fails(
        &http.error("read_rows", count_of("broken", json!([]))).await,
        "XX001",
        "broken/b.parquet",
    );
    // Several of the protocol's pages.
    let large = rows(&http, json!({"from": "large"})).await;
    assert!(large.as_array().unwrap().iter().map(|row| row[0].as_u64().unwrap()).eq(0..100_000));

    assert!(proxy.reload(config.clone().policy("lake = { max_scan_bytes = '1MB' }")).await);
    let texts =
        json!({"from": "large", "aggregates": [{"fn": "count_distinct", "column": "text"}]});
    assert_fails(&http.error("read_rows", texts).await, "54000", "lake.max_scan_bytes");

    http.ok("describe_tables", json!({"table": "endless"})).await;
    assert!(proxy.reload(config.policy("timeout = '4s'")).await);
    assert_fails(
        &http.error("read_rows", count_of("endless", json!([]))).await,
        "57014",
        "timeout",
    );
    assert_eq!(last_record(&proxy)["outcome"], "timeout");
    let ended = "select error_code from system.runtime.queries where source = 'pgleash' and query like 'WITH \"endless\"%'";
    eventually("Trino has cancelled it", async || in_trino(ended) == json!([["USER_CANCELED"]]))
        .await;
}

/// Stands before Trino as a balancer does. It keeps each request, and gives each of `answers` in
/// turn; an empty one is Trino's own.
async fn balancer(answers: Vec<&'static str>, requests: Arc<Mutex<Vec<String>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for answer in answers.into_iter().cycle() {
            let (mut client, mut request) = (listener.accept().await.unwrap().0, String::new());
            while !request.ends_with("\r\n\r\n") {
                request.push(client.read_u8().await.unwrap().into());
            }
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
            client.read_exact(&mut body).await.unwrap();
            requests.lock().unwrap().push(request.clone());
            let mut reply =
                format!("HTTP/1.1 {answer}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
                    .into_bytes();
            if answer.is_empty() {
                // With a host that only the balancer could reach, and no credential.
                let kept = request.lines().filter(|it| {
                    !(it.is_empty() || it.starts_with("host:") || it.starts_with("authorization:"))
                });
                let head = kept.collect::<Vec<_>>().join("\r\n")
                    + "\r\nHost: trino.invalid\r\nConnection: close\r\n\r\n";
                let mut trino =
                    TcpStream::connect(TRINO.url().trim_start_matches("http://")).await.unwrap();
                trino.write_all(&[head.into_bytes(), body].concat()).await.unwrap();
                reply.clear();
                trino.read_to_end(&mut reply).await.unwrap();
            }
            if answer != "hang up" {
                client.write_all(&reply).await.ok();
            }
        }
    });
    url
}

#[tokio::test]
async fn a_balancer_s_passing_faults_are_retried_and_others_are_not() {
    in_trino("create schema hive.balanced; create view hive.balanced.one as select 1 as n");
    let keys = |url: &str| {
        format!(
            "lake = 'trino://hive/balanced'\ntrino = {{ url = '{url}', user = 'me', password = 'pw' }}"
        )
    };
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let flaky = [
        "503 Busy",
        "",
        "502 Bad",
        "504 Late",
        "",
        "429 Slow\r\nRetry-After: 0",
        "",
        "200 Empty",
        "hang up",
        "",
    ];
    let (proxy, http) = serve(config(&keys(&balancer(flaky.into(), requests.clone()).await))).await;
    assert_eq!(rows(&http, json!({"from": "one"})).await, json!([[1]]));
    assert!(requests.lock().unwrap().iter().all(|it| it.contains("authorization: Basic bWU6cHc=")));

    for (answer, attempts) in
        [("401 Unauthorized", 1), ("307 Elsewhere\r\nLocation: /other", 1), ("503 Busy", 20)]
    {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        assert!(proxy.reload(config(&keys(&balancer(vec![answer], requests.clone()).await))).await);
        requests.lock().unwrap().clear();
        assert_fails(&http.error("read_rows", json!({"from": "one"})).await, "08006", &answer[..3]);
        assert_eq!(requests.lock().unwrap().len(), attempts);
    }
}
