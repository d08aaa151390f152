//! Carries a cancel that has landed on the wrong proxy of a fleet to the right one, by way of the
//! state store, so that proxies need not know or reach each other.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pgleash_ledger::store::{Store, StoreError};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::{Errand, every};
use crate::Engine;

const PERIOD: Duration = Duration::from_millis(100);
/// A cancel that nobody has taken by then is void, so that it cannot hit a later statement.
const CANCEL_LIFE: Duration = Duration::from_secs(2);
/// Of those that are on their way from one proxy: in all, and for one sender. More are dropped.
const MOST: (usize, usize) = (4096, 64);

/// Carries out a cancel and returns true, if its target is here.
type Taker = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

pub(super) struct Cancels {
    errand: Arc<Errand>,
    takers: Mutex<Vec<Taker>>,
    /// By target.
    outgoing: Mutex<HashMap<Vec<u8>, Outgoing>>,
}

struct Outgoing {
    sender: u64,
    since: Instant,
    is_posted: bool,
    /// Dropped once it is taken or void.
    _pending: oneshot::Sender<Infallible>,
}

impl Cancels {
    pub fn new(errand: Arc<Errand>) -> Self {
        Self { errand, takers: Mutex::default(), outgoing: Mutex::default() }
    }

    pub fn spawn(engine: &Arc<Engine>) {
        if engine.keeping.cancels.is_some() {
            every(PERIOD, engine, |engine| async move {
                if let Some(cancels) = &engine.keeping.cancels {
                    cancels.errand.run(&engine).await.ok();
                }
            });
        }
    }
}

impl Engine {
    /// Has `taker` offered each cancel that another proxy passes on.
    pub fn take_cancels(&self, taker: impl Fn(&[u8]) -> bool + Send + Sync + 'static) {
        if let Some(cancels) = &self.keeping.cancels {
            cancels.takers.lock().push(Box::new(taker));
        }
    }

    /// Sends it on at once. What is returned ends when another proxy has carried it out, or none
    /// will: a driver holds back its next statement until then, as it does for Postgres.
    pub fn pass_on_cancel<S: Hash>(
        &self,
        target: Vec<u8>,
        sender: S,
    ) -> impl Future<Output = ()> + use<S> {
        let (_pending, over) = oneshot::channel();
        if let Some(cancels) = &self.keeping.cancels {
            let mut outgoing = cancels.outgoing.lock();
            outgoing.retain(|_, it| it.since.elapsed() < CANCEL_LIFE);
            let sender = outgoing.hasher().hash_one(sender);
            let own = outgoing.values().filter(|it| it.sender == sender).count();
            if outgoing.len() < MOST.0 && own < MOST.1 {
                outgoing.insert(
                    target,
                    Outgoing { sender, since: Instant::now(), is_posted: false, _pending },
                );
            }
        }
        async { _ = timeout(CANCEL_LIFE + PERIOD, over).await }
    }
}

pub(super) fn exchange(engine: &Engine, store: &mut Store) -> Result<(), StoreError> {
    let Some(Cancels { takers, outgoing, .. }) = &engine.keeping.cancels else { return Ok(()) };
    store.resume()?;
    let mut fresh = Vec::new();
    outgoing.lock().retain(|target, it| {
        let life = CANCEL_LIFE.saturating_sub(it.since.elapsed());
        if !life.is_zero() && !std::mem::replace(&mut it.is_posted, true) {
            fresh.push((target.clone(), life));
        }
        !life.is_zero()
    });
    store.post_cancels(&fresh)?;

    let asked = Instant::now();
    let waiting = HashMap::<_, _>::from_iter(store.cancels()?);
    outgoing.lock().retain(|target, it| !it.is_posted || waiting.contains_key(target));
    let is_taken = |(target, life): &(Vec<u8>, Duration)| {
        // What is passed on from here was not here, and would now be a later call of the same name.
        let is_own = outgoing.lock().contains_key(target);
        !is_own && asked.elapsed() < *life && takers.lock().iter().any(|take| take(target))
    };
    store.remove_cancels(&Vec::from_iter(waiting.into_iter().filter(is_taken).map(|it| it.0)))
}
