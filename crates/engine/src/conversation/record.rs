//! A conversation's audit records.

use std::borrow::Cow;
use std::sync::Arc;

use pgleash_gate::MASK;
use pgleash_ledger::{Outcome, Record};
use tokio::time::Instant;

use super::judge::Prepared;
use super::portal::Portal;
use super::{Conversation, Halt};
use crate::{Failure, bulk};

/// Of a statement refused for its rate, no more than this is looked at.
const FLOOD_TEXT: usize = 1024;

/// The statement that a message is about, as far as it has come.
#[derive(Clone)]
pub(super) enum Subject {
    None,
    Text(Arc<str>),
    Statement(Arc<Prepared>),
    Portal(Arc<Portal>),
}

impl Subject {
    pub fn prepared(&self) -> Option<&Arc<Prepared>> {
        match self {
            Self::None | Self::Text(_) => None,
            Self::Statement(prepared) => Some(prepared),
            Self::Portal(portal) => Some(&portal.prepared),
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => self.prepared().map(|prepared| prepared.approved().text()),
        }
    }
}

impl Conversation {
    /// Gives the running statement its `started` record, before any of its rows leave.
    pub(super) fn announce(&mut self) -> Result<(), Halt> {
        let Some(portal) =
            self.running().filter(|run| run.audit_id.is_none()).map(|run| run.portal.clone())
        else {
            return Ok(());
        };
        let id = self.client.call_id().unwrap_or_else(|| self.access.engine().audit.next_id());
        let now = Instant::now();
        let sql = redact(portal.approved().text());
        let record = Record {
            outcome: Outcome::Started,
            params: &portal.parameters,
            ..self.statement_record(&sql, Some(id), now)
        };
        self.access.write(&record, now).map_err(Halt::Broke)?;
        if let Some(run) = self.running() {
            run.audit_id = Some(id);
        }
        Ok(())
    }

    /// `cut` is the cap that truncated the result.
    pub(super) fn record_result(
        &self,
        portal: &Portal,
        audit_id: Option<u64>,
        now: Instant,
        (rows, bytes): (u64, u64),
        cut: Option<&Failure>,
    ) -> Result<(), Failure> {
        let sql = redact(portal.approved().text());
        let record = Record {
            outcome: cut.map_or(Outcome::Ok, Failure::outcome),
            rule: cut.and_then(Failure::rule),
            params: &portal.parameters,
            types: &portal.prepared.declared_types,
            so_far: portal.source().usage.lock().delivered_before((rows, bytes)),
            rows,
            bytes,
            ..self.statement_record(&sql, audit_id, now)
        };
        self.access.write(&record, now)
    }

    pub(super) fn record_failure(
        &self,
        subject: &Subject,
        audit_id: Option<u64>,

        failure: &Failure,
    ) -> Result<(), Failure> {
        if failure.is_recorded() {
            return Ok(());
        }
        let text = subject.text().unwrap_or_default();
        let sql = redact(if failure.is_flood() {
            &text[..text.floor_char_boundary(FLOOD_TEXT)]
        } else {
            text
        });
        let now = Instant::now();
        let mut record = Record {
            outcome: failure.outcome(),
            rule: failure.rule(),
            code: Some(failure.code()),
            types: subject.prepared().map_or(&[], |prepared| &prepared.declared_types),
            // A message may quote what has just been masked.
            message: matches!(sql, Cow::Borrowed(_)).then(|| failure.message()),
            ..self.statement_record(&sql, audit_id, now)
        };
        // No rate has held back a client whose message failed before it was admitted.
        let is_unadmitted = matches!(subject, Subject::None)
            || self.steps.is_empty() && self.access.agent.admit_record(now).is_err();
        if audit_id.is_none() && (failure.is_flood() || is_unadmitted) {
            self.access.write_flood(&record);
            return Ok(());
        }
        if let Subject::Portal(portal) = subject {
            (record.rows, record.bytes) = portal.source().usage.lock().take_delivered();
            record.params = &portal.parameters;
            record.message.take_if(|_| portal.parameters.iter().flatten().any(|it| it == MASK));
        }
        self.access.write(&record, now)
    }

    /// Records whatever is under way as ended by `failure`.
    pub(super) fn abandon(&mut self, failure: &Failure) {
        let subject = std::mem::replace(&mut self.subject, Subject::None);
        if self.steps.is_empty() && subject.text().is_some() {
            self.record_failure(&subject, None, failure).ok();
        }
        self.record_abandoned(failure);
    }

    /// Drops the steps. The backend may have run some, so each execution gets a record, and its
    /// portal is closed: it may have moved past rows that the client never got.
    pub(super) fn record_abandoned(&mut self, failure: &Failure) {
        while let Some(step) = self.steps.front_mut() {
            let subject = step.subject.clone();
            if let Some(run) = step.run() {
                run.portal
                    .source()
                    .usage
                    .lock()
                    .broken
                    .get_or_insert_with(super::pins::cursor_lost);
                let audit_id = run.audit_id;
                // No more of it will be answered, whether or not this is written.
                self.record_failure(&subject, audit_id, failure).ok();
            }
            self.steps.pop_front();
        }
    }

    fn statement_record<'a>(&'a self, sql: &'a str, id: Option<u64>, now: Instant) -> Record<'a> {
        let server = self
            .pins
            .active
            .as_ref()
            .filter(|_| !self.steps.is_empty())
            .map(|pin| &**pin.lease.server_name());
        let search_path = self.access.unusual_search_path(self.transaction.settings());
        let id = id.or(self.client.call_id());
        Record { sql, id, server, search_path, elapsed: now - self.now, ..self.access.record() }
    }
}

fn redact(sql: &str) -> Cow<'_, str> {
    bulk::in_place(sql.len(), || pgleash_gate::redact(sql))
}
