//! The agents, databases and clients of this moment.
//!
//! One lock covers them and the config that they come from. So a login is either admitted under
//! the new config or among the clients that a reload goes through, never between the two.

mod admission;
mod census;
mod names;
mod reload;
mod roster;
mod site;
#[cfg(test)]
mod tests;
mod upkeep;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use pgleash_policy::Config;
use pgleash_upstream::Register;
use tokio::time::Instant;

use crate::Visitor;
use crate::agent::Agent;
use crate::budget::Account;
use crate::monitoring::{Meter, Meters};
use crate::principal::Principal;
use crate::registration::Client;
use crate::statistics::Traffic;
use crate::status::Counts;
pub(crate) use admission::{Terms, upstream_login};
pub use census::{AgentFigures, Census, ClientFigures, DatabaseFigures};
pub use names::unmatched_names;
use roster::Roster;
pub(crate) use site::{Site, no_such_database};
pub use usage::{USAGE_MINUTES, Usage};

pub(crate) struct Directory {
    pub config: Arc<Config>,
    pub sites: BTreeMap<String, Site>,
    members: BTreeMap<Principal, Member>,
    pub roster: Roster,
    /// By number, as are the consoles.
    pub clients: BTreeMap<u64, Arc<Client>>,
    pub consoles: BTreeMap<u64, Arc<Client>>,
    console_traffic: Traffic,
    pub register: Arc<Register>,
    pub meters: Meters,
    last_agent: u32,
    sampled: Instant,
    usage: Usage,
    usage_sampled: Instant,
    /// Every database is, whatever its own state.
    pub is_paused: bool,
    /// The databases were paused by a KILL of them all.
    pub is_killed: bool,
    /// Only the console admits new clients.
    pub is_closing: bool,
    /// It is closing, and the doors are open for the sake of those inside.
    pub is_draining: bool,
    /// The fleet's store has failed for longer than its grace.
    pub is_cut_off: bool,
}

/// An agent as it acts for one tenant, and its use.
struct Member {
    agent: Arc<Agent>,
    clients: u32,
    last_used: Instant,
    /// Of the clients that have left.
    past: Counts,
    /// All that `usage` has counted.
    sampled: Counts,
}

impl Directory {
    pub fn new() -> Self {
        Self {
            config: Arc::default(),
            sites: BTreeMap::new(),
            members: BTreeMap::new(),
            roster: Roster::default(),
            clients: BTreeMap::new(),
            consoles: BTreeMap::new(),
            console_traffic: Traffic::new(),
            register: Arc::default(),
            meters: Meters::default(),
            last_agent: 0,
            sampled: Instant::now(),
            usage: Usage::new(),
            usage_sampled: Instant::now(),
            is_paused: false,
            is_killed: false,
            is_closing: false,
            is_draining: false,
            is_cut_off: false,
        }
    }

    /// The first declared database that has been started and cannot answer.
    pub fn unavailable(&self) -> Option<&str> {
        self.down().next()
    }

    /// The same, unless another database is left.
    pub fn all_unavailable(&self) -> Option<&str> {
        let declared = self.config.databases.len() + self.config.lakes.len();
        self.unavailable().filter(|_| self.down().count() == declared)
    }

    fn down(&self) -> impl Iterator<Item = &str> {
        let declared =
            self.sites.iter().filter(|(name, _)| self.config.databases.contains_key(*name));
        declared
            .filter(|(_, site)| site.upstream.as_ref().is_some_and(|it| !it.is_ready()))
            .map(|(name, _)| name.as_str())
    }

    pub fn leave(&mut self, client: &Client) {
        let (counts, now) = (client.status.counts(), Instant::now());
        if self.consoles.remove(&client.number).is_some() {
            self.console_traffic.past += counts;
        }
        if self.clients.remove(&client.number).is_none() {
            return;
        }
        if let Some(member) = self.members.get_mut(&client.principal) {
            (member.clients, member.last_used) = (member.clients - 1, now);
            member.past += counts;
        }
        if let Some(site) = self.sites.get_mut(&client.site) {
            (site.clients, site.last_used) = (site.clients - 1, now);
            site.traffic.past += counts;
        }
    }

    pub fn accounts(&self) -> Vec<(Principal, Arc<Account>)> {
        let held = |(who, member): (&Principal, &Member)| {
            member.agent.account.clone().map(|it| (who.clone(), it))
        };
        self.members.iter().filter_map(held).collect()
    }

    pub fn meter(&mut self, visitor: &Visitor) -> Arc<Meter> {
        self.meters.get(&self.config, &visitor.database, visitor.door)
    }

    fn next_number(&self) -> u64 {
        self.register.next_id()
    }

    fn next_agent(&mut self) -> u32 {
        self.last_agent = self.last_agent.wrapping_add(1);
        self.last_agent
    }
}

impl Member {
    fn new(agent: Agent) -> Self {
        let (agent, past) = (Arc::new(agent), Counts::default());
        Self { agent, clients: 0, last_used: Instant::now(), past, sampled: past }
    }
}
