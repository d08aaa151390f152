//! A plan in the Postgres dialect.

mod expression;

pub(crate) use expression::{fill, fill_operator};

use super::{BROKEN_CLAIM, Cell, Claim, Expr, Part, Plan};
use crate::Table;
use crate::postgres::{Compiled, Parameter, Writer, add_clause, join, quote};

impl Plan<'_> {
    /// A subquery with the columns of [`Plan::result`]. The session's time zone must be the plan's.
    pub fn to_postgres(&self) -> Compiled {
        let mut parameters = Vec::new();
        let mut from = String::new();
        for (at, part) in self.parts.iter().enumerate() {
            let part = format!("({}) AS p{at}", self.part(part, &mut parameters));
            // FULL JOIN takes only `=`, which holds for two arrays of a NULL.
            let matches =
                (0..self.grouped).map(|d| format!("ARRAY[{}] = ARRAY[p{at}.d{d}]", group(d, at)));
            from += &match (at, self.grouped) {
                (0, _) => part,
                (_, 0) => format!(" CROSS JOIN {part}"),
                _ => format!(" FULL JOIN {part} ON {}", join(matches, " AND ")),
            };
        }
        let refreshed = self.sources.values().filter_map(|source| {
            let column = quote(&source.table.columns[source.refreshed_at?].name);
            Some(format!("(SELECT max(s.{column}) FROM {} AS s)", name(source.table)))
        });
        let values = (0..self.grouped).map(|dimension| group(dimension, self.parts.len()));
        let values = values
            .chain(self.metrics.iter().map(|it| {
                it.to_postgres(&self.time_zone, &|slot| {
                    self.slot_value(*slot, format!("p{}.a{}", slot.part, slot.aggregate))
                })
            }))
            .chain(refreshed);
        let outputs = values
            .zip(&self.result.columns)
            .map(|(value, it)| format!("{value} AS {}", quote(&it.name)));
        let mut sql = format!("(SELECT {} FROM {from}", join(outputs, ", "));
        let guards = self.claims.iter().zip(0..).map(|(it, at)| guard(it, at, &self.time_zone));
        add_clause(&mut sql, " WHERE ", join(guards, " AND "));
        Compiled { sql: sql + ")", parameters }
    }

    /// The whole result as a statement.
    pub fn to_postgres_statement(&self) -> String {
        format!("SELECT * FROM {} AS t", self.to_postgres().sql)
    }

    /// A statement that is only to be described: the result, then each part's dimensions.
    pub fn to_postgres_outline(&self) -> String {
        let mut sql = self.to_postgres_statement();
        for (part, at) in self.parts.iter().zip(0..).filter(|(part, _)| !part.dimensions.is_empty())
        {
            let values = part
                .dimensions
                .iter()
                .zip(0..)
                .map(|(it, d)| format!("{} AS d{d}", self.value(part, it)));
            sql += &format!(", (SELECT {} FROM {}) AS o{at}", join(values, ", "), self.rows(part));
        }
        sql
    }

    fn value(&self, part: &Part, expr: &Expr<Cell>) -> String {
        let cell = |cell: &Cell| {
            let column = cell.column.or_else(|| part.joins[cell.table - 1].plain_key());
            match column.map(|column| &part.table_of(*cell).columns[column].name) {
                Some(name) => format!("t{}.{}", cell.table, quote(name)),
                None => format!("m{}.found", cell.table),
            }
        };
        expr.to_postgres(&self.time_zone, &cell)
    }

    fn rows(&self, part: &Part) -> String {
        let mut sql = format!("{} AS t0", name(part.table));
        for (joined, table) in part.joins.iter().zip(1..) {
            let equal = |(from, to): &(Expr<Cell>, Expr<usize>)| {
                let to = to.map(|column| Cell { table, column: Some(*column) });
                format!("{} = {}", self.value(part, from), self.value(part, &to))
            };
            let on = join(joined.on.iter().map(equal), " AND ");
            let mut rows = format!("{} AS t{table}", name(joined.table));
            if joined.plain_key().is_none() {
                rows = format!("({rows} CROSS JOIN (SELECT true AS found) AS m{table})");
            }
            sql += &format!(" LEFT JOIN {rows} ON {on}");
        }
        sql
    }

    fn part(&self, part: &Part, parameters: &mut Vec<Parameter>) -> String {
        let sql_of = |expr: &Expr<Cell>| self.value(part, expr);
        let dimension = |at: usize| sql_of(&part.dimensions[at]);
        let dimensions = (0..self.grouped).map(|at| format!("{} AS d{at}", dimension(at)));
        let aggregates =
            part.aggregates.iter().zip(0..).map(|(it, at)| format!("{} AS a{at}", sql_of(it)));
        let mut sql =
            format!("SELECT {} FROM {}", join(dimensions.chain(aggregates), ", "), self.rows(part));
        let mut writer = Writer {
            table: &self.dimensions,
            column: &dimension,
            parameters: std::mem::take(parameters),
        };
        let asked = self.filters.iter().map(|filter| writer.filter(filter));
        add_clause(
            &mut sql,
            " WHERE ",
            join(part.conditions.iter().map(sql_of).chain(asked), " AND "),
        );
        add_clause(&mut sql, " GROUP BY ", join((1..=self.grouped).map(|at| at.to_string()), ", "));
        *parameters = writer.parameters;
        sql
    }
}

fn name(table: &Table) -> String {
    format!("{}.{}", quote(&table.schema), quote(&table.name))
}

/// A dimension's value in whichever of the first `parts` has the group.
fn group(dimension: usize, parts: usize) -> String {
    let values = join((0..parts).map(|part| format!("p{part}.d{dimension}")), ", ");
    if parts > 1 { format!("coalesce({values})") } else { values }
}

/// Holds, or fails the statement. Being part of it, it sees the very rows that are joined.
fn guard(Claim { table, columns }: &Claim, at: usize, zone: &str) -> String {
    let column = |column: &usize| format!("k.{}", quote(&table.columns[*column].name));
    let columns = || columns.iter().map(|value| value.to_postgres(zone, &column));
    format!(
        "(SELECT CAST('{BROKEN_CLAIM}{at}, rows: ' || CAST(count(*) AS text) AS integer) FROM {} AS k \
         WHERE {} GROUP BY {} HAVING count(*) > 1 LIMIT 1) IS NULL",
        name(table),
        join(columns().map(|column| column + " IS NOT NULL"), " AND "),
        join(columns(), ", "),
    )
}
