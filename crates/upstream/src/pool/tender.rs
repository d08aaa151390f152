//! A pool's task: closes the backends whose time has come, and opens those that are wanted.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::stock::Stock;
use super::{Pool, Use};
use crate::UpstreamError;
use crate::backend::Backend;
use crate::register::{BackendState, Seat};

const ROUND: Duration = Duration::from_millis(250);
/// While callers wait for other pools to make room. To be told would cost every release a check.
const SHORT_ROUND: Duration = Duration::from_millis(20);
/// How long a seeker counts on a backend that the pool is resetting or asking.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn run(pool: Weak<Pool>, wake: Arc<Notify>) {
    while let Some(next_round) = pool.upgrade().map(|pool| pool.tend()) {
        let _ = timeout(next_round, wake.notified()).await;
    }
}

impl Pool {
    /// A backend outside the queue, though within the caps and not during a pause.
    pub(crate) async fn open_aside(self: &Arc<Self>) -> Result<Box<Backend>, UpstreamError> {
        loop {
            if let Some(seat) = self.seat(true) {
                return self.connector.open(seat).await;
            }
            sleep(SHORT_ROUND).await;
        }
    }

    /// Returns the time until the next round.
    fn tend(self: &Arc<Self>) -> Duration {
        let (expired, sought, shortfall) = self.with_stock(|stock| {
            stock.cards.retain(|card| card.state() != BackendState::Closed);
            adjust_reserve(stock, &self.connector.server.database);
            self.give_way(stock);
            let expired = self.take_expired(stock);
            let (sought, shortfall) = wanted(stock);
            (expired, sought, shortfall)
        });
        expired.into_iter().for_each(|(backend, reason)| backend.close(reason));
        // The minimum is not worth another pool's backend, and is filled one at a time.
        let wanted = if sought > 0 { sought } else { shortfall.min(1) };
        for seat in (0..wanted).map_while(|_| self.seat(sought > 0)) {
            self.with_stock(|stock| {
                stock.cards.push(seat.card.clone());
                stock.opening += 1;
            });
            tokio::spawn(self.clone().open(seat));
        }
        let stock = self.stock.lock();
        match (stock.seekers.is_empty() || stock.is_paused, stock.cards.is_empty()) {
            (false, _) => SHORT_ROUND,
            (true, true) if stock.limits.min_size == 0 => Duration::MAX,
            (true, _) => ROUND,
        }
    }

    /// Takes the refusal of one of our own connections for a failure of this pool.
    fn give_way(&self, stock: &mut Stock) {
        let Some((error, must_yield)) = self.connector.crowding(stock.logged_in() > 0) else {
            stock.must_yield = false;
            return;
        };
        stock.must_yield |= must_yield;
        let seekers = stock.seekers.len();
        stock.fail(error);
        if stock.seekers.len() < seekers {
            self.restocked.notify_waiters();
        }
    }

    fn take_expired(&self, stock: &mut Stock) -> Vec<(Box<Backend>, &'static str)> {
        let (mut expired, mut backends) = (Vec::new(), stock.backends());
        for _ in 0..stock.idle.len() {
            let Some(mut backend) = stock.idle.pop_front() else { break };
            let card = &backend.seat.card;
            let expiry = stock.limits.expiry(card.born.elapsed(), card.rest(), backends);
            let expiry = expiry.filter(|_| stock.seekers.is_empty());
            match stock
                .objection(None)
                .or(expiry)
                .or_else(|| self.connector.idle_fault(&mut backend))
            {
                Some(reason) => {
                    expired.push((backend, reason));
                    backends -= 1;
                }
                None => stock.idle.push_back(backend),
            }
        }
        expired
    }

    fn seat(self: &Arc<Self>, may_evict: bool) -> Option<Seat> {
        let stock = self.stock.lock();
        let (user, caps) = (!stock.is_paused).then(|| (stock.user.clone(), stock.limits.caps))?;
        drop(stock);
        self.connector.server.register.seat(self, &user, caps, may_evict)
    }

    async fn open(self: Arc<Self>, seat: Seat) {
        let generation = seat.card.generation;
        let opened = self.connector.open(seat).await;
        let is_current = generation == self.connector.generation();
        let failure = opened.map(|backend| self.put(backend, Use::Own)).err();
        self.change(|stock| {
            stock.opening -= 1;
            match failure {
                None => stock.failure = None,
                Some(error) if is_current => stock.fail(error),
                Some(_) => {}
            }
        });
    }
}

fn adjust_reserve(stock: &mut Stock, database: &str) {
    loop {
        let applies = stock.limits.reserve_size > 0 && !stock.is_paused;
        let longest_wait = applies.then(|| stock.queue.first()).flatten().map(|it| it.1.elapsed());
        let in_use = stock.backends().max(stock.queue.held());
        let reserve = stock.limits.reserve(stock.reserve, in_use, longest_wait);
        let has_grown = reserve > std::mem::replace(&mut stock.reserve, reserve);
        stock.resize();
        if !has_grown {
            return;
        }
        tracing::warn!(database, role = stock.user, "taking connection from reserve_pool");
    }
}

/// How many backends to open for seekers, and for the minimum. After a failure, one at a time.
fn wanted(stock: &Stock) -> (u32, u32) {
    let opening = stock.opening;
    if stock.failure.as_ref().is_some_and(|it| opening > 0 || it.bars_retry()) {
        return (0, 0);
    }
    let is_patient = stock.seekers.front().is_some_and(|first| first.1.elapsed() < PATIENCE);
    let tested = stock.count(|state| is_patient && state == BackendState::Tested);
    let supply = stock.idle.len() as u32 + opening + tested;
    let sought = (stock.seekers.len() as u32).saturating_sub(supply);
    let is_kept = stock.keeps_minimum && opening == 0;
    let shortfall = if is_kept { stock.limits.shortfall(stock.backends()) } else { 0 };
    (if stock.failure.is_some() { sought.min(1) } else { sought }, shortfall)
}
