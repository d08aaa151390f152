//! The store's agents and credentials. No password or token is kept, only what checks one.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, Transaction, params};

use super::{Store, StoreError};

const AGENTS: &str = "select name, policy, tenant, revoked_at from agents";
const CREDENTIALS: &str = "select user, agent, policy, tenant, label, scram_verifier, token_sha256,
    created_at, expires_at, revoked_at from credentials";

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
        self.read(|connection| {
            let revision = connection
                .prepare_cached("select latest from revision")?
                .query_one([], |row| row.get(0))?;
            if revision == known {
                return Ok(Changes { revision, ..Changes::default() });
            }
            Ok(Changes {
                revision,
                agents: newer(connection, AGENTS, known, agent)?,
                credentials: newer(connection, CREDENTIALS, known, credential)?,
            })
        })
    }

    pub fn amend(&mut self) -> Result<Amendment<'_>, StoreError> {
        let transaction = self.begin_write()?;
        let next = transaction.query_one(
            "update revision set latest = latest + 1 returning latest",
            [],
            |row| row.get(0),
        );
        Ok(Amendment {
            store: self,
            transaction,
            revision: next.map_err(|fault| self.error(fault))?,
        })
    }
}

impl Amendment<'_> {
    pub fn agent(&self, name: &str) -> Result<Option<StoredAgent>, StoreError> {
        self.checked(
            self.transaction
                .query_one(&format!("{AGENTS} where name = ?"), [name], agent)
                .optional(),
        )
    }

    pub fn credential(&self, user: &str) -> Result<Option<StoredCredential>, StoreError> {
        self.checked(
            self.transaction
                .query_one(&format!("{CREDENTIALS} where user = ?"), [user], credential)
                .optional(),
        )
    }

    pub fn put_agent(
        &self,
        StoredAgent { name, policy, tenant, revoked_at }: &StoredAgent,
    ) -> Result<(), StoreError> {
        let values =
            params![name, policy, tenant, revoked_at.map(Timestamp::as_millisecond), self.revision];
        self.checked(
            self.transaction
                .execute("replace into agents values (?, ?, ?, ?, ?)", values)
                .map(drop),
        )
    }

    /// Also deletes the credentials that had expired when this one was made.
    pub fn put_credential(&self, it: &StoredCredential) -> Result<(), StoreError> {
        let [created, expires, revoked] = [Some(it.created_at), it.expires_at, it.revoked_at]
            .map(|time| time.map(Timestamp::as_millisecond));
        self.checked(
            self.transaction.execute("delete from credentials where expires_at < ?", [created]),
        )?;
        let values = params![
            it.user,
            it.agent,
            it.policy,
            it.tenant,
            it.label,
            it.scram_verifier,
            it.token_sha256,
            created,
            expires,
            revoked,
            self.revision
        ];
        let sql = "replace into credentials values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.checked(self.transaction.execute(sql, values).map(drop))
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
        let sql = "update credentials set revoked_at = ?2, revision = ?3
            where agent = ?1 and revoked_at is null and (expires_at is null or expires_at > ?2)";
        self.checked(
            self.transaction.execute(sql, params![agent, now.as_millisecond(), self.revision]),
        )
    }

    pub fn commit(self) -> Result<(), StoreError> {
        self.transaction.commit().map_err(|fault| self.store.error(fault))
    }

    fn checked<T>(&self, outcome: rusqlite::Result<T>) -> Result<T, StoreError> {
        outcome.map_err(|fault| self.store.error(fault))
    }
}

fn newer<T>(
    connection: &Connection,
    all: &str,
    known: i64,
    read: fn(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection
        .prepare_cached(&format!("{all} where revision > ? order by revision"))?
        .query_map([known], read)?
        .collect()
}

fn agent(row: &Row) -> rusqlite::Result<StoredAgent> {
    Ok(StoredAgent {
        name: row.get(0)?,
        policy: row.get(1)?,
        tenant: row.get(2)?,
        revoked_at: time(row, 3)?,
    })
}

fn credential(row: &Row) -> rusqlite::Result<StoredCredential> {
    Ok(StoredCredential {
        user: row.get(0)?,
        agent: row.get(1)?,
        policy: row.get(2)?,
        tenant: row.get(3)?,
        label: row.get(4)?,
        scram_verifier: row.get(5)?,
        token_sha256: row.get(6)?,
        created_at: time(row, 7)?.unwrap_or_default(),
        expires_at: time(row, 8)?,
        revoked_at: time(row, 9)?,
    })
}

pub(super) fn time(row: &Row, column: usize) -> rusqlite::Result<Option<Timestamp>> {
    let read = |millis| {
        Timestamp::from_millisecond(millis)
            .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, millis))
    };
    row.get::<_, Option<i64>>(column)?.map(read).transpose()
}
