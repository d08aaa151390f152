//! How much of its table a scan would read. A plan gives only the rows that are left after the
//! filter, so the rest is worked out from the scan's cost.

use super::demand::Demand;
use super::sizes::Size;
use super::{Node, Plan};
use crate::catalog::Relation;

const PAGE_BYTES: f64 = 8192.0;
/// For a B-tree on one or two integers.
const INDEX_ENTRIES_PER_PAGE: f64 = 367.0;
/// Statistics list no value this rare, so its estimate is an average, and it may not be there at all.
const NEEDLE: f64 = 0.001;

pub(super) struct Scan<'a> {
    pub plan: &'a Plan,
    pub node: &'a Node,
    pub table: &'a Relation,
    pub size: Size,
    pub is_worst: bool,
}

impl Scan<'_> {
    /// As a part of the table, which a loop can take past 1.
    pub fn reads(&self, demand: Demand) -> f64 {
        let node = self.node;
        let kept = node.rows * if node.is_parallel { demand.divisor } else { 1.0 } / self.rows();
        let pages = self.size.bytes / PAGE_BYTES;
        let whole = match &*node.kind {
            "Seq Scan" => 1.0,
            "Sample Scan" if node.sampling == "bernoulli" => 1.0,
            "Sample Scan" => {
                node.total_cost / (pages * self.random_page_cost() + self.rows() * self.row_cost())
            }
            "Index Scan" => self.through_index(node, kept, self.heap_cost(pages)),
            "Index Only Scan" => self.through_index(node, kept, self.heap_cost(0.0)),
            "Bitmap Heap Scan" => node.inputs().map(|bitmap| self.in_bitmap(bitmap)).sum(),
            "Tid Range Scan" => node.total_cost / self.heap_cost(pages),
            _ => kept,
        };
        let whole = whole.max(kept).min(1.0);
        // A LIMIT ends the scan early only if the rows are there.
        let is_search = kept <= whole * NEEDLE
            && !node.filter.is_empty()
            && node.index_order.is_empty()
            && (node.filter.contains(" ~") || !self.leads_an_index(&node.filter));
        whole * demand.runs * if is_search { 1.0 } else { demand.share }
    }

    fn through_index(&self, node: &Node, kept: f64, heap_cost: f64) -> f64 {
        let is_whole =
            node.index_condition.is_empty() && !self.table.indexes.iter().any(|it| it.is_partial);
        let likely = if is_whole {
            1.0
        } else if !node.index_condition.is_empty() && !self.leads_an_index(&node.index_condition) {
            // The whole index may have to be read.
            node.total_cost / self.index_cost()
        } else if node.filter.is_empty() {
            kept
        } else {
            node.total_cost / (self.index_cost() + heap_cost)
        };
        likely * if self.is_worst { self.widest(&node.index_condition) } else { 1.0 }
    }

    fn in_bitmap(&self, bitmap: &Node) -> f64 {
        let rows = bitmap.rows / self.rows();
        match &*bitmap.kind {
            "Bitmap Index Scan" if !bitmap.index_condition.is_empty() => {
                self.through_index(bitmap, rows, 0.0).max(rows)
            }
            _ => bitmap.inputs().map(|part| self.in_bitmap(part)).fold(rows, f64::max),
        }
    }

    /// Whether it names the first column of an index.
    fn leads_an_index(&self, condition: &str) -> bool {
        let is_named = |column: &str| {
            let mut rests = condition.split('.').skip(1).map(|rest| rest.trim_start_matches('"'));
            rests.any(|rest| {
                rest.strip_prefix(column).is_some_and(|rest| rest.starts_with([' ', ')', '"', ',']))
            })
        };
        let mut leaders = self.table.indexes.iter().filter_map(|index| index.columns.first());
        leaders.any(|number| self.table.column_name(*number).is_none_or(is_named))
    }

    /// How many times its estimate a range can be that ends at a subquery's value or at another
    /// table's column. The planner guesses a third for one bound, and a two-hundredth for two.
    fn widest(&self, condition: &str) -> f64 {
        let code = condition.split('\'').step_by(2).collect::<String>();
        let own = [format!("{}.", self.node.alias), format!("\"{}\".", self.node.alias)];
        let is_unknown = |word: &str| {
            word.starts_with('$')
                || word.contains('.')
                    && !word.starts_with(char::is_numeric)
                    && !own.iter().any(|it| word.starts_with(it))
        };
        let is_bound =
            |test: &&str| [" < ", " <= ", " > ", " >= "].iter().any(|it| test.contains(it));
        let bounds: Vec<_> = code.split(" AND ").filter(is_bound).collect();
        match bounds[..] {
            _ if !bounds.iter().any(|test| test.split([' ', '(', ')']).any(is_unknown)) => 1.0,
            [_] => 3.0,
            _ => 200.0,
        }
    }

    fn rows(&self) -> f64 {
        self.size.rows.max(1.0)
    }

    /// Of reading all of a typical index; so too the next, of the table.
    fn index_cost(&self) -> f64 {
        let entry = self.plan.setting("cpu_index_tuple_cost", 0.005)
            + self.plan.setting("cpu_operator_cost", 0.0025);
        self.rows() * (entry + self.random_page_cost() / INDEX_ENTRIES_PER_PAGE)
    }

    fn heap_cost(&self, pages: f64) -> f64 {
        pages * self.plan.setting("seq_page_cost", 1.0) + self.rows() * self.row_cost()
    }

    fn row_cost(&self) -> f64 {
        self.plan.setting("cpu_tuple_cost", 0.01)
    }

    fn random_page_cost(&self) -> f64 {
        self.plan.setting("random_page_cost", 4.0)
    }
}
