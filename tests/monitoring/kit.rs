//! deploy/monitoring and its manual, held against promtool and a running proxy.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;

use pgleash_harness::{Postgres, Proxy, Run, Wire, eventually};
use serde_json::{Value, json};

use super::{Scrape, with_replica};
use crate::PGLEASH;
use crate::drivers::scene::installed;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/monitoring");
const ALERTS: &str = include_str!("../../deploy/monitoring/alerts.yml");
const ALERT_TESTS: &str = include_str!("../../deploy/monitoring/alerts.test.yml");
const DASHBOARD: &str = include_str!("../../deploy/monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../docs/monitoring.md");

fn promtool(args: &[&str]) -> Command {
    let mut command = Command::new(installed("promtool"));
    command.args(args).current_dir(FOLDER);
    command
}

fn alerts() -> impl Iterator<Item = &'static str> {
    ALERTS.split("- alert: ").skip(1)
}

/// Each expression, with its legend.
fn queries() -> Vec<(String, String)> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter_map(|panel| panel["targets"].as_array()).flatten();
    let variables = dashboard["templating"]["list"].as_array().unwrap().iter().filter_map(|it| {
        let (selector, label) =
            it["query"].as_str()?.strip_prefix("label_values(")?.rsplit_once(", ")?;
        Some((selector.to_owned(), format!("{{{{{}}}}}", label.trim_end_matches(')'))))
    });
    targets.map(|it| (text(&it["expr"]), text(&it["legendFormat"]))).chain(variables).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

fn metrics_in(text: &str) -> BTreeSet<&str> {
    words(text).filter(|it| it.starts_with("pgleash_") || it.starts_with("process_")).collect()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap()).collect()
}

/// `text` has one expression, and what is shown of its result.
fn assert_exported(scrape: &Scrape, text: &str) {
    let metrics = metrics_in(text);
    assert!(!metrics.is_empty(), "{text}");
    // Prometheus adds these two.
    let is_target = |label: &str| matches!(label, "job" | "instance");
    let samples =
        |metric: &str| Vec::from_iter(scrape.samples.iter().filter(|it| it.name == metric));
    for metric in &metrics {
        assert!(!samples(metric).is_empty(), "no {metric}");
        for matcher in
            between(text, &format!("{metric}{{"), "}").iter().flat_map(|it| it.split(','))
        {
            let (label, wanted) = (words(matcher).next().unwrap(), between(matcher, "\"", "\"")[0]);
            let found =
                Vec::from_iter(samples(metric).into_iter().filter_map(|it| it.labels.get(label)));
            assert!(is_target(label) || !found.is_empty(), "{metric} has no {label}");
            // The tests of back-pressure bring its rules about.
            let is_met = wanted.starts_with('$')
                || wanted == super::pressure::RULES.join("|")
                || found.iter().any(|value| wanted.split('|').any(|it| it == *value));
            assert!(is_met, "no {metric} has {matcher}");
        }
    }
    let lists = [("by (", ")"), ("on (", ")"), ("{{", "}}")];
    let named = lists.iter().flat_map(|(start, end)| between(text, start, end)).flat_map(words);
    for label in named.filter(|label| *label != "labels" && !is_target(label)) {
        let has_it = |metric: &&str| samples(metric)[0].labels.contains_key(label);
        assert!(metrics.iter().any(has_it), "no label {label} in {text}");
    }
}

#[tokio::test]
async fn what_is_named_is_exported_and_promtool_reads_it() {
    let primary = Postgres::new("");
    let db = primary.database().await;
    let replica = primary.replica("");
    let config = with_replica(&db, &replica)
        .policy("idle_in_transaction = '1ms'")
        .set("policies.watched", "databases = ['shop']\nmode = 'observe'")
        .set("agents.other", "policy = 'watched'");
    let proxy = Proxy::start(PGLEASH, config).await;
    let mut idle = proxy.wire().await;
    idle.run("begin").await.ok();
    proxy.other_agent().wire().await.run("create temp table t ()").await.ok();
    assert!(Wire::login(&proxy.endpoint().as_user("nobody", "wrong"), &[]).await.is_err());
    eventually("all kinds are there", async || {
        let text = Scrape::of(&proxy).await.text;
        text.contains("pgleash_replica_lag_seconds") && text.contains("outcome=\"timeout\"")
    })
    .await;

    let scrape = Scrape::of(&proxy).await;
    alerts().for_each(|alert| assert_exported(&scrape, alert));
    for (expression, legend) in queries() {
        assert_exported(&scrape, &format!("{expression} {legend}"));
    }
    assert_eq!(metrics_in(MANUAL), between(&scrape.text, "# TYPE ", " ").into_iter().collect());
    let page = proxy.folder().join("page");
    fs::write(&page, &scrape.text).unwrap();
    Run::of(promtool(&["check", "metrics"]).stdin(File::open(page).unwrap())).ok();
}

#[test]
fn each_alert_is_silent_in_health_and_fires_at_its_fault() {
    for name in alerts().map(|alert| alert.lines().next().unwrap()) {
        let cases = [format!("{name}, eval_time: 30m }}"), format!("- alertname: {name}\n")];
        assert!(cases.iter().all(|case| ALERT_TESTS.contains(case)), "{name} lacks a test");
        assert!(MANUAL.contains(name), "{name} is not in the manual");
    }
    Run::of(&mut promtool(&["check", "rules", "alerts.yml"])).ok();
    Run::of(&mut promtool(&["test", "rules", "alerts.test.yml"])).ok();
}

#[test]
fn the_dashboards_expressions_are_promql() {
    let rules = queries().into_iter().enumerate().map(|(at, (expression, _))| {
        json!({"record": format!("panel:{at}"), "expr": expression.replace("$__rate_interval", "5m")})
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let groups = json!({"groups": [{"name": "dashboard", "rules": Vec::from_iter(rules)}]});
    fs::write(&file, groups.to_string()).unwrap();
    let said = Run::of(promtool(&["check", "rules"]).arg(file.path())).ok();
    assert!(said.contains(&format!("{} rules found", queries().len())), "{said}");
}
