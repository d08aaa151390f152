//! Who is at a door.

use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use pgleash_ledger::Record;
use pgleash_policy::{Issuer, Secret};

#[derive(Clone, Debug, Default)]
pub struct Visitor {
    pub agent: String,
    pub database: String,
    pub door: &'static str,
    /// The tool that it calls, at a door that has them.
    pub tool: Option<String>,
    /// `None` on a Unix socket.
    pub peer: Option<SocketAddr>,
    pub local: Option<SocketAddr>,
    /// Of the process at the other end of a Unix socket.
    pub pid: Option<i32>,
    /// The protocol and cipher.
    pub tls: Option<String>,
    /// It runs as the proxy's own system user, and asks for the console over the Unix socket.
    pub is_owner: bool,
    /// What logs it in upstream, in place of the agent's configured password.
    pub password: Option<Secret>,
    /// `None` if it has shown a credential from the config.
    pub pass: Option<Arc<Pass>>,
}

/// What a credential from the state store or an issuer says of its holder.
#[derive(Clone, Debug, Default)]
pub struct Pass {
    /// `None` if the config declares the agent.
    pub policy: Option<String>,
    pub tenant: Option<String>,
    pub label: Option<String>,
    /// Its user name in the state store.
    pub credential: Option<String>,
    /// Tells that credential from a later one of the same name.
    pub token_sha256: Option<[u8; 32]>,
    pub expires: Option<Timestamp>,
    /// As it was declared when it vouched.
    pub issuer: Option<Arc<Issuer>>,
}

impl Visitor {
    /// A caller of tools, for questions about what it could do.
    pub fn of_tools(agent: &str, database: &str) -> Self {
        Self {
            agent: agent.into(),
            database: database.into(),
            tool: Some(String::new()),
            ..Self::default()
        }
    }

    /// The fields that all of its records share.
    pub(crate) fn record<'a>(&'a self, peer: Option<&'a str>) -> Record<'a> {
        let said = |field: fn(&Pass) -> &Option<String>| field(self.pass.as_deref()?).as_deref();
        Record {
            tenant: said(|pass| &pass.tenant),
            credential: said(|pass| &pass.credential),
            label: said(|pass| &pass.label),
            policy: said(|pass| &pass.policy),
            agent: &self.agent,
            database: &self.database,
            door: self.door,
            tool: self.tool.as_deref(),
            client: peer,
            ..Record::default()
        }
    }
}
