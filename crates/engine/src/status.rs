//! What one client is doing and has done.
//!
//! Only its own session writes here, so no statement touches memory that other clients write.
//! The figures of a database or an agent are added up when someone asks.

use std::ops::{AddAssign, Index};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use pgleash_ledger::{Event, Outcome, Record};
use pgleash_upstream::Lease;
use tokio::time::Instant;

/// Times are in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Assignments,
    Transactions,
    Queries,
    Received,
    Sent,
    TransactionTime,
    QueryTime,
    WaitTime,
    ClientParses,
    ServerParses,
    Binds,
    /// This and the rest follow the audit log.
    Statements,
    Refusals,
    Timeouts,
    Rows,
    Bytes,
}

const COUNTS: usize = Count::Bytes as usize + 1;
const SHOWN_SQL_BYTES: usize = 8 * 1024;
/// For a moment or a backend.
const NONE: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; COUNTS]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Idle,
    /// For a backend, and for this long.
    Waiting(Duration),
    /// It holds the backend with this id.
    Linked(u64),
}

pub(crate) struct Status {
    pub connected: SystemTime,
    pub is_logging_in: AtomicBool,
    /// Moments count in microseconds from here.
    since: Instant,
    requested: AtomicU64,
    waiting_since: AtomicU64,
    backend: AtomicU64,
    prepared: AtomicU64,
    counts: [AtomicU64; COUNTS],
    application_name: Mutex<String>,
    running: Mutex<Option<Box<Started>>>,
}

/// A statement that has a `started` record and no closing one.
#[derive(Clone)]
pub(crate) struct Started {
    pub id: u64,
    pub sql: String,
    pub server: Option<String>,
    pub since: Instant,
}

impl Status {
    pub fn new() -> Self {
        Self {
            connected: SystemTime::now(),
            is_logging_in: AtomicBool::new(true),
            since: Instant::now(),
            requested: AtomicU64::new(0),
            waiting_since: AtomicU64::new(NONE),
            backend: AtomicU64::new(NONE),
            prepared: AtomicU64::new(0),
            counts: Default::default(),
            application_name: Mutex::default(),
            running: Mutex::default(),
        }
    }

    pub fn add(&self, count: Count, amount: u64) {
        let counter = &self.counts[count as usize];
        counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    pub fn spend(&self, count: Count, time: Duration) {
        self.add(count, time.as_micros() as u64);
    }

    pub fn requested(&self, now: Instant) {
        self.requested.store(self.moment(now), Relaxed);
    }

    pub fn waiting(&self, now: Instant) {
        self.waiting_since.store(self.moment(now), Relaxed);
    }

    pub fn linked(&self, lease: &Lease) {
        self.add(Count::Assignments, 1);
        self.backend.store(lease.id(), Relaxed);
        self.stop_waiting();
    }

    pub fn unlinked(&self) {
        self.backend.store(NONE, Relaxed);
        self.stop_waiting();
    }

    /// Returns how long it has waited, if it was waiting.
    pub fn stop_waiting(&self) -> Option<Duration> {
        let waited = self.waited()?;
        self.spend(Count::WaitTime, waited);
        self.waiting_since.store(NONE, Relaxed);
        Some(waited)
    }

    pub fn prepared(&self, statements: usize) {
        self.prepared.store(statements as u64, Relaxed);
    }

    pub fn named(&self, application_name: &str) {
        application_name.clone_into(&mut self.application_name.lock());
    }

    pub fn note(&self, record: &Record) {
        if record.event != Event::Statement {
            return;
        }
        if let Some(id) = record.id {
            let started = || Started {
                id,
                sql: record.sql[..record.sql.floor_char_boundary(SHOWN_SQL_BYTES)].to_owned(),
                server: record.server.map(str::to_owned),
                since: Instant::now() - record.elapsed,
            };
            *self.running.lock() =
                (record.outcome == Outcome::Started).then(|| Box::new(started()));
        }
        if record.outcome == Outcome::Started {
            return;
        }
        self.add(Count::Statements, u64::from(!record.sql.is_empty()));
        self.add(Count::Refusals, u64::from(record.outcome == Outcome::Refused));
        self.add(Count::Timeouts, u64::from(record.outcome == Outcome::Timeout));
        self.add(Count::Rows, record.rows);
        self.add(Count::Bytes, record.bytes);
    }

    pub fn running(&self) -> Option<Box<Started>> {
        self.running.lock().clone()
    }

    pub fn counts(&self) -> Counts {
        Counts(self.counts.each_ref().map(|counter| counter.load(Relaxed)))
    }

    pub fn activity(&self) -> Activity {
        match (self.waited(), self.backend.load(Relaxed)) {
            (Some(waited), _) => Activity::Waiting(waited),
            (None, NONE) => Activity::Idle,
            (None, backend) => Activity::Linked(backend),
        }
    }

    pub fn last_request(&self) -> SystemTime {
        self.connected + Duration::from_micros(self.requested.load(Relaxed))
    }

    pub fn prepared_statements(&self) -> u64 {
        self.prepared.load(Relaxed)
    }

    pub fn application_name(&self) -> String {
        self.application_name.lock().clone()
    }

    fn waited(&self) -> Option<Duration> {
        let began = Some(self.waiting_since.load(Relaxed)).filter(|moment| *moment != NONE)?;
        Some(self.since.elapsed().saturating_sub(Duration::from_micros(began)))
    }

    fn moment(&self, now: Instant) -> u64 {
        (now - self.since).as_micros() as u64
    }
}

impl Counts {
    /// What has been added to `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].saturating_sub(earlier.0[at])))
    }
}

impl Index<Count> for Counts {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.0.iter_mut().zip(more.0).for_each(|(sum, more)| *sum = sum.wrapping_add(more));
    }
}
