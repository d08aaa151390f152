//! Requests on an agent's behalf. They always use the extended protocol, in which Postgres
//! refuses a second statement even if its parser and ours disagree.

use std::sync::{Arc, Weak};

use bytes::{BufMut, BytesMut};

use super::{Expected, Link, Route, Slot, Statement, frame};

/// The portal of statements that the client did not bind, so that its unnamed portal survives.
pub(super) const PRIVATE_PORTAL: &[u8] = b"pgleash private portal";

/// The two halves of a Bind after its names, each with its counts, as the client sent them.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub parameters: &'a [u8],
    pub result_formats: &'a [u8],
}

impl Arguments<'_> {
    pub const NONE: Self = Self { parameters: &[0; 4], result_formats: &[0; 2] };
    pub const BINARY_RESULT: Self = Self { result_formats: &[0, 1, 0, 1], ..Self::NONE };
}

impl Link {
    /// Parses `statement` even if the backend has it, so that errors and types are today's.
    pub fn parse(&mut self, statement: &Arc<Statement>) {
        self.turn_to(statement);
        self.parse_into_slot(statement);
    }

    pub fn describe_statement(&mut self, statement: &Arc<Statement>) {
        let slot = self.slot_of(statement);
        self.describe(statement, slot, true);
    }

    pub fn bind(&mut self, portal: &[u8], statement: &Arc<Statement>, arguments: Arguments) {
        let slot = self.slot_of(statement);
        let lifted = statement.approved().lookup().filter(|_| statement.is_lifted());
        self.put_bind(portal, slot, |body| {
            match lifted {
                None => body.extend_from_slice(arguments.parameters),
                Some(lookup) => {
                    body.put_u16(0);
                    body.put_u16(lookup.values().len() as u16);
                    lookup
                        .values()
                        .for_each(|value| frame::put_value(body, Some(value.as_bytes())));
                }
            }
            body.extend_from_slice(arguments.result_formats);
        });
        self.suspect = self.soiled.then(|| Arc::downgrade(statement));
    }

    pub fn describe_portal(&mut self, portal: &[u8], forward_no_data: bool) {
        frame::put(&mut self.requests, b'D', |body| put_target(body, b'P', portal));
        self.expected.push_back(Expected::DescribePortal { forward_no_data });
    }

    /// `statement` is the one that `portal` was bound to.
    pub fn execute(&mut self, portal: &[u8], statement: &Arc<Statement>, max_rows: u32) {
        self.suspect.take_if(|bound| bound.as_ptr() == Arc::as_ptr(statement));
        self.turn_to(statement);
        self.suspect = self.soiled.then(Weak::new);
        self.put_execute(portal, max_rows, Route::Client);
        self.unflushed = true;
    }

    pub fn close_portal(&mut self, portal: &[u8]) {
        frame::put(&mut self.requests, b'C', |body| put_target(body, b'P', portal));
        self.expected.push_back(Expected::Close);
    }

    /// Runs a statement that has no parameters and no rows.
    pub fn run(&mut self, statement: &Arc<Statement>) {
        self.close_portal(PRIVATE_PORTAL);
        self.bind(PRIVATE_PORTAL, statement, Arguments::NONE);
        self.put_execute(PRIVATE_PORTAL, 0, Route::Nowhere);
    }

    /// Asks for the plan of `statement`, which has just been bound to `arguments`. `sql` is its EXPLAIN.
    pub fn explain(&mut self, statement: &Arc<Statement>, sql: &[u8], arguments: Arguments) {
        // From its sixth run on Postgres may use one plan for all values, which is not the one judged.
        self.forget(statement);
        self.turn_to(statement);
        self.put_parse(
            Slot::Scratch,
            &[statement.byline().as_bytes(), sql].concat(),
            statement.types(),
        );
        self.close_explain();
        self.put_bind(PRIVATE_PORTAL, Slot::Scratch, |body| {
            body.extend_from_slice(arguments.parameters);
            body.put_u16(0);
        });
        self.put_execute(PRIVATE_PORTAL, 0, Route::Plan);
        self.defined = Weak::new();
        self.suspect = self.soiled.then(Weak::new);
    }

    pub fn close_explain(&mut self) {
        self.close_portal(PRIVATE_PORTAL);
    }

