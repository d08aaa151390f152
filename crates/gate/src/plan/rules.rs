//! What a plan may not do to a large table, and how an agent is told.

use foldhash::HashMap;
use pg_query::protobuf::Token;
use pgleash_policy::ByteSize;

use super::demand::{self, Outlook, Visit};
use super::scan::Scan;
use super::sizes::Size;
use super::{Node, Plan, Scales};
use crate::Refusal;
use crate::catalog::{Oid, Relation};
use crate::tokens::Tokens;
use crate::vet::Reached;

const MOST: f64 = 0.5;
/// A nested loop may compare so many pairs for each row of the large table, within these bounds.
const PAIRS_PER_ROW: f64 = 10.0;
const PAIRS: (f64, f64) = (1e6, 1e8);
/// A hash table that spills to disk may take this part of `large_table`.
const SPILL: f64 = 0.25;
/// What a row takes in a hash table beside its values.
const HASH_ROW_BYTES: f64 = 40.0;
const MOST_COLUMNS_HINTED: usize = 12;

/// A large table that the query reaches, and the scans of it and its partitions.
struct Load<'a> {
    reached: Reached,
    size: Size,
    /// Each one's place among the visits, its table, and the bytes that it reads.
    scans: Vec<(usize, &'a Relation, f64)>,
}

struct Judge<'a> {
    plan: &'a Plan,
    scales: Scales<'a>,
    visits: Vec<Visit<'a>>,
    loads: Vec<Load<'a>>,
}

impl Plan {
    /// `rows_wanted` is for a cursor, whose plan has no LIMIT.
    pub fn judge(&self, scales: Scales, rows_wanted: Option<u64>) -> Result<(), Refusal> {
        let share =
            rows_wanted.map_or(1.0, |rows| (rows as f64 / self.root.rows.max(1.0)).min(1.0));
        let judge = Judge::new(self, &self.root, share, false, scales);
        for load in &judge.loads {
            judge.check_scans(load)?;
            judge.check_joins(load)?;
        }
        judge.check_cost(share)
    }

    /// What a query that has passed is told if it then runs long, should the planner's guesses be
    /// all that keeps it from reading most of a large table. A cursor can be moved to its end.
    pub fn doubt(&self, scales: Scales) -> Option<Refusal> {
        let judge = Judge::new(self, &self.root, 1.0, true, scales);
        let load = judge.loads.iter().find(|load| load.part_read() > MOST)?;
        let (scan, table) = (judge.heaviest_scan(load).node.title(), judge.describe(load));
        let message = format!(
            "the query gets only {:?}, since its {scan} may read most of {table}",
            scales.limits.probation
        );
        let refusal = judge.refuse("plan.probation", &message, load);
        let hint = format!(
            "{} Compare with constants, not with subqueries.",
            refusal.hint.as_deref().unwrap_or_default()
        );
        Some(refusal.hint(hint))
    }

    /// A large table that the query may read most of, unless a LIMIT of its own halves its result.
    pub fn unlimited_read(&self, scales: Scales) -> Option<String> {
        fn under<'a>(node: &'a Node, kind: &str) -> Option<&'a Node> {
            node.inputs().next().filter(|_| node.kind == kind)
        }
        let own =
            under(&self.root, "Limit").filter(|_| scales.query.is_limited()).unwrap_or(&self.root);
        let own = under(own, "Subquery Scan").unwrap_or(own);
        if under(own, "Limit").is_some_and(|all| own.rows <= all.rows * MOST) {
            return None;
        }
        // The root's subqueries are not under its input.
        [own, &self.root].into_iter().find_map(|root| {
            let judge = Judge::new(self, root, 1.0, true, scales);
            judge.loads.iter().find(|load| load.part_read() > MOST).map(|load| judge.name(load))
        })
    }
}

impl Load<'_> {
    fn part_read(&self) -> f64 {
        self.scans.iter().map(|(.., bytes)| bytes).sum::<f64>() / self.size.bytes
    }
}

