//! Conditions, with their values bound.

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::fmt::temporal::Pieces;
use serde_json::Value as Json;

use super::datum::SECOND;
use super::dialect::{Target, Typed};
use super::literal::{Fit, fit, moment, since_1970};
use super::{Dialect, Kind, unsupported};
use crate::postgres::{Parameter, join, symbol};
use crate::{Comparison, Filter, Mistake, Value};

/// Planning takes long beyond this, and cannot be interrupted. A list of values counts once.
const MAX_COMPARISONS: usize = 500;

type Sql = Result<String, Mistake>;

pub(super) struct Writer<'a> {
    pub target: &'a Target,
    pub parameters: Vec<Parameter>,
    comparisons: usize,
}

impl<'a> Writer<'a> {
    pub fn new(target: &'a Target, parameters: Vec<Parameter>) -> Self {
        Self { target, parameters, comparisons: 0 }
    }

    /// For what is not the request's, and so must not take a later page past the limit.
    pub fn uncounted(&mut self, filter: &Filter, columns: &[Typed]) -> Sql {
        self.comparisons = 0;
        self.filter(filter, columns, false)
    }

    /// Empty if there are none.
    pub fn all(&mut self, filters: &[Filter], columns: &[Typed]) -> Sql {
        let each = filters.iter().map(|filter| self.filter(filter, columns, false));
        Ok(balanced(&each.collect::<Result<Vec<_>, _>>()?, "AND"))
    }

    fn filter(&mut self, filter: &Filter, columns: &[Typed], by_day: bool) -> Sql {
        let mut each = |filters: &[Filter], operator| {
            let each = filters.iter().map(|filter| self.filter(filter, columns, by_day));
            Ok(balanced(&each.collect::<Result<Vec<_>, Mistake>>()?, operator))
        };
        match filter {
            Filter::All(all) if all.is_empty() => Ok("true".into()),
            Filter::Any(any) if any.is_empty() => Ok("false".into()),
            Filter::All(all) => each(all, "AND"),
            Filter::Any(any) => each(any, "OR"),
            Filter::CompareRow(row, comparison, values) => {
                each(&[spelled_out(row, *comparison, values)], "AND")
            }
            Filter::In(at, days) if by_day => each(&runs(*at, days), "OR"),
            Filter::Not(inner) => Ok(format!("(NOT {})", self.filter(inner, columns, by_day)?)),
            Filter::ByDay(inner) => self.filter(inner, columns, true),
            Filter::IsNull(at) => self.counted(format!("({} IS NULL)", columns[*at].sql)),
            Filter::Compare(at, comparison, day) if by_day => {
                self.by_day(&columns[*at], *comparison, &day.text())
            }
            Filter::Compare(at, comparison, value) => {
                let column = &columns[*at];
                self.compare(column, *comparison, self.fit(&column.kind, &value.text())?)
            }
            Filter::In(at, values) => self.among(&columns[*at], values),
            Filter::HasElement(at, value) => self.has_element(&columns[*at], &value.text()),
            Filter::Includes(at, value) => {
                let json = serde_json::from_str(&value.text()).unwrap_or_default();
                let (column, holds) = (&columns[*at].sql, self.includes(&columns[*at], &json)?);
                Ok(format!("(CASE WHEN {column} IS NOT NULL THEN coalesce({holds}, false) END)"))
            }
            Filter::Contains(at, text) => self.search(&columns[*at], text, "(strpos", " > 0)"),
            Filter::StartsWith(at, text) => self.search(&columns[*at], text, "starts_with", ""),
        }
    }

    fn counted(&mut self, sql: String) -> Sql {
        self.comparisons += 1;
        let message = || format!("on a lake, `where` can have {MAX_COMPARISONS} comparisons");
        match self.comparisons > MAX_COMPARISONS {
            true => Err(Mistake::new("54000", message()).hint(
                "Use `in` for many values of one column, and `between` for a stretch of days.",
            )),
            false => Ok(sql),
        }
    }

    fn fit(&self, kind: &Kind, text: &str) -> Result<Fit, Mistake> {
        fit(kind, text, &self.target.zone)
    }

    fn bind(&mut self, text: String, kind: &Kind) -> String {
        self.parameters.push(Parameter { text, type_oid: 0 });
        self.target.dialect.constant(&format!("${}", self.parameters.len()), kind)
    }

