//! Keeps the work on one client's large texts from holding up the other clients.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

/// A single pass over more than this takes as long as a whole point read.
pub(crate) const BULK_BYTES: usize = 64 << 10;

/// Parsing a megabyte can take a second and hundreds of megabytes, so only a few threads do it, and
/// they give way to all else.
static PARSERS: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let mut builder = Builder::new_current_thread();
    builder.thread_name("pgleash-parser").max_blocking_threads(cores.max(2));
    // Elsewhere a priority is that of the whole process.
    #[cfg(target_os = "linux")]
    builder.on_thread_start(|| _ = rustix::process::nice(10));
    builder.build().ok()
});

/// Runs `parse`, for a text of this size, off the I/O threads. `None` if it has panicked.
pub(crate) async fn elsewhere<T: Send + 'static>(
    bytes: usize,
    parse: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let parsing = match (bytes > BULK_BYTES).then(|| PARSERS.as_ref()).flatten() {
        Some(parsers) => parsers.spawn_blocking(parse),
        None => tokio::task::spawn_blocking(parse),
    };
    parsing.await.ok()
}

/// For a pass over borrowed bytes: if they are many, another thread serves this one's clients meanwhile.
pub(crate) fn in_place<T>(bytes: usize, pass: impl FnOnce() -> T) -> T {
    let has_workers = || Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
    if bytes > BULK_BYTES && has_workers() { tokio::task::block_in_place(pass) } else { pass() }
}
