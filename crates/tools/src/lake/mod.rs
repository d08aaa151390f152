//! The tools' side of a Parquet lake: its store, and what its faults mean to an agent.

mod check;
mod tables;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures_util::TryStreamExt;
use pgleash_engine::{Caller, Column, Extent, Failure, LakeView, Rows, Scan};
use pgleash_policy::{ByteSize, Config};
use pgleash_query::lake::{Fault, Lakes, Run, Statement, Store, TimeZone};

use tokio::time::Instant;

pub(crate) use check::check;

/// `None` in a binary without the feature.
pub type LakeEngine = Option<Arc<dyn Lakes>>;

const NOT_BUILT: &str = "this pgleash was built without Parquet lakes";
const HOW_TO_BUILD: &str = "Build it with `cargo build --release --features lake`.";
const READ_LESS: &str = "Filter on a partition column, or ask for fewer columns.";

/// A lake as one agent finds it.
pub(crate) struct Lake {
    pub name: String,
    pub view: LakeView,
    store: Result<Arc<dyn Store>, Failure>,
    /// For all the listing of one call.
    deadline: Instant,
}

impl Lake {
    pub fn open(engine: &LakeEngine, config: &Config, name: &str, view: LakeView) -> Arc<Self> {
        let store = match (engine, config.lakes.get(name)) {
            (Some(engine), Some(lake)) => {
                engine.open(lake, &view.scope).map_err(|it| failure(&view, it))
            }
            (Some(_), None) => {
                Err(Failure::refusal("57P03", "reload", "the config has just changed"))
            }
            (None, _) => Err(Failure::refusal("0A000", "lake", NOT_BUILT).hint(HOW_TO_BUILD)),
        };
        Arc::new(Self {
            name: name.into(),
            deadline: Instant::now() + view.policy.timeout,
            view,
            store,
        })
    }

    pub fn store(&self) -> Result<&dyn Store, Failure> {
        self.store.as_deref().map_err(Clone::clone)
    }

    /// The one that the agent's `TimeZone` setting names.
    pub fn zone(&self) -> Result<TimeZone, Failure> {
        self.view.time_zone.as_deref().map_or(Ok(TimeZone::UTC), |name| {
            let message = format!("this agent's TimeZone setting, {name}, is no IANA time zone");
            TimeZone::get(name).map_err(|_| Failure::refusal("F0000", "settings", message))
        })
    }

    pub async fn run(
        &self,
        store: &dyn Store,
        (caller, agent): (Caller, &str),
        statement: &Statement,
        (size, shown): (u64, usize),
    ) -> Result<Rows, Failure> {
        let cells = statement.cells.iter().take(shown);
        let scan = Scan {
            sql: statement.compiled.sql.clone(),
            parameters: statement.compiled.parameters.iter().map(|it| it.text.clone()).collect(),
            columns: cells.map(|it| Column::new(it.name.clone(), it.kind.short_name())).collect(),
            extent: Extent::Page { size, shown },
            scanned: Arc::new(AtomicU64::new(0)),
        };
        let batches = store.run(Run {
            statement: statement.clone(),
            policy: self.view.policy.clone(),
            agent: agent.into(),
            scanned: scan.scanned.clone(),
        });
        caller.scan(scan, batches.map_err(|fault| failure(&self.view, fault))).await
    }
}

fn failure(view: &LakeView, fault: Fault) -> Failure {
    let (terms, message) = (&view.policy.lake, view.scope.masked(&format!("pgleash: {fault}")));
    let size = |size: ByteSize| size.display().si();
    match fault {
        Fault::Unavailable(_) => Failure::of_call("08006", None, &message),
        Fault::Changed(_) => Failure::of_call("40001", None, &message).hint("Try again."),
        Fault::Corrupt { .. } => Failure::of_call("XX001", None, &message)
            .hint("Tell the operator. A filter on a partition column may avoid the file."),
        Fault::Query { code, .. } => Failure::of_call(code, None, &message),
        Fault::Timeout => view.too_slow(),
        Fault::Scan(bytes) => {
            let most = size(terms.max_scan_bytes);
            let message = match bytes.map(ByteSize::b).map(size) {
                Some(bytes) => {
                    format!("the query would read {bytes} of the lake, and may read {most}")
                }
                None => format!("the query was stopped, since it reads over {most} of the lake"),
            };
            Failure::over_limit("lake.max_scan_bytes", &message).hint(READ_LESS)
        }
        Fault::Memory => {
            let message = format!("the query needs over {} of memory", size(terms.max_memory));
            Failure::over_limit("lake.max_memory", &message)
                .hint("Filter first, and group by or count fewer distinct values.")
        }
    }
}
