//! What can go wrong toward Postgres, in one wording for the operator and another for a client.

use std::sync::Arc;
use std::time::Duration;

use pgleash_connect::{ConnectError, LoginError};

use crate::Pressure;
use crate::pool::limits::Setback;

/// An error that Postgres sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{message} (SQLSTATE {code})")]
pub struct ServerError {
    pub code: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// In characters of the statement, from 1.
    pub position: Option<u32>,
    /// It arose inside something else, such as a function.
    pub has_context: bool,
}

impl ServerError {
    /// It comes of the moment, and not of the statement.
    pub fn is_circumstantial(&self) -> bool {
        is_circumstantial(&self.code)
    }
}

pub fn is_circumstantial(code: &str) -> bool {
    ["08", "40", "53", "55", "57"].iter().any(|class| code.starts_with(class))
}

/// `Display` is for the operator's log and may name a host; [`Self::for_client`] never does.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UpstreamError {
    #[error("{0}")]
    Connection(Arc<str>),
    #[error("the server did not answer in time")]
    TimedOut,
    #[error("{0}")]
    Server(Box<ServerError>),
    #[error(
        "the login \"{0}\" is a superuser, and the database would stop nothing that it does. \
         Make a read-only role with `pgleash init --upstream ADMIN_DSN` and use that"
    )]
    Superuser(Arc<str>),
    #[error("the writer's DSN leads to {0}, which is not the database that `primary` leads to")]
    OtherDatabase(Arc<str>),
    #[error("no replica is healthy and within max_replica_lag, and primary_fallback is off")]
    NoReplica,
    #[error(
        "no server that is reachable is a primary, which SERIALIZABLE needs; use REPEATABLE READ"
    )]
    NoPrimary,
    #[error("SERIALIZABLE needs the primary, and primary_fallback is off; use REPEATABLE READ")]
    PrimaryForbidden,
    #[error("no server is both reachable and within max_replica_lag")]
    NoServer,
    #[error("the catalog cannot be read, so no statement can be judged: {0}")]
    NoCatalog(Arc<str>),
    /// Postgres refused a client's start-up setting.
    #[error("{0}")]
    Setting(Box<ServerError>),
    /// The server asks for a password that the login lacks, or has in the wrong form.
    #[error("{0}")]
    Password(Arc<str>),
    /// A refused login, which the client of a pgbouncer.ini hears in the server's own words.
    #[error("{0}")]
    Refused(Box<ServerError>),
    /// Why the last attempt failed, until the next is due.
    #[error("server login has been failing, cached error: {0} (server_login_retry)")]
    Failing(&'static str),
    #[error(transparent)]
    Pressure(#[from] Pressure),
}

const TOO_MANY_CONNECTIONS: &str = "53300";
const CANNOT_CONNECT_NOW: &str = "57P03";

impl UpstreamError {
    /// The SQLSTATE for a client. The server's own would mislead: 28P01 is not about the client's password.
    pub fn code(&self) -> &str {
        match self {
            Self::Setting(error) | Self::Refused(error) => &error.code,
            Self::Server(_) if self.is_server_full() => TOO_MANY_CONNECTIONS,
            Self::Server(error) if !error.code.starts_with("57") => "08004",
            Self::Superuser(_) | Self::OtherDatabase(_) | Self::Password(_) => "08004",
            Self::NoPrimary | Self::PrimaryForbidden => "0A000",
            _ => CANNOT_CONNECT_NOW,
        }
    }

    pub fn for_client(&self) -> String {
        let cause = match self {
            Self::Setting(error) | Self::Refused(error) => return error.message.clone(),
            Self::NoReplica
            | Self::NoPrimary
            | Self::PrimaryForbidden
            | Self::NoServer
            | Self::Failing(_) => {
                return format!("pgleash: {self}");
            }
            Self::OtherDatabase(_) => {
                "the `writer` and the `primary` are different databases; tell the operator"
            }
            Self::NoCatalog(_) => "the database's catalog cannot be read; try again shortly",
            Self::Server(_) if self.is_server_full() => {
                "the database has no connection to spare; try again shortly"
            }
            _ if self.code() == CANNOT_CONNECT_NOW => {
                "the database is unavailable; try again shortly"
            }
            _ => "the proxy cannot log in to the database; its log tells the operator why",
        };
        format!("pgleash: {cause}")
    }

    pub(crate) fn is_server_full(&self) -> bool {
        matches!(self, Self::Server(error) | Self::Refused(error) if error.code == TOO_MANY_CONNECTIONS)
    }

    pub(crate) fn setback(&self) -> Setback {
        match self.code() {
            TOO_MANY_CONNECTIONS => Setback::ServerFull,
            code if code.starts_with("57") => Setback::Outage,
            _ => Setback::Refusal,
        }
    }

    /// A failed login as the client of a pgbouncer.ini gets it.
    pub(crate) fn passed_on(self) -> Self {
        match self {
            Self::Server(error) => Self::Refused(error),
            Self::Password(message) => Self::Refused(Box::new(ServerError {
                code: "08004".into(),
                message: message.to_string(),
                ..ServerError::default()
            })),
            other => other,
        }
    }

    /// A failed login, for a client that comes before the next attempt.
    pub(crate) fn recalled(&self) -> Self {
        match self {
            Self::TimedOut => Self::Failing("connect timeout"),
            Self::Connection(_) => Self::Failing("connect failed"),
            other => other.clone(),
        }
    }

    /// A failed login in the words that operators search PgBouncer's log for.
    pub(crate) fn closing_reason(&self) -> String {
        match self {
            Self::TimedOut => "connect timeout".into(),
            Self::Refused(error) => error.message.clone(),
            // The standard library gives a resolver's failure no kind of its own.
            Self::Connection(cause) if cause.contains("failed to lookup address") => {
                format!("server DNS lookup failed: {cause}")
            }
            other => format!("connect failed: {other}"),
        }
    }

    pub(crate) fn protocol(what: &str) -> Self {
        Self::Connection(what.into())
    }

    /// Libraries keep the useful half of a message in its source.
    fn with_sources(error: &dyn std::error::Error) -> Self {
        let mut text = error.to_string();
        for source in std::iter::successors(error.source(), |error| error.source()) {
            let source = source.to_string();
            if !text.contains(&source) {
                text = format!("{text}: {source}");
            }
        }
        Self::Connection(text.into())
    }
}

impl From<std::io::Error> for UpstreamError {
    fn from(error: std::io::Error) -> Self {
        Self::with_sources(&error)
    }
}

impl From<ConnectError> for UpstreamError {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Login(error) => error.into(),
            ConnectError::Timeout { .. } => Self::TimedOut,
            ConnectError::NoPassword | ConnectError::WrongPasswordType(_) => {
                Self::Password(error.to_string().into())
            }
            other => Self::with_sources(&other),
        }
    }
}

impl LoginError for UpstreamError {
    fn sqlstate(&self) -> Option<&str> {
        match self {
            Self::Server(error) => Some(&error.code),
            _ => None,
        }
    }
}

impl From<tokio_postgres::Error> for UpstreamError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(error) = error.as_db_error() else { return Self::with_sources(&error) };
        Self::Server(Box::new(ServerError {
            code: error.code().code().to_owned(),
            message: error.message().to_owned(),
            detail: error.detail().map(str::to_owned),
            hint: error.hint().map(str::to_owned),
            position: None,
            has_context: error.where_().is_some(),
        }))
    }
}

/// Bounds a request to a server that may never answer.
pub(crate) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, UpstreamError>>,
) -> Result<T, UpstreamError> {
    tokio::time::timeout(limit, request).await.unwrap_or(Err(UpstreamError::TimedOut))
}
