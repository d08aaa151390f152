//! One backend's side of the protocol, free of sockets and clocks.
//!
//! A [`Link`] writes requests into a buffer and notes, for each, the reply that it expects and
//! whether the client is to see it. Replies are then matched against that queue in order. Every
//! link opens with `BEGIN READ ONLY`, and nothing here can commit an agent's statement. The one
//! exception is a [`Conduit`], which only an observing policy can have.

mod conduit;
pub mod frame;
mod meter;
mod replies;
mod report;
mod requests;
mod rows;
mod settings;
mod slots;
mod statement;
#[cfg(test)]
mod tests;
mod transaction;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::BytesMut;

pub use conduit::{Conduit, Drift, Hold, News, Tally};
pub use meter::{Cap, Meter, Purse};
pub(crate) use replies::MAX_PLAN;
pub use replies::{Desync, Ending, Event};
pub use report::Report;
pub use requests::Arguments;
pub use settings::Settings;
use slots::{Slot, Slots};
pub use statement::{Form, Shape, Statement};
pub use transaction::Savepoint;

/// What must happen to a backend before another client may have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Idle,
    /// Every request is answered, and a transaction is open or failed.
    InTransaction,
    Busy,
}

/// A reply that the backend owes, or a place between two replies.
enum Expected {
    Parse(Slot),
    Bind,
    Close,
    DescribeStatement {
        statement: Arc<Statement>,
        slot: Slot,
        forward: bool,
    },
    /// The simple protocol has no NoData message.
    DescribePortal {
        forward_no_data: bool,
    },
    Execute(Route),
    Sync {
        ends_transaction: bool,
    },
    /// The session's settings have been committed; if skipped, they are still `previous`.
    Assigned {
        previous: Arc<Settings>,
    },
    /// The end of the requests that stand for one client message.
    Mark,
}

/// Where the rows of an Execute go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Client,
    Nowhere,
    /// The one value comes back as [`Event::Value`].
    Setting,
    /// The same, and it may be far longer.
    Plan,
}

/// The rest of a frame that is too large to wait for.
#[derive(Clone, Copy)]
struct Remainder {
    bytes: usize,
    forward: bool,
}

pub struct Link {
    requests: BytesMut,
    replies: BytesMut,
    expected: VecDeque<Expected>,
    remainder: Option<Remainder>,
    /// Set by an error or by [`Link::mute`], until the next ReadyForQuery.
    muted: bool,
    in_transaction: bool,
    /// An agent's Execute was the last thing that could make the server send.
    unflushed: bool,
    binary_copy: bool,
    parameter_types: Vec<u32>,
    slots: Slots,
    /// The body of the SQL-level prepared statement that was defined last.
    defined: Weak<Statement>,
    /// The backend's settings when it had just logged in, between transactions, and now.
    initial: Arc<Settings>,
    session: Arc<Settings>,
    current: Arc<Settings>,
    has_definitions: bool,
    /// It has run code that is neither built in nor judged.
    soiled: bool,
    /// Statements prepared for reuse since the last count.
    parses: u32,
    /// The statement whose Bind or Execute may have run code that changes settings unseen.
    suspect: Option<Weak<Statement>>,
    behind_pooler: bool,
    /// A conduit is owed replies, or is within a batch.
    is_passing: bool,
    copies: conduit::Copies,
}

impl Link {
    /// Rows are read, and passed on, in pieces of this size.
    pub const CHUNK: usize = 64 * 1024;

    pub fn new(search_path: &str) -> Self {
        let initial = Arc::new(Settings::default().with("search_path", Some(search_path)));
        Self {
            requests: BytesMut::new(),
            replies: BytesMut::new(),
            expected: VecDeque::new(),
            remainder: None,
            muted: false,
            in_transaction: false,
            unflushed: false,
            binary_copy: false,
            parameter_types: Vec::new(),
            slots: Slots::default(),
            defined: Weak::new(),
            session: initial.clone(),
            current: initial.clone(),
            initial,
            has_definitions: false,
            soiled: false,
            parses: 0,
            suspect: None,
            behind_pooler: false,
            is_passing: false,
            copies: conduit::Copies::default(),
        }
    }

    /// Each transaction may land on another session, so keep nothing there between two.
    pub fn behind_pooler(&mut self) {
        self.behind_pooler = true;
    }

    /// The bytes to send; the caller advances past those that it wrote.
    pub fn outbound(&mut self) -> &mut BytesMut {
        &mut self.requests
    }

    /// Where to read the server's bytes into.
    pub fn inbound(&mut self) -> &mut BytesMut {
        if self.replies.capacity() - self.replies.len() < Self::CHUNK / 2 {
            self.replies.reserve(Self::CHUNK);
        }
        &mut self.replies
    }

    pub fn is_answered(&self) -> bool {
        self.expected.is_empty()
    }

    /// The client has the first part of a row, and can be sent nothing else until it has the rest.
    pub fn is_mid_row(&self) -> bool {
        self.remainder.is_some_and(|remainder| remainder.forward)
    }

    pub fn condition(&self) -> Condition {
        let quiet = self.is_answered() && self.replies.is_empty() && self.remainder.is_none();
        match (quiet && !self.is_passing && self.requests.is_empty(), self.in_transaction) {
            (false, _) => Condition::Busy,
            (true, true) => Condition::InTransaction,
            (true, false) => Condition::Idle,
        }
    }

    /// Drops every further reply, up to the ReadyForQuery that answers the pending Sync.
    pub fn mute(&mut self) {
        self.muted = !self.is_answered();
    }

    /// Something may be left on the backend that ROLLBACK does not undo.
    pub fn is_soiled(&self) -> bool {
        self.soiled || self.has_definitions
    }

    /// Foreign code may have run in an exchange that went past the link.
    pub(crate) fn soil(&mut self) {
        self.soiled = true;
    }

    /// How many statements of observed clients the backend has prepared.
    pub fn prepared_statements(&self) -> usize {
        self.copies.count()
    }

    /// The pool has rolled the transaction back.
    pub fn rolled_back(&mut self) {
        self.in_transaction = false;
    }

    /// The pool has run DISCARD ALL.
    pub fn discarded(&mut self) {
        self.slots = Slots::default();
        self.copies.clear();
        self.session = self.initial.clone();
        (self.soiled, self.has_definitions, self.suspect) = (false, false, None);
    }
}
