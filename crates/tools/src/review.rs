//! `request_review`: an agent asks operators to approve a query, and learns what they have said.

use pgleash_engine::review::Argument;
use pgleash_policy::{Config, Policy};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::call::Call;
use crate::{Definition, ToolError, sql};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments<'a> {
    sql: &'a str,
    #[serde(rename = "params")]
    _params: Option<Vec<IgnoredAny>>,
    note: Option<String>,
}

/// Without an operator nobody could answer.
pub(crate) fn is_offered(config: &Config, policy: &Policy) -> bool {
    policy.sql && !config.operators.is_empty()
}

pub(crate) fn definition() -> Definition {
    let description = "Ask a person to approve a costly query that you need, without running it. A query that was \
        refused for its plan is in the queue already. Call it again to learn the decision: once `may_run` is true, use query.";
    let properties = json!({
        "sql": {"type": "string"},
        "params": {"type": "array", "items": {}, "description": "Typical values of $1, $2, ..."},
        "note": {"type": "string", "description": "Why it is needed, for the reviewer."},
    });
    Definition::new("request_review", description, properties, &["sql"])
}

pub(crate) async fn request(call: &Call<'_>) -> Result<String, ToolError> {
    let engine = &call.toolbox.engine;
    if !is_offered(&engine.config(), &call.policy) {
        return Err(call.unknown_tool().await);
    }
    let Arguments { sql, note, .. } = call.arguments()?;
    let params =
        sql::bind(call, sql).await?.into_iter().map(|it| Argument::of_text(it.text)).collect();
    let requested =
        engine.request_review((call.reader()?, call.visitor), (sql, params), note).await;
    let (id, standing, may_run) =
        requested.map_err(|failure| ToolError::from(failure).in_text(sql))?;
    Ok(json!({"review": id, "state": standing.state, "may_run": may_run, "note": standing.note})
        .to_string())
}
