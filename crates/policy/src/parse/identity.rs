//! Who vouches for agents and their queries: `[issuers.*]`, `[operators.*]` and `[review]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use toml::de::DeValue;

use super::node::{Node, Result, Table};
use super::section;
use crate::{ClaimRule, Config, Issuer, Keys, Review, Secret, TenantSource, is_private_url};

const ISSUER_KEYS: &[&str] =
    &["url", "audience", "keys", "ca", "token", "name_claim", "label_claim", "rules"];

impl Config {
    /// The policies and agents must have been read.
    pub(super) fn read_identities(&mut self, root: &Table) -> Result<()> {
        self.operators = section(root, "operators", |_, node| {
            node.table(&["token"])?.required("token", Node::secret)
        })?;
        self.review = root.or("review", Review::default(), review)?;
        let issuers = section(root, "issuers", |name, node| self.issuer(name, node).map(Arc::new))?;
        let mut seen = BTreeMap::new();
        for (name, issuer) in &issuers {
            if let Some(other) = seen.insert((&issuer.url, &issuer.audience), name) {
                let message = format!(
                    "{other} and {name} have the same url and audience; put their rules in one"
                );
                return Err(root.missing("issuers", &message));
            }
        }
        self.issuers = issuers;
        Ok(())
    }

    fn issuer(&self, name: &str, node: &Node) -> Result<Issuer> {
        if self.agents.contains_key(name) || name.contains(':') {
            return Err(node.error("clients log in under an issuer's name, so it needs one that no agent has, without a colon"));
        }
        let table = node.table(ISSUER_KEYS)?;
        let keys = table.or("keys", Keys::Discovered, |node| match node.value {
            DeValue::Table(_) => {
                node.table(&["file"])?.required("file", Node::path).map(Keys::File)
            }
            _ => url(node).map(Keys::Url),
        })?;
        let rules = table.required("rules", |list| list.list(|node| self.rule(node)))?;
        Ok(Issuer {
            name: name.to_owned(),
            url: table.required("url", if keys == Keys::Discovered { url } else { owned })?,
            audience: table.required("audience", owned)?,
            keys,
            ca: table.optional("ca", Node::path)?,
            token: table.optional("token", Node::secret)?,
            name_claim: table.or("name_claim", "sub".to_owned(), owned)?,
            label_claim: table.optional("label_claim", owned)?,
            rules,
        })
    }

    fn rule(&self, node: &Node) -> Result<ClaimRule> {
        let table = node.table(&["claims", "policy", "tenant", "tenant_claim"])?;
        let claim = |(name, node): (&str, Node)| match node.value {
            DeValue::Table(_) => Err(node.error(
                "write a nested claim as a quoted path, such as \"/kubernetes.io/namespace\"",
            )),
            _ if node.scalar()?.trim_end_matches('*').contains('*') => {
                Err(node.error("a `*` can stand only at the end"))
            }
            _ => Ok((name.to_owned(), node.scalar()?)),
        };
        let claims = table
            .required("claims", Node::entries)?
            .into_iter()
            .map(claim)
            .collect::<Result<Vec<_>>>()?;
        if claims.is_empty() {
            return Err(table.missing(
                "claims",
                "name a claim; to admit all that the issuer knows, write { sub = \"*\" }",
            ));
        }
        let policies: Vec<_> = self.policies.keys().map(String::as_str).collect();
        let policy = table.required("policy", |name| name.reference("policy", &policies))?;
        let tenant =
            match (table.optional("tenant", Node::tenant)?, table.optional("tenant_claim", owned)?)
            {
                (Some(_), Some(_)) => {
                    return Err(table.missing("tenant", "does not go with `tenant_claim`"));
                }
                (fixed, claim) => fixed.map(TenantSource::Fixed).or(claim.map(TenantSource::Claim)),
            };
        match (&tenant, &self.policies[&policy]) {
            (None, policy) if self.needs_tenant(policy) => {
                return Err(table
                    .missing("tenant_claim", "its policy needs a tenant; set this, or `tenant`"));
            }
            (None, _) => {}
            (Some(TenantSource::Fixed(name)), policy) => {
                self.check_tenant(policy, Some(name)).map_err(|why| node.error(why))?
            }
            (Some(TenantSource::Claim(_)), policy) => {
                self.check_tenant(policy, None).map_err(|why| node.error(why))?
            }
        }
        Ok(ClaimRule { claims, policy, tenant })
    }
}

fn review(node: &Node) -> Result<Review> {
    let table = node.table(&["webhook", "public_url"])?;
    let web_url = |node: &Node| {
        let text = node.text()?.trim();
        match ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme)) {
            true => Ok(text.trim_end_matches('/').to_owned()),
            false => Err(node.error("expected an http:// or https:// URL")),
        }
    };
    let webhook = |node: &Node| match node.secret()? {
        literal @ Secret::Literal(_) => web_url(node).map(|_| literal),
        elsewhere => Ok(elsewhere),
    };
    Ok(Review {
        webhook: table.optional("webhook", webhook)?,
        public_url: table.optional("public_url", web_url)?,
    })
}

fn owned(node: &Node) -> Result<String> {
    node.text().map(str::to_owned)
}

fn url(node: &Node) -> Result<String> {
    match is_private_url(node.text()?) {
        true => owned(node),
        false => Err(node.error("expected an https:// URL; http:// will do only on loopback")),
    }
}
