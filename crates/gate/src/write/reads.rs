//! Holds what a write reads to the grants and the row-level security of the agent's reading role.
//! Postgres would check only those of the writing one.

use pgleash_policy::Name;

use super::Scene;
use crate::catalog::{Oid, Relation, is_built_in};
use crate::refusal::{Refusal, Result};
use crate::vet::Reach;
use crate::walk::{Mentions, Reference};

impl Scene<'_> {
    pub(super) fn check_grants(&self, mentions: &Mentions, reach: &Reach) -> Result<()> {
        let catalog = self.context.catalog;
        let mut seen = foldhash::HashSet::default();
        for &item in mentions
            .items
            .iter()
            .filter(|it| !is_built_in(it.1.oid) && seen.insert((it.0, it.1.oid)))
        {
            let (_, relation, location) = item;
            let withheld = self.withheld(relation).map_err(|it| it.at(location))?;
            if let Some(location) =
                (!withheld.is_empty()).then(|| mentions.reading(item, &withheld)).flatten()
            {
                let message = format_args!(
                    "this agent may not read {} of {}",
                    withheld.join(", "),
                    catalog.name_of(relation)
                );
                return Err(Refusal::forbidden("grants", message)
                    .hint("Name the other columns, each with its table, in place of *, a whole row or a NATURAL join.")
                    .at(location));
            }
        }
        // Nothing is known of which columns a function reads.
        for relation in reach.read_by_functions.iter().filter_map(|oid| catalog.relations.get(*oid))
        {
            if !self.withheld(relation)?.is_empty() {
                return Err(not_granted("read", catalog.name_of(relation)));
            }
        }
        for reference in &reach.references {
            match *reference {
                Reference::Relation { oid, .. }
                    if self.anatomy.barred_views.contains(&oid)
                        && let Some(view) = catalog.relations.get(oid) =>
                {
                    return Err(not_granted("read all that is under", catalog.name_of(view)));
                }
                Reference::Function { oid, .. }
                    if self.anatomy.barred_functions.contains(&oid)
                        && let Some(function) = catalog.functions.get(oid)
                        && !catalog.is_among(function, &self.writes.allow_functions) =>
                {
                    return Err(not_granted("call", catalog.name_of(function)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn check_row_security(&self, mut tables: impl Iterator<Item = Oid>) -> Result<()> {
        let catalog = self.context.catalog;
        let unbound = tables.find(|oid| self.anatomy.unbound.contains(oid));
        let Some(table) = unbound.and_then(|oid| catalog.relations.get(oid)) else { return Ok(()) };
        let message = format_args!(
            "the row-level security of {} does not bind the writing role as it binds the reading one",
            catalog.name_of(table)
        );
        Err(Refusal::forbidden("row_security", message).hint(
            "The operator must use a `writer` that neither owns the table nor has BYPASSRLS, and give it the reading role's policies.",
        ))
    }

    fn withheld<'r>(&self, relation: &'r Relation) -> Result<Vec<&'r str>> {
        if !relation.columns().any(|(name, _)| self.anatomy.can_read(relation, name)) {
            return Err(not_granted("read", self.context.catalog.name_of(relation)));
        }
        Ok(relation
            .columns()
            .map(|it| it.0)
            .filter(|name| !self.anatomy.can_read(relation, name))
            .collect())
    }
}

fn not_granted(what: &str, name: Name) -> Refusal {
    Refusal::forbidden("grants", format_args!("this agent may not {what} {name}"))
        .hint("A write can use only what the agent's reading role has a grant on.")
}
