//! The schema of views, and the one with the hash key.

use std::collections::BTreeSet;

use super::grants::{Object, grantee};
use super::view::View;
use super::{KEY_TABLE, Planner};
use crate::ProvisionError;
use crate::catalog::{Column, MARK, Relation};
use crate::quote::{identifier, literal, plain, qualified};
use crate::statement::Step;

impl Planner<'_> {
    /// Returns the views that are dropped, whether or not they are made again.
    pub(super) fn plan_views(
        &mut self,
        views: &[View],
    ) -> Result<BTreeSet<Object>, ProvisionError> {
        let schema = self.names.schema.clone();
        self.plan_schema(&schema, "views that agents read")?;
        if views.iter().any(View::hashes) {
            self.plan_key()?;
        }
        let (mut steps, mut dropped, mut owners) =
            (Vec::new(), BTreeSet::new(), BTreeSet::from([&self.names.owner]));
        let wanted: BTreeSet<_> = views.iter().map(|view| view.name).collect();
        let made = self
            .catalog
            .relations
            .iter()
            .filter(|it| it.schema == schema && it.kind == 'v' && it.is_ours());
        for old in made.filter(|it| !wanted.contains(&*it.name)) {
            dropped.insert(Object::table(&schema, &old.name));
            steps.extend(Step::new(
                format!("- view {old}"),
                vec![format!("DROP VIEW {}", old.quoted())],
            ));
        }
        for view in views {
            let old = self.catalog.find(&schema, view.name);
            if old.is_some_and(|it| !it.is_ours() || it.kind != 'v') {
                return Err(ProvisionError::Foreign(
                    format!("relation {view}"),
                    "give the inventory's view another name with `view`, or drop it if it is pgleash's with an edited comment",
                ));
            }
            if old.is_some_and(|old| self.is_current(view, old)) {
                continue;
            }
            let kept = old.filter(|old| can_replace(view, old));
            dropped
                .extend(old.filter(|_| kept.is_none()).map(|it| Object::table(&schema, &it.name)));
            owners.extend(kept.map(|it| &it.owner).filter(|it| self.managed.contains(*it)));
            steps.extend(Step::new(title(view, old), self.view_statements(view, old, kept)));
        }
        if !steps.is_empty() {
            // Only a member can hand a view to a role, and only to one that may create it there.
            let (schema, owner) = (identifier(&schema), identifier(&self.names.owner));
            let is_at_hand = |name: &str| {
                self.state.is_superuser || self.state.role(name).is_some_and(|it| it.is_at_hand)
            };
            let joined = owners
                .into_iter()
                .filter(|it| !is_at_hand(it))
                .map(|it| format!("GRANT {} TO CURRENT_USER", identifier(it)));
            let before =
                joined.chain([format!("GRANT CREATE ON SCHEMA {schema} TO {owner}")]).collect();
            let scaffolding = |title: &str, sql| {
                Step::new(title.into(), sql).map(|step| Step { is_scaffolding: true, ..step })
            };
            self.steps.extend(scaffolding("+ the right to hand views to their owner", before));
            self.steps.extend(steps);
            self.steps.extend(scaffolding(
                "- the owner's right to create views",
                vec![format!("REVOKE CREATE ON SCHEMA {schema} FROM {owner}")],
            ));
        }
        Ok(dropped)
    }

    fn plan_schema(&mut self, name: &str, content: &str) -> Result<(), ProvisionError> {
        match self.state.schema(name) {
            Some(it) if it.comment.as_ref().is_some_and(|it| it.starts_with(MARK)) => {}
            Some(_) => {
                return Err(ProvisionError::Foreign(
                    format!("schema {}", plain(name)),
                    "name another with the inventory's `schema`",
                ));
            }
            None => {
                let (quoted, comment) = (identifier(name), literal(&format!("{MARK} {content}")));
                let statements = vec![
                    format!("CREATE SCHEMA {quoted}"),
                    format!("COMMENT ON SCHEMA {quoted} IS {comment}"),
                ];
                self.steps.extend(Step::new(format!("+ schema {}", plain(name)), statements));
            }
        }
        Ok(())
    }

    /// The server makes the key, so that it is in no statement and no log. It is never dropped,
    /// since hashes that agents have seen would stop matching.
    fn plan_key(&mut self) -> Result<(), ProvisionError> {
        let schema = self.names.key_schema.clone();
        self.plan_schema(&schema, "the key of the hash mask")?;
        if self.catalog.find(&schema, KEY_TABLE).is_none() {
            let table = qualified(&schema, KEY_TABLE);
            let random = ["uuid_send(gen_random_uuid())"; 3].join(" || ");
            let mut statements = vec![
                format!("CREATE TABLE {table} (key bytea NOT NULL)"),
                format!(
                    "COMMENT ON TABLE {table} IS {}",
                    literal(&format!("{MARK} whoever reads this can test guesses against hashes"))
                ),
                format!("INSERT INTO {table} VALUES (sha256({random}))"),
            ];
            statements.extend(self.undo_default_grants(&schema, &table));
            self.steps.extend(Step::new("+ the key of the hash mask".into(), statements));
        }
        Ok(())
    }

    fn is_current(&self, view: &View, old: &Relation) -> bool {
        let has_comments = view
            .columns
            .iter()
            .map(|it| (&it.source.name, &it.comment))
            .eq(old.columns.iter().map(|it| (&it.name, &it.comment)));
        old.is_as_commented
            && old.comment == Some(view.comment())
            && has_comments
            && (old.is_invoker, &old.owner) == (view.is_invoker, &self.names.owner)
    }

    /// `kept` is the old view if it can be changed in place, which spares what depends on it.
    fn view_statements(
        &self,
        view: &View,
        old: Option<&Relation>,
        kept: Option<&Relation>,
    ) -> Vec<String> {
        let (name, definition) = (view.quoted(), view.definition());
        let mut statements = Vec::new();
        if kept.is_some() {
            statements.push(format!("CREATE OR REPLACE VIEW {name}{definition}"));
        } else {
            statements.extend(old.map(|_| format!("DROP VIEW {name}")));
            statements.push(format!("CREATE VIEW {name}{definition}"));
            statements.extend(self.undo_default_grants(view.schema, &name));
        }
        statements.push(format!("COMMENT ON VIEW {name} IS {}", literal(&view.comment())));
        for (at, column) in view.columns.iter().enumerate() {
            if kept.and_then(|old| old.columns.get(at)?.comment.as_ref()) != column.comment.as_ref()
            {
                let comment = column.comment.as_deref().map_or("NULL".into(), literal);
                statements.push(format!(
                    "COMMENT ON COLUMN {name}.{} IS {comment}",
                    identifier(&column.source.name)
                ));
            }
        }
        if kept.is_none_or(|old| old.owner != self.names.owner) {
            statements
                .push(format!("ALTER VIEW {name} OWNER TO {}", identifier(&self.names.owner)));
        }
        statements
    }

    /// The administrator's default privileges would give a new relation to others.
    fn undo_default_grants(&self, schema: &str, relation: &str) -> Option<String> {
        let applying = self.state.future_grants.iter().filter(|it| {
            it.is_own && it.kind == "TABLES" && it.schema.as_ref().is_none_or(|it| it == schema)
        });
        let grantees = applying
            .map(|it| grantee(it.grantee.as_deref()))
            .reduce(|all, next| format!("{all}, {next}"))?;
        Some(format!("REVOKE ALL ON {relation} FROM {grantees}"))
    }
}

