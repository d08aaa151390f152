//! The review queue's entries, each with its append-only records. What their JSON means is the engine's affair.

use jiff::Timestamp;

use super::link::{Transaction, Writing};
use super::value::{Row, Value, values};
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
        // Read first, so that what changes meanwhile is read again and not missed.
        let latest = self.single("select coalesce(max(revision), 0) from reviews", Vec::new())?;
        if latest == known {
            return Ok((latest, Vec::new()));
        }
        Ok((latest, self.select_reviews("revision > $1", values![known])?))
    }

    pub fn reviews_starting(&self, prefix: &str) -> Result<Vec<StoredReview>, StoreError> {
        self.select_reviews("substr(id, 1, length($1)) = $1", values![prefix])
    }

    pub fn review(&self, id: &str) -> Result<Option<StoredReview>, StoreError> {
        Ok(self.select_reviews("id = $1", values![id])?.pop())
    }

    pub fn review_records(&self, id: &str) -> Result<Vec<String>, StoreError> {
        let sql = "select record from review_records where review = $1 order by number";
        self.select(sql, values![id], Row::take)
    }

    /// Those that wait, and of which no webhook has heard.
    pub fn unannounced_reviews(&self) -> Result<Vec<StoredReview>, StoreError> {
        self.select_reviews("waits_for is not null and is_announced = 0", Vec::new())
    }

    pub fn mark_announced(&self, review: &StoredReview) -> Result<(), StoreError> {
        let sql = "update reviews set is_announced = 1 where (id, revision) = ($1, $2)";
        self.execute(sql, values![review.id.as_str(), review.revision]).map(drop)
    }

    pub fn count_sightings<'a>(
        &self,
        sightings: impl Iterator<Item = (&'a String, &'a i64)>,
    ) -> Result<(), StoreError> {
        let (transaction, now) = (self.begin(Writing::Alone)?, Timestamp::now());
        let sql = "update reviews set seen = seen + $1, last_seen_at = $2 where id = $3";
        self.execute_each(
            sql,
            sightings.map(|(id, count)| values![*count, now, id.as_str()]).collect(),
        )?;
        transaction.commit()
    }

    pub fn amend_review<'a>(&'a self, id: &'a str) -> Result<ReviewAmendment<'a>, StoreError> {
        Ok(ReviewAmendment { store: self, transaction: self.begin(Writing::Alone)?, id })
    }

    fn select_reviews(
        &self,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Vec<StoredReview>, StoreError> {
        let sql = format!(
            "select id, standing, seen, last_seen_at, revision from reviews where {condition} order by revision"
        );
        self.select(&sql, values, |row| {
            Ok(StoredReview {
                id: row.take()?,
                standing: row.take()?,
                seen: row.take()?,
                last_seen_at: row.take()?,
                revision: row.take()?,
            })
        })
    }
}

impl ReviewAmendment<'_> {
    pub fn records(&self) -> Result<Vec<String>, StoreError> {
        self.store.review_records(self.id)
    }

    pub fn others(&self) -> Result<Vec<StoredReview>, StoreError> {
        self.store.select_reviews("id <> $1", values![self.id])
    }

    /// How many entries wait in all, and how many of those for this agent.
    pub fn waiting(&self, agent: &str) -> Result<(u32, u32), StoreError> {
        let sql = "select count(*), count(*) filter (where waits_for = $1) from reviews where waits_for is not null";
        let mut counts =
            self.store.select(sql, values![agent], |row| Ok((row.take()?, row.take()?)))?;
        Ok(counts.pop().unwrap_or_default())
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
        let sql = "insert into review_records select $1, count(*) + 1, $2 from review_records where review = $1";
        store.execute(sql, values![id, record])?;
        let sql = "insert into reviews values ($1, $2, $3, 0, 1, $5, (select coalesce(max(revision), 0) + 1 from reviews))
            on conflict (id) do update set standing = $2, waits_for = excluded.waits_for, revision = excluded.revision,
              is_announced = reviews.is_announced * (1 - $4), seen = reviews.seen + $4,
              last_seen_at = case $4 when 1 then $5 else reviews.last_seen_at end";
        store.execute(
            sql,
            values![id, standing, waits_for, i64::from(is_request), Timestamp::now()],
        )?;
        transaction.commit()
    }
}
