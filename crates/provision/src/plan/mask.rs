//! The expression of each mask.
//!
//! A mask that depended on a setting would give a client several readings of one value, from which
//! it could work the value out. So nothing here is cast to text unless that text is the same under
//! any setting, and no time zone is named: even `UTC` is an abbreviation that a session can redefine.

use pgleash_policy::Mask;

use crate::catalog::{Column, Family, Oid};
use crate::quote::{identifier, literal};

const DEFAULT_COLLATION: Oid = 100;

/// What the hash mask needs of its database.
pub(super) struct Hashing {
    /// The table with the key, quoted.
    pub key_table: String,
    /// The database's own, so that no conversion can fail and quote a value.
    pub encoding: String,
}

pub(crate) fn can_mask(mask: Mask, column: &Column) -> bool {
    expression(mask, column, &Hashing { key_table: String::new(), encoding: String::new() })
        .is_some()
}

/// `None` if the mask does not fit the column's type.
pub(super) fn expression(mask: Mask, column: &Column, hashing: &Hashing) -> Option<String> {
    let name = identifier(&column.name);
    Some(match mask {
        // Whether a value is NULL can tell enough.
        Mask::Redact => "'[redacted]'::text".to_owned(),
        Mask::Partial { first, last } => {
            let mut text = text(column)?;
            if ![0, DEFAULT_COLLATION].contains(&column.collation) {
                text += " COLLATE \"default\"";
            }
            let start =
                if first > 0 { format!("left({text}, {first}) || ") } else { String::new() };
            let end = if last > 0 { format!(" || right({text}, {last})") } else { String::new() };
            let least = 2 * (u32::from(first) + u32::from(last));
            format!(
                "CASE WHEN length({text}) >= {least} THEN {start}'***'{end} WHEN {name} IS NOT NULL THEN '***' END"
            )
        }
        // The key is read as the view runs, with its owner's rights. No function computes the hash,
        // so an agent cannot try guesses. Cutting the digest rules out extending it.
        Mask::Hash => {
            let encoding = literal(&hashing.encoding);
            let bytes = match column.family {
                Family::Bytea => format!("{name}::bytea"),
                Family::Date => format!("date_send({name})"),
                Family::Citext => format!("convert_to(lower({name}::text), {encoding})"),
                _ => format!("convert_to({}, {encoding})", text(column)?),
            };
            format!(
                "left(encode(sha256((SELECT key FROM {}) || {bytes}), 'hex'), 32)",
                hashing.key_table
            )
        }
        Mask::Truncate(unit) => {
            let (unit, utc) = (unit.name(), "AT TIME ZONE INTERVAL '0'");
            match column.family {
                Family::Date => format!("date_trunc('{unit}', {name}::timestamp)::date"),
                Family::Timestamp => format!("date_trunc('{unit}', {name}::timestamp)"),
                Family::Timestamptz => {
                    format!("date_trunc('{unit}', {name}::timestamptz {utc}) {utc}")
                }
                _ => return None,
            }
        }
    })
}

/// The type and collation of the result, as the catalog gives them.
pub(super) fn result(mask: Mask, column: &Column) -> (&'static str, Oid) {
    match (mask, column.family) {
        (Mask::Truncate(_), Family::Date) => ("date", 0),
        (Mask::Truncate(_), Family::Timestamp) => ("timestamp without time zone", 0),
        (Mask::Truncate(_), _) => ("timestamp with time zone", 0),
        _ => ("text", DEFAULT_COLLATION),
    }
}

/// For an agent, which would otherwise take the masked value for the real one.
pub(super) fn explanation(mask: Mask) -> String {
    match mask {
        Mask::Redact => "Masked: always '[redacted]'.".to_owned(),
        Mask::Partial { first: 0, last } => format!("Masked: *** and the last {last} characters."),
        Mask::Partial { first, last: 0 } => format!("Masked: the first {first} characters and ***."),
        Mask::Partial { first, last } => format!("Masked: *** between the first {first} and the last {last} characters."),
        Mask::Hash => "Masked: a keyed hash. Equal values have equal hashes, so it joins, groups and counts; a real value finds nothing.".to_owned(),
        Mask::Truncate(unit) => format!("Masked: cut to the start of its {}.", unit.name()),
    }
}

/// Equal values have the same text, in any of these types.
fn text(column: &Column) -> Option<String> {
    let name = identifier(&column.name);
    match column.family {
        Family::Numeric => Some(format!("trim_scale({name})::text")),
        Family::Text
        | Family::Citext
        | Family::Integer
        | Family::Uuid
        | Family::Enum
        | Family::Network => Some(format!("{name}::text")),
        _ => None,
    }
}
