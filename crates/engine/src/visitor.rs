//! Who is at a door.

use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use pgleash_ledger::Record;
use pgleash_ledger::store::Store;
use pgleash_policy::{Config, Issuer, Policy, Secret};

use crate::{ActError, Registrar};

#[derive(Clone, Debug, Default)]
pub struct Visitor {
    pub agent: String,
    pub database: String,
    pub door: &'static str,
    /// The tool that it calls, at a door that has them.
    pub tool: Option<String>,
    /// `None` on a Unix socket.
    pub peer: Option<SocketAddr>,
    pub local: Option<SocketAddr>,
    /// Of the process at the other end of a Unix socket.
    pub pid: Option<i32>,
    /// The protocol and cipher.
    pub tls: Option<String>,
    /// It runs as the proxy's own system user, and asks for the console over the Unix socket.
    pub is_owner: bool,
    /// What logs it in upstream, in place of the agent's configured password.
    pub password: Option<Secret>,
    /// `None` if it has shown a credential from the config.
    pub pass: Option<Arc<Pass>>,
}

/// What a credential from the state store or an issuer says of its holder.
#[derive(Clone, Debug, Default)]
pub struct Pass {
    /// `None` if the config declares the agent.
    pub policy: Option<String>,
    pub tenant: Option<String>,
    pub label: Option<String>,
    /// Its user name in the state store.
    pub credential: Option<String>,
    /// Tells that credential from a later one of the same name.
    pub token_sha256: Option<[u8; 32]>,
    pub expires: Option<Timestamp>,
    /// As it was declared when it vouched.
    pub issuer: Option<Arc<Issuer>>,
}

impl Visitor {
    /// A caller of tools, for questions about what it could do.
    pub fn of_tools(agent: &str, database: &str) -> Self {
        Self {
            agent: agent.into(),
            database: database.into(),
            tool: Some(String::new()),
            ..Self::default()
        }
    }

    /// An agent of the config or the state store, as an operator asks about it, and its policy.
    /// It has no database yet. This blocks.
    pub fn of_agent(
        config: &Config,
        agent: &str,
        tenant: Option<&str>,
    ) -> Result<(Self, Arc<Policy>), ActError> {
        let has_store = !config.agents.contains_key(agent) && Store::exists(config);
        let stored = if has_store { Registrar::open(config)?.list()? } else { Vec::new() };
        let (own_tenant, stored_policy) = match stored
            .into_iter()
            .find(|it| it.name == agent && it.policy.is_some())
        {
            Some(it) => (it.tenant, it.policy),
            None => (
                config.agent(agent).ok_or_else(|| ActError::Unknown(agent.into()))?.tenant.clone(),
                None,
            ),
        };
        let policy = stored_policy.as_ref().or(config.agent(agent).map(|it| &it.policy));
        let policy = policy.and_then(|name| config.policies.get(name));
        let policy = policy
            .ok_or_else(|| ActError::Invalid("the config lacks this agent's policy".into()))?;
        match (&own_tenant, tenant) {
            (Some(own), Some(given)) if own != given => {
                return Err(ActError::Invalid(format!(
                    "the agent {agent} belongs to the tenant {own:?}"
                )));
            }
            (_, Some(given)) => {
                config.check_tenant(policy, Some(given)).map_err(ActError::Invalid)?
            }
            _ => {}
        }
        let pass = Pass {
            policy: stored_policy,
            tenant: own_tenant.or(tenant.map(str::to_owned)),
            ..Pass::default()
        };
        Ok((
            Self { agent: agent.into(), pass: Some(pass.into()), ..Self::default() },
            policy.clone(),
        ))
    }

    /// The fields that all of its records share.
    pub(crate) fn record<'a>(&'a self, peer: Option<&'a str>) -> Record<'a> {
        let said = |field: fn(&Pass) -> &Option<String>| field(self.pass.as_deref()?).as_deref();
        Record {
            tenant: said(|pass| &pass.tenant),
            credential: said(|pass| &pass.credential),
            label: said(|pass| &pass.label),
            policy: said(|pass| &pass.policy),
            agent: &self.agent,
            database: &self.database,
            door: self.door,
            tool: self.tool.as_deref(),
            client: peer,
            ..Record::default()
        }
    }
}
