//! Reads a request's value as one of a column's type, so that an engine converts and rounds nothing.

use bigdecimal::num_bigint::Sign;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use jiff::civil::{DateTime, Time, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use super::datum::{DAY, SECOND};
use super::{Datum, Kind};
use crate::Mistake;

/// A longer number has more digits than any type, and is slow to read.
const MAX_NUMBER_BYTES: usize = 1_000;

/// Where a value lies among those of a type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    At(String),
    /// Between this one and the next.
    After(String),
    BelowAll,
    AboveAll,
    /// A time of `infinity`, with its sign.
    Infinite(i64),
}

impl Fit {
    pub fn exact(self) -> Option<String> {
        if let Self::At(text) = self { Some(text) } else { None }
    }
}

pub(super) fn fit(kind: &Kind, text: &str, zone: &TimeZone) -> Result<Fit, Mistake> {
    let (trimmed, lower) = (text.trim(), || text.trim().to_ascii_lowercase());
    let fit = match kind {
        Kind::Text | Kind::Unknown => Some(Fit::At(text.into())),
        Kind::Boolean => match &*lower() {
            "t" | "true" | "y" | "yes" | "on" | "1" => Some(Fit::At("true".into())),
            "f" | "false" | "n" | "no" | "off" | "0" => Some(Fit::At("false".into())),
            _ => None,
        },
        Kind::Integer(_) | Kind::Decimal(..) => number(kind, trimmed),
        Kind::Real => trimmed.parse().ok().and_then(|it| Datum::Real(it).text(zone)).map(Fit::At),
        Kind::Double => {
            trimmed.parse().ok().and_then(|it| Datum::Double(it).text(zone)).map(Fit::At)
        }
        Kind::Bytes => match text.strip_prefix("\\x") {
            Some(digits) => hex::decode(digits).ok().map(|it| Fit::At(hex::encode(it))),
            None => (!text.contains('\\')).then(|| Fit::At(hex::encode(text))),
        },
        Kind::Uuid => {
            let bytes = hex::decode(trimmed.replace(['-', '{', '}'], "")).ok();
            bytes.filter(|it| it.len() == 16).map(|it| Fit::At(hex::encode(it)))
        }
        Kind::Date | Kind::Time(_) | Kind::Local(_) | Kind::Instant(_) => match trimmed {
            "infinity" => Some(Fit::Infinite(1)),
            "-infinity" => Some(Fit::Infinite(-1)),
            _ => nanoseconds(kind, trimmed, zone).map(|at| moment(kind, at)),
        },
        Kind::List(_) | Kind::Struct(_) | Kind::Map(..) => {
            return Err(super::unsupported(format_args!("comparing a value of type {kind}"))
                .hint("Use contains, is_null or is_not_null."));
        }
    };
    let invalid = || format!("invalid input syntax for type {kind}: \"{text}\"");
    fit.ok_or_else(|| Mistake::new("22P02", invalid()))
}

fn number(kind: &Kind, text: &str) -> Option<Fit> {
    let number: BigDecimal = Some(text).filter(|it| it.len() <= MAX_NUMBER_BYTES)?.parse().ok()?;
    let (whole, scale) = kind.digits()?;
    let is_negative = number.sign() == Sign::Minus;
    let beyond = if is_negative { Fit::BelowAll } else { Fit::AboveAll };
    // An exponent may stand for more zeros than memory holds.
    let magnitude = (number.digits() as i64).saturating_sub(number.fractional_digit_count());
    let (floor, is_exact) = match number.sign() {
        Sign::NoSign => (BigDecimal::new(0.into(), scale.into()), true),
        _ if magnitude > whole.into() => return Some(beyond),
        _ if magnitude < -i64::from(scale) => {
            (BigDecimal::new((-i32::from(is_negative)).into(), scale.into()), false)
        }
        _ => {
            let floor = number.with_scale_round(scale.into(), RoundingMode::Floor);
            (floor.clone(), floor == number)
        }
    };
    let (least, most) = match *kind {
        Kind::Integer(bits) => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        _ => (1 - 10i128.pow((whole + scale).into()), 10i128.pow((whole + scale).into()) - 1),
    };
    let units = floor.as_bigint_and_scale().0.to_i128();
    Some(match units.is_some_and(|units| (least..=most).contains(&units)) {
        true if is_exact => Fit::At(floor.to_plain_string()),
        true => Fit::After(floor.to_plain_string()),
        false => beyond,
    })
}

