//! Asks for a password in plain text, by MD5 or by SCRAM, and checks it against the stored form.
//!
//! | Stored   | plain | md5   | scram-sha-256 |
//! |----------|-------|-------|---------------|
//! | Plain    | yes   | yes   | yes           |
//! | MD5 hash | yes   | yes   | never matches |
//! | Verifier | yes   | SCRAM | yes           |
//!
//! An unknown name goes through the same steps with a stand-in's password, and then fails.

use pgleash_connect::Password;
use pgleash_engine::Visitor;
use pgleash_policy::{Method, SecretString};
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::messages::startup::Authentication;
use subtle::ConstantTimeEq;

use super::method::Proof;
use super::{Login, scram};
use crate::channel::Socket;
use crate::credentials::Stored;
use crate::rejection::Rejection;
use crate::verifier::Verifier;

impl<S: Socket> Login<'_, S> {
    pub(super) async fn ask_password(
        &mut self,
        method: Method,
        visitor: &Visitor,
    ) -> Result<Proof, Rejection> {
        let (name, found) = (&visitor.agent, self.look_up(visitor).await?);
        let proof = match method {
            Method::Scram => self.by_scram(name, found.as_ref()).await?,
            _ => self.by_stored_form(method, name, found.as_ref()).await?,
        };
        let names_sasl = method == Method::Scram && self.terms.config.authentication.as_pgbouncer;
        let proof = proof.ok_or_else(|| match names_sasl {
            true => Rejection::Sasl(name.clone()),
            false => Rejection::Password(name.clone()),
        })?;
        Ok(Proof {
            is_by_password: true,
            was_costly: proof.was_costly || found.is_some(),
            signature: proof.signature,
            credential: proof.credential.or(found.map(|found| found.text)),
            identity: None,
        })
    }

    async fn by_stored_form(
        &mut self,
        method: Method,
        name: &str,
        found: Option<&Stored>,
    ) -> Result<Option<Proof>, Rejection> {
        let stored = match found {
            Some(found) => found.clone(),
            None => self.terms.credentials.stored(name).await,
        };
        let proof = match (method, Password::read(stored.text.expose())) {
            (Method::Md5, Password::Verifier) => self.by_scram(name, found).await?,
            (Method::Md5, form) => {
                let salt: [u8; 4] = rand::random();
                let given = self.ask(Authentication::MD5Password(salt.into())).await?;
                is_same(form.md5_answer(name, salt), given.expose()).then(Proof::default)
            }
            _ => self.in_plain_text(name, stored.text.expose()).await?,
        };
        Ok(proof.filter(|_| stored.is_own && !stored.text.expose().is_empty()))
    }

    async fn in_plain_text(
        &mut self,
        name: &str,
        stored: &str,
    ) -> Result<Option<Proof>, Rejection> {
        let given = self.ask(Authentication::CleartextPassword).await?;
        if given.expose().is_empty() {
            return Ok(None);
        }
        let is_right = match Password::read(stored) {
            Password::Verifier => return self.against_verifier(given, stored).await,
            hash @ Password::Md5(_) => {
                let given = Password::Plain(given.expose()).md5_answer(name, [0; 4]);
                is_same(hash.md5_answer(name, [0; 4]), &given.unwrap_or_default())
            }
            _ => is_same(Some(stored), given.expose()),
        };
        Ok(is_right.then(Proof::default))
    }

    /// Passes on keys rather than the password, so that a user has one pool under every method.
    async fn against_verifier(
        &mut self,
        given: SecretString,
        stored: &str,
    ) -> Result<Option<Proof>, Rejection> {
        let Ok(Some(verifier)) = Verifier::parse(stored) else { return Ok(None) };
        self.logins.throttle.pace(self.origin.network()).await;
        let keys = tokio::task::spawn_blocking(move || verifier.check(given.expose())).await;
        let proof = |credential| Proof { was_costly: true, credential, ..Proof::default() };
        Ok(keys.ok().flatten().map(|keys| proof(Some(keys.spell()))))
    }

    pub(super) async fn by_scram(
        &mut self,
        name: &str,
        found: Option<&Stored>,
    ) -> Result<Option<Proof>, Rejection> {
        let (terms, unbound) = (self.terms, ScramServerAuth::new());
        let encryption = terms.encryption.as_ref().filter(|_| self.origin.tls.is_some());
        let verifier = async {
            match found {
                Some(found) => terms.credentials.verifier_from(name, found).await,
                None => terms.credentials.verifier(name).await,
            }
        };
        scram::exchange(self.channel, encryption.map_or(&unbound, |it| &it.scram), verifier).await
    }

    /// Empty if the answer is not text.
    pub(super) async fn ask(&mut self, request: Authentication) -> Result<SecretString, Rejection> {
        self.channel.queue(&request)?;
        let answer = self.channel.password_message().await?;
        let text = answer.strip_suffix(b"\0").ok_or(Rejection::Malformed("malformed password"))?;
        Ok(str::from_utf8(text).unwrap_or_default().into())
    }
}

fn is_same(expected: Option<impl AsRef<[u8]>>, given: &str) -> bool {
    expected.is_some_and(|expected| expected.as_ref().ct_eq(given.as_bytes()).into())
}
