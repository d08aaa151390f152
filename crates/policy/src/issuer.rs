//! Who may vouch for an agent with a signed token, and what its claims entitle it to.

use std::net::IpAddr;
use std::path::PathBuf;

use serde_json::Value as Json;

use crate::Secret;

/// An OpenID Connect provider, or a Kubernetes cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issuer {
    pub name: String,
    /// As a token's `iss` has it.
    pub url: String,
    pub audience: String,
    pub keys: Keys,
    /// Signs the certificate of the server that has the keys.
    pub ca: Option<PathBuf>,
    /// Shown to that server.
    pub token: Option<Secret>,
    pub name_claim: String,
    pub label_claim: Option<String>,
    /// The first that matches decides.
    pub rules: Vec<ClaimRule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keys {
    Discovered,
    Url(String),
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimRule {
    /// Each claim with the value that it must have. A final `*` stands for any rest.
    pub claims: Vec<(String, String)>,
    pub policy: String,
    pub tenant: Option<TenantSource>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TenantSource {
    Fixed(String),
    Claim(String),
}

impl Issuer {
    pub fn rule_for(&self, claims: &Json) -> Option<&ClaimRule> {
        let holds = |(name, wanted): &(String, String)| {
            let fits = |value: &Json| {
                text(value).is_some_and(|text| match wanted.strip_suffix('*') {
                    Some(start) => text.starts_with(start),
                    None => text == *wanted,
                })
            };
            match find(claims, name) {
                Some(Json::Array(values)) => values.iter().any(fits),
                value => value.is_some_and(fits),
            }
        };
        self.rules.iter().find(|rule| rule.claims.iter().all(holds))
    }

    /// A claim that has one value. `name` is a JSON pointer if it starts with a slash.
    pub fn claim(claims: &Json, name: &str) -> Option<String> {
        text(find(claims, name)?)
    }
}

fn find<'a>(claims: &'a Json, name: &str) -> Option<&'a Json> {
    if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) }
}

fn text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Bool(_) => Some(value.to_string()),
        // A float may stand for several ids.
        Json::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

/// Whether nobody on the way could change what comes from `url`.
pub fn is_private_url(url: &str) -> bool {
    let is_local = |rest: &str| {
        let place = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let has_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
        let host = place.rsplit_once(':').filter(has_port).map_or(place, |(host, _)| host);
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
    };
    url.starts_with("https://") || url.strip_prefix("http://").is_some_and(is_local)
}
