//! What a proposed write does to each row, for its reviewer. No value is cut.

use maud::{Html, html};
use pgleash_engine::review::{ProposedWrite, Request};
use pgleash_engine::write::{Change, Image, Table};
use pgleash_gate::revealed;

use super::layout::pill;
use super::words::count;

pub(super) fn card(request: &Request, ProposedWrite { effect, .. }: &ProposedWrite) -> Html {
    html! {
        section.card.stack.effect {
            header { h2 { "Effect" } span.quiet { "Rows changed: " (count(effect.row_count() as f64)) } }
            @for (number, value) in (1..).zip(&request.params) {
                p.quiet { code { "$" (number) } " = " (cell(&value.text)) }
            }
            @for it in &effect.side_effects {
                p.notice.warn { "Counted, and not shown: " (revealed(&it.to_string())) "." }
            }
            @for change in &effect.changes { (row(&effect.tables[change.table], change)) }
        }
    }
}

/// An update's key and changed columns come first, and the rest on request.
fn row(table: &Table, change: &Change) -> Html {
    let value = |image: &Option<Image>, at: usize| image.as_ref().map(|it| it[at].clone());
    let is_changed = |at: &usize| value(&change.before, *at) != value(&change.after, *at);
    let (first, rest): (Vec<_>, Vec<_>) =
        (0..table.columns.len()).partition(|at| is_changed(at) || table.key.contains(at));
    let columns = |places: &[usize]| {
        html! {
            table.change {
                thead { tr { th { "Column" } @if change.before.is_some() { th { "Before" } } @if change.after.is_some() { th { "After" } } } }
                tbody {
                    @for at in places {
                        tr.changed[is_changed(at)] {
                            th scope="row" { (revealed(&table.columns[*at].0)) }
                            @if let Some(old) = value(&change.before, *at) { td.before { (cell(&old)) } }
                            @if let Some(new) = value(&change.after, *at) {
                                td.after { (cell(&new)) @if change.is_new_by_nature(*at) { " " span.pill title="The commit gives it a new one." { "new by nature" } } }
                            }
                        }
                    }
                }
            }
        }
    };
    html! {
        div {
            p { (pill(change.operation())) " " strong { (revealed(&table.name)) } }
            (columns(&first))
            @if !rest.is_empty() { details { summary.quiet { "Unchanged columns: " (rest.len()) } (columns(&rest)) } }
        }
    }
}

fn cell(value: &Option<String>) -> Html {
    html! {
        @match value.as_deref() {
            None => em.quiet { "NULL" },
            Some("") => em.quiet { "empty" },
            Some(text) => span.text { (revealed(text)) },
        }
    }
}
