//! A proxy under the workload, and the verdict on what a fault did to it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pgleash_harness::{Config, Database, Endpoint, Postgres, Proxy, eventually, free_port};
use serde_json::Value;

use super::request::{Exchange, READ_ONLY, TIMEOUT};
use super::workload::{SCHEMA, Turn, Workload};
use crate::PGLEASH;
use crate::proxy::scene::{UNMETERED, wait_for_backends};

pub const POOL_SIZE: usize = 6;
const LONGEST_RECOVERY: Duration = Duration::from_secs(15);
/// A client has recovered after so many good turns in a row.
const STREAK: usize = 3;
const UNTOUCHED: &str = "select count(*) from items where name = 'item ' || id";

pub struct Scene {
    pub proxy: Proxy,
    pub db: Database,
    /// The most sockets that the proxy may have once its clients have left.
    pub sockets_at_rest: usize,
    workload: Workload,
}

/// How many requests failed with each code.
pub struct Failures(BTreeMap<String, usize>);

pub async fn database_on(server: &Postgres) -> Database {
    let db = server.database().await;
    db.execute(SCHEMA).await;
    db
}

/// With the default `connect_timeout` cut to the policy's, which keeps the tests short.
pub fn dsn(server: &Endpoint) -> String {
    format!("{}?connect_timeout={}", server.dsn(), TIMEOUT.as_secs())
}

impl Scene {
    /// Returns once the pool is full and every client has been served. The proxy logs in as the
    /// owner, so grants stop nothing, and keeps its ports across a restart.
    pub async fn open(db: Database, adjust: impl FnOnce(Config) -> Config) -> Scene {
        let address = |door| format!("{door} = '127.0.0.1:{}'", free_port());
        let config = Config::without_database()
            .set("listen", &["postgres", "http"].map(address).join("\n"))
            .database(&format!("primary = '{}'\npool_size = {POOL_SIZE}", dsn(&db.owner)))
            .policy(UNMETERED)
            .policy(&format!("timeout = '{TIMEOUT:?}'\nidle_in_transaction = '{TIMEOUT:?}'"))
            .policy("allow_functions = ['pg_sleep', 'scribble', 'stubborn']")
            .policy("mcp.queries_per_minute = 10000000");
        let proxy = Proxy::start(PGLEASH, adjust(config)).await;
        let holders = join_all((0..POOL_SIZE).map(async |_| {
            let mut wire = proxy.wire().await;
            wire.run("begin").await.ok();
            wire.run("select 1").await.ok();
            wire
        }));
        let holders = holders.await;
        let sockets_at_rest = sockets(&proxy) - holders.len();
        drop(holders);
        let mut scene = Scene { workload: Workload::on(&proxy), proxy, db, sockets_at_rest };
        scene.until_served().await;
        scene
    }

    /// Waits until each client has begun and ended a turn, so none can be waiting for the fault to pass.
    pub async fn endure(&mut self) {
        let now = Instant::now();
        let has_had_one = |turns: &[Turn]| turns.last().is_some_and(|turn| turn.began > now);
        self.workload.until_each("each client has had a turn", has_had_one).await;
    }

    pub async fn until_served(&mut self) {
        let now = Instant::now();
        let is_served = |turns: &[Turn]| {
            let streak = turns.iter().rev().take_while(|turn| turn.is_good() && turn.began > now);
            streak.count() >= STREAK
        };
        self.workload.until_each("each client is served", is_served).await;
    }

    pub async fn until_logged(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), async || self.proxy.log().contains(text))
            .await;
    }

    /// Judges the whole run, and prints its figures. `ended` is when the fault was taken away, or
    /// when it began if the proxy must get around it.
    pub async fn verdict(&mut self, fault: &str, ended: Instant) -> Failures {
        self.until_served().await;
        self.proxy.wait_until_ready().await;
        let histories = self.workload.finish().await;
        let recovery = histories.iter().map(|turns| recovery(turns, ended)).max().unwrap();
        let exchanges: Vec<_> = histories.iter().flatten().flat_map(|it| &it.exchanges).collect();
        let mut failures = BTreeMap::new();
        for code in exchanges.iter().filter_map(|exchange| exchange.failure()) {
            *failures.entry(code.to_owned()).or_default() += 1;
        }
        let slowest = exchanges.iter().map(|exchange| exchange.took).max().unwrap();
        println!(
            "{fault}: recovery {recovery:.1?}, slowest of {} requests {slowest:.1?}, failed {failures:?}",
            exchanges.len()
        );
        assert!(recovery < LONGEST_RECOVERY);

        assert_eq!(self.db.execute(UNTOUCHED).await.value(), "1000", "something was written");
        self.proxy.cli(&["audit", "verify"]).ok();
        assert_recorded(&exchanges, &self.proxy.audit());
        wait_for_backends(&self.db, 0, "application_name = 'pgleash' and state <> 'idle'").await;
        let is_at_rest = async || sockets(&self.proxy) <= self.sockets_at_rest;
        eventually("the proxy has closed what it does not need", is_at_rest).await;
        Failures(failures)
    }
}

impl Failures {
    /// The fault has bitten.
    #[track_caller]
    pub fn assert_any(&self, codes: &[&str]) {
        assert!(codes.iter().any(|code| self.0.contains_key(*code)), "none of {codes:?}");
    }

    #[track_caller]
    pub fn assert_none(&self, code: &str) {
        assert!(!self.0.contains_key(code), "{code}");
    }
}

/// The time from `ended` until the first good turn that no bad one follows has ended too.
fn recovery(turns: &[Turn], ended: Instant) -> Duration {
    let streak = turns.iter().rev().take_while(|turn| turn.is_good() && turn.ended > ended);
    streak.last().expect("a client has failed again after it had recovered").ended - ended
}

/// Each row and each refused write has a record, and that of a whole result counts its rows.
fn assert_recorded(exchanges: &[&Exchange], audit: &[Value]) {
    let mut records = HashMap::<_, Vec<_>>::new();
    for line in audit {
        let text = line["params"][0].as_str().or(line["sql"].as_str()).unwrap_or_default();
        if let Some((start, end)) = text.find('<').zip(text.find('>')) {
            records.entry(&text[start..=end]).or_default().push(line);
        }
    }
    for Exchange { request, answer, .. } in exchanges {
        let Some(request) = request else { continue };
        let (lines, rows) = (records.get(&*request.marker), answer.cells.len());
        let has = |holds: &dyn Fn(&&Value) -> bool| lines.is_some_and(|it| it.iter().any(holds));
        let is_recorded = match answer.error.as_deref() {
            None => has(&|line| line["outcome"] == "ok" && line["rows"] == rows),
            Some(READ_ONLY) => has(&|line| line["code"] == READ_ONLY),
            Some(_) => rows == 0 || lines.is_some(),
        };
        assert!(is_recorded, "answered without its record: {request:?} {answer:?} {lines:?}");
    }
}

/// What each open descriptor leads to.
pub fn descriptors(proxy: &Proxy) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{}/fd", proxy.pid())).unwrap();
    let targets = entries.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    targets.map(|target| target.display().to_string()).collect()
}

fn sockets(proxy: &Proxy) -> usize {
    let sockets = descriptors(proxy).into_iter().filter(|target| target.starts_with("socket:"));
    sockets.collect::<HashSet<_>>().len()
}
