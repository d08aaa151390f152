//! Opens backends for one pool, and says which are no longer fit for it.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pgleash_connect::Dsn;
use pgleash_policy::{AgentPooling, Mode};

use crate::Profile;
use crate::account::Account;
use crate::backend::Backend;
use crate::error::{UpstreamError, within};
use crate::opening::Opened;
use crate::pool::limits::Limits;
use crate::register::Seat;
use crate::server::{CONNECT_LIMIT, Server};
use crate::watchdog::Watchdog;

pub(crate) struct Connector {
    pub server: Arc<Server>,
    /// `None` is the DSN's own.
    account: Option<Account>,
    pub mode: Mode,
    /// Lives as long as a backend that it may have to signal.
    watchdog: Mutex<Weak<Watchdog>>,
    generation: AtomicU32,
    /// Which of the DSN's hosts is next.
    turn: AtomicUsize,
    last_error: Mutex<Option<UpstreamError>>,
    /// Of the newest backend, with its generation.
    profile: Mutex<Option<(u32, Arc<Profile>)>>,
}

impl Connector {
    pub(crate) fn new(server: Arc<Server>, account: Option<Account>, mode: Mode) -> Self {
        let (watchdog, generation, turn, last_error, profile) = Default::default();
        Self { server, account, mode, watchdog, generation, turn, last_error, profile }
    }

    fn user(&self) -> Option<String> {
        self.account.as_ref().map(|account| account.login().user.clone())
    }

    /// See [`Crowding::refusal`](crate::crowding::Crowding::refusal). Observing needs no catalog.
    pub(crate) fn crowding(&self, has_backend: bool) -> Option<(UpstreamError, bool)> {
        (self.mode == Mode::Enforce).then(|| self.server.crowding.refusal(has_backend))?
    }

    /// The name that the pool logs in under, and its limits.
    pub(crate) fn terms(&self) -> (String, Limits) {
        let own = || self.server.resolve().map(|dsn| dsn.user().to_owned()).unwrap_or_default();
        let user = self.user().unwrap_or_else(own);
        let (config, none) = (self.server.register.config(), AgentPooling::default());
        let pooling = config.agent(&user).map_or(&none, |agent| &agent.pooling);
        let limits = Limits::new(&self.server.config.load(), pooling, self.server.is_lane());
        (user, limits)
    }

    pub(crate) async fn open(&self, seat: Seat) -> Result<Box<Backend>, UpstreamError> {
        let opened = match Account::resolve(&self.server.dsn(), self.account.as_ref()) {
            Ok(dsn) if self.server.is_lane() => self.try_hosts(&dsn, &seat).await,
            Ok(dsn) => self.log_in(dsn).await,
            Err(error) => Err(error.into()),
        };
        self.report(opened.as_ref().err());
        let backend = Backend::new(opened?, seat);
        *self.profile.lock() = Some((backend.seat.card.generation, backend.profile.clone()));
        Ok(backend)
    }

    /// Each attempt knows one host only, so that a CancelRequest goes where its backend is.
    async fn try_hosts(&self, dsn: &Dsn, seat: &Seat) -> Result<Opened, UpstreamError> {
        let hosts: Vec<_> = dsn.hosts().collect();
        let rotates = self.server.config.load().pooling.rotate_hosts;
        let first = self.turn.fetch_add(rotates.into(), Relaxed);
        let mut failure = UpstreamError::NoServer;
        for turn in first..first + hosts.len() {
            let (host, port) = hosts[turn % hosts.len()];
            // `server_connect_timeout` takes the place of libpq's.
            let only = [("host", host), ("port", &port.to_string()), ("connect_timeout", "0")];
            failure = match self
                .log_in(dsn.with(&only).map_err(pgleash_connect::ConnectError::from)?)
                .await
            {
                Ok(opened) => return Ok(opened),
                Err(error) => error.passed_on(),
            };
            if let UpstreamError::Refused(refusal) = &failure {
                tracing::warn!("server login failed: FATAL {}", refusal.message.replace('\n', " "));
            }
            seat.log_closing(&failure.closing_reason().replace('\n', " "));
            if !rotates {
                self.turn.store(turn + 1, Relaxed);
            }
        }
        Err(failure)
    }

    async fn log_in(&self, dsn: Dsn) -> Result<Opened, UpstreamError> {
        let limit = self.server.config.load().pooling.server_connect_timeout;
        let watchdog = (self.mode == Mode::Enforce).then(|| self.watchdog());
        within(limit.unwrap_or(CONNECT_LIMIT), Opened::log_in(self.server.clone(), dsn, watchdog))
            .await
    }

    fn report(&self, error: Option<&UpstreamError>) {
        let last = std::mem::replace(&mut *self.last_error.lock(), error.cloned());
        let Some(error) = error else { return };
        self.server.doubt.notify_one();
        if last.as_ref() != Some(error) {
            let (database, server) = (&*self.server.database, &*self.server.name);
            let role = self.user();
            tracing::warn!(database, server, role, "cannot open a backend: {error}");
        }
    }

    /// Without a role made for it, only the same role may signal a backend.
    fn watchdog(&self) -> Arc<Watchdog> {
        let shared = self.server.watchdog.load_full();
        if self.account.is_none() || shared.has_own_login() {
            return shared;
        }
        let mut current = self.watchdog.lock();
        let dsn = self.server.dsn();
        current.upgrade().filter(|watchdog| watchdog.leads_to(&dsn)).unwrap_or_else(|| {
            let watchdog = Arc::new(Watchdog::new(dsn, self.account.clone()));
            *current = Arc::downgrade(&watchdog);
            watchdog
        })
    }

    pub(crate) fn generation(&self) -> u32 {
        self.generation.load(Relaxed).wrapping_add(self.server.generation())
    }

    /// Of the newest backend, and whether that is still what a new one would have.
    pub(crate) fn profile(&self) -> Option<(Arc<Profile>, bool)> {
        let (generation, profile) = self.profile.lock().clone()?;
        Some((profile, generation == self.generation()))
    }

    /// Every backend that is open now gets closed instead of being used again.
    pub(crate) fn retire_backends(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    pub(crate) fn is_outdated(&self, backend: &Backend) -> bool {
        backend.seat.card.generation != self.generation()
    }

    /// Why a backend may not be used again.
    pub(crate) fn fault(&self, backend: &Backend) -> Option<&'static str> {
        if backend.spent {
            Some(backend.seat.reason)
        } else if self.is_outdated(backend) {
            Some("database configuration changed")
        } else {
            backend.process.is_condemned().then_some("a cancel request may still reach it")
        }
    }

    pub(crate) fn idle_fault(&self, backend: &mut Backend) -> Option<&'static str> {
        self.fault(backend).or_else(|| backend.has_spoken().then_some("server conn crashed?"))
    }
}
