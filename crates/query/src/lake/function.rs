//! The functions of Ossie's expression language.

use super::dialect::{Target, Typed};
use super::expression::Made;
use super::{Kind, unsupported};
use crate::Mistake;
use crate::metric::fill;
use crate::postgres::join;

/// Those whose types are fixed.
const FUNCTIONS: &str = include_str!("functions.txt");
/// Writing a conversion out can repeat its operand, so nesting can multiply it.
const MAX_BYTES: usize = 1 << 20;

impl Target {
    pub(super) fn call(&self, name: &str, mut operands: Vec<Typed>) -> Made {
        if operands.iter().any(|it| it.sql.len() > MAX_BYTES) {
            return Err(Mistake::new("54000", "an expression is nested too deeply for a lake"));
        }
        let zero = Typed::new("0", Kind::Integer(32));
        let now = || Typed::new(self.dialect.cast("now()", &Kind::Instant(6)), Kind::Instant(6));
        match (name, &operands[..]) {
            ("zeroifnull" | "nullifzero", [_]) => {
                operands.push(zero);
                self.call(if name == "zeroifnull" { "coalesce" } else { "nullif" }, operands)
            }
            ("coalesce" | "ifnull" | "nvl", [_, ..]) => {
                let (all, kind) = self.unify(&operands)?;
                Ok(Typed::new(format!("coalesce({}, NULL)", all.join(", ")), kind))
            }
            ("nullif", [_, _]) => {
                let (all, kind) = self.unify(&operands)?;
                Ok(Typed::new(format!("nullif({})", all.join(", ")), kind))
            }
            ("greatest" | "least", [_, _, ..]) => {
                let (all, kind) = self.unify(&operands)?;
                let known = join(all.iter().map(|it| format!("{it} IS NOT NULL")), " AND ");
                Ok(Typed::new(
                    format!("(CASE WHEN {known} THEN {name}({}) END)", all.join(", ")),
                    kind,
                ))
            }
            ("mod", [_, _]) => {
                let (all, kind) = self.unify(&operands)?;
                let zero = self.convert(&zero, &kind)?.sql;
                let sql = format!("{} % nullif({}, {zero})", all[0], all[1]);
                Ok(Typed::new(self.dialect.cast(&sql, &kind), kind))
            }
            ("abs", [it]) if it.kind.is_number() => {
                Ok(Typed::new(format!("abs({})", it.sql), it.kind.clone()))
            }
            (
                "round" | "trunc" | "truncate" | "floor" | "ceil" | "ceiling",
                [value, places @ ..],
            ) if places.len() <= 1 => {
                let name = name.trim_end_matches("ate").trim_end_matches("ing");
                self.rounded(name, value, places.first())
            }
            ("concat", [_, ..]) => {
                let text = |it| Ok(format!("coalesce({}, '')", self.convert(it, &Kind::Text)?.sql));
                let texts = operands.iter().map(text).collect::<Result<Vec<_>, Mistake>>()?;
                Ok(Typed::new(format!("({})", texts.join(" || ")), Kind::Text))
            }
            ("current_timestamp" | "now", []) => Ok(now()),
            ("localtimestamp", []) => self.convert(&now(), &Kind::Local(6)),
            ("current_date", []) => self.convert(&now(), &Kind::Date),
            ("to_date", [value]) => self.convert(value, &Kind::Date),
            ("to_timestamp", [value]) => self.convert(value, &Kind::Local(6)),
            ("date_trunc", [unit, time]) if let Some(unit) = unit.string() => {
                self.truncate(&unit.to_lowercase(), time)
            }
            (_, [count, time]) if let Some(unit) = name.strip_prefix("dateadd ") => {
                self.shift(unit, count, time)
            }
            // Time that has passed, whatever the clocks have done.
            ("datediff hour" | "datediff minute" | "datediff second" | "extract epoch", times)
                if times.iter().any(|it| matches!(it.kind, Kind::Instant(_))) =>
            {
                let in_utc = |time: &Typed| {
                    let mut time = self.convert(time, &Kind::Instant(6))?;
                    if name == "datediff hour" {
                        time = self.truncate("hour", &time)?;
                    }
                    Ok(self.local(&time.sql, "'UTC'"))
                };
                self.listed(name, &times.iter().map(in_utc).collect::<Result<Vec<_>, Mistake>>()?)
            }
            _ => self.listed(name, &operands),
        }
    }

    fn listed(&self, name: &str, operands: &[Typed]) -> Made {
        let entry = |line: &'static str| {
            let mut fields = line.split(" | ").map(str::trim);
            let (names, (takes, gives)) = (fields.next()?, fields.next()?.split_once('>')?);
            let is_it = takes.len() == operands.len() && names.split(", ").any(|it| it == name);
            let both = fields.next().filter(|_| is_it)?;
            Some((takes, gives, self.dialect.pick(both, fields.next().unwrap_or(both))))
        };
        let found = FUNCTIONS.lines().find_map(entry);
        let (takes, gives, sql) = found.ok_or_else(|| {
            let kinds = join(operands.iter().map(|it| it.kind.to_string()), ", ");
            unsupported(format_args!("{name}({kinds})"))
        })?;
        let converted = takes
            .chars()
            .zip(operands)
            .map(|(letter, it)| Ok(self.convert(it, &kind(letter))?.sql));
        let sql = fill(sql, &converted.collect::<Result<Vec<_>, Mistake>>()?);
        let kind = gives.chars().next().map(kind).unwrap_or_default();
        Ok(Typed::new(self.dialect.cast(&sql, &kind), kind))
    }
}

fn kind(letter: char) -> Kind {
    match letter {
        'b' => Kind::Boolean,
        'i' => Kind::Integer(64),
        'd' => Kind::Double,
        'l' => Kind::Local(6),
        _ => Kind::Text,
    }
}
