//! What an operator can do to the running proxy, by the console or by a signal.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use pgleash_ledger::{AuditLog, Event, Outcome, Record};

use crate::directory::Directory;
use crate::interrupt::Request;
use crate::status::Activity;
use crate::{Actor, BackendState, Engine, Failure};

/// Long enough for the watchdog to cancel, and then to terminate, what closed sessions leave running.
pub(crate) const LAST_CALL: Duration = Duration::from_secs(2);

/// The acts that reach past the engine, to the process's files and listeners.
pub trait Operator: Send + Sync {
    fn reload(&self) -> BoxFuture<'_, Result<(), String>>;
    fn set<'a>(&'a self, key: &'a str, value: &'a str) -> BoxFuture<'a, Result<(), String>>;
    /// Closes the listeners, awaits [`Engine::shutdown_in`] and ends the process.
    fn shutdown(&self, mode: Shutdown);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    /// Until every client has left by itself.
    WaitForClients,
    /// Until every backend is given back. A client that asks for one is closed.
    WaitForServers,
    Immediate,
}

/// A log that cannot be written does not stop the act, which may be the repair.
/// False if there is no record.
pub(crate) fn record_or_warn(audit: Option<&AuditLog>, record: &Record) -> bool {
    let is_recorded = audit.is_some_and(|audit| audit.record(record).is_ok());
    if !is_recorded {
        tracing::error!(
            act = record.sql,
            by = record.agent,
            "an operator's act has no audit record"
        );
    }
    is_recorded
}

impl Engine {
    pub fn appoint(&self, operator: Arc<dyn Operator>) {
        self.operator.get_or_init(|| operator);
    }

    /// Has the operator read the config's files again.
    pub async fn reread(&self) -> Result<(), Failure> {
        // The cause may quote a line of a file, so only the log has it.
        let failed =
            |_| Failure::postgres("F0000", "RELOAD failed, see logs for additional details");
        self.operator()?.reload().await.map_err(failed)
    }

    pub async fn set(&self, key: &str, value: &str) -> Result<(), Failure> {
        let failed = |cause| Failure::console(format!("SET failed: {cause}"));
        self.operator()?.set(key, value).await.map_err(failed)
    }

    pub fn order_shutdown(&self, mode: Shutdown) -> Result<(), Failure> {
        let operator = self.operator()?;
        self.begin_shutdown(mode);
        operator.shutdown(mode);
        Ok(())
    }

    fn operator(&self) -> Result<&Arc<dyn Operator>, Failure> {
        self.operator.get().ok_or_else(|| Failure::console("the proxy is still starting"))
    }

    /// For what has no record of its own, such as a login to the console or an export.
    pub fn record_operator(&self, actor: Actor, event: Event, what: &str) {
        record_or_warn(Some(&self.audit), &Record { event, sql: what, ..actor.record() });
    }

    pub fn record_signal(&self, signal: &str, outcome: Result<(), &str>) {
        self.record_act(&Record {
            outcome: outcome.map_or(Outcome::Error, |()| Outcome::Ok),
            message: outcome.err(),
            door: "signal",
            sql: signal,
            ..Record::default()
        });
    }

    pub(crate) fn record_act(&self, record: &Record) {
        record_or_warn(Some(&self.audit), &Record { event: Event::Operator, ..*record });
    }

    /// Returns when the process may end.
    pub async fn shutdown_in(&self, mode: Shutdown) {
        self.begin_shutdown(mode);
        match mode {
            Shutdown::WaitForClients => self.until(|directory| directory.clients.is_empty()).await,
            Shutdown::WaitForServers => self.until(Directory::turn_away_waiters).await,
            Shutdown::Immediate => {}
        }
        self.directory.lock().clients.values().for_each(|it| it.interrupt.raise(Request::Close));
        self.directory.lock().consoles.values().for_each(|it| it.interrupt.raise(Request::Drain));
        let gone =
            self.until(|directory| directory.clients.is_empty() && directory.consoles.is_empty());
        // Their last words and records are worth a short wait, and no more.
        tokio::time::timeout(LAST_CALL, gone).await.ok();
    }

    /// A query whose client has left is stopped in the background, which the process must outlast.
    pub async fn abandoned_work_stopped(&self) {
        let is_at_rest = |directory: &Directory| {
            let databases = directory.census().databases;
            databases.iter().flat_map(|it| &it.backends).all(|it| it.state != BackendState::Active)
        };
        tokio::time::timeout(LAST_CALL, self.until(is_at_rest)).await.ok();
    }

    fn begin_shutdown(&self, mode: Shutdown) {
        let mut directory = self.directory.lock();
        directory.is_closing = true;
        directory.is_paused |= mode == Shutdown::WaitForServers;
        directory.apply_pauses();
    }
}

impl Directory {
    /// True once no client holds a backend.
    fn turn_away_waiters(&self) -> bool {
        let mut is_free = true;
        for client in self.clients.values() {
            match client.status.activity() {
                Activity::Waiting(_) => {
                    client.interrupt.dismiss(Request::Close, Failure::shutting_down())
                }
                Activity::Linked(_) => is_free = false,
                Activity::Idle => {}
            }
        }
        is_free
    }
}
