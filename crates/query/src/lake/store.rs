//! What the tools need of a lake's engine. It is declared here so that only the binary has to know
//! whether one has been compiled in.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use pgleash_policy::{Lake, Policy, Scope};

use super::{Dialect, Kind, Statement};
use crate::Table;

/// Values as Postgres spells them.
pub type Row = Vec<Option<String>>;

pub trait Lakes: Send + Sync {
    fn open(&self, lake: &Lake, scope: &Scope) -> Result<Arc<dyn Store>, Fault>;
}

/// A lake as one scope shows it. Dropping a future or a stream stops its work.
pub trait Store: Send + Sync {
    fn dialect(&self) -> Dialect;

    /// All, or those that have one of these names in any letter case.
    fn tables(&self, names: Option<Vec<String>>) -> BoxFuture<'_, Result<Vec<Arc<Listed>>, Fault>>;

    /// The rows of [`Statement::finish`], in batches.
    fn run(&self, run: Run) -> BoxStream<'static, Result<Vec<Row>, Fault>>;
}

pub struct Run {
    pub statement: Statement,
    /// For its limits.
    pub policy: Arc<Policy>,
    /// Whose it is, for a server's own list of queries.
    pub agent: String,
    /// The bytes that have been read from storage.
    pub scanned: Arc<AtomicU64>,
}

#[derive(Debug)]
pub struct Listed {
    /// Its schema is empty.
    pub table: Table,
    /// The columns that the scope hides.
    pub withheld: Vec<String>,
    /// The columns whose type cannot be read.
    pub unreadable: Vec<String>,
    pub partitioned_by: Vec<String>,
    pub rows: Option<u64>,
    /// What some of its queries will fail with.
    pub fault: Option<Fault>,
}

impl Listed {
    /// `None` is a type that cannot be read.
    pub fn new(name: &str, columns: &[(String, Option<Kind>)], scope: &Scope) -> Self {
        let (mut shown, mut withheld, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for (column, kind) in columns {
            match kind {
                _ if scope.hides(name, column) => withheld.push(column.clone()),
                Some(kind) => shown.push(kind.column(column)),
                None => unreadable.push(column.clone()),
            }
        }
        let (schema, keys, indexes, partitioned_by, rows, fault) = Default::default();
        let table = Table { schema, name: name.into(), columns: shown, keys, indexes };
        Self { table, withheld, unreadable, partitioned_by, rows, fault }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The store cannot be reached, or does not let us in.
    #[error("the lake cannot be read: {0}")]
    Unavailable(String),
    /// A file or table is not what was listed.
    #[error("{0} changed while it was being read")]
    Changed(String),
    #[error("the file {path} cannot be read: {cause}")]
    Corrupt { path: String, cause: String },
    /// With the bytes that it would take, if they are known beforehand.
    #[error("the query reads too much")]
    Scan(Option<u64>),
    #[error("the query needs too much memory")]
    Memory,
    #[error("the query took too long")]
    Timeout,
    /// What the engine says of a statement or its data, with the nearest SQLSTATE.
    #[error("{message}")]
    Query { code: &'static str, message: String },
}
