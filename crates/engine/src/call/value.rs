//! A value in Postgres's text format, as JSON.

const BOOL: u32 = 16;
const INT8: u32 = 20;
const INT2: u32 = 21;
const INT4: u32 = 23;
const OID: u32 = 26;
const FLOAT4: u32 = 700;
const FLOAT8: u32 = 701;
const NUMERIC: u32 = 1700;

/// Every integer up to this one is a double, and is not mistaken for its neighbour.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
/// Decimals of this many digits come through a double unchanged.
const SAFE_DIGITS: usize = 15;

/// Of a type that may be written as other than a string, and otherwise 0.
pub(super) fn oid_of(name: &str) -> u32 {
    match name {
        "bool" => BOOL,
        "int2" => INT2,
        "int4" => INT4,
        "int8" => INT8,
        "float4" => FLOAT4,
        "float8" => FLOAT8,
        "numeric" => NUMERIC,
        _ => 0,
    }
}

/// Appends `text` as a boolean, as a number if any JSON reader will keep its value, or else as a
/// string of at most `max_chars`. Returns whether it was cut.
pub(super) fn write(json: &mut Vec<u8>, text: &str, type_oid: u32, max_chars: usize) -> bool {
    let is_number = match type_oid {
        INT2 | INT4 | OID => true,
        INT8 => is_safe_integer(text),
        FLOAT4 | FLOAT8 => text.ends_with(|last: char| last.is_ascii_digit()),
        NUMERIC => is_safe_integer(text) || is_safe_decimal(text),
        _ => false,
    };
    match type_oid {
        BOOL => json.extend_from_slice(if text == "t" { b"true" } else { b"false" }),
        _ if is_number => json.extend_from_slice(text.as_bytes()),
        _ => {
            let end =
                (text.len() > max_chars).then(|| text.char_indices().nth(max_chars)).flatten();
            // Writing a string to memory cannot fail.
            serde_json::to_writer(json, end.map_or(text, |(end, _)| &text[..end])).ok();
            return end.is_some();
        }
    }
    false
}

/// The same as a value. `is_cut` is set if it was.
pub(crate) fn json_of(
    text: &str,
    type_oid: u32,
    max_chars: usize,
    is_cut: &mut bool,
) -> serde_json::Value {
    let mut json = Vec::with_capacity(text.len() + 2);
    *is_cut |= write(&mut json, text, type_oid, max_chars);
    serde_json::from_slice(&json).unwrap_or_else(|_| text.into())
}

fn is_safe_integer(text: &str) -> bool {
    text.parse::<i64>().is_ok_and(|integer| integer.unsigned_abs() <= MAX_SAFE_INTEGER)
}

fn is_safe_decimal(text: &str) -> bool {
    let Some((whole, fraction)) = text.trim_start_matches('-').split_once('.') else {
        return false;
    };
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let digits = if whole.is_empty() {
        fraction.trim_start_matches('0').len()
    } else {
        whole.len() + fraction.len()
    };
    digits <= SAFE_DIGITS && text.len() < 300
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_a_number_only_where_a_double_keeps_it() {
        for (text, type_oid, expected) in [
            ("9007199254740991", INT8, "9007199254740991"),
            ("-9007199254740993", INT8, r#""-9007199254740993""#),
            ("19.990000000000000000", NUMERIC, "19.990000000000000000"),
            ("0.00000123456789012345", NUMERIC, "0.00000123456789012345"),
            ("1234567890.123456", NUMERIC, r#""1234567890.123456""#),
            ("100000000000000000000", NUMERIC, r#""100000000000000000000""#),
            ("NaN", NUMERIC, r#""NaN""#),
            ("1e+100", FLOAT8, "1e+100"),
            ("-Infinity", FLOAT4, r#""-Infinity""#),
            ("f", BOOL, "false"),
            ("12", 25, r#""12""#),
        ] {
            let mut json = Vec::new();
            assert!(!write(&mut json, text, type_oid, 100));
            assert_eq!(String::from_utf8(json).unwrap(), expected);
        }
    }

    #[test]
    fn a_cell_is_cut_by_characters() {
        let mut json = Vec::new();
        assert!(!write(&mut json, "żółć", 25, 4));
        assert!(write(&mut json, "żółć", 25, 3));
        assert_eq!(String::from_utf8(json).unwrap(), r#""żółć""żół""#);
    }
}
