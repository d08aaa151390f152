//! Picks the method by which a client must prove who it is, and does those that need no password.

use pgleash_engine::{Identity, Visitor};
use pgleash_policy::{Arrival, CONSOLE_DATABASE, HbaRule, Method, SecretString};
use pgwire::messages::startup::Authentication;

use super::Login;
use crate::channel::Socket;
use crate::rejection::Rejection;

/// The user that the proxy's own system user may be on the console.
const OWNER: &str = "pgbouncer";

#[derive(Default)]
pub(super) struct Proof {
    pub is_by_password: bool,
    /// It has used up some of its network's share of costly work.
    pub was_costly: bool,
    /// The last message of a SCRAM exchange.
    pub signature: Option<Authentication>,
    /// What logs the client in upstream, where its configured password does not.
    pub credential: Option<SecretString>,
    /// Whom it has proved the client to be, if not the agent of its user's name.
    pub identity: Option<Identity>,
}

impl<S: Socket> Login<'_, S> {
    pub(super) async fn prove(&mut self, visitor: &mut Visitor) -> Result<Proof, Rejection> {
        let (terms, origin) = (self.terms, &self.origin);
        let arrival @ Arrival { address, has_tls, database, user, .. } = origin.arrival(visitor);
        if address.is_some() && !has_tls && !terms.allows_plaintext(origin.is_local) {
            return Err(Rejection::Plaintext);
        }
        if terms.config.console.admits_owner
            && (user, database) == (OWNER, CONSOLE_DATABASE)
            && origin.runs_as_the_proxy()
        {
            visitor.is_owner = true;
            return Ok(Proof::default());
        }
        let rule = terms.config.authentication.rule(&arrival).ok_or(Rejection::NoRule)?;
        match rule.method {
            Method::Reject => Err(Rejection::ByRule),
            // Or anyone could have the proxy log in with anyone's stored password.
            Method::Any if terms.logs_in_as_client(database) => Err(Rejection::NoForcedUser),
            Method::Any => Ok(Proof::default()),
            Method::Trust => {
                self.recognise(visitor).await?.ok_or_else(|| Rejection::Untrusted(user.into()))
            }
            Method::Cert => {
                let name = origin.certified_name.clone();
                self.vouch(rule, name, visitor, Rejection::Certificate).await
            }
            Method::Peer => {
                let name = origin.system_user().await;
                self.vouch(rule, name, visitor, Rejection::Peer).await
            }
            Method::Plain | Method::Md5 | Method::Scram => {
                match self.prove_issued(visitor).await? {
                    Some(proof) => Ok(proof),
                    None => self.ask_password(rule.method, visitor).await,
                }
            }
        }
    }

    async fn vouch(
        &mut self,
        rule: &HbaRule,
        identity: Option<String>,
        visitor: &Visitor,
        rejection: fn(String) -> Rejection,
    ) -> Result<Proof, Rejection> {
        let authentication = &self.terms.config.authentication;
        let proof = match identity {
            Some(identity) if authentication.vouches(rule, &identity, &visitor.agent) => {
                self.recognise(visitor).await?
            }
            _ => None,
        };
        proof.ok_or_else(|| rejection(visitor.agent.clone()))
    }

    /// `None` if neither the config nor the auth query knows the name.
    async fn recognise(&mut self, visitor: &Visitor) -> Result<Option<Proof>, Rejection> {
        Ok(match self.look_up(visitor).await? {
            Some(found) => found.is_own.then(|| Proof {
                was_costly: true,
                credential: Some(found.text),
                ..Proof::default()
            }),
            None => self.terms.credentials.knows(&visitor.agent).then(Proof::default),
        })
    }
}
