//! A JSON argument as the text of a bound parameter. `None` is NULL.

use pgleash_policy::spelling::{array_element, braced};
use pgleash_query::{Mistake, Value};
use serde_json::Value as Json;

/// A list or an object is its JSON text. Its numbers are for the caller to check.
pub(crate) fn single(json: &Json) -> Result<Option<String>, Mistake> {
    Ok(Value::from_json(json, true)?.map(|value| value.text()))
}

/// A list in a list is a further dimension.
pub(crate) fn nested(items: &[Json]) -> Result<String, Mistake> {
    array(items, |item| match item {
        Json::Array(inner) => nested(inner),
        _ => single(item).map(element),
    })
}

/// A Postgres array of what `element` writes.
pub(crate) fn array(
    items: &[Json],
    element: impl Fn(&Json) -> Result<String, Mistake>,
) -> Result<String, Mistake> {
    items.iter().map(element).collect::<Result<Vec<_>, _>>().map(braced)
}

pub(crate) fn element(text: Option<String>) -> String {
    array_element(text.as_deref())
}
