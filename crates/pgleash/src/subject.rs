//! The agent and the database that a command is about, which need no naming where there is one.

use anyhow::{Context, anyhow, bail};
use pgleash_engine::{Pass, Registrar, Visitor};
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
        let (agent, own_tenant, stored_policy) = self.agent(config)?;
        let policy = stored_policy.as_ref().or(config.agent(&agent).map(|it| &it.policy));
        let policy = policy
            .and_then(|name| config.policies.get(name))
            .context("the config lacks this agent's policy")?;
        let unlisted = self.database.as_ref().filter(|_| config.fallback_database.is_some());
        let served = config.databases.keys().chain(unlisted).filter(|_| policy.any_database);
        let database =
            choose("database", self.database.as_ref(), policy.databases.iter().chain(served))?
                .to_owned();
        match (&own_tenant, &self.tenant) {
            (Some(own), Some(given)) if own != given => {
                bail!("the agent {agent} belongs to the tenant {own:?}")
            }
            (_, Some(given)) => {
                config.check_tenant(policy, Some(given)).map_err(|why| anyhow!(why))?
            }
            _ => {}
        }
        let pass = Pass {
            policy: stored_policy,
            tenant: own_tenant.or(self.tenant.clone()),
            ..Pass::default()
        };
        Ok(Visitor { agent, database, pass: Some(pass.into()), ..Visitor::default() })
    }

    /// Its name, its tenant, and its policy if it is in the state store.
    fn agent(&self, config: &Config) -> anyhow::Result<(String, Option<String>, Option<String>)> {
        let has_store = config.state_dir.join(pgleash_ledger::store::FILE).exists();
        if let Some(name) =
            self.agent.as_ref().filter(|name| has_store && !config.agents.contains_key(*name))
            && let Some(it) = Registrar::open(config)?
                .list()?
                .into_iter()
                .find(|it| it.name == *name && it.policy.is_some())
        {
            return Ok((it.name, it.tenant, it.policy));
        }
        let unlisted = self.agent.as_ref().filter(|_| config.fallback_agent.is_some());
        let name = choose("agent", self.agent.as_ref(), config.agents.keys().chain(unlisted))?;
        Ok((name.to_owned(), config.agent(name).and_then(|it| it.tenant.clone()), None))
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
