//! The plan gate: judges the output of EXPLAIN for a query that reaches a large table.
//!
//! `demand` follows how much of each node is asked for, `scan` turns that into a part of a table,
//! and `rules` decides and words the refusal.

mod demand;
mod lines;
mod outline;
mod rules;
mod scan;
mod sizes;

use std::collections::BTreeMap;

use pgleash_policy::PlanLimits;
use serde::Deserialize;

use crate::catalog::{Catalog, Relation};
use crate::{Approved, Refusal};

pub use lines::PlanLine;
pub use sizes::Sizes;

/// What a plan is held against.
#[derive(Clone, Copy)]
pub struct Scales<'a> {
    pub query: &'a Approved,
    pub catalog: &'a Catalog,
    pub sizes: &'a Sizes,
    pub limits: &'a PlanLimits,
}

/// The one item of `EXPLAIN (FORMAT JSON, VERBOSE, SETTINGS)`.
#[derive(Deserialize)]
pub struct Plan {
    #[serde(rename = "Plan")]
    root: Node,
    /// Those that differ from the built-in defaults.
    #[serde(rename = "Settings", default)]
    settings: BTreeMap<String, String>,
}

macro_rules! node {
    ($($field:ident: $type:ty = $key:literal,)*) => {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Node { $(#[serde(rename = $key)] $field: $type,)* }
    };
}

node! {
    kind: String = "Node Type",
    role: String = "Parent Relationship",
    subplan_name: String = "Subplan Name",
    is_parallel: bool = "Parallel Aware",
    workers: f64 = "Workers Planned",
    launched: f64 = "Workers Launched",
    join_type: String = "Join Type",
    strategy: String = "Strategy",
    schema: String = "Schema",
    relation: String = "Relation Name",
    alias: String = "Alias",
    index: String = "Index Name",
    cte: String = "CTE Name",
    sampling: String = "Sampling Method",
    startup_cost: f64 = "Startup Cost",
    total_cost: f64 = "Total Cost",
    rows: f64 = "Plan Rows",
    width: f64 = "Plan Width",
    output: Vec<String> = "Output",
    sort_key: Vec<String> = "Sort Key",
    group_key: Vec<String> = "Group Key",
    index_order: String = "Order By",
    index_condition: String = "Index Cond",
    hash_condition: String = "Hash Cond",
    merge_condition: String = "Merge Cond",
    join_filter: String = "Join Filter",
    filter: String = "Filter",
    actual_rows: f64 = "Actual Rows",
    actual_loops: Option<f64> = "Actual Loops",
    actual_ms: f64 = "Actual Total Time",
    pages_hit: u64 = "Shared Hit Blocks",
    pages_read: u64 = "Shared Read Blocks",
    children: Vec<Node> = "Plans",
}

impl Plan {
    /// `None` is a plan that was too long to keep.
    pub fn parse(json: Option<&str>) -> Result<Self, Refusal> {
        let parsed = json.and_then(|json| serde_json::from_str::<[Self; 1]>(json).ok());
        parsed.map(|[plan]| plan).ok_or_else(|| {
            let message = "pgleash: the plan is too large or too deeply nested to be judged";
            Refusal::new("54000", "plan.size", message.to_owned())
                .hint("Split the query, or filter on the partition key.")
        })
    }

    /// One that has been kept as a JSON value.
    pub fn stored(json: &serde_json::Value) -> Option<Self> {
        Self::deserialize(json.get(0)?).ok()
    }

    /// In the planner's units.
    pub fn cost(&self) -> f64 {
        self.root.total_cost
    }

    fn setting(&self, name: &str, default: f64) -> f64 {
        let Some(text) = self.settings.get(name) else { return default };
        let digits = text.trim_end_matches(char::is_alphabetic);
        let unit = ["kB", "MB", "GB", "TB"].iter().position(|unit| text.ends_with(unit));
        digits
            .parse()
            .map_or(default, |it: f64| it * 1024_f64.powi(unit.map_or(0, |at| at as i32 + 1)))
    }
}

impl Node {
    fn is_join(&self) -> bool {
        matches!(&*self.kind, "Nested Loop" | "Hash Join" | "Merge Join")
    }

    /// The children that feed it rows, as subqueries in its expressions do not.
    fn inputs(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(|child| child.subplan_name.is_empty())
    }

    /// Whether fewer rows may leave it than reach it.
    fn drops_rows(&self) -> bool {
        !self.filter.is_empty()
            || self.is_join()
            || matches!(&*self.kind, "Unique" | "Group" | "Aggregate" | "SetOp")
    }

    /// For a Gather: what the planner has divided its input's rows by.
    fn parallel_divisor(&self) -> Option<f64> {
        (self.workers > 0.0).then(|| self.workers + (1.0 - 0.3 * self.workers).max(0.0))
    }

    fn table<'a>(&self, catalog: &'a Catalog) -> Option<&'a Relation> {
        catalog.relations.named(&self.relation).find(|it| catalog.schema_of(*it) == self.schema)
    }

    /// As EXPLAIN's text format has it.
    fn title(&self) -> String {
        let parallel = if self.is_parallel { "Parallel " } else { "" };
        match (&*self.kind, &*self.strategy, &*self.join_type) {
            ("Aggregate", "Hashed", _) => "HashAggregate".to_owned(),
            ("Aggregate", "Sorted", _) => "GroupAggregate".to_owned(),
            (kind, _, "" | "Inner") => format!("{parallel}{kind}"),
            (kind, _, side) => format!("{parallel}{} {side} Join", kind.trim_end_matches(" Join")),
        }
    }
}