/// Postgres lets a view gain columns at its end, and no more.
fn can_replace(view: &View, old: &Relation) -> bool {
    let is_same = |(new, old): (&super::view::ViewColumn, &Column)| {
        new.source.name == old.name && new.result() == (&old.type_name, old.collation)
    };
    old.columns.len() <= view.columns.len() && view.columns.iter().zip(&old.columns).all(is_same)
}

fn title(view: &View, old: Option<&Relation>) -> String {
    let Some(old) = old else { return format!("+ view {view}, of {}", view.table) };
    let mut changes = Vec::new();
    for column in &view.columns {
        let mask = column.mask.map(|mask| format!(" ({})", mask.name())).unwrap_or_default();
        match old.columns.iter().find(|it| it.name == column.source.name) {
            None => changes.push(format!("+{}{mask}", plain(&column.source.name))),
            Some(before) if before.comment != column.comment => {
                changes.push(format!("~{}{mask}", plain(&before.name)))
            }
            Some(_) => {}
        }
    }
    let gone = old
        .columns
        .iter()
        .filter(|before| !view.columns.iter().any(|it| it.source.name == before.name));
    changes.extend(gone.map(|before| format!("-{}", plain(&before.name))));
    if changes.is_empty() {
        format!("~ view {view}")
    } else {
        format!("~ view {view}: {}", changes.join(", "))
    }
}
