//! A model's expression, with Postgres's conversions written out.

use super::dialect::{Target, Typed};
use super::literal::fit;
use super::{Dialect, Kind, unsupported};
use crate::metric::{Expr, Form, Grain};
use crate::postgres::join;
use crate::{Clock, Mistake};

pub(super) type Made = Result<Typed, Mistake>;

impl Typed {
    /// The text of a string literal that has no type yet.
    pub(super) fn string(&self) -> Option<String> {
        let inner = self.sql.strip_prefix('\'')?.strip_suffix('\'')?;
        (self.kind == Kind::Unknown).then(|| inner.replace("''", "'"))
    }
}

impl Target {
    pub(super) fn expression<L>(&self, expr: &Expr<L>, leaf: &dyn Fn(&L) -> Typed) -> Made {
        let (form, operands) = match expr {
            Expr::Leaf(own) => return Ok(leaf(own)),
            Expr::Node(form, operands) => (form, operands),
        };
        if let Some(shifted) = self.with_interval(form, operands, leaf) {
            return shifted;
        }
        let operands = operands.iter().map(|it| self.expression(it, leaf));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        match form {
            Form::Literal(text) => literal(text),
            Form::Operator(sql) => self.operator(sql, operands),
            Form::Divide => self.call("/", operands),
            Form::Case => self.case(operands),
            Form::Cast(name) => self.convert(&operands[0], &kind_named(name, &operands[0].kind)?),
            Form::Call(name) => self.call(name, operands),
            Form::Aggregate(it) => self.aggregate(&it.name, it.is_distinct, &operands),
            Form::Period(Grain::Hour, _) => self.truncate("hour", &operands[0]),
            Form::Period(grain, _) => self.period(*grain, &operands[0]),
        }
    }

    fn period(&self, grain: Grain, time: &Typed) -> Made {
        if grain == Grain::Day {
            return self.convert(time, &Kind::Date);
        }
        let local = self.convert(time, &Kind::Local(6))?;
        self.convert(&self.truncate(grain.name(), &local)?, &Kind::Date)
    }

    pub(super) fn convert(&self, value: &Typed, kind: &Kind) -> Made {
        let (dialect, zone, sql) = (self.dialect, self.zone_literal(), &value.sql);
        let sql = match (&value.kind, kind) {
            (from, to) if from == to => sql.clone(),
            _ if let Some(text) = value.string() => {
                let beyond = || Mistake::new("22003", format!("{sql} is no value of type {kind}"));
                let text = fit(kind, &text, &self.zone)?.exact().ok_or_else(beyond)?;
                dialect.constant(&Dialect::string(&text), kind)
            }
            (Kind::Instant(_), Kind::Local(_) | Kind::Date | Kind::Time(_)) => {
                return self.convert(&self.local(sql, &zone), kind);
            }
            (Kind::Local(_) | Kind::Date, Kind::Instant(_)) => {
                let local = self.convert(value, &Kind::Local(6))?;
                return self.convert(&self.instant(&local.sql, &zone), kind);
            }
            (Kind::Text, Kind::Instant(_)) => {
                let by_engine = format!("pg_parse_instant({sql}, {zone})");
                let local = format!("with_timezone(CAST({sql} AS timestamp(6)), {zone})");
                let own = dialect.cast(sql, kind);
                let has_offset = format!(r"regexp_like({sql}, ':\d\d(\.\d+)? ?(Z|[+-][\d:]+)$')");
                dialect.pick(by_engine, format!("IF({has_offset}, {own}, {local})"))
            }
            // Postgres rounds, and DataFusion would cut.
            (Kind::Decimal(..), Kind::Integer(_)) => dialect.cast(&format!("round({sql})"), kind),
            (Kind::Real | Kind::Double, Kind::Integer(_)) => {
                let is_tie = format!("abs({sql} - floor({sql})) = 0.5e0");
                let even =
                    format!("CASE WHEN {is_tie} THEN 2 * round({sql} / 2) ELSE round({sql}) END");
                dialect.cast(&even, kind)
            }
            (from, Kind::Text)
                if from.is_float() || from.clock().is_some_and(|it| it != Clock::Date) =>
            {
                return Err(unsupported(format_args!("writing a value of type {from} as text")));
            }
            (from, to)
                if [from, to]
                    .iter()
                    .any(|it| it.is_nested() || matches!(it, Kind::Uuid | Kind::Bytes))
                    && *from != Kind::Unknown =>
            {
                return Err(unsupported(format_args!("a cast from {from} to {to}")));
            }
            _ => dialect.cast(sql, kind),
        };
        Ok(Typed::new(sql, kind.clone()))
    }

