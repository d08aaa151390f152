//! One configured database: its servers, its roles and its catalog, and the tasks that watch them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use pgleash_connect::Dsn;
use pgleash_gate::{Catalog, Sizes};
use pgleash_policy::{Login, Mode, Secret};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::types::Type;

use crate::choice::Health;
use crate::error::{UpstreamError, within};
use crate::roles::Roles;
use crate::server::Cluster;
use crate::snapshot::Snapshot;
use crate::watch::Watch;
use crate::watchdog::Watchdog;
use crate::writer::Writer;
use crate::{Provenance, Register, Role, ServerFigures, Want};

const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long observed traffic waits for a catalog that is being read.
const OBSERVER_PATIENCE: Duration = Duration::from_secs(5);
/// Checking this many for a change takes Postgres about 10 ms.
const MANY_TABLES: usize = 1000;

pub struct Database {
    cluster: Arc<Cluster>,
    snapshot: Arc<Snapshot>,
    watch: Arc<Watch>,
    is_watched: bool,
    /// Observers have waited for the catalog in vain, and go on without until it is there.
    is_catalog_late: AtomicBool,
    agent_users: Vec<String>,
    roles: Arc<Roles>,
    writers: Mutex<HashMap<Secret, Arc<Writer>>>,
    _tasks: JoinSet<()>,
}

impl Database {
    /// A watched database that shares no limit with another.
    pub fn start(
        name: &str,
        config: &pgleash_policy::Database,
        logins: &[Login],
    ) -> Result<Arc<Self>, UpstreamError> {
        Self::open(name, config, logins, &Arc::default(), true)
    }

    /// Does not wait for a server. Unless it `is_watched`, it makes no connection but for a client
    /// or for `min_pool_size`.
    pub fn open(
        name: &str,
        config: &pgleash_policy::Database,
        logins: &[Login],
        register: &Arc<Register>,
        is_watched: bool,
    ) -> Result<Arc<Self>, UpstreamError> {
        Self::check(config, logins)?;
        let agent_users: Vec<_> = logins.iter().map(|login| login.user.clone()).collect();
        let inventory = config.inventory.as_ref().map(|file| file.listed.clone());
        let snapshot = Snapshot::new(agent_users.iter().cloned().collect(), inventory);
        let watch = Arc::new(Watch::new(Cluster::new(name, config, register), snapshot));
        let (roles, mut tasks) = (Arc::new(Roles::new(watch.clone())), JoinSet::new());
        if is_watched {
            watch.begin();
        } else {
            tasks.spawn(roles.clone().tend());
            tasks.spawn(roles.clone().keep_catalog());
        }
        let (cluster, snapshot) = (watch.cluster.clone(), watch.snapshot.clone());
        Ok(Arc::new(Self {
            cluster,
            snapshot,
            watch,
            is_watched,
            is_catalog_late: AtomicBool::new(false),
            agent_users,
            roles,
            writers: Mutex::default(),
            _tasks: tasks,
        }))
    }

    /// Fails if a DSN or a password cannot be read.
    pub fn check(config: &pgleash_policy::Database, logins: &[Login]) -> Result<(), UpstreamError> {
        for dsn in std::iter::once(&config.primary).chain(&config.replicas) {
            Dsn::resolve(dsn, None)?;
        }
        for login in logins.iter().chain(&config.watchdog) {
            Dsn::resolve(&config.primary, Some(login))?;
        }
        Ok(())
    }

    /// Whether [`Self::reconfigure`] can take it there. A watched one is replaced with its DSN,
    /// so that the new server is checked first, unless callers are waiting out a pause.
    pub fn fits(&self, new: &pgleash_policy::Database, is_watched: bool) -> bool {
        let old = self.cluster.primary().config.load();
        self.is_watched == is_watched
            && (old.primary == new.primary || !self.is_watched || self.roles.is_paused())
            && (&old.replicas, &old.watchdog) == (&new.replicas, &new.watchdog)
            && (old.max_replica_lag, old.primary_fallback)
                == (new.max_replica_lag, new.primary_fallback)
            && old.logs_in_as_client == new.logs_in_as_client
            && old.inventory == new.inventory
    }

    /// Also takes up the users' limits from the register. No client loses its backend.
    pub fn reconfigure(&self, new: &pgleash_policy::Database) {
        for server in &self.cluster.servers {
            let old = server.config.swap(Arc::new(new.clone()));
            if old.primary != new.primary {
                Watchdog::renew(server);
                self.snapshot.withdraw();
            }
            if (&old.primary, &old.parameters, &old.pooling.connect_query)
                != (&new.primary, &new.parameters, &new.pooling.connect_query)
            {
                server.retire_backends();
            }
        }
        self.roles.reconfigure();
    }

    /// While it is paused, callers wait, and each backend closes as it is given back.
    pub fn set_paused(&self, is_paused: bool) {
        if self.roles.is_paused() && !is_paused {
            // A pause is for restarting a server, which may be back before its next probe.
            for server in self.cluster.servers.iter().filter(|it| it.health() == Health::Down) {
                server.forget_health();
                server.doubt.notify_one();
            }
        }
        self.roles.set_paused(is_paused);
        self.writers.lock().values().for_each(|it| it.set_paused(is_paused));
    }

    /// Has each backend that is open now closed instead of used again.
    pub fn reconnect(&self) {
        self.cluster.servers.iter().for_each(|server| server.retire_backends());
        self.writers.lock().values().for_each(|it| it.hang_up());
        self.roles.reconfigure();
    }

    /// The same for the pools alone, so that the catalog is not read anew.
    pub fn hang_up(&self) {
        self.roles.hang_up();
    }

