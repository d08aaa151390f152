//! Finds the agent or operator of the config that a bearer token belongs to.
//!
//! Tokens are looked up by their SHA-256, so the time taken tells nothing of any of them. A token
//! from a file holds only while the file does, which costs each request one `stat`. An unknown token
//! may be in a file that has just been rewritten: all who ask share the next sweep of the files.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use pgleash_connect::{SecretError, Stamp, read_secret};
use pgleash_policy::{Config, Secret};
use ring::digest::{SHA256, digest};
use tokio::time::{Instant, sleep_until};

/// Sweeps rest this many times as long as they take.
const REST: u32 = 20;

type Digest = [u8; 32];

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("{0}.token: {1}")]
    Unreadable(Holder, SecretError),
    #[error("{0}.token: a token is a single line of text")]
    Malformed(Holder),
    #[error("{0}.token: it {1}; keep only the token itself")]
    Wrapped(Holder, &'static str),
    #[error("{0} and {1} have the same token; give each its own")]
    Shared(Holder, Holder),
}

/// Prints as its section of the config.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Holder {
    #[error("agents.{0}")]
    Agent(String),
    #[error("operators.{0}")]
    Operator(String),
}

pub(crate) struct Tokens {
    bearers: Vec<Bearer>,
    /// `None` for a token that several agents have.
    index: ArcSwap<HashMap<Digest, Option<usize>>>,
    sweeps: Arc<tokio::sync::Mutex<Sweep>>,
}

struct Bearer {
    holder: Holder,
    secret: Secret,
    last_read: Mutex<Option<(Stamp, Digest)>>,
}

struct Sweep {
    began: Instant,
    rests_until: Instant,
    /// So that each is logged once.
    faults: Vec<String>,
}

/// The operator whose token this is. The others' tokens need not be readable.
pub fn operator_with(config: &Config, token: &str) -> Option<String> {
    match Tokens::read(config).0.find(token.as_bytes())? {
        Holder::Operator(name) => Some(name),
        Holder::Agent(_) => None,
    }
}

impl Tokens {
    pub fn new(config: &Config) -> Result<Self, TokenError> {
        let (tokens, faults) = Self::read(config);
        faults.into_iter().next().map_or(Ok(tokens), Err)
    }

    fn read(config: &Config) -> (Self, Vec<TokenError>) {
        let agents = config
            .agents
            .iter()
            .filter_map(|(name, it)| Some((Holder::Agent(name.clone()), it.token.clone()?)));
        let operators = config
            .operators
            .iter()
            .map(|(name, token)| (Holder::Operator(name.clone()), token.clone()));
        let bearers = agents.chain(operators).map(|(holder, secret)| Bearer {
            holder,
            secret,
            last_read: Mutex::default(),
        });
        let sweep =
            Sweep { began: Instant::now(), rests_until: Instant::now(), faults: Vec::new() };
        let sweeps = Arc::new(sweep.into());
        let tokens = Self { bearers: bearers.collect(), index: ArcSwap::default(), sweeps };
        let faults = tokens.sweep();
        (tokens, faults)
    }

    /// Among the tokens as they were last read.
    pub fn find(&self, token: &[u8]) -> Option<Holder> {
        let digest = digest_of(token);
        let bearer = &self.bearers[(*self.index.load().get(&digest)?)?];
        (bearer.digest().ok()? == digest).then(|| bearer.holder.clone())
    }

    /// Among the tokens as they are now.
    pub async fn search(self: Arc<Self>, token: &[u8]) -> Option<Holder> {
        Arc::clone(&self).swept_since(Instant::now()).await;
        self.find(token)
    }

    async fn swept_since(self: Arc<Self>, asked: Instant) {
        let mut last = Arc::clone(&self.sweeps).lock_owned().await;
        if last.began > asked {
            return;
        }
        sleep_until(last.rests_until).await;
        // The lock goes along, so that a client that leaves cannot start a second sweep.
        let sweep = tokio::task::spawn_blocking(move || {
            let began = Instant::now();
            let faults: Vec<_> = self.sweep().iter().map(ToString::to_string).collect();
            for fault in faults.iter().filter(|fault| last.faults.binary_search(fault).is_err()) {
                tracing::warn!("{fault}");
            }
            *last = Sweep { began, rests_until: began + began.elapsed() * REST, faults };
            last.faults.sort_unstable();
        });
        sweep.await.ok();
    }

    /// A token with a fault opens nothing.
    fn sweep(&self) -> Vec<TokenError> {
        let (mut index, mut faults) = (HashMap::with_capacity(self.bearers.len()), Vec::new());
        for (number, bearer) in self.bearers.iter().enumerate() {
            match bearer.digest() {
                Ok(digest) => {
                    let holder = index.entry(digest).or_insert(Some(number));
                    if let Some(first) = holder.take_if(|first| *first != number) {
                        let first = self.bearers[first].holder.clone();
                        faults.push(TokenError::Shared(first, bearer.holder.clone()));
                    }
                }
                Err(fault) => faults.push(fault),
            }
        }
        self.index.store(Arc::new(index));
        faults
    }
}

impl Bearer {
    /// Of the token as it is now.
    fn digest(&self) -> Result<Digest, TokenError> {
        let stamp = Stamp::of(&self.secret);
        if let Some((_, digest)) = self.last_read.lock().filter(|(last, _)| Some(*last) == stamp) {
            return Ok(digest);
        }
        let token = read_secret(&self.secret)
            .map_err(|cause| TokenError::Unreadable(self.holder.clone(), cause))?;
        if token.expose().contains(char::is_control) {
            return Err(TokenError::Malformed(self.holder.clone()));
        }
        if !matches!(self.secret, Secret::Literal(_))
            && let Some(wrapping) = wrapping(token.expose())
        {
            return Err(TokenError::Wrapped(self.holder.clone(), wrapping));
        }
        let digest = digest_of(token.expose().as_bytes());
        *self.last_read.lock() = stamp.map(|stamp| (stamp, digest));
        Ok(digest)
    }
}

/// What was copied along with a token, and no client would send as part of it.
fn wrapping(token: &str) -> Option<&'static str> {
    let lower = token.to_ascii_lowercase();
    let is_variable = |name: &str| {
        let name = name.trim_start_matches("export ").trim_end();
        let is_name = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let is_upper = !name.is_empty() && !name.bytes().any(|b| b.is_ascii_lowercase());
        is_name && (is_upper || name.to_ascii_lowercase().contains("token"))
    };
    // Base64 may end in `=`.
    let assignment = token.trim_end_matches('=').split_once('=');
    if lower.starts_with("bearer ") || lower.starts_with("authorization:") {
        Some("has the header's words, such as \"Bearer\"")
    } else if ['"', '\'', '`']
        .iter()
        .any(|quote| token.starts_with(*quote) && token.ends_with(*quote))
    {
        Some("is in quotes")
    } else if assignment.is_some_and(|(name, _)| is_variable(name)) {
        Some("has the form NAME=TOKEN")
    } else {
        None
    }
}

fn digest_of(token: &[u8]) -> Digest {
    let digest = digest(&SHA256, token);
    std::array::from_fn(|at| digest.as_ref()[at])
}
