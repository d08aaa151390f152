//! Finds the password or verifier for a name, without showing whether an agent has that name.
//!
//! An unknown name does the very work of an agent that stands in for it, and borrows the look of its
//! verifier. Passwords are derived after start-up, which thousands of them would hold up. Until all
//! are done, every login derives one, its own or another, so that none is quicker than the rest.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pgleash_connect::{Stamp, read_secret};
use pgleash_policy::{Agent, Config, Secret, SecretString};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;

use crate::DoorError;
use crate::salt::SaltKey;
use crate::verifier::{SALT_BYTES, Verifier};

/// Shaped as Postgres makes them, with keys that no password has.
const USUAL_VERIFIER: &str = "SCRAM-SHA-256$4096:AAAAAAAAAAAAAAAAAAAAAA==$\
    AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

type Unusable = Box<dyn Error + Send + Sync>;

pub(crate) struct Credentials {
    /// Sorted by name.
    entries: Vec<Entry>,
    pub salt_key: SaltKey,
    iterations: usize,
    /// The first account that may still need deriving.
    next_underived: AtomicUsize,
}

struct Entry {
    agent: String,
    secret: Secret,
    account: Arc<Mutex<Account>>,
}

/// A password in any of its forms.
#[derive(Clone)]
pub(crate) struct Stored {
    pub text: SecretString,
    /// False if it only stands in for that of an unknown name.
    pub is_own: bool,
}

impl Stored {
    /// With no model to go by, a verifier is the likeliest form.
    pub(crate) fn borrowed(model: Option<SecretString>) -> Self {
        Self { text: model.unwrap_or_else(|| USUAL_VERIFIER.into()), is_own: false }
    }
}

struct Account {
    agent: String,
    secret: Secret,
    salt: Vec<u8>,
    iterations: usize,
    /// The secret's text when it was last read, and what was made of it.
    current: Option<(SecretString, Verifier)>,
    /// Of the secret, if `current` is known to come from it.
    stamp: Option<Stamp>,
    is_reported: bool,
}

impl Credentials {
    /// Fails if a password cannot be read now. Keeps what `earlier` has derived and still holds.
    pub(crate) fn new(
        config: &Config,
        salt_key: SaltKey,
        earlier: Option<&Self>,
    ) -> Result<Self, DoorError> {
        let iterations = config.authentication.scram_iterations as usize;
        let earlier = earlier.filter(|earlier| earlier.iterations == iterations);
        let mut entries = Vec::new();
        for (agent, Agent { password, .. }) in &config.agents {
            let Some(secret) = password.clone() else { continue };
            let current = stored_verifier(&secret)
                .map_err(|source| DoorError::Password { agent: agent.clone(), source })?;
            let account = match earlier.and_then(|earlier| earlier.own(agent)) {
                Some(entry) if entry.secret == secret => Arc::clone(&entry.account),
                _ => Arc::new(Mutex::new(Account {
                    agent: agent.clone(),
                    secret: secret.clone(),
                    salt: salt_key.salt(agent, SALT_BYTES),
                    iterations,
                    current,
                    stamp: None,
                    is_reported: false,
                })),
            };
            entries.push(Entry { agent: agent.clone(), secret, account });
        }
        Ok(Self { entries, salt_key, iterations, next_underived: AtomicUsize::new(0) })
    }

    pub(crate) fn knows(&self, name: &str) -> bool {
        self.own(name).is_some()
    }

    /// Empty while it cannot be read.
    pub(crate) async fn stored(&self, name: &str) -> Stored {
        let own = self.own(name);
        let Some(entry) = own.or(self.salt_key.choose(name, &self.entries)) else {
            return Stored::borrowed(None);
        };
        let text = match entry.secret.clone() {
            Secret::Literal(text) => Some(text),
            secret => spawn_blocking(move || read_secret(&secret).ok()).await.ok().flatten(),
        };
        Stored { text: text.unwrap_or_else(|| "".into()), is_own: own.is_some() }
    }

    /// Derives one more password; false once none is left.
    pub(crate) async fn derive_next(&self) -> bool {
        while let Some(Entry { account, .. }) =
            self.entries.get(self.next_underived.fetch_add(1, Relaxed))
        {
            let account = Arc::clone(account).lock_owned().await;
            if account.current.is_none() {
                Account::verifier(account).await;
                return true;
            }
        }
        false
    }

    /// A name that may not log in gets a verifier that nothing matches.
    pub(crate) async fn verifier(&self, name: &str) -> Verifier {
        let own = self.own(name);
        let model = match own.or(self.salt_key.choose(name, &self.entries)) {
            Some(entry) => self.verifier_of(&entry.account).await,
            None => None,
        };
        self.own_or_decoy(name, model, own.is_some())
    }

