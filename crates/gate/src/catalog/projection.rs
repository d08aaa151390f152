//! The views that `pgleash provision` makes have one row for each row of their table. So its keys
//! are theirs, as far as they show its columns unmasked.

use super::snapshot::{Index, Projection};
use super::{Catalog, Objects, Relation};

/// The table behind a view.
pub struct Origin<'a> {
    pub schema: &'a str,
    pub name: &'a str,
    /// The numbers of the table's columns that the view shows unmasked, under their own names.
    pub columns: Vec<i16>,
}

impl Projection {
    pub(super) fn lend_indexes(&self, relations: &mut Objects<Relation>) {
        // A key is unique within one table, not across its children.
        let Some(table) = relations
            .get(self.table)
            .filter(|it| self.is_intact && it.kind == 'r' && it.children.is_empty())
        else {
            return;
        };
        let in_view =
            |number: &i16| self.columns.iter().find(|it| it.1 == *number).map_or(0, |it| it.0);
        let lend = |index: &Index| {
            let columns: Box<[_]> = index.columns.iter().map(in_view).collect();
            Index {
                relation: self.view,
                is_key: index.is_key && !columns.contains(&0),
                columns,
                ..*index
            }
        };
        let indexes = table.indexes.iter().map(lend).collect();
        if let Some(view) = relations.get_mut(self.view) {
            view.indexes = indexes;
        }
    }
}

impl Catalog {
    pub(crate) fn shows_unmasked(&self, view: u32, column: i16) -> bool {
        self.projections
            .get(&view)
            .is_some_and(|it| it.columns.iter().any(|(own, _)| *own == column))
    }

    /// Whether a filter on this column of a view can reach the table's own.
    pub(crate) fn passes_column(&self, view: &Relation, name: &str) -> bool {
        (1..).zip(&view.column_names).any(|(number, own)| {
            **own == *name
                && (!self.projections.contains_key(&view.oid)
                    || self.shows_unmasked(view.oid, number))
        })
    }

    pub fn origin_of(&self, view: u32) -> Option<Origin<'_>> {
        let projection = self.projections.get(&view).filter(|it| it.is_intact)?;
        let (view, table) = (self.relations.get(view)?, self.relations.get(projection.table)?);
        let name = |relation: &Relation, number: i16| {
            relation.column_names.get(number as usize - 1).cloned()
        };
        let kept = projection
            .columns
            .iter()
            .filter(|(own, theirs)| name(view, *own) == name(table, *theirs));
        Some(Origin {
            schema: self.schema_of(table),
            name: &table.name,
            columns: kept.map(|it| it.1).collect(),
        })
    }
}
