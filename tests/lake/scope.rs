//! Nothing leads outside what a credential may read.

use std::os::unix::fs::symlink;

use pgleash_harness::{Config, Http, OTHER_TOKEN};
use serde_json::{Value, json};

use crate::scene::{Folder, assert_fails, count, count_of, is, last_record, rows, table_names};

pub const BY_PARTITION: &str = "deny_tables = ['public.salaries']
lake = { partition = { tenant = '{tenant}' }, shared_tables = ['rates'], hide_columns = ['events.email'] }";

/// `bot` is the tenant acme, and `other` the tenant `7`.
pub fn with_tenants(config: Config) -> Config {
    config.agent("tenant = 'acme'").set("agents.other", "tenant = '7'")
}

pub fn partitioned() -> Folder {
    let folder = Folder::new();
    let events = "select range as n, 'a@b' as Email, ['acme', 'ACME', 'acme2', '7', '007'][range % 5 + 1] as tenant from range(10)";
    folder.write(&[
        ("events partition_by tenant", events),
        ("salaries partition_by tenant", events),
        ("rates/all.parquet", "select 1 as rate"),
        ("untenanted/all.parquet", "select 'acme' as other"),
    ]);
    folder
}

/// For the tables of [`partitioned`], in any store.
pub async fn assert_confined(http: &Http) {
    assert_eq!(table_names(http).await, ["events", "rates"]);
    assert_eq!(rows(http, json!({"from": "events"})).await, json!([[0, "acme"], [5, "acme"]]));
    assert_eq!(
        rows(&http.with_token(OTHER_TOKEN), json!({"from": "events", "columns": ["n"]})).await,
        json!([[3], [8]])
    );
    assert_eq!(
        count(http, "events", json!([{"any": [is("tenant", "ne", "acme"), is("n", "gte", 0)]}]))
            .await,
        2
    );
    assert_eq!(count(http, "events", json!([is("tenant", "eq", "acme' OR '1'='1")])).await, 0);
    assert_eq!(count(http, "rates", json!([])).await, 1);
    for name in [
        "salaries",
        "Salaries",
        "untenanted",
        "events/tenant=7",
        "salaries$partitions",
        "events$partitions",
        "../events",
        "other.events",
        "rates/../salaries",
        "events\" --",
    ] {
        assert_fails(
            &http.error("read_rows", json!({"from": name})).await,
            "42P01",
            "there is no table",
        );
    }
    for request in [
        json!({"from": "events", "columns": ["email"]}),
        json!({"from": "events", "group_by": ["Email"]}),
        json!({"from": "events", "order_by": [{"column": "email"}]}),
        json!({"from": "events", "aggregates": [{"fn": "max", "column": "email"}]}),
        count_of("events", json!([{"not": is("Email", "is_null", Value::Null)}])),
    ] {
        let error = http.error("read_rows", request).await;
        assert!(error["code"] == "42703" && !error["hint"].to_string().contains("mail"), "{error}");
    }
    assert!(!http.ok("describe_tables", json!({})).await.to_string().contains("mail"));
    assert_eq!(http.ok("describe_tables", json!({"search": "email"})).await["table_count"], 0);

    let mut request = json!({"from": "events", "columns": ["n"], "page": {"size": 1}});
    request["page"]["after"] = http.ok("read_rows", request.clone()).await["next"].take();
    assert_eq!(rows(http, request.clone()).await, json!([[5]]));
    assert_fails(
        &http.with_token(OTHER_TOKEN).error("read_rows", request).await,
        "22023",
        "not a cursor",
    );
}

