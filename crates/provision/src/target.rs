//! One database of a config, or one tenant's, with the roles that the config expects there.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use pgleash_connect::Dsn;
use pgleash_policy::{Amended, Config, Database, Inventory, Login, Mode, Policy, Secret, Tenancy};

use crate::ProvisionError;

pub struct Target {
    /// As the config names it; `NAME/TENANT` for a tenant's.
    pub name: String,
    /// As Postgres names it.
    pub database: String,
    pub(crate) declared: Database,
    /// If it is a tenant's.
    pub(crate) tenancy: Option<Tenancy>,
    pub(crate) roles: Vec<AgentRole>,
    /// The roles of other entries for the same database, which their own plans govern.
    pub(crate) neighbours: Vec<String>,
    /// Each writing role, with a policy that it writes for.
    pub(crate) writers: Vec<(String, Arc<Policy>)>,
}

/// A role that the proxy logs in as.
pub(crate) struct AgentRole {
    pub name: String,
    /// `None` is the DSN's own.
    pub login: Option<Login>,
    /// Of the agents that use it. The DSN's role may have none.
    pub policies: Vec<Arc<Policy>>,
    pub connection_limit: u32,
}

impl Target {
    /// Reads no password, since `apply` may have yet to make it.
    pub fn new(
        config: &Config,
        database: &str,
        tenant: Option<&str>,
    ) -> Result<Self, ProvisionError> {
        if let Some((tenancy, tenant)) = config.tenancy(database).zip(tenant) {
            tenancy.check(tenant).map_err(|why| ProvisionError::Target(why.into()))?;
        }
        let name = config.site_name(database, tenant);
        let unknown = || ProvisionError::Target(format!("the config has no database {database:?}"));
        let declared = config.site(&name).ok_or_else(unknown)?.into_owned();
        let dsn = Dsn::resolve(&without_password(&declared.primary), None)?;
        let mut roles = roles(config, database, &declared, dsn.user());
        let mut neighbours = Vec::new();
        for (entry, other) in
            config.databases.iter().filter(|(name, it)| *name != database && it.tenancy.is_none())
        {
            let Ok(theirs) = Dsn::resolve(&without_password(&other.primary), None) else {
                continue;
            };
            let inventories = declared.inventory.as_ref().zip(other.inventory.as_ref());
            let shares_views = inventories.filter(|(a, b)| {
                theirs.to_string() == dsn.to_string() && a.listed.schema == b.listed.schema
            });
            if shares_views.is_some_and(|(a, b)| a.listed != b.listed) {
                let message = format!(
                    "{database} and {entry} are one database, with two inventories; give each its own `schema`"
                );
                return Err(ProvisionError::Target(message));
            }
            for (name, role) in self::roles(config, entry, other, theirs.user()) {
                let Some(own) = roles.get_mut(&name) else {
                    neighbours.extend(shares_views.map(|_| name));
                    continue;
                };
                // A role belongs to the whole server, so its limit must cover each database that it serves.
                own.connection_limit = own.connection_limit.saturating_add(role.connection_limit);
                role.policies
                    .iter()
                    .filter(|_| shares_views.is_some())
                    .for_each(|policy| own.serve(policy));
            }
        }
        let tenancy = config.tenancy(database).cloned();
        Ok(Self {
            writers: writers(config, &name),
            name,
            database: dsn.database().to_owned(),
            declared,
            tenancy,
            roles: roles.into_values().collect(),
            neighbours,
        })
    }

    /// The proxy's own way in.
    pub fn dsn(&self) -> Result<Dsn, ProvisionError> {
        self.dsn_of(None)
    }

    pub fn is_enforced(&self) -> bool {
        self.roles.iter().any(AgentRole::is_enforced)
    }

    /// Leaves out the roles that only observed traffic uses, which are an application's own.
    pub fn only_enforced(mut self) -> Self {
        self.roles.retain(|role| role.is_enforced() || role.policies.is_empty());
        self
    }

    pub(crate) fn inventory(&self) -> Option<&Inventory> {
        self.declared.inventory.as_ref().map(|file| &*file.listed)
    }

    pub(crate) fn dsn_of(&self, login: Option<&Login>) -> Result<Dsn, ProvisionError> {
        Ok(Dsn::resolve(&self.declared.primary, login)?)
    }

