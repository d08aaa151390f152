//! Every backend of the process, whatever its pool: for the limits that span pools, for the
//! console, and for the log.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use pgleash_policy::Config;

use crate::pool::Pool;
use crate::pool::limits::{Caps, Occupant, Room};
use crate::process::Action;

#[derive(Default)]
pub struct Register {
    config: ArcSwap<Config>,
    cards: Mutex<BTreeMap<u64, Arc<Card>>>,
    last_id: AtomicU64,
    /// By [`Action`], and by whether it was delivered.
    signals: [[AtomicU64; 2]; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendState {
    Opening,
    Idle,
    Active,
    /// The pool is resetting, checking or asking it, and expects it back shortly.
    Tested,
    Closed,
}

/// A backend at one moment.
pub struct BackendFigures {
    pub id: u64,
    pub user: String,
    pub state: BackendState,
    pub connected: SystemTime,
    pub last_released: SystemTime,
    /// As of its last release.
    pub prepared_statements: usize,
    /// It will be closed when it is given back.
    pub is_outdated: bool,
    pub route: Route,
}

/// Known once a backend has logged in. A Unix socket has no addresses.
#[derive(Clone, Default)]
pub struct Route {
    pub peer: Option<SocketAddr>,
    pub local: Option<SocketAddr>,
    pub pid: i32,
    pub tls: Option<String>,
}

/// What can be known of a backend without holding it.
pub(crate) struct Card {
    pub id: u64,
    pub born: Instant,
    pub generation: u32,
    pub route: OnceLock<Route>,
    pub prepared_statements: AtomicUsize,
    database: Arc<str>,
    user: String,
    pool: Weak<Pool>,
    state: AtomicU8,
    /// In microseconds since `born`.
    released: AtomicU64,
}

/// A backend's place under the limits, from before it connects until it has closed.
pub(crate) struct Seat {
    pub card: Arc<Card>,
    /// Why it closes, for the log.
    pub reason: &'static str,
    register: Arc<Register>,
}

impl Register {
    /// The limits of users and the choice of log lines come from here.
    pub fn adopt(&self, config: Arc<Config>) {
        self.config.store(config);
    }

    /// Clients draw from the same sequence, so that an id names one socket.
    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    pub fn backends(&self, database: &str) -> Vec<BackendFigures> {
        let cards: Vec<_> =
            self.cards.lock().values().filter(|it| *it.database == *database).cloned().collect();
        cards.iter().map(|card| card.figures()).collect()
    }

    /// How many cancels and how many terminations have failed, and have been delivered.
    pub fn signals(&self) -> [[u64; 2]; 2] {
        self.signals.each_ref().map(|counts| counts.each_ref().map(|count| count.load(Relaxed)))
    }

    pub(crate) fn count_signal(&self, action: Action, is_delivered: bool) {
        self.signals[action as usize][usize::from(is_delivered)].fetch_add(1, Relaxed);
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    /// `None` while a cap is reached and, if `may_evict`, no idle backend can make way.
    pub(crate) fn seat(
        self: &Arc<Self>,
        pool: &Arc<Pool>,
        user: &str,
        caps: Caps,
        may_evict: bool,
    ) -> Option<Seat> {
        let (database, mut spared) = (&pool.connector.server.database, Vec::new());
        loop {
            let mut cards = self.cards.lock();
            let occupants = cards.values().map(|card| Occupant {
                id: card.id,
                shares_database: card.database == *database,
                shares_user: card.user == user,
                is_idle: card.state() == BackendState::Idle && !spared.contains(&card.id),
            });
            let victim = match caps.room(occupants) {
                Room::Free => {
                    let card = Arc::new(Card::new(self.next_id(), pool, user));
                    cards.insert(card.id, card.clone());
                    return Some(Seat { card, reason: "not needed", register: self.clone() });
                }
                Room::After(id) if may_evict => cards.get(&id)?.clone(),
                Room::After(_) | Room::None => return None,
            };
            drop(cards);
            spared.push(victim.id);
            if let Some(pool) = victim.pool.upgrade() {
                pool.evict(victim.id);
            }
        }
    }
}

impl Card {
    fn new(id: u64, pool: &Arc<Pool>, user: &str) -> Self {
        Self {
            id,
            born: Instant::now(),
            generation: pool.connector.generation(),
            route: OnceLock::new(),
            prepared_statements: AtomicUsize::new(0),
            database: pool.connector.server.database.clone(),
            user: user.to_owned(),
            pool: Arc::downgrade(pool),
            state: AtomicU8::new(BackendState::Opening as u8),
            released: AtomicU64::new(0),
        }
    }

    pub(crate) fn state(&self) -> BackendState {
        use BackendState::*;
        [Opening, Idle, Active, Tested, Closed][usize::from(self.state.load(Relaxed))]
    }

    pub(crate) fn enter(&self, state: BackendState) {
        self.state.store(state as u8, Relaxed);
    }

    /// Returns its age.
    pub(crate) fn note_release(&self) -> Duration {
        let age = self.born.elapsed();
        self.released.store(age.as_micros() as u64, Relaxed);
        age
    }

    /// Since a client last gave it back.
    pub(crate) fn rest(&self) -> Duration {
        self.born.elapsed().saturating_sub(Duration::from_micros(self.released.load(Relaxed)))
    }

    fn figures(&self) -> BackendFigures {
        let (now, pool) = (SystemTime::now(), self.pool.upgrade());
        BackendFigures {
            id: self.id,
            user: self.user.clone(),
            state: self.state(),
            connected: now - self.born.elapsed(),
            last_released: now - self.rest(),
            prepared_statements: self.prepared_statements.load(Relaxed),
            is_outdated: pool.is_none_or(|pool| pool.connector.generation() != self.generation),
            route: self.route.get().cloned().unwrap_or_default(),
        }
    }
}

/// As PgBouncer begins a line about a server connection.
impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (database, user) = (self.database.escape_debug(), self.user.escape_debug());
        write!(f, "S-{:#x}: {database}/{user}", self.id)?;
        match self.route.get().map(|route| route.peer) {
            Some(Some(peer)) => write!(f, "@{peer}"),
            Some(None) => f.write_str("@unix"),
            None => Ok(()),
        }
    }
}

impl Seat {
    pub(crate) fn connected(&self, route: Route) {
        let local = self.card.route.get_or_init(|| route).local;
        self.card.note_release();
        if self.register.config().log.connections {
            let from = local.map(|local| format!(" (from {local})")).unwrap_or_default();
            tracing::info!("{} new connection to server{from}", self.card);
        }
    }

    pub(crate) fn log_closing(&self, reason: &str) {
        if self.register.config().log.disconnections {
            let age = self.card.born.elapsed().as_secs();
            tracing::info!("{} closing because: {reason} (age={age}s)", self.card);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if self.card.route.get().is_some() {
            self.log_closing(self.reason);
        }
        self.card.enter(BackendState::Closed);
        self.register.cards.lock().remove(&self.card.id);
    }
}
