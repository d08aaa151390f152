//! A Bind's parameters as the audit log shows them.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use pgleash_gate::{MASK, is_secret, secret_parameters};

use pgleash_policy::spelling::{array_element, braced};
use pgleash_upstream::relay::frame::Fields;

use super::message::Bind;
use crate::Encoding;

/// 2000-01-01, from which Postgres counts.
const EPOCH: Timestamp = Timestamp::constant(946_684_800, 0);

/// Text as it is, unless it holds a password; binary values of the common types decoded; anything
/// else as `\x` and hex.
pub(crate) fn render(
    sql: &str,
    bind: &Bind,
    types: &[u32],
    encoding: Encoding,
) -> Vec<Option<String>> {
    let types = types.iter().copied().chain(std::iter::repeat(0));
    let render = |((value, binary), oid): ((Option<&[u8]>, bool), u32)| {
        let value = value?;
        let text = as_text((value, binary), oid, encoding);
        Some(match text {
            _ if is_secret(&String::from_utf8_lossy(value)) => MASK.into(),
            Some(text) => text,
            None => format!("\\x{}", hex::encode(value)),
        })
    };
    let mut values: Vec<_> = bind.parameters().zip(types).map(render).collect();
    for number in if values.is_empty() { Vec::new() } else { secret_parameters(sql) } {
        if let Some(Some(value)) = values.get_mut(number.wrapping_sub(1)) {
            *value = MASK.into();
        }
    }
    values
}

/// `None` for bytes that are not in the encoding, and for a binary value of an uncommon type.
pub(crate) fn as_text(
    (value, is_binary): (&[u8], bool),
    oid: u32,
    encoding: Encoding,
) -> Option<String> {
    if is_binary { decode(value, oid, encoding) } else { encoding.decode(value).map(Into::into) }
}

fn decode(value: &[u8], oid: u32, encoding: Encoding) -> Option<String> {
    match oid {
        // The arrays of the types below.
        651
        | 1000
        | 1001
        | 1041
        | 1183
        | 1187
        | 199
        | 3807
        | 1005
        | 1007
        | 1009
        | 1014..=1016
        | 1021
        | 1022
        | 1115
        | 1182
        | 1185
        | 1231
        | 2951 => list(value, encoding),
        _ => scalar(value, oid, encoding),
    }
}

fn scalar(value: &[u8], oid: u32, encoding: Encoding) -> Option<String> {
    Some(match (oid, value) {
        (16, [byte]) => (*byte != 0).to_string(),
        (21, _) => i16::from_be_bytes(value.try_into().ok()?).to_string(),
        (23, _) => i32::from_be_bytes(value.try_into().ok()?).to_string(),
        (20, _) => i64::from_be_bytes(value.try_into().ok()?).to_string(),
        (26, _) => u32::from_be_bytes(value.try_into().ok()?).to_string(),
        (700, _) => f32::from_be_bytes(value.try_into().ok()?).to_string(),
        (701, _) => f64::from_be_bytes(value.try_into().ok()?).to_string(),
        (1082, _) => {
            let days = i32::from_be_bytes(value.try_into().ok()?);
            time(SignedDuration::from_hours(i64::from(days) * 24), "%F")?
        }
        (1114 | 1184, _) => {
            let since = SignedDuration::from_micros(i64::from_be_bytes(value.try_into().ok()?));
            time(since, if oid == 1184 { "%F %T%.f+00" } else { "%F %T%.f" })?
        }
        (17, _) => format!("\\x{}", hex::encode(value)),
        (1083, _) => match i64::from_be_bytes(value.try_into().ok()?) {
            micros @ 0..86_400_000_000 => time(SignedDuration::from_micros(micros), "%T%.f")?,
            _ => return None,
        },
        (1186, _) => interval(value.try_into().ok()?)?,
        // cidr and inet
        (650 | 869, [_, bits, _, 4, address @ ..]) => {
            format!("{}/{bits}", IpAddr::from(<[u8; 4]>::try_from(address).ok()?))
        }
        (650 | 869, [_, bits, _, 16, address @ ..]) => {
            format!("{}/{bits}", IpAddr::from(<[u8; 16]>::try_from(address).ok()?))
        }
        (1700, _) => numeric(value)?,
        (2950, _) if value.len() == 16 => {
            [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&value[part])).join("-")
        }
        // name, text, json, unknown, char(n), varchar; jsonb starts with its version
        (19 | 25 | 114 | 705 | 1042 | 1043, text) | (3802, [1, text @ ..]) => {
            encoding.decode(text)?.into_owned()
        }
        _ => return None,
    })
}

/// An array of one dimension that starts at 1, or an empty one.
fn list(value: &[u8], encoding: Encoding) -> Option<String> {
    let mut fields = Fields(value);
    let (dimensions, _has_nulls, oid) = (fields.u32()?, fields.u32()?, fields.u32()?);
    (dimensions == 0 || dimensions == 1 && fields.u32().and(fields.u32())? == 1).then_some(())?;
    let item = |value: Option<&[u8]>| match value {
        None => Some(array_element(None)),
        Some(value) => scalar(value, oid, encoding).map(|text| array_element(Some(&text))),
    };
    let items: Option<Vec<_>> = std::iter::from_fn(|| fields.value()).map(item).collect();
    items.map(braced)
}

/// `None` outside the years 1 to 9999, which Postgres writes in other ways.
fn time(since_epoch: SignedDuration, format: &str) -> Option<String> {
    let time = EPOCH.checked_add(since_epoch).ok()?;
    (time.as_second() >= -62_135_596_800).then(|| time.strftime(format).to_string())
}

/// Each part has its own sign, so that every IntervalStyle reads it alike. `None` for infinity.
fn interval(value: &[u8; 16]) -> Option<String> {
    let all = i128::from_be_bytes(*value);
    let (micros, days, months) = ((all >> 64) as i64, (all >> 32) as i32, all as i32);
    let (sign, size) = (if micros < 0 { '-' } else { '+' }, micros.unsigned_abs());
    let (seconds, fraction) = (size / 1_000_000, size % 1_000_000);
    let clock =
        format!("{}:{:02}:{:02}.{fraction:06}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    (size < i64::MAX as u64).then(|| format!("{months:+} mons {days:+} days {sign}{clock}"))
}

/// Digits are in base 10,000, and `weight` is the power of the first. `None` for NaN and infinity,
/// and where a few bytes would swell into thousands of zeros.
fn numeric(value: &[u8]) -> Option<String> {
    let words: Vec<_> = value.as_chunks().0.iter().copied().map(i16::from_be_bytes).collect();
    let &[_, weight @ -64..64, sign @ (0 | 0x4000), scale @ 0..256, ref digits @ ..] = &words[..]
    else {
        return None;
    };
    let digit = |power: i16| {
        let digit = usize::try_from(weight - power).ok().and_then(|at| digits.get(at));
        format!("{:04}", digit.unwrap_or(&0))
    };
    let whole: String = (0..=weight).rev().map(digit).collect();
    let fraction: String = (1..=(scale + 3) / 4).map(|power| digit(-power)).collect();
    let sign = if sign == 0 { "" } else { "-" };
    let point = if scale == 0 { "" } else { "." };
    let (whole, fraction) = (whole.trim_start_matches('0'), &fraction[..scale as usize]);
    Some(format!("{sign}{whole:0>1}{point}{fraction}"))
}
