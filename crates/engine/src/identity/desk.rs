//! What each of an operator's acts checks, and changes in the store.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pgleash_ledger::store::{Amendment, Store, StoredAgent, StoredCredential};
use pgleash_policy::{Config, MAX_IDENTIFIER_BYTES, Policy, nearest};
use postgres_protocol::password::scram_sha_256;
use rand::distr::{Alphanumeric, SampleString};

use super::{Act, ActError, Issued, Minting, NewAgent, Outcome, TOKEN_PREFIX, listing, sha256};

const DEFAULT_TTL: Duration = Duration::from_mins(15);
const MAX_TTL: Duration = Duration::from_hours(366 * 24);
const MAX_LABEL_BYTES: usize = 255;
const SECRET_CHARS: usize = 32;

/// One act, within its transaction.
struct Desk<'a> {
    config: &'a Config,
    store: Amendment<'a>,
    now: Timestamp,
}

/// Nothing is kept unless `confirm` succeeds.
pub(super) fn perform(
    config: &Config,
    store: &mut Store,
    act: &Act,
    confirm: impl FnOnce(&Outcome) -> Result<(), ActError>,
) -> Result<Outcome, ActError> {
    let desk = Desk { config, store: store.amend()?, now: Timestamp::now() };
    let outcome = match act {
        Act::Add(agent) => desk.add(agent),
        Act::Mint(name, minting) => desk.mint(name, minting),
        Act::Revoke(name) => desk.revoke(name),
        Act::Restore(name) => desk.restore(name),
    }?;
    confirm(&outcome)?;
    desk.store.commit()?;
    Ok(outcome)
}

