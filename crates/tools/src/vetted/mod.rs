//! Named SQL from the config and from reviews, each query as a tool of its own.

mod binding;

use std::collections::BTreeMap;

use pgleash_engine::{Extent, Parameter, Reader};
use pgleash_gate::Catalog;
use pgleash_policy::{Config, ParameterKind, Policy, QueryParameter, VettedQuery};
use serde_json::{Value as Json, json};

use crate::answer::{Advice, Answer};
use crate::call::Call;
use crate::{Definition, Findings, ToolError, repair};
use binding::Statement;

const ADVICE: Advice = Advice {
    rows: "Narrow the arguments to see others.",
    cells: "The rest cannot be read with this tool.",
};

/// The queries that `policy` gives its agents in `database`.
fn declared<'a>(
    config: &'a Config,
    policy: &'a Policy,
    database: &str,
) -> impl Iterator<Item = (&'a String, &'a VettedQuery)> + use<'a> {
    let queries = config.databases.get(database).map(|database| &database.queries);
    queries.into_iter().flatten().filter(|(name, _)| policy.has_query(name))
}

/// The same, and those that reviewers have `approved` under a name that the config leaves free.
pub(crate) fn offered<'a>(
    config: &'a Config,
    approved: &'a BTreeMap<String, VettedQuery>,
    policy: &'a Policy,
    database: &str,
) -> impl Iterator<Item = (&'a String, &'a VettedQuery)> + use<'a> {
    let own = config.databases.get(database).map(|database| &database.queries);
    let is_offered = move |(name, _): &(&String, _)| {
        policy.has_query(name) && own.is_none_or(|it| !it.contains_key(*name))
    };
    declared(config, policy, database).chain(approved.iter().filter(is_offered))
}

/// The operator's SQL passes the gate like any other, so a policy that forbids what it reads hides it.
pub(crate) fn is_forbidden(query: &VettedQuery, reader: &Reader, catalog: &Catalog) -> bool {
    let Statement { sql, types } = Statement::of(query, &[]);
    reader.judge_typed(&sql, &types, catalog).is_err_and(|it| it.code == "42501")
}

pub(crate) fn definition(name: &str, query: &VettedQuery) -> Definition {
    let properties = query.parameters.iter().map(|it| (it.name.clone(), schema(it))).collect();
    let required = query.parameters.iter().filter(|it| it.default.is_none());
    let required: Vec<_> = required.map(|it| &*it.name).collect();
    Definition::new(name, &query.description, Json::Object(properties), &required)
}

pub(crate) async fn run(call: &mut Call<'_>) -> Result<String, ToolError> {
    let (config, policy) = (call.toolbox.engine.config(), call.policy.clone());
    let database = &call.visitor.database;
    // An approved query meets the plan gate, which holds it to its approved plan.
    if declared(&config, &policy, database).any(|it| it.0 == call.tool) {
        call.runs_vetted_query();
    }
    let approved = call.toolbox.engine.approved_tools(database);
    let found = offered(&config, &approved, &policy, database).find(|it| it.0 == call.tool);
    let query = match found {
        Some((_, it)) if !is_forbidden(it, call.reader()?, &*call.reader()?.catalog().await?) => it,
        _ => return Err(call.unknown_tool().await),
    };
    let texts = binding::texts(query, &call.arguments()?)?;
    let Statement { sql, types } = Statement::of(query, &texts);
    let parameters: Vec<_> =
        texts.into_iter().zip(types).map(|(text, type_oid)| Parameter { text, type_oid }).collect();
    let extent = query.max_rows.map_or(Extent::All, Extent::AtMost);
    match call.run(&sql, &parameters, extent).await {
        Ok(rows) => Ok(Answer::new(&rows, &policy.mcp, None, &ADVICE).finish()),
        Err(error) if is_misfit(&error) || untyped(query, &error).is_some() => {
            Err(call.misfit("vetted_query", &error))
        }
        Err(error) => Err(repair::of_value(call.reader()?, error.in_our_sql(), &sql).await),
    }
}

/// A wrong name, type or constant that has a place in the operator's SQL cannot come from an argument.
fn is_misfit(error: &ToolError) -> bool {
    matches!(error.code.get(..2), Some("42" | "22"))
        && &*error.code != "42501"
        && error.place.is_some()
}

