//! How much of each node's work would be done. EXPLAIN prices every node as if it ran once and to
//! its end; a LIMIT above it asks for less, and a loop for more.
//!
//! The planner has put both into the parents' costs, so they are read back from there.

use foldhash::HashMap;

use super::Node;

/// Window functions that need no row past the next few.
const STREAMING: [&str; 6] = ["row_number", "rank", "dense_rank", "lag", "lead", "first_value"];

/// What the planner assumes of a LIMIT or OFFSET that is no constant.
const GUESSED_LIMIT: f64 = 0.1;

#[derive(Clone, Copy, Default)]
pub(super) struct Outlook {
    /// Every guess fails: no filter finds its rows early, and an unknown bound is wide.
    pub is_worst: bool,
    /// For a server whose costs do not show that a window takes in all rows first.
    pub has_open_window: Option<bool>,
}

#[derive(Clone, Copy)]
pub(super) struct Demand<'a> {
    /// How often the node is run.
    pub runs: f64,
    /// The part of its rows that each run is asked for.
    pub share: f64,
    /// What the rows of a parallel node have been divided by.
    pub divisor: f64,
    /// How many share its runs.
    pub processes: f64,
    /// The nearest join above it.
    pub join: Option<&'a Node>,
    /// The nearest node that runs it more than once.
    pub repeater: Option<&'a Node>,
}

pub(super) struct Visit<'a> {
    pub node: &'a Node,
    pub demand: Demand<'a>,
    /// The visits to the nodes under it come right after it, and are this many.
    pub descendants: usize,
}

struct Walk<'a> {
    visits: Vec<Visit<'a>>,
    /// The most that any scan of each CTE asks for.
    ctes: HashMap<&'a str, f64>,
    outlook: Outlook,
}