impl<'a> Judge<'a> {
    fn new(plan: &'a Plan, root: &'a Node, share: f64, is_worst: bool, scales: Scales<'a>) -> Self {
        let Scales { query, catalog, sizes, limits } = scales;
        let is_old = catalog.server_version() < 170_000;
        let has_open_window = is_old.then(|| has_open_window(query.text()));
        let visits = demand::follow(root, share, Outlook { is_worst, has_open_window });
        let (mut loads, mut places) = (Vec::new(), HashMap::<Oid, usize>::default());
        for reached in query.relations() {
            if let Some(size) =
                sizes.if_large(reached, limits).filter(|_| !places.contains_key(&reached.oid))
            {
                places.insert(reached.oid, loads.len());
                loads.push(Load { reached: *reached, size, scans: Vec::new() });
            }
        }
        for (at, Visit { node, demand, .. }) in visits.iter().enumerate() {
            let Some(table) = node.table(catalog) else { continue };
            let Some(size) = sizes.of(table.oid) else { continue };
            let bytes = size.bytes * Scan { plan, node, table, size, is_worst }.reads(*demand);
            for kin in catalog.family(vec![table], |it| &it.parents) {
                let load = places.get(&kin.oid).map(|place| &mut loads[*place]);
                load.into_iter().for_each(|load| load.scans.push((at, table, bytes)));
            }
        }
        Self { plan, scales, visits, loads }
    }

