//! What a database's inventory makes of its relations.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use pgleash_policy::{Access, Inventory, ListedTable, Name, Policy, Sensitivity};

use crate::Approved;
use crate::catalog::{Catalog, Oid, Relation, is_built_in};
use crate::refusal::{Refusal, Result};

pub(crate) struct Listing {
    inventory: Arc<Inventory>,
    /// The inventory's views, and the tables that it shows whole.
    offered: HashSet<Oid>,
    restricted: HashSet<Oid>,
    /// Why a relation that the inventory lists would show more than that allows.
    excessive: HashMap<Oid, Excess>,
}

#[derive(Clone, Copy)]
enum Excess {
    /// The view is older than the inventory.
    Column,
    /// It shares rows with a table of which the inventory shows less.
    Kin(Oid),
}

impl Listing {
    fn enter(&mut self, relation: &Relation, excess: Option<Excess>) {
        match excess {
            Some(excess) => self.excessive.extend([(relation.oid, excess)]),
            None => self.offered.extend([relation.oid]),
        }
    }
}

impl Catalog {
    /// Holds all statements to `inventory`, besides their policy.
    pub fn under(mut self, inventory: Option<&Arc<Inventory>>) -> Self {
        self.listing = inventory.map(|inventory| {
            let (offered, restricted, excessive) = Default::default();
            let mut listing =
                Listing { inventory: inventory.clone(), offered, restricted, excessive };
            let find = |schema: &str, name| {
                self.relations.named(name).find(|it| self.schema_of(*it) == schema)
            };
            for ((schema, name), listed) in &inventory.tables {
                let (table, view) = (
                    find(schema, name),
                    listed.view.as_ref().and_then(|view| find(&inventory.schema, view)),
                );
                listing.restricted.extend(
                    table
                        .filter(|_| listed.sensitivity == Sensitivity::Restricted)
                        .map(|it| it.oid),
                );
                let Some(view) = view else { continue };
                let kin = table
                    .and_then(|table| self.stricter_kin(inventory, table, listed))
                    .map(|it| Excess::Kin(it.oid));
                listing.enter(
                    view,
                    kin.or(self.shows_too_much(view, listed).then_some(Excess::Column)),
                );
                if let Some(whole) = table
                    .filter(|it| it.columns().all(|(name, _)| listed.access(name) == Access::Open))
                {
                    listing.enter(whole, kin);
                }
            }
            listing
        });
        self
    }

    fn shows_too_much(&self, view: &Relation, listed: &ListedTable) -> bool {
        (1..).zip(&view.column_names).any(|(number, name)| match listed.access(name) {
            Access::Open => false,
            Access::Masked(_) => self.shows_unmasked(view.oid, number),
            Access::Hidden => true,
        })
    }

