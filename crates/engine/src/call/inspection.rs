//! A database as the agents of a config would find it, though that config need not be in force.

use std::sync::Arc;

use pgleash_gate::Gate;
use pgleash_policy::Config;
use pgleash_upstream::Database;

use super::Reader;
use crate::agent::Agent;
use crate::directory::no_such_database;
use crate::principal::Principal;
use crate::standpoint::{SMALL_CACHE_BYTES, open_aside};
use crate::{Barred, Failure};

/// Its readers share one catalog, on connections that no engine has.
pub struct Inspection {
    gate: Arc<Gate>,
    database: Arc<Database>,
    /// Agents may have logins of their own.
    has_roles: bool,
}

impl Inspection {
    /// The fault of one agent's login is left for [`Self::reader`] to find.
    pub async fn open(config: &Config, database: &str, agents: &[&str]) -> Result<Self, Barred> {
        // Tenants' databases are alike, so the first agent's stands for all.
        let tenant = agents.first().and_then(|agent| config.agent(agent)?.tenant.as_deref());
        let site = config.site_name(database, tenant);
        let declared = config.site(&site).ok_or_else(|| no_such_database(database))?;
        let has_roles = declared.tenant.is_none();
        let login = |agent: &&str| {
            let (declared, policy) = Principal::declared(config, agent).declaration(config).ok()?;
            declared.login.as_ref().or(policy.login.as_ref()).filter(|_| has_roles)
        };
        let database = open_aside(&site, &declared, agents.iter().filter_map(login)).await?;
        database.current_catalog().await.map_err(Failure::from)?;
        Ok(Self { gate: Arc::new(Gate::new(SMALL_CACHE_BYTES)), database, has_roles })
    }

    pub async fn reader(&self, config: &Config, agent: &str) -> Result<Reader, Barred> {
        let who = Principal::declared(config, agent);
        let agent = Agent::new(0, &who, who.declaration(config)?).for_tools().clone();
        let role = self.database.role(agent.login.as_ref().filter(|_| self.has_roles));
        let (gate, database) = (self.gate.clone(), self.database.clone());
        Ok(Reader { profile: role.profile().await?, gate, agent, database, role })
    }

    /// Closes the connections of earlier readers, of which each tenant's would keep one.
    pub fn hang_up(&self) {
        self.database.hang_up();
    }
}
