//! An operator's session: who may have one, what it may do, and the record of what it did.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use pgleash_ledger::{Event, Outcome, Record};
use pgleash_policy::{CONSOLE_DATABASE, Config, Method};
use tokio::time::Instant;

use crate::interrupt::Request;
use crate::registration::Registration;
use crate::status::Count;
use crate::{Canceller, Census, Engine, Failure, Visitor};

/// The release whose console this one follows.
pub const PGBOUNCER_VERSION: &str = "1.25.2";
/// As SHOW VERSION gives it. Tools choose which columns to expect by the first number.
pub const VERSION: &str = concat!("PgBouncer 1.25.2 (pgleash ", env!("CARGO_PKG_VERSION"), ")");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rights {
    Stats,
    Admin,
}

pub struct Console {
    registration: Registration,
}

impl Rights {
    pub fn of(visitor: &Visitor, config: &Config) -> Result<Self, Failure> {
        let console = &config.console;
        let admits_anyone =
            config.authentication.rules.iter().any(|rule| rule.method == Method::Any);
        if visitor.pass.is_some() {
            let message = "not allowed: the console takes only credentials from the config";
            return Err(Failure::refusal("42501", "admin_users", message));
        }
        if visitor.is_owner && console.admits_owner || console.admin_users.contains(&visitor.agent)
        {
            Ok(Self::Admin)
        } else if admits_anyone || console.stats_users.contains(&visitor.agent) {
            Ok(Self::Stats)
        } else {
            let message = "not allowed: the console is for admin_users and stats_users";
            Err(Failure::refusal("42501", "admin_users", message))
        }
    }
}

impl Engine {
    /// A database that the config declares keeps its name. A pgbouncer.ini gives the console one
    /// name only, since its HBA rules would not cover a second.
    pub fn is_console(&self, database: &str) -> bool {
        let config = self.config();
        (database == CONSOLE_DATABASE
            || database == "pgleash" && !config.authentication.as_pgbouncer)
            && !config.databases.contains_key(database)
    }

    pub fn open_console(
        self: &Arc<Self>,
        visitor: &Visitor,
        application_name: &str,
    ) -> Result<Console, Failure> {
        let admitted = self.directory.lock().admit_to_console(visitor);
        let client = admitted.inspect_err(|failure| self.record_refused_login(visitor, failure))?;
        client.status.named(application_name);
        let registration = Registration::new(self, client);
        // The console stays open while the log cannot be written, so that the cause can be found.
        self.audit.record(&Record { event: Event::Login, ..registration.record() }).ok();
        registration.logged_in();
        Ok(Console { registration })
    }
}

impl Console {
    pub fn engine(&self) -> &Arc<Engine> {
        &self.registration.engine
    }

    pub fn canceller(&self) -> Canceller {
        Canceller(self.registration.client.interrupt.clone())
    }

    pub fn census(&self) -> Census {
        self.engine().directory.lock().census()
    }

    /// Whether today's config lets this session do `act`. A refusal is recorded.
    pub fn authorize(&self, act: &str) -> Result<(), Failure> {
        if matches!(
            Rights::of(&self.registration.client.visitor, &self.engine().config()),
            Ok(Rights::Admin)
        ) {
            return Ok(());
        }
        self.engine().audit.record_flood(&Record {
            event: Event::Operator,
            outcome: Outcome::Refused,
            rule: Some("admin_users"),
            sql: &pgleash_gate::redact(act),
            ..self.registration.record()
        });
        Err(Failure::console("admin access needed"))
    }

    /// For an act that may wait long. Returns what ties this line to its closing one.
    pub fn record_start(&self, act: &str) -> u64 {
        let id = self.engine().audit.next_id();
        self.record(
            act,
            Record { outcome: Outcome::Started, id: Some(id), ..self.registration.record() },
        );
        id
    }

    pub fn record_end(
        &self,
        act: &str,
        id: Option<u64>,
        since: Instant,
        failure: Option<&Failure>,
    ) {
        let outcome = failure.map_or(Outcome::Ok, |_| Outcome::Error);
        // Its message may quote a value or a line of the config.
        let code = failure.map(Failure::code);
        self.record(
            act,
            Record { outcome, code, id, elapsed: since.elapsed(), ..self.registration.record() },
        );
    }

    fn record(&self, act: &str, record: Record) {
        self.engine().record_act(&Record { sql: &pgleash_gate::redact(act), ..record });
    }

    /// Counts a command that came at `since`, and the bytes of it and its answer.
    pub fn count(&self, since: Instant, received: usize, sent: usize) {
        let status = &self.registration.client.status;
        status.requested(since);
        status.add(Count::Received, received as u64);
        status.add(Count::Sent, sent as u64);
        for (count, time) in
            [(Count::Queries, Count::QueryTime), (Count::Transactions, Count::TransactionTime)]
        {
            status.add(count, 1);
            status.spend(time, since.elapsed());
        }
    }

    /// Ends when the session must close, with the reason. It forgets earlier cancels.
    pub async fn dismissed(&self) -> Failure {
        let interrupt = &self.registration.client.interrupt;
        poll_fn(|context| {
            interrupt.listen(context);
            interrupt.take(Request::Cancel);
            match interrupt.is_raised(Request::Drain) || interrupt.is_raised(Request::Close) {
                true => Poll::Ready(interrupt.farewell()),
                false => Poll::Pending,
            }
        })
        .await
    }

    /// Ends when the command under way is to stop waiting.
    pub async fn cancelled(&self) -> Failure {
        let interrupt = &self.registration.client.interrupt;
        poll_fn(|context| {
            interrupt.listen(context);
            match interrupt.take(Request::Cancel) || interrupt.is_raised(Request::Close) {
                true => Poll::Ready(Failure::cancelled()),
                false => Poll::Pending,
            }
        })
        .await
    }

    pub fn log_closing(&self, reason: &str) {
        self.registration.log_closing(reason);
    }
}
