//! The state store: agents, credentials, revocations, spending, reviews and proposals, in SQLite.
//! Several processes may have it open at once. Every call blocks.

mod proposals;
mod reviews;
mod roster;
mod spending;

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

pub use proposals::{ProposalChange, StoredProposal};
pub use reviews::{ReviewAmendment, StoredReview};
pub use roster::{Amendment, Changes, StoredAgent, StoredCredential};
pub use spending::{Amount, Entry, Period, Spent};

pub const FILE: &str = "state.db";
/// What takes a store from each format to the next.
const MIGRATIONS: [&str; 3] =
    [include_str!("format-1.sql"), include_str!("format-2.sql"), include_str!("format-3.sql")];
/// Kept as SQLite's `user_version`.
const FORMAT: u32 = MIGRATIONS.len() as u32;
/// How long another process's write is waited for.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("cannot use the state store {}: {fault}", path.display())]
pub struct StoreError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("it has format {0}, from a later version of pgleash")]
    Later(u32),
}

pub struct Store {
    path: PathBuf,
    connection: Connection,
    inode: u64,
}

impl Store {
    /// Makes it if it is missing.
    pub fn open(state_dir: &Path) -> Result<Self, StoreError> {
        let path = state_dir.join(FILE);
        match connect(&path) {
            Ok((connection, inode)) => Ok(Self { path, connection, inode }),
            Err(fault) => Err(StoreError { path, fault }),
        }
    }

    /// Whether the file has been replaced, as by a backup, and the new one is now open. Without
    /// this a proxy would never see what others write there.
    pub fn follow_replacement(&mut self) -> Result<bool, StoreError> {
        let is_replaced =
            self.path.metadata().map_err(|fault| self.error(fault))?.ino() != self.inode;
        if is_replaced {
            (self.connection, self.inode) =
                connect(&self.path).map_err(|fault| self.error(fault))?;
        }
        Ok(is_replaced)
    }

    /// Differs after each change by another connection.
    pub fn version(&self) -> Result<i64, StoreError> {
        self.connection
            .pragma_query_value(None, "data_version", |row| row.get(0))
            .map_err(|fault| self.error(fault))
    }

    fn error(&self, fault: impl Into<Fault>) -> StoreError {
        StoreError { path: self.path.clone(), fault: fault.into() }
    }

    /// All of `work` sees one moment.
    fn read<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.connection
            .unchecked_transaction()
            .and_then(|it| work(&it))
            .map_err(|fault| self.error(fault))
    }

    fn begin_write(&self) -> Result<Transaction<'_>, StoreError> {
        Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
            .map_err(|fault| self.error(fault))
    }
}

fn connect(path: &Path) -> Result<(Connection, u64), Fault> {
    // Closing any descriptor of a file drops this process's locks on it, so one that exists is
    // left to SQLite, which would make a new one readable by all.
    if !path.try_exists()? {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    }
    let (mut connection, inode) = (Connection::open(path)?, path.metadata()?.ino());
    connection.busy_timeout(PATIENCE)?;
    use_write_ahead_log(&connection)?;
    let format =
        |it: &Connection| it.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
    if format(&connection)? < FORMAT {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (migration, next) in MIGRATIONS.iter().zip(1..).skip(format(&transaction)? as usize) {
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", next)?;
        }
        transaction.commit()?;
    }
    match format(&connection)? {
        FORMAT => Ok((connection, inode)),
        later => Err(Fault::Later(later)),
    }
}

/// Of two processes that make the change at once, SQLite fails one without waiting.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        match connection.execute_batch("pragma journal_mode = wal; pragma synchronous = full") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && began.elapsed() < PATIENCE =>
            {
                std::thread::sleep(PATIENCE / 500)
            }
            outcome => return outcome,
        }
    }
}
