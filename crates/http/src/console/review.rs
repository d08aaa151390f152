//! One review: its query, plans and sample, and the forms that decide it.

use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{IntoResponse, Response};
use maud::{Html, html};
use pgleash_engine::review::{Decision, Deed, Rehearsal, Review, State, Wishes};
use pgleash_gate::revealed;

use super::layout::{empty, pill, sql};
use super::visit::Visit;
use super::words::{ago, count, milliseconds, sentence};
use super::{effect, plan};
use crate::login::segment;
use crate::reply::{self, Failed};
use crate::reviews::no_such_act;

pub(super) async fn page(visit: Visit) -> Response {
    show(&visit, None).await
}

pub(super) async fn download(visit: Visit) -> Response {
    match visit.hall.engine.desk().show(&segment(&visit.request, 3)).await {
        Ok(_) if segment(&visit.request, 4) != "export" => visit.failed(no_such_act()),
        Ok(review) => (
            [(CONTENT_DISPOSITION, format!("attachment; filename={}.json", review.id))],
            reply::json(review.export()),
        )
            .into_response(),
        Err(error) => visit.failed(error),
    }
}

pub(super) async fn act(visit: Visit) -> Response {
    let fields = &visit.fields;
    let named = |key: &String| {
        let number = key.strip_prefix("free-")?;
        Some((number.parse().ok()?, fields.text(&format!("name-{number}")).to_owned()))
    };
    let (tool, description) = (fields.owned("tool"), fields.owned("description"));
    let wishes = Wishes {
        all_parameters: false,
        parameters: fields.0.keys().filter_map(named).collect(),
        tool,
        description,
    };
    let Some(decision) = Decision::named(&segment(&visit.request, 4), wishes) else {
        return visit.failed(no_such_act());
    };
    let entry = (segment(&visit.request, 3), Some(fields.text("records").parse().unwrap_or(0)));
    let review = match visit
        .operator
        .clone()
        .decide(&visit.hall, entry, decision, fields.owned("note"))
        .await
    {
        Ok(review) => review,
        Err(failed) => return show(&visit, Some(failed)).await,
    };
    let news = match review.records.last().map(|it| &it.deed) {
        Some(Deed::Endorsed(terms)) => {
            format!("Endorsed {terms}. It needs a second, different reviewer.")
        }
        Some(Deed::Approved(terms)) => format!("Approved {terms}."),
        Some(Deed::Rejected) if review.state == State::Rejected => "Rejected.".to_owned(),
        Some(Deed::Rejected) => {
            "The new request is rejected. The earlier approval holds.".to_owned()
        }
        _ => "The rehearsal has ended, and was rolled back.".to_owned(),
    };
    visit.go_to(&format!("/console/reviews/{}", review.id), news)
}

async fn show(visit: &Visit, fault: Option<Failed>) -> Response {
    let desk = visit.hall.engine.desk();
    let review = match desk.show(&segment(&visit.request, 3)).await {
        Ok(review) => review,
        Err(error) => return visit.failed(error),
    };
    let (request, origin, rehearsal) =
        (&review.request, &review.request.origin, review.rehearsal());
    let rehearsed_plan = rehearsal.and_then(Rehearsal::best_plan);
    let production = review.production_plan().map(|it| plan::card("Plan on production", &it));
    let content = html! {
        header.heading {
            h1 { "Review " span.id { (review.id) } " " (pill(review.state.name())) }
            p.quiet {
                "From " strong { (origin.agent) } @if let Some(tenant) = &origin.tenant { " for " (tenant) }
                " on " strong { (origin.database) } ", by the " (origin.door) " door, " (ago(&review.standing().requested_at))
                " · " a href={ "/console/reviews/" (review.id) "/export" } { "Export the record" }
            }
        }
        div.columns {
            div.stack {
                section.card {
                    p.notice.warn[request.rule.is_some()] { @if let Some(rule) = &request.rule { code { (rule) } " " } (sentence(&request.reason)) }
                    (sql(&request.sql))
                    @if let Some(settings) = origin.settings_in_words() { p.quiet { "Sent with " code { (revealed(&settings)) } } }
                }
                @if let Some(write) = &request.write {
                    (effect::card(request, write))
                } @else if let Some(plan) = &rehearsed_plan {
                    (plan::card("Plan on the clone", plan))
                    details.fold { summary { "Plan on production" } @if let Some(card) = &production { (card) } }
                } @else if let Some(card) = &production { (card) }
                (history(&review))
            }
            div.stack {
                @if !(review.state.is_closed() || request.write.is_some() && review.state == State::Rejected) { (decision(visit, &review, desk.has_clone(&review))) }
                @if let Some(plan) = review.approved_plan() { (plan::card("Approved plan", &plan)) }
                @if request.write.is_none() { (sample(rehearsal, desk.has_clone(&review))) }
            }
        }
    };
    visit.page(&format!("Review {}", review.id), fault.as_ref(), content)
}

