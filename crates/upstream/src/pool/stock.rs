//! What a pool's lock covers: its backends, and those who wait for one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::limits::{Limits, Setback};
use crate::backend::Backend;
use crate::pressure::ration;
use crate::queue::{FairQueue, Ticket};
use crate::register::{BackendState, Card};
use crate::{UpstreamError, Want};

/// For this long, its login is check enough for a backend that nobody has used.
const FRESH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Stock {
    pub user: String,
    pub limits: Limits,
    pub is_paused: bool,
    /// When a pause last began or ended. The wait before that says nothing of the load.
    pub pause_changed: Option<Instant>,
    pub is_rationed: bool,
    pub keeps_minimum: bool,
    /// The next backend that is free closes, to make room on a full server.
    pub must_yield: bool,
    /// How much of the reserve has slots in the queue.
    pub reserve: u32,
    /// Each waiter with the time that it asked.
    pub queue: FairQueue<(oneshot::Sender<()>, Instant)>,
    /// Those who have a slot and no backend yet, in order.
    pub seekers: VecDeque<(Ticket, Instant)>,
    last_seeker: Ticket,
    /// In the order that they came back.
    pub idle: VecDeque<Box<Backend>>,
    /// Of all backends, and until the tender's next round of some that have closed.
    pub cards: Vec<Arc<Card>>,
    /// Attempts under way.
    pub opening: u32,
    /// Of the last attempt to open a backend.
    pub failure: Option<Failure>,
    /// What the seekers who were last turned away are told.
    dismissal: Option<UpstreamError>,
}

pub(super) struct Failure {
    error: UpstreamError,
    at: Instant,
    retry_after: Duration,
}

impl Failure {
    pub(super) fn bars_retry(&self) -> bool {
        self.at.elapsed() < self.retry_after
    }
}

impl Stock {
    pub(super) fn count(&self, is_counted: impl Fn(BackendState) -> bool) -> u32 {
        self.cards.iter().filter(|card| is_counted(card.state())).count() as u32
    }

    pub(super) fn backends(&self) -> u32 {
        self.count(|state| state != BackendState::Closed)
    }

    pub(super) fn logged_in(&self) -> u32 {
        self.count(|state| !matches!(state, BackendState::Opening | BackendState::Closed))
    }

    pub(super) fn resize(&mut self) {
        let ration = self.is_rationed.then(|| ration(self.limits.size));
        for (waiter, _) in self.queue.resize(self.limits.slots(self.reserve), ration) {
            let _ = waiter.send(());
        }
    }

    /// How long the agent's line has stood, if it is one to give way.
    pub(super) fn congestion(&self, want: Want, now: Instant) -> Option<Duration> {
        let patience = want.patience.filter(|_| !self.is_paused)?;
        let waited = |(_, asked): &(_, Instant)| {
            now - self.pause_changed.map_or(*asked, |at| at.max(*asked))
        };
        self.queue.congestion(want.agent, |first| waited(first) >= patience).map(waited)
    }

    pub(super) fn take(&mut self) -> Option<Box<Backend>> {
        match (self.is_paused, self.limits.round_robin) {
            (true, _) => None,
            (false, true) => self.idle.pop_front(),
            (false, false) => self.idle.pop_back(),
        }
    }

    /// Of the backend that [`Self::take`] would give.
    pub(super) fn is_check_due(&self) -> bool {
        let next = if self.limits.round_robin { self.idle.front() } else { self.idle.back() };
        self.limits.check_delay.zip(next).is_some_and(|(delay, backend)| {
            backend.seat.card.rest() >= if backend.has_served { delay } else { delay.max(FRESH) }
        })
    }

    /// Why a returning backend is not kept. It has an `age` only if a client has used it.
    pub(super) fn objection(&mut self, age: Option<Duration>) -> Option<&'static str> {
        if std::mem::take(&mut self.must_yield) {
            return Some("evicted");
        }
        let is_old = self.limits.lifetime.zip(age).is_some_and(|(limit, age)| age >= limit);
        self.is_paused.then_some("pause mode").or(is_old.then_some("server lifetime over"))
    }

    /// Until the next attempt, a pool with no backend fails newcomers at once.
    pub(super) fn join_seekers(&mut self, asked: Instant) -> Result<Ticket, UpstreamError> {
        if let Some(Failure { error, at, .. }) = self.failure.as_ref().filter(|it| it.bars_retry())
            && self.limits.login_retry.is_some()
            && !self.is_paused
            && self.logged_in() == 0
            && (asked > *at || error.setback() != Setback::Outage)
        {
            return Err(error.recalled());
        }
        self.last_seeker += 1;
        self.seekers.push_back((self.last_seeker, Instant::now()));
        Ok(self.last_seeker)
    }

    /// A backend and whether it is due a check, or `None` if the seeker must wait.
    pub(super) fn serve(
        &mut self,
        ticket: Ticket,
    ) -> Option<Result<(Box<Backend>, bool), UpstreamError>> {
        let Some(place) = self.seekers.iter().position(|seeker| seeker.0 == ticket) else {
            return self.dismissal.clone().map(Err);
        };
        let is_check_due = self.is_check_due();
        let backend = (place < self.idle.len()).then(|| self.take())??;
        self.seekers.remove(place);
        Some(Ok((backend, is_check_due)))
    }

    pub(super) fn fail(&mut self, error: UpstreamError) {
        let setback = error.setback();
        if !self.limits.waits_out(setback, self.logged_in()) {
            self.seekers.truncate(self.idle.len());
            self.dismissal = Some(error.clone());
        }
        let retry_after = self.limits.retry_after(setback);
        self.failure = Some(Failure { error, at: Instant::now(), retry_after });
    }
}
