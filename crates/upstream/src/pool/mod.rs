//! The backends of one role on one server, behind a fair queue.
//!
//! A caller first gets one of the queue's slots, and then seeks a backend: a new one or a returned
//! one, whichever comes first. Only the pool's tender opens them.

pub(crate) mod limits;
mod stock;
mod tender;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pgleash_policy::Mode;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use crate::backend::Backend;
use crate::connector::Connector;
use crate::pressure::RATION_CHECK;
use crate::queue::Ticket;
use crate::register::BackendState;
use crate::{Lease, PoolFigures, Pressure, UpstreamError, Want};
use stock::Stock;

/// The agent whose place in the queue the pool's own requests take.
const OURSELVES: u32 = u32::MAX;
/// How long an agent waits before another that holds more is asked to give a backend up.
const STARVATION: Duration = Duration::from_secs(1);

pub(crate) struct Pool {
    pub connector: Connector,
    stock: Mutex<Stock>,
    /// The queue's load, to be read without its lock.
    load: AtomicU32,
    /// Wakes the seekers.
    restocked: Notify,
    tender: Arc<Notify>,
}

impl Pool {
    pub(crate) fn new(connector: Connector, is_paused: bool) -> Arc<Self> {
        let (stock, load, restocked, tender) = Default::default();
        let pool = Arc::new(Self { connector, stock, load, restocked, tender });
        pool.set_paused(is_paused);
        pool.reconfigure();
        tokio::spawn(tender::run(Arc::downgrade(&pool), pool.tender.clone()));
        pool
    }

    pub(crate) fn load(&self) -> u32 {
        self.load.load(Relaxed)
    }

    pub(crate) fn try_lease(self: &Arc<Self>, want: Want) -> Option<Lease> {
        let (backend, slot) = self.take_at_once(want.agent, |stock| !stock.is_check_due())?;
        let backend = suits(want, backend)?;
        Some(Lease::new(backend, slot, Use::Client))
    }

    /// An idle backend for a request of our own, which does not count as use.
    pub(crate) fn try_borrow(self: &Arc<Self>) -> Option<Lease> {
        let (backend, slot) = self.take_at_once(OURSELVES, |_| true)?;
        Some(Lease::new(backend, slot, Use::Own))
    }

    pub(crate) async fn lease(self: &Arc<Self>, want: Want) -> Result<Lease, UpstreamError> {
        self.wait_for(want, Use::Client).await
    }

    pub(crate) async fn borrow(self: &Arc<Self>) -> Result<Lease, UpstreamError> {
        self.wait_for(Want { agent: OURSELVES, ..Want::default() }, Use::Own).await
    }

    /// Whether a caller would get a slot at once.
    pub(crate) fn has_room(&self) -> bool {
        let stock = self.stock.lock();
        !stock.is_paused && stock.queue.has_room()
    }

