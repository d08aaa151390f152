//! The proxy's own requests: the transaction around an agent's statements, and their settings.

use std::sync::{Arc, Weak};

use bytes::{BufMut, BytesMut};
use pgleash_gate::{Isolation, Modes};
use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::frame::put_value;
use super::requests::PRIVATE_PORTAL;
use super::settings::is_transient;
use super::slots::{Own, Slots};
use super::{Expected, Link, Route, Settings, Slot};

/// The value travels as bytea and the result is a boolean, so `client_encoding` has no say.
pub(super) const ASSIGN: &[u8] =
    b"SELECT pg_catalog.set_config($1, pg_catalog.convert_from($2, 'UTF8'), $3) IS NULL";
pub(super) const ASSIGN_TYPES: [u32; 3] = [25, 17, 16];

/// On the backend a savepoint goes by a number that is never used twice. So whatever became of an
/// interrupted request, a later one cannot reach another savepoint than the client's.
#[derive(Clone, Copy)]
pub enum Savepoint {
    Make(u64),
    Release(u64),
    RollBackTo(u64),
}

impl Link {
    /// Opens the read-only transaction that all of a lease's statements run in.
    pub fn begin(&mut self, modes: Modes, settings: &Arc<Settings>) {
        if self.requests.capacity() > 4 * Self::CHUNK {
            self.requests = BytesMut::new();
        }
        if self.behind_pooler {
            self.slots = Slots::default();
        } else if self.session != *settings {
            self.assign_to_session(settings);
        }
        self.slots.forget(Slot::Unnamed);
        self.defined = Weak::new();
        match modes_clause(modes) {
            None => self.run_kept(Own::Begin, b"BEGIN READ ONLY"),
            Some(modes) => self.run_scratch(&format!("BEGIN READ ONLY{modes}"), Route::Nowhere),
        }
        let behind_pooler = self.behind_pooler;
        if behind_pooler || settings.has_transient() {
            for (name, value) in settings.iter().filter(|it| behind_pooler || is_transient(it.0)) {
                self.assign(name, Some(value), true);
            }
        }
        self.current = settings.clone();
    }

    /// Rolls the transaction back and ends the run of requests.
    pub fn rollback(&mut self) {
        self.run_kept(Own::Rollback, b"ROLLBACK");
        self.put_sync(true);
    }

    pub fn set_modes(&mut self, modes: Modes) {
        if let Some(modes) = modes_clause(modes) {
            self.run_scratch(&format!("SET TRANSACTION{modes}"), Route::Nowhere);
        }
    }

    pub fn savepoint(&mut self, request: Savepoint) {
        let sql = match request {
            Savepoint::Make(number) => format!("SAVEPOINT s{number}"),
            Savepoint::Release(number) => format!("RELEASE s{number}"),
            Savepoint::RollBackTo(number) => format!("ROLLBACK TO s{number}"),
        };
        self.run_scratch(&sql, Route::Nowhere);
        // A rollback also undoes whatever was asserted since the savepoint.
        self.suspect = self.soiled.then(Weak::new);
    }

    /// Sets again all that the gate and the tenant rely on, which foreign code may have changed.
    pub(super) fn reassert(&mut self) {
        self.assign("standard_conforming_strings", Some("on"), true);
        for (name, value) in self.current.clone().parse_relevant() {
            self.assign(name, Some(value), true);
        }
    }

    /// Brings the open transaction to `settings`.
    pub fn follow(&mut self, settings: &Arc<Settings>) {
        if !Arc::ptr_eq(&self.current, settings) {
            for (name, value) in self.current.clone().changes_to(settings) {
                self.assign(name, value, true);
            }
            self.assume(settings);
        }
    }

    /// Notes that the agent's own statement has brought the transaction to `settings`.
    pub fn assume(&mut self, settings: &Arc<Settings>) {
        self.current = settings.clone();
        self.slots.forget(Slot::Unnamed);
    }

