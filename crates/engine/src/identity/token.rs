//! Checks an issuer's token, and maps its claims to an agent, a policy and a tenant.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jsonwebtoken::dangerous::insecure_decode_claims;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Validation, decode, decode_header};
use parking_lot::Mutex;
use pgleash_policy::{Config, Issuer, TenantSource, check_tenant};
use serde_json::Value as Json;
use tokio::time::Instant;

use super::keys::KeyRing;
use super::{Identity, Unidentified, sha256};
use crate::Pass;

/// A token's signature is checked once in this time, however often it is shown.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);
const REMEMBERED_TOKENS: usize = 1024;
const MAX_CLAIM_BYTES: usize = 255;

pub(crate) struct Issuers {
    rings: Mutex<HashMap<String, Arc<KeyRing>>>,
    checked: quick_cache::sync::Cache<[u8; 32], (Instant, Identity)>,
}

impl Issuers {
    pub fn new() -> Self {
        super::signature::install();
        Self { rings: Mutex::default(), checked: quick_cache::sync::Cache::new(REMEMBERED_TOKENS) }
    }

    /// `named` is the issuer that the client says the token is from.
    pub async fn identify(
        &self,
        config: &Config,
        named: Option<&str>,
        token: &[u8],
    ) -> Result<Identity, Unidentified> {
        let issuers =
            || config.issuers.values().filter(|it| named.is_none_or(|name| name == it.name));
        let digest = sha256(token);
        if let Some((since, identity)) = self.checked.get(&digest)
            && since.elapsed() < REMEMBERED_FOR
            && issuers().any(|issuer| identity.pass.issuer.as_ref() == Some(issuer))
            && identity.pass.expires.is_some_and(|end| Timestamp::now() < end)
        {
            return Ok(identity);
        }
        // These claims only choose the keys to check it with.
        let claimed: Json = insecure_decode_claims(token).map_err(|_| Unidentified::Unknown)?;
        let is_audience = |it: &Issuer| {
            claimed["aud"] == *it.audience
                || claimed["aud"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|one| *one == *it.audience))
        };
        let issuer =
            issuers().filter(|it| claimed["iss"] == *it.url).min_by_key(|it| !is_audience(it));
        let Some(issuer) = issuer else {
            tracing::info!(
                "a token is refused: no issuer's `url` is {:.200}",
                claimed["iss"].to_string()
            );
            return Err(Unidentified::Unknown);
        };
        let identity = identity(issuer, &Box::pin(verify(&self.ring(issuer), token)).await?)?;
        self.checked.insert(digest, (Instant::now(), identity.clone()));
        Ok(identity)
    }

    fn ring(&self, issuer: &Arc<Issuer>) -> Arc<KeyRing> {
        let mut rings = self.rings.lock();
        if let Some(ring) = rings.get(&issuer.name).filter(|ring| ring.issuer == *issuer) {
            return ring.clone();
        }
        let ring = Arc::new(KeyRing::new(issuer.clone()));
        rings.insert(issuer.name.clone(), ring.clone());
        ring
    }
}

async fn verify(ring: &Arc<KeyRing>, token: &[u8]) -> Result<Json, Unidentified> {
    let header = decode_header(token).map_err(|_| Unidentified::Unknown)?;
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&ring.issuer.url]);
    validation.set_audience(&[&ring.issuer.audience]);
    validation.set_required_spec_claims(&["exp", "iss", "aud"]);
    validation.validate_nbf = true;
    for key in ring.candidates(header.kid.as_deref()).await.ok_or(Unidentified::NoKeys)? {
        let fault =
            match decode::<Json>(token, &key, &validation).map_err(|error| error.into_kind()) {
                Ok(verified) => return Ok(verified.claims),
                Err(ErrorKind::ExpiredSignature) => "has expired".to_owned(),
                Err(ErrorKind::ImmatureSignature) => "is not valid yet".to_owned(),
                Err(ErrorKind::InvalidAudience) => {
                    format!("is not for the audience {:?}", ring.issuer.audience)
                }
                Err(ErrorKind::MissingRequiredClaim(claim)) => format!("lacks the claim {claim}"),
                Err(_) => continue,
            };
        return Err(Unidentified::Unfit(fault));
    }
    tracing::info!("a token is refused: no key of the issuer {} has signed it", ring.issuer.name);
    Err(Unidentified::Unknown)
}

fn identity(issuer: &Arc<Issuer>, claims: &Json) -> Result<Identity, Unidentified> {
    // The library's leeway is for clocks that differ, which is no reason to outlast `exp`.
    let expires =
        claims["exp"].as_f64().and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
    let expires = expires
        .filter(|end| Timestamp::now() < *end)
        .ok_or_else(|| Unidentified::Unfit("has expired".into()))?;
    let rule = issuer.rule_for(claims).ok_or_else(|| {
        Unidentified::Unfit(format!("matches no rule of the issuer {}", issuer.name))
    })?;
    let claim = |name: &String| {
        let is_fit = |text: &String| {
            (1..=MAX_CLAIM_BYTES).contains(&text.len()) && !text.contains(char::is_control)
        };
        let lack = || {
            Unidentified::Unfit(format!("lacks the claim {name}, as one line of up to 255 bytes"))
        };
        Issuer::claim(claims, name).filter(is_fit).ok_or_else(lack)
    };
    let tenant = match &rule.tenant {
        None => None,
        Some(TenantSource::Fixed(tenant)) => Some(tenant.clone()),
        Some(TenantSource::Claim(name)) => Some(claim(name)?),
    };
    tenant
        .as_deref()
        .map_or(Ok(()), check_tenant)
        .map_err(|why| Unidentified::Unfit(format!("names no tenant: {why}")))?;
    let pass = Pass {
        policy: Some(rule.policy.clone()),
        tenant,
        label: issuer.label_claim.as_ref().and_then(|name| claim(name).ok()),
        credential: None,
        token_sha256: None,
        expires: Some(expires),
        issuer: Some(issuer.clone()),
    };
    Ok(Identity {
        agent: format!("{}:{}", issuer.name, claim(&issuer.name_claim)?),
        pass: Arc::new(pass),
    })
}
