//! A structured query as a lake's statement.

use std::ops::Range;

use jiff::tz::TimeZone;

use super::aggregate::quotient;
use super::dialect::{Target, Typed};
use super::filter::Writer;
use super::literal::{Fit, fit};
use super::{Dialect, Fault, Kind, Listed, Row, unsupported};
use crate::postgres::{Compiled, Parameter, add_clause, join, quote};
use crate::{Column, Direction, Filter, Function, Mistake, Query, SortKey, Table, Term};

/// What a statement selects from: a table, or a metric's plan.
pub struct Rows {
    pub(super) target: Target,
    pub(super) from: String,
    pub(super) parameters: Vec<Parameter>,
    /// One for each column of the query's table.
    pub(super) columns: Vec<Typed>,
    pub(super) tables: Vec<Table>,
    pub(super) is_aggregated: bool,
}

#[derive(Clone)]
pub struct Statement {
    /// Each parameter is a string. A table has its bare name.
    pub compiled: Compiled,
    /// As they were when it was compiled.
    pub tables: Vec<Table>,
    /// Of the select list.
    pub kinds: Vec<Kind>,
    /// One for each of the query's outputs.
    pub cells: Vec<Cell>,
    /// It cannot stop before it has read all the rows that it selects.
    pub is_aggregated: bool,
    pub zone: TimeZone,
}

#[derive(Clone)]
pub struct Cell {
    pub name: String,
    pub kind: Kind,
    /// In the select list: one value, or a sum and a count, which we divide as Postgres would.
    places: Range<usize>,
}

impl Statement {
    pub fn table_names(&self) -> Vec<String> {
        self.tables.iter().map(|table| table.name.clone()).collect()
    }

    /// Its values were fitted to its columns' types, so those must not have changed since.
    pub fn check_against<'a>(
        &self,
        listed: impl Iterator<Item = &'a Listed> + Clone,
    ) -> Result<(), Fault> {
        self.tables.iter().try_for_each(|Table { name, columns, .. }| {
            let agrees =
                |now: &Column| columns.iter().all(|it| it.name != now.name || it.kind == now.kind);
            let now = listed.clone().map(|it| &it.table).find(|it| it.name == *name);
            let is_same =
                now.is_some_and(|it| it.columns == *columns || it.columns.iter().all(agrees));
            if is_same { Ok(()) } else { Err(Fault::Changed(name.clone())) }
        })
    }

    /// The query's outputs, from a row of the select list.
    pub fn finish(&self, mut row: Row) -> Row {
        let cell = |cell: &Cell| match row.get_mut(cell.places.clone())? {
            [sum, count] => quotient(sum.as_deref()?, count.as_deref()?),
            value => value.first_mut()?.take(),
        };
        self.cells.iter().map(cell).collect()
    }

    /// Whether a cursor can name this row, whose values may be beyond what a request can spell.
    pub fn can_resume_after(&self, query: &Query, row: &[Option<String>]) -> bool {
        query.sorted_outputs().all(|(at, _)| {
            let is_exact =
                |text| matches!(fit(&self.cells[at].kind, text, &self.zone), Ok(Fit::At(_)));
            row.get(at).and_then(Option::as_deref).is_none_or(is_exact)
        })
    }
}

/// The columns of a table that has this alias.
pub(super) fn columns_of(table: &Table, alias: &str) -> Vec<Typed> {
    let typed = |it: &Column| Typed::new(format!("{alias}.{}", quote(&it.name)), it.kind.clone());
    table.columns.iter().map(typed).collect()
}

impl Rows {
    pub fn of(table: &Table, dialect: Dialect, zone: TimeZone) -> Self {
        Self {
            target: Target { dialect, zone },
            from: quote(&table.name),
            parameters: Vec::new(),
            columns: columns_of(table, "t"),
            tables: vec![table.clone()],
            is_aggregated: false,
        }
    }

