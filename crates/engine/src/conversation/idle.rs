//! Waiting for anything but a backend's replies: for the client, a free backend or a verdict.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::{Conversation, Halt, Phase};
use crate::Failure;
use crate::frontend::client::Gone;
use crate::interrupt::Request;

impl From<Gone> for Halt {
    fn from(_: Gone) -> Self {
        Self::Closed(None)
    }
}

impl Conversation {
    /// The client has paused: answer all that it has sent, and wait for more.
    pub(super) async fn idle(&mut self) -> Result<(), Halt> {
        // Some drivers prepare with Parse, Describe and Flush, and then never send a Sync.
        let has_only_prepared = !self.transaction.is_block() && !self.transaction.has_run;
        // More messages may come in while the backend answers, so look for them again afterwards.
        if has_only_prepared && self.pins.has_main() {
            return self.finish_implicit_transaction().await;
        } else if !self.steps.is_empty() {
            return self.settle().await;
        }
        self.client.release();
        self.attempt.commit();
        self.names.commit();
        let since = self.transaction.since.map_or(self.now, |_| Instant::now());
        loop {
            let sharing = self.share_backends();
            let expiry = self.next_expiry(since).map(|it| it.at.min(sharing.unwrap_or(it.at)));
            let patience = self.idle_limit();
            let alarm = expiry.or(patience.map(|limit| self.tally.rested.max(self.now) + limit));
            self.publish_state();
            if !poll_fn(|context| self.poll_client(context, alarm)).await? {
                return Ok(());
            }
            if let Some(limit) = patience.filter(|_| expiry.is_none()) {
                let what = "the connection was closed after being idle for";
                let failure = Failure::timeout("client_idle_timeout", what, limit);
                return Err(Halt::Closed(Some(failure)));
            }
            self.now = Instant::now();
            self.expire(since);
        }
    }

    /// Closing would cut short no transaction and no cursor.
    pub(super) fn holds_nothing(&self) -> bool {
        self.phase == Phase::Open
            && self.transaction.since.is_none()
            && self.pins.iter().next().is_none()
    }

    fn idle_limit(&self) -> Option<Duration> {
        self.access.pooling.client_idle_timeout.filter(|limit| !limit.is_zero())
    }

    /// Ready with true if `expiry` has passed, and with false when there may be a message to take up.
    fn poll_client(
        &mut self,
        context: &mut Context,
        expiry: Option<Instant>,
    ) -> Poll<Result<bool, Halt>> {
        let had_room = self.client.has_room();
        let is_sent = self.client.poll_send(context)?.is_ready();
        let interrupt = self.access.interrupt();
        interrupt.listen(context);
        if interrupt.is_raised(Request::Close) {
            return Poll::Ready(Err(Halt::Closed(Some(interrupt.farewell()))));
        }
        if interrupt.is_raised(Request::Reload) {
            return Poll::Ready(Ok(false));
        }
        if self.client.has_room() && (!had_room || self.client.poll_receive(context)?.is_ready()) {
            return Poll::Ready(Ok(false));
        }
        // Only now, so that a statement which has reached the socket is still answered.
        let is_dismissed = interrupt.is_raised(Request::Leave)
            || interrupt.is_raised(Request::Drain) && self.client.next_tag().is_none();
        if is_dismissed && is_sent && self.holds_nothing() {
            return Poll::Ready(Err(Halt::Closed(Some(interrupt.farewell()))));
        }
        // As in Postgres, a cancel that finds nothing to stop is forgotten.
        interrupt.take(Request::Cancel);
        self.client.shrink();
        match expiry.is_some_and(|expiry| self.alarm.has_rung(context, expiry)) {
            true => Poll::Ready(Ok(true)),
            false => Poll::Pending,
        }
    }

    /// Waits for `future` up to the statement timeout, unless the client cancels or leaves.
    pub(super) async fn wait_for<F: Future>(
        &mut self,
        future: F,
        late: fn(&Self) -> Failure,
    ) -> Result<F::Output, Halt> {
        self.wait_up_to(self.access.timeout(), future, late).await
    }

    /// Puts off taking up a very large message while other agents are at work. Nothing of it has
    /// been judged or timed yet, and whatever calls for attention ends the wait.
    pub(super) async fn give_way(&mut self, bytes: usize) {
        let turn = self.access.turn_for(bytes);
        // It must not keep a backend for longer than the client itself could.
        let turn = self.next_expiry(self.tally.rested).map_or(turn, |expiry| expiry.at.min(turn));
        if !self.steps.is_empty() {
            return;
        }
        poll_fn(|context| {
            self.access.interrupt().listen(context);
            let is_over = self.access.interrupt().is_any_raised()
                || self.client.attend(context).is_err()
                || self.alarm.has_rung(context, turn);
            if is_over { Poll::Ready(()) } else { Poll::Pending }
        })
        .await
    }

    /// Waits for a backend, which a pause holds back too.
    pub(super) async fn queue_for<F: Future>(&mut self, future: F) -> Result<F::Output, Halt> {
        self.publish_state();
        self.access.status().waiting(Instant::now());
        let outcome = self.wait_up_to(self.queue_limit().1, future, Self::pool_exhausted).await;
        self.access.end_pool_wait();
        outcome
    }

    fn queue_limit(&self) -> (&'static str, Duration) {
        match self.access.pooling.query_wait_timeout {
            Some(limit) => ("query_wait_timeout", limit),
            None => ("pool_size", self.access.timeout()),
        }
    }

    fn pool_exhausted(&self) -> Failure {
        let (rule, limit) = self.queue_limit();
        self.access.registration.no_backend(rule, limit)
    }

    async fn wait_up_to<F: Future>(
        &mut self,
        limit: Duration,
        future: F,
        late: fn(&Self) -> Failure,
    ) -> Result<F::Output, Halt> {
        let deadline = Instant::now() + limit;
        let mut future = pin!(future);
        poll_fn(|context| {
            if let Poll::Ready(output) = future.as_mut().poll(context) {
                return Poll::Ready(Ok(output));
            }
            self.client.attend(context)?;
            self.check_interrupts(context, Halt::Refused)?;
            match self.alarm.has_rung(context, deadline) {
                true => Poll::Ready(Err(late(self).into())),
                false => Poll::Pending,
            }
        })
        .await
    }

    /// `halt` says what a cancel would be stopping.
    pub(super) fn check_interrupts(
        &self,
        context: &Context,
        halt: fn(Failure) -> Halt,
    ) -> Result<(), Halt> {
        let interrupt = self.access.interrupt();
        interrupt.listen(context);
        if interrupt.is_raised(Request::Close) {
            return Err(Halt::Closed(Some(interrupt.farewell())));
        }
        if interrupt.take(Request::Cancel) { Err(halt(Failure::cancelled())) } else { Ok(()) }
    }

    /// Records what was under way, frees the backends, and says goodbye if there is a reason.
    pub(super) async fn close(&mut self, reason: Option<Failure>) {
        self.access.log_closing(reason.as_ref().map_or("client close request", Failure::message));
        self.abandon(&reason.clone().unwrap_or_else(Failure::client_left));
        let is_mid_row = self.pins.link().is_some_and(|link| link.is_mid_row());
        self.pins = super::Pins::default();
        self.client.retract(0);
        if let Some(reason) = reason.filter(|_| !is_mid_row) {
            reason.encode("FATAL", self.encoding, self.client.output());
            self.client.release();
        }
        self.client.linger(&self.access).await;
    }
}
