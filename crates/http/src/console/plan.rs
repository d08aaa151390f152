//! A plan, drawn as a tree.

use maud::{Html, html};
use pgleash_gate::{Plan, PlanLine, revealed};

use super::chart::gauge;
use super::words::count;

/// The rest of a table's partitions are folded away.
const SHOWN_SIBLINGS: usize = 8;

pub(super) fn card(title: &str, plan: &Plan) -> Html {
    let lines = plan.lines();
    let measure = if lines.iter().any(|line| line.runs.is_some()) { "time" } else { "cost" };
    html! {
        section.card.plan {
            header { h2 { (title) } span.quiet { "cost " (count(plan.cost())) " · bars show each node's share of the " (measure) } }
            ul.tree { (siblings(&lines)) }
        }
    }
}

/// `lines` starts with a node, and holds it and its siblings with all that is under them.
fn siblings(lines: &[PlanLine]) -> Html {
    let depth = lines.first().map_or(0, |line| line.depth);
    let branches: Vec<_> = lines.chunk_by(|_, next| next.depth > depth).collect();
    let (shown, folded): (Vec<_>, Vec<_>) = (0..)
        .zip(branches)
        .partition(|(at, branch)| *at < SHOWN_SIBLINGS || branch.iter().any(PlanLine::is_hot));
    html! {
        @for (_, branch) in shown { (node(branch)) }
        @if !folded.is_empty() {
            li { details { summary { (folded.len()) " more" } ul { @for (_, branch) in folded { (node(branch)) } } } }
        }
    }
}

fn node(branch: &[PlanLine]) -> Html {
    let [line, below @ ..] = branch else { return html! {} };
    html! {
        li {
            div.node.hot[line.is_hot()] {
                div.what {
                    strong { (line.title) } " " span { (revealed(&line.subject)) }
                    @if line.is_hot() { " " span.tag { "hot" } }
                    @if line.is_misjudged { " " span.tag.warn { "estimate far off" } }
                    @for (label, text) in &line.details { div.detail title=(revealed(text)) { (label) ": " (revealed(text)) } }
                }
                div.rows {
                    @if let Some((rows, runs)) = line.actual_rows.zip(line.runs) {
                        (counted(rows)) @if runs != 1.0 { " × " (count(runs)) }
                        div.quiet { (count(line.estimated_rows)) " est. · " (count(line.pages.unwrap_or(0) as f64)) " pages" }
                    } @else { "≈ " (counted(line.estimated_rows)) }
                }
                div.share { (gauge(line.weight, line.is_hot())) span { (format!("{:.0}%", line.weight * 100.0)) } }
            }
            @if !below.is_empty() { ul { (siblings(below)) } }
        }
    }
}

fn counted(rows: f64) -> String {
    format!("{} row{}", count(rows), if rows.round() == 1.0 { "" } else { "s" })
}