    /// The file that the login's password is to come from, if there is none yet.
    pub(crate) fn missing_secret<'a>(&'a self, login: Option<&'a Login>) -> Option<&'a Path> {
        let mut secret =
            login.and_then(|it| it.password.as_ref()).unwrap_or(&self.declared.primary);
        loop {
            secret = match secret {
                Secret::Amended(amended) => amended.password.as_ref().unwrap_or(&amended.dsn),
                Secret::Derived { key, .. } => key,
                Secret::File(path) if !path.exists() => return Some(path),
                _ => return None,
            }
        }
    }

    /// `admin`, in this database.
    pub fn as_admin(&self, admin: &Dsn) -> Result<Dsn, ProvisionError> {
        Ok(admin.with(&[("dbname", &self.database)])?)
    }
}

impl AgentRole {
    fn serve(&mut self, policy: &Arc<Policy>) {
        if !self.policies.iter().any(|own| own.name == policy.name) {
            self.policies.push(policy.clone());
        }
    }

    pub fn is_enforced(&self) -> bool {
        self.policies.iter().any(|policy| policy.mode == Mode::Enforce)
    }
}

/// The tenants that have a database on the server.
pub async fn tenants(admin: &Dsn, tenancy: &Tenancy) -> Result<Vec<String>, ProvisionError> {
    let sql = "select datname::text from pg_catalog.pg_database
        where datallowconn and not datistemplate and datname operator(pg_catalog.<>) 'postgres' order by datname";
    let rows = admin.client("pgleash provision").await?.query(sql, &[]).await?;
    let names = rows.iter().filter_map(|row| tenancy.database.tenant_in(row.try_get(0).ok()?));
    Ok(names
        .filter(|name| !tenancy.except.iter().any(|it| it == name))
        .map(str::to_owned)
        .collect())
}

fn roles(
    config: &Config,
    database: &str,
    declared: &Database,
    own: &str,
) -> BTreeMap<String, AgentRole> {
    // Room for two proxies, as during a rollout, and for their monitors and watchdogs.
    let connection_limit = declared
        .connection_limit
        .unwrap_or(declared.pool_size.saturating_mul(2).saturating_add(10));
    let mut roles = BTreeMap::new();
    let mut enlist = |login: Option<Login>, policy: Option<&Arc<Policy>>| {
        let login = login.filter(|_| declared.tenant.is_none());
        let name = login.as_ref().map_or(own, |it| &it.user).to_owned();
        let role = roles.entry(name.clone()).or_insert(AgentRole {
            name,
            login,
            policies: Vec::new(),
            connection_limit,
        });
        policy.into_iter().for_each(|policy| role.serve(policy));
    };
    if !declared.logs_in_as_client {
        enlist(None, None);
    }
    for policy in config.policies.values().filter(|policy| policy.admits(database)) {
        let agents = config.agents.iter().filter(|(_, agent)| agent.policy == policy.name);
        if policy.login.is_some() || !declared.logs_in_as_client && config.has_common_role(policy) {
            enlist(policy.login.clone(), Some(policy));
        }
        for (name, agent) in agents {
            let itself = declared
                .logs_in_as_client
                .then(|| Login { user: name.clone(), password: agent.password.clone() });
            enlist(agent.login.clone().or_else(|| policy.login.clone()).or(itself), Some(policy));
        }
    }
    roles
}

fn writers(config: &Config, site: &str) -> Vec<(String, Arc<Policy>)> {
    let (mut writers, undeclared) = (BTreeMap::new(), Default::default());
    for policy in config
        .policies
        .values()
        .filter(|it| it.writes.is_some() && it.admits(config.entry_of(site)))
    {
        let agents = config.agents.values().filter(|it| it.policy == policy.name);
        let dsns = agents
            .chain(config.has_common_role(policy).then_some(&undeclared))
            .filter_map(|it| config.writer(site, it, policy).ok());
        let roles = dsns.filter_map(|dsn| {
            Some(Dsn::resolve(&without_password(&dsn), None).ok()?.user().to_owned())
        });
        writers.extend(roles.map(|role| ((role, &policy.name), policy.clone())));
    }
    writers.into_iter().map(|((role, _), policy)| (role, policy)).collect()
}

fn without_password(dsn: &Secret) -> Secret {
    match dsn {
        Secret::Amended(it) => Secret::Amended(Box::new(Amended {
            dsn: without_password(&it.dsn),
            password: None,
            ..*it.clone()
        })),
        dsn => dsn.clone(),
    }
}
