//! Connections of their own, over which backends are cancelled and terminated.
//!
//! An address may be a balancer over several servers, and pids repeat from one to the next. So there is
//! a line to each postmaster, and a signal is sent only where the whole identity matches.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pgleash_policy::Secret;
use tokio::sync::Notify;
use tokio::time::timeout;

use tokio_postgres::types::Type;

use crate::account::Account;
use crate::error::{UpstreamError, within};
use crate::process::{Action, Identity};
use crate::server::{CONNECT_LIMIT, Server};

const POSTMASTER: &str =
    "(extract(epoch from pg_catalog.pg_postmaster_start_time()) * 1000000)::int8";
/// New connections to try before we believe that the address no longer leads to a server.
const ATTEMPTS: usize = 6;
/// How long one connection attempt may hold up the others.
const DIAL_PATIENCE: Duration = Duration::from_millis(100);
/// A firewall may have dropped an idle line without a word.
const LINE_PATIENCE: Duration = Duration::from_millis(500);
const MOST_LINES: usize = 8;
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

struct Line {
    postmaster: i64,
    client: pgleash_connect::Line,
}

pub(crate) struct Watchdog {
    dsn: Secret,
    account: Option<Account>,
    lines: Mutex<Vec<Arc<Line>>>,
    /// Held while connecting, so that many timeouts at once open one line.
    dialling: tokio::sync::Mutex<()>,
    /// A postmaster that has a backend of ours and no line.
    expected: Mutex<Option<i64>>,
    wake: Notify,
}

impl Watchdog {
    pub(crate) fn new(dsn: Secret, account: Option<Account>) -> Self {
        let (lines, dialling, expected, wake) = Default::default();
        Self { dsn, account, lines, dialling, expected, wake }
    }

    /// For a DSN that now leads elsewhere. The old lines stay for as long as the old backends.
    pub(crate) fn renew(server: &Server) {
        let old = server.watchdog.load_full();
        server.watchdog.store(Arc::new(Self::new(server.dsn(), old.account.clone())));
        old.wake.notify_one();
    }

    pub(crate) fn leads_to(&self, dsn: &Secret) -> bool {
        self.dsn == *dsn
    }

    pub(crate) fn has_own_login(&self) -> bool {
        self.account.is_some()
    }

    /// `Ok(false)` means that the backend is gone already.
    pub(crate) async fn signal(
        &self,
        backend: &Identity,
        action: Action,
    ) -> Result<bool, UpstreamError> {
        if let Some(line) = self.line_to(backend.postmaster) {
            match within(LINE_PATIENCE, line.signal(backend, action)).await {
                Ok(found) => return Ok(found),
                // It may have broken, or be logged in as a role that the DSN no longer names.
                Err(_) => self.hang_up(&line),
            }
        }
        self.reach(backend.postmaster).await?.signal(backend, action).await
    }

    /// Has `stand_by` open a line to this postmaster before it is needed.
    pub(crate) fn expect(&self, postmaster: i64) {
        if self.line_to(postmaster).is_none() {
            *self.expected.lock() = Some(postmaster);
            self.wake.notify_one();
        }
    }

    /// Keeps a server's lines open and known to work.
    pub(crate) async fn stand_by(server: Arc<Server>) {
        let mut last_error = None;
        let _ = server.probed().await;
        loop {
            let watchdog = server.watchdog.load_full();
            watchdog.drop_dead_lines().await;
            if server.is_usable() {
                let error = within(CONNECT_LIMIT, watchdog.open_ahead()).await.err();
                if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                    let (database, server) = (&*server.database, &*server.name);
                    tracing::warn!(database, server, "the watchdog cannot connect: {error}");
                }
                last_error = error;
            }
            let _ = timeout(CHECK_INTERVAL, watchdog.wake.notified()).await;
        }
    }

    async fn drop_dead_lines(&self) {
        let lines = self.lines.lock().clone();
        for line in lines {
            if !matches!(timeout(CHECK_TIMEOUT, line.client.check_connection()).await, Ok(Ok(()))) {
                self.hang_up(&line);
            }
        }
    }

    async fn open_ahead(&self) -> Result<(), UpstreamError> {
        if self.lines.lock().is_empty() {
            self.dial().await?;
        }
        let Some(postmaster) = self.expected.lock().take() else { return Ok(()) };
        self.reach(postmaster).await.map(drop)
    }

    async fn reach(&self, postmaster: i64) -> Result<Arc<Line>, UpstreamError> {
        let _dialling = timeout(DIAL_PATIENCE, self.dialling.lock()).await;
        let mut failure = UpstreamError::protocol("the address now leads to another server");
        for _ in 0..ATTEMPTS {
            if self.line_to(postmaster).is_some() {
                break;
            }
            // One dead server behind a balancer says nothing of the others.
            failure = self.dial().await.err().unwrap_or(failure);
        }
        self.line_to(postmaster).ok_or(failure)
    }

    async fn dial(&self) -> Result<(), UpstreamError> {
        let dsn = Account::resolve(&self.dsn, self.account.as_ref())?;
        let client = dsn.line("pgleash watchdog").await?;
        let asked =
            async { Ok(client.query_typed_one(&format!("select {POSTMASTER}"), &[]).await?) };
        let postmaster = within(dsn.patience(), asked).await?.try_get(0)?;
        let mut lines = self.lines.lock();
        lines.retain(|line| line.postmaster != postmaster);
        lines.insert(0, Arc::new(Line { postmaster, client }));
        lines.truncate(MOST_LINES);
        Ok(())
    }

    fn line_to(&self, postmaster: i64) -> Option<Arc<Line>> {
        let lines = self.lines.lock();
        lines.iter().find(|line| line.postmaster == postmaster && !line.client.is_closed()).cloned()
    }

    fn hang_up(&self, line: &Arc<Line>) {
        self.lines.lock().retain(|other| !Arc::ptr_eq(other, line));
    }
}

impl Line {
    /// A role that may signal a backend need not be allowed to see when it started.
    async fn signal(&self, backend: &Identity, action: Action) -> Result<bool, UpstreamError> {
        let sql = format!(
            "select pg_catalog.pg_{action}_backend(pid) from pg_catalog.pg_stat_get_activity($1)
             where {POSTMASTER} = $2
               and coalesce((extract(epoch from backend_start) * 1000000)::int8 = $3, usesysid = $4 and datid = $5)"
        );
        let Identity { pid, postmaster, started, role, database } = backend;
        let parameters = [
            (pid as _, Type::INT4),
            (postmaster as _, Type::INT8),
            (started as _, Type::INT8),
            (role as _, Type::OID),
            (database as _, Type::OID),
        ];
        let row = self.client.query_typed_opt(&sql, &parameters).await?;
        Ok(row.map(|row| row.try_get(0)).transpose()?.unwrap_or(false))
    }
}
