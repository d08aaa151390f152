//! Proposed writes. What their JSON means is the engine's affair.

use jiff::Timestamp;
use rusqlite::{Params, params};

use super::{Store, StoreError};

#[derive(Clone)]
pub struct StoredProposal {
    pub document: String,
    /// 0 for one that is not stored yet.
    pub version: i64,
}

/// The next version of a proposal.
pub struct ProposalChange {
    pub id: String,
    pub owner: String,
    pub proposal: StoredProposal,
    pub due_at: Option<Timestamp>,
    /// It holds only while the review of the same id has this revision.
    pub review_revision: Option<i64>,
    /// It must outlast a loss of power. Any change outlasts the process.
    pub is_durable: bool,
}

impl Store {
    /// False if the proposal or its review has changed since it was read.
    pub fn change_proposal(&self, change: &ProposalChange) -> Result<bool, StoreError> {
        let ProposalChange { id, owner, proposal, due_at, review_revision, is_durable } = change;
        let (due_at, now) =
            (due_at.map(|it| it.as_millisecond()), Timestamp::now().as_millisecond());
        let write = || {
            self.connection.pragma_update(
                None,
                "synchronous",
                if *is_durable { "full" } else { "normal" },
            )?;
            if proposal.version == 0 {
                let mut insert = self
                    .connection
                    .prepare_cached("insert into proposals values (?, ?, ?, 1, ?, ?)")?;
                return insert.execute(params![id, owner, proposal.document, now, due_at]);
            }
            let sql = "update proposals set document = ?3, due_at = ?4, version = version + 1
                where (id, version) = (?1, ?2) and (?5 is null or ?5 = (select revision from reviews where id = ?1))";
            self.connection.prepare_cached(sql)?.execute(params![
                id,
                proposal.version,
                proposal.document,
                due_at,
                review_revision
            ])
        };
        write().map(|changed| changed == 1).map_err(|fault| self.error(fault))
    }

    pub fn proposal(&self, id: &str, owner: &str) -> Result<Option<StoredProposal>, StoreError> {
        Ok(self.select_proposals("(id, owner) = (?, ?)", [id, owner])?.pop())
    }

    /// The newest first.
    pub fn latest_proposals(
        &self,
        owner: &str,
        count: u32,
    ) -> Result<Vec<StoredProposal>, StoreError> {
        self.select_proposals("owner = ? order by rowid desc limit ?", params![owner, count])
    }

    pub fn due_proposals(&self, now: Timestamp) -> Result<Vec<StoredProposal>, StoreError> {
        self.select_proposals("due_at <= ?", [now.as_millisecond()])
    }

    /// Spares those that are still to be looked at.
    pub fn forget_proposals_before(&self, time: Timestamp) -> Result<(), StoreError> {
        let sql = "delete from proposals where due_at is null and rowid < coalesce(
            (select rowid from proposals where created_at >= ? order by rowid limit 1), 1 << 62)";
        self.connection
            .execute(sql, [time.as_millisecond()])
            .map(drop)
            .map_err(|fault| self.error(fault))
    }

    fn select_proposals(
        &self,
        condition: &str,
        values: impl Params,
    ) -> Result<Vec<StoredProposal>, StoreError> {
        let select = || {
            let mut statement = self.connection.prepare_cached(&format!(
                "select document, version from proposals where {condition}"
            ))?;
            let found = statement.query_map(values, |row| {
                Ok(StoredProposal { document: row.get(0)?, version: row.get(1)? })
            })?;
            found.collect::<rusqlite::Result<_>>()
        };
        select().map_err(|fault| self.error(fault))
    }
}
