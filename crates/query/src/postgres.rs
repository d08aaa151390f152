//! The Postgres dialect. Names are quoted and values are bound, so neither can become SQL.

pub use pgleash_policy::spelling::identifier as quote;

use crate::{Comparison, Direction, Family, Filter, Function, Query, SortKey, Table, Term, Value};

const INT8: u32 = 20;
const NUMERIC: u32 = 1700;
/// A union has every filter twice, which must not take a later page past a limit that the first was within.
const MAX_UNION_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Compiled {
    pub sql: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Parameter {
    pub text: String,
    /// 0 leaves it to the server, which takes the type of what it is compared with.
    pub type_oid: u32,
}

impl Query<'_> {
    /// Adds the page's LIMIT and OFFSET.
    pub fn paged(&self, mut compiled: Compiled) -> Compiled {
        if !self.order.is_empty() {
            compiled.sql += &format!(" LIMIT {}", self.size.saturating_add(1));
        }
        if self.position.skip > 0 {
            compiled.sql += &format!(" OFFSET {}", self.position.skip);
        }
        compiled
    }

    /// Without LIMIT and OFFSET. That of the first page says which query this is, for its cursors.
    pub fn postgres_unpaged(&self) -> Compiled {
        let Table { schema, name, .. } = self.table;
        self.postgres_over(&format!("{}.{}", quote(schema), quote(name)), Vec::new())
    }

    /// The same with `from`, which has these `parameters`, in the place of its table.
    pub fn postgres_over(&self, from: &str, parameters: Vec<Parameter>) -> Compiled {
        let column = |column: usize| format!("t.{}", quote(&self.table.columns[column].name));
        let stretches = self.resumption().unwrap_or_default();
        let union = (stretches.len() > 1).then(|| {
            let mut writer =
                Writer { table: self.table, column: &column, parameters: parameters.clone() };
            Compiled {
                sql: self.union(from, &stretches, &mut writer),
                parameters: writer.parameters,
            }
        });
        let is_small = |union: &Compiled| {
            let values = union.parameters.iter().map(|parameter| parameter.text.len());
            union.sql.len() + values.sum::<usize>() <= MAX_UNION_BYTES
        };
        union.filter(is_small).unwrap_or_else(|| {
            let mut writer = Writer { table: self.table, column: &column, parameters };
            let rest = (!stretches.is_empty()).then_some(Filter::Any(stretches));
            Compiled {
                sql: self.select(from, rest.as_ref(), &mut writer),
                parameters: writer.parameters,
            }
        })
    }

    fn union(&self, from: &str, stretches: &[Filter], writer: &mut Writer) -> String {
        let count = self.position.skip.saturating_add(self.size).saturating_add(1);
        let select = |it| format!("({} LIMIT {count})", self.select(from, Some(it), writer));
        let union = join(stretches.iter().map(select), " UNION ALL ");
        let order = self.sorted_outputs().map(|(output, direction)| match direction {
            Direction::Asc => format!("{}", output + 1),
            Direction::Desc => format!("{} DESC", output + 1),
        });
        format!("{union} ORDER BY {}", join(order, ", "))
    }

    fn select(&self, from: &str, stretch: Option<&Filter>, writer: &mut Writer) -> String {
        let column = writer.column;
        let outputs = self.outputs.iter().map(|output| match output.term {
            Term::Column(column) => (writer.column)(column),
            term => format!("{} AS {}", writer.term(term), quote(&output.name)),
        });
        let mut sql = format!("SELECT {} FROM {from} AS t", join(outputs, ", "));
        let filters = self.filters.iter().chain(stretch).map(|filter| writer.filter(filter));
        add_clause(&mut sql, " WHERE ", join(filters, " AND "));
        add_clause(&mut sql, " GROUP BY ", join(self.group_by.iter().copied().map(column), ", "));
        let order = self.order.iter().map(|sort| {
            let direction = match sort.direction {
                Direction::Asc => "",
                Direction::Desc if sort.has_nulls_last => " DESC NULLS LAST",
                Direction::Desc => " DESC",
            };
            match sort.key {
                SortKey::Value(term) => writer.term(term) + direction,
                SortKey::Spelling => {
                    let row = join(self.spelled().map(column), ", ");
                    format!("ROW({row})::text COLLATE \"C\"{direction}")
                }
            }
        });
        add_clause(&mut sql, " ORDER BY ", join(order, ", "));
        sql
    }
}

