//! The threads that all lake work runs on, apart from those that serve clients.

use std::sync::{Arc, LazyLock, OnceLock};
use std::thread::available_parallelism;

use datafusion::common::runtime::SpawnedTask;
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, once, unfold};
use pgleash_query::lake::{Fault, Row};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;

/// On files. With a policy's `max_memory`, this bounds the memory of all.
pub(crate) const QUERIES_AT_ONCE: usize = 8;
/// Planning recurses over expressions.
const STACK_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Workers(OnceLock<Result<Runtime, Fault>>);

/// Takes a query's rows, no faster than they are read.
pub(crate) type Outlet = mpsc::Sender<Vec<Row>>;

impl Workers {
    /// Dropping the task stops it.
    fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<SpawnedTask<T>, Fault> {
        let runtime = self.0.get_or_init(|| {
            let mut builder = Builder::new_multi_thread();
            builder.thread_name("lake").thread_stack_size(STACK_BYTES).on_thread_start(give_way);
            // Planning does not yield, and must leave threads for all else.
            builder.worker_threads(cores() + QUERIES_AT_ONCE);
            builder.enable_all().build().map_err(|error| Fault::Unavailable(error.to_string()))
        });
        let _inside = runtime.as_ref().map_err(Clone::clone)?.enter();
        Ok(SpawnedTask::spawn(work))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Fault>> + Send + 'static,
    ) -> Result<T, Fault> {
        self.spawn(work)?.await.map_err(broke)?
    }

    /// Nothing starts until the stream is polled.
    pub fn stream<F: Future<Output = Result<(), Fault>> + Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(Outlet) -> F + Send + 'static,
    ) -> BoxStream<'static, Result<Vec<Row>, Fault>> {
        let start = async move {
            let (outlet, rows) = mpsc::channel(1);
            unfold(Some((rows, self.spawn(work(outlet)))), async |state| {
                let (mut rows, task) = state?;
                if let Some(batch) = rows.recv().await {
                    return Some((Ok(batch), Some((rows, task))));
                }
                let ended = async { task?.await.map_err(broke)? };
                ended.await.err().map(|fault| (Err(fault), None))
            })
        };
        once(start).flatten().boxed()
    }
}

/// A runtime cannot wait for its threads from inside another.
impl Drop for Workers {
    fn drop(&mut self) {
        self.0.take().into_iter().flatten().for_each(Runtime::shutdown_background);
    }
}

pub(crate) fn cores() -> usize {
    // Asking reads several files.
    static CORES: LazyLock<usize> =
        LazyLock::new(|| available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Only on Linux is a priority a thread's own.
fn give_way() {
    if cfg!(target_os = "linux") {
        rustix::process::nice(10).ok();
    }
}

fn broke(error: tokio::task::JoinError) -> Fault {
    Fault::Query { code: "XX000", message: format!("the lake's engine failed: {error}") }
}
