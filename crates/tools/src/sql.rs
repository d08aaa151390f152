//! `query`: the agent's own SQL.

use std::collections::HashSet;

use pgleash_engine::{Extent, Failure, Parameter, Reader};
use pgleash_query::{Mistake, Value};
use pgleash_upstream::is_circumstantial;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use crate::answer::{Advice, Answer};
use crate::call::Call;
use crate::{Definition, ToolError, habits, parameter, repair};

const ADVICE: Advice = Advice {
    rows: "Filter, aggregate or select fewer columns, or page with ORDER BY, a WHERE on the last key seen, and LIMIT.",
    cells: "Read the rest with substr(value::text, start, length).",
};

/// The types that keep no more than a double does; the last two are pgvector's.
const FLOATS: [&str; 4] = ["float4", "float8", "vector", "halfvec"];
/// Those of which a JSON list is one value.
const LISTS: [&str; 3] = ["jsonb", "vector", "halfvec"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments<'a> {
    sql: &'a str,
    #[serde(rename = "params")]
    _params: Option<Vec<IgnoredAny>>,
}

pub(crate) fn definition() -> Definition {
    let description = "Run one read-only PostgreSQL statement (SELECT, WITH, EXPLAIN). Learn the names from \
        describe_tables first. Aggregate and filter in SQL: long results are cut, and then `truncated` is true \
        and `notes` say what to do. Numbers too exact for JSON come as strings.";
    let properties = json!({
        "sql": {"type": "string"},
        "params": {
            "type": "array",
            "items": {},
            "description": "Values of $1, $2, ... A list can be an array: id = ANY($1).",
        },
    });
    Definition::new("query", description, properties, &["sql"])
}

pub(crate) async fn query(call: &mut Call<'_>) -> Result<String, ToolError> {
    call.reader()?;
    if !call.policy.sql {
        return Err(Failure::no_sql().hint("Use read_rows.").into());
    }
    let Arguments { sql, .. } = call.arguments()?;
    let parameters = bind(call, sql).await?;
    match call.run(sql, &parameters, Extent::All).await {
        Ok(rows) => Ok(Answer::new(&rows, &call.policy.mcp, None, &ADVICE).finish()),
        Err(error) => Err(Box::pin(explain(call.reader()?, error, sql, parameters.len())).await),
    }
}

/// A list is an array where Postgres expects one, and else JSON, which is also a vector's text.
/// A number that may have been rounded is good only as a float.
pub(crate) async fn bind(call: &Call<'_>, sql: &str) -> Result<Vec<Parameter>, ToolError> {
    let (reader, params) =
        (call.reader()?, call.argument("params").as_array().map_or(&[][..], Vec::as_slice));
    let mut types = Vec::new();
    let is_exact = params.iter().all(|json| Value::check_numbers(json).is_ok());
    if !is_exact || has_doubtful_list(sql, params) {
        match Box::pin(reader.parameter_types(sql)).await {
            Ok(described) => types = described,
            // The statement will fail in the same way, and be recorded with its text.
            Err(failure) if !is_circumstantial(failure.code()) => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    let text = |json: &Json, type_name: Option<&String>| {
        if !is_exact && type_name.is_some_and(|it| !FLOATS.contains(&it.trim_end_matches("[]"))) {
            Value::check_numbers(json)?;
        }
        match json {
            Json::Array(items) if type_name.is_none_or(|it| it.ends_with("[]")) => {
                parameter::nested(items).map(Some)
            }
            _ => parameter::single(json),
        }
    };
    // As text, such a list would match no row and raise no error.
    let is_lone_list = |number: &usize| {
        let (json, type_name) =
            (params.get(number.wrapping_sub(1)), types.get(number.wrapping_sub(1)));
        json.is_some_and(Json::is_array)
            && type_name.is_some_and(|it| !it.ends_with("[]") && !LISTS.contains(&&**it))
    };
    if !types.is_empty()
        && let Some(number) = habits::lone_members(sql).into_iter().find(is_lone_list)
    {
        let mistake =
            Mistake::invalid(format!("IN (${number}) takes one value, and this is a list"));
        let hint = format!("Write = ANY(${number}), or <> ALL(${number}) for NOT IN.");
        return Err(mistake.hint(hint).within(format_args!("params[{}]", number - 1)).into());
    }
    let bind = |(at, json): (usize, &Json)| {
        let within = |mistake: Mistake| mistake.within(format_args!("params[{at}]"));
        Ok(Parameter { text: text(json, types.get(at)).map_err(within)?, type_oid: 0 })
    };
    params.iter().enumerate().map(bind).collect()
}

/// Asking for the types costs a round trip, which the usual `ANY($1)` is spared.
fn has_doubtful_list(sql: &str, params: &[Json]) -> bool {
    let lists: Vec<_> = (1..).zip(params).filter(|(_, json)| json.is_array()).collect();
    if lists.is_empty() {
        return false;
    }
    let sql = sql.to_ascii_lowercase().replace("any (", "any(");
    let uses = sql.split("any($").skip(1);
    let arrays: HashSet<usize> =
        uses.filter_map(|rest| rest.split_once(')')?.0.parse().ok()).collect();
    lists.iter().any(|(number, _)| !arrays.contains(number))
}

async fn explain(reader: &Reader, error: ToolError, sql: &str, given: usize) -> ToolError {
    let error = match &*error.code {
        "08P01" | "42P18" if error.rule.is_none() => error.with_hint(format!(
            "`params` has {given} values. It needs one for each of $1, $2, ..., and the SQL must use them all. \
            Where a type is unclear, cast: $1::text."
        )),
        _ => repair::of_sql(reader, error, sql).await,
    };
    error.in_text(sql)
}
