//! A full server that has refused the monitor or the catalog's keeper. Without those the snapshot lapses
//! and no statement runs, so the pools give way to them.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::UpstreamError;

/// Longer than the pause between two of their attempts.
const MEMORY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Crowding(Mutex<Option<Refusal>>);

struct Refusal {
    error: UpstreamError,
    at: Instant,
    /// A pool has given up a backend since.
    is_heeded: bool,
}

impl Crowding {
    /// Of each attempt to open a connection of our own.
    pub(crate) fn note(&self, failure: Option<&UpstreamError>) {
        let error = failure.filter(|error| error.is_server_full()).cloned();
        *self.0.lock() = error.map(|error| Refusal { error, at: Instant::now(), is_heeded: false });
    }

    /// While there is one, a pool opens nothing. With whether this pool must give up a backend.
    pub(crate) fn refusal(&self, has_backend: bool) -> Option<(UpstreamError, bool)> {
        let mut refusal = self.0.lock();
        let refusal = refusal.as_mut().filter(|refusal| refusal.at.elapsed() < MEMORY)?;
        let must_yield = has_backend && !std::mem::replace(&mut refusal.is_heeded, true);
        Some((refusal.error.clone(), must_yield))
    }
}
