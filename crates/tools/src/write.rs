//! The verbs of guarded writes, as tools.

use pgleash_engine::write::Order;
use pgleash_gate::Verb;
use pgleash_policy::Writes;
use pgleash_query::Value;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::call::Call;
use crate::{Definition, ToolError, parameter};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement<'a> {
    sql: &'a str,
    params: Option<Vec<Json>>,
    note: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct History {
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Discovery {
    table: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

pub(crate) fn definitions(writes: &Writes) -> impl Iterator<Item = Definition> {
    Verb::ALL.into_iter().map(|verb| {
        let approval = match writes.needs_approval {
            true => " A person must approve it first: until then `state` is `pending` and nothing is kept. Call commit with the id again later.",
            false => "",
        };
        let description = match verb {
            Verb::Discover => "List the tables and columns that you may change, and the limits.".to_owned(),
            Verb::Propose => format!(
                "Propose one INSERT, UPDATE or DELETE that changes at most {} rows. It is checked and not run. Then call dry_run with its id.",
                writes.max_rows
            ),
            Verb::DryRun => "Run a proposal and roll it back. Shows each row before and after.".to_owned(),
            Verb::Commit => format!("Keep a proposal's effect, if it is still the one that its dry run showed. It is safe to repeat.{approval}"),
            Verb::ProposeAndCommit => format!("propose and commit in one call, without a look at the effect first. Each call is a new write.{approval}"),
            Verb::Acts => "List your latest proposals and what became of them, or show one with its rows.".to_owned(),
            Verb::Whoami => "Show which agent, tenant and roles you act as.".to_owned(),
        };
        let text = json!({"type": "string"});
        let (properties, required) = match verb {
            Verb::Propose | Verb::ProposeAndCommit => {
                let params = json!({"type": "array", "items": {}, "description": "Values of $1, $2, ... A list is an array; give JSON as a string."});
                (json!({"sql": text, "params": params, "note": {"type": "string", "description": "Why, for the record and the reviewer."}}), &["sql"][..])
            }
            Verb::DryRun | Verb::Commit => (json!({ "id": text }), &["id"][..]),
            Verb::Acts => (json!({ "id": text }), &[][..]),
            Verb::Discover => (json!({ "table": text }), &[][..]),
            Verb::Whoami => (json!({}), &[][..]),
        };
        Definition { is_read_only: !verb.commits(), ..Definition::new(verb.name(), &description, properties, required) }
    })
}

pub(crate) async fn run(call: &mut Call<'_>, verb: Verb) -> Result<String, ToolError> {
    if call.policy.writes.is_none() {
        return Err(call.unknown_tool().await);
    }
    let mut order =
        Order { verb, text: None, params: Vec::new(), note: None, settings: Default::default() };
    order.text = match verb {
        Verb::Propose | Verb::ProposeAndCommit => {
            let Statement { sql, params, note } = call.arguments()?;
            let text = |(at, json): (usize, &Json)| {
                let text = Value::check_numbers(json).and_then(|()| match json {
                    Json::Array(items) => parameter::nested(items).map(Some),
                    _ => parameter::single(json),
                });
                text.map_err(|mistake| mistake.within(format_args!("params[{at}]")))
            };
            (order.params, order.note) =
                (params.iter().flatten().enumerate().map(text).collect::<Result<_, _>>()?, note);
            Some(sql.to_owned())
        }
        Verb::DryRun | Verb::Commit => Some(call.arguments::<Named>()?.id),
        Verb::Acts => call.arguments::<History>()?.id,
        Verb::Discover => call.arguments::<Discovery>()?.table,
        Verb::Whoami => call.arguments::<Nothing>().map(|_| None)?,
    };
    let answer = call.write(order).await.map_err(|error| match call.argument("sql").as_str() {
        Some(sql) => error.in_text(sql),
        None => error,
    });
    Ok(answer?.to_string())
}