    /// Asks for a setting as Postgres spells it. Unlike a SELECT, SHOW takes no snapshot, so
    /// SET TRANSACTION may still follow.
    pub fn show(&mut self, name: &str) {
        let name = escape_identifier(name);
        self.run_scratch(&format!("SHOW {name}"), Route::Setting);
    }

    /// Clients with equal settings then pay nothing for them. This is the only COMMIT that a
    /// backend ever gets. No Sync follows it, so if it fails the agent's statement is skipped.
    fn assign_to_session(&mut self, settings: &Arc<Settings>) {
        let previous = std::mem::replace(&mut self.session, settings.clone());
        let changes: Vec<_> =
            previous.changes_to(settings).filter(|(name, _)| !is_transient(name)).collect();
        if changes.is_empty() {
            return;
        }
        self.run_scratch("BEGIN READ ONLY ISOLATION LEVEL READ COMMITTED", Route::Nowhere);
        changes.into_iter().for_each(|(name, value)| self.assign(name, value, false));
        self.run_scratch("COMMIT", Route::Nowhere);
        self.expected.push_back(Expected::Assigned { previous });
    }

    fn assign(&mut self, name: &str, value: Option<&str>, local: bool) {
        if is_transient(name) {
            // Unlike the SELECT below this takes no snapshot, so SET TRANSACTION may still follow.
            let value = value.map_or("DEFAULT".to_owned(), escape_literal);
            return self.run_scratch(&format!("SET LOCAL {name} TO {value}"), Route::Nowhere);
        }
        if self.slots.claim(Own::Assign) {
            self.put_parse(Slot::Own(Own::Assign), ASSIGN, &ASSIGN_TYPES);
        }
        self.close_portal(PRIVATE_PORTAL);
        self.put_bind(PRIVATE_PORTAL, Slot::Own(Own::Assign), |body| {
            put_assignment(body, name, value, local);
        });
        self.put_execute(PRIVATE_PORTAL, 0, Route::Nowhere);
    }

    /// For the two ends of a transaction, where the client has no portal to lose.
    fn run_kept(&mut self, own: Own, sql: &[u8]) {
        if self.slots.claim(own) {
            self.put_parse(Slot::Own(own), sql, &[]);
        }
        self.put_bind(b"", Slot::Own(own), |body| body.put_bytes(0, 6));
        self.put_execute(b"", 0, Route::Nowhere);
    }

    fn run_scratch(&mut self, sql: &str, route: Route) {
        self.put_parse(Slot::Scratch, sql.as_bytes(), &[]);
        self.close_portal(PRIVATE_PORTAL);
        self.put_bind(PRIVATE_PORTAL, Slot::Scratch, |body| body.put_bytes(0, 6));
        self.put_execute(PRIVATE_PORTAL, 0, route);
    }
}

/// The arguments of a Bind of [`ASSIGN`].
pub(super) fn put_assignment(body: &mut BytesMut, name: &str, value: Option<&str>, local: bool) {
    body.extend_from_slice(&[0, 1, 0, 1, 0, 3]); // three values, all binary
    put_value(body, Some(name.as_bytes()));
    put_value(body, value.map(str::as_bytes));
    put_value(body, Some(&[u8::from(local)]));
    body.put_u16(0);
}

fn modes_clause(modes: Modes) -> Option<String> {
    let isolation = match modes.isolation {
        None if modes.deferrable.is_none() => return None,
        None => "",
        Some(Isolation::ReadUncommitted) => " ISOLATION LEVEL READ UNCOMMITTED",
        Some(Isolation::ReadCommitted) => " ISOLATION LEVEL READ COMMITTED",
        Some(Isolation::RepeatableRead) => " ISOLATION LEVEL REPEATABLE READ",
        Some(Isolation::Serializable) => " ISOLATION LEVEL SERIALIZABLE",
    };
    let deferrable =
        modes.deferrable.map_or("", |on| if on { " DEFERRABLE" } else { " NOT DEFERRABLE" });
    Some(format!("{isolation}{deferrable}"))
}
