//! Which columns a statement may read, told by their names alone. It errs toward too many.

use pg_query::protobuf::ColumnRef;

use super::Walk;
use super::scope::is_system_column;
use crate::catalog::Relation;
use crate::nodes;
use crate::refusal::Location;

#[derive(Default)]
pub(crate) struct Mentions<'a> {
    /// Each relation in the text, under each name that it goes by.
    pub items: Vec<(&'a str, &'a Relation, Location)>,
    /// What stands before and after the dot. No name is `*`.
    names: Vec<(Option<&'a str>, Option<&'a str>, Location)>,
    /// Columns are joined or renamed without being named.
    is_obscure: bool,
}

impl Mentions<'_> {
    /// Where the statement may read one of these columns of an item.
    pub fn reading(
        &self,
        (alias, relation, place): (&str, &Relation, Location),
        columns: &[&str],
    ) -> Option<Location> {
        let is_column = |name| is_system_column(name) || relation.columns().any(|it| it.0 == name);
        let found = self.names.iter().find(|(item, name, _)| match (*item, *name) {
            (Some(item), _) if item != alias => false,
            // What is no column is a function of the whole row.
            (Some(_), Some(name)) => columns.contains(&name) || !is_column(name),
            (None, Some(name)) => columns.contains(&name) || name == alias,
            (_, None) => true,
        });
        found.map(|it| it.2).or(self.is_obscure.then_some(place))
    }
}

impl<'a> Walk<'a> {
    pub(super) fn mention_item(
        &mut self,
        alias: &'a str,
        relation: &'a Relation,
        location: Location,
    ) {
        self.found.mentions.iter_mut().for_each(|it| it.items.push((alias, relation, location)));
    }

    pub(super) fn mention_column(&mut self, name: &'a str, location: Location) {
        self.found.mentions.iter_mut().for_each(|it| it.names.push((None, Some(name), location)));
    }

    pub(super) fn obscure_columns(&mut self) {
        self.found.mentions.iter_mut().for_each(|it| it.is_obscure = true);
    }

    pub(super) fn mention(&mut self, ColumnRef { fields, location }: &'a ColumnRef) {
        let Some(mentions) = &mut self.found.mentions else { return };
        let mut parts = fields.iter().rev().map(nodes::word);
        match (parts.next().flatten(), parts.next().flatten()) {
            (None, None) => {
                let items = self.scopes.levels.last().map_or(&[][..], |level| &level.items);
                mentions.is_obscure |= !self.scopes.spend(items.len());
                let named = items.iter().filter(|it| it.name.is_some() && !mentions.is_obscure);
                mentions.names.extend(named.map(|it| (it.name, None, *location)));
            }
            (name, item) => mentions.names.push((item, name, *location)),
        }
    }
}
