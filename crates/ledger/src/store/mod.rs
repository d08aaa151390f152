//! The state store: agents, credentials, revocations, spending, reviews and proposals, in SQLite or,
//! for a fleet, in Postgres. Both take the same statements. Several processes may have it open at
//! once. Every call blocks.

mod adoption;
mod fleet;
mod link;
mod postgres;
mod proposals;
mod reviews;
mod roster;
mod spending;
mod sqlite;
mod value;

use std::cell::Cell;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use pgleash_connect::{ConnectError, FileError};
use pgleash_policy::Config;

use crate::chain::Chain;
pub use fleet::lasting_key;
pub use link::Continuity;
use link::Link;
use postgres::{Lack, Postgres};
pub use proposals::{ProposalChange, StoredProposal};
pub use reviews::{ReviewAmendment, StoredReview};
pub use roster::{Amendment, Changes, StoredAgent, StoredCredential};
pub use spending::{Amount, Entry, Period, Spent};
use sqlite::Sqlite;

const FILE: &str = "state.db";
/// What that becomes once a fleet's store has its contents.
const MOVED_FILE: &str = "state.db.moved";
/// How long another process's write is waited for.
const PATIENCE: Duration = Duration::from_secs(5);

/// It names a path or a server, so it is for the operator and not for a client.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the state store{place}: {fault}")]
pub struct StoreError {
    place: String,
    fault: Box<Fault>,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Key(#[from] FileError),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("{0}")]
    Postgres(String),
    #[error("it has format {0}, from a later version of pgleash")]
    Later(i64),
    #[error(
        "no proxy of this version has started on it; check the DSN, or run `pgleash serve` first"
    )]
    NotMade,
    #[error("the state has been moved from {} into a state_store, and the config names none; put that key back, or remove the file to start with no revocations", .0.display())]
    Moved(PathBuf),
    #[error("{} does not exist, so no proxy has run with this state_dir; use the running proxy's config and folder", .0.display())]
    Missing(PathBuf),
    #[error("it holds a value that pgleash has not written")]
    Damaged,
    #[error("the state is still in {}; `pgleash serve` moves it from there when it starts", .0.display())]
    NotAdopted(PathBuf),
    #[error(
        "it is in use, so {} cannot be moved into it; revoke here what that file has revoked, then remove the file",
        .0.display()
    )]
    Occupied(PathBuf),
}

pub struct Store {
    link: Box<dyn Link>,
    /// The transaction of a settlement whose commit was not answered.
    in_doubt: Cell<Option<i64>>,
}

impl Store {
    /// Makes a file that is missing, but no fleet's store.
    pub fn open(config: &Config) -> Result<Self, StoreError> {
        let [file, moved] = [FILE, MOVED_FILE].map(|name| config.state_dir.join(name));
        let Some(dsn) = &config.state_store else {
            if !file.exists() && moved.exists() {
                return Err(StoreError::new(String::new(), Fault::Moved(moved)));
            }
            return Self::on(Sqlite::open(file));
        };
        // Its revocations must not be passed over.
        if file.exists() {
            return Err(StoreError::new(String::new(), Fault::NotAdopted(file)));
        }
        Self::on(Postgres::open(dsn))
    }

    /// For a proxy that starts: makes or migrates a fleet's store, and moves the file into it.
    pub fn prepare(config: &Config) -> Result<(), StoreError> {
        let Some(dsn) = &config.state_store else { return Ok(()) };
        Postgres::prepare(dsn, Lack::Mend)?;
        Self::adopt_file(dsn, &config.state_dir)
    }

    /// Whether a proxy could start on a fleet's store. It changes nothing.
    pub fn check(config: &Config) -> Result<(), StoreError> {
        config.state_store.iter().try_for_each(|dsn| Postgres::prepare(dsn, Lack::Rehearse))
    }

    /// Whether there is anything to open.
    pub fn exists(config: &Config) -> bool {
        config.state_store.is_some() || config.state_dir.join(FILE).exists()
    }

    /// For a command that is about the proxy's state, where a new file would pass for that.
    pub fn require(config: &Config) -> Result<(), StoreError> {
        // A proxy that has lost its store takes up a new one.
        let has_served = Chain::new(&config.state_dir, "").active().exists();
        if has_served || Self::exists(config) || config.state_dir.join(MOVED_FILE).exists() {
            return Ok(());
        }
        let file = std::path::absolute(config.state_dir.join(FILE))?;
        Err(StoreError::new(String::new(), Fault::Missing(file)))
    }

    /// Connects again if that is needed, and tells what that means for what was read before.
    pub fn resume(&mut self) -> Result<Continuity, StoreError> {
        self.link.resume().map_err(|fault| self.error(fault))
    }

    /// Whether a backup has been restored under the open connection since the last call.
    pub fn is_another(&mut self) -> Result<bool, StoreError> {
        self.link.is_another().map_err(|fault| self.error(fault))
    }

    /// False only if no other connection has changed anything since the last call.
    pub fn has_news(&mut self) -> Result<bool, StoreError> {
        self.link.has_news().map_err(|fault| self.error(fault))
    }

    fn on(link: Result<impl Link + 'static, StoreError>) -> Result<Self, StoreError> {
        Ok(Self { link: Box::new(link?), in_doubt: Cell::default() })
    }

    fn error(&self, fault: Fault) -> StoreError {
        StoreError::new(self.link.place(), fault)
    }
}

impl StoreError {
    fn new(place: String, fault: impl Into<Fault>) -> Self {
        Self { place, fault: Box::new(fault.into()) }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::new(String::new(), error)
    }
}
