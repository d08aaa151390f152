//! What all sessions share: the directory, the gate and the audit log.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use pgleash_gate::Gate;
use pgleash_ledger::AuditLog;
use pgleash_ledger::store::StoreError;
use pgleash_policy::Config;
use pgleash_upstream::UpstreamError;

use crate::Operator;
use crate::directory::Directory;
use crate::identity::Issuers;
use crate::keeping::{Keeping, every};
use crate::monitoring::Monitoring;
use crate::review::Library;
use crate::write::{Docket, sweep};

const VERDICT_CACHE_BYTES: u64 = 32 * 1024 * 1024;
const UPKEEP_PERIOD: Duration = Duration::from_secs(1);
/// How often an operator who waits for clients looks again.
const GLANCE: Duration = Duration::from_millis(10);

pub struct Engine {
    /// Locked for logins and operators, never for a statement.
    pub(crate) directory: Mutex<Directory>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) operator: OnceLock<Arc<dyn Operator>>,
    pub(crate) issuers: Issuers,
    pub(crate) keeping: Keeping,
    pub(crate) library: Library,
    pub(crate) docket: Docket,
    pub(crate) monitoring: Monitoring,
    reloading: tokio::sync::Mutex<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("database \"{name}\": {cause}")]
    Database { name: String, cause: UpstreamError },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Roster(String),
}

impl Engine {
    /// Succeeds while a database is down: the engine is then not ready.
    pub async fn start(config: Config, audit: Arc<AuditLog>) -> Result<Arc<Self>, StartError> {
        let engine = Arc::new(Self {
            directory: Mutex::new(Directory::new()),
            gate: Arc::new(Gate::new(VERDICT_CACHE_BYTES)),
            audit,
            operator: OnceLock::new(),
            issuers: Issuers::new(),
            keeping: Keeping::open(&config)?,
            library: Library::default(),
            docket: Docket::open(&config)?,
            monitoring: Monitoring::new(),
            reloading: tokio::sync::Mutex::new(()),
        });
        Keeping::read_all(&engine).await.map_err(StartError::Roster)?;
        engine.reload(config).await?;
        Keeping::spawn(&engine);
        tokio::spawn(sweep(Arc::downgrade(&engine)));
        every(UPKEEP_PERIOD, &engine, tend);
        Ok(engine)
    }

    /// Puts `config` in force, for open sessions too. After an error nothing has changed.
    pub async fn reload(&self, config: Config) -> Result<(), StartError> {
        let _turn = self.reloading.lock().await;
        let started = self.directory.lock().prepare(&config)?;
        try_join_all(started.iter().map(async |(name, database)| {
            let contact = database.first_contact().await;
            contact.map_err(|cause| StartError::Database { name: name.clone(), cause })
        }))
        .await?;
        self.directory.lock().adopt(config, started);
        Ok(())
    }

    /// The config in force.
    pub fn config(&self) -> Arc<Config> {
        self.directory.lock().config.clone()
    }

    /// The sites that are open, which for tenants is those in use.
    pub fn open_sites(&self) -> Vec<String> {
        let directory = self.directory.lock();
        directory
            .sites
            .iter()
            .filter(|(_, site)| site.upstream.is_some())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Whether a statement could be answered now, and if not, why not.
    pub fn readiness(&self) -> Result<(), String> {
        self.ready_but_for(Directory::unavailable)
    }

    /// Like [`Engine::readiness`], while at least one database can answer.
    pub fn readiness_for_any(&self) -> Result<(), String> {
        self.ready_but_for(Directory::all_unavailable)
    }

    fn ready_but_for(&self, unavailable: fn(&Directory) -> Option<&str>) -> Result<(), String> {
        let directory = self.directory.lock();
        if directory.is_closing {
            return Err("shutting down".to_owned());
        }
        if self.audit.is_failing() {
            return Err("the audit log cannot be written".to_owned());
        }
        if directory.is_cut_off {
            return Err("the state store has been out of reach for longer than state_store_grace"
                .to_owned());
        }
        match unavailable(&directory) {
            Some(name) => Err(format!("database \"{name}\" is not available")),
            None => Ok(()),
        }
    }

    /// Whether only a restart can make it ready again.
    pub fn liveness(&self) -> Result<(), String> {
        match self.audit.is_deserted() {
            true => Err("the reader of standard output has exited".to_owned()),
            false => Ok(()),
        }
    }

    /// Polling keeps the sessions from having to tell anyone of each change in their state.
    pub(crate) async fn until(&self, holds: impl Fn(&Directory) -> bool) {
        while !holds(&self.directory.lock()) {
            tokio::time::sleep(GLANCE).await;
        }
    }
}

async fn tend(engine: Arc<Engine>) {
    engine.directory.lock().tend();
    tokio::task::spawn_blocking(move || engine.audit.tick()).await.ok();
}
