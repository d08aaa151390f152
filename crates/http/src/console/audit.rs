//! Searching the audit log, newest first.

use axum::response::Response;
use jiff::SignedDuration;
use maud::{Html, html};
use pgleash_gate::revealed;
use pgleash_ledger::{Entry, Filter, parse_time, search_newest};
use pgleash_tools::ToolError;

use super::layout::{empty, heading, pill, sql};
use super::visit::{Fields, Visit};
use super::words::{count, milliseconds};
use crate::reply::Failed;

const PAGE: usize = 100;
/// An export has the whole of it.
const SHOWN_BYTES: usize = 10_000;
const OUTCOMES: [&str; 6] = ["ok", "refused", "error", "timeout", "limit", "started"];

pub(super) fn filter(fields: &Fields) -> Result<Filter, ToolError> {
    let time = |name| {
        fields
            .get(name)
            .map(parse_time)
            .transpose()
            .map_err(|why| ToolError::new("22023", "arguments", format!("{name}: {why}")))
    };
    let [text, agent, database, tenant, outcome, rule] =
        ["text", "agent", "database", "tenant", "outcome", "rule"].map(|name| fields.owned(name));
    Ok(Filter {
        text,
        agent,
        database,
        tenant,
        outcome,
        rule,
        since: time("since")?,
        until: time("until")?,
        ..Filter::default()
    })
}

pub(super) fn unreadable(cause: impl ToString) -> ToolError {
    ToolError::new("58030", "store", cause.to_string())
}

pub(super) async fn page(visit: Visit) -> Response {
    let (fields, config) = (&visit.fields, visit.hall.engine.config());
    let search = async {
        let filter = filter(fields)?;
        let found = tokio::task::spawn_blocking(move || {
            search_newest(&config.state_dir, &filter, PAGE + 1)
        })
        .await;
        found.map_err(unreadable)?.map_err(unreadable)
    };
    let (mut entries, fault) = search
        .await
        .map_or_else(|error| (Vec::new(), Some(Failed::from(error))), |found| (found, None));
    let older =
        (entries.len() > PAGE).then(|| entries.remove(PAGE).time + SignedDuration::from_micros(1));
    let input = |name, label, example| html! { label { (label) input name=(name) value=(fields.text(name)) placeholder=(example); } };
    let content = html! {
        (heading("Audit log", "Every statement, tool call, login and operator's act. Times are in UTC."))
        form.filters action="/console/audit" {
            (input("text", "Text in the SQL", "")) (input("agent", "Agent", "")) (input("database", "Database", "")) (input("tenant", "Tenant", ""))
            label { "Outcome" select name="outcome" {
                option value="" { "any" }
                @for outcome in OUTCOMES { option selected[outcome == fields.text("outcome")] { (outcome) } }
            } }
            (input("rule", "Rule", "")) (input("since", "Since", "2h, or a date")) (input("until", "Until", ""))
            div.buttons {
                button.primary { "Search" }
                @for (format, name) in [("csv", "Export CSV"), ("jsonl", "Export JSON")] {
                    button formaction="/console/audit/export" name="format" value=(format) { (name) }
                }
            }
        }
        section.card.flush {
            @if entries.is_empty() { (empty("No record", "None meets all of these conditions.")) } @else {
                table {
                    thead { tr { th { "Time" } th { "Who" } th { "Outcome" } th.wide { "Statement" } th.number { "Rows" } th.number { "Took" } } }
                    tbody { @for entry in &entries { (row(entry)) } }
                }
            }
        }
        @if let Some(until) = older { p { a href=(fields.link("/console/audit", "until", &until.to_string())) { "Older records" } } }
    };
    visit.page("Audit log", fault.as_ref(), content)
}

fn row(entry: &Entry) -> Html {
    let cut = |text: &str| {
        format!(
            "{text:.SHOWN_BYTES$}{}",
            if text.chars().nth(SHOWN_BYTES).is_some() { "…" } else { "" }
        )
    };
    let what = [&entry.sql, entry.tool.as_ref().unwrap_or(&entry.event)]
        .into_iter()
        .find(|it| !it.is_empty())
        .map_or("", String::as_str);
    html! {
        tr {
            td { (entry.time.strftime("%T%.3f").to_string()) div.quiet { (entry.time.strftime("%F").to_string()) } }
            td { (revealed(&entry.agent)) div.quiet { (revealed(&entry.database)) " " (entry.door) } }
            td { (pill(&entry.outcome)) @if let Some(rule) = &entry.rule { div.quiet { (rule) } } }
            td.wide {
                details {
                    summary { code.line { (revealed(&format!("{what:.300}"))) } }
                    (sql(&cut(what)))
                    @if !entry.params.is_empty() { (sql(&cut(&serde_json::json!(entry.params).to_string()))) }
                    @if let Some(message) = &entry.message { p { (revealed(message)) } }
                }
                @if let Some(message) = &entry.message { div.quiet.line { (revealed(message)) } }
            }
            td.number { (count(entry.rows as f64)) }
            td.number { (milliseconds(entry.ms)) }
        }
    }
}
