//! The rights that guarded writes through the views need.

use std::collections::BTreeSet;

use pgleash_policy::{Operation, WritableTable};

use super::Planner;
use super::grants::{Grant, Object, column_grants};
use super::view::View;
use crate::quote::{identifier, plain};
use crate::statement::Note;

impl Planner<'_> {
    /// Those of the views' owner, and those that a writing role lacks. That role is the operator's, so it loses none.
    pub(super) fn write_grants(&mut self, views: &[View]) -> BTreeSet<Grant> {
        let (mut wanted, owner) = (BTreeSet::new(), self.names.owner.clone());
        for (role, policy) in &self.target.writers {
            let listed = |view: &View| {
                let tables = policy.writes.iter().flat_map(|it| &it.tables);
                tables
                    .into_iter()
                    .find(|it| it.name.matches(view.schema, view.name))
                    .filter(|_| view.is_for(policy))
            };
            for view in views.iter().filter(|view| view.is_for(policy) && listed(view).is_none()) {
                let mut tables = policy.writes.iter().flat_map(|it| &it.tables);
                if tables.any(|it| it.name.matches(&view.table.schema, &view.table.name)) {
                    let message = format!(
                        "The policy {} has {} in writes.tables, but its agents read {view}; list that in its place",
                        plain(&policy.name),
                        view.table
                    );
                    self.notes.push(Note { message, fix: None });
                }
            }
            let written =
                Vec::from_iter(views.iter().filter_map(|view| Some((view, listed(view)?))));
            if written.is_empty() {
                continue;
            }
            if self.state.role(role).is_none()
                || self.target.roles.iter().any(|it| it.name == *role)
            {
                let message = format!(
                    "The policy {} cannot write until its writer, {}, is a role that exists and that no agent reads as",
                    plain(&policy.name),
                    plain(role)
                );
                let fix = self
                    .state
                    .role(role)
                    .is_none()
                    .then(|| format!("CREATE ROLE {} LOGIN PASSWORD '...'", identifier(role)));
                self.notes.push(Note { message, fix });
                continue;
            }
            let mut own = BTreeSet::from([
                Object::whole("SCHEMA", &self.names.schema).grant("USAGE", Some(role))
            ]);
            own.extend(self.connect_grant(role));
            // It also reads what the agent does, for a subquery and for the rows of a cascade.
            for view in views.iter().filter(|view| view.is_for(policy)) {
                if !self.keeps_row_security(view, role) {
                    continue;
                }
                own.insert(Object::table(view.schema, view.name).grant("SELECT", Some(role)));
                own.extend(
                    view.is_invoker.then(|| column_grants(view, role)).into_iter().flatten(),
                );
                let Some((_, listed)) = written.iter().find(|it| it.0.name == view.name) else {
                    continue;
                };
                let table = Object::table(&view.table.schema, &view.table.name);
                own.extend(changing(view, listed, &Object::table(view.schema, view.name), role));
                match view.is_invoker {
                    true => own.extend(changing(view, listed, &table, role)),
                    false => wanted.extend(changing(view, listed, &table, &owner)),
                }
                let sequences = view
                    .table
                    .sequences
                    .iter()
                    .filter(|_| listed.operations.contains(&Operation::Insert));
                own.extend(sequences.map(|(schema, name)| {
                    Object::sequence(schema, name).grant("USAGE", Some(role))
                }));
            }
            wanted.extend(own.into_iter().filter(|it| !self.state.grants.contains(it)));
        }
        wanted
    }
}

fn changing(view: &View, listed: &WritableTable, object: &Object, role: &str) -> Vec<Grant> {
    let open = view.columns.iter().filter(|it| it.mask.is_none() && listed.lists(&it.source.name));
    let grants = listed.operations.iter().flat_map(|operation| {
        let whole = object.grant(&operation.keyword(), Some(role));
        match operation {
            Operation::Delete => vec![whole],
            _ => open
                .clone()
                .map(|it| Grant { column: Some(it.source.name.clone()), ..whole.clone() })
                .collect(),
        }
    });
    grants.collect()
}
