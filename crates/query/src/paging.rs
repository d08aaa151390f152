//! Gives every query a total order, and finds where its next page starts.
//!
//! With a key, a page starts after the last row seen, so rows that come or go meanwhile shift
//! nothing. Without one it starts after a count of rows, in an order where only rows that look the
//! same can tie.

use crate::{Comparison, Direction, Family, Filter, Query, Sort, SortKey, Term, Value};

/// Longer values would make the cursor larger than the page, so those rows are counted instead.
const MAX_KEY_BYTES: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The values that a row has in the order's columns, as the store wrote them.
    pub after: Option<Vec<Option<String>>>,
    /// How many rows to pass over beyond that one.
    pub skip: u64,
}

/// A column of the order, with its direction and its value in the position's row.
type Step = (usize, Direction, Option<Value>);

impl Query<'_> {
    pub(crate) fn complete_order(&mut self, is_grouped: bool) {
        let table = self.table;
        let is_single = match is_grouped {
            true => self.group_by.is_empty(),
            false => table.keys.iter().any(|key| key.iter().all(|column| self.is_pinned(*column))),
        };
        if is_single {
            return self.order.clear();
        }
        let key =
            if is_grouped { Some(self.group_by.clone()) } else { table.keys.first().cloned() };
        // One direction throughout lets an index serve the order, read forwards or backwards.
        let direction = self.order.last().map_or(Direction::Asc, |last| last.direction);
        let tie_breakers = key
            .as_ref()
            .map_or_else(|| self.all_that_shows(), |key| key.iter().map(by_value).collect());
        for sort in std::mem::take(&mut self.order).into_iter().chain(
            tie_breakers.into_iter().map(|key| Sort { key, direction, has_nulls_last: false }),
        ) {
            if !self.order.iter().any(|earlier| earlier.key == sort.key) {
                self.order.push(sort);
            }
        }
        let compares = |column: usize| table.columns[column].family.is_ordered();
        let columns: Option<Vec<_>> = self
            .order
            .iter()
            .map(|sort| sort.column().filter(|column| compares(*column)))
            .collect();
        self.is_keyed = key.is_some() && columns.is_some();
        for column in columns.into_iter().flatten().filter(|_| key.is_some()) {
            if self.output_of(column).is_none() {
                self.outputs.push(table.output(column));
            }
        }
    }

    fn is_pinned(&self, column: usize) -> bool {
        let pins =
            |it: &Filter| matches!(it, Filter::Compare(own, Comparison::Eq, _) if *own == column);
        self.filters.iter().any(pins)
    }

    fn all_that_shows(&self) -> Vec<SortKey> {
        let ordered = self.columns_where(Family::is_ordered).map(|column| by_value(&column));
        ordered.chain(self.spelled().next().map(|_| SortKey::Spelling)).collect()
    }

    /// The columns whose value does not settle how they look.
    pub fn spelled(&self) -> impl Iterator<Item = usize> {
        self.columns_where(|family| family != Family::Integer)
    }

    fn columns_where(&self, test: fn(Family) -> bool) -> impl Iterator<Item = usize> {
        let columns = self.outputs.iter().filter_map(|output| output.term.column());
        columns.filter(move |column| test(self.table.columns[*column].family))
    }

    /// The output that each part of a keyed order sorts by.
    pub(crate) fn sorted_outputs(&self) -> impl Iterator<Item = (usize, Direction)> {
        self.order.iter().filter_map(|sort| Some((self.output_of(sort.column()?)?, sort.direction)))
    }

    fn output_of(&self, column: usize) -> Option<usize> {
        self.outputs.iter().position(|output| output.term == Term::Column(column))
    }

    /// Where the next page starts, after `rows` rows of which `last` gives each output, uncut.
    pub fn next_position<'v>(
        &self,
        rows: u64,
        last: impl Fn(usize) -> Option<&'v str>,
    ) -> Position {
        let values = || self.sorted_outputs().map(|(output, _)| last(output));
        match self.is_keyed
            && rows > 0
            && values().flatten().map(str::len).sum::<usize>() <= MAX_KEY_BYTES
        {
            true => Position {
                after: Some(values().map(|value| value.map(str::to_owned)).collect()),
                skip: 0,
            },
            false => {
                Position { after: self.position.after.clone(), skip: self.position.skip + rows }
            }
        }
    }

    /// The rows that come after the position's row, as one or two stretches that an index can find.
    /// An index has the NULLs at one end, and no single condition leads it to both them and values.
    pub fn resumption(&self) -> Option<Vec<Filter>> {
        let values =
            self.position.after.as_ref()?.iter().map(|value| value.clone().map(Value::Text));
        let steps: Vec<_> = (self.order.iter().zip(values))
            .filter_map(|(sort, value)| Some((sort.column()?, sort.direction, value)))
            .collect();
        let ((column, direction, value), later) = steps.split_first()?;
        let null = Filter::IsNull(*column);
        let (own, other) = match value {
            Some(_) => {
                let ends_in_nulls =
                    *direction == Direction::Asc && self.table.columns[*column].is_nullable;
                (self.beyond(&steps, Some(*column)), ends_in_nulls.then_some(null))
            }
            None => (
                Filter::All(vec![null.clone(), self.beyond(later, None)]),
                (*direction == Direction::Desc).then(|| null.negated()),
            ),
        };
        let stretches: Vec<_> = [own].into_iter().chain(other).collect();
        // Without an index, each stretch would cost a scan of the table.
        let leads = |index: &Vec<usize>| {
            index.iter().find(|own| *own == column || !self.is_pinned(**own)) == Some(column)
        };
        let is_whole = stretches.len() == 1 || self.table.indexes.iter().any(leads);
        Some(if is_whole { stretches } else { vec![Filter::Any(stretches)] })
    }

    /// The rows after the one that has these values, less those with NULL in the column `filled`.
    fn beyond(&self, steps: &[Step], filled: Option<usize>) -> Filter {
        let is_nullable =
            |column: usize| self.table.columns[column].is_nullable && Some(column) != filled;
        let Some(&(_, direction, _)) = steps.first() else { return Filter::Any(Vec::new()) };
        // The leading columns that share a direction and hold no NULL bound an index scan.
        let lead = steps.iter().map_while(|(column, own, value)| {
            Some((*column, value.clone().filter(|_| *own == direction && !is_nullable(*column))?))
        });
        let (columns, values): (Vec<_>, Vec<_>) = lead.unzip();
        let (beyond, from) = bounds(direction);
        if columns.len() == steps.len() {
            return Filter::CompareRow(columns, beyond, values);
        }
        let exact = steps.iter().cloned().rev().fold(
            Filter::Any(Vec::new()),
            |later, (column, direction, value)| {
                let null = Filter::IsNull(column);
                let (mut ways, tie) = match (value, direction) {
                    (None, Direction::Asc) => (Vec::new(), null),
                    (None, Direction::Desc) => (vec![null.clone().negated()], null),
                    (Some(value), _) => {
                        let mut ways =
                            vec![Filter::Compare(column, bounds(direction).0, value.clone())];
                        ways.extend(
                            (direction == Direction::Asc && is_nullable(column)).then_some(null),
                        );
                        (ways, Filter::Compare(column, Comparison::Eq, value))
                    }
                };
                ways.push(Filter::All(vec![tie, later]));
                Filter::Any(ways)
            },
        );
        if columns.is_empty() {
            exact
        } else {
            Filter::All(vec![Filter::CompareRow(columns, from, values), exact])
        }
    }
}

/// "Further on" and "no further back", in an order of this direction.
fn bounds(direction: Direction) -> (Comparison, Comparison) {
    match direction {
        Direction::Asc => (Comparison::Gt, Comparison::Gte),
        Direction::Desc => (Comparison::Lt, Comparison::Lte),
    }
}

fn by_value(column: &usize) -> SortKey {
    SortKey::Value(Term::Column(*column))
}

impl Term {
    fn column(self) -> Option<usize> {
        if let Self::Column(column) = self { Some(column) } else { None }
    }
}

impl Sort {
    fn column(&self) -> Option<usize> {
        if let SortKey::Value(term) = self.key { term.column() } else { None }
    }
}