/// What to do about a parameter whose type Postgres cannot infer.
fn untyped(query: &VettedQuery, error: &ToolError) -> Option<String> {
    let (_, rest) =
        error.message.split_once('$').filter(|_| matches!(&*error.code, "42P08" | "42P18"))?;
    let number: usize = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    let QueryParameter { name, is_list, .. } = query.parameters.get(number.checked_sub(1)?)?;
    let list = if *is_list { "[]" } else { "" };
    Some(format!(
        "Postgres cannot tell the type of the parameter {name}; write ${number}::text{list} wherever it is used, \
        or cast it to the type that it is compared with"
    ))
}

/// A query that no database could run is a fault, and one that this one cannot run is a misfit.
/// One that this agent may not run is worth a warning.
pub(crate) async fn check(
    config: &Config,
    database: &str,
    reader: &Reader,
    findings: &mut Findings,
) {
    let policy = reader.policy();
    for (name, query) in declared(config, policy, database) {
        let (key, under) = (format!("databases.{database}.queries.{name}"), &policy.name);
        let Statement { sql, types } = Statement::of(query, &[]);
        match reader.describe(&sql, &types).await.map_err(ToolError::from) {
            Ok(_) => {}
            Err(error) if error.http_status() >= 500 => {
                findings.warnings.push(format!("{key}: was not checked: {error}"));
            }
            Err(error) if &*error.code == "42501" && error.rule != Some("statement") => {
                findings
                    .warnings
                    .push(format!("{key}: agents of policy {under} cannot use it: {error}"));
            }
            Err(error) if let Some(cause) = untyped(query, &error) => {
                findings.misfits.push(format!("{key}: {cause}"));
            }
            Err(error) => {
                let hint = error.hint.as_deref().filter(|_| error.code.starts_with("42"));
                let hint = hint.map(|hint| format!(" ({hint})")).unwrap_or_default();
                let is_fault = matches!(
                    error.rule,
                    Some("read_only" | "syntax" | "statement" | "statement_size")
                );
                let list = if is_fault { &mut findings.faults } else { &mut findings.misfits };
                list.push(format!("{key}: {error}{hint}"));
            }
        }
        if let Ok(catalog) = reader.catalog().await
            && let Ok([approved]) = reader.judge(&query.sql, &catalog).as_deref()
            && let (used, declared) = (approved.parameter_count(), query.parameters.len())
            && used != declared
        {
            findings.faults.push(format!(
                "{key}: `sql` takes {used} parameters, and `parameters` lists {declared}"
            ));
        }
        for declared in &query.parameters {
            if let Some(Err(mistake)) =
                declared.default.as_ref().map(|it| binding::text(declared, it))
            {
                let (name, hint) = (&declared.name, mistake.hint.as_deref().unwrap_or_default());
                findings.faults.push(format!("{key}: the default of {name}: {mistake}. {hint}"));
            }
        }
        if query.max_rows.is_some_and(|own| own > policy.max_rows) {
            let most = policy.max_rows;
            findings.warnings.push(format!("{key}.max_rows: policy {under} caps it at {most}"));
        }
    }
}

fn schema(parameter: &QueryParameter) -> Json {
    // Some hosts refuse a `format`, so the description shows it.
    let (mut schema, form) = match parameter.kind {
        ParameterKind::Json => (json!({}), None),
        ParameterKind::Date => (json!({"type": "string"}), Some("A date, as YYYY-MM-DD.")),
        ParameterKind::Timestamp => {
            (json!({"type": "string"}), Some("A time, as YYYY-MM-DDThh:mm:ss."))
        }
        ParameterKind::Timestamptz => {
            (json!({"type": "string"}), Some("A time, as YYYY-MM-DDThh:mm:ss+hh:mm."))
        }
        ParameterKind::Uuid => (json!({"type": "string"}), Some("A UUID.")),
        kind => (json!({"type": kind.name()}), None),
    };
    if let Some(form) = form {
        schema["description"] = json!(form);
    }
    if !parameter.choices.is_empty() {
        schema["enum"] = json!(parameter.choices);
    }
    if parameter.is_list {
        schema = json!({"type": "array", "items": schema});
    }
    if let Some(description) = &parameter.description {
        let form = schema["description"].as_str().map(|form| format!(" ({form})"));
        schema["description"] = json!(format!("{description}{}", form.unwrap_or_default()));
    }
    if let Some(default) = parameter.default.as_ref().filter(|it| !it.is_null()) {
        schema["default"] = default.clone();
    }
    schema
}
