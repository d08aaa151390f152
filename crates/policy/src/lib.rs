//! What the operator declares: config, policies and agents.

mod authentication;
mod config;
mod ini;
mod inventory;
mod issuer;
mod lake;
mod listen;
mod name;
mod parse;
mod policy;
mod pooling;
mod reload;
mod secret;
pub mod spelling;
mod tenancy;
mod vetted;
mod writes;

pub use authentication::{
    Arrival, AuthQuery, Authentication, HbaRule, Mapping, Method, NamePattern, Network, Transport,
};
pub use bytesize::ByteSize;
pub use config::{
    Agent, Audit, CONSOLE_DATABASE, Config, ConfigKey, Console, Database, FallbackDatabase, Log,
    LogFormat, Login, ModelFile, Review,
};
pub use ini::{Overrides, Surroundings};
pub use inventory::{
    Access, DateUnit, Inventory, InventoryFile, ListedColumn, ListedTable, Mask, Sensitivity,
};
pub use issuer::{ClaimRule, Issuer, Keys, TenantSource, is_private_url};
pub use lake::{Area, Bucket, Lake, LakeTerms, Location, Scope, Trino};
pub use listen::{
    ClientSslMode, ClientTls, DEFAULT_HTTP, DEFAULT_POSTGRES, Listen, SocketOptions, Tls,
    TlsVersions, UnixSocket,
};
pub use name::{MAX_IDENTIFIER_BYTES, Name, NameError, Names};
pub use parse::{ConfigError, JSON_SCHEMA, nearest, parse_duration};
pub use policy::{Budget, McpLimits, Mode, OnLimit, PlanLimits, Policy};
pub use pooling::{ALWAYS_TRACKED, AgentPooling, PoolMode, Pooling};
pub use secret::{Amended, PasswordCommand, Secret, SecretString};
pub use tenancy::{Pattern, Tenancy, check_tenant};
pub use vetted::{
    ParameterKind, QueryParameter, VettedQuery, check_argument_name, check_tool_name,
};
pub use writes::{Operation, WritableTable, Writer, Writes};
