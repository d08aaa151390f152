//! What a database's inventory makes of its relations.

use std::sync::Arc;

use foldhash::HashSet;
use pgleash_policy::{Access, Inventory, Name, Sensitivity};

use crate::catalog::{Catalog, Oid, Relation, is_built_in};
use crate::refusal::{Refusal, Result};

pub(crate) struct Listing {
    inventory: Arc<Inventory>,
    /// The inventory's views, and the tables that it shows whole.
    offered: HashSet<Oid>,
    restricted: HashSet<Oid>,
}

impl Catalog {
    /// Holds all statements to `inventory`, besides their policy.
    pub fn under(mut self, inventory: Option<&Arc<Inventory>>) -> Self {
        self.listing = inventory.map(|inventory| {
            let (mut offered, mut restricted) = (HashSet::default(), HashSet::default());
            let find = |schema: &str, name| {
                self.relations.named(name).find(|it| self.schema_of(*it) == schema)
            };
            for ((schema, name), listed) in &inventory.tables {
                let view = listed.view.as_ref().and_then(|view| find(&inventory.schema, view));
                offered.extend(view.map(|view| view.oid));
                let Some(table) = find(schema, name) else { continue };
                if listed.sensitivity == Sensitivity::Restricted {
                    restricted.insert(table.oid);
                } else if view.is_some()
                    && table.columns().all(|(name, _)| listed.access(name) == Access::Open)
                {
                    offered.insert(table.oid);
                }
            }
            Listing { inventory: inventory.clone(), offered, restricted }
        });
        self
    }

    pub(crate) fn has_restricted(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| !listing.restricted.is_empty())
    }

    pub(crate) fn is_restricted(&self, relation: &Relation) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.restricted.contains(&relation.oid))
    }

    /// Whether an agent may name it. An extension's relations are no one's to list.
    pub(crate) fn is_offered(&self, relation: &Relation) -> bool {
        let is_exempt = is_built_in(relation.oid) || relation.in_extension;
        is_exempt
            || self.listing.as_ref().is_none_or(|listing| listing.offered.contains(&relation.oid))
    }

    pub(crate) fn check_offered(&self, relation: &Relation) -> Result<()> {
        let Some(Listing { inventory, .. }) =
            self.listing.as_ref().filter(|_| !self.is_offered(relation))
        else {
            return Ok(());
        };
        let name = self.name_of(relation);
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
