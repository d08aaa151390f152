//! What agents have used of their budgets. Each process adds its own, and reads back the sum.

use std::ops::{Add, Neg};
use std::time::Duration;

use jiff::Timestamp;

use super::link::Writing;
use super::value::{Row, Value, values};
use super::{Fault, Store, StoreError};

/// A window slides in this many steps.
const PERIODS: i64 = 60;
const SPENT: &str = "select agent, tenant, until, microseconds, rows, bytes from spending";

/// Negative for what is given back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub microseconds: i64,
    pub rows: i64,
    pub bytes: i64,
}

pub struct Entry<'a> {
    pub agent: &'a str,
    pub tenant: Option<&'a str>,
    pub window: Duration,
    pub amount: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// Its end. It leaves the window a window later.
    pub until: Timestamp,
    pub amount: Amount,
}

/// What one agent has used for one tenant, in the period that ends at `until`.
pub struct Spent {
    pub agent: String,
    pub tenant: String,
    pub until: Timestamp,
    pub amount: Amount,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            microseconds: self.microseconds.saturating_add(more.microseconds),
            rows: self.rows.saturating_add(more.rows),
            bytes: self.bytes.saturating_add(more.bytes),
        }
    }
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self { microseconds: -self.microseconds, rows: -self.rows, bytes: -self.bytes }
    }
}

impl Spent {
    pub fn period(&self) -> Period {
        Period { until: self.until, amount: self.amount }
    }
}

impl Store {
    /// All that is still within its window, by agent, tenant and time.
    pub fn spent(&self, now: Timestamp) -> Result<Vec<Spent>, StoreError> {
        self.select(&format!("{SPENT} where forget_at > $1 order by 1, 2, 3"), values![now], spent)
    }

    /// Everybody's periods that end after `time`.
    pub fn spent_after(&self, time: Timestamp) -> Result<Vec<Spent>, StoreError> {
        self.select(&format!("{SPENT} where until > $1"), values![time], spent)
    }

    /// All the periods of each of these agents and tenants.
    pub fn spent_by(&self, spenders: &[(&str, Option<&str>)]) -> Result<Vec<Spent>, StoreError> {
        let runs =
            spenders.iter().map(|(agent, tenant)| values![*agent, tenant.unwrap_or_default()]);
        let sql = format!("{SPENT} where (agent, tenant) = ($1, $2)");
        Ok(self.select_each(&sql, runs.collect(), spent)?.into_iter().flatten().collect())
    }

    /// Adds all of `entries`, or none, and returns what `read` finds with them in place.
    pub fn spend<T>(
        &self,
        mut entries: Vec<Entry>,
        now: Timestamp,
        read: impl FnOnce() -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if entries.is_empty() {
            return read();
        }
        // So that no two proxies wait for each other's rows.
        entries.sort_unstable_by_key(|entry| (entry.agent, entry.tenant));
        let transaction = self.begin(Writing::Additive)?;
        self.execute("delete from spending where forget_at <= $1", values![now])?;
        let sql = "insert into spending values ($1, $2, $3, $4, $5, $6, $7) on conflict (agent, tenant, until) do update set
            microseconds = spending.microseconds + $4, rows = spending.rows + $5, bytes = spending.bytes + $6,
            forget_at = case when spending.forget_at > $7 then spending.forget_at else $7 end";
        self.execute_each(sql, entries.iter().map(|entry| addition(entry, now)).collect())?;
        let found = read()?;
        self.in_doubt.set(self.link.transaction_id().map_err(|fault| self.error(fault))?);
        transaction.commit()?;
        self.in_doubt.set(None);
        Ok(found)
    }

    /// Whether the last [`spend`](Self::spend) has failed, and has taken effect all the same. It tells once.
    pub fn has_spent_unanswered(&self) -> Result<bool, StoreError> {
        let Some(transaction) = self.in_doubt.get() else { return Ok(false) };
        let has_spent = self.link.has_committed(transaction).map_err(|fault| self.error(fault))?;
        self.in_doubt.set(None);
        Ok(has_spent)
    }
}

fn addition(entry: &Entry, now: Timestamp) -> Vec<Value> {
    let Entry { agent, tenant, window, amount: Amount { microseconds, rows, bytes } } = *entry;
    let window = window.as_millis() as i64;
    let length = (window / PERIODS).max(1);
    let until = (now.as_millisecond() / length + 1) * length;
    values![agent, tenant.unwrap_or_default(), until, microseconds, rows, bytes, until + window]
}

fn spent(row: &mut Row) -> Result<Spent, Fault> {
    Ok(Spent {
        agent: row.take()?,
        tenant: row.take()?,
        until: row.take()?,
        amount: Amount { microseconds: row.take()?, rows: row.take()?, bytes: row.take()? },
    })
}
