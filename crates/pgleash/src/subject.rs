//! The agent and the database that a command is about, which need no naming where there is one.

use anyhow::{Context, bail};
use pgleash_engine::{ActError, Visitor};
use pgleash_policy::Config;

#[derive(clap::Args)]
#[group(skip)]
pub struct Subject {
    /// Whose policy holds; needed if the config has several agents
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Needed if the agent has several databases
    #[arg(long, value_name = "NAME")]
    pub database: Option<String>,
    /// For an agent that has no tenant of its own
    #[arg(long, value_name = "NAME")]
    pub tenant: Option<String>,
}

impl Subject {
    pub fn visitor(&self, config: &Config) -> anyhow::Result<Visitor> {
        let declared = || choose("agent", self.agent.as_ref(), config.agents.keys());
        let agent = self.agent.as_deref().map_or_else(declared, Ok)?;
        let (visitor, policy) = match Visitor::of_agent(config, agent, self.tenant.as_deref()) {
            Err(unknown @ ActError::Unknown(_)) => return declared().and(Err(unknown.into())),
            found => found?,
        };
        let unlisted = self.database.as_ref().filter(|_| config.fallback_database.is_some());
        let served = config
            .databases
            .keys()
            .chain(config.lakes.keys())
            .chain(unlisted)
            .filter(|_| policy.any_database);
        let database =
            choose("database", self.database.as_ref(), policy.databases.iter().chain(served))?
                .to_owned();
        Ok(Visitor { database, ..visitor })
    }
}

/// `what` is the name of the option.
pub fn choose<'a>(
    what: &str,
    given: Option<&String>,
    all: impl Iterator<Item = &'a String>,
) -> anyhow::Result<&'a str> {
    let all: Vec<&str> = all.map(String::as_str).collect();
    match (given, all.as_slice()) {
        (None, [only]) => Ok(only),
        (None, _) => bail!("give --{what}, one of: {}", all.join(", ")),
        (Some(given), _) => {
            let found = all.iter().find(|name| *name == given).copied();
            found.with_context(|| format!("--{what} {given} is not one of: {}", all.join(", ")))
        }
    }
}
