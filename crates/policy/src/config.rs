//! A checked config, and its defaults.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;

use crate::{
    AgentPooling, Authentication, InventoryFile, Issuer, Lake, Listen, Policy, Pooling, Secret,
    Tenancy, Writer,
};

/// The name under which clients reach the admin console.
pub const CONSOLE_DATABASE: &str = "pgbouncer";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub state_dir: PathBuf,
    /// The DSN of a fleet's state store. Without it the store is a file in `state_dir`.
    pub state_store: Option<Secret>,
    /// How long agents are served while that store cannot be read for revocations.
    pub state_store_grace: Duration,
    pub listen: Listen,
    pub log: Log,
    pub audit: Audit,
    pub databases: BTreeMap<String, Database>,
    /// The databases that are not Postgres. No name is in both.
    pub lakes: BTreeMap<String, Lake>,
    pub policies: BTreeMap<String, Arc<Policy>>,
    pub agents: BTreeMap<String, Agent>,
    pub issuers: BTreeMap<String, Arc<Issuer>>,
    /// Each one's token, for the console, the HTTP API and reviews.
    pub operators: BTreeMap<String, Secret>,
    pub review: Review,
    /// Serves every name that `databases` lacks.
    pub fallback_database: Option<FallbackDatabase>,
    /// For a user whom `agents` lacks and who has logged in all the same, by the auth query.
    pub fallback_agent: Option<Agent>,
    pub authentication: Authentication,
    pub console: Console,
    /// Read again whenever it changes.
    pub auth_file: Option<PathBuf>,
    pub pidfile: Option<PathBuf>,
    /// The system user to run as.
    pub run_as: Option<String>,
    /// What the operator should hear about, though it does not stop start-up.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    pub format: LogFormat,
    pub level: String,
    pub file: Option<PathBuf>,
    pub connections: bool,
    pub disconnections: bool,
    /// Errors that the proxy itself sends to clients.
    pub pooler_errors: bool,
    /// A line of statistics each `Console::stats_period`.
    pub stats: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Console {
    pub admin_users: Vec<String>,
    pub stats_users: Vec<String>,
    /// `pgbouncer` needs no password on the Unix socket, if it runs as the proxy's system user.
    pub admits_owner: bool,
    /// For stats users; 0 is no limit.
    pub max_clients: u32,
    /// What averages are taken over.
    pub stats_period: Duration,
    /// The rows of SHOW CONFIG.
    pub keys: Vec<ConfigKey>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigKey {
    pub name: &'static str,
    pub value: Option<String>,
    pub default: Option<&'static str>,
    pub is_changeable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
    /// `TIME [PID] LEVEL message`, which log shippers and CloudNativePG parse.
    Pgbouncer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audit {
    pub rotate_at: ByteSize,
    pub retention: Option<Duration>,
    /// `serve` writes each line to standard output too.
    pub stdout: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Review {
    /// The URL that hears of each new entry.
    pub webhook: Option<Secret>,
    /// Where operators reach the HTTP listener, for a link in that news. It ends in no slash.
    pub public_url: Option<String>,
}

/// A role on the upstream server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: String,
    pub password: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Database {
    pub description: Option<String>,
    pub primary: Secret,
    pub replicas: Vec<Secret>,
    /// A copy, on which statements under review are rehearsed.
    pub clone: Option<Secret>,
    /// For guarded writes, by agents that have none of their own.
    pub writer: Option<Writer>,
    pub watchdog: Option<Login>,
    /// For each role; 0 is no limit.
    pub pool_size: u32,
    pub max_replica_lag: Duration,
    pub primary_fallback: bool,
    /// The DSN names no user: each client logs in upstream as itself.
    pub logs_in_as_client: bool,
    /// Sent in each backend's start-up packet.
    pub parameters: BTreeMap<String, String>,
    pub auth_query: Option<crate::AuthQuery>,
    pub pooling: Pooling,
    /// The keys that its line in a pgbouncer.ini sets, rather than inherits.
    pub own_keys: Vec<&'static str>,
    /// By the name of its tool.
    pub queries: BTreeMap<String, crate::VettedQuery>,
    pub semantic_model: Option<ModelFile>,
    pub inventory: Option<InventoryFile>,
    /// For each role that is provisioned.
    pub connection_limit: Option<u32>,
    /// The entry itself is then never served; see [`Database::for_tenant`].
    pub tenancy: Option<Tenancy>,
    /// The one that it has been made for.
    pub tenant: Option<String>,
}

/// An Apache Ossie file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelFile {
    pub path: PathBuf,
    /// Whoever loads the config fills it in, so that the text which is checked is the one in force.
    pub text: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FallbackDatabase {
    /// Its `primary` is a literal in `key=value` form.
    pub template: Database,
    /// Every name leads to the one database that the DSN names.
    pub has_dbname: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Agent {
    pub policy: String,
    pub tenant: Option<String>,
    /// Plain text, an MD5 hash or a SCRAM verifier. An empty one matches nothing.
    pub password: Option<Secret>,
    pub token: Option<Secret>,
    pub login: Option<Login>,
    pub writer: Option<Writer>,
    /// Keyed by lower-case name.
    pub settings: BTreeMap<String, String>,
    pub pooling: AgentPooling,
}

pub(crate) const STATE_DIR: &str = "state";

impl Config {
    /// One database and one agent under the default policy, with no file.
    pub fn single(database: &str, primary: Secret, agent: &str, password: Secret) -> Self {
        let policy = Policy { databases: vec![database.to_owned()], ..Policy::default() };
        let credentials =
            Agent { policy: policy.name.clone(), password: Some(password), ..Agent::default() };
        Self {
            databases: BTreeMap::from([(database.to_owned(), Database::new(primary))]),
            policies: BTreeMap::from([(policy.name.clone(), Arc::new(policy))]),
            agents: BTreeMap::from([(agent.to_owned(), credentials)]),
            ..Self::default()
        }
    }

    /// The database of this name, or what the fallback makes of the name.
    pub fn database(&self, name: &str) -> Option<Cow<'_, Database>> {
        if let Some(database) = self.databases.get(name) {
            return Some(Cow::Borrowed(database));
        }
        let is_free = |_: &_| {
            name != CONSOLE_DATABASE
                && !self.lakes.contains_key(name)
                && self.tenant_site(name).is_none()
        };
        let fallback = self.fallback_database.as_ref().filter(is_free)?;
        let mut database = Cow::Borrowed(&fallback.template);
        if let (Secret::Literal(dsn), false) = (&fallback.template.primary, fallback.has_dbname) {
            let dsn = format!("{} {}", dsn.expose(), crate::spelling::dsn_pair("dbname", name));
            database.to_mut().primary = Secret::Literal(dsn.into());
        }
        Some(database)
    }

    /// The agent that a client who has logged in as `user` acts as.
    pub fn agent(&self, user: &str) -> Option<&Agent> {
        self.agents.get(user).or(self.fallback_agent.as_ref())
    }

    pub fn reaches(&self, agent: &Agent, database: &str) -> bool {
        self.policies.get(&agent.policy).is_some_and(|policy| policy.admits(database))
    }

    /// The roles besides the DSN's that agents use in a site. A tenant's database has one role.
    pub fn own_logins(&self, site: &str) -> Vec<Login> {
        if self.tenant_site(site).is_some() || self.tenancy(site).is_some() {
            return Vec::new();
        }
        let agents = self.agents.values().filter(|it| it.login.is_some() && self.reaches(it, site));
        let policies = self.policies.values().filter(|policy| policy.admits(site));
        agents.flat_map(|it| &it.login).chain(policies.flat_map(|it| &it.login)).cloned().collect()
    }

    /// False if `policy` names no login and is only for agents that each have their own.
    pub fn has_common_role(&self, policy: &Policy) -> bool {
        let mut agents =
            self.agents.values().filter(|agent| agent.policy == policy.name).peekable();
        let is_issued =
            self.issuers.values().flat_map(|it| &it.rules).any(|rule| rule.policy == policy.name);
        policy.login.is_some()
            || is_issued
            || agents.peek().is_none()
            || agents.any(|agent| agent.login.is_none())
    }

    /// Why a tenant makes no sense under `policy`, if so.
    pub fn check_tenant(&self, policy: &Policy, tenant: Option<&str>) -> Result<(), String> {
        let tenancies = || policy.databases.iter().filter_map(|name| self.tenancy(name));
        let has_tenants = tenancies().next().is_some()
            || policy.any_database && self.databases.values().any(|it| it.tenancy.is_some())
            || self.lakes.keys().any(|it| policy.admits(it) && self.is_tenants_lake(policy, it));
        if !policy.sets_tenant() && !has_tenants {
            // The agent would seem to be confined, and read every tenant's rows.
            return Err(format!(
                "a tenant would restrict nothing: the policy {} has no {{tenant}} in its settings or lake, and no database with tenants",
                policy.name
            ));
        }
        let check = |tenant| {
            crate::check_tenant(tenant)
                .and_then(|()| tenancies().try_for_each(|it| it.check(tenant)))
        };
        tenant.map_or(Ok(()), check).map_err(str::to_owned)
    }

    /// Whether an agent under `policy` can do nothing without a tenant.
    pub fn needs_tenant(&self, policy: &Policy) -> bool {
        let has_tenants =
            |name: &String| self.tenancy(name).is_some() || self.is_tenants_lake(policy, name);
        policy.sets_tenant()
            || !policy.databases.is_empty() && policy.databases.iter().all(has_tenants)
    }
}

/// Serves nobody.
impl Default for Config {
    fn default() -> Self {
        Self {
            state_dir: STATE_DIR.into(),
            state_store: None,
            state_store_grace: Duration::from_mins(5),
            listen: Listen::default(),
            log: Log::default(),
            audit: Audit::default(),
            databases: BTreeMap::new(),
            lakes: BTreeMap::new(),
            policies: BTreeMap::new(),
            agents: BTreeMap::new(),
            issuers: BTreeMap::new(),
            operators: BTreeMap::new(),
            review: Review::default(),
            fallback_database: None,
            fallback_agent: None,
            authentication: Authentication::default(),
            console: Console::default(),
            auth_file: None,
            pidfile: None,
            run_as: None,
            warnings: Vec::new(),
        }
    }
}

impl Default for Console {
    fn default() -> Self {
        Self {
            admin_users: Vec::new(),
            stats_users: Vec::new(),
            admits_owner: false,
            max_clients: 0,
            stats_period: Duration::from_secs(60),
            keys: Vec::new(),
        }
    }
}

impl Database {
    pub fn new(primary: Secret) -> Self {
        Self {
            description: None,
            primary,
            replicas: Vec::new(),
            clone: None,
            writer: None,
            watchdog: None,
            pool_size: 20,
            max_replica_lag: Duration::from_secs(10),
            primary_fallback: true,
            logs_in_as_client: false,
            parameters: BTreeMap::new(),
            auth_query: None,
            pooling: Pooling::default(),
            own_keys: Vec::new(),
            queries: BTreeMap::new(),
            semantic_model: None,
            inventory: None,
            connection_limit: None,
            tenancy: None,
            tenant: None,
        }
    }
}

impl Log {
    /// The level for PgBouncer's `verbose`, or its number of `-v` flags.
    pub fn level_for(verbosity: u8) -> &'static str {
        match verbosity {
            0 => "info",
            1 => "debug",
            _ => "trace",
        }
    }
}

impl Default for Log {
    fn default() -> Self {
        Self {
            format: LogFormat::Text,
            level: "info".to_owned(),
            file: None,
            connections: false,
            disconnections: false,
            pooler_errors: false,
            stats: false,
        }
    }
}

impl Default for Audit {
    fn default() -> Self {
        Self { rotate_at: ByteSize::mb(10), retention: None, stdout: false }
    }
}
