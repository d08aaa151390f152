//! The directory's figures at one moment, for an operator.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use pgleash_policy::{AgentPooling, CONSOLE_DATABASE, Config, Policy};
use pgleash_upstream::BackendFigures;
use tokio::time::Instant;

use super::Directory;
use super::admission::upstream_login;
use crate::Visitor;
use crate::principal::Principal;
use crate::registration::Client;
use crate::statistics::Statistics;
use crate::status::{Activity, Counts};

pub struct Census {
    pub config: Arc<Config>,
    pub is_paused: bool,
    pub databases: Vec<DatabaseFigures>,
    pub agents: Vec<AgentFigures>,
    pub clients: Vec<ClientFigures>,
    pub consoles: Vec<ClientFigures>,
    pub console: Statistics,
}

pub struct DatabaseFigures {
    pub name: String,
    pub declared: pgleash_policy::Database,
    pub is_paused: bool,
    pub is_disabled: bool,
    pub clients: u32,
    pub statistics: Statistics,
    /// A client has asked for it, or the config has it open from the start.
    pub is_started: bool,
    pub backends: Vec<BackendFigures>,
}

pub struct AgentFigures {
    pub name: String,
    pub policy: Arc<Policy>,
    pub pooling: AgentPooling,
    /// Its connections to databases.
    pub clients: u32,
    /// The same, and those to the console.
    pub connections: u32,
    pub counts: Counts,
}

pub struct ClientFigures {
    pub id: u64,
    /// Without its password, and with its site as its database.
    pub visitor: Visitor,
    /// Its upstream role, unless that is the DSN's.
    pub role: Option<String>,
    pub activity: Activity,
    pub is_logging_in: bool,
    pub connected: SystemTime,
    pub last_request: SystemTime,
    pub application_name: String,
    pub prepared_statements: u64,
}

impl Census {
    /// What the console is listed as among the databases, unless one of them has that name.
    pub fn console_name(&self) -> Option<&'static str> {
        Some(CONSOLE_DATABASE).filter(|name| !self.config.databases.contains_key(*name))
    }
}

impl Directory {
    pub fn has_others_at_work(&self, agent: u32, now: Instant) -> bool {
        let mut agents = self.members.values().map(|member| &member.agent);
        agents.any(|other| other.number != agent && other.spacing.is_at_work(now))
    }

    pub fn census(&self) -> Census {
        let databases = self.sites.iter().zip(self.site_figures());
        let databases = databases.filter(|((name, _), _)| self.config.has_site(name));
        let databases = databases.map(|((name, site), statistics)| DatabaseFigures {
            name: name.clone(),
            declared: site.declared.clone(),
            is_paused: site.is_paused,
            is_disabled: site.is_disabled,
            clients: site.clients,
            statistics,
            is_started: site.upstream.is_some(),
            backends: self.register.backends(name),
        });
        Census {
            config: self.config.clone(),
            is_paused: self.is_paused,
            databases: databases.collect(),
            agents: self.agent_figures(),
            clients: self.clients.values().map(|client| self.client_figures(client)).collect(),
            consoles: self.consoles.values().map(|client| self.client_figures(client)).collect(),
            console: self.console_figures(),
        }
    }

    /// In the order of the sites.
    pub(super) fn site_figures(&self) -> Vec<Statistics> {
        let (mut present, now) = (self.counts_by(|client| &client.site), Instant::now());
        (self.sites.iter())
            .map(|(name, site)| {
                site.traffic.statistics(present.remove(name).unwrap_or_default(), now)
            })
            .collect()
    }

    pub(super) fn console_figures(&self) -> Statistics {
        let mut present = Counts::default();
        self.consoles.values().for_each(|console| present += console.status.counts());
        self.console_traffic.statistics(present, Instant::now())
    }

    fn agent_figures(&self) -> Vec<AgentFigures> {
        let mut present = self.counts_by(|client| &client.principal);
        let members = self.members.iter().filter(|(who, _)| who.declaration(&self.config).is_ok());
        let figures = members.map(|(who, member)| {
            let mut counts = present.remove(who).unwrap_or_default();
            counts += member.past;
            AgentFigures {
                name: self.name_of(who),
                policy: member.agent.policy.clone(),
                pooling: member.agent.pooling.clone(),
                clients: member.clients,
                connections: self.connections_of(who),
                counts,
            }
        });
        figures.collect()
    }

    /// With the tenant, where one agent may act for many.
    fn name_of(&self, who: &Principal) -> String {
        match who.tenant.as_ref().filter(|_| !who.is_declared(&self.config)) {
            Some(tenant) => format!("{}/{tenant}", who.agent),
            None => who.agent.clone(),
        }
    }

    fn client_figures(&self, client: &Client) -> ClientFigures {
        let Client { visitor, status, .. } = client;
        let place = self.members.get(&client.principal).zip(self.sites.get(&client.site));
        let login = place.and_then(|(it, site)| upstream_login(&it.agent, &site.declared, visitor));
        ClientFigures {
            id: client.number,
            visitor: Visitor { password: None, database: client.site.clone(), ..visitor.clone() },
            role: login.map(|login| login.user),
            activity: status.activity(),
            is_logging_in: status.is_logging_in.load(Relaxed),
            connected: status.connected,
            last_request: status.last_request(),
            application_name: status.application_name(),
            prepared_statements: status.prepared_statements(),
        }
    }

    pub(super) fn counts_by<K: Ord>(&self, key: fn(&Client) -> &K) -> BTreeMap<&K, Counts> {
        let mut sums = BTreeMap::<_, Counts>::new();
        for client in self.clients.values() {
            *sums.entry(key(client)).or_default() += client.status.counts();
        }
        sums
    }
}