    /// The kind that Postgres would give them all.
    pub(super) fn common(values: &[Typed]) -> Result<Kind, Mistake> {
        values.iter().try_fold(Kind::Unknown, |so_far, Typed { kind, .. }| {
            let finer = || match so_far.clock().zip(kind.clock())? {
                (Clock::Instant, _) | (_, Clock::Date) => Some(so_far.clone()),
                _ => Some(kind.clone()),
            };
            let clash =
                || Mistake::new("42804", format!("the types {so_far} and {kind} do not match"));
            so_far.merged(kind).or_else(finer).ok_or_else(clash)
        })
    }

    pub(super) fn unify(&self, values: &[Typed]) -> Result<(Vec<String>, Kind), Mistake> {
        let kind = Self::common(values)?;
        let each = values.iter().map(|value| Ok(self.convert(value, &kind)?.sql));
        Ok((each.collect::<Result<_, Mistake>>()?, kind))
    }

    /// As the operands of a comparison.
    pub(super) fn comparands(&self, values: &[Typed]) -> Result<Vec<String>, Mistake> {
        let (all, kind) = self.unify(values)?;
        Ok(all
            .into_iter()
            .map(|sql| self.dialect.comparable(&Typed::new(sql, kind.clone())))
            .collect())
    }

    fn case(&self, operands: Vec<Typed>) -> Made {
        let (pairs, otherwise) = operands.as_chunks::<2>();
        let results: Vec<_> = pairs.iter().map(|pair| &pair[1]).chain(otherwise).cloned().collect();
        let (results, kind) = self.unify(&results)?;
        let mut sql = "(CASE".to_owned();
        for (at, result) in results.iter().enumerate() {
            sql += &match pairs.get(at) {
                Some([when, _]) => {
                    format!(" WHEN {} THEN {result}", self.convert(when, &Kind::Boolean)?.sql)
                }
                None => format!(" ELSE {result}"),
            };
        }
        Ok(Typed::new(sql + " END)", kind))
    }

    fn operator(&self, template: &str, operands: Vec<Typed>) -> Made {
        let words =
            join(template.split_whitespace().filter(|it| *it != "{}").map(String::from), " ");
        let truths =
            || operands.iter().map(|it| Ok(self.convert(it, &Kind::Boolean)?.sql)).collect();
        let filled = |template: &str, operands: Result<Vec<String>, Mistake>| {
            Ok(Typed::new(crate::metric::fill_operator(template, &operands?), Kind::Boolean))
        };
        match &*words {
            "+" | "-" | "*" => self.arithmetic(&words, &operands),
            "AND" | "OR" | "NOT" => filled(template, truths()),
            "IS TRUE" => filled("coalesce({}, false)", truths()),
            "IS FALSE" => filled("NOT coalesce({}, true)", truths()),
            "IS NOT TRUE" => filled("NOT coalesce({}, false)", truths()),
            "IS NOT FALSE" => filled("coalesce({}, true)", truths()),
            "IS NULL" | "IS NOT NULL" => filled(template, Ok(vec![operands[0].sql.clone()])),
            "="
            | "<>"
            | "<"
            | "<="
            | ">"
            | ">="
            | "BETWEEN AND"
            | "IS DISTINCT FROM"
            | "IS NOT DISTINCT FROM" => filled(template, self.comparands(&operands)),
            _ if words.starts_with("IN (") => filled(template, self.comparands(&operands)),
            "= ANY ({})" if let Kind::List(item) = &operands[1].kind => {
                let value = self.convert(&operands[0], item)?;
                Ok(Typed::new(
                    self.dialect.has_element(&operands[1].sql, &value.sql),
                    Kind::Boolean,
                ))
            }
            "LIKE ESCAPE" | "ILIKE ESCAPE"
                if let Some((pattern, escape)) = operands[1].string().zip(operands[2].string()) =>
            {
                let pattern = Typed::new(
                    Dialect::string(&with_backslashes(&pattern, &escape)),
                    Kind::Unknown,
                );
                self.call(
                    &words.replace(" ESCAPE", "").to_lowercase(),
                    vec![operands[0].clone(), pattern],
                )
            }
            "AT TIME ZONE" => match &operands[0].kind {
                Kind::Local(_) => Ok(self.instant(&operands[0].sql, &operands[1].sql)),
                _ => Ok(self
                    .local(&self.convert(&operands[0], &Kind::Instant(6))?.sql, &operands[1].sql)),
            },
            _ => self.call(&words.to_lowercase(), operands),
        }
    }
}

