//! The calls under way, for `notifications/cancelled`, which arrives on another connection.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use pgleash_engine::Engine;
use tokio::sync::oneshot;

/// Starts the target of a cancel that is passed on, and is followed by its key.
const DOOR: &[u8] = b"mcp:";

#[derive(Default)]
pub(crate) struct Cancellable {
    next_ticket: AtomicU64,
    /// By key and ticket. Dropping a sender cancels its call.
    calls: Mutex<BTreeMap<(u64, u64), oneshot::Sender<Infallible>>>,
}

struct Listed<'a>(&'a Cancellable, (u64, u64));

impl Cancellable {
    /// The same on each proxy of a fleet.
    pub fn key(name: impl Hash) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(name)
    }

    /// `None` if it was cancelled.
    pub async fn run<T>(&self, key: u64, call: impl Future<Output = T>) -> Option<T> {
        let (sender, cancelled) = oneshot::channel();
        let listed = Listed(self, (key, self.next_ticket.fetch_add(1, Relaxed)));
        self.calls.lock().insert(listed.1, sender);
        tokio::select! {
            biased;
            done = call => Some(done),
            _ = cancelled => None,
        }
    }

    /// Only that of a session is passed on: without one, another client may use the id at any time.
    pub fn cancel(&self, key: u64, agent_in_session: Option<&str>, engine: &Engine) {
        if !self.cancel_here(key)
            && let Some(agent) = agent_in_session
        {
            // A session uses no id twice, so its client need not be held back.
            drop(engine.pass_on_cancel([DOOR, &key.to_be_bytes()].concat(), agent));
        }
    }

    /// For a cancel that another proxy has passed on.
    pub fn take(&self, target: &[u8]) -> bool {
        let key = target.strip_prefix(DOOR).and_then(|key| key.try_into().ok());
        key.is_some_and(|key| self.cancel_here(u64::from_be_bytes(key)))
    }

    /// Returns whether the key fits any call. If it fits several, none is stopped, since that might be the wrong one.
    fn cancel_here(&self, key: u64) -> bool {
        let mut calls = self.calls.lock();
        let mut fitting = calls.range((key, 0)..=(key, u64::MAX)).map(|(entry, _)| *entry);
        let (first, second) = (fitting.next(), fitting.next());
        if let (Some(entry), None) = (first, second) {
            calls.remove(&entry);
        }
        first.is_some()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.calls.lock().remove(&self.1);
    }
}
