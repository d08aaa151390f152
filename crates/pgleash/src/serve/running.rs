//! What signals and the console's commands do to the running process.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use pgleash_engine::{Engine, Failure, Operator, Shutdown};
use tokio::sync::mpsc;

use super::doors::Accepting;
use super::reload::{Change, Changes};
use super::signals::{Signal, Signals};
use super::systemd;

pub(super) struct Running {
    engine: Arc<Engine>,
    changes: Changes,
    signals: Signals,
    shutdowns: mpsc::UnboundedReceiver<Shutdown>,
    /// Signals mean what they mean to PgBouncer.
    is_lane: bool,
    /// Ends when the process may exit.
    stopping: Option<BoxFuture<'static, ()>>,
}

enum Stop {
    Drain,
    In(Shutdown),
}

struct Console {
    changes: Changes,
    shutdowns: mpsc::UnboundedSender<Shutdown>,
}

impl Operator for Console {
    fn reload(&self) -> BoxFuture<'_, Result<(), String>> {
        self.changes.ask(Change::Reload).boxed()
    }

    fn set<'a>(&'a self, key: &'a str, value: &'a str) -> BoxFuture<'a, Result<(), String>> {
        self.changes.ask(Change::Set { key: key.to_owned(), value: value.to_owned() }).boxed()
    }

    fn shutdown(&self, mode: Shutdown) {
        self.shutdowns.send(mode).ok();
    }
}

impl Running {
    pub(super) fn new(
        engine: Arc<Engine>,
        changes: Changes,
        signals: Signals,
        is_lane: bool,
    ) -> Self {
        let (sender, shutdowns) = mpsc::unbounded_channel();
        engine.appoint(Arc::new(Console { changes: changes.clone(), shutdowns: sender }));
        Self { engine, changes, signals, shutdowns, is_lane, stopping: None }
    }

    pub(super) async fn until_stopped(
        mut self,
        mut accepting: Accepting,
        http: &pgleash_http::Door,
    ) {
        loop {
            let stop = tokio::select! {
                signal = self.signals.next() => self.on_signal(signal),
                Some(mode) = self.shutdowns.recv() => Some(Stop::In(mode)),
                Some(()) = OptionFuture::from(self.stopping.as_mut()) => break,
            };
            let Some(stop) = stop else { continue };
            systemd::stopping();
            let engine = Arc::clone(&self.engine);
            self.stopping = Some(match stop {
                Stop::In(Shutdown::Immediate) if self.stopping.is_some() => return,
                Stop::In(mode) => {
                    // The Unix socket stays open for the console.
                    accepting.tcp.shutdown().await;
                    async move { engine.shutdown_in(mode).await }.boxed()
                }
                // A cancel request comes on a new connection, so the listeners stay.
                Stop::Drain => drain(engine, http.clone()).boxed(),
            });
        }
        tracing::info!("stopped");
    }

    fn on_signal(&self, signal: Signal) -> Option<Stop> {
        match signal {
            Signal::Hangup => self.reload(),
            Signal::User1 => self.pause(),
            Signal::User2 => self.resume(),
            _ if self.is_lane => return Some(Stop::In(self.stop_lane(signal))),
            _ if self.stopping.is_some() => {
                tracing::warn!(signal = signal.name(), "stopped without waiting for statements");
                return Some(Stop::In(Shutdown::Immediate));
            }
            _ => {
                tracing::info!(signal = signal.name(), "draining");
                return Some(Stop::Drain);
            }
        }
        None
    }

    fn stop_lane(&self, signal: Signal) -> Shutdown {
        let (mode, effect) = match signal {
            Signal::Quit => (Shutdown::Immediate, ", fast exit"),
            _ if self.stopping.is_some() => {
                (Shutdown::Immediate, " while shutting down, fast exit")
            }
            Signal::Interrupt => {
                (Shutdown::WaitForServers, ", shutting down once no backend is in use")
            }
            _ => (Shutdown::WaitForClients, ", shutting down once all clients have left"),
        };
        tracing::info!("got {}{effect}", signal.name());
        self.engine.record_signal(signal.name(), Ok(()));
        mode
    }

    fn reload(&self) {
        tracing::info!("got SIGHUP, re-reading config");
        let (engine, outcome) = (Arc::clone(&self.engine), self.changes.ask(Change::Reload));
        tokio::spawn(async move {
            engine.record_signal("SIGHUP", outcome.await.as_ref().map_err(String::as_str).copied());
        });
    }

    fn pause(&self) {
        // The pause begins at the first poll; the rest of the future only waits for backends.
        let outcome = self.engine.pause(None).now_or_never().unwrap_or(Ok(()));
        self.report("SIGUSR1", "pausing all activity", outcome);
    }

    fn resume(&self) {
        match self.stopping {
            Some(_) => tracing::info!("got SIGUSR2 while shutting down, ignoring"),
            None => self.report("SIGUSR2", "continuing from PAUSE", self.engine.resume(None)),
        }
    }

    fn report(&self, signal: &str, effect: &str, outcome: Result<(), Failure>) {
        let outcome = outcome.as_ref().map_err(Failure::message).copied();
        match outcome {
            Ok(()) => tracing::info!("got {signal}, {effect}"),
            Err(reason) => tracing::info!("got {signal}, but {reason}"),
        }
        self.engine.record_signal(signal, outcome);
    }
}

async fn drain(engine: Arc<Engine>, http: pgleash_http::Door) {
    http.drain();
    let answered = http.close(engine.drain().await);
    tokio::join!(answered, engine.abandoned_work_stopped());
}
