//! The state store's credentials and revocations, as this process knows them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pgleash_ledger::store::{Changes, Store, StoreError, StoredCredential};
use pgleash_policy::Mode;

use super::Directory;
use crate::interrupt::Request;
use crate::registration::Client;
use crate::{Failure, Visitor};

#[derive(Default)]
pub(crate) struct Roster {
    revision: i64,
    revoked: HashSet<String>,
    /// Those that are not revoked.
    by_user: HashMap<String, Arc<StoredCredential>>,
    by_token: HashMap<[u8; 32], Arc<StoredCredential>>,
    /// By user name.
    revoked_credentials: HashMap<String, Arc<StoredCredential>>,
    /// The store may have been set back, and is yet to be told of the revocations.
    is_void: bool,
}

pub(crate) struct Revocations {
    agents: HashSet<String>,
    /// Revoked or not.
    credentials: Vec<Arc<StoredCredential>>,
}

impl Revocations {
    /// Writes those that `stored` lacks, and returns whether there were any.
    pub fn write_to(mut self, store: &mut Store, stored: &Changes) -> Result<bool, StoreError> {
        for agent in stored.agents.iter().filter(|it| it.revoked_at.is_some()) {
            self.agents.remove(&agent.name);
        }
        let by_user: HashMap<_, _> = stored.credentials.iter().map(|it| (&it.user, it)).collect();
        self.credentials
            .retain(|known| by_user.get(&known.user).is_some_and(|it| is_over(it, known)));
        if self.agents.is_empty() && self.credentials.is_empty() {
            return Ok(false);
        }
        let (amendment, now) = (store.amend()?, Timestamp::now());
        for name in &self.agents {
            amendment.revoke_agent(name, now)?;
        }
        for known in &self.credentials {
            if let Some(stored) = amendment.credential(&known.user)?.filter(|it| is_over(it, known))
            {
                amendment.put_credential(&StoredCredential { revoked_at: Some(now), ..stored })?;
            }
        }
        amendment.commit().map(|()| true)
    }
}

/// Whether one that passes for valid in the store is known not to be.
fn is_over(stored: &StoredCredential, known: &StoredCredential) -> bool {
    stored.revoked_at.is_none()
        && match stored.token_sha256 == known.token_sha256 {
            true => known.revoked_at.is_some(),
            // A name gets a new credential only once the old one has been revoked.
            false => stored.created_at < known.created_at,
        }
}

impl Roster {
    /// `None` while the store has yet to be read from its start.
    pub fn revision(&self) -> Option<i64> {
        (!self.is_void).then_some(self.revision)
    }

    /// For a store that may have been set back. Returns what it must not forget, which leaves out
    /// the agents of `news`: what it has learnt since this roster's revision.
    pub fn start_over(&mut self, news: &Changes) -> Revocations {
        self.is_void = true;
        for agent in news.agents.iter().filter(|it| it.revoked_at.is_none()) {
            self.revoked.remove(&agent.name);
        }
        Revocations {
            agents: self.revoked.clone(),
            credentials: self
                .revoked_credentials
                .values()
                .chain(self.by_user.values())
                .cloned()
                .collect(),
        }
    }

    pub fn by_user(&self, user: &str) -> Option<Arc<StoredCredential>> {
        self.by_user.get(user).filter(|it| it.is_valid(Timestamp::now())).cloned()
    }

    pub fn by_token(&self, sha256: &[u8; 32]) -> Option<Arc<StoredCredential>> {
        self.by_token.get(sha256).filter(|it| it.is_valid(Timestamp::now())).cloned()
    }

    /// Whether a visitor who has proved who it is may be here now.
    pub fn check(&self, visitor: &Visitor) -> Result<(), Failure> {
        let revoked =
            |what| Failure::refusal("28000", "revoked", format!("this {what} has been revoked"));
        if self.revoked.contains(&visitor.agent) {
            return Err(revoked("agent"));
        }
        match &visitor.pass {
            Some(_) if has_expired(visitor, Timestamp::now()) => Err(expired()),
            Some(pass) if pass.token_sha256.is_some_and(|it| !self.by_token.contains_key(&it)) => {
                Err(revoked("credential"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn forget_expired(&mut self, now: Timestamp) {
        self.by_user.retain(|_, it| it.is_valid(now));
        self.by_token.retain(|_, it| it.is_valid(now));
        self.revoked_credentials.retain(|_, it| it.expires_at.is_none_or(|end| now < end));
    }

    fn apply(&mut self, Changes { revision, agents, credentials }: Changes) {
        self.revision = revision;
        for agent in agents {
            match agent.revoked_at {
                Some(_) => self.revoked.insert(agent.name),
                None => self.revoked.remove(&agent.name),
            };
        }
        for credential in credentials.into_iter().map(Arc::new) {
            if let Some(earlier) = self.by_user.remove(&credential.user) {
                self.by_token.remove(&earlier.token_sha256);
            }
            if credential.revoked_at.is_none() {
                self.by_token.insert(credential.token_sha256, credential.clone());
                self.by_user.insert(credential.user.clone(), credential);
            } else {
                self.revoked_credentials.insert(credential.user.clone(), credential);
            }
        }
    }
}

impl Directory {
    /// Under the lock that admits, so that no client comes in between.
    pub fn take_up(&mut self, changes: Changes, is_whole: bool) {
        if is_whole {
            // A backup that is yet to be restored may have them as valid.
            let revoked_credentials = std::mem::take(&mut self.roster.revoked_credentials);
            self.roster = Roster { revoked_credentials, ..Roster::default() };
        }

        let takes_away = is_whole
            || changes.agents.iter().any(|agent| agent.revoked_at.is_some())
            || changes
                .credentials
                .iter()
                .any(|it| it.revoked_at.is_some() || self.roster.by_user.contains_key(&it.user));
        self.roster.apply(changes);
        for client in self.everyone().filter(|_| takes_away) {
            if let Err(farewell) = self.roster.check(&client.visitor) {
                client.interrupt.dismiss(Request::Close, farewell);
            }
        }
    }

    /// A proxy that is cut off from its fleet's store would serve a revoked agent for ever.
    pub fn doubt_store(&mut self, age: Duration) {
        let is_cut_off = self.config.state_store.is_some() && age > self.config.state_store_grace;
        if !std::mem::replace(&mut self.is_cut_off, is_cut_off) && is_cut_off {
            tracing::error!("no agent is served until the state store is back (state_store_grace)");
            let enforced = self.clients.values().filter(|it| it.mode == Some(Mode::Enforce));
            enforced.for_each(|client| client.interrupt.dismiss(Request::Close, cut_off()));
        }
    }

    pub fn expel_expired(&self, now: Timestamp) {
        let over = self.everyone().filter(|client| has_expired(&client.visitor, now));
        over.for_each(|client| client.interrupt.dismiss(Request::Close, expired()));
    }

    fn everyone(&self) -> impl Iterator<Item = &Arc<Client>> {
        self.clients.values().chain(self.consoles.values())
    }
}

fn has_expired(visitor: &Visitor, now: Timestamp) -> bool {
    visitor.pass.as_ref().and_then(|pass| pass.expires).is_some_and(|end| end <= now)
}

pub(super) fn cut_off() -> Failure {
    let message = "the proxy cannot reach its state store, so it cannot tell who has been revoked";
    Failure::refusal("57P03", "state", message).hint("Try again shortly.")
}

fn expired() -> Failure {
    Failure::refusal("28000", "expired", "this credential has expired")
}
