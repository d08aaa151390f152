//! Judging without serving: what an agent would meet in a database under a config.

use std::sync::Arc;

use foldhash::HashMap;
use pgleash_connect::Dsn;
use pgleash_gate::{Catalog, Context, Gate, Refusal, SearchPath, Verdict};
use pgleash_policy::{Config, Login, Policy, Secret};
use pgleash_upstream::{Database, Profile, UpstreamError};

use crate::agent::Agent;
use crate::directory::{no_such_database, upstream_login};
use crate::principal::Principal;
use crate::{Failure, Reader, Visitor};

/// Clients can make up search paths without end.
const MAX_SEARCH_PATHS: usize = 1024;

/// For a gate that judges each statement about once.
pub(crate) const SMALL_CACHE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    Production,
    Clone,
}

/// Holds a snapshot of the live catalog, and no connection.
pub struct Standpoint {
    agent: Agent,
    catalog: Arc<Catalog>,
    profile: Arc<Profile>,
    search_paths: HashMap<String, SearchPath>,
}

#[derive(Debug, thiserror::Error)]
pub enum Barred {
    /// The agent would not be let in.
    #[error(transparent)]
    Refused(#[from] Failure),
    #[error(transparent)]
    Unreachable(#[from] UpstreamError),
}

/// Gives the standpoints of a config. Each database's catalog is read once for all of its agents.
#[derive(Default)]
pub struct Standpoints {
    databases: HashMap<String, Result<Arc<Database>, UpstreamError>>,
    /// By database, and by upstream role where that is not the DSN's.
    views: HashMap<(String, Option<String>), Result<View, UpstreamError>>,
}

type View = (Arc<Catalog>, Arc<Profile>);

impl Standpoints {
    /// At the Postgres door, or as a caller of tools if the visitor names one.
    pub async fn take(&mut self, config: &Config, visitor: &Visitor) -> Result<Standpoint, Barred> {
        let Place { agent, site, declared, login } = Place::of(config, visitor)?;
        let name = &site;
        let key = (name.to_owned(), login.as_ref().map(|login| login.user.clone()));
        let view = match self.views.get(&key) {
            Some(known) => known.clone(),
            None => {
                let view = self.view(config, (name, declared), login).await;
                self.views.entry(key).or_insert(view).clone()
            }
        };
        let (catalog, profile) = view?;

        Ok(Standpoint { agent, catalog, profile, search_paths: HashMap::default() })
    }

    async fn view(
        &mut self,
        config: &Config,
        (name, mut declared): (&str, pgleash_policy::Database),
        login: Option<Login>,
    ) -> Result<View, UpstreamError> {
        let logs_in_as_client = borrow_login(&mut declared, login.as_ref())?;
        // A tenant's has one role, and hundreds of them must not all keep their connections.
        let database = if logs_in_as_client || declared.tenant.is_some() {
            open_aside(name, &declared, login.iter()).await?
        } else if let Some(shared) = self.databases.get(name) {
            shared.clone()?
        } else {
            let opened = open_aside(name, &declared, config.own_logins(name).iter()).await;
            self.databases.entry(name.to_owned()).or_insert(opened).clone()?
        };
        let profile = database.role(login.as_ref()).profile().await?;
        // Or each role would keep a connection.
        database.hang_up();
        Ok((database.current_catalog().await?, profile))
    }
}

/// Where a config sends a visitor, and as whom.
struct Place {
    agent: Agent,
    site: String,
    declared: pgleash_policy::Database,
    login: Option<Login>,
}

impl Place {
    fn of(config: &Config, visitor: &Visitor) -> Result<Self, Failure> {
        let who = Principal::of(config, visitor)?;
        let agent = Agent::new(0, &who, who.declaration(config)?);
        let site = who.reach(config, visitor)?;
        let declared = config.site(&site).ok_or_else(|| no_such_database(&site))?.into_owned();
        let login = upstream_login(&agent, &declared, visitor);
        let agent = if visitor.tool.is_some() { Agent::clone(agent.for_tools()) } else { agent };
        Ok(Self { agent, site, declared, login })
    }
}

impl Reader {
    /// On connections of its own, which close with it.
    pub(crate) async fn aside(
        config: &Config,
        visitor: &Visitor,
        target: Target,
    ) -> Result<Self, Barred> {
        let Place { agent, site, mut declared, login } = Place::of(config, visitor)?;
        if target == Target::Clone {
            let message = format!("databases.{} has no `clone` to rehearse on", visitor.database);
            let clone =
                declared.clone.take().ok_or_else(|| Failure::refusal("55000", "clone", message))?;
            let place = |dsn| Dsn::resolve(dsn, None).map(|it| it.to_string()).ok();
            if declared
                .replicas
                .iter()
                .chain([&declared.primary])
                .any(|dsn| place(dsn).is_some() && place(dsn) == place(&clone))
            {
                let message =
                    "the clone is production itself; with `tenants` it must be on another server";
                return Err(Failure::refusal("55000", "clone", message).into());
            }
            declared.primary = clone;
            (declared.replicas, declared.watchdog) = (Vec::new(), None);
        }
        borrow_login(&mut declared, login.as_ref())?;
        let database = open_aside(&site, &declared, login.iter()).await?;
        let (role, gate) = (database.role(login.as_ref()), Arc::new(Gate::new(SMALL_CACHE_BYTES)));
        Ok(Self { profile: role.profile().await?, gate, agent: Arc::new(agent), database, role })
    }
}

/// Where clients log in as themselves, there is no other login to read the catalog with.
fn borrow_login(
    declared: &mut pgleash_policy::Database,
    login: Option<&Login>,
) -> Result<bool, UpstreamError> {
    let logs_in_as_client = std::mem::take(&mut declared.logs_in_as_client);
    if logs_in_as_client {
        declared.primary = Secret::Literal(Dsn::resolve(&declared.primary, login)?.spell());
    }
    Ok(logs_in_as_client)
}

/// On connections that no engine has. The fault of one of `logins` is left for its role to find.
pub(crate) async fn open_aside(
    name: &str,
    declared: &pgleash_policy::Database,
    logins: impl Iterator<Item = &Login>,
) -> Result<Arc<Database>, UpstreamError> {
    let is_readable =
        |login: &&Login| Database::check(declared, std::slice::from_ref(login)).is_ok();
    let logins: Vec<_> = logins.filter(is_readable).cloned().collect();
    let database = Database::start(name, declared, &logins)?;
    match database.first_contact().await {
        Err(UpstreamError::Superuser(role)) if logins.iter().any(|it| *it.user == *role) => {}
        contact => contact?,
    }
    Ok(database)
}

impl Standpoint {
    pub fn policy(&self) -> &Policy {
        &self.agent.policy
    }

    /// `search_path` is the client's own, if it has set one.
    pub fn judge(
        &mut self,
        gate: &Gate,
        sql: &Arc<str>,
        search_path: Option<&str>,
        param_types: &[u32],
    ) -> Result<Verdict, Refusal> {
        let Self { agent, catalog, profile, search_paths } = self;
        let fixed = agent.settings.get("search_path").map(String::as_str);
        let setting = fixed.or(search_path).unwrap_or(&profile.search_path);
        if !search_paths.contains_key(setting) {
            if search_paths.len() >= MAX_SEARCH_PATHS {
                search_paths.clear();
            }
            search_paths.insert(setting.into(), catalog.search_path(&profile.user, setting));
        }
        let (policy, fixed, search_path) = (&agent.policy, &agent.settings, &search_paths[setting]);
        gate.judge(sql, &Context { policy, catalog, search_path, fixed, param_types })
    }
}
