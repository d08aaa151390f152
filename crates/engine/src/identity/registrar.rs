//! What an operator does to agents, by the command line or the HTTP API. Each act is recorded.

use std::sync::Arc;

use pgleash_ledger::store::{Store, StoreError};
use pgleash_ledger::{AuditLog, Event, Record};
use pgleash_policy::Config;
use serde::{Deserialize, Serialize};

use super::desk;
use crate::Engine;
use crate::operator::record_or_warn;

pub enum Act {
    Add(NewAgent),
    Mint(String, Minting),
    /// An agent, or one credential by its user name.
    Revoke(String),
    Restore(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewAgent {
    pub name: String,
    /// May be left out if there is only one.
    pub policy: Option<String>,
    pub tenant: Option<String>,
    /// It gets no lasting credential.
    #[serde(default)]
    pub mint_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Minting {
    pub ttl: Option<String>,
    pub label: Option<String>,
    pub tenant: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Issued(Issued),
    Added { added: String },
    Revoked { revoked: String, credentials: usize },
    Restored { restored: String },
}

/// The only copy of its secrets.
#[derive(Serialize)]
pub struct Issued {
    pub user: String,
    pub password: String,
    pub token: String,
    pub expires_at: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ActError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no agent {0:?}")]
    Unknown(String),
    #[error("{0}")]
    Conflict(String),
    #[error("the audit log cannot be written, and only a revocation goes without a record")]
    Unrecorded,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Who acts, for the record.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub name: &'a str,
    pub door: &'a str,
    pub address: Option<&'a str>,
}

impl<'a> Actor<'a> {
    pub(crate) fn record(self) -> Record<'a> {
        Record {
            event: Event::Operator,
            agent: self.name,
            door: self.door,
            client: self.address,
            ..Record::default()
        }
    }
}

/// Every call blocks.
pub struct Registrar<'a> {
    pub(super) config: &'a Config,
    pub(super) store: Store,
}

impl Engine {
    /// Runs `work` off the I/O threads. Once this returns, what it did holds in this process.
    pub async fn with_registrar<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Registrar, &AuditLog) -> Result<T, ActError> + Send + 'static,
    ) -> Result<T, ActError> {
        let (config, audit) = (self.config(), self.audit.clone());
        let done =
            tokio::task::spawn_blocking(move || work(Registrar::open(&config)?, &audit)).await;
        self.catch_up().await;
        done.unwrap_or_else(|_| Err(ActError::Conflict("the proxy is stopping".into())))
    }
}

impl<'a> Registrar<'a> {
    pub fn open(config: &'a Config) -> Result<Self, StoreError> {
        Ok(Self { config, store: Store::open(config)? })
    }

    /// A log that cannot be written stops every act but a revocation.
    pub fn perform(
        &mut self,
        act: &Act,
        actor: Actor,
        audit: Option<&AuditLog>,
    ) -> Result<Outcome, ActError> {
        let sql = act.to_string();
        let record = |outcome: Result<&Outcome, &ActError>| {
            let message = outcome.err().map(ActError::to_string);
            let record = Record {
                agent: actor.name,
                door: actor.door,
                client: actor.address,
                sql: &sql,
                message: message.as_deref(),
                ..act.record(outcome.ok())
            };
            record_or_warn(audit, &record)
        };
        let is_revocation = matches!(act, Act::Revoke(_));
        let outcome = desk::perform(self.config, &mut self.store, act, |outcome| {
            (is_revocation || record(Ok(outcome))).then_some(()).ok_or(ActError::Unrecorded)
        });
        if is_revocation || outcome.is_err() {
            record(outcome.as_ref());
        }
        outcome
    }
}

impl Act {
    fn record<'a>(&'a self, outcome: Option<&'a Outcome>) -> Record<'a> {
        let (tenant, label, policy) = match self {
            Self::Add(agent) if outcome.is_some() => (&agent.tenant, &None, &agent.policy),
            Self::Mint(_, minting) if outcome.is_some() => (&minting.tenant, &minting.label, &None),
            _ => (&None, &None, &None),
        };
        Record {
            event: Event::Operator,
            outcome: if outcome.is_some() {
                pgleash_ledger::Outcome::Ok
            } else {
                pgleash_ledger::Outcome::Error
            },
            credential: if let Some(Outcome::Issued(issued)) = outcome {
                Some(&issued.user)
            } else {
                None
            },
            tenant: tenant.as_deref(),
            label: label.as_deref(),
            policy: policy.as_deref(),
            ..Record::default()
        }
    }
}

impl std::fmt::Display for Act {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (verb, name) = match self {
            Self::Add(agent) => ("add", &agent.name),
            Self::Mint(name, _) => ("mint", name),
            Self::Revoke(name) => ("revoke", name),
            Self::Restore(name) => ("restore", name),
        };
        write!(out, "agent {verb} {name:.400}")
    }
}