/// DataFusion's LIKE takes no other escape character.
fn with_backslashes(pattern: &str, escape: &str) -> String {
    let (mut text, mut letters) = (String::new(), pattern.chars());
    while let Some(first) = letters.next() {
        let escaped = escape.starts_with(first).then(|| letters.next()).flatten();
        let letter = escaped.unwrap_or(first);
        text.extend((letter == '\\' || escaped.is_some() && "%_".contains(letter)).then_some('\\'));
        text.push(letter);
    }
    text
}

fn literal(text: &str) -> Made {
    let number = text.parse::<bigdecimal::BigDecimal>().ok();
    Ok(match (&*text.to_ascii_lowercase(), number) {
        ("true" | "false", _) => Typed::new(text, Kind::Boolean),
        _ if text == "NULL" || text.starts_with('\'') => Typed::new(text, Kind::Unknown),
        _ if let Ok(integer) = text.parse::<i64>() => {
            Typed::new(text, Kind::Integer(if i32::try_from(integer).is_ok() { 32 } else { 64 }))
        }
        (_, Some(number)) => {
            let scale = number.fractional_digit_count();
            let whole = (number.digits() as i64 - scale).max(0);
            let (text, kind) = match whole.saturating_add(scale.max(0)) <= 38 {
                true => (number.to_plain_string(), Kind::decimal(whole as u8, scale.max(0) as u8)),
                false => (text.into(), Kind::Double),
            };
            Typed::new(Dialect::Trino.cast(&Dialect::string(&text), &kind), kind)
        }
        _ => return Err(unsupported(text)),
    })
}

/// A `numeric` without a precision keeps all the digits that `from` has.
fn kind_named(name: &str, from: &Kind) -> Result<Kind, Mistake> {
    let lower = name.to_ascii_lowercase();
    let mut parts = lower.split(['(', ')']).map(str::trim);
    let (head, sizes, tail) = (parts.next().unwrap_or_default(), parts.next(), parts.next());
    let sizes = sizes.into_iter().flat_map(|it| it.split(',')).map(|it| it.trim().parse::<u8>());
    let sizes: Vec<_> = sizes.collect::<Result<_, _>>().map_err(|_| unsupported(name))?;
    Ok(match (format!("{head} {}", tail.unwrap_or_default()).trim(), &sizes[..]) {
        ("boolean" | "bool", []) => Kind::Boolean,
        ("smallint" | "int2", []) => Kind::Integer(16),
        ("integer" | "int" | "int4", []) => Kind::Integer(32),
        ("bigint" | "int8", []) => Kind::Integer(64),
        ("real" | "float4", []) => Kind::Real,
        ("double" | "double precision" | "float" | "float8", []) => Kind::Double,
        ("numeric" | "decimal", []) => match from.digits() {
            Some((whole, scale)) => Kind::decimal(whole, scale),
            None => Kind::Double,
        },
        ("numeric" | "decimal", &[precision @ 1..=38]) => Kind::Decimal(precision, 0),
        ("numeric" | "decimal", &[precision @ 1..=38, scale]) if scale <= precision => {
            Kind::Decimal(precision, scale)
        }
        ("text" | "string" | "varchar" | "character varying", []) => Kind::Text,
        ("uuid", []) => Kind::Uuid,
        ("date", []) => Kind::Date,
        ("time", []) => Kind::Time(6),
        ("timestamp" | "timestamp_ntz" | "timestamp without time zone", [] | [6]) => Kind::Local(6),
        ("timestamptz" | "timestamp with time zone", [] | [6]) => Kind::Instant(6),
        _ => return Err(unsupported(format_args!("the type {name}"))),
    })
}
