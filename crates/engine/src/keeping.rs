//! Keeps the directory and the state store in step: revocations, new credentials and reviews
//! come in, and spending goes out.

use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use pgleash_ledger::store::{Entry, Store, StoreError};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::Engine;
use crate::agent::Agent;

/// Well within the second that a revocation may take. It also bounds what `kill -9` gives back of a budget.
const PERIOD: Duration = Duration::from_millis(200);

/// Each has a connection of its own, so that a slow write holds up no revocation.
pub(crate) struct Keeping {
    roster: Arc<Mutex<Errand>>,
    spending: Arc<Mutex<Errand>>,
    reviews: Arc<Mutex<Errand>>,
    sightings: Arc<Mutex<Errand>>,
    /// Of the store, at the last settlement.
    settled_version: AtomicI64,
}

struct Errand {
    store: Store,
    began: Instant,
    /// So that a lasting fault is logged once.
    fault: Option<String>,
}

impl Keeping {
    pub fn open(state_dir: &Path) -> Result<Self, StoreError> {
        let errand = || {
            Ok(Arc::new(Mutex::new(Errand {
                store: Store::open(state_dir)?,
                began: Instant::now(),
                fault: None,
            })))
        };
        Ok(Self {
            roster: errand()?,
            spending: errand()?,
            reviews: errand()?,
            sightings: errand()?,
            settled_version: AtomicI64::default(),
        })
    }

    pub fn spawn(engine: &Arc<Engine>) {
        tokio::spawn(follow_roster(Arc::downgrade(engine)));
        tokio::spawn(settle_budgets(Arc::downgrade(engine)));
    }
}

async fn follow_roster(engine: Weak<Engine>) {
    while let Some(engine) = next_round(&engine).await {
        engine.catch_up().await.ok();
        engine.catch_up_on_reviews().await.ok();
        engine.directory.lock().expel_expired(Timestamp::now());
    }
}

async fn settle_budgets(engine: Weak<Engine>) {
    while let Some(engine) = next_round(&engine).await {
        if engine.config().policies.values().any(|policy| policy.budget.is_some()) {
            engine.settle_budgets().await;
        }
        if engine.library.has_sightings() {
            engine.store_sightings().await;
        }
    }
}

async fn next_round(engine: &Weak<Engine>) -> Option<Arc<Engine>> {
    sleep(PERIOD).await;
    engine.upgrade()
}

impl Engine {
    /// Learns all that the state store had when this was called. While that fails, what was
    /// last known holds.
    pub async fn catch_up(self: &Arc<Self>) -> Result<(), String> {
        self.run(&self.keeping.roster, |engine, store| {
            let is_replaced = store.follow_replacement()?;
            let known = engine.directory.lock().roster.revision().filter(|_| !is_replaced);
            let changes = match known.map(|known| store.changes_since(known)) {
                Some(Ok(changes)) if Some(changes.revision) >= known => changes,
                Some(Err(fault)) => return Err(fault),
                // A backup, or an empty store in place of a lost one, lacks the latest revocations.
                _ => {
                    let revocations = engine.directory.lock().roster.start_over();
                    revocations.write_to(store)?;
                    tracing::warn!("the state store has been replaced; the revocations known until now are in it again");
                    store.changes_since(0)?
                }
            };
            engine.directory.lock().take_up(changes);
            Ok(())
        })
        .await
    }

    /// The same for reviews.
    pub async fn catch_up_on_reviews(self: &Arc<Self>) -> Result<(), String> {
        self.run(&self.keeping.reviews, |engine, store| engine.library.follow(store)).await
    }

    pub async fn store_sightings(self: &Arc<Self>) {
        let store = |engine: &Self, store: &mut Store| {
            store.follow_replacement().and_then(|_| engine.library.store_sightings(store))
        };
        self.run(&self.keeping.sightings, store).await.ok();
    }

    /// Reads what the agent has spent, unless that is known.
    pub(crate) async fn open_account(self: &Arc<Self>, agent: &Agent) {
        if agent.account.as_ref().is_some_and(|account| !account.is_open()) {
            Box::pin(self.settle_budgets()).await;
        }
    }

    /// Stores what has been spent, and learns what other processes have.
    pub async fn settle_budgets(self: &Arc<Self>) {
        let settled = self.run(&self.keeping.spending, |engine, store| {
            let is_replaced = store.follow_replacement()?;
            let version = store.version()?;
            let has_news = is_replaced || engine.keeping.settled_version.load(Relaxed) != version;
            let accounts = engine.directory.lock().accounts();
            let due = accounts.iter().filter_map(|(who, account)| {
                let (window, amount) = account.begin_settlement(has_news)?;
                Some((
                    account,
                    Entry { agent: &who.agent, tenant: who.tenant.as_deref(), window, amount },
                ))
            });
            let (accounts, entries): (Vec<_>, Vec<_>) = due.unzip();
            let periods = store.spend(&entries, Timestamp::now())?;
            accounts
                .into_iter()
                .zip(periods)
                .for_each(|(account, periods)| account.end_settlement(periods));
            engine.keeping.settled_version.store(version, Relaxed);
            Ok(())
        });
        settled.await.ok();
    }

    /// All who wait share the next run, which goes on though they give up.
    async fn run(
        self: &Arc<Self>,
        errand: &Arc<Mutex<Errand>>,
        work: fn(&Self, &mut Store) -> Result<(), StoreError>,
    ) -> Result<(), String> {
        let (asked, engine) = (Instant::now(), self.clone());
        let mut errand = errand.clone().lock_owned().await;
        if errand.began > asked {
            return errand.fault.clone().map_or(Ok(()), Err);
        }
        let run = spawn_blocking(move || {
            errand.began = Instant::now();
            let outcome = work(&engine, &mut errand.store).map_err(|error| error.to_string());
            match (&outcome, std::mem::replace(&mut errand.fault, outcome.clone().err())) {
                (Err(fault), earlier) if earlier.as_ref() != Some(fault) => {
                    tracing::error!("{fault}")
                }
                (Ok(()), Some(_)) => tracing::info!("the state store works again"),
                _ => {}
            }
            outcome
        });
        run.await.unwrap_or_else(|error| Err(error.to_string()))
    }
}
