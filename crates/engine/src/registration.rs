//! A client's place in the directory, from its admission to its end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pgleash_ledger::{Event, Outcome, Record};
use pgleash_policy::Mode;
use tokio::time::Instant;

use crate::agent::Agent;
use crate::interrupt::Interrupt;
use crate::monitoring::Meter;
use crate::principal::Principal;
use crate::status::Status;
use crate::{Engine, Failure, Visitor, bulk};

/// What a record takes beside its SQL, parameters and message.
const RECORD_OVERHEAD: usize = 320;

/// What the directory knows of a connection.
pub(crate) struct Client {
    pub number: u64,
    pub visitor: Visitor,
    pub principal: Principal,
    /// What its database means for its tenant.
    pub site: String,
    /// Fixed for the connection's life. `None` is the console.
    pub mode: Option<Mode>,
    pub interrupt: Arc<Interrupt>,
    pub status: Status,
    pub meter: Arc<Meter>,
}

pub(crate) struct Registration {
    pub engine: Arc<Engine>,
    pub client: Arc<Client>,
    peer: Option<String>,
}

impl Client {
    pub fn new(
        number: u64,
        visitor: &Visitor,
        (principal, site): (Principal, String),
        mode: Option<Mode>,
        meter: Arc<Meter>,
    ) -> Arc<Self> {
        let (visitor, interrupt) = (visitor.clone(), Arc::default());
        Arc::new(Self {
            number,
            visitor,
            principal,
            site,
            mode,
            interrupt,
            status: Status::new(),
            meter,
        })
    }

    /// Whether an operator's act on this database, or on all of them, is about this client.
    pub fn is_in(&self, database: Option<&str>) -> bool {
        database.is_none_or(|name| name == self.site || name == self.visitor.database)
    }
}

impl Registration {
    pub fn new(engine: &Arc<Engine>, client: Arc<Client>) -> Self {
        let peer = client.visitor.peer.map(|peer| peer.to_string());
        Self { engine: engine.clone(), client, peer }
    }

    /// The fields that all of this client's records share.
    pub fn record(&self) -> Record<'_> {
        let record = self.client.visitor.record(self.peer.as_deref());
        Record {
            connection: Some(self.client.number),
            tenant: self.client.principal.tenant.as_deref(),
            ..record
        }
    }

    /// Writes `record` to the audit log, out of the agent's allowance.
    pub fn write(&self, agent: &Agent, record: &Record, now: Instant) -> Result<(), Failure> {
        let parameters: usize =
            record.params.iter().map(|value| 4 + value.as_ref().map_or(0, String::len)).sum();
        let effect = record.write.map_or(0, |it| it.to_string().len());
        let size = RECORD_OVERHEAD
            + effect
            + record.sql.len()
            + record.message.map_or(0, str::len)
            + parameters;
        if !record.observed {
            agent.spend_on_record(size, now);
        }
        agent.spacing.note_work(now);
        self.client.status.note(record);
        bulk::in_place(size, || self.engine.audit.record(record))
            .map_err(|_| Failure::unrecorded())?;
        self.client.meter.count(record);
        Ok(())
    }

    pub fn logged_in(&self) {
        self.client.status.is_logging_in.store(false, Relaxed);
        let Visitor { agent, database, door, tls, .. } = &self.client.visitor;
        self.engine.monitoring.logins.count(door, &Record::default());
        if self.engine.config().log.connections {
            tracing::info!(agent, database, client = self.peer, tls, "logged in");
        }
    }

    /// The client has waited in vain, up to the limit that `rule` sets.
    pub fn no_backend(&self, rule: &'static str, waited: Duration) -> Failure {
        let is_paused = self.engine.directory.lock().holds_back(Some(&self.client.site));
        // A lane's clients know this failure by its rule.
        match is_paused && rule == "pool_size" {
            true => Failure::paused(waited),
            false => Failure::no_backend(rule, waited),
        }
    }

    pub fn log_closing(&self, reason: &str) {
        if self.engine.config().log.disconnections {
            log_closing(&self.client.visitor, self.peer.as_deref(), reason);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.engine.directory.lock().leave(&self.client);
    }
}

impl Engine {
    pub fn record_failed_login(&self, visitor: &Visitor, rule: &str) {
        let peer = visitor.peer.map(|peer| peer.to_string());
        let record = visitor.record(peer.as_deref());
        self.record_login(
            visitor,
            Record { outcome: Outcome::Refused, rule: Some(rule), ..record },
        );
    }

    /// Records that an authenticated visitor was turned away.
    pub(crate) fn record_refused_login(&self, visitor: &Visitor, failure: &Failure) {
        let peer = visitor.peer.map(|peer| peer.to_string());
        let message = pgleash_gate::redact(failure.message());
        let log = &self.config().log;
        if log.disconnections || log.pooler_errors {
            log_closing(visitor, peer.as_deref(), &message);
        }
        let record = Record {
            outcome: failure.outcome(),
            rule: failure.rule(),
            code: Some(failure.code()),
            message: Some(&message),
            ..visitor.record(peer.as_deref())
        };
        self.record_login(visitor, record);
    }

    fn record_login(&self, visitor: &Visitor, record: Record) {
        let record = Record { event: Event::Login, ..record };
        self.monitoring.logins.count(visitor.door, &record);
        self.audit.record_flood(&record);
    }
}

fn log_closing(Visitor { agent, database, .. }: &Visitor, client: Option<&str>, reason: &str) {
    // A reason may quote a name that the client chose.
    let reason = reason.trim_start_matches("pgleash: ").replace(char::is_control, " ");
    tracing::info!(agent, database, client, "closing because: {reason}");
}
