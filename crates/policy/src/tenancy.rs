//! Tenants: their names, and the database and role that each may have to itself.

use std::borrow::Cow;
use std::time::Duration;

use crate::{Amended, Config, Database, MAX_IDENTIFIER_BYTES, Secret};

pub(crate) const PLACEHOLDER: &str = "{tenant}";
const MAX_TENANT_BYTES: usize = 255;
/// Until then a tenant that is not in use keeps its statistics.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(10);

/// A database and a role for each tenant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenancy {
    pub database: Pattern,
    pub user: Pattern,
    /// Each role's password is derived from it. Without one, all have the DSN's.
    pub key: Option<Secret>,
    /// Names whose database fits the pattern, but is no tenant's.
    pub except: Vec<String>,
    /// How long a tenant keeps its connections after its last statement.
    pub idle: Duration,
}

/// A name with a tenant's in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    before: String,
    after: String,
}

impl Pattern {
    pub(crate) fn new(text: &str) -> Option<Self> {
        let (before, after) = text.split_once(PLACEHOLDER)?;
        (!after.contains(PLACEHOLDER)).then(|| Self { before: before.into(), after: after.into() })
    }

    pub fn fill(&self, tenant: &str) -> String {
        format!("{}{tenant}{}", self.before, self.after)
    }

    /// The tenant that `name` would be filled in for.
    pub fn tenant_in<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.before)?.strip_suffix(&self.after)
    }

    /// Postgres would cut a longer name, which might then be another tenant's.
    fn has_room_for(&self, tenant: &str) -> bool {
        self.before.len() + tenant.len() + self.after.len() <= MAX_IDENTIFIER_BYTES
    }
}

/// An empty name is what Postgres shows for a setting that has been reset.
pub fn check_tenant(name: &str) -> Result<(), &'static str> {
    let is_text = name.trim() == name && !name.contains(char::is_control);
    match is_text && (1..=MAX_TENANT_BYTES).contains(&name.len()) {
        true => Ok(()),
        false => {
            Err("a tenant's name has 1 to 255 bytes, no control characters and no space around it")
        }
    }
}

impl Tenancy {
    pub fn check(&self, tenant: &str) -> Result<(), &'static str> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if tenant.is_empty() || !tenant.chars().all(is_plain) {
            Err("a tenant with a database of its own is named by letters, digits, `_`, `-` and `.`")
        } else if !self.database.has_room_for(tenant) || !self.user.has_room_for(tenant) {
            Err("the tenant's database or role would have a name of more than 63 bytes")
        } else if self.except.iter().any(|name| name == tenant) {
            Err("`tenants.except` lists this name")
        } else {
            Ok(())
        }
    }
}

impl Database {
    /// What stands behind this entry for one tenant. `None` if that is no tenant of it.
    pub fn for_tenant(&self, tenant: &str) -> Option<Self> {
        let tenancy = self.tenancy.as_ref().filter(|it| it.check(tenant).is_ok())?;
        let role = tenancy.user.fill(tenant);
        let amend = |dsn: &Secret| {
            let derive =
                |key: &Secret| Secret::Derived { key: key.clone().into(), role: role.clone() };
            Secret::Amended(Box::new(Amended {
                dsn: dsn.clone(),
                database: Some(tenancy.database.fill(tenant)),
                user: Some(role.clone()),
                password: tenancy.key.as_ref().map(derive),
            }))
        };
        let mut own = Self {
            primary: amend(&self.primary),
            replicas: self.replicas.iter().map(amend).collect(),
            clone: self.clone.as_ref().map(amend),
            tenancy: None,
            tenant: Some(tenant.to_owned()),
            ..self.clone()
        };
        own.pooling.server_idle_timeout = Some(tenancy.idle);
        own.pooling.database_idle_timeout = Some(FORGOTTEN_AFTER);
        Some(own)
    }
}

/// A site is a database as it is served: a config's entry, or `ENTRY/TENANT` for one with tenants.
impl Config {
    /// The site that a client who asks for `database` is sent to.
    pub fn site_name(&self, database: &str, tenant: Option<&str>) -> String {
        match tenant.filter(|_| self.tenancy(database).is_some()) {
            Some(tenant) => format!("{database}/{tenant}"),
            None => database.to_owned(),
        }
    }

    pub fn site(&self, name: &str) -> Option<Cow<'_, Database>> {
        match self.tenant_site(name) {
            Some((database, tenant)) => {
                self.databases.get(database)?.for_tenant(tenant).map(Cow::Owned)
            }
            None => self.database(name),
        }
    }

    pub fn has_site(&self, name: &str) -> bool {
        match self.tenant_site(name) {
            Some((database, tenant)) => {
                self.tenancy(database).is_some_and(|it| it.check(tenant).is_ok())
            }
            None => self.database(name).is_some(),
        }
    }

    /// The entry and the tenant, if the name has that form.
    pub fn tenant_site<'a>(&self, name: &'a str) -> Option<(&'a str, &'a str)> {
        name.rsplit_once('/').filter(|(database, _)| self.tenancy(database).is_some())
    }

    /// The config's entry that a site is served by.
    pub fn entry_of<'a>(&self, site: &'a str) -> &'a str {
        self.tenant_site(site).map_or(site, |(entry, _)| entry)
    }

    pub fn tenancy(&self, database: &str) -> Option<&Tenancy> {
        self.databases.get(database)?.tenancy.as_ref()
    }
}
