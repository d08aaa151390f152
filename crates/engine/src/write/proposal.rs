//! A proposal as the state store has it. A field may be added with a default, and none may change.

use std::collections::BTreeMap;

use jiff::Timestamp;

use pgleash_ledger::store::{ProposalChange, Store, StoreError, StoredProposal};
use pgleash_policy::Config;
use serde::{Deserialize, Serialize};

use super::effect::Effect;
use crate::Failure;
use crate::keeping::SharedStore;
use crate::review::Origin;

/// How long the process that commits has before another looks into it.
const HEAD_START_MS: i64 = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Proposal {
    pub id: String,
    pub owner: String,
    pub site: String,
    pub origin: Origin,
    pub sql: String,
    pub params: Vec<Option<String>>,
    pub note: Option<String>,
    /// In milliseconds since 1970; so too `expires`.
    pub created: i64,
    pub expires: i64,
    pub stage: Stage,
    /// By its last dry run. Once it is in review, that is the one which the reviewers see.
    pub shown: Option<Effect>,
    pub is_in_review: bool,
    #[serde(skip)]
    pub version: i64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    Open,
    /// It did not pass as a proposal, for this reason.
    Refused(String),
    Committing(Box<Claim>),
    Committed(Box<Effect>),
    /// Nothing can tell any more whether its commit took effect.
    Unknown,
}

/// Stored before COMMIT is sent, so that its outcome can be found out by anyone.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    pub effect: Effect,
    pub xid: String,
    pub server_life: String,
    /// As the server spells it.
    pub began: String,
    /// Reads the target's rows by their keys, under `settings`.
    pub lookup: Option<String>,
    pub settings: BTreeMap<String, String>,
}

/// The engine's connection to the store for proposals.
pub(crate) struct Docket(SharedStore);

impl Proposal {
    pub fn read(stored: StoredProposal) -> Result<Self, Failure> {
        let proposal = serde_json::from_str(&stored.document).map_err(|error| {
            unavailable(&format!("a proposal is damaged in the state store: {error}"))
        })?;
        Ok(Self { version: stored.version, ..proposal })
    }

    pub fn has_expired(&self) -> bool {
        self.expires <= Timestamp::now().as_millisecond()
    }

    /// Apart from its review.
    pub fn state(&self) -> &'static str {
        match self.stage {
            Stage::Open if self.has_expired() => "expired",
            Stage::Open if self.is_in_review => "pending",
            Stage::Open => "proposed",
            Stage::Refused(_) => "refused",
            Stage::Committing(_) => "committing",
            Stage::Committed(_) => "committed",
            Stage::Unknown => "unknown",
        }
    }
}

impl Docket {
    pub fn open(config: &Config) -> Result<Self, StoreError> {
        SharedStore::open(config).map(Self)
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Failure> {
        self.0.with(work).await.map_err(|error| unavailable(&error))
    }

    /// Another agent's is as good as none.
    pub(super) async fn load(&self, id: &str, owner: &str) -> Result<Proposal, Failure> {
        let (key, owner) = (id.trim().to_ascii_lowercase(), owner.to_owned());
        let stored = self.with(move |store| store.proposal(&key, &owner)).await?;
        Proposal::read(stored.ok_or_else(|| {
            Failure::refusal(
                "42704",
                "writes.proposal",
                format!("this agent has no proposal {:?}", format!("{id:.64}")),
            )
            .hint("Use the id that propose has given. acts lists them.")
        })?)
    }

    /// False if another has changed it first, or its review no longer has that revision.
    pub(super) async fn save(
        &self,
        proposal: &mut Proposal,
        review_revision: Option<i64>,
    ) -> Result<bool, Failure> {
        let due_at = match proposal.stage {
            Stage::Committing(_) => Some(Timestamp::now().as_millisecond() + HEAD_START_MS),
            Stage::Open if proposal.is_in_review && !proposal.has_expired() => {
                Some(proposal.expires)
            }
            _ => None,
        };
        let document = serde_json::to_string(proposal).map_err(|error| unavailable(&error))?;
        let change = ProposalChange {
            id: proposal.id.clone(),
            owner: proposal.owner.clone(),
            proposal: StoredProposal { document, version: proposal.version },
            due_at: due_at.and_then(|it| Timestamp::from_millisecond(it).ok()),
            review_revision,
            // All that follows a claim can be learnt again from Postgres. A proposal that starts
            // with one cannot be left open by its loss.
            is_durable: matches!(proposal.stage, Stage::Committing(_)) && proposal.version > 0,
        };
        let is_saved = self.with(move |store| store.change_proposal(&change)).await?;
        proposal.version += i64::from(is_saved);
        Ok(is_saved)
    }
}

/// The cause names a path, so it is for the operator.
pub(super) fn unavailable(cause: &dyn std::fmt::Display) -> Failure {
    tracing::error!("{cause}");
    Failure::refusal(
        "58030",
        "state",
        "the state store cannot be used, and no write is made without it",
    )
    .hint("Try again later. The operator finds the cause in the proxy's log.")
}

pub(super) fn time(milliseconds: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(milliseconds).unwrap_or_default())
}
