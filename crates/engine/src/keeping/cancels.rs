//! Carries a cancel that has landed on the wrong proxy of a fleet to the right one, by way of the
//! state store, so that proxies need not know or reach each other.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pgleash_ledger::store::{CANCEL_LIFE, Store, StoreError};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::{Errand, every};
use crate::Engine;

const PERIOD: Duration = Duration::from_millis(100);
/// Of those that are on their way from one proxy. More are dropped.
const MOST: usize = 1000;

/// Carries out a cancel and returns true, if its target is here.
type Taker = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

pub(super) struct Cancels {
    errand: Arc<Errand>,
    takers: Mutex<Vec<Taker>>,
    /// By target.
    outgoing: Mutex<HashMap<Vec<u8>, Outgoing>>,
}

struct Outgoing {
    since: Instant,
    is_posted: bool,
    /// Dropped once it is taken or void.
    _sender: oneshot::Sender<Infallible>,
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
    pub fn pass_on_cancel(&self, target: Vec<u8>) -> impl Future<Output = ()> + use<> {
        let (_sender, over) = oneshot::channel();
        if let Some(cancels) = &self.keeping.cancels {
            let mut outgoing = cancels.outgoing.lock();
            outgoing.retain(|_, it| it.since.elapsed() < CANCEL_LIFE);
            if outgoing.len() < MOST {
                outgoing
                    .insert(target, Outgoing { since: Instant::now(), is_posted: false, _sender });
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
        let is_live = it.since.elapsed() < CANCEL_LIFE;
        if is_live && !std::mem::replace(&mut it.is_posted, true) {
            fresh.push(target.clone());
        }
        is_live
    });
    store.post_cancels(&fresh)?;

    let mut waiting = store.cancels()?;
    waiting.sort_unstable();
    waiting.dedup();
    outgoing.lock().retain(|target, it| !it.is_posted || waiting.binary_search(target).is_ok());
    // What is passed on from here was not here, and would now be a later call of the same name.
    waiting.retain(|target| {
        let is_own = outgoing.lock().contains_key(target);
        !is_own && takers.lock().iter().any(|take| take(target))
    });
    store.remove_cancels(&waiting)
}