/// Every node, parents first. `share` is the part of the result that is asked for.
pub(super) fn follow(root: &Node, share: f64, outlook: Outlook) -> Vec<Visit<'_>> {
    let mut walk = Walk { visits: Vec::new(), ctes: HashMap::default(), outlook };
    walk.visit(
        root,
        Demand { runs: 1.0, share, divisor: 1.0, processes: 1.0, join: None, repeater: None },
    );
    walk.visits
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a Node, demand: Demand<'a>) {
        let is_worst = self.outlook.is_worst;
        let demand =
            if is_worst && node.drops_rows() { Demand { share: 1.0, ..demand } } else { demand };
        let at = self.visits.len();
        self.visits.push(Visit { node, demand, descendants: 0 });
        if !node.cte.is_empty() {
            let share = self.ctes.entry(&node.cte).or_default();
            *share = share.max(demand.share * demand.runs).min(1.0);
        }
        let demand = Demand {
            divisor: node.parallel_divisor().unwrap_or(demand.divisor),
            processes: demand.processes + node.launched,
            join: if node.is_join() { Some(node) } else { demand.join },
            ..demand
        };
        let mut rows_wanted = demand.share * node.rows;
        // Its costs include those of the subqueries that run before it.
        let preludes = node.children.iter().filter(|it| it.role == "InitPlan" && !is_worst);
        let prelude: f64 = preludes.map(|it| it.total_cost).sum();
        for input in node.inputs() {
            let asked = match &*node.kind {
                "Nested Loop" if input.role == "Inner" => inner_side(node, input, demand),
                "Recursive Union" if input.role == "Inner" && is_worst => {
                    repeated(node, demand, f64::from(u32::MAX))
                }
                // It goes through its inputs one by one.
                "Append" if demand.share < 1.0 && !is_worst => {
                    let share = (rows_wanted / input.rows.max(1.0)).clamp(0.0, 1.0);
                    rows_wanted -= input.rows;
                    Demand { share, ..demand }
                }
                _ => {
                    Demand { share: self.input_share(node, input, demand.share, prelude), ..demand }
                }
            };
            self.visit(input, asked);
        }
        // A CTE is read by the nodes above, and by later CTEs.
        for subplan in node.children.iter().filter(|it| !it.subplan_name.is_empty()).rev() {
            self.visit(subplan, self.subplan_demand(node, subplan, demand));
        }
        self.visits[at].descendants = self.visits.len() - at - 1;
    }

    fn input_share(&self, node: &Node, input: &Node, share: f64, prelude: f64) -> f64 {
        let prelude = prelude.min(node.startup_cost - input.startup_cost).max(0.0);
        let before_first_row = match &*node.kind {
            _ if share == 0.0 => return 0.0,
            "WindowAgg" if self.takes_in_all(node, input) => return 1.0,
            "Sort" | "Hash" | "Bitmap Heap Scan" => return 1.0,
            // An analysed one that was not reached has stopped nothing.
            "Limit" if node.actual_loops.is_some() && node.actual_rows < node.rows => return 1.0,
            "Limit" if self.outlook.is_worst && is_guessed(node, input) => return 1.0,
            "Limit" | "Aggregate" | "SetOp" | "Incremental Sort" | "WindowAgg" => {
                share_within(node.startup_cost - prelude, input)
            }
            _ => 0.0,
        };
        let by_last_row = match &*node.kind {
            "Limit" | "Merge Join" => share_within(node.total_cost - prelude, input),
            _ => 1.0,
        };
        before_first_row + share * (by_last_row - before_first_row)
    }

    fn takes_in_all(&self, window: &Node, input: &Node) -> bool {
        let aggregates = |call: &String| {
            call.contains(" OVER ")
                && !STREAMING.iter().any(|name| call.trim_start_matches('(').starts_with(name))
        };
        let is_ordered = input.kind.starts_with("Index")
            || input.kind.contains("Sort")
            || input.kind.contains("Merge")
            || input.kind == "WindowAgg";
        self.outlook.has_open_window.is_some_and(|is_open| is_open || !is_ordered)
            && window.output.iter().any(aggregates)
    }

    fn subplan_demand(&self, node: &'a Node, subplan: &Node, demand: Demand<'a>) -> Demand<'a> {
        let demand = Demand { join: None, divisor: 1.0, ..demand };
        let once = |share| Demand { runs: 1.0, share, repeater: None, ..demand };
        let hashed = format!("hashed {}", subplan.subplan_name);
        let mut expressions = [&node.filter, &node.join_filter].into_iter().chain(&node.output);
        if let Some(name) = cte_name(subplan) {
            once(self.ctes.get(name).copied().unwrap_or(1.0))
        } else if subplan.role == "InitPlan" {
            // EXISTS stops at the first row, and costs its parent no more than that.
            once(share_within(node.startup_cost, subplan))
        } else if expressions.any(|text| text.contains(&hashed)) {
            once(1.0)
        } else {
            let own_cost = node.total_cost - node.inputs().map(|it| it.total_cost).sum::<f64>();
            repeated(node, demand, demand.share * own_cost / subplan.total_cost.max(0.01))
        }
    }
}

/// The costs allow for a cache of results, and for a join that stops at its first match.
fn inner_side<'a>(join: &'a Node, inner: &Node, demand: Demand<'a>) -> Demand<'a> {
    let Some(outer) = join.inputs().next() else { return demand };
    let runs = ((join.total_cost - outer.total_cost) / inner.total_cost.max(0.01)).min(outer.rows);
    let runs = demand.share * runs * demand.divisor;
    repeated(join, demand, if inner.kind == "Materialize" { runs.min(1.0) } else { runs })
}

fn repeated<'a>(by: &'a Node, demand: Demand<'a>, times: f64) -> Demand<'a> {
    Demand {
        runs: demand.runs * times.max(1.0),
        share: times.clamp(0.0, 1.0),
        divisor: 1.0,
        repeater: if times >= 2.0 { Some(by) } else { demand.repeater },
        ..demand
    }
}

/// The part of a node's rows that this cost buys. Never nothing, since costs are rounded.
fn share_within(cost: f64, node: &Node) -> f64 {
    match node.total_cost - node.startup_cost {
        ..=0.0 => 1.0,
        running => ((cost - node.startup_cost) / running).clamp(1e-9, 1.0),
    }
}

fn is_guessed(limit: &Node, input: &Node) -> bool {
    let parts = [limit.rows / input.rows.max(1.0), share_within(limit.startup_cost, input)];
    parts.iter().any(|part| (part - GUESSED_LIMIT).abs() < 0.01)
}

fn cte_name(subplan: &Node) -> Option<&str> {
    subplan.subplan_name.strip_prefix("CTE ")
}
