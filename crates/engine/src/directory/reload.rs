//! Moves the directory to a new config: first all that can fail, then the change itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use pgleash_policy::{Config, Login, Mode};
use pgleash_upstream::Database;

use super::site::{is_watched, start};
use super::{Directory, Site};

use crate::console::Rights;
use crate::interrupt::Request;
use crate::principal::{Principal, unknown_agent};
use crate::registration::Client;
use crate::{Failure, StartError};

/// The databases that a config adds, by name.
pub(crate) type Started = BTreeMap<String, Arc<Database>>;

impl Directory {
    pub fn prepare(&self, config: &Config) -> Result<Started, StartError> {
        let mut started = Started::new();
        for (name, declared) in &config.databases {
            let keeps_backends = declared.pooling.min_size > 0 && !declared.logs_in_as_client;
            let failed = |cause| StartError::Database { name: name.clone(), cause };
            let running = self.sites.get(name).and_then(|site| site.upstream.as_ref());
            if let Some(tenancy) = &declared.tenancy {
                // Tenants are opened on demand. The key must be as readable as a password.
                let key = Login { user: String::new(), password: tenancy.key.clone() };
                Database::check(declared, &[key]).map_err(failed)?;
            } else if running.is_some_and(|upstream| fits(upstream, &self.config, config, name)) {
                Database::check(declared, &config.own_logins(name)).map_err(failed)?;
            } else if keeps_backends || !config.authentication.as_pgbouncer {
                started.insert(
                    name.clone(),
                    start(config, name, declared, &self.register).map_err(failed)?,
                );
            }
        }
        Ok(started)
    }

    pub fn adopt(&mut self, config: Config, started: Started) {
        let old = std::mem::replace(&mut self.config, Arc::new(config));
        self.register.adopt(self.config.clone());
        self.adopt_agents();
        self.adopt_databases(&old, started);
        self.apply_pauses();
        for client in self.clients.values() {
            match self.eviction(client, &old) {
                Some((request, farewell)) => client.interrupt.dismiss(request, farewell),
                None => client.interrupt.raise(Request::Reload),
            }
        }
        for console in self.consoles.values() {
            if let Err(farewell) = Rights::of(&console.visitor, &self.config) {
                console.interrupt.dismiss(Request::Drain, farewell);
            }
        }
    }

    /// What is gone from the config stays until its clients have left; see [`Self::tend`].
    fn adopt_agents(&mut self) {
        let config = self.config.clone();
        for (who, member) in &mut self.members {
            if let Ok(declaration) = who.declaration(&config) {
                member.agent = Arc::new(member.agent.successor(who, declaration));
            }
        }
        for name in config.agents.keys() {
            self.member(&Principal::declared(&config, name)).ok();
        }
    }

    fn adopt_databases(&mut self, old: &Config, mut started: Started) {
        let config = self.config.clone();
        for (name, declared) in &config.databases {
            self.sites.entry(name.clone()).or_insert_with(|| Site::new(declared.clone()));
        }
        for (name, site) in &mut self.sites {
            let Some(declared) = config.site(name) else {
                site.replace_upstream(None);
                continue;
            };
            let successor = started.remove(name);
            match site
                .upstream
                .as_ref()
                .filter(|it| successor.is_none() && fits(it, old, &config, name))
            {
                Some(upstream) => upstream.reconfigure(&declared),
                None => site.replace_upstream(successor),
            }
            site.declared = declared.into_owned();
        }
    }

    /// When and why `client` must leave, if it must.
    fn eviction(&self, client: &Client, old: &Config) -> Option<(Request, Failure)> {
        let agent = &client.visitor.agent;
        // The fallback does not take over a name that had terms of its own, which may be narrower.
        let is_struck = !self.config.agents.contains_key(agent)
            && old.agents.get(agent).zip(self.config.agent(agent)).is_some_and(|(own, any)| {
                (&own.policy, &own.login, &own.settings) != (&any.policy, &any.login, &any.settings)
            });
        let standing = if is_struck { Err(unknown_agent()) } else { self.check_place(client) };
        let policy = match standing.and_then(|()| client.principal.declaration(&self.config)) {
            Ok((_, policy)) => policy,
            Err(farewell) => return Some((Request::Close, farewell)),
        };
        match (client.mode?, policy.mode) {
            (Mode::Observe, Mode::Enforce) => Some((Request::Close, Failure::mode_changed())),
            (Mode::Enforce, Mode::Observe) if client.visitor.tool.is_none() => {
                Some((Request::Drain, Failure::mode_changed()))
            }
            _ => None,
        }
    }
}

/// Whether `upstream` can go from the `old` config to the `new` with its pools.
fn fits(upstream: &Database, old: &Config, new: &Config, name: &str) -> bool {
    old.own_logins(name) == new.own_logins(name)
        && new.site(name).is_some_and(|declared| {
            declared.tenancy.is_none() && upstream.fits(&declared, is_watched(new, name))
        })
}
