//! The store as a file.

use std::cell::Cell;
use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, TransactionBehavior, params_from_iter};

use super::link::{Continuity, Link, Writing};
use super::value::{Row, Value};
use super::{Fault, PATIENCE, StoreError};

/// What takes a store from each format to the next.
const MIGRATIONS: [&str; 3] =
    [include_str!("format-1.sql"), include_str!("format-2.sql"), include_str!("format-3.sql")];
/// Kept as SQLite's `user_version`.
const FORMAT: u32 = MIGRATIONS.len() as u32;

pub(super) struct Sqlite {
    path: PathBuf,
    connection: Connection,
    inode: u64,
    data_version: Option<i64>,
    is_durable: Cell<bool>,
}

impl Sqlite {
    pub fn open(path: PathBuf) -> Result<Self, StoreError> {
        let (connection, inode) =
            connect(&path).map_err(|fault| StoreError::new(place(&path), fault))?;
        Ok(Self { path, connection, inode, data_version: None, is_durable: true.into() })
    }
}

impl Link for Sqlite {
    fn place(&self) -> String {
        place(&self.path)
    }

    /// With the old file open, a proxy would never see what others write to the new one.
    fn resume(&mut self) -> Result<Continuity, Fault> {
        if self.path.metadata()?.ino() == self.inode {
            return Ok(Continuity::Unbroken);
        }
        (self.connection, self.inode) = connect(&self.path)?;
        (self.data_version, self.is_durable) = (None, true.into());
        Ok(Continuity::Replaced)
    }

    fn is_another(&mut self) -> Result<bool, Fault> {
        Ok(false)
    }

    fn has_news(&mut self) -> Result<bool, Fault> {
        let version = self.connection.pragma_query_value(None, "data_version", |row| row.get(0))?;
        Ok(self.data_version.replace(version) != Some(version))
    }

    fn run(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<Vec<Vec<Row>>, Fault> {
        // To SQLite `$2` is a name, which is numbered by where it first stands.
        let mut statement = self.connection.prepare_cached(&sql.replace('$', "?"))?;
        let width = statement.column_count();
        let read = |row: &rusqlite::Row| {
            let values = (0..width).map(|at| value(row.get_ref(at)?));
            Ok(Row(values.collect::<Result<Vec<_>, Fault>>()?.into_iter()))
        };
        let run = |values: Vec<Value>| {
            statement.query_and_then(params_from_iter(values.iter().map(borrowed)), read)?.collect()
        };
        runs.into_iter().map(run).collect()
    }

    fn begin(&self, _: Writing) -> Result<(), Fault> {
        Ok(self.connection.execute_batch("begin immediate")?)
    }

    fn set_durable(&self, is_durable: bool) -> Result<(), Fault> {
        if self.is_durable.get() != is_durable {
            let level = if is_durable { "full" } else { "normal" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.is_durable.set(is_durable);
        }
        Ok(())
    }

    fn roll_back(&self) {
        self.connection.execute_batch("rollback").ok();
    }

    fn transaction_id(&self) -> Result<Option<i64>, Fault> {
        Ok(None)
    }

    fn has_committed(&self, _: i64) -> Result<bool, Fault> {
        Ok(false)
    }

    /// A state folder has one proxy.
    fn claim_lead(&self) -> Result<bool, Fault> {
        Ok(true)
    }
}

fn place(path: &Path) -> String {
    format!(" {}", path.display())
}

fn borrowed(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Integer(number) => ValueRef::Integer(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
    }
}

fn value(stored: ValueRef) -> Result<Value, Fault> {
    Ok(match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Blob(bytes) => bytes.into(),
        text => Value::Text(text.as_str().map_err(|_| Fault::Damaged)?.to_owned()),
    })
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
        later => Err(Fault::Later(later.into())),
    }
}

/// Of two processes that make the change at once, SQLite fails one without waiting.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        match connection.execute_batch(
            "pragma journal_mode = wal; pragma synchronous = full; pragma temp_store = memory",
        ) {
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
