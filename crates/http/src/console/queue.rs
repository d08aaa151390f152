//! The list of reviews.

use axum::response::Response;
use maud::html;
use pgleash_engine::review::{Listed, State};
use pgleash_gate::revealed;

use super::layout::{empty, heading, pill};
use super::visit::Visit;
use super::words::{ago, count};

type Tab = (&'static str, fn(&Listed) -> bool);

const TABS: [Tab; 4] = [
    ("Waiting", |it| it.standing.state.is_waiting()),
    ("Approved", |it| !it.standing.approvals.is_empty()),
    ("Rejected", |it| it.standing.state == State::Rejected),
    ("Closed writes", |it| it.standing.state.is_closed()),
];

pub(super) async fn page(visit: Visit) -> Response {
    let entries = match visit.hall.engine.desk().list().await {
        Ok(entries) => entries,
        Err(error) => return visit.failed(error),
    };
    let (chosen, is_shown) =
        TABS.into_iter().find(|(name, _)| *name == visit.fields.text("tab")).unwrap_or(TABS[0]);
    let shown: Vec<_> = entries.iter().filter(|it| is_shown(it)).collect();
    let content = html! {
        (heading("Reviews", "Proposed writes, and queries that the plan gate has refused or that were submitted. An approved query passes while its plan keeps its shape."))
        nav.menu.tabs {
            @for (name, belongs) in TABS {
                a href={ "/console/reviews?tab=" (name) } aria-current=[(name == chosen).then_some("page")] {
                    (name) " " span.quiet { (entries.iter().filter(|it| belongs(it)).count()) }
                }
            }
        }
        section.card.flush {
            @if shown.is_empty() { (empty("Nothing here", "A query enters the queue when its plan is too costly for a large table, and a write when its agent asks to commit it.")) } @else {
                table {
                    thead { tr { th { "Review" } th.wide { "Statement" } th { "Agent" } th { "State" } th.number { "Seen" } th { "Last seen" } } }
                    tbody {
                        @for Listed { id, standing, seen, last_seen_at } in shown {
                            tr {
                                td { a.id href={ "/console/reviews/" (id) } { (id) } }
                                td.wide { code.line { (revealed(&standing.sql)) } div.quiet.line { (standing.reason) } }
                                td { (standing.agent) div.quiet { (standing.database) } }
                                td {
                                    (pill(standing.state.name()))
                                    @for tool in standing.approvals.iter().flat_map(|it| &it.tool) { div.quiet { code { (tool.name) } } }
                                }
                                td.number { (count(*seen as f64)) }
                                td { (ago(last_seen_at)) }
                            }
                        }
                    }
                }
            }
        }
    };
    visit.page("Reviews", None, content)
}