    /// The rows of an auth query, which `login` runs on a backend that no enforced client ever has.
    pub async fn look_up(
        &self,
        login: &Login,
        sql: &str,
        user: &str,
    ) -> Result<Vec<Vec<Option<String>>>, UpstreamError> {
        self.role_in(Mode::Observe, Some(login), Provenance::Declared).look_up(sql, user).await
    }

    /// Waits for the first probes and the first catalog. Only a superuser login is an error.
    pub async fn first_contact(&self) -> Result<(), UpstreamError> {
        if !self.is_watched {
            return Ok(());
        }
        let contact = async {
            for server in &self.cluster.servers {
                if let Err(error @ UpstreamError::Superuser(_)) = server.probed().await {
                    return Err(error);
                }
            }
            tokio::join!(self.check_agent_users(), self.snapshot.refresh()).0
        };
        match within(FIRST_CONTACT_TIMEOUT, contact).await {
            Err(error @ UpstreamError::Superuser(_)) => Err(error),
            _ => Ok(()),
        }
    }

    /// One query for all, since there may be thousands.
    async fn check_agent_users(&self) -> Result<(), UpstreamError> {
        let Some(server) = self.cluster.authority().filter(|_| !self.agent_users.is_empty()) else {
            return Ok(());
        };
        let client = server.resolve()?.line("pgleash").await?;
        let sql = "select rolname::text from pg_catalog.pg_roles where rolsuper and rolname = any($1::name[]) limit 1";
        match client.query_typed_opt(sql, &[(&self.agent_users, Type::TEXT_ARRAY)]).await? {
            Some(row) => Err(UpstreamError::Superuser(row.try_get::<_, &str>(0)?.into())),
            None => Ok(()),
        }
    }

    /// One that nobody is probing counts as ready.
    pub fn is_ready(&self) -> bool {
        if !self.watch.is_on() {
            return true;
        }
        let candidates = self.cluster.servers.iter().map(|server| server.candidate(0));
        let up = candidates.filter(|server| server.health != Health::Down);
        self.cluster.routing.choose(Want::default(), 0, up).is_some() && self.catalog().is_ok()
    }

    pub fn catalog(&self) -> Result<Arc<Catalog>, UpstreamError> {
        self.snapshot.current()
    }

    pub fn sizes(&self) -> arc_swap::Guard<Arc<Sizes>> {
        self.snapshot.sizes.load()
    }

    /// The catalog in force, or a fresh one if that has lapsed.
    pub async fn current_catalog(&self) -> Result<Arc<Catalog>, UpstreamError> {
        match self.catalog() {
            Ok(catalog) => Ok(catalog),
            Err(_) => self.refresh_catalog().await,
        }
    }

    /// For an observer: waits only if the catalog is missing and being read at this moment.
    pub async fn observed_catalog(&self) -> Option<Arc<Catalog>> {
        if let Ok(catalog) = self.catalog() {
            if self.is_catalog_late.load(Relaxed) {
                self.is_catalog_late.store(false, Relaxed);
            }
            return Some(catalog);
        }
        if !self.is_catalog_late.load(Relaxed)
            && timeout(OBSERVER_PATIENCE, self.snapshot.glance.lock()).await.is_err()
        {
            self.is_catalog_late.store(true, Relaxed);
        }
        self.catalog().ok()
    }

    /// The catalog as of a moment after the call.
    pub async fn refresh_catalog(&self) -> Result<Arc<Catalog>, UpstreamError> {
        self.watch.wake();
        if self.watch.is_on() && self.cluster.authority().is_none() {
            // The first probe since the start, or since a pause, may still be out.
            let _ = self.cluster.primary().probed().await;
        }
        let refreshed = self.snapshot.refresh().await;
        match (&refreshed, self.cluster.authority(), self.cluster.primary().failure()) {
            (Err(_), None, Some(cause)) => Err(UpstreamError::NoCatalog(cause.to_string().into())),
            _ => refreshed,
        }
    }

    /// Whether it is certain that nothing has this name now. It is asked only of a large catalog,
    /// where that is far cheaper to learn than that nothing at all has changed.
    pub async fn lacks(&self, name: &str) -> bool {
        let is_large = self.catalog().is_ok_and(|it| it.table_names().nth(MANY_TABLES).is_some());
        let Some(server) = self.cluster.authority().filter(|_| is_large) else { return false };
        self.snapshot.lacks(name, server).await
    }

    pub fn servers(&self) -> Vec<ServerFigures> {
        self.cluster.servers.iter().map(|it| it.figures(self.roles.pools_on(it.id))).collect()
    }

    pub fn may_use_primary(&self) -> bool {
        self.cluster.routing.primary_allowed
    }

    /// An agent's own role, or with `None` the DSN's, for enforcing.
    pub fn role(&self, login: Option<&Login>) -> Arc<Role> {
        self.role_in(Mode::Enforce, login, Provenance::Declared)
    }

    /// It connects only when it is used.
    pub fn writer(&self, dsn: &Secret) -> Arc<Writer> {
        let mut writers = self.writers.lock();
        if let Some(known) = writers.get(dsn) {
            return known.clone();
        }
        let writer = Writer::new(&self.cluster, dsn, self.roles.is_paused());
        writers.entry(dsn.clone()).or_insert(Arc::new(writer)).clone()
    }

    /// The two modes share no backend. Only an observing role may be a superuser.
    pub fn role_in(&self, mode: Mode, login: Option<&Login>, provenance: Provenance) -> Arc<Role> {
        self.roles.get(mode, login, provenance)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.watch.end();
    }
}
