//! The rights that agents' roles and the views' owner must have, and no others.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::view::View;
use super::{KEY_TABLE, Planner};
use crate::catalog::{Relation, RowPolicy};
use crate::quote::{identifier, plain, qualified, summary};
use crate::statement::{Note, Step};
use crate::target::AgentRole;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct Grant {
    /// `None` is PUBLIC.
    pub grantee: Option<String>,
    pub object: Object,
    pub privilege: String,
    pub column: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct Object {
    /// As GRANT spells it.
    pub kind: String,
    pub schema: Option<String>,
    pub name: String,
}

impl Object {
    pub fn table(schema: &str, name: &str) -> Self {
        Self { kind: "TABLE".into(), schema: Some(schema.into()), name: name.into() }
    }

    pub fn sequence(schema: &str, name: &str) -> Self {
        Self { kind: "SEQUENCE".into(), ..Self::table(schema, name) }
    }

    pub fn whole(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), schema: None, name: name.into() }
    }

    /// `privilege` on all of it.
    pub fn grant(&self, privilege: &str, grantee: Option<&str>) -> Grant {
        Grant {
            grantee: grantee.map(Into::into),
            object: self.clone(),
            privilege: privilege.into(),
            column: None,
        }
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.schema {
            Some(schema) if self.kind == "TABLE" => {
                write!(out, "{}", qualified(schema, &self.name))
            }
            Some(schema) => write!(out, "{} {}", self.kind, qualified(schema, &self.name)),
            None => write!(out, "{} {}", self.kind, identifier(&self.name)),
        }
    }
}

pub(super) fn grantee(name: Option<&str>) -> String {
    name.map_or("PUBLIC".into(), identifier)
}

