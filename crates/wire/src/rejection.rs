//! Why a client gets no session, in the words that it is told.

use std::io;

use pgleash_connect::Expelled;
use pgleash_engine::Unidentified;
use pgwire::error::{ErrorInfo, PgWireError};
use pgwire::messages::response::ErrorResponse;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Rejection {
    /// The client left or broke TLS, so nobody is there to tell.
    #[error("pgleash: the connection was lost")]
    Gone,
    #[error("pgleash: {0}")]
    Expelled(#[from] Expelled),
    #[error("pgleash: {0}")]
    Malformed(&'static str),
    #[error("pgleash: a message of {length} bytes is over the limit of {limit} before login")]
    TooLarge { length: usize, limit: usize },
    #[error("pgleash: unsupported frontend protocol {0}.{1}: the proxy supports 3.0 to 3.2")]
    Protocol(u16, u16),
    #[error("pgleash: no user name in the start-up packet")]
    NoUser,
    #[error("pgleash: this listener needs TLS; connect with sslmode=require or stricter")]
    Plaintext,
    /// In Postgres's own words, which tools look for.
    #[error("password authentication failed for user \"{0}\"")]
    Password(String),
    #[error("pgleash: {0}")]
    Token(Unidentified),
    /// This one and those up to `Options` hold PgBouncer's words.
    #[error("SASL authentication failed for user \"{0}\"")]
    Sasl(String),
    #[error("\"trust\" authentication failed: no such user \"{0}\"")]
    Untrusted(String),
    #[error("certificate authentication failed for user \"{0}\"")]
    Certificate(String),
    #[error("unix socket login rejected: peer authentication failed for user \"{0}\"")]
    Peer(String),
    #[error("no authentication method is found: no hba rule matches this login")]
    NoRule,
    #[error("login rejected by an hba rule")]
    ByRule,
    #[error("bouncer config error: auth_type=any requires forced user")]
    NoForcedUser,
    #[error(
        "unsupported options startup parameter: only '-c config=val' and '--config=val' are allowed"
    )]
    Options,
    #[error("pgleash: a reload has changed the terms of this login; connect again")]
    Superseded,
    /// In Postgres's words and under its SQLSTATE, on which drivers try their next host.
    #[error("pgleash: the database system is shutting down")]
    Draining,
    /// Why the auth query gave no answer.
    #[error("{0}")]
    Lookup(String),
    #[error("pgleash: replication connections are refused; connect without `replication`")]
    Replication,
    #[error("pgleash: cannot use \"{0}\" in `options`; write each setting as -c name=value")]
    Option(String),
    #[error("pgleash: the start-up parameter \"{0}\" is not valid UTF-8")]
    NotUtf8(String),
}

impl Rejection {
    fn code(&self) -> &'static str {
        match self {
            Self::Gone => "08006",
            Self::Expelled(Expelled::Late(_)) => "57014",
            Self::Expelled(Expelled::Crowded) => "53300",
            Self::Malformed(_) | Self::TooLarge { .. } => "08P01",
            Self::Protocol(..) => "0A000",
            Self::NoUser | Self::Plaintext | Self::NoRule | Self::ByRule => "28000",
            Self::Untrusted(_) | Self::Certificate(_) | Self::Peer(_) => "28000",
            Self::Token(Unidentified::NoKeys) => "08004",
            Self::Password(_) | Self::Sasl(_) | Self::Token(_) => "28P01",
            Self::NoForcedUser | Self::Lookup(_) | Self::Superseded => "08004",
            Self::Replication => "42501",
            Self::Draining => "57P03",
            Self::Option(_) | Self::Options => "42601",
            Self::NotUtf8(_) => "22021",
        }
    }

    /// The rule under which it is recorded, if it is a failed login and not just a broken one.
    pub(crate) fn rule(&self) -> Option<&'static str> {
        match self {
            Self::Plaintext => Some("tls_required"),
            Self::Password(_) | Self::Sasl(_) => Some("password"),
            Self::Token(_) => Some("token"),
            Self::Untrusted(_) => Some("unknown_user"),
            Self::Certificate(_) => Some("certificate"),
            Self::Peer(_) => Some("peer"),
            Self::NoRule | Self::ByRule => Some("hba"),
            Self::Superseded => Some("reload"),
            Self::NoForcedUser => Some("forced_user"),
            Self::Lookup(_) => Some("auth_query"),
            Self::Replication => Some("replication"),
            Self::Option(_) | Self::Options | Self::NotUtf8(_) => Some("startup_parameter"),
            _ => None,
        }
    }

    /// Whether another name or password might have got in, so that trying is to be slowed.
    pub(crate) fn is_guess(&self) -> bool {
        matches!(self.rule(), Some("password" | "unknown_user" | "certificate" | "peer"))
    }

    pub(crate) fn response(&self) -> ErrorResponse {
        ErrorInfo::new("FATAL".into(), self.code().into(), self.to_string()).into()
    }
}

impl From<io::Error> for Rejection {
    fn from(_: io::Error) -> Self {
        Self::Gone
    }
}

impl From<PgWireError> for Rejection {
    /// pgwire's own texts quote the client's bytes, in which a NUL would break the reply's framing.
    fn from(_: PgWireError) -> Self {
        Self::Malformed("malformed SCRAM message, or its channel binding does not match")
    }
}
