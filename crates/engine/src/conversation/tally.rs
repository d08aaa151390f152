//! Keeps a conversation's figures for the admin console.

use bytes::Bytes;
use pgleash_upstream::relay::frame;
use tokio::time::Instant;

use super::Conversation;
use crate::status::Count;

pub(super) struct Tally {
    /// When the last batch ended.
    pub rested: Instant,
    batch: Option<Instant>,
    transaction: Option<Instant>,
    /// The output that has been counted.
    sent: u64,
}

impl Tally {
    pub fn new() -> Self {
        Self { rested: Instant::now(), batch: None, transaction: None, sent: 0 }
    }

    pub fn is_in_batch(&self) -> bool {
        self.batch.is_some()
    }

    pub fn start(&mut self, now: Instant) {
        self.batch.get_or_insert(now);
    }
}

impl Conversation {
    pub(super) fn count_message(&self, message: Bytes) -> Bytes {
        let status = self.access.status();
        status.add(Count::Received, message.len() as u64);
        let mut fields = frame::Fields(&message[frame::HEADER..]);
        let (count, statement) = match message[0] {
            b'P' => (Count::ClientParses, fields.string()),
            b'B' => (Count::Binds, fields.string().and_then(|_portal| fields.string())),
            _ => return message,
        };
        status.add(count, u64::from(statement.is_some_and(|name| !name.is_empty())));
        message
    }

    pub(super) fn count_parses(&mut self) {
        let parses = self.pins.link().map_or(0, |link| link.take_parses());
        self.access.status().add(Count::ServerParses, parses.into());
    }

    /// At ReadyForQuery.
    pub(super) fn count_batch(&mut self) {
        let (status, tally) = (self.access.status(), &mut self.tally);
        let (now, sent) = (Instant::now(), self.client.position());
        let began = tally.batch.take().unwrap_or(now);
        status.requested(began);
        status.add(Count::Sent, sent.saturating_sub(tally.sent));
        status.add(Count::Queries, 1);
        status.spend(Count::QueryTime, now - began);
        (tally.rested, tally.sent) = (now, sent);
        let began = tally.transaction.take().unwrap_or(began);
        if self.transaction.is_block() {
            tally.transaction = Some(began);
        } else {
            status.add(Count::Transactions, 1);
            status.spend(Count::TransactionTime, now - began);
        }
    }

    /// Before each wait that is not for a backend's replies.
    pub(super) fn publish_state(&self) {
        let status = self.access.status();
        status.prepared(self.names.named_statements());
        if self.pins.iter().next().is_none() {
            status.unlinked();
        }
    }
}
