//! Aggregates, which neither overflow unnoticed nor differ between the engines.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode};

use super::dialect::{Target, Typed};
use super::kind::MAX_PRECISION;
use super::{Dialect, Kind, unsupported};
use crate::Mistake;

impl Target {
    /// The value that it takes from each row is the last of the `operands`.
    pub(super) fn aggregate(
        &self,
        name: &str,
        is_distinct: bool,
        operands: &[Typed],
    ) -> Result<Typed, Mistake> {
        let dialect = self.dialect;
        let value = operands.last().ok_or_else(|| unsupported(name))?;
        let Typed { sql, kind } = value;
        let call = |name: &str, sql: &str| {
            format!("{name}({}{sql})", if is_distinct { "DISTINCT " } else { "" })
        };
        let double = || dialect.cast(sql, &Kind::Double);
        Ok(match name {
            "count" if !is_distinct => Typed::new(call(name, sql), Kind::Integer(64)),
            _ if kind.is_nested() => return Err(unsupported(format_args!("{name}({kind})"))),
            "count" | "approx_count_distinct" => {
                let sql = format!("count(DISTINCT {})", dialect.comparable(value));
                Typed::new(sql, Kind::Integer(64))
            }
            "min" | "max" if kind.is_float() => Typed::new(self.extreme(name, value), kind.clone()),
            "min" | "max" => Typed::new(format!("{name}({sql})"), kind.clone()),
            "bool_or" | "bool_and" | "every" if *kind == Kind::Boolean => {
                Typed::new(call(&name.replace("every", "bool_and"), sql), Kind::Boolean)
            }
            _ if !kind.is_number() => return Err(unsupported(format_args!("{name}({kind})"))),
            "sum" => {
                let Typed { sql, kind } = self.summand(value);
                Typed::new(call(name, &sql), kind)
            }
            "avg" if kind.is_float() => Typed::new(call(name, &double()), Kind::Double),
            "avg" => {
                let sum = dialect.cast(&call("sum", &self.summand(value).sql), &Kind::Double);
                Typed::new(format!("({sum} / nullif({}, 0))", call("count", sql)), Kind::Double)
            }
            "stddev" | "stddev_samp" | "stddev_pop" | "var_samp" | "var_pop" | "variance" => {
                Typed::new(call(&name.replace("variance", "var_samp"), &double()), Kind::Double)
            }
            "median" | "percentile_cont" | "percentile_disc" | "approx_percentile" => {
                let share = if operands.len() == 2 { &operands[0].sql } else { "0.5" };
                let (values, share) =
                    (call("array_agg", &double()), dialect.cast(share, &Kind::Double));
                Typed::new(
                    self.percentile(&values, &share, name != "percentile_disc"),
                    Kind::Double,
                )
            }
            _ => return Err(unsupported(format_args!("{name}({kind})"))),
        })
    }

    /// With the kind of its sum. DataFusion's sums wrap around, so `pg_wide` gives them room.
    fn summand(&self, Typed { sql, kind }: &Typed) -> Typed {
        let (dialect, wide) = (self.dialect, format!("pg_wide({sql})"));
        match *kind {
            Kind::Integer(64) => {
                let sum = Kind::Decimal(MAX_PRECISION, 0);
                Typed::new(dialect.pick(wide, dialect.cast(sql, &sum)), sum)
            }
            Kind::Integer(_) => Typed::new(sql, Kind::Integer(64)),
            Kind::Decimal(precision, scale) => {
                let sql = if precision > 28 { dialect.pick(&wide, sql) } else { sql };
                Typed::new(sql, Kind::Decimal(MAX_PRECISION, scale))
            }
            _ => Typed::new(dialect.cast(sql, &Kind::Double), Kind::Double),
        }
    }

