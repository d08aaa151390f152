//! A value from either engine, spelled as Postgres would spell it.

use std::fmt::{Display, LowerExp};

use jiff::civil::date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_json::Value as Json;

use super::Kind;
use crate::postgres::join;

pub(super) const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;
/// The calendar repeats after 400 years.
const CYCLE_DAYS: i128 = 146_097;

/// Times count nanoseconds, from 1970 or from midnight.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Null,
    Boolean(bool),
    /// In plain decimal notation.
    Exact(String),
    Real(f32),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Date(i128),
    Time(i128),
    Local(i128),
    Instant(i128),
    List(Vec<Self>),
    /// A struct or a map.
    Entries(Vec<(Self, Self)>),
}

impl Datum {
    /// Reads ISO 8601 as a time of this kind. An instant without an offset is in `zone`.
    pub fn of_time(kind: &Kind, text: &str, zone: &TimeZone) -> Option<Self> {
        Some(Self::at(kind, super::literal::nanoseconds(kind, text, zone)?))
    }

    pub fn at(kind: &Kind, nanoseconds: i128) -> Self {
        match kind {
            Kind::Date => Self::Date(nanoseconds),
            Kind::Time(_) => Self::Time(nanoseconds),
            Kind::Instant(_) => Self::Instant(nanoseconds),
            _ => Self::Local(nanoseconds),
        }
    }

    /// `None` is NULL.
    pub fn spell(&self, kind: &Kind, zone: &TimeZone) -> Option<String> {
        match self {
            Self::List(items) if !kind.is_json() => {
                let item = |it: &Self| it.text(zone).map_or_else(|| "NULL".into(), array_item);
                Some(format!("{{{}}}", join(items.iter().map(item), ",")))
            }
            _ => self.text(zone),
        }
    }

    pub(super) fn text(&self, zone: &TimeZone) -> Option<String> {
        Some(match self {
            Self::Null => return None,
            Self::Boolean(flag) => if *flag { "t" } else { "f" }.into(),
            Self::Exact(text) | Self::Text(text) => text.clone(),
            Self::Real(number) => float(*number, 6),
            Self::Double(number) => float(*number, 15),
            Self::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
            Self::Date(at) => calendar(*at, ""),
            Self::Time(at) => time_of_day(*at),
            Self::Local(at) => calendar(*at, &format!(" {}", time_of_day(at.rem_euclid(DAY)))),
            Self::Instant(at) => {
                let range = (Timestamp::MIN.as_nanosecond(), Timestamp::MAX.as_nanosecond());
                let near = Timestamp::from_nanosecond((*at).clamp(range.0, range.1)).ok()?;
                let offset = zone.to_offset(near);
                let local = at + i128::from(offset.seconds()) * SECOND;
                calendar(local, &format!(" {}{offset}", time_of_day(local.rem_euclid(DAY))))
            }
            Self::List(_) | Self::Entries(_) => self.json(zone),
        })
    }

    fn json(&self, zone: &TimeZone) -> String {
        let string = |it: &Self| Json::from(it.text(zone).unwrap_or_default()).to_string();
        match self {
            Self::Null => "null".into(),
            Self::Boolean(flag) => flag.to_string(),
            Self::Exact(text) => text.clone(),
            Self::Real(number) if number.is_finite() => float(*number, 6),
            Self::Double(number) if number.is_finite() => float(*number, 15),
            Self::List(items) => format!("[{}]", join(items.iter().map(|it| it.json(zone)), ", ")),
            Self::Entries(entries) => {
                let entry = |(key, it): &(_, Self)| format!("{}: {}", string(key), it.json(zone));
                format!("{{{}}}", join(entries.iter().map(entry), ", "))
            }
            _ => string(self),
        }
    }
}

fn array_item(text: String) -> String {
    let is_special = |c: char| "{},\"\\ \t\n\r\x0b\x0c".contains(c);
    match text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) {
        true => pgleash_policy::spelling::array_element(Some(&text)),
        false => text,
    }
}

/// The shortest digits that read back as the same number, with an exponent from `10^limit` on.
fn float(number: impl Display + LowerExp, limit: i32) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e').and_then(|(a, b)| Some((a, b.parse::<i32>().ok()?)));
    match parts {
        None => scientific.replace("inf", "Infinity"),
        Some((_, exponent)) if (-4..limit).contains(&exponent) => number.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
    }
}

/// The date of a moment, then `rest`, then its era. It may be beyond the years that jiff has.
fn calendar(at: i128, rest: &str) -> String {
    let days = at.div_euclid(DAY);
    let like = date(1970, 1, 1).saturating_add((days.rem_euclid(CYCLE_DAYS) as i64).days());
    let year = i128::from(like.year()) + 400 * days.div_euclid(CYCLE_DAYS);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    format!("{year:04}-{:02}-{:02}{rest}{era}", like.month(), like.day())
}

fn time_of_day(at: i128) -> String {
    let (seconds, fraction) = (at / SECOND, format!(".{:09}", at % SECOND));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
