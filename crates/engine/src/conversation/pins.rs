//! The backends that a client holds.
//!
//! A transaction takes one at its first statement and gives it back at its end. Nothing is ever
//! committed, so a WITH HOLD cursor keeps its transaction's backend, and later transactions take
//! another: on the same one they would see its old snapshot and its old `now()`.

use std::sync::Arc;
use std::time::Duration;

use pgleash_upstream::relay::{Link, Settings};
use pgleash_upstream::{Lease, Want};
use tokio::time::Instant;

use super::{Conversation, Halt};
use crate::Failure;
use crate::forecast::counts_as_query;

/// Backends that one connection may keep for WITH HOLD cursors.
const MAX_HELD: usize = 3;
/// A shorter wait for a backend may be a mere burst.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct PinId(u32);

pub(super) struct Pin {
    pub id: PinId,
    pub lease: Lease,
    /// Set once it serves only WITH HOLD cursors.
    pub held: Option<Held>,
    /// The client's, when the transaction began or, once it is held, when it ended.
    pub settings: Arc<Settings>,
}

#[derive(Clone, Copy)]
pub(super) struct Held {
    pub since: Instant,
    pub last_used: Instant,
}

#[derive(Default)]
pub(super) struct Pins {
    /// The one that requests go to.
    pub active: Option<Pin>,
    parked: Vec<Pin>,
    last_id: PinId,
    /// When to ask the pool again whether it wants one back.
    pub next_sharing: Option<Instant>,
}

impl Pins {
    pub fn link(&mut self) -> Option<&mut Link> {
        self.active.as_mut().map(|pin| pin.lease.link())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pin> {
        self.active.iter().chain(&self.parked)
    }

    /// The backend of the open transaction.
    pub fn main(&self) -> Option<PinId> {
        self.iter().find(|pin| pin.held.is_none()).map(|pin| pin.id)
    }

    pub fn has_main(&self) -> bool {
        self.main().is_some()
    }

    /// Dropping a pin gives its backend back, after a rollback if it needs one.
    pub fn remove(&mut self, id: PinId) -> Option<Pin> {
        self.active
            .take_if(|pin| pin.id == id)
            .or_else(|| self.parked.extract_if(.., |pin| pin.id == id).next())
    }

    fn activate(&mut self, pin: Pin) {
        self.parked.extend(self.active.replace(pin));
    }
}

impl Conversation {
    /// Directs requests to the backend `home`, or to the open transaction's, under the client's settings.
    pub(super) async fn focus(&mut self, home: Option<PinId>) -> Result<(PinId, &mut Link), Halt> {
        let wanted = home.or_else(|| self.pins.main());
        if wanted.is_none() || wanted != self.pins.active.as_ref().map(|pin| pin.id) {
            if !self.steps.is_empty() {
                Box::pin(self.settle()).await?;
            }
            let pin = match wanted {
                Some(id) => self.pins.remove(id).ok_or_else(cursor_lost)?,
                None => self.acquire().await?,
            };
            self.pins.activate(pin);
        }
        let pin = self.pins.active.as_mut().ok_or_else(cursor_lost)?;
        if let Some(held) = &mut pin.held {
            held.last_used = self.now;
            self.attempt.commit();
        }
        let link = pin.lease.link();
        if !self.transaction.is_failed() {
            link.follow(self.transaction.settings());
        }
        Ok((pin.id, link))
    }

    async fn acquire(&mut self) -> Result<Pin, Halt> {
        if let Some(obstacle) = self.access.destination.as_ref().and_then(|it| it.obstacle.clone())
        {
            return Err(obstacle.into());
        }
        let want = Want {
            agent: self.access.agent.number,
            primary: self.transaction.is_serializable() || self.attempt.needs_primary,
            avoid: self.attempt.failed_server,
            patience: None,
        };
        let mut lease = match self.access.role.try_lease(want) {
            Some(lease) => lease,
            None => {
                let (role, want) =
                    (self.access.role.clone(), Want { patience: self.patience(), ..want });
                Box::pin(self.queue_for(role.lease(want))).await??
            }
        };
        self.access.status().linked(&lease);
        lease.link().begin(self.transaction.modes, self.transaction.settings());
        self.transaction.since.get_or_insert_with(Instant::now);
        self.pins.last_id.0 = self.pins.last_id.0.wrapping_add(1);
        Ok(Pin {
            id: self.pins.last_id,
            lease,
            held: None,
            settings: self.transaction.settings().clone(),
        })
    }

