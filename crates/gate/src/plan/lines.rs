//! A plan as a reviewer is shown it, with the nodes that take the time and those that were misjudged.

use super::demand::{Visit, follow};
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
        let (mut lines, mut ends) = (Vec::new(), Vec::new());
        for (at, visit) in follow(&self.root, 1.0, None).iter().enumerate() {
            ends.retain(|end| *end >= at);
            lines.push(line(visit, ends.len()));
            ends.push(at + visit.descendants);
        }
        let whole = lines.iter().map(|line| line.weight).sum::<f64>().max(f64::MIN_POSITIVE);
        lines.iter_mut().for_each(|line| line.weight /= whole);
        lines
    }
}

fn line(Visit { node, demand, .. }: &Visit, depth: usize) -> PlanLine {
    let weight = match node.actual_loops {
        // The time is for each run, and workers run side by side.
        Some(_) => {
            let workers = node.parallel_divisor().map_or(1.0, f64::ceil);
            let time = |node: &Node| node.actual_ms * node.actual_loops.unwrap_or(0.0);
            let inputs =
                node.children.iter().map(|it| if workers > 1.0 { it.actual_ms } else { time(it) });
            (time(node) - inputs.sum::<f64>()) / demand.divisor.ceil()
        }
        None => {
            (node.total_cost - node.children.iter().map(|it| it.total_cost).sum::<f64>())
                * demand.share.max(node.startup_cost / node.total_cost.max(0.01))
        }
    };
    let is_far = |less: f64, more: f64| {
        more >= less.max(1.0) * FAR_OFF.0
            && (more - less) * node.actual_loops.unwrap_or(0.0) >= FAR_OFF.1
    };
    // A node that was stopped early has not shown how many rows it has, and a bitmap counts none.
    let has_ended = demand.share >= 1.0 && !matches!(&*node.kind, "BitmapAnd" | "BitmapOr");
    let details = [
        ("Index Cond", node.index_condition.clone()),
        ("Hash Cond", node.hash_condition.clone()),
        ("Merge Cond", node.merge_condition.clone()),
        ("Join Filter", node.join_filter.clone()),
        ("Filter", node.filter.clone()),
        ("Group Key", node.group_key.join(", ")),
        ("Sort Key", node.sort_key.join(", ")),
    ];
    let subjects = [
        ("on", &node.relation),
        ("on", &node.cte),
        ("using", &node.index),
        ("for", &node.subplan_name),
    ];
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
        weight: weight.max(0.0),
        is_misjudged: is_far(node.rows, node.actual_rows)
            || has_ended && is_far(node.actual_rows, node.rows),
    }
}
