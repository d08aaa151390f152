//! Holds a config's vetted queries and semantic models against the live databases.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use futures_util::future::join_all;
use pgleash_engine::{Inspection, Visitor, policy_for_tools};
use pgleash_policy::Config;
use tokio::time::{Instant, timeout, timeout_at};

use crate::source::Source;
use crate::{LakeEngine, lake, metrics, vetted};

/// A start or a reload waits no longer for all databases together.
const PATIENCE: Duration = Duration::from_secs(30);
/// Of one database. Each has a connection.
const AGENTS_AT_ONCE: usize = 4;

/// Each starts with the key that it is about.
#[derive(Debug, Default)]
pub struct Findings {
    /// With any of these the config must not be put in force.
    pub faults: Vec<String>,
    /// What the database does not support as it is now. Only the tool in question will fail.
    pub misfits: Vec<String>,
    pub warnings: Vec<String>,
}

impl Findings {
    pub(crate) fn warning(text: String) -> Self {
        Self { warnings: vec![text], ..Self::default() }
    }

    fn absorb(&mut self, other: Self) {
        self.faults.extend(other.faults);
        self.misfits.extend(other.misfits);
        self.warnings.extend(other.warnings);
    }
}

/// The config need not be in force. A database that is down or slow gives only a warning.
/// Lakes get so much patience: a first look at a large one takes long.
pub async fn check(config: &Config, (lakes, patience): (LakeEngine, Duration)) -> Findings {
    let (mut findings, deadline) = (Findings::default(), Instant::now() + PATIENCE);
    metrics::check_text(config, &mut findings);
    let mut checks = Vec::new();
    for (database, declared) in &config.databases {
        if !declared.queries.is_empty() || metrics::is_declared(config, database) {
            checks.push(check_database(config, database, deadline));
        }
    }
    let look = async |name: &String| {
        let late =
            |_| Findings::warning(format!("databases.{name}: was not checked within {patience:?}"));
        timeout(patience, lake::check(&lakes, config, name)).await.unwrap_or_else(late)
    };
    let (databases, lakes) =
        tokio::join!(join_all(checks), join_all(config.lakes.keys().map(look)));
    databases.into_iter().chain(lakes).for_each(|found| findings.absorb(found));
    for list in [&mut findings.faults, &mut findings.misfits, &mut findings.warnings] {
        let mut seen = BTreeSet::new();
        list.retain(|finding| seen.insert(finding.clone()));
    }
    findings
}

async fn check_database(config: &Config, database: &str, deadline: Instant) -> Findings {
    let late = || {
        let text = format!("databases.{database}: not all tools were checked within {PATIENCE:?}");
        Findings::warning(text)
    };
    let (mut findings, agents) = (Findings::default(), representatives(config, database));
    if agents.is_empty() {
        let is_in_use = !config.issuers.is_empty()
            || config.policies.values().any(|it| it.admits(database) && config.needs_tenant(it));
        let text = format!(
            "databases.{database}: its tools were not checked, since no agent of the config can use it"
        );
        return if is_in_use { Findings::warning(text) } else { findings };
    }
    let inspection = match timeout_at(deadline, Inspection::open(config, database, &agents)).await {
        Ok(Ok(inspection)) => inspection,
        Ok(Err(error)) => {
            let text = format!("databases.{database}: its tools were not checked: {error}");
            return Findings::warning(text);
        }
        Err(_) => return late(),
    };
    for batch in agents.chunks(AGENTS_AT_ONCE) {
        if Instant::now() >= deadline {
            findings.absorb(late());
            break;
        }
        let mut checks = Vec::new();
        for agent in batch {
            checks.push(timeout_at(deadline, check_agent(config, database, &inspection, agent)));
        }
        for found in join_all(checks).await {
            findings.absorb(found.unwrap_or_else(|_| late()));
        }
        inspection.hang_up();
    }
    findings
}

async fn check_agent(
    config: &Config,
    database: &str,
    inspection: &Inspection,
    agent: &str,
) -> Findings {
    let reader = match inspection.reader(config, agent).await {
        Ok(reader) => reader,
        Err(error) => {
            let text = format!("agents.{agent}: its tools in {database} were not checked: {error}");
            return Findings::warning(text);
        }
    };
    let mut findings = Findings::default();
    metrics::check(config, database, &Source::Postgres(reader.clone()), &mut findings).await;
    // The model's text has been checked by itself.
    findings.misfits.append(&mut findings.faults);
    vetted::check(config, database, &reader, &mut findings).await;
    findings
}

/// One agent of each kind: there may be a thousand tenants, which differ only in values. Policies
/// take turns, so that each is checked before time runs out.
fn representatives<'a>(config: &'a Config, database: &str) -> Vec<&'a str> {
    let (mut seen, mut counts, mut turns) = (HashSet::new(), HashMap::new(), Vec::new());
    for (name, agent) in &config.agents {
        let settings = (agent.settings.get("search_path"), agent.settings.is_empty());
        if policy_for_tools(config, &Visitor::of_tools(name, database)).is_ok()
            && seen.insert((&agent.policy, &agent.login, settings))
        {
            let turn = counts.entry(&agent.policy).and_modify(|count| *count += 1).or_insert(0);
            turns.push((*turn, &**name));
        }
    }
    turns.sort_unstable();
    turns.into_iter().map(|(_, name)| name).collect()
}

/// A warning for each name in a policy's `queries` that none of its databases has.
pub fn unmatched_queries(config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    for policy in config.policies.values() {
        let databases = || config.databases.iter().filter(|(name, _)| policy.admits(name));
        let exists = |name: &String| databases().any(|(_, it)| it.queries.contains_key(name));
        warnings.extend(policy.queries.iter().flatten().filter(|name| !exists(name)).map(|name| {
            format!("policies.{}.queries: {name} is no query of its databases, unless a review names one so", policy.name)
        }));
    }
    warnings
}
