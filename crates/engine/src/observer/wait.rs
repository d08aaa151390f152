//! Moves bytes on both sockets until there is something to do.

use std::future::poll_fn;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use pgleash_upstream::Lease;

use super::{End, Observer, pooler_error};
use crate::frontend::LONG_RUNNING;
use crate::frontend::client::{Gone, poll_receive, poll_send};
use crate::interrupt::Request;

enum Wake {
    Work,
    /// The running statement is due its `started` record.
    Overdue,
}

impl Observer {
    pub(super) async fn wait(&mut self) -> Result<(), End> {
        match poll_fn(|context| self.poll(context)).await? {
            Wake::Work => Ok(()),
            Wake::Overdue => Ok(Box::pin(self.announce()).await?),
        }
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Result<Wake, End>> {
        self.check_not_closed(context)?;
        let mut has_work = self.poll_output(context)?;
        has_work |= self.poll_cancel(context);
        if let Some(deadline) = self.deadline().filter(|it| self.alarm.has_rung(context, it.at)) {
            return Poll::Ready(Err(deadline.failure().into()));
        }
        if self.audit_id.is_none()
            && self.conduit.running().is_some()
            && self.alarm.has_rung(context, self.clock.asked + LONG_RUNNING)
        {
            return Poll::Ready(Ok(Wake::Overdue));
        }
        if has_work || self.poll_input(context)? {
            return Poll::Ready(Ok(Wake::Work));
        }
        if self.held.is_none() && (self.conduit.is_answered() || self.conduit.is_on_errand()) {
            // As in Postgres, a cancel that finds nothing to stop is forgotten.
            self.access.interrupt().take(Request::Cancel);
        }
        if self.is_between_transactions() {
            return self.poll_between_transactions();
        }
        Poll::Pending
    }

    fn poll_between_transactions(&mut self) -> Poll<Result<Wake, End>> {
        let interrupt = self.access.interrupt();
        if interrupt.is_raised(Request::Drain)
            && self.held.is_none()
            && self.client.next_tag().is_none()
        {
            return Poll::Ready(Err(interrupt.farewell().into()));
        }
        if interrupt.is_raised(Request::Reload) {
            return Poll::Ready(Ok(Wake::Work));
        }
        if self.access.pooling.server_fast_close
            && self.lease.as_ref().is_some_and(Lease::is_outdated)
        {
            return Poll::Ready(Err(pooler_error("database configuration changed").into()));
        }
        self.client.shrink();
        Poll::Pending
    }

    pub(super) fn check_not_closed(&self, context: &Context) -> Result<(), End> {
        let interrupt = self.access.interrupt();
        interrupt.listen(context);
        match interrupt.is_raised(Request::Close) {
            true => Err(interrupt.farewell().into()),
            false => Ok(()),
        }
    }

    /// True if that has made room for more.
    fn poll_output(&mut self, context: &mut Context) -> Result<bool, Gone> {
        let before = (self.is_backlogged(), self.client.has_room());
        let mut is_freed = false;
        if let Some((stream, link)) = self.lease.as_mut().map(Lease::parts) {
            let unsent = link.outbound().len();
            // After a failed write, what the server said before it went is still there to be read.
            if let Poll::Ready(Err(_)) = poll_send(stream, context, link.outbound(), unsent) {
                link.outbound().clear();
            }
            // The data of a COPY that has failed may be all that kept the backend busy.
            is_freed = unsent > 0 && link.outbound().is_empty() && self.conduit.is_at_rest();
        }
        if let Poll::Ready(sent) = self.client.poll_send(context) {
            sent?;
        }
        Ok(is_freed || before != (self.is_backlogged(), self.client.has_room()))
    }

    /// True if anything has come. Each side is read only as fast as the other takes it.
    fn poll_input(&mut self, context: &mut Context) -> Result<bool, End> {
        if let Some(lease) = self.lease.as_mut().filter(|_| self.client.has_room()) {
            let (stream, link) = lease.parts();
            match poll_receive(stream, context, link.inbound()) {
                Poll::Ready(Ok(())) => return Ok(true),
                Poll::Ready(Err(_)) => return Err(pooler_error("server conn crashed?").into()),
                Poll::Pending => {}
            }
        }
        if self.held.is_some() || self.is_backlogged() || !self.client.has_room() {
            self.attend(context)?;
            return Ok(false);
        }
        if self.conduit.wants_copy_data() {
            self.client.expect_bulk();
        }
        Ok(self.client.poll_receive(context)?.is_ready())
    }

    /// Watches for a client that leaves. One that has said goodbye expects its last messages to run.
    pub(super) fn attend(&mut self, context: &mut Context) -> Result<(), Gone> {
        let is_leaving = self.held.as_ref().is_some_and(|message| message[0] == b'X');
        match self.client.attend(context) {
            Err(Gone) if is_leaving || self.client.has_said_goodbye() => Ok(()),
            attended => attended,
        }
    }

    /// Passes a cancel on to the backend. True once it can no longer hit a later statement.
    fn poll_cancel(&mut self, context: &mut Context) -> bool {
        let is_running = !self.conduit.is_answered() && !self.conduit.is_on_errand();
        if self.cancel.is_none() && is_running && self.access.interrupt().take(Request::Cancel) {
            self.cancel = self.lease.as_ref().map(Lease::cancel);
        }
        self.cancel.take_if(|signal| signal.poll_unpin(context).is_ready()).is_some()
    }
}
