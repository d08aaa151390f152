//! A folder of Parquet behind a proxy, and checks that these tests share.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pgleash_harness::{Config, Http, Proxy};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::PGLEASH;

pub const LAKE: &str = "lake";
pub const UNMETERED: &str =
    "queries_per_minute = 1000000\nmcp = { queries_per_minute = 1000000 }\ntimeout = '2m'";

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    /// With the tables of `shapes` in lake.py.
    pub fn of_shapes() -> Folder {
        let folder = Folder::new();
        folder.python(&["shapes"], "");
        folder
    }

    pub fn join(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    /// A command of lake.py, and what it prints.
    pub fn python(&self, arguments: &[&str], input: &str) -> String {
        let python =
            Path::new(PGLEASH).ancestors().nth(2).unwrap().join("drivers/python/bin/python");
        let mut child = Command::new(python)
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/drivers/python/lake.py"))
            .args(arguments)
            .current_dir(self.0.path())
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("scripts/test installs the Python clients");
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// DuckDB writes each query's rows to its path, with further options after a space.
    pub fn write(&self, tables: &[(&str, &str)]) {
        let copy = |(target, query): &(&str, &str)| {
            let (path, options) = target.split_once(' ').unwrap_or((target, "overwrite_or_ignore"));
            std::fs::create_dir_all(self.join(path).parent().unwrap()).unwrap();
            format!("copy ({query}) to '{path}' (format parquet, {options});")
        };
        self.python(&["duckdb"], &tables.iter().map(copy).collect::<String>());
    }

    /// The keys of a database that is this folder.
    pub fn keys(&self) -> String {
        format!("lake = '{}'\nrefresh = '1ms'", self.0.path().display())
    }

    pub async fn serve(&self, adjust: impl FnOnce(Config) -> Config) -> (Proxy, Http) {
        serve(adjust(config(&self.keys()))).await
    }
}

/// With only the database [`LAKE`], which has these keys.
pub fn config(keys: &str) -> Config {
    let config = Config::without_database().set(&format!("databases.{LAKE}"), keys);
    config.policy(&format!("databases = ['{LAKE}']\n{UNMETERED}"))
}

pub async fn serve(config: Config) -> (Proxy, Http) {
    let proxy = Proxy::start(PGLEASH, config).await;
    let http = proxy.http().in_database(LAKE);
    (proxy, http)
}

pub async fn rows(http: &Http, request: Value) -> Value {
    http.ok("read_rows", request).await["rows"].take()
}

pub fn count_of(table: &str, conditions: Value) -> Value {
    json!({"from": table, "aggregates": [{"fn": "count"}], "where": conditions})
}

pub async fn count(http: &Http, table: &str, conditions: Value) -> u64 {
    rows(http, count_of(table, conditions)).await[0][0].as_u64().unwrap()
}

pub fn is(column: &str, op: &str, value: impl Into<Value>) -> Value {
    json!({"column": column, "op": op, "value": value.into()})
}

pub async fn table_names(http: &Http) -> Vec<String> {
    let tables = http.ok("describe_tables", json!({})).await["tables"].take();
    let mut names: Vec<_> = tables
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

/// The record of the last call that has ended.
pub fn last_record(proxy: &Proxy) -> Value {
    proxy
        .audit()
        .into_iter()
        .rfind(|line| line["tool"].is_string() && line["outcome"] != "started")
        .unwrap()
}

#[track_caller]
pub fn assert_fails(error: &Value, code: &str, words: &str) {
    assert!(error["code"] == code && error["message"].as_str().unwrap().contains(words), "{error}");
}
