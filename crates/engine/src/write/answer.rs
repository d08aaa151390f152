//! What an agent is told of a proposal, within the caps of its door.

use pgleash_ledger::store::Amount;
use serde_json::{Value as Json, json};

use super::Clerk;
use super::effect::{Effect, View};
use super::proposal::{Proposal, Stage, time};

impl Clerk<'_> {
    /// `effect` takes the place of the one that the proposal has.
    pub(super) fn answer(&self, proposal: &Proposal, state: &str, effect: Option<&Effect>) -> Json {
        let next = match (state, &proposal.shown) {
            ("proposed", None) => "Nothing has been changed. Call dry_run to see its effect.",
            ("proposed", _) if self.writes.needs_approval => {
                "Nothing was kept. If this is right, call commit, which asks a person to approve it."
            }
            ("proposed", _) => "Nothing was kept. If this is right, call commit.",
            ("pending", _) => {
                "Nothing was kept: it waits for a person's approval. Call commit with this id later, and do not propose it again."
            }
            ("approved", _) => "It has been approved. Call commit to keep it.",
            _ => "",
        };
        let mut answer = json!({"id": proposal.id, "state": state});
        if !next.is_empty() {
            (answer["expires"], answer["next"]) = (json!(time(proposal.expires)), json!(next));
        }
        match effect.or(proposal.effect()) {
            Some(effect) => self.show(effect, &mut answer),
            None => answer["checks"] = json!(self.sheet.lock().checks),
        }
        answer
    }

    fn show(&self, effect: &Effect, answer: &mut Json) {
        let policy = &self.access.agent.policy;
        let (max_bytes, view) = match self.access.registration.client.visitor.tool {
            Some(_) => (policy.mcp.max_bytes, View::Agent(policy.mcp.max_cell_chars)),
            None => (policy.max_bytes, View::Agent(usize::MAX)),
        };
        let (mut is_cut, mut bytes) = (false, 0);
        let mut within_caps = |count: usize, item: &dyn Fn(usize, &mut bool) -> Json| {
            let mut items = Vec::new();
            for at in 0..count.min(policy.max_rows.try_into().unwrap_or(usize::MAX)) {
                let item = item(at, &mut is_cut);
                let size = item.to_string().len() as u64;
                if bytes + size > max_bytes.as_u64() {
                    break;
                }
                bytes += size;
                items.push(item);
            }
            is_cut |= items.len() < count;
            items
        };
        let changes = within_caps(effect.changes.len(), &|at, is_cut| {
            effect.json_of(&effect.changes[at], &view, is_cut)
        });
        if let Some(returned) = &effect.returned {
            let rows = within_caps(returned.rows.len(), &|at, is_cut| {
                let cells = returned.columns.iter().zip(&returned.rows[at]);
                cells.map(|((name, oid, _), text)| view.cell((name, *oid), text, is_cut)).collect()
            });
            let columns = Json::from_iter(
                returned.columns.iter().map(|it| json!({"name": it.0, "type": it.2})),
            );
            answer["returned"] = json!({"columns": columns, "rows": rows});
        }
        self.charge(Amount { microseconds: 0, rows: changes.len() as i64, bytes: bytes as i64 });
        let mut sheet = self.sheet.lock();
        (sheet.rows, sheet.bytes) = (effect.row_count(), bytes);
        (answer["row_count"], answer["truncated"]) = (json!(effect.row_count()), json!(is_cut));
        (answer["changes"], answer["side_effects"]) =
            (Json::Array(changes), json!(effect.side_effects));
    }

    pub(super) fn charge(&self, amount: Amount) {
        self.access.agent.account.iter().for_each(|account| account.charge(amount));
    }
}

impl Proposal {
    /// The one that was kept, or else the last that was shown.
    pub(super) fn effect(&self) -> Option<&Effect> {
        if let Stage::Committed(effect) = &self.stage { Some(effect) } else { self.shown.as_ref() }
    }
}
