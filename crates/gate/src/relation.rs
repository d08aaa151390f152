//! Verdicts on a relation by its name, for tools that list or read tables without SQL text.

use std::collections::BTreeSet;

use pgleash_policy::Name;

use crate::catalog::{Catalog, QualifiedName, SearchPath, is_built_in};
use crate::query::resolve_path;
use crate::vet::vet;
use crate::walk::Reference;
use crate::{Approved, Context, Refusal};

/// What the gate says of any statement that reads this relation. Names are as the catalog spells them.
pub fn check_read(context: &Context, schema: &str, name: &str) -> Result<(), Refusal> {
    let catalog = context.catalog;
    let mut named = catalog.relations.named(name);
    let Some(relation) = named.find(|relation| catalog.schema_of(*relation) == schema) else {
        let name = QualifiedName { schema: Some(schema), name };
        return Err(Refusal::unknown("42P01", format_args!("relation \"{name}\" does not exist")));
    };
    vet(context, &[(Reference::Relation { oid: relation.oid, with_children: true }, -1)]).map(drop)
}

impl Catalog {
    /// Of the users' tables and views, whoever may read them.
    pub fn table_names(&self) -> impl Iterator<Item = (&str, &str)> {
        let tables = self.relations.iter().filter(|it| !is_built_in(it.oid) && it.kind != 'c');
        tables.map(|table| (self.schema_of(table), &*table.name))
    }

    /// Of the table itself, or for a partition of the table that it is a part of.
    pub fn name_of_root(&self, oid: u32) -> Option<Name> {
        let line = self.family(vec![self.relations.get(oid)?], |it| &it.parents);
        line.iter().rfind(|it| it.kind == 'p').or(line.first()).map(|it| self.name_of(*it))
    }

    /// The schema and name of each table and view that a statement reads, by whatever route.
    pub fn relations_read(&self, approved: &Approved) -> BTreeSet<(&str, &str)> {
        self.names(approved.relations().iter().map(|it| it.oid))
    }

    /// The same for those in its own text.
    pub fn relations_named(&self, approved: &Approved) -> BTreeSet<(&str, &str)> {
        self.names(approved.relations().iter().filter_map(|it| it.named))
    }

    fn names(&self, oids: impl Iterator<Item = u32>) -> BTreeSet<(&str, &str)> {
        oids.filter_map(|oid| self.relations.get(oid))
            .map(|it| (self.schema_of(it), &*it.name))
            .collect()
    }

    /// Of two schemas that have a name, the one with the lower place is meant.
    pub fn place_on_path(&self, path: &SearchPath, schema: &str) -> Option<usize> {
        resolve_path(self, path.role(), path.setting()).ok()?.place_of(schema)
    }
}
