//! The servers behind one database, and what is known of each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use pgleash_connect::{Dsn, Line};
use pgleash_policy::{Database, Secret};
use tokio::sync::{Notify, watch};

use crate::account::{Account, Loan};
use crate::choice::{Candidate, Health, PRIMARY, Routing, ServerId};
use crate::crowding::Crowding;
use crate::parity::Parity;
use crate::pressure::Backlog;
use crate::sockets::Sockets;
use crate::watchdog::Watchdog;
use crate::{Register, UpstreamError};

/// The DSN's `connect_timeout` bounds each of its hosts. This bounds them all, and a DSN that turns it off.
pub(crate) const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// How many clients' logins one of our own connections tries. The next one goes on from there.
const LOANS_TRIED: usize = 4;

pub(crate) struct Server {
    pub id: ServerId,
    pub name: Arc<str>,
    pub database: Arc<str>,
    pub config: ArcSwap<Database>,
    pub register: Arc<Register>,
    /// Clients' logins, for our own connections where the DSN names no user. The first is in use.
    loans: Mutex<VecDeque<Loan>>,
    /// Logs in as the configured watchdog role, or else as the DSN's.
    pub watchdog: ArcSwap<Watchdog>,
    pub sockets: Sockets,
    pub crowding: Crowding,
    pub parity: Parity,
    pub backlog: Backlog,
    /// Asks for a probe ahead of time.
    pub doubt: Notify,
    /// The last probe's result; `None` before the first.
    report: watch::Sender<Option<Result<Health, UpstreamError>>>,
    /// The same, for every statement to read without a lock.
    health: AtomicU8,
    /// Backends opened under an earlier value are not used again.
    generation: AtomicU32,
}

impl Server {
    pub(crate) fn health(&self) -> Health {
        [Health::Down, Health::Lagging, Health::Standby, Health::Writable]
            [usize::from(self.health.load(Relaxed))]
    }

    pub(crate) fn is_usable(&self) -> bool {
        matches!(self.health(), Health::Standby | Health::Writable)
    }

    /// A standby that gets reads and is falling behind.
    pub(crate) fn is_strained(&self) -> bool {
        self.backlog.is_climbing() && self.health() == Health::Standby
    }

    pub(crate) fn candidate(&self, load: u32) -> Candidate {
        let health = match self.health() {
            Health::Standby if self.parity.is_behind() => Health::Lagging,
            health => health,
        };
        Candidate { id: self.id, health, is_strained: self.is_strained(), load }
    }

    pub(crate) fn publish(&self, report: Result<Health, UpstreamError>) {
        self.health.store(*report.as_ref().unwrap_or(&Health::Down) as u8, Relaxed);
        self.report.send_if_modified(|last| last.replace(report.clone()) != Some(report));
    }

    /// Why the last probe failed, if it did.
    pub(crate) fn failure(&self) -> Option<UpstreamError> {
        self.report.borrow().clone()?.err()
    }

    pub(crate) fn has_report(&self) -> bool {
        self.report.borrow().is_some()
    }

    /// The last probe's result, once there is one.
    pub(crate) async fn probed(&self) -> Result<Health, UpstreamError> {
        let mut reports = self.report.subscribe();
        let report = reports.wait_for(Option::is_some).await.ok().and_then(|report| report.clone());
        report.unwrap_or(Err(UpstreamError::NoServer))
    }

    /// Ready when the server goes from usable to not.
    pub(crate) async fn lost(&self) {
        let mut reports = self.report.subscribe();
        let _ = reports.wait_for(|_| self.is_usable()).await;
        let _ = reports.wait_for(|_| !self.is_usable()).await;
    }

    pub(crate) fn generation(&self) -> u32 {
        self.generation.load(Relaxed)
    }

    pub(crate) fn retire_backends(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    pub(crate) fn forget_health(&self) {
        self.health.store(Health::Down as u8, Relaxed);
        self.report.send_replace(None);
    }

    /// Whether it comes from a pgbouncer.ini, whose clients expect PgBouncer's ways.
    pub(crate) fn is_lane(&self) -> bool {
        self.register.config().authentication.as_pgbouncer
    }

    pub(crate) fn dsn(&self) -> Secret {
        let config = self.config.load();
        self.id
            .0
            .checked_sub(1)
            .and_then(|at| config.replicas.get(at))
            .unwrap_or(&config.primary)
            .clone()
    }

    pub(crate) fn resolve(&self) -> Result<Dsn, UpstreamError> {
        Ok(Dsn::resolve(&self.dsn(), None)?)
    }

    /// A connection of our own.
    pub(crate) async fn client(&self, name: &str) -> Result<Line, UpstreamError> {
        let mut others = self.loans.lock().len().min(LOANS_TRIED).saturating_sub(1);
        loop {
            let account = self.loans.lock().iter().find_map(Loan::account);
            let outcome = Account::resolve(&self.dsn(), account.as_ref())?.line(name).await;
            // Its role may have been locked out, which says nothing of the server.
            if let (Err(_), Some(account)) = (&outcome, &account) {
                self.offer(account);
            }
            if outcome.is_ok() || others == 0 {
                let outcome = outcome.map_err(UpstreamError::from);
                self.crowding.note(outcome.as_ref().err());
                return outcome;
            }
            others -= 1;
        }
    }

    /// Puts `account` last among those that our own connections may borrow.
    pub(crate) fn offer(&self, account: &Account) {
        let mut loans = self.loans.lock();
        loans.retain(|loan| !loan.has_ended() && !loan.is_of(account));
        loans.push_back(account.lend());
    }
}

pub(crate) struct Cluster {
    /// In the order of [`ServerId`].
    pub servers: Vec<Arc<Server>>,
    pub routing: Routing,
}

impl Cluster {
    pub(crate) fn new(database: &str, config: &Database, register: &Arc<Register>) -> Self {
        let database: Arc<str> = database.into();
        let server = |(at, dsn): (usize, &Secret)| Server {
            id: ServerId(at),
            name: if ServerId(at) == PRIMARY {
                "primary".into()
            } else {
                format!("replica {at}").into()
            },
            database: database.clone(),
            config: ArcSwap::from_pointee(config.clone()),
            register: register.clone(),
            loans: Mutex::default(),
            watchdog: ArcSwap::from_pointee(Watchdog::new(
                dsn.clone(),
                config.watchdog.as_ref().map(Account::new),
            )),
            sockets: Sockets::default(),
            crowding: Crowding::default(),
            parity: Parity::default(),
            backlog: Backlog::default(),
            doubt: Notify::new(),
            report: watch::Sender::new(None),
            health: AtomicU8::new(Health::Down as u8),
            generation: AtomicU32::new(0),
        };
        let dsns = std::iter::once(&config.primary).chain(&config.replicas);
        let servers: Vec<_> = dsns.enumerate().map(server).map(Arc::new).collect();
        let primary_allowed = config.primary_fallback || config.replicas.is_empty();
        Self { routing: Routing { servers: servers.len(), primary_allowed }, servers }
    }

    pub(crate) fn primary(&self) -> &Arc<Server> {
        &self.servers[PRIMARY.0]
    }

    /// The configured primary, or the replica that was promoted in its place.
    pub(crate) fn leader(&self) -> Option<&Arc<Server>> {
        self.servers.iter().find(|server| server.health() == Health::Writable)
    }

    pub(crate) fn standbys(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.servers.iter().filter(|server| server.health() == Health::Standby)
    }

    /// The usable server with the newest catalog.
    pub(crate) fn authority(&self) -> Option<&Arc<Server>> {
        self.leader().or_else(|| self.servers.iter().find(|server| server.is_usable()))
    }
}
