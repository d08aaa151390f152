//! `/metrics`, the dashboard and alerts that read it, and back-pressure.

mod figures;
mod kit;
mod pressure;

use std::collections::BTreeMap;

use pgleash_harness::{Config, Database, Postgres, Proxy};

use crate::proxy::scene::UNMETERED;
use crate::tools::scene::MANY_CALLS;

fn config(db: &Database) -> Config {
    Config::new(&db.owner)
        .policy("allow_functions = ['pg_sleep']")
        .policy(UNMETERED)
        .policy(MANY_CALLS)
}

fn with_replica(db: &Database, replica: &Postgres) -> Config {
    config(db).database(&format!("replicas = ['{}']", db.owner.at(replica.address()).dsn()))
}

struct Scrape {
    text: String,
    samples: Vec<Sample>,
}

struct Sample {
    name: String,
    labels: BTreeMap<String, String>,
    value: f64,
}

impl Scrape {
    async fn of(proxy: &Proxy) -> Scrape {
        let (status, text) = proxy.get("/metrics").await;
        assert_eq!(status, 200, "{text}");
        let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let (name, labels) = series_of(series);
            Sample { name, labels, value: value.parse().unwrap() }
        });
        Scrape { samples: samples.collect(), text }
    }

    /// Of the samples that `name{label="value",...}` selects, of which there must be one.
    #[track_caller]
    fn sum(&self, selector: &str) -> f64 {
        let (name, labels) = series_of(selector);
        let samples = self.samples.iter().filter(|sample| {
            sample.name == name && labels.iter().all(|(key, it)| sample.labels.get(key) == Some(it))
        });
        let sum = samples.map(|sample| sample.value).reduce(|sum, value| sum + value);
        sum.unwrap_or_else(|| panic!("no {selector} in\n{}", self.text))
    }
}

fn series_of(text: &str) -> (String, BTreeMap<String, String>) {
    let (name, labels) = text.trim_end_matches('}').split_once('{').unwrap_or((text, ""));
    let labels = labels.split_terminator(',').map(|label| label.split_once('=').unwrap());
    (name.into(), labels.map(|(key, it)| (key.into(), it.trim_matches('"').into())).collect())
}
