//! What follows an error: stop the backend, try again or tell the client, and fail the transaction.

use std::future::poll_fn;
use std::time::Duration;

use pgleash_upstream::Lease;
use pgleash_upstream::relay::Form;
use tokio::time::Instant;

use super::exchange::Wake;
use super::pins::cursor_lost;
use super::record::Subject;
use super::transaction::aborted;
use super::{Conversation, Halt, Phase};
use crate::Failure;

/// From a cancel to the terminate that ends a query which traps it.
const TERMINATE_AFTER: Duration = Duration::from_secs(1);
/// A result that ran into a cap has usually ended by itself by then, and needs no cancel.
const CAP_GRACE: Duration = Duration::from_millis(50);

/// The connection is over; see [`Halt::Closed`].
type Closed = Option<Failure>;

impl Conversation {
    pub(super) async fn recover(&mut self, mut halt: Halt) -> Result<(), Closed> {
        let failure = loop {
            match halt {
                Halt::Closed(reason) => return Err(reason),
                Halt::Refused(failure) => match self.settle().await {
                    Ok(()) => break self.record_refused(failure),
                    // An earlier message failed, and the refused one is among those that are skipped.
                    Err(earlier) => halt = earlier,
                },
                Halt::Broke(failure) => return self.recover_step(failure, false).await,
                Halt::Lost(failure) => return self.recover_step(failure, true).await,
            }
        };
        self.report(&failure);
        Ok(())
    }

    fn record_refused(&mut self, failure: Failure) -> Failure {
        let subject = std::mem::replace(&mut self.subject, Subject::None);
        self.record_failure(&subject, None, &failure).err().unwrap_or(failure)
    }

    async fn recover_step(&mut self, failure: Failure, is_lost: bool) -> Result<(), Closed> {
        self.subject = Subject::None;
        self.shown.clear();
        if self.steps.is_empty() {
            // Every message was answered; only our own ROLLBACK or Sync went wrong.
            return self.give_up_backend(&failure, is_lost).await;
        }
        if self.may_retry(&failure, is_lost) {
            return self.retry(&failure, is_lost).await;
        }
        let told = self.fail_steps(&failure, is_lost)?;
        self.stop_backend(&failure, is_lost).await?;
        if let Some(id) =
            self.pins.active.as_ref().filter(|pin| pin.held.is_some()).map(|pin| pin.id)
        {
            self.lose_pin(id, &cursor_lost());
        }
        self.report(&told);
        Ok(())
    }

    async fn give_up_backend(&mut self, failure: &Failure, is_lost: bool) -> Result<(), Closed> {
        self.stop_backend(failure, is_lost).await?;
        if self.transaction.is_block() || self.phase != Phase::Closing {
            self.report(failure);
        } else {
            self.end_transaction(true);
            self.ready();
        }
        Ok(())
    }

    /// Decides, and notes what the next try must do differently.
    fn may_retry(&mut self, failure: &Failure, is_lost: bool) -> bool {
        let Some(pin) = self.pins.active.as_mut().filter(|_| self.attempt.is_repeatable()) else {
            return false;
        };
        // A standby cancels reads that are in the way of its replay.
        let is_conflict = pin.lease.is_replica() && matches!(failure.code(), "40001" | "40P01");
        if is_lost || is_conflict {
            return self.attempt.failed_server.replace(pin.lease.server()).is_none();
        }
        if failure.is_about_unlogged_table() && self.access.database.may_use_primary() {
            return !std::mem::replace(&mut self.attempt.needs_primary, true);
        }
        let reused = self.steps.front().and_then(|step| step.subject.prepared());
        let Some(reused) = reused.filter(|prepared| prepared.statement.form() == Form::Lookup)
        else {
            return false;
        };
        if !failure.is_from_server() || matches!(failure.code(), "57014" | "55P03") {
            return false;
        }
        pin.lease.link().forget(&reused.statement);
        !std::mem::replace(&mut self.attempt.without_reuse, true)
    }

    async fn retry(&mut self, failure: &Failure, is_lost: bool) -> Result<(), Closed> {
        while let Some(mut step) = self.steps.pop_front() {
            if let Some(audit_id) = step.run().and_then(|run| run.audit_id) {
                self.record_failure(&step.subject, Some(audit_id), failure).ok();
            }
        }
        self.stop_backend(failure, is_lost).await?;
        self.pins.active = None;
        self.names.undo(0);
        if let Some(output_start) = self.attempt.rewind() {
            self.client.retract(output_start);
        }
        self.phase = Phase::Open;
        Ok(())
    }

