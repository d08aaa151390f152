//! Logins with a credential that the config does not hold: the state store's, or an issuer's token.

use pgleash_engine::{Unidentified, Visitor};
use pgwire::messages::startup::Authentication;

use super::Login;
use super::method::Proof;
use crate::channel::Socket;
use crate::credentials::Stored;
use crate::rejection::Rejection;

impl<S: Socket> Login<'_, S> {
    /// `None` if the user's name is no such credential's.
    pub(super) async fn prove_issued(
        &mut self,
        visitor: &Visitor,
    ) -> Result<Option<Proof>, Rejection> {
        let name = &visitor.agent;
        let wrong = || Rejection::Password(name.clone());
        if self.terms.config.issuers.contains_key(name) {
            // SCRAM would not give us the token.
            let token = self.ask(Authentication::CleartextPassword).await?;
            return match self
                .engine
                .identify_by_issuer(name, token.expose().trim().as_bytes())
                .await
            {
                Ok(identity) => Ok(Some(Proof { identity: Some(identity), ..Proof::default() })),
                Err(Unidentified::Unknown) => Err(wrong()),
                Err(reason) => Err(Rejection::Token(reason)),
            };
        }
        // Every name is looked up, so that none is quicker.
        let stored = self.engine.stored_login(name).await;
        let Some((text, identity)) =
            stored.filter(|_| !self.terms.config.agents.contains_key(name))
        else {
            return Ok(None);
        };
        let proof =
            self.by_scram(name, Some(&Stored { text, is_own: true })).await?.ok_or_else(wrong)?;
        Ok(Some(Proof {
            is_by_password: true,
            credential: None,
            identity: Some(identity),
            ..proof
        }))
    }
}