    pub(crate) fn figures(&self) -> PoolFigures {
        let stock = self.stock.lock();
        let seeking = stock.seekers.len() as u32;
        PoolFigures {
            size: stock.limits.slots(0),
            open: stock.backends(),
            in_use: stock.queue.held().saturating_sub(seeking),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.load() == 0 && self.stock.lock().backends() == 0
    }

    /// Keeps a backend that was opened for another purpose, if the pool has none.
    pub(crate) fn adopt(&self, backend: Box<Backend>) {
        let mut stock = self.stock.lock();
        if stock.backends() == 0 {
            stock.cards.push(backend.seat.card.clone());
            drop(stock);
            self.put(backend, Use::Own);
            self.tender.notify_one();
        }
    }

    /// Pools a backend that is idle and clean, unless its time has come.
    pub(crate) fn put(&self, mut backend: Box<Backend>, used: Use) {
        backend.seat.card.prepared_statements.store(backend.link.prepared_statements(), Relaxed);
        backend.has_served |= used == Use::Client;
        let age = (used == Use::Client).then(|| backend.seat.card.note_release());
        let mut stock = self.stock.lock();
        let is_sought = !stock.seekers.is_empty();
        let Some(reason) = self.connector.fault(&backend).or_else(|| stock.objection(age)) else {
            backend.seat.card.enter(BackendState::Idle);
            stock.idle.push_back(backend);
            drop(stock);
            if is_sought {
                self.restocked.notify_waiters();
            }
            return;
        };
        drop(stock);
        backend.close(reason);
        self.tender.notify_one();
    }

    /// Closes an idle backend for another pool's sake, unless a caller is about to take it.
    pub(crate) fn evict(&self, id: u64) {
        let mut stock = self.stock.lock();
        let at = stock.idle.iter().position(|backend| backend.seat.card.id == id);
        let victim = at.filter(|_| stock.seekers.is_empty()).and_then(|at| stock.idle.remove(at));
        drop(stock);
        victim.into_iter().for_each(|backend| backend.close("evicted"));
    }

    /// Takes up the config in force, and forgets a failure that it may have mended.
    pub(crate) fn reconfigure(&self) {
        let (user, limits) = self.connector.terms();
        self.change(|stock| {
            (stock.user, stock.limits, stock.failure) = (user, limits, None);
            stock.resize();
        });
    }

    /// The server may have been restarted meanwhile, so an old failure says nothing.
    pub(crate) fn set_paused(&self, is_paused: bool) {
        self.change(|stock| {
            (stock.is_paused, stock.failure) = (is_paused, None);
            stock.pause_changed = Some(Instant::now());
        });
    }

    /// Whether `min_pool_size` applies.
    pub(crate) fn keep_minimum(&self, is_kept: bool) {
        let mut stock = self.stock.lock();
        if std::mem::replace(&mut stock.keeps_minimum, is_kept) != is_kept {
            self.tender.notify_one();
        }
    }

    fn change(&self, change: impl FnOnce(&mut Stock)) {
        self.with_stock(change);
        self.tender.notify_one();
        self.restocked.notify_waiters();
    }

    fn take_at_once(
        self: &Arc<Self>,
        agent: u32,
        is_ready: impl FnOnce(&Stock) -> bool,
    ) -> Option<(Box<Backend>, Slot)> {
        let (backend, resets) = self.with_stock(|stock| {
            let is_free =
                stock.seekers.is_empty() && stock.queue.has_room_for(agent) && is_ready(stock);
            let backend = is_free.then(|| stock.take())??;
            stock.queue.try_take(agent);
            Some((backend, stock.limits.reset_always))
        })?;
        let slot = Slot { pool: self.clone(), agent, ticket: None, resets };
        Some((self.if_fit(backend)?, slot))
    }

    async fn wait_for(self: &Arc<Self>, want: Want, used: Use) -> Result<Lease, UpstreamError> {
        let asked = Instant::now();
        let slot = self.slot(want, asked).await?;
        // Every idle backend may date from before a promotion, and a balancer may lead to a standby.
        let mut attempts = self.stock.lock().idle.len() + 3;
        while attempts > 0 {
            let (backend, is_check_due) = self.seek(asked).await?;
            let Some(mut backend) = self.if_fit(backend) else { continue };
            if is_check_due && !backend.passes_check().await {
                backend.close("test query failed");
                continue;
            }
            match suits(want, backend) {
                Some(backend) => return Ok(Lease::new(backend, slot, used)),
                None => attempts -= 1,
            }
        }
        Err(UpstreamError::NoPrimary)
    }

    async fn slot(self: &Arc<Self>, want: Want, asked: Instant) -> Result<Slot, Pressure> {
        let ((wake, mut woken), agent, server) =
            (oneshot::channel(), want.agent, &self.connector.server);
        let (ticket, resets) = self.with_stock(|stock| {
            // A lane's clients expect to wait for as long as `query_wait_timeout` allows.
            if let Some(waited) = stock.congestion(want, asked).filter(|_| !server.is_lane()) {
                return Err(Pressure::PoolWait(waited));
            }
            let Stock { queue, limits, .. } = stock;
            let ticket = (!queue.try_take(agent)).then(|| queue.wait(agent, (wake, asked)));
            Ok((ticket, limits.reset_always))
        })?;
        let slot = Slot { pool: self.clone(), agent, ticket, resets };
        if ticket.is_none() || server.backlog.lag().is_none() {
            let _ = woken.await;
            return Ok(slot);
        }
        // Nothing tells a pool that a strain has begun or ended, so its waiters look.
        while timeout(RATION_CHECK, &mut woken).await.is_err() {
            let is_held_back =
                self.with_stock(|it| !it.is_paused && it.queue.has_its_ration(agent));
            let is_overdue = want.patience.is_some_and(|patience| asked.elapsed() >= patience);
            if is_held_back && is_overdue && woken.is_empty() {
                return Err(Pressure::ReplicaLag(server.backlog.lag().unwrap_or_default()));
            }
        }
        Ok(slot)
    }

    /// With whether it is due a check.
    async fn seek(&self, asked: Instant) -> Result<(Box<Backend>, bool), UpstreamError> {
        let ticket = self.stock.lock().join_seekers(asked)?;
        let _leave = scopeguard::guard((), |()| {
            let mut stock = self.stock.lock();
            stock.seekers.retain(|seeker| seeker.0 != ticket);
            if !stock.seekers.is_empty() && !stock.idle.is_empty() {
                self.restocked.notify_waiters();
            }
        });
        loop {
            let restocked = self.restocked.notified();
            if let Some(found) = self.stock.lock().serve(ticket) {
                return found;
            }
            self.tender.notify_one();
            restocked.await;
        }
    }

    fn if_fit(&self, mut backend: Box<Backend>) -> Option<Box<Backend>> {
        let Some(reason) = self.connector.idle_fault(&mut backend) else { return Some(backend) };
        backend.close(reason);
        None
    }

    fn with_stock<T>(&self, change: impl FnOnce(&mut Stock) -> T) -> T {
        let mut stock = self.stock.lock();
        let is_strained =
            self.connector.server.is_strained() && self.connector.mode == Mode::Enforce;
        if stock.is_rationed != is_strained {
            stock.is_rationed = is_strained;
            stock.resize();
        }
        let result = change(&mut stock);
        self.load.store(stock.queue.load(), Relaxed);
        result
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let idle = self.stock.get_mut().idle.drain(..);
        idle.for_each(|backend| backend.close("database configuration changed"));
        self.tender.notify_one();
    }
}

fn suits(want: Want, backend: Box<Backend>) -> Option<Box<Backend>> {
    if want.primary && backend.in_recovery {
        backend.close("the server is a standby");
        return None;
    }
    Some(backend)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Client,
    Own,
}

/// A place in the queue, and then the right to one backend.
pub(crate) struct Slot {
    pub pool: Arc<Pool>,
    /// The reset query runs however the loan ends.
    pub resets: bool,
    agent: u32,
    ticket: Option<Ticket>,
}

impl Slot {
    pub(crate) fn is_reclaimed(&self) -> bool {
        let is_starved =
            |agent, (_, asked): &(_, Instant)| agent != OURSELVES && asked.elapsed() >= STARVATION;
        let mut stock = self.pool.stock.lock();
        !stock.is_paused && stock.queue.reclaim(self.agent, is_starved)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let next = self.pool.with_stock(|stock| stock.queue.leave(self.agent, self.ticket));
        if let Some((next, _)) = next {
            // A waiter that has just given up passes the slot on when its own `Slot` drops.
            let _ = next.send(());
        }
    }
}
