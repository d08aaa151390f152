//! An issuer's public keys: fetched when first needed, and again when they may have been rotated.

use std::sync::Arc;
use std::time::Duration;

use hyper::{Request, header};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use pgleash_connect::{WebServer, read_text};
use pgleash_policy::{Issuer, Keys, is_private_url};
use serde_json::Value as Json;
use tokio::time::{Instant, timeout};

/// How long a key that the issuer has withdrawn can go on being believed.
const REFRESH_AFTER: Duration = Duration::from_mins(5);
/// The same while the issuer cannot be reached.
const SHELF_LIFE: Duration = Duration::from_hours(1);
/// Anyone can make up a key's id, so the issuer is asked no more often.
const REST: Duration = Duration::from_secs(2);
/// Within the time that a stranger has to log in.
const FETCH_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct KeyRing {
    pub issuer: Arc<Issuer>,
    known: parking_lot::Mutex<Option<(Instant, Arc<[Key]>)>>,
    /// When the last attempt ended. It is held during one.
    attempt: tokio::sync::Mutex<Option<Instant>>,
}

struct Key {
    id: Option<String>,
    key: DecodingKey,
}

impl KeyRing {
    pub fn new(issuer: Arc<Issuer>) -> Self {
        Self { issuer, known: Default::default(), attempt: Default::default() }
    }

    /// The keys that may have signed a token with this `kid`. `None` if the issuer's are not known.
    pub async fn candidates(self: &Arc<Self>, id: Option<&str>) -> Option<Vec<DecodingKey>> {
        let select = |keys: &[Key]| -> Vec<_> {
            let fits = |key: &&Key| id.is_none() || key.id.as_deref() == id;
            keys.iter().filter(fits).map(|it| it.key.clone()).collect()
        };
        match self.current().map(|(age, keys)| (age, select(&keys))) {
            Some((age, keys)) if !keys.is_empty() => {
                if age > REFRESH_AFTER && self.attempt.try_lock().is_ok() {
                    tokio::spawn(self.clone().refresh());
                }
                Some(keys)
            }
            _ => {
                // A task, so that a client who leaves cannot cut an attempt short.
                tokio::spawn(self.clone().refresh()).await.ok();
                self.current().map(|(_, keys)| select(&keys))
            }
        }
    }

    fn current(&self) -> Option<(Duration, Arc<[Key]>)> {
        let (fetched, keys) = self.known.lock().clone()?;
        Some((fetched.elapsed(), keys)).filter(|(age, _)| *age < SHELF_LIFE)
    }

    async fn refresh(self: Arc<Self>) {
        let mut attempt = self.attempt.lock().await;
        if attempt.is_some_and(|ended| ended.elapsed() < REST) {
            return;
        }
        match timeout(FETCH_TIMEOUT, fetch(&self.issuer))
            .await
            .unwrap_or_else(|late| Err(late.into()))
        {
            Ok(keys) => *self.known.lock() = Some((Instant::now(), keys.into())),
            Err(cause) => {
                tracing::warn!("issuers.{}: cannot get its keys: {cause}", self.issuer.name)
            }
        }
        *attempt = Some(Instant::now());
    }
}

async fn fetch(issuer: &Issuer) -> Result<Vec<Key>, Cause> {
    let set = match &issuer.keys {
        Keys::File(path) => serde_json::from_str(&read_text(path)?)
            .map_err(|error| format!("{}: {error}", path.display()))?,
        Keys::Url(url) => get(issuer, url).await?,
        Keys::Discovered => get(issuer, &discover(issuer).await?).await?,
    };
    // A set may also have keys of other kinds and for other uses.
    let keys: Vec<_> =
        set["keys"].as_array().into_iter().flatten().filter_map(signing_key).collect();
    if keys.is_empty() {
        Err("the key set has no RSA, P-256, P-384 or Ed25519 key for signatures".into())
    } else {
        Ok(keys)
    }
}

fn signing_key(json: &Json) -> Option<Key> {
    let jwk: Jwk = serde_json::from_value(json.clone()).ok()?;
    let key =
        DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
    jwk.common
        .public_key_use
        .is_none_or(|it| it == PublicKeyUse::Signature)
        .then_some(Key { id: jwk.common.key_id, key })
}

async fn discover(issuer: &Issuer) -> Result<String, Cause> {
    let url = format!("{}/.well-known/openid-configuration", issuer.url.trim_end_matches('/'));
    let document = get(issuer, &url).await?;
    if document["issuer"] != *issuer.url {
        return Err(format!(
            "{url} names the issuer {}, which `url` must equal",
            document["issuer"]
        )
        .into());
    }
    let keys = document["jwks_uri"].as_str().filter(|url| is_private_url(url));
    Ok(keys.ok_or_else(|| format!("{url} has no jwks_uri that starts with https://"))?.to_owned())
}

async fn get(issuer: &Issuer, url: &str) -> Result<Json, Cause> {
    let server = WebServer::new(url, issuer.ca.as_deref(), issuer.token.clone())?;
    let request = Request::get("/")
        .header(header::ACCEPT, "application/json, application/jwk-set+json")
        .header(header::USER_AGENT, "pgleash");
    let url = url.escape_debug();
    match server.send(request, String::new(), MAX_DOCUMENT_BYTES).await {
        Ok((status, body)) if status.is_success() => {
            Ok(serde_json::from_slice(&body).map_err(|error| format!("{url}: {error}"))?)
        }
        Ok((status, _)) => Err(format!("{url} answered {status}").into()),
        Err(cause) => Err(format!("{url}: {cause}").into()),
    }
}
