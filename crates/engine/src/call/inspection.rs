//! A database as the agents of a config would find it, though that config need not be in force.

use std::sync::Arc;

use pgleash_gate::Gate;
use pgleash_policy::Config;
use pgleash_upstream::Database;

use super::Reader;
use crate::agent::Agent;
use crate::directory::{no_such_database, unknown_agent};
use crate::standpoint::open_aside;
use crate::{Barred, Failure};

/// It judges each statement about once.
const SMALL_CACHE_BYTES: u64 = 1 << 20;

/// Its readers share one catalog, on connections that no engine has.
pub struct Inspection {
    gate: Arc<Gate>,
    database: Arc<Database>,
}

impl Inspection {
    /// The fault of one agent's login is left for [`Self::reader`] to find.
    pub async fn open(config: &Config, database: &str, agents: &[&str]) -> Result<Self, Barred> {
        let declared = config.database(database).ok_or_else(|| no_such_database(database))?;
        let logins = agents.iter().filter_map(|agent| config.agent(agent)?.login.as_ref());
        let database = open_aside(database, &declared, logins).await?;
        database.current_catalog().await.map_err(Failure::from)?;
        Ok(Self { gate: Arc::new(Gate::new(SMALL_CACHE_BYTES)), database })
    }

    pub async fn reader(&self, config: &Config, agent: &str) -> Result<Reader, Barred> {
        let (declared, policy) = Agent::declaration(config, agent).ok_or_else(unknown_agent)?;
        let agent = Agent::new(0, declared, policy).for_tools().clone();
        let role = self.database.role(agent.login.as_ref());
        let (gate, database) = (self.gate.clone(), self.database.clone());
        Ok(Reader { profile: role.profile().await?, gate, agent, database, role })
    }

    /// Closes the connections of earlier readers, of which each tenant's would keep one.
    pub fn hang_up(&self) {
        self.database.hang_up();
    }
}
