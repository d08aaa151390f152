//! The probes, the watchdog and the catalog's keeper. Each costs the server a connection, so a
//! database that is opened on demand has them only while it is being enforced.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::account::Account;
use crate::monitor::Monitor;
use crate::server::Cluster;
use crate::snapshot::{Keeper, Snapshot};
use crate::watchdog::Watchdog;

/// Time for a woken database to read its catalog and open a backend.
const SHORTEST_WATCH: Duration = Duration::from_secs(3);

pub(crate) struct Watch {
    pub cluster: Arc<Cluster>,
    pub snapshot: Arc<Snapshot>,
    /// `None` once its database is gone.
    tasks: Mutex<Option<JoinSet<()>>>,
    /// When a client last asked for it.
    wanted: Mutex<Instant>,
}

impl Watch {
    pub(crate) fn new(cluster: Cluster, snapshot: Snapshot) -> Self {
        let tasks = Mutex::new(Some(JoinSet::new()));
        Self {
            cluster: Arc::new(cluster),
            snapshot: Arc::new(snapshot),
            tasks,
            wanted: Instant::now().into(),
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.tasks.lock().as_ref().is_some_and(|tasks| !tasks.is_empty())
    }

    pub(crate) fn begin(&self) {
        let mut tasks = self.tasks.lock();
        let Some(tasks) = tasks.as_mut().filter(|tasks| tasks.is_empty()) else { return };
        let config = self.cluster.primary().config.load_full();
        tasks.extend(Monitor::for_each(&self.cluster, config.max_replica_lag).map(Monitor::run));
        if config.watchdog.is_some() || !config.logs_in_as_client {
            tasks.extend(self.cluster.servers.iter().cloned().map(Watchdog::stand_by));
        }
        tasks.spawn(Keeper::new(self.cluster.clone(), self.snapshot.clone()).run());
    }

    /// For an enforcing `account` that the server has let in. It serves where the DSN names no user.
    pub(crate) fn borrow(&self, account: &Account) {
        let primary = self.cluster.primary();
        if primary.config.load().logs_in_as_client {
            primary.offer(account);
        }
    }

    /// Set for a tenant's database, which rests after so long without work though it has clients.
    pub(crate) fn patience(&self) -> Option<Duration> {
        let config = self.cluster.primary().config.load();
        config.tenant.as_ref().and(config.pooling.server_idle_timeout)
    }

    /// For a client that may find its tenant's database at rest. Returns whether it did.
    pub(crate) fn wake(&self) -> bool {
        if self.patience().is_none() {
            return false;
        }
        *self.wanted.lock() = Instant::now();
        let was_resting = !self.is_on();
        self.begin();
        was_resting
    }

    pub(crate) async fn begin_for_client(&self) {
        self.wake();
        self.begin();
        if self.is_on() && self.snapshot.current().is_err() {
            let _ = self.cluster.primary().probed().await;
        } else if self.is_on() && !self.snapshot.is_measured.load(SeqCst) {
            let _ = self.cluster.primary().probed().await;
            let _ = self.snapshot.refresh().await;
        }
    }

    pub(crate) fn rest(&self) {
        let wanted = self.wanted.lock();
        if self.patience().is_some_and(|patience| wanted.elapsed() < patience.max(SHORTEST_WATCH)) {
            return;
        }
        let mut tasks = self.tasks.lock();
        let Some(tasks) = tasks.as_mut().filter(|tasks| !tasks.is_empty()) else { return };
        *tasks = JoinSet::new();
        self.snapshot.withdraw();
        for server in &self.cluster.servers {
            server.forget_health();
            Watchdog::renew(server);
        }
    }

    pub(crate) fn end(&self) {
        self.tasks.lock().take();
    }
}
