//! The agents of the config and of the state store, as an operator is shown them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pgleash_ledger::store::{Amount, Changes, Spent, StoreError};
use serde::Serialize;

use super::Registrar;

#[derive(Default, Serialize)]
pub struct AgentListing {
    pub name: String,
    /// `config`, `store`, or `other` for one that is known only by its revocation or its spending.
    pub source: &'static str,
    pub policy: Option<String>,
    pub tenant: Option<String>,
    pub revoked_at: Option<String>,
    /// Of its budget's window, if it has one, for all its tenants together.
    pub used: Option<Used>,
    /// Those of the state store that are valid.
    pub credentials: Vec<CredentialListing>,
}

#[derive(Default, Serialize)]
pub struct Used {
    pub seconds: f64,
    pub rows: i64,
    pub bytes: i64,
}

#[derive(Serialize)]
pub struct CredentialListing {
    pub user: String,
    pub tenant: Option<String>,
    pub label: Option<String>,
    pub created_at: String,
    pub expires_at: Option<String>,
}

pub(super) fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}

impl Registrar<'_> {
    pub fn spent(&self) -> Result<Vec<Spent>, StoreError> {
        self.store.spent(Timestamp::now())
    }

    pub fn list(&self) -> Result<Vec<AgentListing>, StoreError> {
        let (Changes { agents, credentials, .. }, now) =
            (self.store.changes_since(0)?, Timestamp::now());
        let mut all = BTreeMap::<String, AgentListing>::new();
        for agent in agents.into_iter().filter(|it| it.policy.is_some() || it.revoked_at.is_some())
        {
            let source = if agent.policy.is_some() { "store" } else { "other" };
            let (policy, tenant, revoked_at) =
                (agent.policy, agent.tenant, agent.revoked_at.map(time));
            all.insert(
                agent.name,
                AgentListing { source, policy, tenant, revoked_at, ..AgentListing::default() },
            );
        }
        for (name, declared) in &self.config.agents {
            let agent = all.entry(name.clone()).or_default();
            (agent.source, agent.policy, agent.tenant) =
                ("config", Some(declared.policy.clone()), declared.tenant.clone());
        }
        for it in credentials.into_iter().filter(|it| it.is_valid(now)) {
            let agent = all.entry(it.agent).or_insert_with(other);
            let (created_at, expires_at) = (time(it.created_at), it.expires_at.map(time));
            agent.credentials.push(CredentialListing {
                user: it.user,
                tenant: it.tenant,
                label: it.label,
                created_at,
                expires_at,
            });
        }
        for agent in all.values_mut() {
            let policy = agent.policy.as_ref().and_then(|name| self.config.policies.get(name));
            agent.used = policy.and_then(|it| it.budget).map(|_| Used::default());
        }
        for periods in self.store.spent(now)?.chunk_by(|a, b| a.agent == b.agent) {
            let name = periods[0].agent.clone();
            let Amount { microseconds, rows, bytes } =
                periods.iter().fold(Amount::default(), |sum, it| sum + it.amount);
            let used = Used { seconds: (microseconds / 1000) as f64 / 1000.0, rows, bytes };
            all.entry(name).or_insert_with(other).used = Some(used);
        }
        Ok(all.into_iter().map(|(name, agent)| AgentListing { name, ..agent }).collect())
    }
}

fn other() -> AgentListing {
    AgentListing { source: "other", ..AgentListing::default() }
}
