//! One recurring job on the state store, with a connection of its own.

use std::sync::Arc;
use std::time::Duration;

use pgleash_ledger::store::{Store, StoreError};
use pgleash_policy::Config;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use crate::Engine;

type Work = fn(&Engine, &mut Store) -> Result<(), StoreError>;

pub(super) struct Errand {
    work: Work,
    store: Arc<tokio::sync::Mutex<Store>>,
    last: parking_lot::Mutex<LastRun>,
}

struct LastRun {
    began: Instant,
    /// So that a lasting fault is logged once.
    fault: Option<String>,
    /// When the last one that worked began.
    succeeded: Instant,
    /// When the first began of those that have failed since.
    failed: Option<Instant>,
}

impl Errand {
    pub fn open(config: &Config, work: Work) -> Result<Arc<Self>, StoreError> {
        let (store, now) = (Arc::new(Store::open(config)?.into()), Instant::now());
        let last = LastRun { began: now, fault: None, succeeded: now, failed: None }.into();
        Ok(Arc::new(Self { work, store, last }))
    }

    pub fn fault(&self) -> Option<String> {
        self.last.lock().fault.clone()
    }

    /// Of what it has last learnt.
    pub fn age(&self) -> Duration {
        self.last.lock().succeeded.elapsed()
    }

    /// For how long it has been failing.
    pub fn outage(&self) -> Duration {
        self.last.lock().failed.map(|since| since.elapsed()).unwrap_or_default()
    }

    /// All who wait share the next run, which goes on though they give up.
    pub async fn run(self: &Arc<Self>, engine: &Arc<Engine>) -> Result<(), String> {
        let (asked, errand, engine) = (Instant::now(), self.clone(), engine.clone());
        let mut store = self.store.clone().lock_owned().await;
        if self.last.lock().began <= asked {
            let run = spawn_blocking(move || {
                let began = Instant::now();
                errand.conclude(began, (errand.work)(&engine, &mut store));
            });
            run.await.map_err(|error| error.to_string())?;
        }
        self.fault().map_or(Ok(()), Err)
    }

    fn conclude(&self, began: Instant, outcome: Result<(), StoreError>) {
        let fault = outcome.err().map(|error| error.to_string());
        let earlier = self.last.lock().note(began, fault.clone());
        match fault {
            _ if fault == earlier => {}
            Some(fault) => tracing::error!("{fault}"),
            None => tracing::info!("the state store works again"),
        }
    }
}

impl LastRun {
    /// Gives the fault of the run before.
    fn note(&mut self, began: Instant, fault: Option<String>) -> Option<String> {
        self.began = began;
        match fault {
            Some(_) => _ = self.failed.get_or_insert(began),
            None => (self.succeeded, self.failed) = (began, None),
        }
        std::mem::replace(&mut self.fault, fault)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_begins_with_its_first_failure_however_long_the_errand_has_rested() {
        let start = Instant::now();
        let at = |hours| start + Duration::from_hours(hours);
        let mut last = LastRun { began: start, fault: None, succeeded: start, failed: None };
        last.note(at(1), Some("down".into()));
        last.note(at(2), Some("still down".into()));
        assert_eq!((last.succeeded, last.failed), (start, Some(at(1))));
        last.note(at(3), None);
        assert_eq!((last.succeeded, last.failed), (at(3), None));
    }
}
