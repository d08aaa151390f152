//! Hive's folders, such as `day=2024-01-01`.

use datafusion::scalar::ScalarValue;
use jiff::civil::Date;
use percent_encoding::percent_decode_str;
use pgleash_policy::Area;
use pgleash_query::lake::Kind;

use super::types::data_type;

/// A column and its value, which may be NULL.
pub(super) type Pair = (String, Option<String>);

pub(super) fn pairs(folders: &[String]) -> Vec<Pair> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let named =
        folders.iter().filter_map(|it| it.split_once('=')).filter(|(key, _)| !key.is_empty());
    named
        .map(|(key, it)| (decoded(key), (it != "__HIVE_DEFAULT_PARTITION__").then(|| decoded(it))))
        .collect()
}

/// `None` while one of the area's columns has not been named. Values are compared as they are written.
pub(super) fn admits(area: &Area, pairs: &[Pair]) -> Option<bool> {
    let mut has_all = true;
    for (key, wanted) in &area.partition {
        let mut own = pairs.iter().filter(|pair| pair.0.eq_ignore_ascii_case(key)).peekable();
        has_all &= own.peek().is_some();
        if own.any(|(_, value)| value.as_ref() != Some(wanted)) {
            return Some(false);
        }
    }
    has_all.then_some(true)
}

/// A type only if each value reads back as it is written, so `007` stays text.
pub(super) fn kind_of<'a>(values: impl Iterator<Item = &'a str> + Clone) -> Kind {
    fn is<T: std::str::FromStr + ToString>(text: &str) -> bool {
        text.parse::<T>().is_ok_and(|value| value.to_string() == text)
    }
    let all = |test: fn(&str) -> bool| values.clone().all(test);
    match () {
        () if values.clone().next().is_none() => Kind::Text,
        // Months, days and hours are padded.
        () if all(|it| {
            is::<i32>(it) || it.len() == 2 && it.bytes().all(|it| it.is_ascii_digit())
        }) =>
        {
            Kind::Integer(32)
        }
        () if all(is::<i64>) => Kind::Integer(64),
        () if all(|it| it.len() == 10 && is::<Date>(it)) => Kind::Date,
        () if all(is::<bool>) => Kind::Boolean,
        () => Kind::Text,
    }
}

pub(super) fn value(kind: &Kind, text: Option<&str>) -> datafusion::error::Result<ScalarValue> {
    ScalarValue::Utf8(text.map(String::from)).cast_to(&data_type(kind))
}