    fn compare(&mut self, column: &Typed, comparison: Comparison, value: Fit) -> Sql {
        use Comparison::{Eq, Gt, Gte, Lt, Lte, Ne};
        let (comparison, text) = match (comparison, value) {
            (_, Fit::At(text)) => (comparison, text),
            (_, Fit::Infinite(sign)) => return self.with_infinity(column, comparison, sign),
            (Lt | Lte, Fit::After(text)) => (Lte, text),
            (Gt | Gte, Fit::After(text)) => (Gt, text),
            (Ne, _) | (Lt | Lte, Fit::AboveAll) | (Gt | Gte, Fit::BelowAll) => {
                return self.counted(settled(column, true));
            }
            _ => return self.counted(settled(column, false)),
        };
        let (dialect, is_nan) = (self.target.dialect, text == "NaN");
        let own = dialect.comparable(column);
        // In Postgres NaN is the greatest number. In Trino no comparison with it holds.
        if column.kind.is_float() && dialect == Dialect::Trino {
            let value = self.bind(text, &column.kind);
            return self.counted(match (comparison, is_nan) {
                (Eq | Gte, true) => format!("is_nan({own})"),
                (Ne | Lt, true) => format!("(NOT is_nan({own}))"),
                (Lte | Gt, true) => settled(column, comparison == Lte),
                (Gt | Gte | Ne, _) => {
                    format!("(is_nan({own}) OR {own} {} {value})", symbol(comparison))
                }
                _ => format!("(NOT is_nan({own}) AND {own} {} {value})", symbol(comparison)),
            });
        }
        let value = self.comparand(text, &column.kind);
        self.counted(format!("({own} {} {value})", symbol(comparison)))
    }

    /// DuckDB writes it as the greatest count. Trino has no such value.
    fn with_infinity(&mut self, column: &Typed, comparison: Comparison, sign: i64) -> Sql {
        let most = match column.kind {
            Kind::Date => i32::MAX.into(),
            _ => i64::MAX,
        };
        if self.target.dialect == Dialect::Trino {
            return self.compare(
                column,
                comparison,
                if sign > 0 { Fit::AboveAll } else { Fit::BelowAll },
            );
        }
        self.counted(format!(
            "(arrow_cast({}, 'Int64') {} {})",
            column.sql,
            symbol(comparison),
            sign * most
        ))
    }

    fn comparand(&mut self, text: String, kind: &Kind) -> String {
        let value = Typed::new(self.bind(text, kind), kind.clone());
        self.target.dialect.comparable(&value)
    }

    /// As bounds on the time itself, which statistics and partitions can serve.
    fn by_day(&mut self, column: &Typed, comparison: Comparison, day: &str) -> Sql {
        use Comparison::{Eq, Gt, Gte, Lt, Lte, Ne};
        let invalid = |_| Mistake::invalid(format!("\"{day}\" is not a date"));
        let day: Date = day.parse().map_err(invalid)?;
        let start = |day: Option<Date>| {
            let Some(day) = day else { return Fit::AboveAll };
            // Where the clocks repeat midnight, the day starts at the first.
            let at = match (&column.kind, self.target.zone.to_timestamp(day.into())) {
                (Kind::Instant(_), Ok(start)) => i128::from(start.as_second()) * SECOND,
                _ => since_1970(day.into()),
            };
            moment(&column.kind, at)
        };
        let (first, next) = (start(Some(day)), start(day.checked_add(1.day()).ok()));
        let (operator, from, to) = match comparison {
            Lt | Gte => return self.compare(column, comparison, first),
            Lte => return self.compare(column, Lt, next),
            Gt => return self.compare(column, Gte, next),
            Eq => ("AND", Gte, Lt),
            Ne => ("OR", Lt, Gte),
        };
        let ends = [self.compare(column, from, first)?, self.compare(column, to, next)?];
        Ok(balanced(&ends, operator))
    }

    fn among(&mut self, column: &Typed, values: &[Value]) -> Sql {
        let (mut list, mut ways) = (Vec::new(), Vec::new());
        for value in values {
            match self.fit(&column.kind, &value.text())? {
                Fit::At(text) if text == "NaN" && column.kind.is_float() => {
                    ways.push(self.compare(column, Comparison::Eq, Fit::At(text))?);
                }
                infinite @ Fit::Infinite(_) => {
                    ways.push(self.compare(column, Comparison::Eq, infinite)?)
                }
                Fit::At(text) => list.push(self.comparand(text, &column.kind)),
                _ => {}
            }
        }
        ways.push(match list.is_empty() {
            true => settled(column, false),
            false => {
                format!("({} IN ({}))", self.target.dialect.comparable(column), list.join(", "))
            }
        });
        self.counted(balanced(&ways, "OR"))
    }

    fn has_element(&mut self, list: &Typed, text: &str) -> Sql {
        let Kind::List(item) = &list.kind else { return Err(mismatch(list, "a list")) };
        let sql = match self.fit(item, text)?.exact() {
            Some(text) => self.target.dialect.has_element(&list.sql, &self.bind(text, item)),
            None => settled(list, false),
        };
        self.counted(sql)
    }

