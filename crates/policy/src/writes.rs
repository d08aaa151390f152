//! What an agent may change, and the login that it changes it with.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Agent, Amended, Config, Login, Name, Names, Policy, Secret};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writes {
    pub tables: Vec<WritableTable>,
    /// With those that cascades and triggers change.
    pub max_rows: u64,
    pub needs_approval: bool,
    /// A change of more rows than this takes two reviewers.
    pub second_reviewer_above: u64,
    pub expires: Duration,
    pub lock_timeout: Duration,
    /// Here and in the next two lists, what stands before a name's dot is its table.
    pub allow_cascades: Names,
    pub allow_triggers: Names,
    pub allow_rules: Names,
    /// The policy's own list was made for transactions that are rolled back, so it does not count.
    pub allow_functions: Names,
    /// Queries that must give true after a write, by name.
    pub assertions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WritableTable {
    /// Without a schema it is the one that the search path finds.
    pub name: Name,
    /// As the catalog spells them. `None` is all that the agent can read.
    pub columns: Option<Vec<String>>,
    pub operations: Vec<Operation>,
    /// The columns that a trigger fills with another value each time.
    pub new_by_nature: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Writer {
    Dsn(Secret),
    /// Another role at the database's address.
    Login(Login),
}

impl Default for Writes {
    fn default() -> Self {
        Self {
            tables: Vec::new(),
            max_rows: 10,
            needs_approval: true,
            second_reviewer_above: 100,
            expires: Duration::from_hours(24),
            lock_timeout: Duration::from_secs(1),
            allow_cascades: Names::default(),
            allow_triggers: Names::default(),
            allow_rules: Names::default(),
            allow_functions: Names::default(),
            assertions: BTreeMap::new(),
        }
    }
}

impl WritableTable {
    pub fn lists(&self, column: &str) -> bool {
        self.columns.as_ref().is_none_or(|all| all.iter().any(|it| it == column))
    }
}

impl Operation {
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }

    pub fn keyword(self) -> String {
        self.name().to_ascii_uppercase()
    }
}

impl Writer {
    fn dsn(&self, address: &Secret) -> Secret {
        match self {
            Self::Dsn(dsn) => dsn.clone(),
            Self::Login(Login { user, password }) => Secret::Amended(Box::new(Amended {
                dsn: address.clone(),
                database: None,
                user: Some(user.clone()),
                password: password.clone(),
            })),
        }
    }
}

impl Config {
    /// The DSN that this agent writes with in a site, or why it has none. Whoever has chosen its
    /// reading role must choose its writing one, or row-level security would take it for another.
    pub fn writer(&self, site: &str, agent: &Agent, policy: &Policy) -> Result<Secret, String> {
        let entry = self.entry_of(site);
        let database =
            self.database(entry).ok_or_else(|| format!("there is no database {entry}"))?;
        let common = database.writer.as_ref().map(|it| it.dsn(&database.primary));
        let own = match (&agent.writer, &policy.writer) {
            (Some(writer), _) => Some(writer),
            _ if agent.login.is_some() || database.logs_in_as_client => {
                return Err("an agent with a `login` of its own needs its own `writer`".into());
            }
            (_, None) if policy.login.is_some() => {
                return Err("a policy with a `login` of its own needs its own `writer`".into());
            }
            (_, writer) => writer.as_ref(),
        };
        let dsn = own.map(|it| it.dsn(common.as_ref().unwrap_or(&database.primary))).or(common);
        let dsn = dsn.ok_or_else(|| format!("the database {entry} has no `writer`"))?;
        Ok(match self.tenant_site(site).zip(database.tenancy.as_ref()) {
            Some(((_, tenant), tenancy)) => {
                let database = Some(tenancy.database.fill(tenant));
                Secret::Amended(Box::new(Amended { dsn, database, user: None, password: None }))
            }
            None => dsn,
        })
    }

    /// What keeps a policy's `writes` from working.
    pub(crate) fn write_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for policy in self.policies.values() {
            let Some(writes) = &policy.writes else { continue };
            let fault = |agent: &Agent| {
                let faults = policy.databases.iter().map(|it| self.writer(it, agent, policy).err());
                faults.collect::<Option<Vec<_>>>()?.into_iter().next()
            };
            let agents = self.agents.iter().filter(|(_, it)| it.policy == policy.name);
            warnings.extend(agents.filter_map(|(name, agent)| {
                Some(format!("agents.{name}: cannot write: {}", fault(agent)?))
            }));
            warnings.extend((writes.needs_approval && self.operators.is_empty()).then(|| {
                format!(
                    "policies.{}.writes: no operator could approve a write; add [operators.NAME]",
                    policy.name
                )
            }));
        }
        warnings
    }
}
