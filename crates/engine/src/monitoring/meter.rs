//! Counts what the audit log records.
//!
//! A client is given its meter when it is admitted, so a statement that succeeds looks nothing up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use pgleash_ledger::{Event, Outcome, Record};
use pgleash_policy::Config;

use super::histogram::Histogram;

/// Stands for the names that the config does not list, which clients choose.
const UNLISTED: &str = "*";

/// Of one database, through one door.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub database: String,
    pub door: &'static str,
    pub successes: AtomicU64,
    pub rows: AtomicU64,
    pub bytes: AtomicU64,
    pub durations: Histogram,
    pub pool_waits: Histogram,
    pub failures: Verdicts,
    /// What an enforcing policy would have made of observed statements.
    pub objections: Verdicts,
}

#[derive(Default)]
pub(crate) struct Meters(BTreeMap<String, BTreeMap<&'static str, Arc<Meter>>>);

/// Counts by door and outcome, and by rule.
#[derive(Debug, Default)]
pub(crate) struct Verdicts(Mutex<BTreeMap<(&'static str, &'static str), ByRule>>);

type ByRule = BTreeMap<String, u64>;
/// Each count with its door, outcome and rule.
pub(super) type Tallies = Vec<([String; 3], u64)>;

impl Meter {
    pub fn count(&self, record: &Record) {
        if record.event != Event::Statement || record.outcome == Outcome::Started {
            return;
        }
        match record.outcome {
            Outcome::Ok => _ = self.successes.fetch_add(1, Relaxed),
            _ => self.failures.count(self.door, record),
        }
        if let Some(would) = record.would {
            self.objections.add(self.door, would, record.rule);
        }
        // A flood of refusals would make the database look fast.
        if record.outcome != Outcome::Refused {
            self.durations.observe(record.elapsed);
            self.rows.fetch_add(record.rows, Relaxed);
            self.bytes.fetch_add(record.bytes, Relaxed);
        }
    }
}

impl Meters {
    pub fn get(&mut self, config: &Config, database: &str, door: &'static str) -> Arc<Meter> {
        let database = label(config, database);
        if let Some(known) = self.0.get(database).and_then(|doors| doors.get(door)) {
            return known.clone();
        }
        let meter = Arc::new(Meter { database: database.to_owned(), door, ..Meter::default() });
        self.0.entry(database.to_owned()).or_default().insert(door, meter.clone());
        meter
    }

    /// Forgets the databases that have left the config.
    pub fn all(&mut self, config: &Config) -> Vec<Arc<Meter>> {
        self.0.retain(|database, _| label(config, database) == database);
        self.0.values().flat_map(BTreeMap::values).cloned().collect()
    }
}

impl Verdicts {
    /// The rule of an observed record is the one that did not apply.
    pub fn count(&self, door: &'static str, record: &Record) {
        self.add(door, record.outcome, record.rule.filter(|_| record.would.is_none()));
    }

    fn add(&self, door: &'static str, outcome: Outcome, rule: Option<&str>) {
        let (mut all, rule) = (self.0.lock(), rule.unwrap_or_default());
        let counts = all.entry((door, outcome.into())).or_default();
        match counts.get_mut(rule) {
            Some(count) => *count += 1,
            None => _ = counts.insert(rule.to_owned(), 1),
        }
    }

    pub(super) fn read(&self) -> Tallies {
        let all = self.0.lock();
        let rows = all.iter().flat_map(|(&(door, outcome), counts)| {
            counts
                .iter()
                .map(move |(rule, count)| ([door, outcome, rule].map(String::from), *count))
        });
        rows.collect()
    }
}

/// Tenants count for their entry.
pub(super) fn label<'a>(config: &Config, site: &'a str) -> &'a str {
    let is_listed =
        |name: &&str| config.databases.contains_key(*name) || config.lakes.contains_key(*name);
    Some(site)
        .filter(is_listed)
        .or_else(|| Some(config.entry_of(site)).filter(is_listed))
        .unwrap_or(UNLISTED)
}