#[tokio::test]
async fn a_partition_confines_its_tenant() {
    let folder = partitioned();
    // Neither another tenant's columns nor its faults may show.
    folder.write(&[
        ("events/tenant=rival/a.parquet", "select 1 as takeover_price"),
        ("layoffs.parquet", "select 1 as n"),
        ("layoffs.snappy.parquet", "select 1 as n"),
        ("events/tenant=acme/tenant=rival/a.parquet", "select 9 as n"),
    ]);
    std::fs::write(folder.join("events/tenant=rival/broken.parquet"), "").unwrap();
    let (proxy, http) = folder.serve(|config| with_tenants(config).policy(BY_PARTITION)).await;
    assert_confined(&http).await;
    let described =
        http.ok("describe_tables", json!({"table": "events"})).await["tables"][0].take();
    assert_eq!(
        (&described["row_estimate"], described["columns"].as_array().unwrap().len()),
        (&json!(2), 2)
    );
    http.error("read_rows", json!({"from": "salaries"})).await;
    assert_eq!(last_record(&proxy)["rule"], "deny_tables");

    folder.write(&[("events/tenant=acme/email=ann/a.parquet", "select 1 as n")]);
    std::fs::write(folder.join("events/tenant=acme/email=ann/a.parquet"), "").unwrap();
    let error = http.error("read_rows", json!({"from": "events"})).await;
    assert_fails(&error, "XX001", "events/tenant=acme/.../a.parquet");
    assert!(!http.ok("describe_tables", json!({})).await.to_string().contains("ann/"));
}

#[tokio::test]
async fn no_link_leads_out_of_a_prefix() {
    let folder = Folder::new();
    let own = [
        "t/acme/log/a.parquet",
        "t/acme/with_file/a.parquet",
        "t/acme/with_folder/day=1/a.parquet",
    ];
    folder.write(&own.map(|path| (path, "select 'own' as whose")));
    folder.write(&[
        ("t/acme2/log/a.parquet", "select 'secret' as whose"),
        ("t/acme2/more.parquet", "select 1 as n"),
    ]);
    for (target, link) in [
        ("t/acme2/log/a.parquet", "t/acme/with_file/b.parquet"),
        ("t/acme2/log", "t/acme/with_folder/day=2"),
        ("t/acme2/log", "t/acme/linked"),
        ("t/acme2/log/a.parquet", "t/acme/single.parquet"),
        ("t/acme2", "t/7"),
    ] {
        symlink(folder.join(target), folder.join(link)).unwrap();
    }
    let scoped = |config| {
        with_tenants(config)
            .policy("lake = { prefix = 't/{tenant}' }")
            .set("databases.lake", "refresh = '1h'")
    };
    let (_proxy, http) = folder.serve(scoped).await;
    assert_eq!(rows(&http, json!({"from": "log"})).await, json!([["own"]]));
    assert_eq!(http.error("read_rows", json!({"from": "more"})).await["code"], "42P01");
    for table in ["with_file", "with_folder", "linked", "single"] {
        assert_fails(
            &http.error("read_rows", json!({"from": table})).await,
            "XX001",
            "symbolic link",
        );
    }
    assert_fails(
        &http.with_token(OTHER_TOKEN).error("read_rows", json!({"from": "log"})).await,
        "08006",
        "symbolic link",
    );

    // Nor one that is put in after the files were listed.
    std::fs::rename(folder.join("t/acme/log"), folder.join("aside")).unwrap();
    symlink(folder.join("t/acme2/log"), folder.join("t/acme/log")).unwrap();
    assert_fails(&http.error("read_rows", json!({"from": "log"})).await, "XX001", "symbolic link");
}

#[tokio::test]
async fn a_credential_that_the_scope_does_not_fit_reads_nothing() {
    let folder = partitioned();
    let scoped =
        |config: Config| config.agent("tenant = '..'").policy("lake = { prefix = '{tenant}' }");
    let (proxy, http) = folder.serve(scoped).await;
    assert_fails(
        &http.error("describe_tables", json!({})).await,
        "42501",
        "cannot be that of a folder",
    );
    assert_fails(
        &http.with_token(OTHER_TOKEN).error("describe_tables", json!({})).await,
        "42501",
        "names none",
    );

    // Its tenant confines it in Postgres, and nothing would in the lake.
    let unscoped = crate::scene::config(&folder.keys())
        .agent("tenant = 'acme'")
        .policy("settings = { 'app.tenant' = '{tenant}' }");
    assert!(proxy.reload(unscoped).await);
    assert_fails(
        &http.error("read_rows", json!({"from": "events"})).await,
        "42501",
        "has a tenant",
    );
    let alone = proxy.cli(&["call", "read_rows", r#"{"from": "events"}"#, "--agent", "bot"]);
    assert!(
        alone.code != Some(0)
            && format!("{}{}", alone.stdout, alone.stderr).contains("has a tenant")
    );
}