impl Desk<'_> {
    fn add(
        &self,
        NewAgent { name, policy, tenant, mint_only }: &NewAgent,
    ) -> Result<Outcome, ActError> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.@".contains(c));
        if !is_plain || name.len() > MAX_IDENTIFIER_BYTES {
            return Err(invalid(
                "an agent's name has up to 63 letters, digits, `_`, `-`, `.` and `@`, and starts with a letter or digit",
            ));
        }
        let is_stored = self
            .store
            .agent(name)?
            .is_some_and(|it| it.policy.is_some() && it.revoked_at.is_none());
        if is_stored
            || self.config.agents.contains_key(name)
            || self.config.issuers.contains_key(name)
        {
            return Err(ActError::Conflict(format!("the name {name} is taken")));
        }
        let policy = self.policy(policy.as_deref())?;
        let uses_logins = policy.databases.iter().any(|name| self.config.tenancy(name).is_none());
        if uses_logins && !self.config.has_common_role(policy) {
            // It would get the DSN's role, which may see more than theirs, or nothing.
            return Err(invalid(format!(
                "each agent of the policy {} has a role of its own; give the policy a `login` for added ones",
                policy.name
            )));
        }
        if tenant.is_some() || !mint_only {
            self.check_tenant(policy, tenant.as_deref())?;
        }
        // Those of an earlier agent of this name must not come to life.
        self.store.revoke_credentials_of(name, self.now)?;
        let agent = StoredAgent {
            name: name.clone(),
            policy: Some(policy.name.clone()),
            tenant: tenant.clone(),
            revoked_at: None,
        };
        self.store.put_agent(&agent)?;
        if *mint_only {
            Ok(Outcome::Added { added: name.clone() })
        } else {
            self.issue(name.clone(), agent, None, None)
        }
    }

    fn mint(
        &self,
        name: &str,
        Minting { ttl, label, tenant }: &Minting,
    ) -> Result<Outcome, ActError> {
        let ttl = ttl.as_deref().map_or(Some(DEFAULT_TTL), duration);
        let ttl =
            ttl.ok_or_else(|| invalid("the ttl must be a duration such as 15m, from 1s to 366d"))?;
        if label
            .as_ref()
            .is_some_and(|it| it.len() > MAX_LABEL_BYTES || it.contains(char::is_control))
        {
            return Err(invalid("a label is one line of up to 255 bytes"));
        }
        let stored = self.store.agent(name)?;
        if stored.as_ref().is_some_and(|it| it.revoked_at.is_some()) {
            return Err(ActError::Conflict(format!(
                "the agent {name} has been revoked; restore it first"
            )));
        }
        let (agent, policy) = match (self.config.agents.get(name), stored) {
            (Some(it), _) => (
                StoredAgent {
                    name: name.into(),
                    tenant: it.tenant.clone(),
                    ..StoredAgent::default()
                },
                it.policy.clone(),
            ),
            (None, Some(ref agent @ StoredAgent { policy: Some(ref policy), .. })) => {
                (agent.clone(), policy.clone())
            }
            _ => return Err(ActError::Unknown(name.into())),
        };
        if let Some(own) =
            agent.tenant.as_ref().filter(|own| tenant.as_ref().is_some_and(|it| it != *own))
        {
            return Err(invalid(format!(
                "the agent {name} belongs to the tenant {own:?}, and can have no other"
            )));
        }
        let tenant = agent.tenant.clone().or(tenant.clone());
        self.check_tenant(self.policy(Some(&policy))?, tenant.as_deref())?;
        let suffix = hex::encode(rand::random::<[u8; 6]>());
        let user = format!(
            "{}.{suffix}",
            &name[..name.floor_char_boundary(MAX_IDENTIFIER_BYTES - 1 - suffix.len())]
        );
        self.issue(user, StoredAgent { tenant, ..agent }, label.clone(), Some(self.now + ttl))
    }

    fn issue(
        &self,
        user: String,
        agent: StoredAgent,
        label: Option<String>,
        expires_at: Option<Timestamp>,
    ) -> Result<Outcome, ActError> {
        if self.store.credential(&user)?.is_some_and(|it| it.is_valid(self.now)) {
            return Err(ActError::Conflict(format!("the name {user} is taken")));
        }
        let secret = || Alphanumeric.sample_string(&mut rand::rng(), SECRET_CHARS);
        let (password, token) = (secret(), format!("{TOKEN_PREFIX}{}", secret()));
        self.store.put_credential(&StoredCredential {
            user: user.clone(),
            agent: agent.name,
            policy: agent.policy,
            tenant: agent.tenant,
            label,
            scram_verifier: scram_sha_256(password.as_bytes()),
            token_sha256: sha256(token.as_bytes()),
            created_at: self.now,
            expires_at,
            revoked_at: None,
        })?;
        Ok(Outcome::Issued(Issued {
            user,
            password,
            token,
            expires_at: expires_at.map(listing::time),
        }))
    }

    fn revoke(&self, name: &str) -> Result<Outcome, ActError> {
        let (revoked, revoked_at) = (name.to_owned(), Some(self.now));
        let stored = self.store.agent(name)?;
        if let Some(one) = self
            .store
            .credential(name)?
            .filter(|_| stored.is_none() && !self.config.agents.contains_key(name))
        {
            let credentials = usize::from(one.is_valid(self.now));
            self.store.put_credential(&StoredCredential { revoked_at, ..one })?;
            return Ok(Outcome::Revoked { revoked, credentials });
        }
        let credentials = self.store.revoke_agent(name, self.now)?;
        let is_issued = name
            .split_once(':')
            .is_some_and(|(issuer, _)| self.config.issuers.contains_key(issuer));
        if stored.is_none() && credentials == 0 && !is_issued && self.config.agent(name).is_none() {
            return Err(ActError::Unknown(revoked));
        }
        Ok(Outcome::Revoked { revoked, credentials })
    }

    fn restore(&self, name: &str) -> Result<Outcome, ActError> {
        match self.store.agent(name)? {
            Some(agent) => self.store.put_agent(&StoredAgent { revoked_at: None, ..agent })?,
            None if self.config.agents.contains_key(name) => {}
            None => return Err(ActError::Unknown(name.into())),
        }
        Ok(Outcome::Restored { restored: name.to_owned() })
    }

    fn policy(&self, name: Option<&str>) -> Result<&Policy, ActError> {
        let policies = &self.config.policies;
        let names = || policies.keys().map(String::as_str);
        let only = policies.values().next().filter(|_| policies.len() == 1);
        name.map_or(only, |name| policies.get(name)).map(Arc::as_ref).ok_or_else(|| {
            match (name, name.and_then(|name| nearest(name, names()))) {
                (Some(name), Some(near)) => {
                    invalid(format!("there is no policy {name:?}; did you mean {near}?"))
                }
                (Some(name), None) => invalid(format!(
                    "there is no policy {name:?}; the config has: {}",
                    Vec::from_iter(names()).join(", ")
                )),
                (None, _) => invalid(format!(
                    "name a policy, one of: {}",
                    Vec::from_iter(names()).join(", ")
                )),
            }
        })
    }

    fn check_tenant(&self, policy: &Policy, tenant: Option<&str>) -> Result<(), ActError> {
        match tenant {
            None if self.config.needs_tenant(policy) => {
                Err(invalid(format!("the policy {} needs a tenant", policy.name)))
            }
            None => Ok(()),
            Some(_) => self.config.check_tenant(policy, tenant).map_err(invalid),
        }
    }
}

fn duration(text: &str) -> Option<Duration> {
    pgleash_policy::parse_duration(text)
        .filter(|ttl| (Duration::from_secs(1)..=MAX_TTL).contains(ttl))
}

fn invalid(message: impl Into<String>) -> ActError {
    ActError::Invalid(message.into())
}
