//! Who a session is, and what it has been let into.

use std::sync::Arc;
use std::time::Duration;

use pgleash_gate::Catalog;
use pgleash_ledger::Record;
use pgleash_policy::Pooling;
use pgleash_upstream::relay::Settings;
use pgleash_upstream::{Database, Profile, Role};
use tokio::time::Instant;

use crate::agent::Agent;
use crate::directory::Terms;
use crate::interrupt::Interrupt;
use crate::registration::Registration;
use crate::status::Status;
use crate::{Encoding, Engine, Failure, Visitor};

pub(crate) struct Access {
    pub registration: Registration,
    pub agent: Arc<Agent>,
    pub database: Arc<Database>,
    pub role: Arc<Role>,
    pub profile: Arc<Profile>,
    /// The database's, with what the agent has in its place.
    pub pooling: Arc<Pooling>,
    pub destination: Option<Box<Destination>>,
    /// Its one statement is from the config, so the plan gate lets it pass.
    pub runs_vetted_query: bool,
}

/// Where a reload has sent a session that is not there yet.
pub(crate) struct Destination {
    database: Arc<Database>,
    role: Arc<Role>,
    /// Why the last attempt to get there failed.
    pub obstacle: Option<Failure>,
}

impl Access {
    pub async fn open(engine: &Arc<Engine>, visitor: &Visitor) -> Result<Self, Failure> {
        let (client, terms) = engine.directory.lock().admit(visitor)?;
        let registration = Registration::new(engine, client);
        engine.open_account(&terms.agent).await;
        let profile = profile(&registration, &terms.pooling, &terms.role).await?;
        let Terms { agent, database, role, pooling } = terms;
        Ok(Self {
            registration,
            agent,
            database,
            role,
            profile,
            pooling,
            destination: None,
            runs_vetted_query: false,
        })
    }

    /// Takes up the config in force, but for new pools, which wait for [`Self::arrive`]. After an
    /// error the session must close.
    pub fn renew(&mut self) -> Result<(), Failure> {
        let client = &self.registration.client;
        let Terms { agent, database, role, pooling } =
            self.engine().directory.lock().renewed_terms(client)?;
        if client.mode != Some(agent.policy.mode) {
            return Err(Failure::mode_changed());
        }
        (self.agent, self.pooling, self.destination) = (agent, pooling, None);
        if !Arc::ptr_eq(&role, &self.role) {
            self.destination = Some(Box::new(Destination { database, role, obstacle: None }));
        } else if let Some(profile) = role.known_profile() {
            self.profile = profile;
        }
        Ok(())
    }

    /// Moves to the pools that a reload has given this session. It can be tried again.
    pub async fn arrive(&mut self) -> Result<(), Failure> {
        let Some(destination) = &mut self.destination else { return Ok(()) };
        let profile = profile(&self.registration, &self.pooling, &destination.role).await;
        self.profile = profile.inspect_err(|why| destination.obstacle = Some(why.clone()))?;
        (self.database, self.role) = (destination.database.clone(), destination.role.clone());
        self.destination = None;
        Ok(())
    }

    /// The policy's, unless a pgbouncer.ini has a shorter one; so too the next two.
    pub fn timeout(&self) -> Duration {
        shorter(self.agent.policy.timeout, self.pooling.query_timeout)
    }

    pub fn transaction_timeout(&self) -> Duration {
        shorter(self.agent.policy.transaction_timeout, self.pooling.transaction_timeout)
    }

    pub fn idle_in_transaction(&self) -> Duration {
        shorter(self.agent.policy.idle_in_transaction, self.pooling.idle_transaction_timeout)
    }

    /// Ends once the database is not paused. Its server may be down during a pause, and the
    /// catalog then lapses; that is no reason to fail a client.
    pub fn resumed(&self) -> impl Future<Output = ()> + use<> {
        let (engine, client) = (self.engine().clone(), self.registration.client.clone());
        async move { engine.until(|it| !it.holds_back(Some(&client.site))).await }
    }

