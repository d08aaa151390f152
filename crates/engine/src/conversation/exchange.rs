//! Sends the waiting requests to the backend and relays its replies, under the deadline.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use pgleash_upstream::relay::Link;
use tokio::time::Instant;

use super::step::Step;
use super::{Conversation, Halt};
use crate::Failure;
use crate::budget::Stopwatch;
use crate::frontend::LONG_RUNNING;
use crate::frontend::client::{poll_receive, poll_send};

/// The statement that the backend is working on.
pub(super) struct Turn {
    pub since: Instant,
    /// Where the client's output stood before any of its rows.
    pub output_start: u64,
}

pub(super) enum Wake {
    Replies,
    Alarm,
}

impl Conversation {
    /// Waits until every step is answered.
    pub(super) async fn settle(&mut self) -> Result<(), Halt> {
        match self.pins.link() {
            Some(link) if !self.steps.is_empty() => link.sync(),
            _ => return Ok(()),
        }
        self.exchange().await
    }

    /// The requests must end with a Sync.
    pub(super) async fn exchange(&mut self) -> Result<(), Halt> {
        self.await_replies().await?;
        self.attempt.commit();
        Ok(())
    }

    /// The same, for replies that leave the statement free to be tried again.
    pub(super) async fn await_replies(&mut self) -> Result<(), Halt> {
        self.count_parses();
        self.turn = Turn { since: Instant::now(), output_start: self.client.position() };
        let mut stopwatch =
            self.access.agent.account.as_ref().and_then(|it| it.stopwatch(self.turn.since));
        let mut reprieved = self.turn.since;
        while !self.pins.link().is_none_or(|link| link.is_answered()) {
            if self.client.held_back() >= Link::CHUNK / 2 {
                self.announce()?;
                self.attempt.commit();
                self.client.release();
            }
            let own_deadline =
                self.turn.since + self.access.timeout().saturating_sub(self.time_spent_before());
            let expiry = self.active_expiry().filter(|expiry| expiry.at < own_deadline);
            let deadline = expiry.map_or(own_deadline, |expiry| expiry.at);
            let is_announced = self.running().is_none_or(|run| run.audit_id.is_some());
            let wake_at =
                if is_announced { deadline } else { deadline.min(self.turn.since + LONG_RUNNING) };
            let tick = stopwatch.as_ref().map(Stopwatch::next_tick).filter(|tick| *tick < wake_at);
            let probation = self.probation().map(|limit| self.turn.since.max(reprieved) + limit);
            let probation = probation.filter(|end| *end < tick.unwrap_or(wake_at));
            let wake = poll_fn(|context| {
                self.check_interrupts(context, Halt::Broke)?;
                self.poll_backend(context, probation.or(tick).unwrap_or(wake_at), false)
            });
            match wake.await? {
                Wake::Replies => self.relay()?,
                Wake::Alarm if probation.is_some() => {
                    Box::pin(self.end_probation()).await.map_err(|it| Halt::Broke(it.midway()))?;
                    reprieved = Instant::now();
                }
                Wake::Alarm
                    if let Some(stopwatch) = stopwatch.as_mut().filter(|_| tick.is_some()) =>
                {
                    let is_query =
                        |step: &Step| step.subject.prepared().is_some_and(|it| it.is_relayed());
                    if let Err(failure) = stopwatch.tick()
                        && self.steps.iter().any(is_query)
                    {
                        return Err(Halt::Broke(failure));
                    }
                }
                Wake::Alarm if wake_at < deadline => self.announce()?,
                Wake::Alarm => {
                    return Err(Halt::Broke(
                        expiry.map_or_else(|| self.too_slow(), |expiry| expiry.failure()),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Moves bytes on both sockets. The backend is read only as fast as the client reads, unless
    /// its replies are being dropped.
    pub(super) fn poll_backend(
        &mut self,
        context: &mut Context,
        wake_at: Instant,
        muted: bool,
    ) -> Poll<Result<Wake, Halt>> {
        let Some(pin) = &mut self.pins.active else {
            return Poll::Ready(Err(Halt::Lost(connection_lost())));
        };
        let (stream, link) = pin.lease.parts();
        let unsent = link.outbound().len();
        // After a failed write, what the server said before it went is still there to be read.
        if let Poll::Ready(Err(_)) = poll_send(stream, context, link.outbound(), unsent) {
            link.outbound().clear();
        }
        self.client.attend(context)?;
        if self.alarm.has_rung(context, wake_at) {
            return Poll::Ready(Ok(Wake::Alarm));
        }
        if !(self.client.has_room() || muted && !link.is_mid_row()) {
            return Poll::Pending;
        }
        poll_receive(stream, context, link.inbound()).map(|received| match received {
            Ok(()) => Ok(Wake::Replies),
            Err(_) => Err(Halt::Lost(connection_lost())),
        })
    }

    pub(super) fn too_slow(&self) -> Failure {
        Failure::too_slow(self.access.timeout())
    }

    /// What earlier fetches from the running statement's portal took.
    fn time_spent_before(&mut self) -> Duration {
        self.running().map_or(Duration::ZERO, |run| run.portal.source().usage.lock().spent)
    }
}

pub(super) fn connection_lost() -> Failure {
    Failure::postgres("08006", "pgleash: the connection to the database was lost")
        .hint("Try again.")
}