    /// Without OFFSET and LIMIT. That of the first page says which query this is, for its cursors.
    pub fn unpaged(&self, query: &Query) -> Result<Statement, Mistake> {
        let (mut list, mut cells) = (Vec::new(), Vec::new());
        for output in &query.outputs {
            let start = list.len();
            let kind = match self.exact_average(query, output.term)? {
                Some(parts) => {
                    list.extend(parts);
                    list[start].kind.merged(&Kind::Decimal(38, 0)).unwrap_or_default()
                }
                None => {
                    list.push(self.term(query, output.term)?);
                    list[start].kind.clone()
                }
            };
            cells.push(Cell { name: output.name.clone(), kind, places: start..list.len() });
        }
        let outputs = list
            .iter()
            .zip(0..)
            .map(|(it, at)| format!("{} AS \"pgleash: {at}\"", self.target.dialect.output(it)));
        let mut sql = format!("SELECT {} FROM {} AS t", join(outputs, ", "), self.from);
        let mut writer = Writer::new(&self.target, self.parameters.clone());
        let mut filters = vec![writer.all(&query.filters, &self.columns)?];
        filters.retain(|it| !it.is_empty());
        if let Some(stretches) = query.resumption() {
            filters.push(writer.uncounted(&Filter::Any(stretches), &self.columns)?);
        }
        add_clause(&mut sql, " WHERE ", filters.join(" AND "));
        let groups = query.group_by.iter().map(|at| self.key(&self.columns[*at], "grouping"));
        add_clause(&mut sql, " GROUP BY ", distinct(groups.collect::<Result<_, _>>()?));
        add_clause(&mut sql, " ORDER BY ", self.order(query)?);
        let aggregates = query.outputs.iter().any(|it| matches!(it.term, Term::Aggregate(..)));
        Ok(Statement {
            compiled: Compiled { sql, parameters: writer.parameters },
            tables: self.tables.clone(),
            kinds: list.into_iter().map(|it| it.kind).collect(),
            cells,
            is_aggregated: self.is_aggregated || aggregates || !query.group_by.is_empty(),
            zone: self.target.zone.clone(),
        })
    }

    /// With one row more than the page has, to learn whether there is a next one.
    pub fn paged(mut statement: Statement, query: &Query) -> Statement {
        let (sql, skip) = (&mut statement.compiled.sql, query.position.skip);
        if skip > 0 {
            *sql += &format!(" OFFSET {skip}");
        }
        // Trino's limit is an int.
        *sql += &format!(" LIMIT {}", query.size.saturating_add(1).min(1 << 30));
        statement
    }

    fn term(&self, query: &Query, term: Term) -> Result<Typed, Mistake> {
        match term {
            Term::Column(at) if query.group_by.contains(&at) => {
                let column = &self.columns[at];
                Ok(Typed::new(self.key(column, "grouping")?, column.kind.clone()))
            }
            Term::Column(at) => Ok(self.columns[at].clone()),
            Term::Aggregate(_, None) => Ok(Typed::new("count(*)", Kind::Integer(64))),
            Term::Aggregate(function, Some(at)) => {
                let is_distinct = function == Function::CountDistinct;
                let name = if is_distinct { "count" } else { function.name() };
                self.target.aggregate(name, is_distinct, &self.columns[at..=at])
            }
        }
    }

    /// The sum and the count behind an average of exact numbers.
    fn exact_average(&self, query: &Query, term: Term) -> Result<Option<[Typed; 2]>, Mistake> {
        let Term::Aggregate(Function::Avg, Some(at)) = term else { return Ok(None) };
        let [sum, count] = [Function::Sum, Function::Count]
            .map(|it| self.term(query, Term::Aggregate(it, Some(at))));
        Ok((!self.columns[at].kind.is_float()).then_some([sum?, count?]))
    }

    fn key(&self, value: &Typed, purpose: &str) -> Result<String, Mistake> {
        match value.kind.is_nested() {
            true => Err(unsupported(format_args!("{purpose} by a value of type {}", value.kind))),
            false => Ok(self.target.dialect.comparable(value)),
        }
    }

    fn order(&self, query: &Query) -> Result<String, Mistake> {
        let (mut order, dialect) = (Vec::new(), self.target.dialect);
        for sort in &query.order {
            let direction = match sort.direction {
                Direction::Asc => "ASC NULLS LAST",
                Direction::Desc if sort.has_nulls_last => "DESC NULLS LAST",
                Direction::Desc => "DESC NULLS FIRST",
            };
            let keys = match sort.key {
                SortKey::Value(term)
                    if let Some([sum, count]) = self.exact_average(query, term)? =>
                {
                    dialect.average_keys(&sum, &count.sql)
                }
                SortKey::Value(term) => {
                    let value = self.term(query, term)?;
                    // Trino puts NaN last wherever it puts NULL first.
                    let is_nan = (dialect == Dialect::Trino && value.kind.is_float())
                        .then(|| format!("is_nan({})", value.sql));
                    is_nan.into_iter().chain([self.key(&value, "ordering")?]).collect()
                }
                // Other values look the same if they are equal.
                SortKey::Spelling => (query.spelled().map(|at| &self.columns[at]))
                    .filter(|column| column.kind.is_nested())
                    .map(|column| dialect.spelling(&column.sql, &column.kind))
                    .collect(),
            };
            order.extend(keys.into_iter().map(|key| format!("{key} {direction}")));
        }
        Ok(distinct(order))
    }
}

fn distinct(parts: Vec<String>) -> String {
    let mut seen = std::collections::BTreeSet::new();
    join(parts.iter().filter(|it| seen.insert(*it)).cloned(), ", ")
}
