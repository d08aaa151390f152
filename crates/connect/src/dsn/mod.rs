//! A connection string, read as libpq reads it, but with no defaults from `PG*` variables.

mod parameters;
mod settings;
mod syntax;

use std::fmt;

use pgleash_policy::{Amended, Login, PasswordCommand, Secret, SecretString};
use tokio_postgres::config::ChannelBinding;

use crate::{ConnectError, read_secret};
use parameters::Parameters;
pub(crate) use settings::{Host, Roots, ServerKind, SocketSettings, SslMode, TlsSettings};

/// Prints as `host:port/database`, and no more.
#[derive(Clone)]
pub struct Dsn {
    parameters: Parameters,
    user: String,
    password: Option<SecretString>,
    /// Gives the password, in place of `password`.
    pub(crate) command: Option<PasswordCommand>,
    database: String,
    pub(crate) hosts: Vec<Host>,
    pub(crate) kinds: &'static [ServerKind],
    pub(crate) socket: SocketSettings,
    pub(crate) tls: TlsSettings,
    pub(crate) channel_binding: ChannelBinding,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the DSN is not valid: {0}")]
pub struct DsnError(String);

impl DsnError {
    fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

const CHANNEL_BINDINGS: &[(&str, ChannelBinding)] = &[
    ("disable", ChannelBinding::Disable),
    ("prefer", ChannelBinding::Prefer),
    ("require", ChannelBinding::Require),
];

impl Dsn {
    pub fn parse(text: &str) -> Result<Self, ConnectError> {
        Ok(Self::new(Parameters::parse(text)?)?)
    }

    /// Reads the DSN and puts `login` in place of its own. The database stays the DSN's.
    pub fn resolve(dsn: &Secret, login: Option<&Login>) -> Result<Self, ConnectError> {
        let dsn = Self::read(dsn)?;
        match login {
            None => Ok(dsn),
            Some(Login { user, password: Some(password) }) => {
                dsn.with(&[("user", user)])?.with_password(password)
            }
            Some(Login { user, .. }) if *user == dsn.user => Ok(dsn),
            Some(Login { user, .. }) => Ok(dsn.with(&[("user", user), ("password", "")])?),
        }
    }

    fn read(secret: &Secret) -> Result<Self, ConnectError> {
        if let Secret::Amended(amended) = secret {
            let Amended { dsn, database, user, password } = &**amended;
            let changes = [("dbname", database), ("user", user)];
            let changes = changes.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?)));
            let dsn = Self::read(dsn)?.with(&Vec::from_iter(changes))?;
            return password.iter().try_fold(dsn, Self::with_password);
        }
        Self::parse(read_secret(secret)?.expose()).map_err(|error| match (error, secret) {
            (ConnectError::Dsn(DsnError(why)), Secret::File(path)) => {
                DsnError(format!("{why}; {} must hold it alone, unquoted", path.display())).into()
            }
            (error, _) => error,
        })
    }

    fn with_password(self, password: &Secret) -> Result<Self, ConnectError> {
        Ok(match password {
            Secret::Command(command) => {
                Self { command: Some(command.clone()), ..self.with(&[("password", "")])? }
            }
            password => self.with(&[("password", read_secret(password)?.expose())])?,
        })
    }

    /// The same database with some of libpq's parameters changed; an empty value removes one.
    pub fn with(&self, changes: &[(&'static str, &str)]) -> Result<Self, DsnError> {
        let mut parameters = self.parameters.clone();
        parameters.set("dbname", &self.database);
        for (key, value) in changes {
            parameters.set(key, value);
        }
        let keeps_password = changes.iter().all(|(key, _)| *key != "password");
        Ok(Self {
            command: self.command.clone().filter(|_| keeps_password),
            ..Self::new(parameters)?
        })
    }

    fn new(parameters: Parameters) -> Result<Self, DsnError> {
        let user = match parameters.get("user") {
            Some(user) => user.to_owned(),
            None => whoami::username().map_err(|_| DsnError::new("it names no user"))?,
        };
        let channel_binding = parameters.choice("channel_binding", CHANNEL_BINDINGS)?;
        Ok(Self {
            password: parameters.get("password").map(SecretString::from),
            command: None,
            database: parameters.get("dbname").unwrap_or(&user).to_owned(),
            user,
            hosts: Host::all(&parameters)?,
            kinds: ServerKind::wanted(&parameters)?,
            socket: SocketSettings::new(&parameters)?,
            tls: TlsSettings::new(&parameters)?,
            channel_binding: channel_binding.unwrap_or(ChannelBinding::Prefer),
            parameters,
        })
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn password(&self) -> Option<&SecretString> {
        self.password.as_ref()
    }

    /// The name and port of each host.
    pub fn hosts(&self) -> impl Iterator<Item = (&str, u16)> {
        self.hosts.iter().map(|host| (host.name.as_str(), host.port))
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    /// The `options` parameter of the start-up packet.
    pub fn startup_options(&self) -> Option<&str> {
        self.parameters.get("options")
    }

    /// The file that `sslrootcert` names.
    pub fn root_file(&self) -> Option<&std::path::Path> {
        match &self.tls.roots {
            Some(Roots::File(path)) => Some(path),
            _ => None,
        }
    }

    /// The whole DSN, password included, as `key=value` pairs.
    pub fn spell(&self) -> SecretString {
        self.parameters.spell().into()
    }
}

impl fmt::Display for Dsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        write!(f, "{}/{}", hosts.join(","), self.database)
    }
}

impl fmt::Debug for Dsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