    /// Records the failure against its step and drops the later ones. Returns what to tell the client.
    fn fail_steps(&mut self, failure: &Failure, is_lost: bool) -> Result<Failure, Closed> {
        let names_mark = self.steps.front().map_or(usize::MAX, |step| step.names_mark);
        // A server's error comes in its place. Ours may come while replies are still held back.
        let is_in_place = failure.is_from_server() && !is_lost;
        let running =
            self.steps.iter_mut().position(|step| step.run().is_some()).filter(|_| !is_in_place);
        self.steps.drain(..running.unwrap_or(0));
        let mut recorded = Ok(());
        if let Some(step) = self.steps.front_mut() {
            let audit_id = step.run().and_then(|run| run.audit_id);
            let subject = step.subject.clone();
            if let Some(run) = step.run().filter(|_| !is_in_place) {
                run.portal.source().usage.lock().broken = Some(failure.clone());
            }
            // The `started` record of a statement that failed before its Execute is closed here too.
            let audit_id = audit_id.or_else(|| self.running().and_then(|run| run.audit_id.take()));
            recorded = self.record_failure(&subject, audit_id, failure);
        }
        self.steps.pop_front();
        match is_in_place {
            true => self.steps.clear(),
            false => self.record_abandoned(&Failure::postgres(
                "57014",
                "pgleash: dropped after an earlier error",
            )),
        }
        self.names.undo(names_mark);
        let told = recorded.err().unwrap_or_else(|| failure.clone());
        if told.rule() == Failure::unrecorded().rule() {
            if self.pins.link().is_some_and(|link| link.is_mid_row()) {
                return Err(None);
            }
            self.client.retract(self.turn.output_start);
        }
        Ok(told)
    }

    /// Drops the backend's remaining replies, with the watchdog's help if they do not end. On
    /// return the statement is gone from the server, or the backend is gone from this client.
    async fn stop_backend(&mut self, failure: &Failure, is_lost: bool) -> Result<(), Closed> {
        let Some(link) = self.pins.link().filter(|_| !is_lost) else {
            return self.drop_backend(Lease::fail);
        };
        link.mute();
        let mut wake_at = Instant::now()
            + match failure.code() {
                _ if failure.is_from_server() => TERMINATE_AFTER,
                "57014" => Duration::ZERO,
                _ => CAP_GRACE,
            };
        let mut signal = None;
        loop {
            if self.next_event().is_err() {
                return self.drop_backend(Lease::fail);
            }
            let Some(pin) = &mut self.pins.active else { return Ok(()) };
            let is_mid_row = pin.lease.link().is_mid_row();
            if pin.lease.link().is_answered() {
                break;
            }
            if is_mid_row {
                self.client.release();
            }
            match poll_fn(|context| self.poll_backend(context, wake_at, true)).await {
                Ok(Wake::Replies) => {}
                Ok(Wake::Alarm) if signal.is_none() => {
                    signal = self.pins.active.as_ref().map(|pin| pin.lease.cancel());
                    wake_at = Instant::now() + TERMINATE_AFTER;
                }
                Ok(Wake::Alarm) => return self.drop_backend(Lease::terminate),
                Err(Halt::Closed(reason)) => return Err(reason),
                Err(_) => return self.drop_backend(Lease::fail),
            }
        }
        // A cancel that is still on its way could hit this client's next statement.
        if let Some(signal) = signal {
            signal.await;
        }
        Ok(())
    }

    fn drop_backend(&mut self, end: fn(Lease)) -> Result<(), Closed> {
        let Some(pin) = &mut self.pins.active else { return Ok(()) };
        let (id, is_mid_row) = (pin.id, pin.lease.link().is_mid_row());
        let lease = match self.attempt.is_repeatable() {
            // No portal or savepoint has been confirmed there, and the clock must run on for a retry.
            true => self.pins.remove(id).map(|pin| pin.lease),
            false => self.lose_pin(id, &cursor_lost()),
        };
        lease.into_iter().for_each(end);
        // Half a row cannot be followed by an error.
        if is_mid_row { Err(None) } else { Ok(()) }
    }

    /// Tells the client, and leaves its transaction as Postgres would.
    fn report(&mut self, failure: &Failure) {
        match self.client.collector() {
            Some(collector) => collector.failure = Some(failure.clone()),
            None => failure.encode("ERROR", self.encoding, self.client.output()),
        }
        self.attempt.commit();
        self.names.commit();
        if self.transaction.is_block() {
            if !self.transaction.is_failed() {
                // Not even a ROLLBACK that was bound before the error can run after it.
                let epoch = self.transaction.savepoint_epoch();
                for (_, portal) in self
                    .names
                    .portals()
                    .filter(|(_, portal)| portal.home.is_none() && portal.epoch >= epoch)
                {
                    portal.usage.lock().broken = Some(aborted());
                }
            }
            self.transaction.fail();
            self.follow_encoding();
            // Nothing but its end can follow, so its backend need not wait for that.
            if !self.transaction.has_savepoints() {
                self.pins.main().and_then(|id| self.lose_pin(id, &cursor_lost()));
                self.transaction.lose_backend();
            }
        } else {
            self.end_transaction(false);
        }
        match self.phase {
            Phase::Closing => self.ready(),
            _ => self.phase = Phase::Skipping,
        }
    }
}
