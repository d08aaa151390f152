//! One name that clients can ask for as their database, and what stands behind it.

use std::sync::{Arc, Weak};

use pgleash_policy::{Config, Mode};
use pgleash_upstream::{Database, Register, UpstreamError};
use tokio::time::Instant;

use super::Directory;
use super::names::Unmatched;
use crate::Failure;
use crate::statistics::Traffic;

/// Of tenants' databases and those that the fallback has made.
const MAX_ON_DEMAND: usize = 1_000;

pub(crate) struct Site {
    pub declared: pgleash_policy::Database,
    /// `None` until it is first needed.
    pub upstream: Option<Arc<Database>>,
    /// Those that reloads have replaced, for as long as clients hold them.
    pub former: Vec<Weak<Database>>,
    pub is_paused: bool,
    pub is_disabled: bool,
    /// A client has logged in to it, so the name is no guess or slip.
    pub is_proven: bool,
    pub clients: u32,
    pub last_used: Instant,
    pub traffic: Traffic,
    pub unmatched: Unmatched,
}

impl Site {
    pub fn new(declared: pgleash_policy::Database) -> Self {
        Self {
            declared,
            upstream: None,
            former: Vec::new(),
            is_paused: false,
            is_disabled: false,
            is_proven: false,
            clients: 0,
            last_used: Instant::now(),
            traffic: Traffic::new(),
            unmatched: Unmatched::default(),
        }
    }

    pub fn upstreams(&self) -> impl Iterator<Item = Arc<Database>> {
        self.former.iter().filter_map(Weak::upgrade).chain(self.upstream.clone())
    }

    /// The backends of the one before close as they are given back.
    pub fn replace_upstream(&mut self, upstream: Option<Arc<Database>>) {
        self.former.retain(|former| former.strong_count() > 0);
        if let Some(old) = std::mem::replace(&mut self.upstream, upstream) {
            old.reconnect();
            self.former.push(Arc::downgrade(&old));
        }
    }

    /// Forgetting it would drop no client and undo no operator's act.
    pub fn is_dispensable(&self) -> bool {
        self.clients == 0 && !self.is_paused && !self.is_disabled
    }
}

impl Directory {
    /// Registers a tenant's, or a name that only the fallback serves.
    pub fn site(&mut self, name: &str) -> Result<&mut Site, Failure> {
        let (config, missing) = (self.config.clone(), || no_such_database(name));
        if !self.sites.contains_key(name) {
            let declared = config.site(name).ok_or_else(missing)?;
            self.make_room_for_a_site()?;
            if declared.tenant.is_none() {
                tracing::info!(database = name, "registered new auto-database");
            }
            self.sites.insert(name.to_owned(), Site::new(declared.into_owned()));
        }
        self.sites.get_mut(name).filter(|_| config.has_site(name)).ok_or_else(missing)
    }

    pub fn is_disabled(&self, name: &str) -> bool {
        self.sites.get(name).is_some_and(|site| site.is_disabled)
    }

    /// Starts the database if nobody has needed it yet.
    pub fn upstream(&mut self, name: &str) -> Result<Arc<Database>, Failure> {
        let (config, register, is_paused) =
            (self.config.clone(), self.register.clone(), self.is_held(name));
        let site = self.site(name)?;
        site.last_used = Instant::now();
        if let Some(upstream) = &site.upstream {
            return Ok(upstream.clone());
        }
        let upstream = start(&config, name, &site.declared, &register)
            .inspect_err(|error| tracing::warn!(database = name, "cannot start: {error}"))?;
        upstream.set_paused(is_paused);
        Ok(site.upstream.insert(upstream).clone())
    }

    /// Names that nobody has logged in to go first, so that guessing cannot push out those in use.
    fn make_room_for_a_site(&mut self) -> Result<(), Failure> {
        if self.sites.len() < self.config.databases.len() + MAX_ON_DEMAND {
            return Ok(());
        }
        let spare = (self.sites.iter())
            .filter(|(name, site)| {
                site.is_dispensable() && !self.config.databases.contains_key(*name)
            })
            .min_by_key(|(_, site)| (site.is_proven, site.last_used));
        let (name, _) = spare.ok_or_else(|| {
            let message =
                format!("{MAX_ON_DEMAND} databases of tenants or of the `*` entry are in use");
            Failure::refusal("53300", "databases", message)
        })?;
        self.sites.remove(&name.clone());
        Ok(())
    }
}

pub(super) fn start(
    config: &Config,
    name: &str,
    declared: &pgleash_policy::Database,
    register: &Arc<Register>,
) -> Result<Arc<Database>, UpstreamError> {
    Database::open(name, declared, &config.own_logins(name), register, is_watched(config, name))
}

/// Whether `database` is probed from the start. A pgbouncer.ini may list hundreds that nobody
/// uses, so may tenants, and one that is only observed needs no probes.
pub(super) fn is_watched(config: &Config, database: &str) -> bool {
    let mut policies = config.policies.values().filter(|policy| policy.admits(database)).peekable();
    !config.authentication.as_pgbouncer
        && config.tenant_site(database).is_none()
        && (policies.peek().is_none() || policies.any(|policy| policy.mode == Mode::Enforce))
}

pub(crate) fn no_such_database(name: &str) -> Failure {
    Failure::refusal("08P01", "databases", format!("no such database: {name}"))
}
