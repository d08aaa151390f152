//! What the roles may read that they should not: rows past row-level security, denied tables, and
//! what the inventory withholds.

use std::collections::{BTreeMap, BTreeSet};

use pgleash_policy::{Access, Inventory, Sensitivity};
use serde::Deserialize;

use super::Severity::{Serious, Warning};
use super::holders::{Object, Right};
use super::{Examination, HIDDEN_DATA};
use crate::ProvisionError;
use crate::catalog::{self, Catalog, Oid};
use crate::quote::{plain, summary};

const ROUTES: &str = concat!(include_str!("readable.sql"), include_str!("routes.sql"));
const COLUMNS: &str = concat!(include_str!("readable.sql"), include_str!("columns.sql"));

/// From a relation that a holder may read to a table that matters.
#[derive(Deserialize)]
struct Route {
    holder: Option<String>,
    entry: Object,
    is_view: bool,
    table: Object,
    evades_row_security: bool,
    /// The table has policies, and its row-level security is off.
    is_unguarded: bool,
    /// The view on the way that `security_invoker` would mend.
    unbound_view: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    IsUnguarded,
    EvadesRowSecurity,
    ReachesDenied,
    IsDenied,
}

impl Examination<'_> {
    pub(super) async fn check_routes(
        &mut self,
        inventory: Option<&Inventory>,
    ) -> Result<(), ProvisionError> {
        let listed = inventory.iter().flat_map(|it| &it.tables);
        let restricted = listed
            .filter(|(_, it)| it.sensitivity == Sensitivity::Restricted)
            .map(|((_, name), _)| name);
        let denied = self
            .roles
            .iter()
            .flat_map(|role| &role.policies)
            .flat_map(|policy| policy.deny_tables.iter().map(|it| &it.name));
        let names = Vec::from_iter(denied.chain(restricted).collect::<BTreeSet<_>>());
        let routes: Vec<Route> =
            catalog::ask(self.transaction, ROUTES, &[&self.holders.names(), &names]).await?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for route in &routes {
            for fault in self.faults(route, inventory).into_iter().flatten() {
                groups
                    .entry((fault, route.holder.as_deref(), &route.table.quoted))
                    .or_default()
                    .push(route);
            }
        }
        for ((fault, holder, table), routes) in groups {
            let entries = Vec::from_iter(
                routes.iter().map(|it| it.entry.quoted.clone()).collect::<BTreeSet<_>>(),
            );
            let (severity, check, effect) = match fault {
                Fault::IsUnguarded => (
                    Serious,
                    "row_security",
                    format!(
                        "may read {table}, whose policies do nothing while its row-level security is off"
                    ),
                ),
                Fault::EvadesRowSecurity => (
                    Serious,
                    "row_security",
                    format!(
                        "may read {table} without its row-level security, through {}",
                        summary(&entries)
                    ),
                ),
                Fault::ReachesDenied => (
                    Serious,
                    "denied",
                    format!(
                        "may read {table}, which is denied, through the view {}",
                        summary(&entries)
                    ),
                ),
                Fault::IsDenied => (
                    Warning,
                    "denied",
                    format!(
                        "has a grant on {}; only the gate keeps it from {table}",
                        summary(&entries)
                    ),
                ),
            };
            let mut finding =
                self.holders.finding(Right { severity, check, effect }, holder, |role| {
                    self.holders.revoke("SELECT ON", &entries, role)
                });
            let mendable: Option<BTreeSet<_>> =
                routes.iter().map(|it| it.unbound_view.as_ref()).collect();
            if let Some(views) = mendable.filter(|_| fault == Fault::EvadesRowSecurity) {
                finding.fix = views
                    .into_iter()
                    .map(|view| format!("ALTER VIEW {view} SET (security_invoker = true)"))
                    .collect();
            }
            if fault == Fault::IsUnguarded {
                finding.fix = vec![format!("ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")];
            }
            let is_planned = |it: &&Route| {
                inventory.is_some_and(|own| it.entry.schema.as_ref() == Some(&own.schema))
            };
            finding.is_by_plan = fault == Fault::EvadesRowSecurity
                && !finding.roles.is_empty()
                && routes.iter().any(is_planned);
            self.findings.push(finding);
        }
        Ok(())
    }

    /// A role that serves several policies needs what any of them may read.
    fn faults(&self, route: &Route, inventory: Option<&Inventory>) -> [Option<Fault>; 3] {
        let Route { holder, entry, table, .. } = route;
        let behind = self.holders.behind(holder.as_deref());
        let mut roles = self.roles.iter().filter(|role| behind.contains(&*role.name));
        let is_vouched =
            self.policies_of(holder.as_deref()).any(|policy| entry.is_among(&policy.allow_views));
        let listed = inventory
            .zip(table.schema.as_ref().zip(table.name.as_ref()))
            .and_then(|(it, (schema, name))| it.table(schema, name));
        let is_denied = listed.is_some_and(|it| it.sensitivity == Sensitivity::Restricted)
            || !is_vouched
                && roles.any(|role| {
                    !role.policies.is_empty()
                        && role.policies.iter().all(|policy| table.is_among(&policy.deny_tables))
                });
        let denial = if route.is_view && entry.quoted != table.quoted {
            Fault::ReachesDenied
        } else {
            Fault::IsDenied
        };
        [
            (route.evades_row_security && !is_vouched).then_some(Fault::EvadesRowSecurity),
            route.is_unguarded.then_some(Fault::IsUnguarded),
            is_denied.then_some(denial),
        ]
    }

    pub(super) async fn check_withheld(
        &mut self,
        inventory: &Inventory,
        catalog: &Catalog,
    ) -> Result<(), ProvisionError> {
        let readable: Vec<(Option<String>, Oid, Vec<i16>)> =
            catalog::ask(self.transaction, COLUMNS, &[&self.holders.names()]).await?;
        let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (holder, oid, numbers) in &readable {
            let Some(relation) = catalog.get(*oid) else { continue };
            let listed =
                inventory.table(&relation.schema, &relation.name).filter(|it| it.view.is_some());
            let is_read = |number| numbers.contains(&0) || numbers.contains(number);
            let columns = relation.columns.iter().filter(|it| is_read(&it.number));
            let mut withheld = columns
                .filter(|it| listed.is_none_or(|listed| listed.access(&it.name) != Access::Open))
                .peekable();
            let is_vouched = self.policies_of(holder.as_deref()).any(|it| {
                it.allow_views
                    .named(&relation.name)
                    .any(|it| it.matches(&relation.schema, &relation.name))
            });
            if withheld.peek().is_none()
                || relation.in_extension
                || is_vouched && !relation.is_table()
                || relation.is_ours() && relation.kind == 'v'
            {
                continue;
            }
            let (shown, relations) = groups.entry(holder.as_deref()).or_default();
            match listed {
                Some(_) => shown
                    .extend(withheld.map(|column| format!("{relation}.{}", plain(&column.name)))),
                None => shown.push(relation.to_string()),
            }
            relations.push(relation.quoted());
        }
        for (holder, (shown, relations)) in groups {
            let effect = format!(
                "may read what the inventory withholds, by connecting directly: {}",
                summary(&shown)
            );
            let right = Right { severity: Serious, check: HIDDEN_DATA, effect };
            self.findings.push(
                self.holders.finding(right, holder, |role| {
                    self.holders.revoke("SELECT ON", &relations, role)
                }),
            );
        }
        Ok(())
    }
}