    /// The same for a password that the auth query has found.
    pub(crate) async fn verifier_from(&self, name: &str, found: &Stored) -> Verifier {
        let (text, iterations) = (found.text.clone(), self.iterations);
        let salt = self.salt_key.salt(name, SALT_BYTES);
        let model = match Verifier::parse(text.expose()) {
            Ok(None) => spawn_blocking(move || Verifier::derive(text.expose(), salt, iterations))
                .await
                .unwrap_or_default(),
            parsed => parsed.unwrap_or_default(),
        };
        self.own_or_decoy(name, model, found.is_own)
    }

    fn own_or_decoy(&self, name: &str, model: Option<Verifier>, is_own: bool) -> Verifier {
        let (salt_bytes, iterations) = (model.as_ref())
            .map_or((SALT_BYTES, self.iterations), |model| (model.salt.len(), model.iterations));
        // Made for every name, so that every name takes as long.
        let decoy = Verifier::decoy(self.salt_key.salt(name, salt_bytes), iterations);
        model.filter(|_| is_own).unwrap_or(decoy)
    }

    fn own(&self, name: &str) -> Option<&Entry> {
        self.entries.get(self.entries.binary_search_by(|it| it.agent.as_str().cmp(name)).ok()?)
    }

    async fn verifier_of(&self, account: &Arc<Mutex<Account>>) -> Option<Verifier> {
        let account = Arc::clone(account).lock_owned().await;
        let was_derived = account.current.is_some();
        let verifier = Account::verifier(account).await;
        if was_derived {
            self.derive_next().await;
        }
        verifier
    }
}

/// `None` for the other forms of a password.
fn stored_verifier(secret: &Secret) -> Result<Option<(SecretString, Verifier)>, Unusable> {
    let text = read_secret(secret)?;
    Ok(Verifier::parse(text.expose())?.map(|verifier| (text, verifier)))
}

impl Account {
    async fn verifier(mut account: OwnedMutexGuard<Self>) -> Option<Verifier> {
        let is_unchanged = !matches!(account.secret, Secret::File(_))
            || account.stamp.is_some() && account.stamp == Stamp::of(&account.secret);
        match &account.current {
            Some((_, verifier)) if is_unchanged => Some(verifier.clone()),
            // The thread takes the lock along: a login that is dropped cannot cause a second derivation.
            _ => spawn_blocking(move || account.refresh()).await.ok()?,
        }
    }

    /// A secret that cannot be read any more admits nobody.
    fn refresh(&mut self) -> Option<Verifier> {
        let stamp = Stamp::of(&self.secret);
        let outcome = self.read();
        self.stamp = stamp.filter(|_| outcome.is_ok());
        if let Err(error) = &outcome
            && !self.is_reported
        {
            tracing::warn!(agent = self.agent, %error, "cannot use the agent's password");
        }
        self.is_reported = outcome.is_err();
        outcome.ok()
    }

    fn read(&mut self) -> Result<Verifier, Unusable> {
        let text = read_secret(&self.secret)?;
        let verifier = match &self.current {
            Some((known, verifier)) if *known == text => return Ok(verifier.clone()),
            _ => Verifier::parse(text.expose())?
                .or_else(|| Verifier::derive(text.expose(), self.salt.clone(), self.iterations))
                .ok_or("no SCRAM key can be derived from it")?,
        };
        self.current = Some((text, verifier.clone()));
        Ok(verifier)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credentials(password: &str) -> Credentials {
        let secret = || Secret::Literal(password.into());
        let mut config = Config::single("shop", secret(), "bot", secret());
        let agent = config.agents["bot"].clone();
        config.agents.extend(["a", "b", "c"].map(|name| (name.to_owned(), agent.clone())));
        Credentials::new(&config, SaltKey::new(b"key"), None).unwrap()
    }

    #[tokio::test]
    async fn every_login_derives_one_password_until_none_is_left() {
        let credentials = credentials("secret");
        let is_derived = |account: &Mutex<Account>| account.try_lock().unwrap().current.is_some();
        let derived = || credentials.entries.iter().filter(|it| is_derived(&it.account)).count();
        for (before, name) in ["bot", "nobody", "bot", "nobody"].into_iter().enumerate() {
            assert_eq!(derived(), before);
            credentials.verifier(name).await;
        }
        assert_eq!(derived(), 4);
        assert!(!credentials.derive_next().await);
    }

    #[tokio::test]
    async fn an_unknown_name_looks_like_a_stored_verifier() {
        let key = format!("{}=", "A".repeat(43));
        let credentials = credentials(&format!("SCRAM-SHA-256$9000:c2FsdA==${key}:{key}"));
        let decoy = credentials.verifier("nobody").await;
        assert_eq!((decoy.iterations, decoy.salt.len()), (9000, 4));
        assert_ne!(decoy.salt, b"salt");
    }
}
