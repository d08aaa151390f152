//! Keeps the directory and the state store in step: revocations, new credentials and reviews
//! come in, and spending goes out.

mod cancels;
mod errand;
mod settlement;
mod shared;

use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use pgleash_ledger::store::{Changes, Continuity, Store, StoreError};
use pgleash_policy::Config;
use tokio::time::{sleep, timeout};

use crate::Engine;
use cancels::Cancels;
use errand::Errand;
pub(crate) use shared::SharedStore;

/// Well within the second that a revocation may take. It also bounds what `kill -9` gives back of a budget.
const PERIOD: Duration = Duration::from_millis(200);
/// How long a client waits for news from a store that has not yet been seen to fail.
const CLIENTS_PATIENCE: Duration = Duration::from_secs(2);

const REPLACED: &str = "the state store is no longer the one that this proxy has been using";

/// Each has a connection of its own, so that a slow write holds up no revocation.
pub(crate) struct Keeping {
    roster: Arc<Errand>,
    spending: Arc<Errand>,
    reviews: Arc<Errand>,
    /// For what is written to the review queue.
    pub queue: SharedStore,
    /// Only a fleet has them.
    cancels: Option<Cancels>,
    /// When the last settlement began, unless it failed.
    settled: Mutex<Option<Timestamp>>,
}

impl Keeping {
    pub fn open(config: &Config) -> Result<Self, StoreError> {
        let cancels = config.state_store.as_ref().map(|_| Errand::open(config, cancels::exchange));
        Ok(Self {
            roster: Errand::open(config, read_roster)?,
            spending: Errand::open(config, settlement::settle)?,
            reviews: Errand::open(config, |engine, store| engine.library.follow(store))?,
            queue: SharedStore::open(config)?,
            cancels: cancels.transpose()?.map(Cancels::new),
            settled: Mutex::default(),
        })
    }

    /// Nobody is let in before the revocations are known.
    pub async fn read_all(engine: &Arc<Engine>) -> Result<(), String> {
        engine.keeping.roster.run(engine).await?;
        engine.keeping.reviews.run(engine).await
    }

    pub fn spawn(engine: &Arc<Engine>) {
        every(PERIOD, engine, |engine| async move { _ = engine.keeping.roster.run(&engine).await });
        every(
            PERIOD,
            engine,
            |engine| async move { _ = engine.keeping.reviews.run(&engine).await },
        );
        every(PERIOD, engine, |engine| async move { engine.store_sightings().await });
        every(PERIOD, engine, |engine| async move {
            let has_budgets = engine.config().policies.values().any(|it| it.budget.is_some());
            if has_budgets || engine.keeping.spending.fault().is_some() {
                engine.settle_budgets().await;
            }
        });
        // By itself, since it must go on while the store hangs.
        every(PERIOD, engine, |engine| async move {
            let mut directory = engine.directory.lock();
            directory.expel_expired(Timestamp::now());
            let Keeping { roster, spending, .. } = &engine.keeping;
            // One that can be read and not written holds nobody to a budget.
            directory.doubt_store(roster.age().max(spending.outage()));
        });
        Cancels::spawn(engine);
    }
}

pub(crate) fn every<F: Future<Output = ()> + Send + 'static>(
    period: Duration,
    engine: &Arc<Engine>,
    round: fn(Arc<Engine>) -> F,
) {
    let engine: Weak<_> = Arc::downgrade(engine);
    tokio::spawn(async move {
        loop {
            sleep(period).await;
            let Some(engine) = engine.upgrade() else { return };
            round(engine).await;
        }
    });
}

fn read_roster(engine: &Engine, store: &mut Store) -> Result<(), StoreError> {
    let continuity = store.resume()?;
    let known = engine.directory.lock().roster.revision();
    if continuity == Continuity::Replaced {
        tracing::warn!("{REPLACED}");
    }
    let mut news = Changes::default();
    if let Some(known) = known.filter(|_| continuity != Continuity::Replaced) {
        let changes = store.changes_since(known)?;
        let is_another = store.is_another()?;
        if is_another {
            tracing::warn!("{REPLACED}");
        }
        let is_sequel = !is_another && changes.revision >= known;
        if is_sequel && continuity == Continuity::Unbroken {
            engine.directory.lock().take_up(changes, false);
            return Ok(());
        } else if is_sequel {
            news = changes;
        }
    }
    // A backup, a standby that was behind, or an empty store in place of a lost one lacks the latest revocations.
    let revocations = engine.directory.lock().roster.start_over(&news);
    let mut whole = store.changes_since(0)?;
    if revocations.write_to(store, &whole)? {
        tracing::warn!(
            "the state store has been replaced or set back; the revocations known until now are in it again"
        );
        whole = store.changes_since(0)?;
    }
    engine.directory.lock().take_up(whole, true);
    Ok(())
}

impl Engine {
    /// Learns all that the state store had when this was called. While that fails, what was
    /// last known holds.
    pub async fn catch_up(self: &Arc<Self>) {
        self.consult(&self.keeping.roster).await;
    }

    /// The same for reviews.
    pub async fn catch_up_on_reviews(self: &Arc<Self>) {
        self.consult(&self.keeping.reviews).await;
    }

    pub async fn store_sightings(self: &Arc<Self>) {
        if self.library.has_sightings() {
            let engine = self.clone();
            let stored =
                self.keeping.queue.with(move |store| engine.library.store_sightings(store));
            stored.await.inspect_err(|error| tracing::debug!("{error}")).ok();
        }
    }

    /// Whether the last attempt at each errand has worked.
    pub fn is_store_up(&self) -> bool {
        let Keeping { roster, spending, reviews, .. } = &self.keeping;
        [roster, spending, reviews].iter().all(|errand| errand.fault().is_none())
    }

    /// A fleet's store that is known to fail is left to the next round, since it may hang.
    async fn consult(self: &Arc<Self>, errand: &Arc<Errand>) {
        if self.config().state_store.is_none() {
            errand.run(self).await.ok();
        } else if errand.fault().is_none() {
            timeout(CLIENTS_PATIENCE, errand.run(self)).await.ok();
        }
    }
}
