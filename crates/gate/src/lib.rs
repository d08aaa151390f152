//! Judges SQL against a policy and a catalog snapshot.
//!
//! `statement` sorts a message's statements into kinds. `walk` visits every node of a query and
//! resolves its names. `vet` holds all that those names can reach against the policy. `plan` judges
//! what Postgres means to do with a query on a large table. `write` judges a proposed change.

mod access;
mod approved;
mod cache;
mod catalog;
mod explain;
mod kind;
mod limit;
mod listing;
mod lookup;
mod nodes;
mod overload;
mod parser;
mod passthrough;
mod plan;
mod query;
mod redact;
mod refusal;
mod relation;
mod repeats;
mod reveal;
mod row_security;
mod settings;
mod shape;
mod spelling;
mod statement;
mod suggest;
mod tokens;
mod verb;
mod vet;
mod walk;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use pgleash_policy::Policy;
use smallvec::SmallVec;

pub use access::unmatched_names;
pub use approved::{Approved, Lookup};
pub use catalog::{Catalog, Origin, SearchPath, Snapshot, is_built_in};
pub use kind::{Change, Isolation, Kind, Modes, Seek};
pub use passthrough::Passthrough;
pub use plan::{Plan, PlanLine, Scales, Sizes};
pub use redact::{MASK, is_secret, masked_parameters, names_secret, redact, secret_parameters};
pub use refusal::Refusal;
pub use relation::check_read;
pub use reveal::revealed;
pub use settings::{Setting, judge_setting};
pub use shape::{Shape, Slot, SlotValue};
pub use verb::{Operand, Verb, VerbCall};
pub use write::{
    Anatomy, ApprovedWrite, Cascade, Face, FaceColumn, Footprint, Novelty, Offer, discover,
    judge_write,
};

pub const MAX_SQL_BYTES: usize = 1 << 20;

/// Judging a longer text can take long enough to hold up an I/O thread.
pub const INLINE_BYTES: usize = 4 << 10;

/// Never empty; several only if all are housekeeping.
pub type Verdict = SmallVec<Approved, 1>;

/// All that a verdict depends on, besides the text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Arc<Policy>,
    pub catalog: &'a Catalog,
    pub search_path: &'a SearchPath,
    /// The agent's `settings`.
    pub fixed: &'a BTreeMap<String, String>,
    /// From Parse; 0 is unspecified.
    pub param_types: &'a [u32],
}

pub struct Gate {
    cache: cache::Cache,
}

impl Gate {
    pub fn new(cache_bytes: u64) -> Self {
        Self { cache: cache::Cache::new(cache_bytes) }
    }

    /// How much of its budget the verdict cache has taken.
    pub fn cached_bytes(&self) -> u64 {
        self.cache.bytes()
    }

    /// Judges one message. Safe on any thread and stack.
    pub fn judge(&self, sql: &Arc<str>, context: &Context) -> Result<Verdict, Refusal> {
        if sql.len() > MAX_SQL_BYTES {
            return Err(Refusal::too_large(sql.len()));
        }
        let tokens = tokens::Tokens::scan(sql)?;
        let judge = || statement::judge_message(&tokens, context);
        let (rulings, sighting) = self.cache.get_or_judge(&tokens, context, judge)?;
        Ok(rulings
            .into_iter()
            .map(|ruling| Approved::new(sql, &tokens, ruling, sighting))
            .collect())
    }
}
