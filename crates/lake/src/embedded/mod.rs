//! A lake of files that this process reads itself.

mod blame;
mod bucket;
mod catalog;
mod clocks;
mod folder;
mod footer;
mod functions;
mod layout;
mod listing;
mod partition;
mod prune;
mod query;
mod reader;
mod scan;
mod snapshot;
mod storage;
mod types;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use datafusion::execution::SessionState;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use pgleash_policy::Scope;
use pgleash_query::lake::{Dialect, Fault, Listed, Row, Run, Store};
use tokio::sync::Semaphore;

use crate::workers::{Outlet, QUERIES_AT_ONCE, Workers};
pub(crate) use catalog::Catalog;
use footer::Footers;
pub(crate) use storage::Storage;

/// A job that rewrites a table may change another file before each.
const ATTEMPTS: usize = 3;

/// What all embedded lakes have in common.
pub(crate) struct Shared {
    footers: Footers,
    session: LazyLock<SessionState>,
    turns: Semaphore,
}

impl Default for Shared {
    fn default() -> Self {
        let (session, turns) =
            (LazyLock::new(query::session as _), Semaphore::new(QUERIES_AT_ONCE));
        Self { footers: Footers::default(), session, turns }
    }
}

#[derive(Clone)]
pub(crate) struct Embedded {
    pub workers: Arc<Workers>,
    pub catalog: Arc<Catalog>,
    pub scope: Arc<Scope>,
    pub refresh: Duration,
}

impl Embedded {
    /// `work` gets the age that a list of files may have. If a file was not as listed, it runs again on a new one.
    async fn attempt<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        work: impl Fn(Duration) -> F,
    ) -> Result<T, Fault> {
        let mut outcome = work(self.refresh).await;
        for _ in 1..ATTEMPTS {
            if let Err(Fault::Changed(_)) = outcome {
                outcome = work(Duration::ZERO).await;
            }
        }
        outcome
    }

    async fn answer(self, run: Run, outlet: Outlet) -> Result<(), Fault> {
        let (catalog, names) = (&self.catalog, &run.statement.table_names());
        let _turn = catalog.shared.turns.acquire().await;
        let (scope, run) = (&self.scope, &run);
        let execute = |life| async move {
            query::execute(catalog, catalog.tables(scope, Some(names), life).await?, run).await
        };
        let batches = self.attempt(execute).await?;
        query::deliver(batches, &run.statement, outlet).await
    }
}

impl Store for Embedded {
    fn dialect(&self) -> Dialect {
        Dialect::DataFusion
    }

    fn tables(&self, names: Option<Vec<String>>) -> BoxFuture<'_, Result<Vec<Arc<Listed>>, Fault>> {
        let own = self.clone();
        Box::pin(self.workers.run(async move {
            let tables = own.attempt(|life| own.catalog.tables(&own.scope, names.as_deref(), life));
            Ok(tables.await?.iter().map(|table| table.listed.clone()).collect())
        }))
    }

    fn run(&self, run: Run) -> BoxStream<'static, Result<Vec<Row>, Fault>> {
        let own = self.clone();
        self.workers.clone().stream(|outlet| own.answer(run, outlet))
    }
}
