//! The catalog snapshot in force, and the ways to ask for a newer one.

mod keeper;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use pgleash_gate::{Catalog, Sizes};
use pgleash_policy::Inventory;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::catalog;
use crate::error::UpstreamError;
use crate::glance::Glance;
use crate::server::Server;
pub(crate) use keeper::Keeper;
use keeper::Line;

/// No statement is judged against a snapshot that was last confirmed longer ago.
pub(crate) const SHELF_LIFE: Duration = Duration::from_secs(60);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
pub(crate) const LOAD_TIMEOUT: Duration = Duration::from_secs(45);

/// A finished round's number and its failure.
type Round = (u64, Option<UpstreamError>);

struct Confirmed {
    catalog: Arc<Catalog>,
    at: Instant,
}

pub(crate) struct Snapshot {
    confirmed: ArcSwapOption<Confirmed>,
    /// Stored before the catalog that they belong to.
    pub sizes: ArcSwap<Sizes>,
    /// By the present keeper. An observer's glance at the catalog brings no sizes.
    pub is_measured: AtomicBool,
    /// Every catalog is put under it.
    pub inventory: Option<Arc<Inventory>>,
    /// Those whose search paths the snapshot must resolve. It only grows.
    roles: Mutex<BTreeSet<String>>,
    wanted: Notify,
    rounds_begun: AtomicU64,
    /// From the latest keeper.
    finished: Mutex<watch::Receiver<Round>>,
    line: Mutex<Weak<Line>>,
    /// Takes the keeper's place while there is none.
    pub glance: Arc<tokio::sync::Mutex<Glance>>,
}

impl Snapshot {
    pub(crate) fn new(roles: BTreeSet<String>, inventory: Option<Arc<Inventory>>) -> Self {
        let (confirmed, wanted, rounds_begun, line, glance) = Default::default();
        let finished = Mutex::new(watch::Sender::default().subscribe());
        Self {
            confirmed,
            sizes: ArcSwap::default(),
            is_measured: AtomicBool::new(false),
            inventory,
            roles: Mutex::new(roles),
            wanted,
            rounds_begun,
            finished,
            line,
            glance,
        }
    }

    pub(crate) fn roles(&self) -> Vec<String> {
        self.roles.lock().iter().cloned().collect()
    }

    pub(crate) fn has_role(&self, role: &str) -> bool {
        self.roles.lock().contains(role)
    }

    /// Returns whether it is new.
    pub(crate) fn add_role(&self, role: &str) -> bool {
        self.roles.lock().insert(role.to_owned())
    }

    pub(crate) fn confirm(&self, catalog: Arc<Catalog>, at: Instant) {
        self.confirmed.store(Some(Arc::new(Confirmed { catalog, at })));
    }

    pub(crate) fn withdraw(&self) {
        self.confirmed.store(None);
        self.is_measured.store(false, SeqCst);
    }

    /// A session's role need not be its login's: `ALTER ROLE SET role` or a pooler may change it.
    pub(crate) async fn include(&self, role: &str) {
        if self.add_role(role) {
            let _ = self.refresh().await;
        }
    }

    pub(crate) fn current(&self) -> Result<Arc<Catalog>, UpstreamError> {
        match &*self.confirmed.load() {
            Some(confirmed) if confirmed.at.elapsed() < SHELF_LIFE => Ok(confirmed.catalog.clone()),
            _ => Err(unreadable(
                self.finished.lock().borrow().1.as_ref().unwrap_or(&UpstreamError::TimedOut),
            )),
        }
    }

    /// False unless the keeper is connected to `server`, and that answers soon.
    pub(crate) async fn lacks(&self, name: &str, server: &Server) -> bool {
        let line = self.line.lock().upgrade();
        let probe = async {
            let line = line?.lock_owned().await;
            let source =
                line.as_ref().filter(|it| it.server == (server.id, server.generation()))?;
            catalog::has_name(&source.client, name).await.ok()
        };
        timeout(PROBE_TIMEOUT, probe).await == Ok(Some(false))
    }

    /// Waits for a round that begins after the call. All who wait share it.
    pub(crate) async fn refresh(&self) -> Result<Arc<Catalog>, UpstreamError> {
        let round = self.rounds_begun.load(SeqCst) + 1;
        self.wanted.notify_one();
        let mut rounds = self.finished.lock().clone();
        let finished = rounds.wait_for(|last| last.0 >= round).await;
        let failure = finished.map_or(Some(UpstreamError::NoServer), |last| last.1.clone());
        failure.map_or_else(|| self.current(), |error| Err(unreadable(&error)))
    }
}

fn unreadable(cause: &UpstreamError) -> UpstreamError {
    UpstreamError::NoCatalog(cause.to_string().into())
}
