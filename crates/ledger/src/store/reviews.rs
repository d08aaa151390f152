//! The review queue's entries, each with its append-only records. What their JSON means is the engine's affair.

use jiff::Timestamp;
use rusqlite::{Connection, Params, Transaction, params};

use super::roster::time;
use super::{Store, StoreError};

pub struct StoredReview {
    pub id: String,
    pub standing: String,
    /// How often its statement has been refused or submitted.
    pub seen: i64,
    pub last_seen_at: Timestamp,
    pub revision: i64,
}

/// One record on its way to an entry. No other process writes meanwhile.
pub struct ReviewAmendment<'a> {
    store: &'a Store,
    transaction: Transaction<'a>,
    id: &'a str,
}

impl Store {
    /// The latest revision, and the entries that have changed since the known one.
    pub fn reviews_since(&self, known: i64) -> Result<(i64, Vec<StoredReview>), StoreError> {
        self.read(|connection| {
            let mut latest =
                connection.prepare_cached("select coalesce(max(revision), 0) from reviews")?;
            Ok((
                latest.query_one([], |row| row.get(0))?,
                select(connection, "revision > ?", [known])?,
            ))
        })
    }

    pub fn reviews_starting(&self, prefix: &str) -> Result<Vec<StoredReview>, StoreError> {
        self.read(|connection| select(connection, "instr(id, ?) = 1", [prefix]))
    }

    pub fn review(&self, id: &str) -> Result<Option<StoredReview>, StoreError> {
        Ok(self.read(|connection| select(connection, "id = ?", [id]))?.pop())
    }

    pub fn review_records(&self, id: &str) -> Result<Vec<String>, StoreError> {
        self.read(|connection| records(connection, id))
    }

    /// Those that wait, and of which no webhook has heard.
    pub fn unannounced_reviews(&self) -> Result<Vec<StoredReview>, StoreError> {
        self.read(|connection| select(connection, "waits_for is not null and not is_announced", []))
    }

    pub fn mark_announced(&self, review: &StoredReview) -> Result<(), StoreError> {
        let sql = "update reviews set is_announced = true where (id, revision) = (?, ?)";
        self.connection
            .execute(sql, params![review.id, review.revision])
            .map(drop)
            .map_err(|fault| self.error(fault))
    }

    pub fn count_sightings<'a>(
        &self,
        sightings: impl Iterator<Item = (&'a String, &'a i64)>,
    ) -> Result<(), StoreError> {
        let (transaction, now) = (self.begin_write()?, Timestamp::now().as_millisecond());
        let write = || {
            let sql = "update reviews set seen = seen + ?, last_seen_at = ? where id = ?";
            for (id, count) in sightings {
                transaction.prepare_cached(sql)?.execute(params![count, now, id])?;
            }
            transaction.commit()
        };
        write().map_err(|fault| self.error(fault))
    }

    pub fn amend_review<'a>(&'a self, id: &'a str) -> Result<ReviewAmendment<'a>, StoreError> {
        Ok(ReviewAmendment { store: self, transaction: self.begin_write()?, id })
    }
}

impl ReviewAmendment<'_> {
    pub fn records(&self) -> Result<Vec<String>, StoreError> {
        records(&self.transaction, self.id).map_err(|fault| self.store.error(fault))
    }

    pub fn others(&self) -> Result<Vec<StoredReview>, StoreError> {
        select(&self.transaction, "id <> ?", [self.id]).map_err(|fault| self.store.error(fault))
    }

    /// How many entries wait in all, and how many of those for this agent.
    pub fn waiting(&self, agent: &str) -> Result<(u32, u32), StoreError> {
        let sql = "select count(*), count(*) filter (where waits_for = ?) from reviews where waits_for is not null";
        let counts = self.transaction.query_one(sql, [agent], |row| Ok((row.get(0)?, row.get(1)?)));
        counts.map_err(|fault| self.store.error(fault))
    }

    /// `is_request` counts a sighting, and has the entry announced.
    pub fn append(
        self,
        record: &str,
        standing: &str,
        waits_for: Option<&str>,
        is_request: bool,
    ) -> Result<(), StoreError> {
        let Self { store, transaction, id } = self;
        let write = || {
            let sql = "insert into review_records select ?1, count(*) + 1, ?2 from review_records where review = ?1";
            transaction.execute(sql, [id, record])?;
            let sql = "insert into reviews values (?1, ?2, ?3, false, 1, ?5, (select coalesce(max(revision), 0) + 1 from reviews))
                on conflict (id) do update set standing = ?2, waits_for = ?3, is_announced = is_announced and not ?4,
                  seen = seen + ?4, last_seen_at = iif(?4, ?5, last_seen_at), revision = excluded.revision";
            transaction.execute(
                sql,
                params![id, standing, waits_for, is_request, Timestamp::now().as_millisecond()],
            )?;
            transaction.commit()
        };
        write().map_err(|fault| store.error(fault))
    }
}

fn select(
    connection: &Connection,
    condition: &str,
    values: impl Params,
) -> rusqlite::Result<Vec<StoredReview>> {
    let sql = format!(
        "select id, standing, seen, last_seen_at, revision from reviews where {condition} order by revision"
    );
    let mut statement = connection.prepare_cached(&sql)?;
    let found = statement.query_map(values, |row| {
        Ok(StoredReview {
            id: row.get(0)?,
            standing: row.get(1)?,
            seen: row.get(2)?,
            last_seen_at: time(row, 3)?.unwrap_or_default(),
            revision: row.get(4)?,
        })
    })?;
    found.collect()
}

fn records(connection: &Connection, id: &str) -> rusqlite::Result<Vec<String>> {
    let sql = "select record from review_records where review = ? order by number";
    connection.prepare_cached(sql)?.query_map([id], |row| row.get(0))?.collect()
}
