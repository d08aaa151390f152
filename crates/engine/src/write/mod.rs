//! Guarded writes: an agent proposes a statement, sees its exact effect, and commits that.
//!
//! Every door hands a verb to [`perform`]. `execution` makes the checks, `observation` finds the effect, and
//! `commit` keeps it at most once.

mod answer;
mod clock;
mod commit;
mod difference;
mod effect;
mod execution;
mod inquiry;
mod inspection;
mod observation;
mod proposal;
mod record;
mod recovery;
mod verbs;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use pgleash_gate::Verb;
use pgleash_ledger::{Outcome, Record};
use pgleash_policy::{Config, Secret, Writes};
use pgleash_upstream::relay::Settings;
use pgleash_upstream::writer::{Scope, Writer};
use serde_json::Value as Json;
use tokio::time::Instant;

use crate::access::Access;
use crate::call::iso_style;
use crate::interrupt::Request;
use crate::principal::Principal;
use crate::{Failure, Visitor};
pub use effect::{Change, Effect, Image, SideEffect, Table};
pub use inspection::warnings;
pub(crate) use proposal::Docket;
use proposal::Proposal;
use record::Sheet;
pub(crate) use recovery::sweep;

/// The settings of a client that its proposal keeps, since they decide what its text means.
pub(crate) const CLIENT_SETTINGS: [&str; 6] = [
    "search_path",
    "timezone",
    "datestyle",
    "intervalstyle",
    "array_nulls",
    "transform_null_equals",
];

/// One use of a verb.
pub struct Order {
    pub verb: Verb,
    /// A proposal's SQL, its id, or a table's name.
    pub text: Option<String>,
    pub params: Vec<Option<String>>,
    /// For its reviewers.
    pub note: Option<String>,
    /// Those of [`CLIENT_SETTINGS`] that the client has set.
    pub settings: BTreeMap<String, String>,
}

/// Carries out one order.
struct Clerk<'a> {
    access: &'a Access,
    verb: Verb,
    writes: &'a Writes,
    writer: Arc<Writer>,
    scope: Scope,
    since: Instant,
    sheet: Mutex<Sheet>,
}

/// The DSN that the visitor writes with, or why it cannot write in its database.
pub fn writer_of(config: &Config, visitor: &Visitor) -> Result<Secret, Failure> {
    let who = Principal::of(config, visitor)?;
    let (agent, policy) = who.declaration(config)?;
    if policy.writes.is_none() {
        return Err(no_writer(format!("policy \"{}\" has no writes", policy.name)));
    }
    config
        .writer(&config.site_name(&visitor.database, who.tenant.as_deref()), agent, policy)
        .map_err(no_writer)
}

fn no_writer(why: String) -> Failure {
    Failure::refusal("42501", "writes", format!("this agent cannot write: {why}"))
        .hint("Tell the operator.")
}

/// Answers and records an order. Dropping the future stops it, and what it has claimed is then recovered.
pub(crate) async fn perform(access: &Access, order: Order) -> Result<Json, Failure> {
    let (since, verb) = (Instant::now(), order.verb);
    let dsn = writer_of(&access.engine().config(), &access.registration.client.visitor);
    let writes = access
        .agent
        .policy
        .writes
        .as_ref()
        .ok_or_else(|| no_writer("its policy has changed".into()));
    let (dsn, writes) = match dsn.and_then(|dsn| Ok((dsn, writes?))) {
        Ok(found) => found,
        Err(failure) => {
            let record = Record { tool: Some(verb.name()), ..access.record() };
            return access.write(&failure.describe(record), since).and(Err(failure));
        }
    };

    let (writer, scope) = (access.database.writer(&dsn), Scope::new(&access.profile.user, writes));
    let (clerk, mut proposal) =
        (Clerk { access, verb, writes, writer, scope, since, sheet: Mutex::default() }, None);
    let outcome = clerk.dispatch(order, &mut proposal).await;
    if !clerk.sheet.lock().is_closed {
        let recorded = clerk.record(proposal.as_ref(), Outcome::Ok, outcome.as_ref().err());
        clerk.sheet.lock().is_closed = true;
        // An agent must learn that its commit is in doubt.
        if !outcome.as_ref().is_err_and(|it| it.code() == "08007") {
            recorded?;
        }
    }
    outcome
}

impl Clerk<'_> {
    fn docket(&self) -> &Docket {
        &self.access.engine().docket
    }

    fn owner(&self) -> String {
        let client = &self.access.registration.client;
        serde_json::json!([
            client.principal.agent,
            client.principal.tenant,
            client.visitor.database
        ])
        .to_string()
    }

    fn search_path(&self) -> &str {
        self.access.agent.settings.get("search_path").unwrap_or(&self.access.profile.search_path)
    }

    /// The reading role's way with times, then the client's, the agent's and the proxy's own.
    fn settings(&self, proposal: &Proposal) -> Settings {
        let usual = CLIENT_SETTINGS
            .iter()
            .filter_map(|name| Some((name.to_string(), self.access.reported(name)?.1.clone())));
        let mut all: BTreeMap<_, _> = usual
            .chain(proposal.origin.settings.clone())
            .chain(self.access.agent.settings.clone())
            .collect();
        let timeout = self.access.timeout().as_millis().to_string();
        let own = [
            ("search_path", self.search_path().to_owned()),
            ("datestyle", iso_style(all.get("datestyle").map(String::as_str).into_iter())),
            ("client_encoding", "UTF8".to_owned()),
            ("extra_float_digits", "1".to_owned()),
            ("jit", "off".to_owned()),
            ("lock_timeout", self.writes.lock_timeout.as_millis().to_string()),
            // For a proxy that has frozen.
            ("statement_timeout", timeout.clone()),
            ("idle_in_transaction_session_timeout", timeout),
        ];
        all.extend(own.map(|(name, value)| (name.to_owned(), value)));
        all.into_iter().collect()
    }

    /// Until the agent's timeout, its cancel or its revocation.
    async fn interruptibly<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (interrupt, limit) = (self.access.interrupt(), self.access.timeout());
        let interrupted = poll_fn(|context| {
            interrupt.listen(context);
            match () {
                () if interrupt.is_raised(Request::Close) => Poll::Ready(interrupt.farewell()),
                () if interrupt.take(Request::Cancel) => Poll::Ready(Failure::cancelled()),
                () => Poll::Pending,
            }
        });
        tokio::select! {
            biased;
            failure = interrupted => Err(failure),
            outcome = tokio::time::timeout(limit, work) => outcome.unwrap_or_else(|_| Err(Failure::too_slow(limit))),
        }
    }
}
