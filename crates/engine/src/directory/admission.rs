//! Decides whether a visitor may stay, and on what terms.

use std::sync::Arc;

use pgleash_policy::{Login, Mode, Pooling};
use pgleash_upstream::{Database, Provenance, Role};
use tokio::time::Instant;

use super::roster::cut_off;
use super::{Directory, Member};
use crate::agent::Agent;
use crate::console::Rights;
use crate::principal::{Principal, superseded, unknown_agent};
use crate::registration::Client;
use crate::{Failure, Visitor};

/// Of the agents, or pairs of agent and tenant, that the config does not list.
const MAX_ON_DEMAND: usize = 10_000;
/// No limit of the config has to cover them, and each may ask for long lists.
const MAX_STATS_CONSOLES: u32 = 100;

/// What a session runs under until the next reload.
pub(crate) struct Terms {
    pub agent: Arc<Agent>,
    pub database: Arc<Database>,
    pub role: Arc<Role>,
    pub pooling: Arc<Pooling>,
}

impl Directory {
    pub fn admit(&mut self, visitor: &Visitor) -> Result<(Arc<Client>, Terms), Failure> {
        self.check_room()?;
        let (who, site) = self.place(visitor)?;
        let terms = self.terms_in(visitor, &who, &site)?;
        // Its older namesakes may have proven a password that the server no longer takes.
        if let Some(login) = upstream_login(&terms.agent, &self.site(&site)?.declared, visitor) {
            terms.role.renew_password(&login);
        }
        self.check_limits(visitor, (&who, &site), &terms)?;
        self.site(&site)?.clients += 1;
        Ok((self.enrol(visitor, (who, site), &terms.agent)?, terms))
    }

    /// A lake has no site, since it has no connections to keep.
    pub fn admit_to_lake(
        &mut self,
        visitor: &Visitor,
    ) -> Result<(Arc<Client>, Arc<Agent>), Failure> {
        self.check_room()?;
        let (who, lake) = self.place(visitor)?;
        let agent = self.member(&who)?.agent.for_tools().clone();
        self.check_agent(&who, &agent)?;
        Ok((self.enrol(visitor, (who, lake), &agent)?, agent))
    }

    fn check_room(&self) -> Result<(), Failure> {
        if self.is_closing {
            return Err(Failure::shutting_down());
        }
        let (most, open) = (self.config.listen.max_clients, self.clients.len() as u32);
        check_limit("max_client_conn", "the proxy", most, open)
    }

    fn enrol(
        &mut self,
        visitor: &Visitor,
        place: (Principal, String),
        agent: &Agent,
    ) -> Result<Arc<Client>, Failure> {
        self.member(&place.0)?.clients += 1;
        let meter = self.meter(visitor);
        let client =
            Client::new(self.next_number(), visitor, place, Some(agent.policy.mode), meter);
        self.clients.insert(client.number, client.clone());
        Ok(client)
    }

    /// No limit keeps an administrator out.
    pub fn admit_to_console(&mut self, visitor: &Visitor) -> Result<Arc<Client>, Failure> {
        self.roster.check(visitor)?;
        let who = Principal::declared(&self.config, &visitor.agent);
        if Rights::of(visitor, &self.config)? == Rights::Stats {
            let (name, open) = (&visitor.agent, self.consoles.len() as u32);
            check_limit(
                "max_db_client_connections",
                "the console",
                self.config.console.max_clients,
                open,
            )?;
            check_limit("stats_users", "the console", MAX_STATS_CONSOLES, open)?;
            let most = self.config.agent(name).map_or(0, |agent| agent.pooling.max_user_clients);
            check_limit(
                "max_user_client_connections",
                "this user",
                most,
                self.connections_of(&who),
            )?;
        }
        let client = Client::new(
            self.next_number(),
            visitor,
            (who, visitor.database.clone()),
            None,
            Arc::default(),
        );
        self.consoles.insert(client.number, client.clone());
        Ok(client)
    }

    /// Under the config in force.
    pub fn terms(&mut self, visitor: &Visitor) -> Result<Terms, Failure> {
        let (who, site) = self.place(visitor)?;
        self.terms_in(visitor, &who, &site)
    }

    pub fn renewed_terms(&mut self, client: &Client) -> Result<Terms, Failure> {
        self.check_place(client)?;
        self.terms_in(&client.visitor, &client.principal, &client.site)
    }

    /// A connection keeps its tenant and its site for life.
    pub(super) fn check_place(&self, client: &Client) -> Result<(), Failure> {
        let (who, site) = self.place(&client.visitor)?;
        if (&who, &site) == (&client.principal, &client.site) { Ok(()) } else { Err(superseded()) }
    }

