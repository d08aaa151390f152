//! Passwords and DSNs, and where they are kept.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// Where a password, token or DSN comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Secret {
    Literal(SecretString),
    File(PathBuf),
    Env(String),
    /// A password for Postgres that a program prints.
    Command(PasswordCommand),
    /// The password of one of many roles, computed from a key that they share.
    Derived {
        key: Box<Secret>,
        role: String,
    },
    /// A DSN with other values in place of its own.
    Amended(Box<Amended>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PasswordCommand {
    pub program: String,
    pub arguments: Vec<SecretString>,
    /// Where it runs.
    pub folder: PathBuf,
    /// How long its answer is used.
    pub cache: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Amended {
    pub dsn: Secret,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Option<Secret>,
}

/// Text that never prints.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SecretString(String);

impl SecretString {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for SecretString {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for SecretString {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl fmt::Debug for SecretString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