    /// For a login.
    pub async fn catalog(&self) -> Result<Arc<Catalog>, Failure> {
        if let Ok(catalog) = self.database.catalog() {
            return Ok(catalog);
        }
        queue(&self.registration, &self.pooling, self.resumed()).await?;
        Ok(self.database.refresh_catalog().await?)
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.registration.engine
    }

    pub fn interrupt(&self) -> &Interrupt {
        &self.registration.client.interrupt
    }

    pub fn status(&self) -> &Status {
        &self.registration.client.status
    }

    /// The fields that all of this session's records share.
    pub fn record(&self) -> Record<'_> {
        self.registration.record()
    }

    pub fn write(&self, record: &Record, now: Instant) -> Result<(), Failure> {
        self.registration.write(&self.agent, record, now)
    }

    /// Until when a message of this size must wait for the sake of other agents.
    pub fn turn_for(&self, bytes: usize) -> Instant {
        let now = Instant::now();
        match self.engine().directory.lock().has_others_at_work(self.agent.number, now) {
            true => now + self.agent.spacing.take_turn(bytes, now),
            false => now,
        }
    }

    /// For what a client can cause without limit: the audit log counts it instead of listing it.
    pub fn write_flood(&self, record: &Record) {
        self.status().note(record);
        self.registration.client.meter.count(record);
        self.engine().audit.record_flood(record);
    }

    pub fn end_pool_wait(&self) {
        if let Some(waited) = self.status().stop_waiting() {
            self.registration.client.meter.pool_waits.observe(waited);
        }
    }

    pub fn log_closing(&self, reason: &str) {
        self.registration.log_closing(reason);
    }

    /// The name and default of a setting that the server reports to its clients.
    pub fn reported(&self, name: &str) -> Option<&(String, String)> {
        self.profile.parameters.iter().find(|(reported, _)| reported.eq_ignore_ascii_case(name))
    }

    /// The search path for a record, which leaves out the role's own.
    pub fn unusual_search_path<'a>(&self, settings: &'a Settings) -> Option<&'a str> {
        settings.search_path().filter(|path| *path != self.profile.search_path)
    }

    pub fn encoding(&self, settings: &Settings) -> Result<Encoding, Failure> {
        let name = settings.get("client_encoding").unwrap_or("UTF8");
        Encoding::named(name, self.server_encoding()).ok_or_else(|| {
            Failure::refusal(
                "42501",
                "encoding",
                format!("client_encoding {name} is not supported"),
            )
            .hint("Use UTF8.")
        })
    }

    pub fn server_encoding(&self) -> &str {
        self.reported("server_encoding").map_or("UTF8", |(_, value)| value)
    }
}

/// The first client of a role waits for a backend.
async fn profile(
    registration: &Registration,
    pooling: &Pooling,
    role: &Role,
) -> Result<Arc<Profile>, Failure> {
    Ok(queue(registration, pooling, role.profile()).await??)
}

fn shorter(limit: Duration, other: Option<Duration>) -> Duration {
    other.map_or(limit, |other| other.min(limit))
}

/// Waits outside a statement, within the limit that a statement has.
async fn queue<T>(
    registration: &Registration,
    pooling: &Pooling,
    future: impl Future<Output = T>,
) -> Result<T, Failure> {
    let client = &registration.client;
    let late = async {
        let limits = [
            ("query_wait_timeout", pooling.query_wait_timeout),
            ("query_timeout", pooling.query_timeout),
        ];
        let first = limits.into_iter().filter_map(|(rule, limit)| Some((limit?, rule))).min();
        let Some((limit, rule)) = first else { return std::future::pending().await };
        tokio::time::sleep(limit).await;
        registration.no_backend(rule, limit)
    };
    client.status.waiting(Instant::now());
    let outcome = tokio::select! {
        biased;
        output = future => Ok(output),
        farewell = client.interrupt.closed() => Err(farewell),
        failure = late => Err(failure),
    };
    client.status.stop_waiting();
    outcome
}
