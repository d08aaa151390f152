//! Proposed writes. What their JSON means is the engine's affair.

use jiff::Timestamp;

use super::value::{Value, values};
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
        let (id, document) = (id.as_str(), proposal.document.as_str());
        self.link.set_durable(*is_durable).map_err(|fault| self.error(fault))?;
        let changed = if proposal.version == 0 {
            let sql = "insert into proposals values ($1, $2, $3, 1, $4, $5) returning id";
            self.execute(sql, values![id, owner.as_str(), document, Timestamp::now(), *due_at])
        } else {
            let sql = "update proposals set document = $3, due_at = $4, version = version + 1
                where (id, version) = ($1, $2)
                  and (cast($5 as bigint) is null or $5 = (select revision from reviews where id = $1))
                returning id";
            self.execute(sql, values![id, proposal.version, document, *due_at, *review_revision])
        };
        Ok(changed? == 1)
    }

    pub fn proposal(&self, id: &str, owner: &str) -> Result<Option<StoredProposal>, StoreError> {
        Ok(self.select_proposals("(id, owner) = ($1, $2)", values![id, owner])?.pop())
    }

    /// The newest first.
    pub fn latest_proposals(
        &self,
        owner: &str,
        count: u32,
    ) -> Result<Vec<StoredProposal>, StoreError> {
        self.select_proposals(
            "owner = $1 order by rowid desc limit $2",
            values![owner, i64::from(count)],
        )
    }

    pub fn due_proposals(&self, now: Timestamp) -> Result<Vec<StoredProposal>, StoreError> {
        self.select_proposals("due_at <= $1", values![now])
    }

    /// Spares those that are still to be looked at.
    pub fn forget_proposals_before(&self, time: Timestamp) -> Result<(), StoreError> {
        let sql = "delete from proposals where due_at is null and rowid < coalesce(
            (select rowid from proposals where created_at >= $1 order by rowid limit 1), $2)";
        self.execute(sql, values![time, i64::MAX]).map(drop)
    }

    fn select_proposals(
        &self,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Vec<StoredProposal>, StoreError> {
        let sql = format!("select document, version from proposals where {condition}");
        self.select(&sql, values, |row| {
            Ok(StoredProposal { document: row.take()?, version: row.take()? })
        })
    }
}
