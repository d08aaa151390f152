//! Keeps the messages of a read for as long as it could be run again without the client knowing.
//!
//! That holds while it has its backend's transaction to itself and none of its replies has left.
//! A read gets one more try after its backend fails, and one without statement reuse after any
//! error in a reused statement, so that errors are exactly those of the agent's own text.

use std::collections::VecDeque;

use bytes::Bytes;
use pgleash_upstream::ServerId;

#[derive(Default)]
pub(super) struct Attempt {
    messages: Vec<Bytes>,
    /// Where the client's output stood at the start; `None` once there is no way back.
    output_start: Option<u64>,
    replay: VecDeque<Bytes>,
    /// Queries charged to the rate limit since the start, and those that a retry need not pay again.
    charged: u32,
    credit: u32,
    pub without_reuse: bool,
    pub needs_primary: bool,
    pub failed_server: Option<ServerId>,
}

impl Attempt {
    pub fn start(&mut self, repeatable: bool, output_position: u64) {
        self.messages.clear();
        self.charged = 0;
        self.output_start = repeatable.then_some(output_position);
    }

    pub fn note(&mut self, message: &Bytes) {
        if self.is_repeatable() {
            self.messages.push(message.clone());
        }
    }

    pub fn is_repeatable(&self) -> bool {
        self.output_start.is_some()
    }

    pub fn is_retry(&self) -> bool {
        self.without_reuse || self.needs_primary || self.failed_server.is_some()
    }

    pub fn commit(&mut self) {
        self.output_start = None;
        self.messages.clear();
    }

    /// Queues the messages to be handled again, and returns where the client's output stood.
    pub fn rewind(&mut self) -> Option<u64> {
        self.messages.drain(..).rev().for_each(|message| self.replay.push_front(message));
        self.credit += self.charged;
        self.output_start.take()
    }

    pub fn replayed(&mut self) -> Option<Bytes> {
        self.replay.pop_front()
    }

    /// The type of the next message to be replayed.
    pub fn next_tag(&self) -> Option<u8> {
        self.replay.front().map(|message| message[0])
    }

    /// Counts a query; true if an earlier try has paid for it.
    pub fn is_paid(&mut self) -> bool {
        self.charged += 1;
        let paid = self.credit > 0;
        self.credit -= u32::from(paid);
        paid
    }

    /// The first query has been paid for already.
    pub fn prepay(&mut self) {
        self.credit = 1;
    }

    /// The batch is over.
    pub fn finish(&mut self) {
        self.commit();
        (self.credit, self.without_reuse, self.failed_server) = (0, false, None);
        self.needs_primary = false;
    }
}
