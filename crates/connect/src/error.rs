//! Why no connection to a server came about.

use std::error::Error;
use std::io;
use std::time::Duration;

use crate::{DsnError, SecretError, TlsError};

/// Each message is whole, so none has a `source` that a report would print again.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Dsn(#[from] DsnError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: io::Error },
    #[error("{server} did not answer within {} s", limit.as_secs())]
    Timeout { server: String, limit: Duration },
    #[error("{server} does not offer TLS, which sslmode asks for")]
    TlsNotOffered { server: String },
    #[error("TLS with {server} failed: {}{cause}", openssl_words(cause))]
    Handshake { server: String, cause: io::Error },
    #[error("{server} turned the connection away, or is not a Postgres server")]
    TurnedAway { server: String },
    #[error("{server} is not the kind of server that target_session_attrs asks for")]
    WrongKind { server: String },
    #[error("channel_binding=require, but the server did not log in by SCRAM over TLS")]
    Unbound,
    #[error("the server offers no supported SASL mechanism")]
    NoMechanism,
    #[error(
        "the server asks for a password, and the login has none; put it in the DSN or, for an administrator, in PGPASSWORD"
    )]
    NoPassword,
    #[error(
        "server login failed: wrong password type: the server asks for {0}, which the stored form of the password cannot give"
    )]
    WrongPasswordType(&'static str),
    #[error("login failed: {0}")]
    BrokenLogin(io::Error),
    #[error("login failed: {}", explain(.0))]
    Login(tokio_postgres::Error),
}

/// Operators and their alerts know a distrusted certificate by this phrase.
fn openssl_words(cause: &io::Error) -> &'static str {
    match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_) | rustls::Error::Other(_)) => {
            "certificate verify failed: "
        }
        _ => "",
    }
}

/// Without the server's detail, which may quote a row.
pub fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
