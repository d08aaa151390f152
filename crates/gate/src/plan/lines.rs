//! A plan as a reviewer is shown it, with the nodes that take the time and those that were misjudged.

use super::demand::{Outlook, Visit, follow};
use super::{Node, Plan};

/// A node that takes this part of the whole is hot.
const HOT: f64 = 0.2;
/// An estimate is far off by this factor, if it is also off by so many rows.
const FAR_OFF: (f64, f64) = (10.0, 1000.0);

/// One node. Its children follow it, one level deeper.
pub struct PlanLine {
    pub depth: usize,
    pub title: String,
    /// Its table, index or CTE.
    pub subject: String,
    /// Its conditions and keys, each with its label.
    pub details: Vec<(&'static str, String)>,
    pub cost: f64,
    pub estimated_rows: f64,
    /// This and the next two are known if the plan was analysed. Rows count for one run.
    pub actual_rows: Option<f64>,
    pub runs: Option<f64>,
    pub pages: Option<u64>,
    /// Its own part of the time, or without that of the cost.
    pub weight: f64,
    pub is_misjudged: bool,
}

impl PlanLine {
    pub fn is_hot(&self) -> bool {
        self.weight >= HOT
    }
}

impl Plan {
    pub fn lines(&self) -> Vec<PlanLine> {
        let (mut lines, mut parents) = (Vec::<PlanLine>::new(), Vec::<(usize, usize)>::new());
        for (at, visit) in follow(&self.root, 1.0, Outlook::default()).iter().enumerate() {
            parents.retain(|(_, last)| *last >= at);
            lines.push(line(visit, parents.len()));
            if let Some((parent, _)) = parents.last() {
                lines[*parent].weight = (lines[*parent].weight - spent(visit)).max(0.0);
            }
            parents.push((at, at + visit.descendants));
        }
        let whole = lines.iter().map(|line| line.weight).sum::<f64>().max(f64::MIN_POSITIVE);
        lines.iter_mut().for_each(|line| line.weight /= whole);
        lines
    }
}

/// The time, or else the cost, of a node with all that is under it. Workers run side by side.
fn spent(Visit { node, demand, .. }: &Visit) -> f64 {
    match node.actual_loops {
        Some(runs) => node.actual_ms * runs / demand.processes,
        None => {
            demand.runs * (node.startup_cost + demand.share * (node.total_cost - node.startup_cost))
        }
    }
}

fn line(visit @ Visit { node, demand, .. }: &Visit, depth: usize) -> PlanLine {
    // A node that was stopped early has not shown how many rows it has, and a bitmap counts none.
    let has_ended = demand.share >= 1.0 && !matches!(&*node.kind, "BitmapAnd" | "BitmapOr");
    // The nodes above only inherit the error.
    let starts_here = |is_off: fn(&Node) -> bool| is_off(node) && !node.inputs().any(is_off);
    let details = [
        ("Index Cond", node.index_condition.clone()),
        ("Hash Cond", node.hash_condition.clone()),
        ("Merge Cond", node.merge_condition.clone()),
        ("Join Filter", node.join_filter.clone()),
        ("Filter", node.filter.clone()),
        ("Group Key", node.group_key.join(", ")),
        ("Sort Key", node.sort_key.join(", ")),
    ];
    let is_plain = matches!(&*node.schema, "" | "public");
    let table =
        if is_plain { node.relation.clone() } else { format!("{}.{}", node.schema, node.relation) };
    let subjects =
        [("on", &table), ("on", &node.cte), ("using", &node.index), ("for", &node.subplan_name)];
    let subjects = subjects
        .iter()
        .filter(|(_, name)| !name.is_empty())
        .map(|(word, name)| format!("{word} {name}"));
    PlanLine {
        depth,
        title: node.title(),
        subject: Vec::from_iter(subjects).join(" "),
        details: details.into_iter().filter(|(_, text)| !text.is_empty()).collect(),
        cost: node.total_cost,
        estimated_rows: node.rows,
        actual_rows: node.actual_loops.map(|_| node.actual_rows),
        runs: node.actual_loops,
        pages: node.actual_loops.map(|_| node.pages_hit + node.pages_read),
        weight: spent(visit),
        is_misjudged: starts_here(is_underestimated) || has_ended && starts_here(is_overestimated),
    }
}

fn is_underestimated(node: &Node) -> bool {
    is_far_below(node.rows, node.actual_rows, node)
}

fn is_overestimated(node: &Node) -> bool {
    is_far_below(node.actual_rows, node.rows, node)
}

fn is_far_below(less: f64, more: f64, node: &Node) -> bool {
    more >= less.max(1.0) * FAR_OFF.0
        && (more - less) * node.actual_loops.unwrap_or(0.0) >= FAR_OFF.1
}