    /// What drivers send around their queries never gives way, nor does a read that is tried again.
    fn patience(&self) -> Option<Duration> {
        let is_query =
            self.subject.prepared().is_some_and(|it| counts_as_query(Some(it.approved())));
        (is_query && !self.attempt.is_retry())
            .then(|| (self.access.timeout() / 3).max(LEAST_PATIENCE))
    }

    /// A new transaction gets no such backend; an open one may find that its own has become so.
    pub(super) fn check_catalog_is_replayed(&self) -> Result<(), Failure> {
        if !self.pins.iter().any(|pin| pin.held.is_none() && pin.lease.is_behind_catalog()) {
            return Ok(());
        }
        let message = "pgleash: this transaction's replica lacks a recent change of the schema";
        Err(Failure::postgres("40001", message).hint("ROLLBACK and start again."))
    }

    pub(super) fn check_room_to_hold(&self) -> Result<(), Failure> {
        if self.pins.iter().filter(|pin| pin.held.is_some()).count() < MAX_HELD {
            return Ok(());
        }
        let message = format!(
            "a connection can keep WITH HOLD cursors from {MAX_HELD} transactions at a time"
        );
        Err(Failure::refusal("54000", "size", message)
            .hint("CLOSE some, or DECLARE several in one transaction."))
    }

    /// Ends the transaction of a batch that had no BEGIN. The ROLLBACK goes in the batch's own write.
    pub(super) async fn finish_implicit_transaction(&mut self) -> Result<(), Halt> {
        match &mut self.pins.active {
            Some(Pin { id, lease, held: None, .. })
                if !self.steps.is_empty()
                    && !self
                        .names
                        .portals()
                        .any(|(_, portal)| portal.is_held() && portal.home == Some(*id)) =>
            {
                lease.link().rollback();
                self.exchange().await?;
            }
            _ => self.settle().await?,
        }
        self.end_transaction(true);
        Ok(())
    }

    /// No step may be waiting.
    pub(super) fn end_transaction(&mut self, commit: bool) {
        let main = self.pins.main();
        self.names.retain_portals(|portal| portal.is_held() && (commit || portal.home != main));
        let held = Held { since: self.transaction.since.unwrap_or(self.now), last_used: self.now };
        for pin in self.pins.active.iter_mut().chain(&mut self.pins.parked) {
            if pin.held.is_none() {
                (pin.held, pin.settings) = (Some(held), self.transaction.settings().clone());
            }
        }
        self.release_unused_pins();
        self.transaction.end(commit);
        self.follow_encoding();
    }

    /// Gives back the backends whose WITH HOLD cursors are all closed. No step may be waiting.
    pub(super) fn release_unused_pins(&mut self) {
        let is_unused = |pin: &mut Pin| {
            pin.held.is_some()
                && !self.names.portals().any(|(_, portal)| portal.home == Some(pin.id))
        };
        self.pins.active.take_if(is_unused);
        self.pins.parked.retain_mut(|pin| !is_unused(pin));
    }

    /// Takes a backend from the client, and with it the portals and savepoints that live there.
    pub(super) fn lose_pin(&mut self, id: PinId, reason: &Failure) -> Option<Lease> {
        let pin = self.pins.remove(id)?;
        if pin.held.is_none() {
            self.transaction.lose_backend();
            self.names.retain_portals(|portal| !portal.is_held() || portal.home != Some(id));
        }
        for (_, portal) in self.names.portals().filter(|(_, portal)| portal.home == Some(id)) {
            portal.usage.lock().broken.get_or_insert_with(|| reason.clone());
        }
        Some(pin.lease)
    }
}

pub(super) fn cursor_lost() -> Failure {
    Failure::postgres("55000", "pgleash: the cursor was closed by an earlier error")
        .hint("DECLARE it again.")
}
