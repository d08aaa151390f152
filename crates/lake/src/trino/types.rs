//! Trino's types, as it writes their names, and its values, as it writes them in JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pgleash_query::lake::{Datum, Fault, Kind, TimeZone};
use serde_json::Value as Json;

/// `None` is a type that cannot be read.
pub(super) fn kind(name: &str) -> Option<Kind> {
    let (head, rest) = name.split_once('(').unwrap_or((name, ")"));
    let (inner, tail) = rest.rsplit_once(')')?;
    let parts = parts(inner);
    let size = |at: usize| parts.get(at)?.parse::<u8>().ok();
    let digits = size(0).filter(|digits| *digits <= 9);
    Some(match (head, tail) {
        ("boolean", _) => Kind::Boolean,
        ("tinyint" | "smallint", _) => Kind::Integer(16),
        ("integer", _) => Kind::Integer(32),
        ("bigint", _) => Kind::Integer(64),
        ("decimal", _) => Kind::Decimal(size(0)?, size(1)?),
        ("real", _) => Kind::Real,
        ("double", _) => Kind::Double,
        ("varchar" | "char" | "json", _) => Kind::Text,
        ("varbinary", _) => Kind::Bytes,
        ("uuid", _) => Kind::Uuid,
        ("date", _) => Kind::Date,
        ("time", "") => Kind::Time(digits?),
        ("timestamp", "") => Kind::Local(digits?),
        ("timestamp", _) => Kind::Instant(digits?),
        ("array", _) => Kind::List(kind(inner)?.into()),
        ("map", _) => Kind::Map(kind(parts.first()?)?.into(), kind(parts.get(1)?)?.into()),
        ("row", _) => Kind::Struct(parts.into_iter().map(field).collect::<Option<_>>()?),
        _ => return None,
    })
}

/// Splits at the commas that are outside all brackets and quotes.
fn parts(list: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_boundary = |c: char| {
        is_quoted ^= c == '"';
        depth += i32::from(c == '(' && !is_quoted) - i32::from(c == ')' && !is_quoted);
        c == ',' && depth == 0 && !is_quoted
    };
    list.split(is_boundary).map(str::trim).collect()
}

fn field(text: &str) -> Option<(String, Kind)> {
    let mut is_quoted = false;
    let (name, type_name) = text.split_once(|c: char| {
        is_quoted ^= c == '"';
        c == ' ' && !is_quoted
    })?;
    let name = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(name);
    Some((name.replace("\"\"", "\""), kind(type_name)?))
}

pub(super) fn datum(json: &Json, kind: &Kind) -> Result<Datum, Fault> {
    let message = || format!("Trino's value {json} cannot be read as {kind}");
    read(json, kind).ok_or_else(|| Fault::Query { code: "22000", message: message() })
}

fn read(json: &Json, kind: &Kind) -> Option<Datum> {
    let text = || json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    Some(match (kind, json) {
        (_, Json::Null) => Datum::Null,
        (Kind::Boolean, _) => Datum::Boolean(text().parse().ok()?),
        (Kind::Integer(_) | Kind::Decimal(..), _) => Datum::Exact(text()),
        (Kind::Real, _) => Datum::Real(text().parse().ok()?),
        (Kind::Double, _) => Datum::Double(text().parse().ok()?),
        (Kind::Text | Kind::Unknown | Kind::Uuid, _) => Datum::Text(text()),
        (Kind::Bytes, _) => Datum::Bytes(STANDARD.decode(text()).ok()?),
        (Kind::Instant(_), Json::String(text)) => {
            let (local, zone) = text.rsplit_once(' ')?;
            match zone.starts_with(['+', '-']) {
                true => Datum::of_time(kind, &format!("{local}{zone}"), &TimeZone::UTC)?,
                false => Datum::of_time(kind, local, &TimeZone::get(zone).ok()?)?,
            }
        }
        (Kind::Date | Kind::Time(_) | Kind::Local(_), _) => {
            Datum::of_time(kind, &text(), &TimeZone::UTC)?
        }
        (Kind::List(item), Json::Array(items)) => {
            Datum::List(items.iter().map(|it| read(it, item)).collect::<Option<_>>()?)
        }
        (Kind::Struct(fields), Json::Array(values)) => {
            let field = |((name, kind), it): (&(String, _), _)| {
                Some((Datum::Text(name.clone()), read(it, kind)?))
            };
            Datum::Entries(fields.iter().zip(values).map(field).collect::<Option<_>>()?)
        }
        (Kind::Map(key, value), Json::Object(entries)) => {
            let entry = |(name, it): (&String, _)| {
                Some((read(&name.as_str().into(), key)?, read(it, value)?))
            };
            Datum::Entries(entries.iter().map(entry).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_type_is_read_through_its_quotes_and_brackets() {
        let name = r#"row("a, (""b" decimal(12,2), c map(varchar(3), array(timestamp(6) with time zone)))"#;
        let expected = r#"struct(a, ("b numeric(12,2), c map(text, timestamp with time zone[]))"#;
        assert_eq!(super::kind(name).unwrap().to_string(), expected);
        assert_eq!(super::kind("array(interval day to second)"), None);
    }
}