impl Planner<'_> {
    /// `recreated` are the views that lose their grants on the way.
    pub(super) fn plan_grants(&mut self, views: &[View], recreated: &BTreeSet<Object>) {
        let mut wanted = self.wanted_grants(views);
        wanted.extend(self.write_grants(views));
        let is_managed = |grant: &Grant| {
            let is_on_key = grant.object.schema.as_ref() == Some(&self.names.key_schema);
            is_on_key || grant.grantee.as_ref().is_some_and(|name| self.managed.contains(name))
        };
        let (mut held, theirs): (BTreeSet<_>, BTreeSet<_>) =
            self.state.grants.iter().cloned().partition(is_managed);
        held.retain(|grant| !recreated.contains(&grant.object));
        let excess: BTreeSet<_> = held.difference(&wanted).cloned().collect();
        // Revoking a right on a table revokes it on each of its columns too.
        held.retain(|grant| !excess.contains(&Grant { column: None, ..grant.clone() }));
        // What the operator has granted to others on a view outlasts a change to it.
        let is_kept = |it: &Grant| {
            let view = views.iter().find(|view| view.name == it.object.name);
            view.is_some_and(|view| {
                it.column
                    .as_ref()
                    .is_none_or(|name| view.columns.iter().any(|it| it.source.name == *name))
            })
        };
        let restored =
            theirs.into_iter().filter(|it| recreated.contains(&it.object) && is_kept(it));
        let lacking = wanted.difference(&held).cloned().chain(restored).collect();
        let mut steps = [
            statements(&excess, "-", ("REVOKE", "FROM")),
            statements(&lacking, "+", ("GRANT", "TO")),
        ];
        steps[0].extend(self.revoke_future_grants());
        self.steps.extend(steps.into_iter().flatten());
    }

    fn wanted_grants(&mut self, views: &[View]) -> BTreeSet<Grant> {
        let (owner, mut wanted) = (self.names.owner.clone(), BTreeSet::new());
        for view in views.iter().filter(|view| !view.is_invoker) {
            wanted.extend(column_grants(view, &owner));
            wanted.extend(
                view.consults
                    .iter()
                    .map(|it| Object::table(&it.schema, &it.name).grant("SELECT", Some(&owner))),
            );
            wanted.extend(view.hashes().then(|| {
                Object::table(&self.names.key_schema, KEY_TABLE).grant("SELECT", Some(&owner))
            }));
        }
        for role in self.readers.clone() {
            let name = Some(role.name.as_str());
            wanted.extend(self.own_view_grants(role));
            wanted.extend(self.connect_grant(&role.name));
            for view in
                views.iter().filter(|view| role.policies.iter().any(|policy| view.is_for(policy)))
            {
                if !self.keeps_row_security(view, &role.name) {
                    continue;
                }
                wanted.insert(Object::whole("SCHEMA", view.schema).grant("USAGE", name));
                wanted.insert(Object::table(view.schema, view.name).grant("SELECT", name));
                wanted.extend(
                    view.is_invoker.then(|| column_grants(view, &role.name)).into_iter().flatten(),
                );
                let closed = extension_schemas(view).map(|it| Object::whole("SCHEMA", it));
                wanted.extend(
                    closed
                        .filter(|it| !self.state.grants.contains(&it.grant("USAGE", None)))
                        .map(|it| it.grant("USAGE", name)),
                );
            }
        }
        wanted
    }

    pub(super) fn connect_grant(&self, role: &str) -> Option<Grant> {
        let database = Object::whole("DATABASE", &self.target.database);
        let has = |grant: &Grant| self.state.grants.contains(grant);
        Some(database.grant("CONNECT", Some(role))).filter(|connect| {
            self.state.can_grant_connect || has(connect) || !has(&database.grant("CONNECT", None))
        })
    }

    /// What the operator has granted for a view in `allow_views`.
    fn own_view_grants(&self, role: &AgentRole) -> Vec<Grant> {
        let allowed = role.policies.iter().flat_map(|policy| policy.allow_views.iter());
        let views = allowed.flat_map(|name| {
            let is_named =
                |it: &&Relation| matches!(it.kind, 'v' | 'm') && name.matches(&it.schema, &it.name);
            self.catalog.relations.iter().filter(is_named).filter(|it| !it.is_ours())
        });
        let needed = views.flat_map(|view| {
            let (schema, name) = (Object::whole("SCHEMA", &view.schema), Some(&*role.name));
            [
                Object::table(&view.schema, &view.name).grant("SELECT", name),
                schema.grant("USAGE", name),
            ]
        });
        needed.filter(|grant| self.state.grants.contains(grant)).collect()
    }

    /// A view that reads as its owner meets the policies for that role, not those for the agent's.
    pub(super) fn keeps_row_security(&mut self, view: &View, role: &str) -> bool {
        let owner = &self.names.owner;
        let binds = |policy: &RowPolicy, role| {
            policy.roles.is_empty() || policy.roles.iter().any(|it| self.state.belongs(role, it))
        };
        let tables = [view.table]
            .into_iter()
            .chain(view.consults.iter().copied())
            .filter(|_| !view.is_invoker);
        let policies =
            tables.flat_map(|table| table.policies.iter().map(move |policy| (table, policy)));
        let differing = policies.filter(|(_, policy)| binds(policy, role) != binds(policy, owner));
        // Under a NOT EXISTS, fewer rows in a consulted table mean more in the view.
        let widens = |(table, policy): &(&Relation, &RowPolicy)| {
            table.oid != view.table.oid || policy.is_permissive == binds(policy, owner)
        };
        let Some((table, policy)) = differing.max_by_key(widens) else { return true };
        let (name, is_safe) = (plain(role), !widens(&(table, policy)));
        let effect = if is_safe {
            format!("{view} may show {name} too few rows")
        } else {
            format!("{name} gets no grant on {view}")
        };
        let fix = (!binds(policy, owner)).then(|| {
            let roles: Vec<_> =
                policy.roles.iter().chain([owner]).map(|it| identifier(it)).collect();
            format!(
                "ALTER POLICY {} ON {} TO {}",
                identifier(&policy.name),
                table.quoted(),
                roles.join(", ")
            )
        });
        let message = format!(
            "{effect}: it reads as {}, and the policy {} on {table} holds for only one of the two",
            plain(owner),
            plain(&policy.name)
        );
        self.notes.push(Note { message, fix });
        is_safe
    }

    /// Or each new table would be readable at once.
    fn revoke_future_grants(&self) -> Option<Step> {
        let ours = self
            .state
            .future_grants
            .iter()
            .filter(|it| it.grantee.as_ref().is_some_and(|name| self.managed.contains(name)));
        let revocations = ours.map(|it| {
            let schema = it.schema.as_ref().map(|name| format!(" IN SCHEMA {}", identifier(name))).unwrap_or_default();
            let (creator, grantee) = (identifier(&it.creator), grantee(it.grantee.as_deref()));
            format!("ALTER DEFAULT PRIVILEGES FOR ROLE {creator}{schema} REVOKE ALL ON {} FROM {grantee}", it.kind)
        });
        Step::new("- rights on future tables".into(), revocations.collect())
    }

    /// Every role has PUBLIC's rights, and Postgres cannot deny one of them to a single role.
    pub(super) fn plan_public(&mut self) {
        let is_open = |it: &&Grant| {
            let admits_tenants = it.privilege == "CONNECT" && self.target.tenancy.is_some();
            it.grantee.is_none()
                && (admits_tenants || matches!(&*it.privilege, "CREATE" | "TEMPORARY"))
        };
        let (mut statements, mut left) = (Vec::new(), Vec::new());
        for Grant { object, privilege, .. } in self.state.grants.iter().filter(is_open) {
            let schema = self.state.schema(&object.name).filter(|_| object.kind == "SCHEMA");
            if !(self.choices.revoke_public
                && schema.map_or(self.state.owns_database, |it| it.is_at_hand))
            {
                left.push(format!(
                    "{privilege} on the {} {}",
                    object.kind.to_lowercase(),
                    plain(&object.name)
                ));
                continue;
            }
            let others = self
                .state
                .other_roles
                .iter()
                .map(|name| identifier(name))
                .reduce(|all, next| format!("{all}, {next}"));
            statements
                .extend(others.map(|others| format!("GRANT {privilege} ON {object} TO {others}")));
            statements.push(format!("REVOKE {privilege} ON {object} FROM PUBLIC"));
        }
        self.steps.extend(Step::new(
            "- rights of PUBLIC, which the other roles of today keep".into(),
            statements,
        ));
        if !left.is_empty() {
            let remedy = match self.choices.revoke_public {
                true => "Only its owner can revoke that",
                false => "--revoke-public ends that, and grants it to the other roles of today",
            };
            self.notes.push(Note {
                message: format!("Through PUBLIC, agents' roles have {}. {remedy}", summary(&left)),
                fix: None,
            });
        }
    }
}