fn decision(visit: &Visit, review: &Review, has_clone: bool) -> Html {
    let (fields, action) = (&visit.fields, |verb| format!("/console/reviews/{}/{verb}", review.id));
    let needs_rehearsal = has_clone && review.rehearsal().is_none_or(|it| it.failure.is_some());
    let (endorsement, is_approved) =
        (review.endorsement(), !review.standing().approvals.is_empty());
    let terms = html! {
        @let liftable = review.request.liftable();
        @if !liftable.is_empty() {
            fieldset {
                legend { "Values that agents may change" }
                @for it in liftable {
                    @let (free, name) = (format!("free-{}", it.number), format!("name-{}", it.number));
                    div.value {
                        label { input type="checkbox" name=(free) checked[it.is_parameter || fields.get(&free).is_some()]; code { (revealed(&format!("{:.300}", it.value))) } }
                        input name=(name) value=(fields.get(&name).unwrap_or(&it.name)) aria-label={ "Name of value " (it.number) };
                    }
                }
            }
        }
        div.pair {
            label { "Offer it as a tool" input name="tool" value=(fields.text("tool")) placeholder="optional name"; }
            label { "What a model is told of it" input name="description" value=(fields.text("description")); }
        }
    };
    html! {
        form.card.stack method="post" action=(action(if needs_rehearsal { "rehearse" } else { "approve" })) {
            header { h2 { "Decision" } }
            (visit.seal())
            // Enter in a field presses the first button, and must decide nothing.
            button hidden disabled {}
            input type="hidden" name="records" value=(review.records.len());
            @if let Some(why) = review.request.second_reviewer.as_ref().filter(|_| review.state.is_waiting()) {
                p.notice { "It needs two different reviewers, since " (why) "." }
            }
            @if let Some((by, agreed)) = endorsement.and_then(|it| Some((&it.by, it.terms()?))) {
                p { strong { (by) } " has endorsed it " (agreed) "." }
                @if let Some(tool) = &agreed.tool { p.quiet { (tool.description) } }
            } @else if let Some(write) = &review.request.write {
                p { "An approval lets the agent commit this very effect, once, until " time { (format!("{:.16}", write.expires).replace('T', " ")) " UTC" } "." }
            } @else if review.state == State::Approved {
                @for agreed in &review.standing().approvals { p { "Approved " (agreed) "." } }
                details { summary { "Approve it on further terms" } div.stack { (terms) div.buttons { button { "Approve" } } } }
            } @else if !needs_rehearsal { (terms) }
            label { "Note" input name="note" value=(fields.text("note")) placeholder="For the record. The agent reads the note of a rejection."; }
            div.buttons {
                @if !needs_rehearsal && review.state != State::Approved {
                    button.primary disabled[endorsement.is_some_and(|it| it.by == visit.operator.name)] { "Approve" }
                }
                @if has_clone { button.primary[needs_rehearsal] formaction=(action("rehearse")) { @if review.rehearsal().is_some() { "Rehearse again" } @else { "Rehearse on the clone" } } }
                @if review.state.is_waiting() { button.danger formaction=(action("reject")) { "Reject" } }
                @else if is_approved { button.danger formaction=(action("reject")) data-confirm=(if review.request.write.is_some() { "Withdraw the approval?" } else { "Withdraw the approval, and any tool that it gave?" }) { "Withdraw" } }
            }
        }
    }
}

fn sample(rehearsal: Option<&Rehearsal>, has_clone: bool) -> Html {
    let about = match has_clone {
        true => {
            "A rehearsal runs the query on the clone under production's limits, and rolls back."
        }
        false => "This database has no clone, so an approval rests on production's plan alone.",
    };
    let Some(it) = rehearsal else {
        return html! { section.card { (empty("Not rehearsed", about)) } };
    };
    html! {
        section.card.sample {
            header {
                h2 { "Sample rows" }
                span.quiet { (it.rows.len()) " of " (count(it.row_count as f64)) " · " (milliseconds(it.elapsed_ms)) " of " (milliseconds(it.timeout_ms as f64)) " allowed" }
            }
            @if let Some(failure) = &it.failure { p.notice.bad { "The rehearsal failed: " (revealed(failure)) } }
            @for warning in &it.warnings { p.notice.warn { (sentence(warning)) } }
            div.scroll {
                table.data {
                    thead { tr { @for name in &it.columns { th { (revealed(name)) } } } }
                    tbody { @for row in &it.rows { tr { @for cell in row {
                        td { @match cell { Some(text) => (revealed(text)), None => span.quiet { "NULL" } } }
                    } } } }
                }
            }
        }
    }
}

fn history(review: &Review) -> Html {
    html! {
        section.card {
            header { h2 { "History" } }
            ol.history {
                @for record in &review.records {
                    li {
                        strong { (record.by) } " " (record.verb()) " it" @if let Some(terms) = record.terms() { " " (terms) }
                        span.quiet { " · " (ago(&record.time)) }
                        @if let Some(note) = &record.note { blockquote { (revealed(note)) } }
                    }
                }
            }
        }
    }
}
