//! Whom a visitor acts as under a config, and where that leads it.

use std::sync::{Arc, LazyLock};

use pgleash_policy::{Agent, Config, Policy, Scope};

use crate::directory::no_such_database;
use crate::{Failure, Visitor};

/// Those who share rates, connections and a budget: an agent, for one tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Principal {
    pub agent: String,
    pub tenant: Option<String>,
    /// `None` if the config declares the agent.
    policy: Option<String>,
}

impl Principal {
    /// An agent of the config with its own credential.
    pub fn declared(config: &Config, agent: &str) -> Self {
        let tenant = config.agent(agent).and_then(|it| it.tenant.clone());
        Self { agent: agent.to_owned(), tenant, policy: None }
    }

    pub fn of(config: &Config, visitor: &Visitor) -> Result<Self, Failure> {
        let declared = Self::declared(config, &visitor.agent);
        let Some(pass) = &visitor.pass else { return Ok(declared) };
        let is_outdated =
            pass.issuer.as_ref().is_some_and(|it| config.issuers.get(&it.name) != Some(it));
        let is_misplaced =
            declared.tenant.is_some() && pass.tenant.is_some() && declared.tenant != pass.tenant;
        if is_outdated || is_misplaced {
            return Err(superseded());
        }
        Ok(Self {
            tenant: pass.tenant.clone().or(declared.tenant),
            policy: pass.policy.clone(),
            ..declared
        })
    }

    pub fn declaration<'a>(
        &self,
        config: &'a Config,
    ) -> Result<(&'a Agent, &'a Arc<Policy>), Failure> {
        static UNDECLARED: LazyLock<Agent> = LazyLock::new(Agent::default);
        let declared = match &self.policy {
            None => config.agent(&self.agent).ok_or_else(unknown_agent)?,
            // The config has given the name to another since.
            Some(_) if config.agents.contains_key(&self.agent) => return Err(superseded()),
            Some(_) => &UNDECLARED,
        };
        let policy = config.policies.get(self.policy.as_ref().unwrap_or(&declared.policy));
        Ok((declared, policy.ok_or_else(unknown_agent)?))
    }

    /// The site that the visitor's database means for this principal, if it may go there.
    pub fn reach(&self, config: &Config, visitor: &Visitor) -> Result<String, Failure> {
        let ((_, policy), database) = (self.declaration(config)?, &visitor.database);
        if !policy.sql && visitor.tool.is_none() {
            return Err(Failure::no_sql());
        }
        if !policy.admits(database) || config.tenant_site(database).is_some() {
            // The same answer whether it is missing or forbidden, so that names cannot be probed.
            let message = format!("this agent has no database \"{database}\"");
            return Err(Failure::refusal("42501", "databases", message)
                .hint(format!("It may use: {}.", policy.databases.join(", "))));
        }
        if config.lakes.contains_key(database) {
            self.scope(policy)?;
            return visitor
                .tool
                .as_ref()
                .map(|_| database.clone())
                .ok_or_else(Failure::lake_has_no_sql);
        }
        let refuse = |message: &str| Failure::refusal("42501", "tenant", message);
        match (config.tenancy(database), &self.tenant) {
            (Some(tenancy), Some(tenant)) => tenancy.check(tenant).map_err(refuse)?,
            (tenancy, None) if tenancy.is_some() || policy.sets_tenant() => {
                return Err(refuse(
                    "this database is read for one tenant, and this credential names none",
                )
                .hint("The operator gives one with the agent's `tenant`, or with --tenant."));
            }
            (None, Some(_)) => config.check_tenant(policy, None).map_err(|why| refuse(&why))?,
            (_, None) => {}
        }
        let site = config.site_name(database, self.tenant.as_deref());
        config.has_site(&site).then_some(site).ok_or_else(|| no_such_database(database))
    }

    /// What it may read of a lake.
    pub fn scope(&self, policy: &Policy) -> Result<Scope, Failure> {
        let scope = Scope::of(policy, self.tenant.as_deref());
        scope.map_err(|why| Failure::refusal("42501", "tenant", why))
    }

    /// Whether the config itself has it.
    pub fn is_declared(&self, config: &Config) -> bool {
        self.policy.is_none()
            && config.agents.get(&self.agent).is_some_and(|it| it.tenant == self.tenant)
    }
}

pub(crate) fn unknown_agent() -> Failure {
    Failure::refusal("28000", "agent", "this agent is not known")
}

pub(crate) fn superseded() -> Failure {
    Failure::refusal("28000", "reload", "the config has changed what this credential stands for")
        .hint("Connect again.")
}