/// An instant is written in UTC.
pub(super) fn moment(kind: &Kind, at: i128) -> Fit {
    const YEARS_1_TO_9999: (i128, i128) = (-719_162 * DAY, 2_932_897 * DAY - 1);
    let (unit, (first, last)) = match *kind {
        Kind::Time(digits) => (SECOND / 10i128.pow(digits.min(9).into()), (0, DAY - 1)),
        Kind::Local(9..) | Kind::Instant(9..) => (1, ((i64::MIN + 1).into(), i64::MAX.into())),
        Kind::Local(digits) | Kind::Instant(digits) => {
            (SECOND / 10i128.pow(digits.into()), YEARS_1_TO_9999)
        }
        _ => (DAY, YEARS_1_TO_9999),
    };
    let floor = at - at.rem_euclid(unit);
    let text = Datum::at(kind, floor).text(&TimeZone::UTC).unwrap_or_default();
    let text = if matches!(kind, Kind::Instant(_)) { text + ":00" } else { text };
    match at {
        _ if at < first => Fit::BelowAll,
        _ if at > last => Fit::AboveAll,
        _ if at == floor => Fit::At(text),
        _ => Fit::After(text),
    }
}

pub(super) fn nanoseconds(kind: &Kind, text: &str, zone: &TimeZone) -> Option<i128> {
    if let Kind::Time(_) = kind {
        let of_day = |time: Time| time.duration_since(Time::MIN).as_nanos();
        let is_end =
            text.strip_prefix("24:").is_some_and(|it| it.chars().all(|c| "0:.".contains(c)));
        return if is_end { Some(DAY) } else { text.parse().ok().map(of_day) };
    }
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::MIN));
    Some(match (kind, pieces.to_numeric_offset()) {
        (Kind::Instant(_), Some(offset)) => {
            since_1970(local) - i128::from(offset.seconds()) * SECOND
        }
        (Kind::Instant(_), None) => Datum::instant_of(local, zone),
        (Kind::Date, _) => since_1970(pieces.date().into()),
        _ => since_1970(local),
    })
}

pub(super) fn since_1970(local: DateTime) -> i128 {
    local.duration_since(date(1970, 1, 1).into()).as_nanos()
}

impl Datum {
    /// Where the clocks skip or repeat a time, Postgres takes the later of its two readings.
    pub fn instant_of(local: DateTime, zone: &TimeZone) -> i128 {
        use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
        let (Unambiguous { offset } | Gap { before: offset, .. } | Fold { after: offset, .. }) =
            zone.to_ambiguous_timestamp(local).offset();
        since_1970(local) - i128::from(offset.seconds()) * SECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_placed_without_rounding() {
        let (at, after) = (|it: &str| Fit::At(it.into()), |it: &str| Fit::After(it.into()));
        for (kind, text, expected) in [
            (Kind::Decimal(4, 2), "1.5", at("1.50")),
            (Kind::Decimal(4, 2), "-1.005", after("-1.01")),
            (Kind::Decimal(4, 2), "99.999", after("99.99")),
            (Kind::Decimal(4, 2), "-99.999", Fit::BelowAll),
            (Kind::Decimal(4, 2), "0e999999999", at("0.00")),
            (Kind::Decimal(4, 2), "-1e-999999999", after("-0.01")),
            (Kind::Decimal(38, 0), "1e999999999", Fit::AboveAll),
            (Kind::Integer(16), "32768", Fit::AboveAll),
            (Kind::Integer(64), "-9223372036854775808", at("-9223372036854775808")),
        ] {
            assert_eq!(fit(&kind, text, &TimeZone::UTC), Ok(expected), "{text}");
        }
    }
}
