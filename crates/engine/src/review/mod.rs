//! Review: a query that the plan gate refuses, or a proposed write, waits here until operators approve
//! or reject it.
//!
//! An entry is its append-only records; `standing` says what they add up to. Serving processes keep
//! every entry's standing in their `library`, and operators act at the `desk`.

mod appraisal;
mod desk;
mod examination;
mod library;
mod likeness;
mod proposals;
mod queue;
mod record;
mod rehearsal;
mod standing;
mod terms;
mod webhook;
mod weighing;

use pgleash_ledger::store::{Store, StoreError};
use pgleash_policy::Config;

use crate::{Barred, Failure};

pub use desk::{Decision, Desk, Listed};
pub use examination::{Examination, examine};
pub(crate) use library::Library;
pub(crate) use queue::checked_note;
pub use record::{
    Argument, Deed, Origin, ProposedWrite, Rehearsal, Request, ReviewRecord, Terms, Tool,
    ToolParameter,
};
pub use standing::{Review, Standing, State};
pub use terms::{Liftable, Wishes};
pub(crate) use weighing::{MAX_QUERY_BYTES, Weighing};

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("there is no review {0:?}")]
    Unknown(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Conflict(String),
    /// The gate or the database has refused the query.
    #[error("{}", .0.message().trim_start_matches("pgleash: "))]
    Failed(Failure),
    #[error("{0}")]
    Unavailable(String),
}

impl From<Failure> for ReviewError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<StoreError> for ReviewError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Barred> for ReviewError {
    fn from(barred: Barred) -> Self {
        match barred {
            Barred::Refused(failure) => failure.into(),
            Barred::Unreachable(error) => Self::Unavailable(error.to_string()),
        }
    }
}

/// Runs `work` off the I/O threads, on a connection of its own. It is for operators.
async fn with_store<T: Send + 'static>(
    config: &Config,
    work: impl FnOnce(&Store) -> Result<T, ReviewError> + Send + 'static,
) -> Result<T, ReviewError> {
    let config = config.clone();
    let done = tokio::task::spawn_blocking(move || work(&Store::open(&config)?)).await;
    done.unwrap_or_else(|_| Err(ReviewError::Unavailable("the proxy is stopping".into())))
}
