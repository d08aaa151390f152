//! What the operator declares: config, policies and agents.

mod authentication;
mod config;
mod ini;
mod listen;
mod name;
mod parse;
mod policy;
mod pooling;
mod reload;
mod secret;
mod vetted;

pub use authentication::{
    Arrival, AuthQuery, Authentication, HbaRule, Mapping, Method, NamePattern, Network, Transport,
};
pub use bytesize::ByteSize;
pub use config::{
    Agent, Audit, CONSOLE_DATABASE, Config, ConfigKey, Console, Database, FallbackDatabase, Log,
    LogFormat, Login, ModelFile,
};
pub use ini::{Overrides, Surroundings};
pub use listen::{
    ClientSslMode, ClientTls, DEFAULT_HTTP, DEFAULT_POSTGRES, Listen, SocketOptions, Tls,
    TlsVersions, UnixSocket,
};
pub use name::{MAX_IDENTIFIER_BYTES, Name, NameError, Names};
pub use parse::{ConfigError, nearest};
pub use policy::{McpLimits, Mode, OnLimit, Policy};
pub use pooling::{ALWAYS_TRACKED, AgentPooling, PoolMode, Pooling};
pub use secret::{Secret, SecretString};
pub use vetted::{ParameterKind, QueryParameter, VettedQuery};
