//! Taking a backend from the pool, and giving it back when the pool mode says so.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use pgleash_policy::PoolMode;
use pgleash_upstream::relay::Condition;
use pgleash_upstream::{Lease, Want};
use tokio::time::Instant;

use super::{End, Observer};
use crate::Failure;
use crate::interrupt::Request;
use crate::status::Count;

/// PgBouncer's notice, which clients may look for.
const QUEUED: &str = "No server connection available in postgres backend, client being queued";

impl Observer {
    /// False if the client has cancelled its statement meanwhile.
    pub(super) async fn acquire(&mut self) -> Result<bool, End> {
        let want = Want { agent: self.access.agent.number, primary: true, ..Want::default() };
        let mut lease = match self.access.role.try_lease(want) {
            Some(lease) => lease,
            None => {
                self.access.status().waiting(self.clock.asked);
                let waited = Box::pin(self.queue(want)).await;
                self.access.end_pool_wait();
                let Ok(Some(lease)) = waited else {
                    self.access.status().unlinked();
                    return waited.map(|_| false);
                };
                self.clock.ask(Instant::now());
                lease
            }
        };
        self.access.status().linked(&lease);
        self.conduit.attach(lease.link());
        self.lease = Some(lease);
        Ok(true)
    }

    async fn queue(&mut self, want: Want) -> Result<Option<Lease>, End> {
        let role = self.access.role.clone();
        let mut lease = pin!(role.lease(want));
        let deadline = self.queue_deadline();
        let mut notify_at =
            self.access.pooling.query_wait_notify.and_then(|it| self.clock.asked.checked_add(it));
        poll_fn(|context| {
            self.check_not_closed(context)?;
            if self.access.interrupt().take(Request::Cancel) {
                return Poll::Ready(Ok(None));
            }
            if let Poll::Ready(lease) = lease.as_mut().poll(context) {
                return Poll::Ready(Ok(Some(lease.map_err(Failure::from)?)));
            }
            if notify_at.take_if(|at| self.alarm.has_rung(context, *at)).is_some() {
                let notice = Failure::postgres("00000", QUEUED);
                notice.encode("NOTICE", self.encoding(), self.client.output());
                self.client.release();
            }
            self.attend(context)?;
            match deadline.filter(|deadline| self.alarm.has_rung(context, deadline.at)) {
                Some(deadline) => Poll::Ready(Err(deadline.failure().into())),
                None => Poll::Pending,
            }
        })
        .await
    }

    /// Tidies up after a ReadyForQuery that nothing has followed.
    pub(super) fn rest(&mut self) {
        if !self.conduit.is_at_rest() || self.is_setting_up {
            return;
        }
        self.doubt_unreported_settings();
        if self.read_back_search_path() || !self.is_between_transactions() {
            return;
        }
        self.clock.transaction = None;
        if self.access.pooling.mode != PoolMode::Session
            && self.lease.take_if(|lease| lease.link().condition() == Condition::Idle).is_some()
        {
            // The pool sees a cancel in flight to its end before anybody else has the backend.
            self.cancel = None;
            self.access.status().unlinked();
        }
    }

    pub(super) fn end_transaction(&mut self, now: Instant) {
        self.cursors.end_transaction();
        if let Some(since) = self.clock.transaction.take() {
            self.access.status().add(Count::Transactions, 1);
            self.access.status().spend(Count::TransactionTime, now - since);
        }
    }

    /// The client is leaving. The pool rolls back, or closes, what it leaves unfinished.
    pub(super) fn forsake_backend(&mut self) {
        self.doubt_unreported_settings();
        let Some(mut lease) = self.lease.take() else { return };
        if self.conduit.status() != b'I' || self.search_path != super::SearchPath::Known {
            let link = lease.link();
            link.session().clone().iter().for_each(|(name, _)| link.note_setting(name, None));
        }
        if self.access.pooling.mode == PoolMode::Session {
            lease.end_session();
        }
        self.access.status().unlinked();
    }
}
