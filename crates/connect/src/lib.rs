//! DSNs, TLS and secrets. No error of this crate shows a password or a DSN.

mod address;
mod config_source;
mod dial;
mod dsn;
mod error;
mod files;
mod listener;
mod lobby;
mod login;
mod password;
mod password_command;
mod stamp;
mod stream;
mod throttle;
mod tls;
mod web;

pub use address::{mcp_url, reachable};
pub use config_source::{
    ConfigSource, LoadError, check_server_certificates, load_config, load_outline,
};
pub use dial::LoginError;
pub use dsn::{Dsn, DsnError};
pub use error::{ConnectError, explain};
pub use files::{FileError, SecretError, lasting_key, lasting_token, read_secret, read_text};
pub use listener::{ListenError, Listener, Ration, STRANGER_BYTES, Stranger};
pub use lobby::{Expelled, Network, Seat};
pub use login::Line;
pub use password::{Password, ScramKeys, VERIFIER_PREFIX, scram_mask};
pub use stamp::Stamp;
pub use stream::Stream;
pub use throttle::Throttle;
pub use tls::{TlsError, certified_name, describe_tls, provider, server_tls};
pub use web::{WebError, WebServer};
