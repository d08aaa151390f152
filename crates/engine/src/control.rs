//! Pauses, kills and reconnects. Each act is about one database or, without a name, all of them.

use std::sync::Arc;

use pgleash_upstream::BackendFigures;
use tokio::time::timeout;

use crate::directory::{Directory, Site, no_such_database};
use crate::interrupt::Request;
use crate::operator::LAST_CALL;
use crate::registration::Client;
use crate::{Engine, Failure};

impl Engine {
    /// Holds back new transactions, and returns once the backends are closed.
    pub async fn pause(&self, database: Option<&str>) -> Result<(), Failure> {
        self.check_not_console(database, "pause")?;
        {
            let mut directory = self.directory.lock();
            directory.check_not_paused()?;
            match database {
                Some(name) => directory.site(name)?.is_paused = true,
                None => directory.is_paused = true,
            }
            directory.apply_pauses();
        }
        self.until(|directory| !directory.holds_back(database) || directory.is_quiet(database))
            .await;
        match self.directory.lock().holds_back(database) {
            true => Ok(()),
            false => Err(Failure::console("resumed before the pause was complete")),
        }
    }

    /// Without a name it undoes a pause or a kill that had no name.
    pub fn resume(&self, database: Option<&str>) -> Result<(), Failure> {
        let mut directory = self.directory.lock();
        match database {
            Some(name) => {
                let site = directory.sites.get_mut(name).ok_or_else(|| no_such_database(name))?;
                if !std::mem::take(&mut site.is_paused) {
                    return Err(Failure::console(format!("database {name} is not paused")));
                }
            }
            None if directory.is_closing => {
                return Err(Failure::console("pooler is shutting down"));
            }
            None if directory.is_paused => directory.is_paused = false,
            None if directory.is_killed => {
                directory.is_killed = false;
                directory.sites.values_mut().for_each(|site| site.is_paused = false);
            }
            None => return Err(Failure::console("pooler is not paused/suspended")),
        }
        directory.apply_pauses();
        Ok(())
    }

    /// Closes the clients and their backends, and leaves the database paused.
    pub async fn kill(&self, database: Option<&str>) -> Result<(), Failure> {
        self.check_not_console(database, "kill")?;
        let victims = {
            let mut directory = self.directory.lock();
            directory.check_not_paused()?;
            database.map(|name| directory.site(name)).transpose()?;
            directory.is_killed |= database.is_none();
            let sites = directory
                .sites
                .iter_mut()
                .filter(|(name, _)| database.is_none_or(|it| it == *name));
            sites.for_each(|(_, site)| site.is_paused = true);
            directory.apply_pauses();
            let clients = directory.clients.values();
            clients.filter(|client| client.is_in(database)).cloned().collect()
        };
        self.expel(victims, "the operator has closed this database's connections").await;
        Ok(())
    }

    pub async fn kill_client(&self, id: u64) -> Result<(), Failure> {
        let victim = {
            let directory = self.directory.lock();
            directory.clients.get(&id).or(directory.consoles.get(&id)).cloned()
        };
        let victim = victim.ok_or_else(|| Failure::console("client not found"))?;
        self.expel(vec![victim], "admin forced disconnect").await;
        Ok(())
    }

    /// Has each backend closed as it is given back.
    pub fn reconnect(&self, database: Option<&str>) -> Result<(), Failure> {
        self.check_not_console(database, "reconnect")?;
        let mut directory = self.directory.lock();
        database.map(|name| directory.site(name)).transpose()?;
        directory.covered(database).flat_map(Site::upstreams).for_each(|it| it.reconnect());
        // Wakes the sessions that `server_fast_close` is to end.
        let clients = directory.clients.values().filter(|it| it.is_in(database));
        clients.for_each(|client| client.interrupt.raise(Request::Reload));
        Ok(())
    }

    /// Returns once the backends that a reconnect or a reload has outdated are closed.
    pub async fn wait_close(&self, database: Option<&str>) -> Result<(), Failure> {
        self.check_not_console(database, "wait in")?;
        if let Some(name) = database {
            self.directory.lock().site(name)?;
        }
        self.until(|directory| !directory.backends(database).any(|it| it.is_outdated)).await;
        Ok(())
    }

    /// A disabled database admits no new client.
    pub fn set_disabled(&self, database: &str, is_disabled: bool) -> Result<(), Failure> {
        self.check_not_console(Some(database), if is_disabled { "disable" } else { "enable" })?;
        self.directory.lock().site(database)?.is_disabled = is_disabled;
        Ok(())
    }

    /// Waits a little, so that the operator's next command no longer finds them.
    async fn expel(&self, victims: Vec<Arc<Client>>, reason: &str) {
        let farewell = Failure::postgres("57P01", format!("pgleash: {reason}"));
        victims
            .iter()
            .for_each(|client| client.interrupt.dismiss(Request::Close, farewell.clone()));
        let gone = self.until(|Directory { clients, consoles, .. }| {
            let mut numbers = victims.iter().map(|client| &client.number);
            !numbers.any(|number| clients.contains_key(number) || consoles.contains_key(number))
        });
        timeout(LAST_CALL, gone).await.ok();
    }

    fn check_not_console(&self, database: Option<&str>, verb: &str) -> Result<(), Failure> {
        match database.filter(|name| self.is_console(name)) {
            Some(name) => Err(Failure::console(format!("cannot {verb} admin db: {name}"))),
            None => Ok(()),
        }
    }
}

impl Directory {
    /// Tells each database whether it is paused.
    pub(crate) fn apply_pauses(&self) {
        for (name, site) in &self.sites {
            site.upstreams().for_each(|it| it.set_paused(self.is_held(name)));
        }
    }

    /// Whether a pause covers this site: its own, that of the entry that it is a tenant of, or everyone's.
    pub(crate) fn is_held(&self, site: &str) -> bool {
        let is_paused = |name| self.sites.get(name).is_some_and(|it| it.is_paused);
        self.is_paused || is_paused(site) || is_paused(self.config.entry_of(site))
    }

    fn check_not_paused(&self) -> Result<(), Failure> {
        if self.is_paused { Err(Failure::console("already suspended/paused")) } else { Ok(()) }
    }

    pub(crate) fn holds_back(&self, database: Option<&str>) -> bool {
        self.is_paused
            || database.is_some_and(|name| !self.sites.contains_key(name) || self.is_held(name))
    }

    fn is_quiet(&self, database: Option<&str>) -> bool {
        self.backends(database).next().is_none()
    }

    fn backends(&self, database: Option<&str>) -> impl Iterator<Item = BackendFigures> {
        let names = self.sites.keys().filter(move |name| self.covers(database, name));
        names.flat_map(|name| self.register.backends(name))
    }

    fn covered(&self, database: Option<&str>) -> impl Iterator<Item = &Site> {
        self.sites.iter().filter(move |(name, _)| self.covers(database, name)).map(|(_, site)| site)
    }

    fn covers(&self, database: Option<&str>, site: &str) -> bool {
        database.is_none_or(|name| name == site || name == self.config.entry_of(site))
    }
}
