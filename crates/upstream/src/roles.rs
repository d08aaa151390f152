//! The roles that a database has pools for, and forgetting those that nobody needs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use pgleash_policy::{Login, Mode};
use tokio::time::sleep;

use crate::account::Account;
use crate::pool::Pool;
use crate::watch::Watch;
use crate::{PoolFigures, Provenance, Role, ServerId, glance};

const ROUND: Duration = Duration::from_millis(250);
/// Without a `pool_idle_timeout`. It costs a returning role one wait for a backend at login.
const IDLE_TIMEOUT: Duration = Duration::from_mins(10);

pub(crate) struct Roles {
    watch: Arc<Watch>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By name, or `None` for the DSN's.
    entries: HashMap<Option<String>, Vec<Entry>>,
    is_paused: bool,
}

struct Entry {
    role: Arc<Role>,
    provenance: Provenance,
    last_used: Instant,
}

impl Entry {
    fn has_clients(&self) -> bool {
        Arc::strong_count(&self.role) > 1
    }

    fn is_in_use(&self) -> bool {
        self.has_clients() || self.has_backends()
    }

    fn has_backends(&self) -> bool {
        !self.role.pools.iter().all(|pool| pool.is_empty())
    }
}

impl Known {
    fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.entries.values().flatten().flat_map(|entry| &entry.role.pools)
    }
}

impl Roles {
    pub(crate) fn new(watch: Arc<Watch>) -> Self {
        Self { watch, known: Mutex::default() }
    }

    pub(crate) fn get(
        &self,
        mode: Mode,
        login: Option<&Login>,
        provenance: Provenance,
    ) -> Arc<Role> {
        let Known { entries, is_paused } = &mut *self.known.lock();
        let namesakes = entries.entry(login.map(|login| login.user.clone())).or_default();
        let is_same = |it: &&mut Entry| {
            (it.role.mode, it.provenance) == (mode, provenance)
                && (provenance != Provenance::Declared
                    || it.role.account.as_ref().map(Account::login).as_deref() == login)
        };
        if let Some(entry) = namesakes.iter_mut().find(is_same) {
            entry.last_used = Instant::now();
            return entry.role.clone();
        }
        let role = Arc::new(Role::new(self.watch.clone(), login, mode, *is_paused));
        namesakes.push(Entry { role: role.clone(), provenance, last_used: Instant::now() });
        role
    }

    pub(crate) fn pools_on(&self, server: ServerId) -> Vec<PoolFigures> {
        let known = self.known.lock();
        known
            .pools()
            .filter(|pool| pool.connector.server.id == server)
            .map(|pool| pool.figures())
            .collect()
    }

    pub(crate) fn reconfigure(&self) {
        self.known.lock().pools().for_each(|pool| pool.reconfigure());
    }

    pub(crate) fn hang_up(&self) {
        self.known.lock().pools().for_each(|pool| pool.connector.retire_backends());
        self.reconfigure();
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.known.lock().is_paused
    }

    pub(crate) fn set_paused(&self, is_paused: bool) {
        let mut known = self.known.lock();
        if std::mem::replace(&mut known.is_paused, is_paused) != is_paused {
            known.pools().for_each(|pool| pool.set_paused(is_paused));
        }
    }

    /// For a database that is opened on demand, whose roles no config bounds.
    pub(crate) async fn tend(self: Arc<Self>) {
        loop {
            sleep(ROUND).await;
            let standing = self.standing_role();
            self.round();
            drop(standing);
        }
    }

    /// The DSN's own user keeps `min_pool_size` with no client.
    fn standing_role(&self) -> Option<Arc<Role>> {
        let server = self.watch.cluster.primary();
        let config = server.config.load();
        (config.pooling.min_size > 0 && !config.logs_in_as_client).then(|| {
            let observes =
                server.register.config().policies.values().all(|it| it.mode == Mode::Observe);
            self.get(
                if observes { Mode::Observe } else { Mode::Enforce },
                None,
                Provenance::Declared,
            )
        })
    }

    fn round(&self) {
        let server = self.watch.cluster.primary();
        let timeout = server.config.load().pooling.pool_idle_timeout;
        let rests_with_clients = self.watch.patience().is_some();
        let (mut known, mut is_enforced) = (self.known.lock(), false);
        known.entries.retain(|user, namesakes| {
            namesakes.retain_mut(|entry| {
                entry.role.pools.iter().for_each(|pool| pool.keep_minimum(entry.has_clients()));
                if entry.is_in_use() {
                    entry.last_used = Instant::now();
                    is_enforced |= entry.role.mode == Mode::Enforce
                        && (!rests_with_clients || entry.has_backends());
                }
                let is_kept =
                    entry.last_used.elapsed() < timeout.unwrap_or(IDLE_TIMEOUT).max(ROUND);
                if !is_kept && timeout.is_some() {
                    tracing::info!(
                        database = &*server.database,
                        role = user,
                        "cleaning up idle pool"
                    );
                }
                is_kept
            });
            !namesakes.is_empty()
        });
        // Under the lock, so that no client gets a role in between.
        if !is_enforced {
            self.watch.rest();
        }
    }

    /// While there is no keeper, and there are clients to judge.
    pub(crate) async fn keep_catalog(self: Arc<Self>) {
        loop {
            sleep(ROUND).await;
            if !self.watch.is_on() {
                glance::keep_current(&self.watch, &self.observed_pools()).await;
            }
        }
    }

    fn observed_pools(&self) -> Vec<Arc<Pool>> {
        let known = self.known.lock();
        let attended = known.entries.values().flatten().filter(|entry| entry.has_clients());
        attended.filter_map(|entry| entry.role.observing_pool().cloned()).collect()
    }
}
