//! The arguments of a call that ran no statement, as the audit log may show them.

use std::borrow::Cow;

use pgleash_gate::{MASK, is_secret, names_secret, redact, secret_parameters};
use pgleash_policy::VettedQuery;
use serde_json::{Map, Value as Json};

/// The SQL of a `query`, which the engine masks, and the JSON of all else, if there is any.
pub(crate) fn transcript<'a>(
    tool: &str,
    vetted: Option<&VettedQuery>,
    arguments: &'a Json,
) -> (&'a str, Option<String>) {
    let Some(fields) = arguments.as_object() else {
        return ("", (!arguments.is_null()).then(|| masked(arguments).to_string()));
    };
    let given = fields.get("sql").and_then(Json::as_str);
    let sql = given.filter(|_| tool == "query");
    let mut rest = masked_fields(fields.iter().filter(|(key, _)| sql.is_none() || *key != "sql"));
    let statement = vetted.map(|query| &*query.sql).or(given).unwrap_or_default();
    for at in secret_parameters(statement).into_iter().map(|number| number.wrapping_sub(1)) {
        let value = match vetted {
            Some(query) => query.parameters.get(at).and_then(|it| rest.get_mut(&it.name)),
            None => rest.get_mut("params").and_then(|params| match params {
                Json::Array(items) => items.get_mut(at),
                misshapen => Some(misshapen),
            }),
        };
        value.into_iter().for_each(|value| *value = MASK.into());
    }
    let is_all_told = sql.is_some() && rest.is_empty();
    (sql.unwrap_or_default(), (!is_all_told).then(|| Json::Object(rest).to_string()))
}

fn masked(json: &Json) -> Json {
    match json {
        Json::String(text) => masked_text(text).into(),
        Json::Array(items) => items.iter().map(masked).collect(),
        Json::Object(fields) => masked_fields(fields.iter()).into(),
        other => other.clone(),
    }
}

/// A value is labelled by its key, or in a condition by its column.
fn masked_fields<'a>(
    fields: impl Iterator<Item = (&'a String, &'a Json)> + Clone,
) -> Map<String, Json> {
    let column = fields.clone().find(|(key, _)| *key == "column").and_then(|it| it.1.as_str());
    let mask = |(key, value): (&String, &Json)| {
        let label = column.filter(|_| key == "value").unwrap_or(key);
        let is_labelled = names_secret(label);
        (masked_text(key).into_owned(), if is_labelled { MASK.into() } else { masked(value) })
    };
    fields.map(mask).collect()
}

/// Any text may be SQL that was sent to the wrong place.
fn masked_text(text: &str) -> Cow<'_, str> {
    if is_secret(text) { MASK.into() } else { redact(text) }
}
