//! What is in deploy/, set up by the commands of docs/deploy.md.
//!
//! A real control plane admits the manifests and makes their pods. No container engine is needed:
//! `container` runs the real binary in the image's files, and `pod` stands in for the kubelet.

mod chart;
mod cloudnative_pg;
mod cluster;
mod compose;
mod container;
mod example;
mod pod;
mod probes;
mod sidecar;
mod systemd;
mod values;

use std::path::{Path, PathBuf};

use pgleash_harness::{Endpoint, Postgres};
use serde_json::Value;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path).canonicalize().unwrap()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// The first shell block under this heading of the manual.
fn manual(heading: &str) -> String {
    let page = read("docs/deploy.md");
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0.to_owned()
}

/// With fewer orders, to save time.
fn sample() -> String {
    read("scripts/lib/shop.sql").replace("50000", "500")
}

/// The superuser of a new database `shop`, which holds the sample.
async fn shop(server: &Postgres) -> Endpoint {
    server.superuser().wire().await.run("create database shop").await.ok();
    let admin = server.superuser().in_database("shop");
    admin.wire().await.run(&sample()).await.ok();
    admin
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn texts(list: &Value) -> Vec<&str> {
    items(list).iter().map(text).collect()
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    items(list).iter().find(|item| item["name"] == name).unwrap()
}
