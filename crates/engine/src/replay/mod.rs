//! Judges recorded traffic under another config, as if it were enforced. Nothing is run.

mod call;
mod findings;
mod pace;

use std::time::Duration;

use foldhash::HashMap;
use pgleash_gate::{Approved, Gate, Kind};
use pgleash_ledger::Entry;
use pgleash_policy::Config;
use pgleash_upstream::UpstreamError;

use crate::forecast::{Toll, counts_as_query};
use crate::{Barred, Failure, Pass, Standpoint, Standpoints, Visitor};
pub use findings::{Effect, Finding, Findings};
use pace::Pace;

const VERDICT_CACHE_BYTES: u64 = 64 * 1024 * 1024;
/// These hold under any policy, and the record lacks what they were about.
const UNCHANGING: [&str; 3] = ["function_call", "encoding", "size"];
/// These have to do with the moment, not with the statement.
const CIRCUMSTANTIAL: &[&str] = &[
    "budget",
    "revoked",
    "expired",
    "audit",
    "pool_size",
    "prepare",
    "gate",
    "cancel",
    "arguments",
    "paused",
    "disabled",
];
const RATES: [&str; 3] = ["queries_per_minute", "mcp.queries_per_minute", "audit_bytes_per_minute"];

pub struct Replay {
    config: Config,
    gate: Gate,
    source: Standpoints,
    /// By name, tenant and, where the config does not declare it, policy.
    agents: HashMap<(String, Option<String>, Option<String>), Recorded>,
    findings: Findings,
}

/// An agent that the log tells of.
#[derive(Default)]
struct Recorded {
    /// By database, and whether it calls tools there.
    standpoints: HashMap<(String, bool), Result<Standpoint, Barred>>,
    pace: Option<Pace>,
}

impl Replay {
    pub fn new(config: Config) -> Self {
        let gate = Gate::new(VERDICT_CACHE_BYTES);
        let (source, agents, findings) = Default::default();
        Self { config, gate, source, agents, findings }
    }

    /// Takes the records oldest first. The first in a database reads its catalog.
    pub async fn take(&mut self, entry: &Entry) {
        let rule = entry.rule.as_deref().unwrap_or_default();
        let is_unchanging = UNCHANGING.contains(&rule);
        let is_call = entry.tool.is_some() && rule != "max_connections";
        let is_statement =
            entry.event == "statement" && (is_unchanging || is_call || !entry.sql.is_empty());
        // What becomes of a write depends on the rows of its time.
        let is_verb = entry.tool.as_deref().and_then(pgleash_gate::Verb::named).is_some();
        // A lake's SQL is not for the gate.
        let is_lake = self.config.lakes.contains_key(&entry.database);
        if !is_statement || is_verb || is_lake || entry.outcome == "started" {
            return;
        }
        let Self { config, gate, source, agents, findings } = self;
        let Recorded { standpoints, pace } = agents
            .entry((entry.agent.clone(), entry.tenant.clone(), entry.policy.clone()))
            .or_default();
        let key = (entry.database.clone(), is_call);
        if !standpoints.contains_key(&key) {
            let standpoint = Box::pin(source.take(config, &visitor(config, entry, is_call))).await;
            standpoints.insert(key.clone(), standpoint);
        }
        findings.count(entry);
        match standpoints.get_mut(&key) {
            None => {}
            Some(Err(Barred::Refused(failure))) => findings.stop(entry, failure, weight(entry)),
            Some(Err(Barred::Unreachable(UpstreamError::Superuser(role)))) => {
                findings.stop(entry, &Failure::superuser(role), weight(entry))
            }
            Some(Err(Barred::Unreachable(error))) => findings.skip(entry, error),
            Some(Ok(_)) if is_unchanging => findings.keep(entry),
            Some(Ok(standpoint)) => {
                let pace = pace.get_or_insert_with(|| Pace::new(standpoint.policy(), entry));
                judge(entry, config, gate, standpoint, pace, findings);
            }
        }
    }

    pub fn findings(self) -> Findings {
        self.findings
    }
}

/// What `config` declares of an agent comes before what its credential said.
fn visitor(config: &Config, entry: &Entry, is_call: bool) -> Visitor {
    let declared = config.agents.get(&entry.agent);
    let policy = entry.policy.clone().filter(|_| declared.is_none());
    let tenant = entry.tenant.clone().filter(|_| declared.is_none_or(|it| it.tenant.is_none()));
    let visitor = Visitor::of_tools(&entry.agent, &entry.database);
    Visitor {
        tool: visitor.tool.filter(|_| is_call),
        pass: Some(Pass { policy, tenant, ..Pass::default() }.into()),
        ..visitor
    }
}

/// How many statements a line stands for.
fn weight(entry: &Entry) -> u64 {
    entry.count.unwrap_or(1)
}

fn judge(
    entry: &Entry,
    config: &Config,
    gate: &Gate,
    standpoint: &mut Standpoint,
    pace: &mut Pace,
    findings: &mut Findings,
) {
    let sql = entry.sql.as_str().into();
    let verdict = standpoint.judge(gate, &sql, entry.search_path.as_deref(), &entry.types);
    let first = verdict.as_ref().ok().and_then(|verdict| verdict.first());
    // A portal is charged once, however many fetches it takes.
    let is_resumed = entry.so_far.rows > 0 && first.map(Approved::kind) == Some(&Kind::Read);
    let is_query = counts_as_query(first) && !is_resumed;
    let admitted =
        pace.admit(entry, is_query, |failure, count| findings.stop(entry, failure, count));
    // The lines of a flood keep only the start of a long text.
    if admitted == 0 || entry.outcome == "refused" && entry.sql.ends_with('…') {
        return;
    }
    let policy = standpoint.policy();
    let failure = call::lacks_tool(entry, config, policy).or_else(|| match verdict {
        _ if entry.sql.is_empty() => None,
        Ok(verdict) => {
            call::overrun(entry, policy, &verdict).or_else(|| toll(entry).overrun(policy, &verdict))
        }
        Err(refusal) => Some(Failure::from(refusal)),
    });
    match failure {
        Some(failure) if entry.code.as_ref().is_some_and(|code| failure.echoes(code)) => {}
        Some(failure) => findings.stop(entry, &failure, admitted),
        None if was_stopped(entry) => findings.pass(entry, admitted),
        None => {}
    }
}

fn toll(entry: &Entry) -> Toll {
    // A result that was cut had at least one more row.
    let was_cut = entry.outcome == "limit" && entry.rule.as_deref() == Some("max_rows");
    Toll {
        rows: entry.rows.saturating_add(was_cut.into()),
        bytes: entry.bytes,
        elapsed: Duration::try_from_secs_f64(entry.ms / 1000.0).unwrap_or_default(),
        so_far: entry.so_far,
    }
}

/// Of a statement that really was cut or cancelled, the record does not say how it would have ended.
fn was_stopped(entry: &Entry) -> bool {
    let by_policy = entry.rule.as_deref().is_some_and(|rule| match entry.sql.is_empty() {
        // No other refusal of a call without SQL has been judged anew.
        true => RATES.contains(&rule),
        false => !CIRCUMSTANTIAL.contains(&rule),
    });
    by_policy && (entry.would.is_some() || entry.outcome == "refused")
}