    /// A child with no column of its own is a part of its parent, unless it has an entry.
    fn stricter_kin<'a>(
        &'a self,
        inventory: &Inventory,
        table: &'a Relation,
        listed: &ListedTable,
    ) -> Option<&'a Relation> {
        let has_own_column = |child: &Relation| {
            let parents = || child.parents.iter().filter_map(|oid| self.relations.get(*oid));
            child.columns().any(|(name, _)| {
                !parents().any(|it| it.columns().any(|(theirs, _)| theirs == name))
            })
        };
        let entry = |other: &Relation| inventory.table(self.schema_of(other), &other.name);
        let is_stricter = |other: &Relation, theirs| {
            other.columns().any(|(name, _)| listed.shows_more_of(name, theirs))
        };
        let mut children = self.family(vec![table], |it| &it.children).into_iter().skip(1);
        let mut parents = self.family(vec![table], |it| &it.parents).into_iter().skip(1);
        let child = children.find(|child| match entry(child) {
            Some(theirs) => theirs.view.is_none() || is_stricter(child, theirs),
            None => table.kind != 'p' && !child.in_extension && has_own_column(child),
        });
        child.or_else(|| {
            parents.find(|parent| {
                entry(parent).is_some_and(|it| it.view.is_some() && is_stricter(parent, it))
            })
        })
    }

    /// A confidential table whose rows the statement reads.
    pub fn confidential_in(&self, approved: &Approved) -> Option<Name> {
        let inventory = &self.listing.as_ref()?.inventory;
        let read =
            approved.relations().iter().filter_map(|it| self.relations.get(it.oid)).collect();
        let is_confidential = |it: &&Relation| {
            let listed = inventory.table(self.schema_of(*it), &it.name);
            listed.is_some_and(|it| it.sensitivity >= Sensitivity::Confidential)
        };
        let kin = self.family(self.family(read, |it| &it.children), |it| &it.parents);
        kin.into_iter().find(is_confidential).map(|it| self.name_of(it))
    }

    pub(crate) fn has_restricted(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| !listing.restricted.is_empty())
    }

    pub(crate) fn is_restricted(&self, relation: &Relation) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.restricted.contains(&relation.oid))
    }

    pub(crate) fn restricted(&self, relation: &Relation, restricted: &Relation) -> Refusal {
        let name = self.name_of(relation);
        let message = match restricted.oid == relation.oid {
            true => format!("{name} is restricted"),
            false => {
                format!("{name} shares rows with {}, which is restricted", self.name_of(restricted))
            }
        };
        Refusal::forbidden("restricted", message).hint("Answer from other tables.")
    }

    /// For a view that a policy allows, since no policy can lift a restriction.
    pub(crate) fn check_reads_nothing_restricted(&self, view: &Relation) -> Result<()> {
        if !self.has_restricted() {
            return Ok(());
        }
        let read = self.family(vec![view], |it| {
            self.views.get(&it.oid).map_or(&it.children, |tree| &tree.relations)
        });
        let found =
            self.family(read, |it| &it.parents).into_iter().find(|it| self.is_restricted(it));
        found.map_or(Ok(()), |restricted| Err(self.restricted(view, restricted)))
    }

    /// Whether an agent may name it. An extension's relations are no one's to list.
    pub(crate) fn is_offered(&self, relation: &Relation) -> bool {
        let is_exempt = is_built_in(relation.oid) || relation.in_extension;
        is_exempt
            || self.listing.as_ref().is_none_or(|listing| listing.offered.contains(&relation.oid))
    }

    pub(crate) fn check_offered(&self, policy: &Policy, relation: &Relation) -> Result<()> {
        let Some(Listing { inventory, excessive, .. }) =
            self.listing.as_ref().filter(|_| !self.is_offered(relation))
        else {
            return Ok(());
        };
        let name = self.name_of(relation);
        if let Some(excess) = excessive.get(&relation.oid) {
            let (message, hint) = match *excess {
                Excess::Column => (
                    format!("{name} shows more than the inventory now allows"),
                    "Ask the operator to run `pgleash provision apply`.",
                ),
                Excess::Kin(oid) => {
                    let other = self
                        .relations
                        .get(oid)
                        .map(|it| self.name_of(it).to_string())
                        .unwrap_or_default();
                    (
                        format!("{name} has rows of {other}, of which the inventory shows less"),
                        "Ask the operator to give both tables the same entry.",
                    )
                }
            };
            return Err(Refusal::forbidden("inventory", message).hint(hint));
        }
        let is_operators = relation.is_view() && self.schema_of(relation) != inventory.schema;
        if is_operators && self.is_among(relation, &policy.allow_views) {
            return Ok(());
        }
        let view = inventory
            .table(self.schema_of(relation), &relation.name)
            .and_then(|it| it.view.clone());
        Err(match view.map(|name| Name { schema: Some(inventory.schema.clone()), name }) {
            Some(view) => Refusal::forbidden(
                "inventory",
                format_args!("{name} can be read only through its view"),
            )
            .hint(format!("Read {view} instead.")),
            None => Refusal::forbidden(
                "inventory",
                format_args!("the inventory does not show {name} to agents"),
            )
            .hint(format!(
                "Answer from the views in the schema {}, or ask the operator to list it.",
                inventory.schema
            )),
        })
    }
}
