//! The server's process behind a connection, and the signals on their way to it.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use futures_util::future::{join_all, maybe_done};
use pgleash_connect::Dsn;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::error::{UpstreamError, within};
use crate::server::Server;
use crate::watchdog::Watchdog;

/// How long the watchdog has before a CancelRequest goes out as well.
const PATIENCE: Duration = Duration::from_millis(100);
/// A balancer may send each to any of its servers; the wrong ones ignore it.
const CANCEL_REQUESTS: usize = 4;

/// Times are in microseconds since 1970.
pub(crate) struct Identity {
    pub pid: i32,
    pub postmaster: i64,
    pub started: Option<i64>,
    pub role: u32,
    pub database: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Cancel,
    Terminate,
}

impl Action {
    /// A client waits for a cancel. Only a pool slot waits for the last resort.
    fn deadline(self) -> Duration {
        Duration::from_secs(match self {
            Self::Cancel => 1,
            Self::Terminate => 5,
        })
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancel => "cancel",
            Self::Terminate => "terminate",
        })
    }
}

pub(crate) struct Process {
    pub server: Arc<Server>,
    /// As it was at login; the file may have been rewritten since.
    dsn: Dsn,
    /// `None` for an observing backend, which is signalled by CancelRequest alone.
    watch: Option<(Arc<Watchdog>, Identity)>,
    key: (i32, i32),
    in_flight: AtomicU32,
    landed: Notify,
    /// A signal may yet arrive at any time.
    condemned: AtomicBool,
}

impl Process {
    pub(crate) fn new(
        server: Arc<Server>,
        dsn: Dsn,
        watch: Option<(Arc<Watchdog>, Identity)>,
        key: (i32, i32),
    ) -> Self {
        let (in_flight, landed, condemned) = Default::default();
        let process = Self { server, dsn, watch, key, in_flight, landed, condemned };
        if let Some((watchdog, identity)) =
            process.watch.as_ref().filter(|_| !process.is_behind_pooler())
        {
            watchdog.expect(identity.postmaster);
        }
        process
    }

    pub(crate) fn pid(&self) -> i32 {
        self.key.0
    }

    pub(crate) fn is_enforcing(&self) -> bool {
        self.watch.is_some()
    }

    /// A pooler makes up its own key, and by now our pid may be serving someone else.
    pub(crate) fn is_behind_pooler(&self) -> bool {
        self.watch.as_ref().is_some_and(|(_, identity)| self.key.0 != identity.pid)
    }

    pub(crate) fn is_condemned(&self) -> bool {
        self.condemned.load(SeqCst)
    }

    pub(crate) fn has_signal_in_flight(&self) -> bool {
        self.in_flight.load(SeqCst) > 0
    }

    pub(crate) async fn signals_landed(&self) {
        loop {
            let landed = self.landed.notified();
            if !self.has_signal_in_flight() {
                return;
            }
            landed.await;
        }
    }

    pub(crate) fn signal(self: &Arc<Self>, action: Action) -> Signal {
        self.in_flight.fetch_add(1, SeqCst);
        let process = self.clone();
        Signal(Some(tokio::spawn(async move {
            let is_delivered = process.deliver(action).await;
            process.server.register.count_signal(action, is_delivered);
            process.in_flight.fetch_sub(1, SeqCst);
            process.landed.notify_waiters();
        })))
    }

    /// False if it may have had no effect on a backend that is still there.
    async fn deliver(&self, action: Action) -> bool {
        let (database, server, pid) = (&*self.server.database, &*self.server.name, self.pid());
        let Some((watchdog, identity)) = &self.watch else {
            let is_sent = self.request_cancel(1).await;
            if !is_sent {
                tracing::warn!(database, server, pid, "cannot send a cancel request");
            }
            return is_sent;
        };
        if self.is_behind_pooler() {
            let cancel_request_sent = self.request_cancel(1).await;
            tracing::info!(
                database,
                server,
                cancel_request_sent,
                "watchdog: {action} through a pooler"
            );
            return cancel_request_sent;
        }
        let by_watchdog = within(action.deadline(), watchdog.signal(identity, action));
        let mut by_watchdog = pin!(maybe_done(by_watchdog));
        let _ = timeout(PATIENCE, &mut by_watchdog).await;
        let mut cancel_request_sent = false;
        if !matches!(by_watchdog.as_mut().output_mut(), Some(Ok(_))) {
            (cancel_request_sent, ()) =
                tokio::join!(self.request_cancel(CANCEL_REQUESTS), &mut by_watchdog);
        }
        let outcome = by_watchdog.take_output().unwrap_or(Err(UpstreamError::TimedOut));
        match &outcome {
            Ok(found) => tracing::info!(
                database,
                server,
                pid,
                found,
                cancel_request_sent,
                "watchdog: {action}"
            ),
            Err(error) => {
                tracing::warn!(
                    database,
                    server,
                    pid,
                    cancel_request_sent,
                    "watchdog: cannot {action}: {error}"
                );
            }
        }
        outcome.is_ok() || cancel_request_sent && matches!(action, Action::Cancel)
    }

    /// Nothing tells when a CancelRequest has reached its backend, so that is never used again.
    async fn request_cancel(&self, copies: usize) -> bool {
        self.condemned.store(true, SeqCst);
        let requests =
            (0..copies).map(|_| within(Action::Cancel.deadline(), self.send_cancel_request()));
        join_all(requests).await.iter().any(Result::is_ok)
    }

    async fn send_cancel_request(&self) -> Result<(), UpstreamError> {
        let mut request = BytesMut::new();
        frontend::cancel_request(self.key.0, self.key.1, &mut request);
        let mut stream = self.dsn.open().await?;
        stream.write_all(&request).await?;
        stream.flush().await?;
        // PgBouncer drops a request whose sender leaves before it is passed on.
        let _ = stream.read(&mut [0]).await;
        Ok(())
    }
}

/// Ready once a cancel can no longer hit a later statement, or its backend will not be pooled again.
/// Dropping it does not stop the cancel.
pub struct Signal(Option<JoinHandle<()>>);

impl Future for Signal {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(task) = &mut self.0 {
            let _ = ready!(task.poll_unpin(cx));
            self.0 = None;
        }
        Poll::Ready(())
    }
}