    /// As jsonb's `@>`, but NULL may stand for false.
    fn includes(&mut self, own: &Typed, json: &Json) -> Sql {
        let dialect = self.target.dialect;
        let text = |json: &Json| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
        let mut all = vec![format!("({} IS NOT NULL)", own.sql)];
        match (&own.kind, json) {
            (_, Json::Null) => return self.counted(format!("({} IS NULL)", own.sql)),
            (Kind::Map(..), Json::Object(wanted)) if wanted.values().any(Json::is_null) => {
                return Err(unsupported("searching a map for null"));
            }
            (Kind::List(_), Json::Array(items)) if items.contains(&Json::Null) => {
                return Err(unsupported("searching a list for null"));
            }
            (Kind::Struct(fields), Json::Object(wanted)) => {
                for (name, json) in wanted {
                    let found = fields.iter().find(|field| field.0 == *name);
                    let (_, kind) =
                        found.ok_or_else(|| mismatch(own, &format!("the key \"{name}\"")))?;
                    let field = Typed::new(dialect.field(&own.sql, name), kind.clone());
                    all.push(self.includes(&field, json)?);
                }
            }
            (Kind::Map(key, kind), Json::Object(wanted)) => {
                for (name, json) in wanted {
                    let Some(name) = self.fit(key, name)?.exact() else {
                        return Ok("false".into());
                    };
                    let (function, key) =
                        (dialect.pick("pg_entry", "element_at"), self.bind(name, key));
                    let entry =
                        Typed::new(format!("{function}({}, {key})", own.sql), *kind.clone());
                    all.push(self.includes(&entry, json)?);
                }
            }
            (Kind::List(item), _) if item.is_nested() => {
                return Err(unsupported(format_args!("searching a list of {item}")));
            }
            (Kind::List(_), Json::Array(items)) => {
                for item in items {
                    all.push(self.has_element(own, &text(item))?);
                }
            }
            (kind, _) if kind.is_nested() || json.is_object() || json.is_array() => {
                return Err(mismatch(own, &json.to_string()));
            }
            (kind, _) => return self.compare(own, Comparison::Eq, self.fit(kind, &text(json))?),
        }
        Ok(balanced(&all, "AND"))
    }

    fn search(&mut self, column: &Typed, text: &str, before: &str, after: &str) -> Sql {
        let own = match &column.kind {
            Kind::Text | Kind::Unknown => column.sql.clone(),
            // The engines write only these as Postgres does.
            Kind::Integer(_) | Kind::Decimal(..) | Kind::Date | Kind::Boolean => {
                self.target.dialect.cast(&column.sql, &Kind::Text)
            }
            kind => {
                return Err(unsupported(format_args!("searching a value of type {kind} as text")));
            }
        };
        let text = self.bind(text.into(), &Kind::Text);
        self.counted(format!("{before}({own}, {text}){after}"))
    }
}

/// A condition for each stretch of days that follow each other.
fn runs(column: usize, days: &[Value]) -> Vec<Filter> {
    let mut days: Vec<Date> =
        days.iter().filter_map(|day| Pieces::parse(&day.text()).ok().map(|it| it.date())).collect();
    days.sort_unstable();
    let bound =
        |comparison, day: &Date| Filter::Compare(column, comparison, Value::Text(day.to_string()));
    let runs = days.chunk_by(|day, next| day.saturating_add(1.day()) >= *next);
    runs.map(|run| {
        Filter::All(vec![
            bound(Comparison::Gte, &run[0]),
            bound(Comparison::Lte, &run[run.len() - 1]),
        ])
    })
    .collect()
}

fn mismatch(value: &Typed, wanted: &str) -> Mistake {
    Mistake::invalid(format!("a value of type {} cannot contain {wanted}", value.kind))
}

/// The same for every value, and NULL for none.
fn settled(column: &Typed, holds: bool) -> String {
    let test = if holds { "IS NOT NULL OR" } else { "IS NULL AND" };
    format!("({} {test} CAST(NULL AS boolean))", column.sql)
}

/// With a bound on the first column by itself, which statistics can serve.
fn spelled_out(row: &[usize], comparison: Comparison, values: &[Value]) -> Filter {
    use Comparison::{Gt, Gte, Lt, Lte};
    let ([first, later @ ..], [value, values @ ..]) = (row, values) else {
        return Filter::All(Vec::new());
    };
    let compare = |comparison| Filter::Compare(*first, comparison, value.clone());
    let (from, beyond) = if matches!(comparison, Gt | Gte) { (Gte, Gt) } else { (Lte, Lt) };
    match later {
        [] => compare(comparison),
        _ => {
            let rest = Filter::Any(vec![compare(beyond), spelled_out(later, comparison, values)]);
            Filter::All(vec![compare(from), rest])
        }
    }
}

/// Both engines recurse over a chain of operators, so a long one is nested evenly.
pub(super) fn balanced(parts: &[String], operator: &str) -> String {
    match parts {
        [] | [_] => parts.concat(),
        _ => {
            let size = parts.len().div_ceil(8);
            let pieces = parts.chunks(size).map(|piece| balanced(piece, operator));
            format!("({})", join(pieces, &format!(" {operator} ")))
        }
    }
}
