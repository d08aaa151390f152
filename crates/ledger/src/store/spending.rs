//! What agents have used of their budgets. Each process adds its own, and reads back the sum.

use std::ops::{Add, Neg};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::roster::time;
use super::{Store, StoreError};

/// A window slides in this many steps.
const PERIODS: i64 = 60;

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
    /// When it leaves the window.
    pub lapses: Timestamp,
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

impl Store {
    /// All that is still within its window, by agent, tenant and time.
    pub fn spent(&self, now: Timestamp) -> Result<Vec<Spent>, StoreError> {
        let sql = "select agent, tenant, until, microseconds, rows, bytes from spending where forget_at > ? order by 1, 2, 3";
        self.read(|connection| {
            let mut statement = connection.prepare(sql)?;
            let found = statement.query_map([now.as_millisecond()], |row| {
                Ok(Spent {
                    agent: row.get(0)?,
                    tenant: row.get(1)?,
                    until: time(row, 2)?.unwrap_or_default(),
                    amount: Amount {
                        microseconds: row.get(3)?,
                        rows: row.get(4)?,
                        bytes: row.get(5)?,
                    },
                })
            })?;
            found.collect()
        })
    }

    /// Adds all of `entries`, or none. Returns the periods within each one's window, oldest first.
    pub fn spend(
        &mut self,
        entries: &[Entry],
        now: Timestamp,
    ) -> Result<Vec<Vec<Period>>, StoreError> {
        let now = now.as_millisecond();
        let all = |it: &Connection| entries.iter().map(|entry| periods(it, entry, now)).collect();
        if entries.iter().all(|entry| entry.amount == Amount::default()) {
            return self.read(all);
        }
        let transaction = self.begin_write()?;
        let write = || {
            transaction.execute("delete from spending where forget_at <= ?", [now])?;
            entries.iter().try_for_each(|entry| add(&transaction, entry, now))?;
            let periods = all(&transaction)?;
            transaction.commit().map(|()| periods)
        };
        write().map_err(|fault| self.error(fault))
    }
}

fn add(connection: &Connection, entry: &Entry, now: i64) -> rusqlite::Result<()> {
    let Entry { agent, tenant, window, amount: Amount { microseconds, rows, bytes } } = entry;
    let window = window.as_millis() as i64;
    let length = (window / PERIODS).max(1);
    let until = (now / length + 1) * length;
    let sql = "insert into spending values (?, ?, ?, ?, ?, ?, ?) on conflict do update set
        microseconds = microseconds + excluded.microseconds, rows = rows + excluded.rows,
        bytes = bytes + excluded.bytes, forget_at = max(forget_at, excluded.forget_at)";
    let values = params![
        agent,
        tenant.unwrap_or_default(),
        until,
        microseconds,
        rows,
        bytes,
        until + window
    ];
    connection.prepare_cached(sql)?.execute(values).map(drop)
}

fn periods(connection: &Connection, entry: &Entry, now: i64) -> rusqlite::Result<Vec<Period>> {
    let window = entry.window.as_millis() as i64;
    let sql = "select until, microseconds, rows, bytes from spending where (agent, tenant) = (?, ?) and until > ? order by until";
    let mut statement = connection.prepare_cached(sql)?;
    let found = statement.query_map(
        params![entry.agent, entry.tenant.unwrap_or_default(), now - window],
        |row| {
            Ok(Period {
                lapses: Timestamp::from_millisecond(row.get::<_, i64>(0)?.saturating_add(window))
                    .unwrap_or(Timestamp::MAX),
                amount: Amount { microseconds: row.get(1)?, rows: row.get(2)?, bytes: row.get(3)? },
            })
        },
    )?;
    found.collect()
}
