//! Arithmetic on numbers and times.

use super::dialect::{Target, Typed};
use super::expression::Made;
use super::kind::MAX_PRECISION;
use super::{Kind, unsupported};
use crate::metric::{Expr, Form};

/// A product with more digits after its point would have too few before it, and is a double.
const MAX_SCALE: u8 = 24;
const UNITS: [&str; 8] = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];

impl Target {
    pub(super) fn arithmetic(&self, operator: &str, operands: &[Typed]) -> Made {
        let zero = Typed::new("0", Kind::Integer(32));
        let (left, right) = match operands {
            [left, right] => (left, right),
            _ => (&zero, &operands[0]),
        };
        match (operator, &left.kind, &right.kind) {
            ("-", Kind::Date, Kind::Date) => {
                self.call("datediff day", vec![right.clone(), left.clone()])
            }
            ("+" | "-", Kind::Date, Kind::Integer(_)) => {
                let days = self.arithmetic(operator, &[zero.clone(), right.clone()])?;
                self.convert(&self.shift("day", &days, left)?, &Kind::Date)
            }
            _ => self.on_numbers(operator, left, right),
        }
    }

    /// DataFusion's integers wrap around, so each result gets a type that it must fit. Decimals are checked.
    fn on_numbers(&self, operator: &str, left: &Typed, right: &Typed) -> Made {
        let common = Self::common(&[left.clone(), right.clone()])?;
        if !common.is_number() {
            return Err(unsupported(format_args!("{} {operator} {}", left.kind, right.kind)));
        }
        let digits = |it: &Typed| it.kind.digits().or(common.digits());
        let (mut kinds, mut kind) = ([Kind::Double, Kind::Double], Kind::Double);
        if let Some((a, b)) = digits(left).zip(digits(right)).filter(|_| !common.is_float()) {
            let (whole, scale) = match operator {
                "*" => (a.0 + b.0, a.1 + b.1),
                _ => (a.0.max(b.0) + 1, a.1.max(b.1)),
            };
            if matches!(common, Kind::Integer(..=32)) {
                (kinds, kind) = ([Kind::Integer(64), Kind::Integer(64)], Kind::Integer(64));
            } else if scale <= MAX_SCALE || operator != "*" {
                kinds = [a, b].map(|(whole, scale)| Kind::decimal(whole, scale));
                kind = Kind::decimal(whole.min(MAX_PRECISION), scale);
            }
        }
        let (left, right) = (self.convert(left, &kinds[0])?, self.convert(right, &kinds[1])?);
        let sql = self.dialect.cast(&format!("{} {operator} {}", left.sql, right.sql), &kind);
        Ok(Typed::new(sql, kind))
    }

    /// `round`, `trunc`, `floor` or `ceil`, to a constant number of places.
    pub(super) fn rounded(&self, name: &str, value: &Typed, places: Option<&Typed>) -> Made {
        let places = places.map_or(Ok(0), |it| it.sql.parse::<u8>()).ok().filter(|it| *it <= 12);
        let places = places
            .ok_or_else(|| unsupported(format_args!("{name} to other than 0 to 12 places")))?;
        // As in Postgres, a float's last digits must not decide a tie.
        let value = match name {
            "round" | "trunc" if value.kind.is_float() => {
                &self.convert(value, &Kind::Decimal(38, 13))?
            }
            _ => value,
        };
        let sql = &value.sql;
        let Some((whole, scale)) = value.kind.digits() else {
            let double = self.convert(value, &Kind::Double)?;
            return Ok(Typed::new(format!("{name}({})", double.sql), Kind::Double));
        };
        let kind = Kind::decimal(whole + 1, places);
        // Both engines round half away from zero in a cast, and otherwise differ.
        let nearest = self.dialect.cast(sql, &kind);
        let step = bigdecimal::BigDecimal::new(1.into(), places.into()).to_plain_string();
        let step = self.dialect.cast(&format!("'{step}'"), &kind);
        let down = format!("WHEN {nearest} > {sql} THEN {nearest} - {step}");
        let up = format!("WHEN {nearest} < {sql} THEN {nearest} + {step}");
        let sql = match name {
            _ if name == "round" || scale <= places => nearest,
            "floor" => format!("CASE {down} ELSE {nearest} END"),
            "ceil" => format!("CASE {up} ELSE {nearest} END"),
            _ => format!(
                "CASE WHEN {sql} < 0 THEN CASE {up} ELSE {nearest} END {down} ELSE {nearest} END"
            ),
        };
        Ok(Typed::new(self.dialect.cast(&sql, &kind), kind))
    }

    /// For `time + INTERVAL '1 day'`, since an interval has no kind of its own.
    pub(super) fn with_interval<L>(
        &self,
        form: &Form,
        operands: &[Expr<L>],
        leaf: &dyn Fn(&L) -> Typed,
    ) -> Option<Made> {
        let (Form::Operator(operator), [time, Expr::Node(Form::Literal(text), _)]) =
            (form, operands)
        else {
            return None;
        };
        let text = text.strip_prefix("INTERVAL")?.replace('\'', " ").to_lowercase();
        let sign = ["{} - {}", "", "{} + {}"].iter().position(|it| it == operator)? as i64 - 1;
        let words: Vec<_> = text.split_whitespace().collect();
        let (steps, []) = words.as_chunks() else { return None };
        let step = |time: Typed, [count, unit]: &[&str; 2]| {
            let count: i32 =
                count.parse().map_err(|_| unsupported(format_args!("the interval{text}")))?;
            let count = Typed::new(format!("({})", sign * i64::from(count)), Kind::Integer(64));
            self.shift(unit.trim_end_matches('s'), &count, &time)
        };
        Some(self.expression(time, leaf).and_then(|time| steps.iter().try_fold(time, step)))
    }

    /// Days and longer units go by the clocks of the zone.
    pub(super) fn shift(&self, unit: &str, count: &Typed, time: &Typed) -> Made {
        let count = self.convert(count, &Kind::Integer(64))?.sql;
        let function = self.dialect.pick("pg_shift", "date_add");
        self.on_clock(unit, time, |local| format!("{function}('{unit}', {count}, {local})"))
    }

    pub(super) fn truncate(&self, unit: &str, time: &Typed) -> Made {
        // A zone may be half an hour off UTC, and two hours in autumn have the same name.
        if let ("hour", Kind::Instant(_)) = (unit, &time.kind) {
            let (sql, zone) = (&time.sql, self.zone_literal());
            let trino = format!("date_trunc('hour', at_timezone({sql}, {zone}))");
            let trino = self.dialect.cast(&trino, &Kind::Instant(6));
            return Ok(Typed::new(
                self.dialect.pick(format!("pg_hour({sql}, {zone})"), trino),
                Kind::Instant(6),
            ));
        }
        self.on_clock(unit, time, |local| format!("date_trunc('{unit}', {local})"))
    }

    fn on_clock(&self, unit: &str, time: &Typed, change: impl Fn(&str) -> String) -> Made {
        let place = UNITS.iter().position(|known| *known == unit);
        let place = place.ok_or_else(|| unsupported(format_args!("the date part {unit}")))?;
        if let Kind::Instant(_) = time.kind {
            let zone = if place <= 4 { self.zone_literal() } else { "'UTC'".into() };
            return Ok(self.instant(&change(&self.local(&time.sql, &zone).sql), &zone));
        }
        Ok(Typed::new(change(&self.convert(time, &Kind::Local(6))?.sql), Kind::Local(6)))
    }
}