/// Writes expressions over the columns of `table`, and collects their values.
pub(crate) struct Writer<'a> {
    pub table: &'a Table,
    /// A column's SQL, which must bind more tightly than any operator.
    pub column: &'a dyn Fn(usize) -> String,
    pub parameters: Vec<Parameter>,
}

impl Writer<'_> {
    fn term(&self, term: Term) -> String {
        match term {
            Term::Column(column) => (self.column)(column),
            Term::Aggregate(_, None) => "count(*)".to_owned(),
            Term::Aggregate(Function::CountDistinct, Some(column)) => {
                format!("count(DISTINCT {})", (self.column)(column))
            }
            Term::Aggregate(function, Some(column)) => {
                format!("{}({})", function.name(), self.operand(column))
            }
        }
    }

    /// Beside an untyped NULL, a domain becomes its base type, which then need not be named.
    fn operand(&self, column: usize) -> String {
        match self.table.columns[column].family {
            Family::EnumDomain => format!("COALESCE({}, NULL)", (self.column)(column)),
            _ => (self.column)(column),
        }
    }

    pub fn filter(&mut self, filter: &Filter) -> String {
        let name = self.column;
        match filter {
            Filter::All(all) if all.is_empty() => "true".to_owned(),
            Filter::Any(any) if any.is_empty() => "false".to_owned(),
            Filter::All(all) => {
                format!("({})", join(all.iter().map(|filter| self.filter(filter)), " AND "))
            }
            Filter::Any(any) => {
                format!("({})", join(any.iter().map(|filter| self.filter(filter)), " OR "))
            }
            Filter::Not(inner) => format!("NOT {}", self.filter(inner)),
            Filter::IsNull(column) => format!("{} IS NULL", name(*column)),
            Filter::Compare(column, comparison, value) => {
                let operand = self.operand(*column);
                format!("{operand} {} {}", symbol(*comparison), self.bind(*column, value))
            }
            Filter::CompareRow(columns, comparison, values) => {
                let values = join(
                    columns.iter().zip(values).map(|(column, value)| self.bind(*column, value)),
                    ", ",
                );
                format!(
                    "({}) {} ({values})",
                    join(columns.iter().copied().map(name), ", "),
                    symbol(*comparison)
                )
            }
            Filter::In(column, values) => {
                format!(
                    "{} IN ({})",
                    self.operand(*column),
                    join(values.iter().map(|value| self.bind(*column, value)), ", ")
                )
            }
            Filter::HasElement(column, value) => {
                format!("{} = ANY ({})", self.bind(*column, value), name(*column))
            }
            Filter::Includes(column, value) => {
                format!("CAST({} AS jsonb) @> {}", name(*column), self.bind(*column, value))
            }
            Filter::ByDay(inner) => {
                let column = &|column| format!("CAST({} AS date)", name(column));
                let parameters = std::mem::take(&mut self.parameters);
                let mut by_day = Writer { table: self.table, column, parameters };
                let sql = by_day.filter(inner);
                self.parameters = by_day.parameters;
                sql
            }
            Filter::Contains(column, text) => self.like(*column, "%", text),
            Filter::StartsWith(column, text) => self.like(*column, "", text),
        }
    }

    fn like(&mut self, column: usize, before: &str, text: &str) -> String {
        let plain = text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
        let cast = if self.table.columns[column].family == Family::Text { "" } else { "::text" };
        format!(
            "{}{cast} LIKE {}",
            (self.column)(column),
            self.bind(column, &Value::Text(format!("{before}{plain}%")))
        )
    }

    fn bind(&mut self, column: usize, value: &Value) -> String {
        // An integer column can be compared with a number that it could not hold.
        let type_oid = match (self.table.columns[column].family, value) {
            (Family::Integer, Value::Integer(integer)) if i16::try_from(*integer).is_err() => INT8,
            (Family::Integer, Value::Number(_)) => NUMERIC,
            _ => 0,
        };
        self.parameters.push(Parameter { text: value.text(), type_oid });
        format!("${}", self.parameters.len())
    }
}

pub(crate) fn symbol(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Eq => "=",
        Comparison::Ne => "<>",
        Comparison::Lt => "<",
        Comparison::Lte => "<=",
        Comparison::Gt => ">",
        Comparison::Gte => ">=",
    }
}

pub(crate) fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}

pub(crate) fn add_clause(sql: &mut String, keyword: &str, body: String) {
    if !body.is_empty() {
        sql.extend([keyword, &body]);
    }
}
