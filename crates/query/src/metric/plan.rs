//! How a question is answered, in any store.
//!
//! Each part groups the rows of one table by the same dimensions. The parts' groups are then
//! matched up, NULL with NULL, keeping those that only some parts have, and the metrics are
//! worked out for each group.

use std::collections::BTreeMap;

use super::Expr;
use crate::{Filter, Table};

/// Starts the text that a broken claim fails to read as a number; the claim's place follows.
pub const BROKEN_CLAIM: &str = "pgleash: key is not unique #";

pub struct Plan<'a> {
    /// For periods, and for every time that is written without an offset.
    pub time_zone: String,
    pub parts: Vec<Part<'a>>,
    /// The columns that `filters` speak of. The first `grouped` are the dimensions of the result.
    pub dimensions: Table,
    pub grouped: usize,
    /// For the rows of every part.
    pub filters: Vec<Filter>,
    pub metrics: Vec<Expr<Slot>>,
    /// The query must fail unless each of these holds.
    pub claims: Vec<Claim<'a>>,
    /// By dataset.
    pub sources: BTreeMap<usize, Source<'a>>,
    /// The grouped dimensions, the metrics, then the latest `refreshed_at` of each source with one.
    pub result: Table,
    /// The agent's names for the dimensions and metrics, which may be too long for a store.
    pub titles: Vec<String>,
}

pub struct Part<'a> {
    pub table: &'a Table,
    pub joins: Vec<Join<'a>>,
    /// The fixed filters of its metrics.
    pub conditions: Vec<Expr<Cell>>,
    /// One for each column of [`Plan::dimensions`].
    pub dimensions: Vec<Expr<Cell>>,
    pub aggregates: Vec<Expr<Cell>>,
}

/// Adds at most one row to each row, and NULLs where there is none.
pub struct Join<'a> {
    pub table: &'a Table,
    /// A value that is there already, and one over the columns of `table` that must equal it.
    pub on: Vec<(Expr<Cell>, Expr<usize>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// 0 is the part's own table, and 1 that of its first join.
    pub table: usize,
    /// `None` for a value that is NULL just where the join found no row.
    pub column: Option<usize>,
}

/// An aggregate's value in one group. Where its part lacks the group it is that of no rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub part: usize,
    pub aggregate: usize,
}

/// The model says that no two rows share these values, but the store does not vouch for it.
pub struct Claim<'a> {
    pub table: &'a Table,
    pub columns: Vec<Expr<usize>>,
}

pub struct Source<'a> {
    pub table: &'a Table,
    pub refreshed_at: Option<usize>,
}

impl Plan<'_> {
    /// The claim that made a store fail with this message.
    pub fn broken_claim(&self, message: &str) -> Option<&Claim<'_>> {
        let (place, _) = message.split_once(BROKEN_CLAIM)?.1.split_once(',')?;
        self.claims.get(place.parse::<usize>().ok()?)
    }

    /// From the SQL of what its part has, which is NULL for a group that the part lacks.
    pub(crate) fn slot_value(&self, Slot { part, aggregate }: Slot, value: String) -> String {
        let may_lack_groups = self.parts.len() > 1 && self.grouped > 0;
        let is_count =
            self.parts[part].aggregates[aggregate].as_aggregate().is_some_and(|it| it.is_count());
        if may_lack_groups && is_count { format!("coalesce({value}, 0)") } else { value }
    }
}

impl Join<'_> {
    /// A column that is NULL just where the join found no row. A computed key need not be.
    pub(crate) fn plain_key(&self) -> Option<usize> {
        self.on.iter().find_map(|(_, key)| key.as_leaf().copied())
    }
}

impl Claim<'_> {
    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().flat_map(Expr::leaves).map(|at| &*self.table.columns[*at].name)
    }
}

impl<'a> Part<'a> {
    pub fn table_of(&self, cell: Cell) -> &'a Table {
        cell.table.checked_sub(1).map_or(self.table, |join| self.joins[join].table)
    }
}
