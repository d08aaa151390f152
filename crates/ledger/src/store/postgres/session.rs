//! A connection on a thread of its own, so that any thread can wait for it, for a bounded time.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pgleash_connect::Dsn;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_postgres::Client;

use crate::store::{Fault, PATIENCE};

/// For the server's own timeout to speak first.
const MARGIN: Duration = Duration::from_millis(500);

/// Dropping it closes the connection, whatever that is doing.
pub(super) struct Session {
    client: Arc<Client>,
    thread: Thread,
}

/// A runtime that can be dropped within another.
struct Thread {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Session {
    pub fn open(dsn: Dsn) -> Result<Self, Fault> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("state store")
            .enable_all()
            .build()?;
        let thread = Thread { handle: runtime.handle().clone(), runtime: Some(runtime) };
        let client = thread.wait_for(async move { Ok(dsn.client("pgleash state").await?) })?;
        Ok(Self { client: client.into(), thread })
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    pub fn call<T, F>(&self, work: impl FnOnce(Arc<Client>) -> F) -> Result<T, Fault>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Fault>> + Send + 'static,
    {
        self.thread.wait_for(work(self.client.clone()))
    }
}

impl Thread {
    fn wait_for<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Fault>> + Send + 'static,
    ) -> Result<T, Fault> {
        let (report, outcome) = mpsc::channel();
        self.handle.spawn(async move { report.send(work.await).ok() });
        outcome.recv_timeout(PATIENCE + MARGIN).map_err(|error| {
            Fault::Postgres(match error {
                RecvTimeoutError::Timeout => {
                    format!("it did not answer within {} s", PATIENCE.as_secs())
                }
                RecvTimeoutError::Disconnected => error.to_string(),
            })
        })?
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
