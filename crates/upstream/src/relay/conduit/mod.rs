//! Observe mode's relay: a client's own messages go to a backend as they are, and commit.
//!
//! A [`Conduit`] belongs to the client and moves from backend to backend with it. It queues the
//! replies that are due, so as to know which statement each one ends, which requests an error made
//! the server skip, and when the backend is free for somebody else. `T` is what the caller wants
//! to be told about a statement or a portal.

mod copies;
mod copy_in;
mod errands;
mod names;
mod replies;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::BytesMut;
use pgleash_gate::Passthrough;

use super::{Link, Meter, Report};
pub(super) use copies::Copies;
use copies::{Definition, Key};
use copy_in::CopyIn;
use names::Names;

/// Why a message has not been taken.
#[derive(Debug, PartialEq, Eq)]
pub enum Hold {
    /// Its meaning depends on replies that are on their way. Offer it again after them.
    Wait,
    NoSuchStatement,
    DuplicateStatement,
    /// The server is reading COPY data, and would hang up on anything else.
    InCopy,
}

#[derive(Debug, PartialEq, Eq)]
pub enum News<T> {
    /// A statement has ended, a request has failed, or ReadyForQuery has come (`is_ready`).
    Answered { subject: Option<T>, error: Option<Report>, is_ready: bool },
    /// The server has said which types a statement's parameters have.
    Described { subject: T, types: Vec<u32> },
    /// ParameterStatus, which has not been forwarded. `is_ours` if an errand caused it.
    Parameter { name: String, value: Vec<u8>, is_ours: bool },
    /// The answer to [`Conduit::show`].
    Shown(Vec<u8>),
    /// The server is hanging up, or an errand has failed. The client has not been told.
    Broken(Report),
}

/// What the client may have done to settings that the server does not report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Drift {
    #[default]
    None,
    /// SET or RESET.
    Set,
    Discarded,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Parse,
    Bind,
    Describe,
    Execute,
    Close,
    /// Also a FunctionCall.
    Query,
    Sync,
    /// A CopyDone or CopyFail that was sent before the server asked for data. It has no reply.
    CopyEnd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Client,
    /// The server was not asked: we answer when its turn comes.
    Local,
    /// It makes way for a request of the client, who hears of it only if it fails.
    Aside,
    /// Our own business.
    Errand,
    /// Its reply shows that no earlier Sync is still to be answered.
    Fence,
}

/// What a request has to do with the backend's copy of a statement.
enum Touch {
    Makes(Key, u64),
    Uses(Key),
    Drops(u64),
}

struct Expected<T> {
    request: Request,
    route: Route,
    subject: Option<T>,
    touch: Option<Touch>,
    /// Whether it has a change pending in `statements`, or in `portals`.
    names_statement: bool,
    names_portal: bool,
    /// It may drop every prepared statement.
    is_barrier: bool,
}

#[derive(Clone)]
struct Named<T> {
    definition: Arc<Definition>,
    subject: T,
}

/// How many requests the relay has renamed or made, since they were last taken.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub client_parses: u64,
    pub server_parses: u64,
    pub binds: u64,
}

pub struct Conduit<T> {
    _leave: Passthrough,
    expected: VecDeque<Expected<T>>,
    statements: Names<Named<T>>,
    portals: Names<T>,
    /// The number of Syncs sent. An error reaches no further than its batch.
    batch: u64,
    barriers: usize,
    /// Requests have been answered whose Sync has not.
    in_batch: bool,
    /// The server ignores all up to a Sync that the client has yet to send.
    skipping: bool,
    unflushed: bool,
    /// The backend's unnamed statement is this client's.
    has_unnamed: bool,
    is_ending: bool,
    /// The errand under way is a SHOW.
    is_showing: bool,
    /// Of the Query or Sync at the head of the queue.
    error: Option<Report>,
    status: u8,
    copy: CopyIn,
    meter: Meter,
    /// How many statements a backend keeps for its clients; at 0 their names pass unchanged.
    pub capacity: usize,
    pub tally: Tally,
    /// Since it was last taken.
    pub drift: Drift,
}

impl<T> Expected<T> {
    fn new(request: Request, route: Route) -> Self {
        Self {
            request,
            route,
            subject: None,
            touch: None,
            names_statement: false,
            names_portal: false,
            is_barrier: false,
        }
    }

    fn is_run(&self) -> bool {
        matches!(self.request, Request::Execute | Request::Query) && self.route == Route::Client
    }
}

impl<T: Clone> Conduit<T> {
    pub fn new(leave: Passthrough) -> Self {
        Self {
            _leave: leave,
            expected: VecDeque::new(),
            statements: Names::default(),
            portals: Names::default(),
            batch: 0,
            barriers: 0,
            in_batch: false,
            skipping: false,
            unflushed: false,
            has_unnamed: false,
            is_ending: false,
            is_showing: false,
            error: None,
            status: b'I',
            copy: CopyIn::default(),
            meter: Meter::new(u64::MAX, u64::MAX),
            capacity: 0,
            tally: Tally::default(),
            drift: Drift::None,
        }
    }

    /// Starts on an idle backend that others may have used.
    pub fn attach(&mut self, link: &mut Link) {
        self.has_unnamed = false;
        for buffer in [&mut link.requests, &mut link.replies] {
            if buffer.is_empty() && buffer.capacity() > 4 * Link::CHUNK {
                *buffer = BytesMut::new();
            }
        }
    }

    pub fn is_answered(&self) -> bool {
        self.expected.is_empty()
    }

    /// The last word was ReadyForQuery, and nothing has been asked since.
    pub fn is_at_rest(&self) -> bool {
        self.is_answered() && !self.in_batch && !self.skipping && !self.copy.has_strays()
    }

    /// Messages have been passed on whose Sync is still to come.
    pub fn is_in_batch(&self) -> bool {
        let is_open = |last: &Expected<T>| !matches!(last.request, Request::Query | Request::Sync);
        self.expected.back().map_or(self.in_batch, is_open)
    }

    /// As of the last ReadyForQuery.
    pub fn status(&self) -> u8 {
        self.status
    }

    /// The first execution among the requests. The server holds back its replies to the Parse and
    /// Bind before it, so this is what it is most likely busy with.
    pub fn running(&self) -> Option<&T> {
        self.expected.iter().find(|expected| expected.is_run())?.subject.as_ref()
    }

    /// The client's output ends with what may be the end of a result that has yet to be reported.
    pub fn is_ending(&self) -> bool {
        self.is_ending
    }

    /// The rows and bytes relayed since the last call.
    pub fn take_delivered(&mut self) -> (u64, u64) {
        (std::mem::take(&mut self.meter.rows), std::mem::take(&mut self.meter.bytes))
    }

    pub fn statement_count(&self) -> usize {
        self.statements.named_count()
    }

    /// The client has dropped a statement in SQL.
    pub fn deallocated(&mut self, name: &[u8]) {
        self.statements.remove(name);
    }

    /// Gives up on the backend, and returns the executions that it may have begun.
    pub fn abandon(&mut self) -> impl Iterator<Item = T> {
        self.expected.drain(..).filter(Expected::is_run).filter_map(|expected| expected.subject)
    }

    fn expect(&mut self, link: &mut Link, expected: Expected<T>) {
        if expected.route != Route::Local {
            self.unflushed = !matches!(expected.request, Request::Query | Request::Sync);
        }
        self.batch += u64::from(expected.request == Request::Sync);
        self.barriers += usize::from(expected.is_barrier);
        self.expected.push_back(expected);
        link.is_passing = true;
    }
}
