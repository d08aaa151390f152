//! A lake at each door, in the audit log, and in the manual.

use pgleash_harness::{Endpoint, Proxy};
use serde_json::json;

use crate::PGLEASH;
use crate::scene::{Folder, LAKE, assert_fails, config, count, is, last_record};

#[tokio::test]
async fn no_door_takes_sql_to_a_lake() {
    let folder = Folder::new();
    folder.write(&[("users.parquet", "select 'hunter2' as password, 1 as n")]);
    let (proxy, http) = folder.serve(|config| config).await;
    let tools: Vec<_> = http.list().await.into_iter().map(|mut tool| tool["name"].take()).collect();
    assert_eq!(tools, ["describe_tables", "read_rows"]);
    assert_fails(&http.error("query", json!({"sql": "select 1"})).await, "42501", "takes no SQL");
    assert_fails(
        &http.error("propose", json!({"sql": "delete from users"})).await,
        "42883",
        "no tool",
    );
    let psql = Endpoint { database: LAKE.into(), ..proxy.endpoint() }.psql(&["select 1"]);
    assert!(psql.stderr.contains("takes no SQL"), "{}", psql.stderr);

    let call = json!({"name": "read_rows", "arguments": {"from": "users", "columns": ["n"]}});
    assert!(http.rpc("tools/call", call).await.text.contains("[[1]]"));
    assert_eq!(
        count(&http, "users", json!([is("password", "eq", "hunter2"), is("n", "eq", 1)])).await,
        1
    );
    let record = last_record(&proxy);
    assert_eq!(
        json!([record["database"], record["outcome"], record["rows"], record["params"][1]]),
        json!([LAKE, "ok", 1, "1"])
    );
    assert!(
        record["sql"].as_str().unwrap().starts_with("SELECT count(*)")
            && !record.to_string().contains("hunter2"),
        "{record}"
    );
    for command in [&["audit", "verify"][..], &["audit", "replay"], &["doctor"]] {
        let run = proxy.cli(command);
        assert!(run.code == Some(0), "{command:?}: {}{}", run.stdout, run.stderr);
    }
}

#[test]
fn check_tells_of_what_would_surprise() {
    let folder = Folder::new();
    folder.write(&[("users/a.parquet", "select 1 as ssn, 2 as n")]);
    std::fs::write(folder.join("users/b.parquet"), "").unwrap();
    let config = config(&folder.keys()).set("databases.gone", "lake = 'nowhere'");
    let config = config
        .policy("databases = ['lake', 'gone']\nlake = { hide_columns = ['SSN', 'users.emial'], partition = { tenat = '{tenant}' } }");
    let said = Proxy::new(PGLEASH, config).cli(&["check"]).stdout;
    for words in [
        "users.emial in lake.hide_columns matches nothing",
        "tenat in lake.partition matches nothing",
        "users/b.parquet cannot be read",
        "databases.gone, under policy analyst: the lake cannot be read",
    ] {
        assert!(said.contains(words), "{said}");
    }
    assert!(!said.contains("ssn"), "{said}");
}

/// Its blocks are, in turn: DuckDB's SQL, the config, a call and its answer.
#[test]
fn the_example_in_the_manual_works() {
    let blocks = include_str!("../../docs/lake.md").split("```").skip(1).step_by(2);
    let blocks: Vec<_> = blocks.map(|block| block.split_once('\n').unwrap().1).collect();
    let folder = Folder::new();
    std::fs::create_dir(folder.join("data")).unwrap();
    folder.python(&["duckdb"], blocks[0]);
    std::fs::write(folder.join("pgleash.toml"), blocks[1]).unwrap();
    let path =
        format!("{}:/bin:/usr/bin", std::path::Path::new(PGLEASH).parent().unwrap().display());
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-c", blocks[2]])
        .env("PATH", path)
        .current_dir(folder.join(""))
        .output()
        .unwrap();
    let parsed = |text: &[u8]| serde_json::from_slice::<serde_json::Value>(text).ok();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(parsed(&output.stdout).unwrap(), parsed(blocks[3].as_bytes()).unwrap());
}
