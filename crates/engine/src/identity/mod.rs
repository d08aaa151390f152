//! Credentials that the config does not hold: those of the state store, and issuers' tokens.

mod desk;
mod keys;
mod listing;
mod registrar;
mod signature;
mod token;

use std::sync::Arc;

use pgleash_ledger::store::StoredCredential;
use pgleash_policy::SecretString;
use ring::digest::{SHA256, digest};

use crate::{Engine, Failure, Pass, Visitor};
pub use listing::{AgentListing, CredentialListing};
pub use registrar::{Act, ActError, Actor, Issued, Minting, NewAgent, Outcome, Registrar};
pub(crate) use token::Issuers;

/// Starts every token of the state store, which also lets a secret scanner know one.
const TOKEN_PREFIX: &str = "pgleash_";

/// Whom a credential stands for.
#[derive(Clone)]
pub struct Identity {
    pub agent: String,
    pub pass: Arc<Pass>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unidentified {
    /// Its sender learns nothing of why.
    #[error("the token is not valid")]
    Unknown,
    /// An issuer has signed it, so its sender may know.
    #[error("the token {0}")]
    Unfit(String),
    #[error("the issuer's keys cannot be fetched, so the token cannot be checked")]
    NoKeys,
}

impl Identity {
    fn stored(it: &StoredCredential) -> Self {
        let StoredCredential { agent, policy, tenant, label, user, expires_at, .. } = it.clone();
        let pass = Pass {
            policy,
            tenant,
            label,
            credential: Some(user),
            token_sha256: Some(it.token_sha256),
            expires: expires_at,
            issuer: None,
        };
        Self { agent, pass: Arc::new(pass) }
    }

    pub fn vest(self, visitor: &mut Visitor) {
        (visitor.agent, visitor.pass) = (self.agent, Some(self.pass));
    }
}

impl Engine {
    /// The SCRAM verifier of a user name in the state store, and whom that would prove.
    pub async fn stored_login(self: &Arc<Self>, user: &str) -> Option<(SecretString, Identity)> {
        self.catch_up().await;
        let credential = self.directory.lock().roster.by_user(user)?;
        Some((credential.scram_verifier.as_str().into(), Identity::stored(&credential)))
    }

    pub async fn identify_bearer(self: &Arc<Self>, token: &[u8]) -> Result<Identity, Unidentified> {
        if !token.starts_with(TOKEN_PREFIX.as_bytes()) {
            return self.issuers.identify(&self.config(), None, token).await;
        }
        let find = || self.directory.lock().roster.by_token(&sha256(token));
        let mut found = find();
        if found.is_none() {
            Box::pin(self.catch_up()).await;
            found = find();
        }
        found.as_deref().map(Identity::stored).ok_or(Unidentified::Unknown)
    }

    pub async fn identify_by_issuer(
        &self,
        issuer: &str,
        token: &[u8],
    ) -> Result<Identity, Unidentified> {
        self.issuers.identify(&self.config(), Some(issuer), token).await
    }

    /// Fails if the visitor's agent or credential has been revoked, or has expired.
    pub fn check_standing(&self, visitor: &Visitor) -> Result<(), Failure> {
        self.directory.lock().roster.check(visitor)
    }
}

fn sha256(bytes: &[u8]) -> [u8; 32] {
    let digest = digest(&SHA256, bytes);
    std::array::from_fn(|at| digest.as_ref()[at])
}