    /// The root, if the table is not scanned at all.
    fn heaviest_scan(&self, load: &Load) -> &Visit<'a> {
        &self.visits[load.scans.iter().max_by(|a, b| a.2.total_cmp(&b.2)).map_or(0, |(at, ..)| *at)]
    }

    fn check_scans(&self, load: &Load) -> Result<(), Refusal> {
        if load.part_read() <= MOST {
            return Ok(());
        }
        let Visit { node, demand, .. } = self.heaviest_scan(load);
        let (scan, table) = (node.title(), self.describe(load));
        let part = match load.part_read() {
            _ if self.withholds() => "most".to_owned(),
            part @ ..0.95 => format!("about {:.0}%", part * 100.0),
            _ => "all".to_owned(),
        };
        let is_unfiltered = node.filter.is_empty()
            && node.index_condition.is_empty()
            && node.inputs().next().is_none();
        let (rule, message) = match (demand.repeater, demand.join) {
            (Some(repeater), _) => {
                let by = if repeater.is_join() { repeater.title() } else { "subquery".to_owned() };
                let times = self.estimate(format!(" about {} times", rounded(demand.runs)));
                (
                    "plan.nested_loop",
                    format!("a {by} would repeat its {scan}{times}, and so read {part} of {table}"),
                )
            }
            (None, Some(join)) if is_unfiltered => (
                "plan.join",
                format!(
                    "a {} leaves {table} unfiltered, so its {scan} would read {part} of it",
                    join.title()
                ),
            ),
            _ => ("plan.scan", format!("the plan's {scan} would read {part} of {table}")),
        };
        Err(self.refuse(rule, &message, load))
    }

    fn check_joins(&self, load: &Load) -> Result<(), Refusal> {
        let usual_multiplier =
            if self.scales.catalog.server_version() < 150_000 { 1.0 } else { 2.0 };
        let memory = self.plan.setting("work_mem", f64::from(4 << 20))
            * self.plan.setting("hash_mem_multiplier", usual_multiplier);
        let most_bytes = memory.max(self.scales.limits.large_table.as_u64() as f64 * SPILL);
        let most_pairs = (load.size.rows * PAIRS_PER_ROW).clamp(PAIRS.0, PAIRS.1);
        for (at, Visit { node, demand, descendants }) in self.visits.iter().enumerate() {
            let next_scan = load.scans.get(load.scans.partition_point(|(scan, ..)| *scan <= at));
            if next_scan.is_none_or(|(scan, ..)| *scan > at + descendants) {
                continue;
            }
            let pairs = node.inputs().map(|side| side.rows).product::<f64>()
                * demand.share
                * demand.runs
                * demand.divisor;
            // Such a join stops at the first match, which a lookup in an index finds at once.
            let stops_early =
                matches!(&*node.join_type, "Semi" | "Anti") && node.join_filter.is_empty();
            let bytes = node.rows
                * (node.width + HASH_ROW_BYTES)
                * if node.is_parallel { demand.divisor } else { 1.0 };
            if node.kind == "Nested Loop" && pairs > most_pairs && !stops_early {
                let count = self.estimate(format!(", about {},", rounded(pairs)));
                let message = format!(
                    "a {} would compare too many pairs of rows{count} to join {}",
                    node.title(),
                    self.describe(load)
                );
                return Err(self.refuse("plan.nested_loop", &message, load));
            }
            if node.kind == "Hash" && bytes > most_bytes {
                let size = self.estimate(format!(" of about {}", shown(bytes)));
                let message = format!(
                    "a Hash{size} from {} would not fit in {} of memory",
                    self.describe(load),
                    shown(memory)
                );
                return Err(self.refuse("plan.hash", &message, load));
            }
        }
        Ok(())
    }

    fn check_cost(&self, share: f64) -> Result<(), Refusal> {
        let root = &self.plan.root;
        let cost = root.startup_cost + share * (root.total_cost - root.startup_cost);
        let ceiling = self.scales.limits.max_cost.filter(|most| cost > *most as f64);
        let heaviest = self.loads.iter().max_by(|a, b| a.part_read().total_cmp(&b.part_read()));
        let Some((most, load)) = ceiling.zip(heaviest) else { return Ok(()) };
        let scan = self.heaviest_scan(load).node.title();
        let cost = self.estimate(format!("{cost:.0}, which is "));
        let message = format!(
            "the plan, with its {scan} on {}, costs {cost}more than {most}",
            self.describe(load)
        );
        Err(self.refuse("plan.max_cost", &message, load))
    }

    fn refuse(&self, rule: &'static str, message: &str, load: &Load) -> Refusal {
        let (name, columns) = (self.name(load), self.indexed_columns(load).join(", "));
        let hint = match rule {
            _ if columns.is_empty() => format!(
                "No column of {name} has an index to filter on. A LIMIT helps if nothing sorts, groups or filters first."
            ),
            "plan.nested_loop" => format!(
                "Join on equal values, and narrow both sides. The indexed columns of {name} are: {columns}."
            ),
            _ => format!(
                "Filter {name} more narrowly on an indexed column, with no function or cast around it: {columns}."
            ),
        };
        Refusal::forbidden(rule, message).hint(hint)
    }

    /// Those that lead an index, as far as the relation that the agent has named shows them.
    fn indexed_columns(&self, load: &Load) -> Vec<&str> {
        let catalog = self.scales.catalog;
        let view =
            load.reached.named.and_then(|oid| catalog.relations.get(oid)).filter(|it| it.is_view());
        let partition =
            load.scans.first().and_then(|(_, table, _)| catalog.relations.get(table.oid));
        let mut columns = Vec::new();
        for table in catalog.relations.get(load.reached.oid).into_iter().chain(partition) {
            let leaders = table
                .indexes
                .iter()
                .filter(|it| !it.is_partial)
                .filter_map(|it| table.column_name(*it.columns.first()?));
            for name in
                leaders.filter(|name| view.is_none_or(|view| catalog.passes_column(view, name)))
            {
                if !columns.contains(&name) && columns.len() < MOST_COLUMNS_HINTED {
                    columns.push(name);
                }
            }
        }
        columns
    }

    /// As the agent knows it, which may be by a view.
    fn name(&self, load: &Load) -> String {
        let (catalog, Reached { oid, named, .. }) = (self.scales.catalog, load.reached);
        catalog
            .relations
            .get(named.unwrap_or(oid))
            .map(|it| catalog.name_of(it).to_string())
            .unwrap_or_default()
    }

    fn describe(&self, load: &Load) -> String {
        let rows = self.estimate(format!(", about {} rows", rounded(load.size.rows)));
        format!("{} ({}{rows})", self.name(load), shown(load.size.bytes))
    }

    /// Estimates describe all rows, also those that row-level security hides.
    fn withholds(&self) -> bool {
        self.scales.query.meets_row_security()
    }

    fn estimate(&self, text: String) -> String {
        if self.withholds() { String::new() } else { text }
    }
}

fn has_open_window(sql: &str) -> bool {
    let is_at = |tokens: &Tokens, at| {
        tokens.is(at, Token::Over)
            && tokens.is(at + 2, Token::Ascii41)
            && tokens.is(at + 1, Token::Ascii40)
    };
    Tokens::scan(sql).is_ok_and(|tokens| (0..tokens.list.len()).any(|at| is_at(&tokens, at)))
}

fn shown(bytes: f64) -> String {
    ByteSize(bytes as u64).display().si().to_string()
}

fn rounded(count: f64) -> String {
    match count {
        ..1e6 => format!("{count:.0}"),
        ..1e9 => format!("{:.1} million", count / 1e6),
        _ => format!("{:.1} billion", count / 1e9),
    }
}