    /// NaN is the greatest float. Neither engine's `min` and `max` is sure to see it so.
    fn extreme(&self, name: &str, value: &Typed) -> String {
        let (dialect, sql) = (self.dialect, &value.sql);
        let is_nan = format!("{}({sql})", dialect.pick("isnan", "is_nan"));
        let others = format!("{name}(CASE WHEN NOT {is_nan} THEN {sql} END)");
        let (test, nan) = (if name == "max" { "bool_or" } else { "bool_and" }, "'NaN'");
        let nan = dialect.cast(nan, &value.kind);
        format!("(CASE WHEN {test}({is_nan}) THEN {nan} ELSE {others} END)")
    }

    /// Exact, where the engines' own are estimates.
    fn percentile(&self, values: &str, share: &str, interpolates: bool) -> String {
        if self.dialect == Dialect::DataFusion {
            return format!("pg_percentile({values}, {share}, {interpolates})");
        }
        let item = |place: &str| format!("s[CAST({place} AS bigint)]");
        let place = format!("({share} * (cardinality(s) - 1))");
        let (low, high) =
            (item(&format!("floor({place}) + 1")), item(&format!("ceil({place}) + 1")));
        let found = match interpolates {
            true => format!("{low} + ({high} - {low}) * ({place} - floor({place}))"),
            false => item(&format!("greatest(ceil({share} * cardinality(s)), 1)")),
        };
        let sorted = format!("array_sort(filter({values}, v -> v IS NOT NULL))");
        format!("transform(ARRAY[{sorted}], s -> IF(cardinality(s) > 0, {found}))[1]")
    }
}

impl Dialect {
    /// They sort as Postgres's average does: by its digits as far as the sum has any, then by the rest.
    pub(super) fn average_keys(self, sum: &Typed, count: &str) -> Vec<String> {
        const MORE_DIGITS: u8 = 20;
        let (scale, count) =
            (sum.kind.digits().unwrap_or_default().1, format!("nullif({count}, 0)"));
        let (sum, finer) =
            (self.cast(&sum.sql, &Kind::Decimal(MAX_PRECISION, scale)), scale + MORE_DIGITS);
        let rounded = format!("({sum} / {count})");
        let rest = self.cast(
            &format!("{sum} - {rounded} * {count}"),
            &Kind::Decimal(MAX_PRECISION, finer.min(MAX_PRECISION)),
        );
        let whole = format!("(arrow_cast({sum}, 'Decimal256(70, {finer})') / {count})");
        let nearest = self.cast(&whole, &Kind::Decimal(MAX_PRECISION, scale));
        let (rounded, finer) = self.pick((nearest, whole), (rounded, format!("{rest} / {count}")));
        // From here on it has its 16 digits without more decimals than the sum, so it can tie.
        let large =
            self.cast(&format!("'1e{}'", 4 * (19 - i32::from(scale)).div_euclid(4)), &Kind::Double);
        let size = self.cast(&rounded, &Kind::Double);
        vec![rounded, format!("(CASE WHEN abs({size}) < {large} THEN {finer} END)")]
    }
}

/// An average with the digits that Postgres gives it: at least 16 significant ones, counted in its
/// groups of four (`select_div_scale`).
pub(super) fn quotient(sum: &str, count: &str) -> Option<String> {
    let (sum, count): (BigDecimal, BigDecimal) = (sum.parse().ok()?, count.parse().ok()?);
    let leading = |number: &BigDecimal| {
        let weight = (number.digits() as i64 - number.fractional_digit_count() - 1).div_euclid(4);
        let group = number.abs() * BigDecimal::new(1.into(), 4 * weight);
        if *number == 0 { (0, BigDecimal::default()) } else { (weight, group.with_scale(0)) }
    };
    let ((above, first), (below, second)) = (leading(&sum), leading(&count));
    let weight = above - below - i64::from(first <= second);
    let scale = (16 - 4 * weight).max(sum.fractional_digit_count()).max(0);
    let count: BigInt = count.with_scale(0).into_bigint_and_scale().0;
    let digits = sum.with_scale(scale + 1).into_bigint_and_scale().0.checked_div(&count)?;
    let exact = BigDecimal::new(digits, scale + 1).with_scale_round(scale, RoundingMode::HalfUp);
    Some(exact.to_plain_string())
}
