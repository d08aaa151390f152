//! The store's agents and credentials. No password or token is kept, only what checks one.

use jiff::Timestamp;

use super::link::{Transaction, Writing};
use super::value::{Row, values};
use super::{Fault, Store, StoreError};

const AGENTS: &str = "select name, policy, tenant, revoked_at from agents";
const CREDENTIALS: &str = r#"select "user", agent, policy, tenant, label, scram_verifier, token_sha256,
    created_at, expires_at, revoked_at from credentials"#;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredAgent {
    pub name: String,
    /// `None` for one that is declared elsewhere.
    pub policy: Option<String>,
    pub tenant: Option<String>,
    pub revoked_at: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct StoredCredential {
    pub user: String,
    pub agent: String,
    /// `None` if the config declares the agent.
    pub policy: Option<String>,
    pub tenant: Option<String>,
    pub label: Option<String>,
    pub scram_verifier: String,
    pub token_sha256: [u8; 32],
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

/// The agents and credentials that have changed, as they are now.
#[derive(Default)]
pub struct Changes {
    pub revision: i64,
    pub agents: Vec<StoredAgent>,
    pub credentials: Vec<StoredCredential>,
}

/// Changes that take effect together or, if this is dropped, not at all. No other process writes meanwhile.
pub struct Amendment<'a> {
    store: &'a Store,
    transaction: Transaction<'a>,
    revision: i64,
}

impl StoredCredential {
    pub fn is_valid(&self, now: Timestamp) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|end| now < end)
    }
}

impl Store {
    /// Since revision 0, that is all of them.
    pub fn changes_since(&self, known: i64) -> Result<Changes, StoreError> {
        // In this order, what changes meanwhile is read again and not missed, and no agent is seen
        // to be restored while its earlier credentials are not yet seen to be revoked.
        let revision = self.revision()?;
        if revision == known {
            return Ok(Changes { revision, ..Changes::default() });
        }
        let newer = |all| format!("{all} where revision > $1 order by revision");
        let agents = self.select(&newer(AGENTS), values![known], agent)?;
        let credentials = self.select(&newer(CREDENTIALS), values![known], credential)?;
        Ok(Changes { revision, agents, credentials })
    }

    pub fn amend(&mut self) -> Result<Amendment<'_>, StoreError> {
        let transaction = self.begin(Writing::Alone)?;
        let revision =
            self.single("update revision set latest = latest + 1 returning latest", Vec::new())?;
        Ok(Amendment { store: self, transaction, revision })
    }

    pub(super) fn revision(&self) -> Result<i64, StoreError> {
        self.single("select latest from revision", Vec::new())
    }
}

impl Amendment<'_> {
    pub fn agent(&self, name: &str) -> Result<Option<StoredAgent>, StoreError> {
        Ok(self.store.select(&format!("{AGENTS} where name = $1"), values![name], agent)?.pop())
    }

    pub fn credential(&self, user: &str) -> Result<Option<StoredCredential>, StoreError> {
        let sql = format!(r#"{CREDENTIALS} where "user" = $1"#);
        Ok(self.store.select(&sql, values![user], credential)?.pop())
    }

    pub fn put_agent(
        &self,
        StoredAgent { name, policy, tenant, revoked_at }: &StoredAgent,
    ) -> Result<(), StoreError> {
        self.store.execute("delete from agents where name = $1", values![name.as_str()])?;
        let values = values![
            name.as_str(),
            policy.as_deref(),
            tenant.as_deref(),
            *revoked_at,
            self.revision
        ];
        self.store.execute("insert into agents values ($1, $2, $3, $4, $5)", values).map(drop)
    }

    /// Also deletes the credentials that had expired when this one was made.
    pub fn put_credential(&self, it: &StoredCredential) -> Result<(), StoreError> {
        let sql = r#"delete from credentials where "user" = $1 or expires_at < $2"#;
        self.store.execute(sql, values![it.user.as_str(), it.created_at])?;
        let values = values![
            it.user.as_str(),
            it.agent.as_str(),
            it.policy.as_deref(),
            it.tenant.as_deref(),
            it.label.as_deref(),
            it.scram_verifier.as_str(),
            &it.token_sha256[..],
            it.created_at,
            it.expires_at,
            it.revoked_at,
            self.revision
        ];
        let sql = "insert into credentials values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
        self.store.execute(sql, values).map(drop)
    }

    /// With its credentials. Returns how many of those were still valid.
    pub fn revoke_agent(&self, name: &str, now: Timestamp) -> Result<usize, StoreError> {
        let agent = self
            .agent(name)?
            .unwrap_or_else(|| StoredAgent { name: name.into(), ..StoredAgent::default() });
        self.put_agent(&StoredAgent { revoked_at: agent.revoked_at.or(Some(now)), ..agent })?;
        self.revoke_credentials_of(name, now)
    }

    /// Returns how many were still valid.
    pub fn revoke_credentials_of(&self, agent: &str, now: Timestamp) -> Result<usize, StoreError> {
        let sql = "update credentials set revoked_at = $2, revision = $3
            where agent = $1 and revoked_at is null and (expires_at is null or expires_at > $2) returning agent";
        self.store.execute(sql, values![agent, now, self.revision])
    }

    pub fn commit(self) -> Result<(), StoreError> {
        self.transaction.commit()
    }
}

fn agent(row: &mut Row) -> Result<StoredAgent, Fault> {
    Ok(StoredAgent {
        name: row.take()?,
        policy: row.take()?,
        tenant: row.take()?,
        revoked_at: row.take()?,
    })
}

fn credential(row: &mut Row) -> Result<StoredCredential, Fault> {
    Ok(StoredCredential {
        user: row.take()?,
        agent: row.take()?,
        policy: row.take()?,
        tenant: row.take()?,
        label: row.take()?,
        scram_verifier: row.take()?,
        token_sha256: row.take()?,
        created_at: row.take()?,
        expires_at: row.take()?,
        revoked_at: row.take()?,
    })
}