    fn place(&self, visitor: &Visitor) -> Result<(Principal, String), Failure> {
        self.roster.check(visitor)?;
        let who = Principal::of(&self.config, visitor)?;
        who.reach(&self.config, visitor).map(|site| (who, site))
    }

    fn terms_in(
        &mut self,
        visitor: &Visitor,
        who: &Principal,
        site: &str,
    ) -> Result<Terms, Failure> {
        let agent = &self.member(who)?.agent;
        let agent = if visitor.tool.is_some() { agent.for_tools() } else { agent }.clone();
        let database = self.upstream(site)?;
        let declared = &self.site(site)?.declared;
        let login = upstream_login(&agent, declared, visitor);
        let provenance = match (agent.login.is_none() && login.is_some(), &visitor.password) {
            (false, _) => Provenance::Declared,
            (true, None) => Provenance::Listed,
            (true, Some(_)) => Provenance::Proven,
        };
        let role = database.role_in(agent.policy.mode, login.as_ref(), provenance);
        if let (Some(login), Provenance::Listed) = (&login, provenance) {
            role.renew_password(login);
        }
        let pooling = Arc::new(declared.pooling.for_agent(&agent.pooling));
        Ok(Terms { agent, database, role, pooling })
    }

    /// The console's too.
    pub(super) fn connections_of(&self, who: &Principal) -> u32 {
        let consoles = self.consoles.values().filter(|client| client.principal == *who);
        self.members.get(who).map_or(0, |member| member.clients) + consoles.count() as u32
    }

    fn check_limits(
        &mut self,
        visitor: &Visitor,
        (who, site): (&Principal, &str),
        terms: &Terms,
    ) -> Result<(), Failure> {
        let Terms { agent, pooling, .. } = terms;
        let is_disabled = self.is_disabled(&visitor.database);
        let site = self.site(site)?;
        if is_disabled || site.is_disabled {
            let message = format!("database \"{}\" is disabled", visitor.database);
            return Err(Failure::refusal("57P03", "disabled", message));
        }
        check_limit(
            "max_db_client_connections",
            "this database",
            pooling.max_db_clients,
            site.clients,
        )?;
        self.check_agent(who, agent)
    }

    fn check_agent(&mut self, who: &Principal, agent: &Agent) -> Result<(), Failure> {
        let (most, open) = (agent.pooling.max_user_clients, self.connections_of(who));
        check_limit("max_user_client_connections", "this user", most, open)?;
        if agent.policy.mode == Mode::Enforce {
            if self.is_cut_off {
                return Err(cut_off());
            }
            agent.admit_record(Instant::now())?;
            let open = self.member(who)?.clients;
            check_limit("max_connections", "this agent", agent.policy.max_connections, open)?;
        }
        Ok(())
    }

    /// Registers one that the config does not list.
    pub(super) fn member(&mut self, who: &Principal) -> Result<&mut Member, Failure> {
        let config = self.config.clone();
        let declaration = who.declaration(&config)?;
        if !self.members.contains_key(who) {
            if self.members.len() >= config.agents.len() + MAX_ON_DEMAND
                && !who.is_declared(&config)
            {
                let message =
                    format!("{MAX_ON_DEMAND} users that the config does not list are active");
                return Err(
                    Failure::refusal("53300", "agent", message).hint("Try again in a few minutes.")
                );
            }
            let agent = Agent::new(self.next_agent(), who, declaration);
            self.members.insert(who.clone(), Member::new(agent));
        }
        self.members.get_mut(who).ok_or_else(unknown_agent)
    }
}

/// `None` is the DSN's own.
pub(crate) fn upstream_login(
    agent: &Agent,
    database: &pgleash_policy::Database,
    visitor: &Visitor,
) -> Option<Login> {
    let as_itself = || Login {
        user: visitor.agent.clone(),
        password: visitor.password.clone().or_else(|| agent.password.clone()),
    };
    // A tenant's database has one role.
    let own = agent.login.clone().filter(|_| database.tenant.is_none());
    own.or_else(|| database.logs_in_as_client.then(as_itself))
}

/// A `most` of 0 is no limit.
fn check_limit(rule: &'static str, holder: &str, most: u32, open: u32) -> Result<(), Failure> {
    if most == 0 || open < most {
        return Ok(());
    }
    let message = format!("{holder} already has its {most} connections open ({rule})");
    Err(Failure::refusal("53300", rule, message).hint("Close a connection, or use a smaller pool."))
}