    /// Runs the PREPARE `statement`, in place of whatever the backend knows as `name`.
    pub fn define(&mut self, name: &[u8], statement: &Arc<Statement>) {
        if self.defined.as_ptr() != Arc::as_ptr(statement) {
            frame::put(&mut self.requests, b'C', |body| put_target(body, b'S', name));
            self.expected.push_back(Expected::Close);
            self.run(statement);
            self.defined = Arc::downgrade(statement);
            self.has_definitions = true;
        }
    }

    /// Stops trusting the backend's copy of `statement`.
    pub fn forget(&mut self, statement: &Arc<Statement>) {
        if let Some(slot) = self.slots.find(statement, &self.current) {
            self.slots.forget(slot);
        }
    }

    /// Asks for [`Event::Reached`](super::Event::Reached) once all requests so far have succeeded.
    pub fn mark(&mut self) {
        self.expected.push_back(Expected::Mark);
    }

    /// Ends a run of requests. Inside our transaction a Sync commits nothing and closes nothing.
    pub fn sync(&mut self) {
        self.put_sync(false);
    }

    pub(super) fn put_sync(&mut self, ends_transaction: bool) {
        frame::put_empty(&mut self.requests, b'S');
        self.expected.push_back(Expected::Sync { ends_transaction });
        self.unflushed = false;
    }

    /// The server holds replies back until a Sync. Each statement of a pipeline has its own
    /// deadline, so we must hear of one's end before the next one starts.
    fn flush(&mut self) {
        if std::mem::take(&mut self.unflushed) {
            frame::put_empty(&mut self.requests, b'H');
        }
    }

    fn turn_to(&mut self, statement: &Statement) {
        self.flush();
        if self.suspect.take().is_some() {
            self.reassert();
        }
        self.soiled |= statement.approved().runs_foreign_code();
    }

    fn slot_of(&mut self, statement: &Arc<Statement>) -> Slot {
        self.turn_to(statement);
        self.slots.find(statement, &self.current).unwrap_or_else(|| self.parse_into_slot(statement))
    }

    /// How many statements have been prepared for reuse since the last call.
    pub fn take_parses(&mut self) -> u32 {
        std::mem::take(&mut self.parses)
    }

    fn parse_into_slot(&mut self, statement: &Arc<Statement>) -> Slot {
        let slot = self.slots.assign(statement, &self.current);
        self.parses += u32::from(slot != Slot::Unnamed);
        // The engine never asks for this. If it did, the server would read a text that nobody judged.
        let sql = if statement.holds_under(&self.current) {
            statement.bytes()
        } else {
            b"pgleash_verdict_does_not_hold"
        };
        self.put_parse(slot, &[statement.byline().as_bytes(), sql].concat(), statement.types());
        // A table may have changed since the client learnt the statement's types.
        if statement.form() != super::Form::Unnamed || statement.shape().is_some() {
            self.describe(statement, slot, false);
        }
        slot
    }

    fn describe(&mut self, statement: &Arc<Statement>, slot: Slot, forward: bool) {
        frame::put(&mut self.requests, b'D', |body| put_slot(body, slot));
        self.expected.push_back(Expected::DescribeStatement {
            statement: statement.clone(),
            slot,
            forward,
        });
    }

    pub(super) fn put_parse(&mut self, slot: Slot, sql: &[u8], types: &[u32]) {
        if slot != Slot::Unnamed {
            frame::put(&mut self.requests, b'C', |body| put_slot(body, slot));
            self.expected.push_back(Expected::Close);
        }
        frame::put(&mut self.requests, b'P', |body| {
            slot.put_name(body);
            frame::put_string(body, sql);
            frame::put_types(body, types);
        });
        self.expected.push_back(Expected::Parse(slot));
    }

    pub(super) fn put_bind(
        &mut self,
        portal: &[u8],
        slot: Slot,
        arguments: impl FnOnce(&mut BytesMut),
    ) {
        frame::put(&mut self.requests, b'B', |body| {
            frame::put_string(body, portal);
            slot.put_name(body);
            arguments(body);
        });
        self.expected.push_back(Expected::Bind);
    }

    pub(super) fn put_execute(&mut self, portal: &[u8], max_rows: u32, route: Route) {
        frame::put(&mut self.requests, b'E', |body| {
            frame::put_string(body, portal);
            body.put_u32(max_rows);
        });
        self.expected.push_back(Expected::Execute(route));
    }
}

pub(super) fn put_target(body: &mut BytesMut, kind: u8, name: &[u8]) {
    body.put_u8(kind);
    frame::put_string(body, name);
}

fn put_slot(body: &mut BytesMut, slot: Slot) {
    body.put_u8(b'S');
    slot.put_name(body);
}