/// Without them on the search path, `=` on citext would silently compare as text.
pub(super) fn extension_schemas<'a>(view: &'a View) -> impl Iterator<Item = &'a str> {
    let open = view.columns.iter().filter(|column| column.mask.is_none());
    open.filter_map(|column| column.source.extension_schema.as_deref())
        .filter(|name| *name != "pg_catalog")
}

pub(super) fn column_grants(view: &View, role: &str) -> Vec<Grant> {
    let whole = Object::table(&view.table.schema, &view.table.name).grant("SELECT", Some(role));
    view.columns
        .iter()
        .map(|column| Grant { column: Some(column.source.name.clone()), ..whole.clone() })
        .collect()
}

/// A step for each grantee, and a statement for each object.
fn statements(
    grants: &BTreeSet<Grant>,
    sign: &str,
    (verb, preposition): (&str, &str),
) -> Vec<Step> {
    let mut grouped = BTreeMap::<_, BTreeMap<_, BTreeMap<_, Vec<_>>>>::new();
    for Grant { grantee, object, privilege, column } in grants {
        let rights = grouped.entry(grantee.as_deref()).or_default().entry(object).or_default();
        rights
            .entry((privilege, column.is_some()))
            .or_default()
            .extend(column.as_deref().map(identifier));
    }
    let steps = grouped.into_iter().filter_map(|(name, objects)| {
        let statements = objects.into_iter().map(|(object, rights)| {
            let rights =
                rights.into_iter().map(|((privilege, has_columns), columns)| match has_columns {
                    true => format!("{privilege} ({})", columns.join(", ")),
                    false => privilege.clone(),
                });
            format!(
                "{verb} {} ON {object} {preposition} {}",
                Vec::from_iter(rights).join(", "),
                grantee(name)
            )
        });
        Step::new(
            format!("{sign} rights of {}", name.map_or("PUBLIC".into(), plain)),
            statements.collect(),
        )
    });
    steps.collect()
}
