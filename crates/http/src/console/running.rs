//! The statements that are under way.

use axum::response::Response;
use maud::html;

use super::layout::{empty, heading, sql};
use super::visit::Visit;
use super::words::milliseconds;

pub(super) async fn page(visit: Visit) -> Response {
    let running = visit.hall.engine.running();
    let content = html! {
        (heading("Running", "Statements that have run for half a second, or are streaming rows. The list keeps itself current."))
        section.card.flush id="live" {
            @if running.is_empty() { (empty("Nothing is running", "Quicker statements are in the audit log.")) } @else {
                table {
                    thead { tr { th { "Agent" } th.wide { "Statement" } th { "Database" } th.number { "For" } th {} } }
                    tbody {
                        @for it in &running {
                            tr {
                                td {
                                    strong { (it.visitor.agent) } @if let Some(tenant) = &it.tenant { " / " (tenant) }
                                    div.quiet { (it.visitor.door) " " (it.visitor.tool.as_deref().unwrap_or_default()) }
                                }
                                td.wide { (sql(&it.sql)) }
                                td { (it.visitor.database) div.quiet { (it.server.as_deref().unwrap_or_default()) } }
                                td.number { (milliseconds(it.elapsed.as_secs_f64() * 1000.0)) }
                                td { form method="post" action="/console/running" { (visit.seal()) button.danger name="id" value=(it.id) { "Cancel" } } }
                            }
                        }
                    }
                }
            }
        }
    };
    visit.page("Running", None, content)
}

pub(super) async fn cancel(visit: Visit) -> Response {
    let was_running = visit
        .fields
        .text("id")
        .parse()
        .is_ok_and(|id| visit.hall.engine.cancel(id, visit.operator.actor()));
    let news = if was_running {
        "The statement is being cancelled."
    } else {
        "That statement had ended already."
    };
    visit.go_to("/console/running", news.to_owned())
}
