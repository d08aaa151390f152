//! What an agent's policy would say to a statement, and the way from there into the queue.

use axum::response::Response;
use maud::{Html, html};
use pgleash_engine::review::{Argument, Examination, examine};
use pgleash_gate::{Approved, revealed};

use super::layout::{heading, pill};
use super::plan;
use super::visit::{Fields, Visit};
use super::words::{count, sentence};
use crate::reply::Failed;
use crate::reviews::Submission;

pub(super) async fn page(visit: Visit) -> Response {
    let judge = async {
        let submission = submission(&visit.fields);
        let agent = submission.visitor(&visit.hall).await?;
        let params: Vec<_> = submission.params.into_iter().map(Argument::of_text).collect();
        Ok(Box::pin(examine(&visit.hall.engine.config(), &agent, (&submission.sql, &params), true))
            .await?)
    };
    // A link must not have a statement planned, so only a form is judged.
    let is_asked = visit.request.method == "POST" && visit.fields.get("sql").is_some();
    let outcome = if is_asked { Some(judge.await) } else { None };
    show(&visit, outcome).await
}

pub(super) async fn submit(visit: Visit) -> Response {
    match visit.operator.clone().submit(&visit.hall, submission(&visit.fields)).await {
        Ok(review) => {
            visit.go_to(&format!("/console/reviews/{}", review.id), "Queued for review.".to_owned())
        }
        Err(failed) => show(&visit, Some(Err(failed))).await,
    }
}

fn submission(fields: &Fields) -> Submission {
    let [agent, database, sql] =
        ["agent", "database", "sql"].map(|name| fields.text(name).replace("\r\n", "\n"));
    Submission {
        agent,
        database,
        tenant: fields.owned("tenant"),
        sql,
        params: fields.text("params").lines().map(|line| Some(line.to_owned())).collect(),
        note: None,
    }
}

async fn show(visit: &Visit, outcome: Option<Result<Examination, Failed>>) -> Response {
    let (fields, config) = (&visit.fields, visit.hall.engine.config());
    let agents = visit
        .hall
        .engine
        .with_registrar(|registrar, _| Ok(registrar.list()?))
        .await
        .unwrap_or_default();
    let agents: Vec<_> =
        agents.iter().filter(|it| it.policy.is_some()).map(|it| &it.name).collect();
    let choice = |name, label, options: Vec<&String>| {
        html! {
            label { (label) select name=(name) { @for option in options { option value=(option) selected[option == fields.text(name)] { (option) } } } }
        }
    };
    let examined = outcome.as_ref().and_then(|it| it.as_ref().ok());
    let content = html! {
        (heading("Try a statement", "See what an agent's policy would say. The statement is judged and planned, and never run."))
        form.card.stack method="post" action="/console/try" {
            (visit.seal())
            div.filters {
                (choice("agent", "Agent", agents)) (choice("database", "Database", config.databases.keys().collect()))
                label { "Tenant" input name="tenant" value=(fields.text("tenant")) placeholder="if the agent has none"; }
            }
            label { "Statement" textarea name="sql" rows="7" required spellcheck="false" { (fields.text("sql")) } }
            label { "Values of $1, $2 and so on, one to a line" textarea name="params" rows="1" spellcheck="false" { (fields.text("params")) } }
            div.buttons { button.primary { "Check" } button formaction="/console/reviews" { "Submit for review" } }
        }
        @if let Some(examined) = examined {
            section.card.stack id="verdict" { (verdict(examined, &submission(fields).sql)) }
            @if let Some(plan) = &examined.plan { (plan::card("Plan on production", plan)) }
        }
    };
    visit.page("Try a statement", outcome.as_ref().and_then(|it| it.as_ref().err()), content)
}

fn verdict(examined: &Examination, sql: &str) -> Html {
    html! {
        @match &examined.verdict {
            Ok(verdict) => {
                @let cap = verdict.iter().filter(|it| !it.is_housekeeping()).map(Approved::row_cap).max();
                p { (pill("allowed")) @if let Some(cap) = cap { " Up to " (count(cap as f64)) " rows." } }
                @for notice in verdict.iter().filter_map(Approved::notice).chain(examined.remark().as_deref()) { p.quiet { (sentence(notice)) } }
            }
            Err(refusal) => {
                p { (pill("refused")) " " code { (refusal.rule) } " " (revealed(&sentence(&refusal.message))) }
                @if let Some((at, _)) = refusal.position.and_then(|it| sql.char_indices().nth(it as usize - 1)) {
                    @let (word, rest) = sql[at..].split_at(sql[at..].find(char::is_whitespace).unwrap_or(sql.len() - at));
                    pre.sql { (revealed(&sql[..at])) mark { (revealed(word)) } (revealed(rest)) }
                }
                @if let Some(hint) = &refusal.hint { p.quiet { (hint) } }
            }
        }
        @if let Some(id) = &examined.review { p { a href={ "/console/reviews/" (id) } { "Open review " (id) } } }
    }
}
