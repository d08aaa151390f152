//! A verb's audit records. However it ends, it leaves one result, and a commit a `started` line before that.

use std::borrow::Cow;

use pgleash_gate::redact;
use pgleash_ledger::{Outcome, Record};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::Clerk;
use super::effect::View;
use super::proposal::{Proposal, Stage};
use crate::Failure;

/// What the record of a verb will say.
#[derive(Default)]
pub(super) struct Sheet {
    pub sql: String,
    pub params: Vec<Option<String>>,
    /// What was last known of its proposal.
    write: Option<Json>,
    /// Those that its last attempt has passed.
    pub checks: Vec<&'static str>,
    /// Of what the agent is shown.
    pub rows: u64,
    pub bytes: u64,
    pub is_closed: bool,
    started: Option<u64>,
}

impl Sheet {
    pub fn take_up(&mut self, proposal: &Proposal) {
        (self.sql, self.params, self.write) =
            (proposal.sql.clone(), proposal.params.clone(), Some(entry(proposal, false).0));
    }
}

/// A line's `write`, and the rows that it tells of.
pub(super) fn entry(proposal: &Proposal, has_effect: bool) -> (Json, u64) {
    let mut write = json!({"id": proposal.id, "state": proposal.state()});
    if let Some(note) = &proposal.note {
        write["note"] = json!(note);
    }
    let effect = match &proposal.stage {
        Stage::Committing(claim) if has_effect => {
            write["transaction"] = json!(claim.xid);
            &claim.effect
        }
        Stage::Committed(effect) if has_effect => effect,
        _ => return (write, 0),
    };
    write["changes"] =
        effect.changes.iter().map(|it| effect.json_of(it, &View::Record, &mut false)).collect();
    write["side_effects"] = json!(effect.side_effects);
    (write, effect.row_count())
}

impl Clerk<'_> {
    pub(super) fn passed(&self, checks: &[&'static str]) {
        self.sheet.lock().checks.extend(checks);
    }

    /// Only the lines around the COMMIT that it has sent have the rows.
    pub(super) fn record(
        &self,
        proposal: Option<&Proposal>,
        outcome: Outcome,
        failure: Option<&Failure>,
    ) -> Result<(), Failure> {
        let sheet = &mut *self.sheet.lock();
        if outcome == Outcome::Started {
            sheet.started.get_or_insert_with(|| self.access.engine().audit.next_id());
            sheet.write = proposal.map(|it| entry(it, false).0);
        }
        let known = proposal.map(|it| entry(it, sheet.started.is_some()));
        let (mut write, kept) = known.unzip();
        write = write.or_else(|| sheet.write.take());
        let detail =
            failure.and_then(Failure::detail).filter(|_| failure.and_then(Failure::rule).is_some());
        for write in write.iter_mut() {
            write["checks"] = json!(sheet.checks);
            detail.iter().for_each(|it| write["detail"] = json!(redact(it)));
        }
        let (sql, now) = (redact(&sheet.sql), Instant::now());
        let record = Record {
            outcome,
            tool: Some(self.verb.name()),
            sql: &sql,
            params: &sheet.params,
            rows: kept.unwrap_or(0).max(sheet.rows),
            bytes: sheet.bytes,
            elapsed: now - self.since,
            id: sheet.started,
            write: write.as_ref(),
            ..self.access.record()
        };
        let mut record = failure.map_or(record, |it| it.describe(record));
        // A message may quote what has been masked.
        record.message.take_if(|_| matches!(sql, Cow::Owned(_)));
        self.access.write(&record, now)?;
        sheet.is_closed = outcome != Outcome::Started;
        Ok(())
    }
}

impl Drop for Clerk<'_> {
    fn drop(&mut self) {
        if !self.sheet.get_mut().is_closed {
            self.record(None, Outcome::Error, Some(&Failure::client_left())).ok();
        }
    }
}
