//! An agent and the limits that all of its connections share.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pgleash_policy::{AgentPooling, Login, Policy, Secret};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::allowance::Allowance;
use crate::budget::Account;
use crate::principal::Principal;
use crate::spacing::Spacing;
use crate::{Failure, bulk};

const SCANS_AT_ONCE: usize = 4;

/// As one config declares it. A reload makes a successor.
#[derive(Clone)]
pub(crate) struct Agent {
    /// What the pools know it by.
    pub number: u32,
    pub policy: Arc<Policy>,
    pub password: Option<Secret>,
    pub login: Option<Login>,
    /// The settings that the operator has fixed.
    pub settings: BTreeMap<String, String>,
    pub pooling: AgentPooling,
    /// The comment that its statements start with, so that `pg_stat_activity` shows whose they are.
    pub byline: Arc<str>,
    /// Set if its policy has a budget.
    pub account: Option<Arc<Account>>,
    /// One large statement is parsed at a time, so that an agent can keep only one core busy.
    parser: Arc<Semaphore>,
    /// Its turns in lakes, so that it cannot take all that there are.
    pub scans: Arc<Semaphore>,
    pub spacing: Arc<Spacing>,
    rate: Arc<DefaultDirectRateLimiter>,
    tool_rate: Arc<DefaultDirectRateLimiter>,
    audit: Arc<Allowance>,
    since: Instant,
    for_tools: OnceLock<Arc<Agent>>,
}

type Declaration<'a> = (&'a pgleash_policy::Agent, &'a Arc<Policy>);

impl Agent {
    pub fn new(number: u32, who: &Principal, (declared, policy): Declaration) -> Self {
        Self {
            number,
            policy: policy.clone(),
            password: declared.password.clone(),
            login: declared.login.clone().or_else(|| policy.login.clone()),
            settings: declared
                .settings
                .clone()
                .into_iter()
                .chain(policy.settings_for(who.tenant.as_deref()))
                .collect(),
            byline: byline(who),
            account: policy.budget.map(Account::new).map(Arc::new),
            pooling: declared.pooling.clone(),
            parser: Arc::new(Semaphore::new(1)),
            scans: Arc::new(Semaphore::new(SCANS_AT_ONCE)),
            spacing: Arc::default(),
            rate: Arc::new(RateLimiter::direct(Quota::per_minute(policy.queries_per_minute))),
            audit: Arc::new(Allowance::per_minute(policy.audit_bytes_per_minute.as_u64())),
            since: Instant::now(),
            tool_rate: Arc::new(RateLimiter::direct(Quota::per_minute(
                policy.mcp.queries_per_minute,
            ))),
            for_tools: OnceLock::new(),
        }
    }

    /// What has been spent of a rate stays spent, unless the rate has changed.
    pub fn successor(&self, who: &Principal, (declared, policy): Declaration) -> Self {
        // Verdicts are kept by the policy's address.
        let policy = if *policy == self.policy { &self.policy } else { policy };
        let mut next = Self::new(self.number, who, (declared, policy));
        if let Some((account, budget)) = self.account.as_ref().zip(policy.budget) {
            account.revise(budget);
            next.account = Some(account.clone());
        }
        (next.parser, next.spacing) = (self.parser.clone(), self.spacing.clone());
        next.scans = self.scans.clone();
        if policy.queries_per_minute == self.policy.queries_per_minute {
            next.rate = self.rate.clone();
        }
        if policy.mcp.queries_per_minute == self.policy.mcp.queries_per_minute {
            next.tool_rate = self.tool_rate.clone();
        }
        if policy.audit_bytes_per_minute == self.policy.audit_bytes_per_minute {
            (next.audit, next.since) = (self.audit.clone(), self.since);
        }
        next
    }

    /// The same agent, with the same rates, under the caps of its tools.
    pub fn for_tools(&self) -> &Arc<Self> {
        self.for_tools.get_or_init(|| {
            Arc::new(Self { policy: Arc::new(self.policy.for_tools()), ..self.clone() })
        })
    }

    /// Runs `parse` off the I/O threads, in its turn.
    pub fn parse_elsewhere<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        bytes: usize,
        parse: F,
    ) -> impl Future<Output = Result<T, Failure>> + use<T, F> {
        let parser = self.parser.clone();
        async move {
            let turn = parser.acquire_owned().await;
            let parsed = bulk::elsewhere(bytes, move || (parse(), turn).0).await;
            parsed.ok_or_else(|| {
                Failure::refusal("XX000", "gate", "the statement could not be judged")
            })
        }
    }

    pub fn admit_call(&self) -> Result<(), Failure> {
        self.tool_rate.check().map_err(|refused| {
            over_call_rate(&self.policy, refused.wait_time_from(self.tool_rate.clock().now()))
        })?;
        self.admit_query()
    }

    pub fn admit_query(&self) -> Result<(), Failure> {
        self.rate.check().map_err(|refused| {
            over_query_rate(&self.policy, refused.wait_time_from(self.rate.clock().now()))
        })
    }

    pub fn admit_record(&self, now: Instant) -> Result<(), Failure> {
        let Some(wait) = self.audit.overdrawn(now - self.since) else { return Ok(()) };
        Err(over_audit_rate(&self.policy, wait))
    }

    pub fn spend_on_record(&self, bytes: usize, now: Instant) {
        self.audit.spend(bytes, now - self.since);
    }
}

/// An issuer chooses some names, so none may end the comment or be more than ASCII.
fn byline(Principal { agent, tenant, .. }: &Principal) -> Arc<str> {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':').remove(b'@');
    let tenant = tenant.as_ref().map(|it| format!(" tenant={}", utf8_percent_encode(it, ESCAPED)));
    format!("/* agent={}{} */ ", utf8_percent_encode(agent, ESCAPED), tenant.unwrap_or_default())
        .into()
}

pub(crate) fn over_call_rate(policy: &Policy, wait: Duration) -> Failure {
    let limit = policy.mcp.queries_per_minute;
    let what = format!("this agent is over its {limit} tool calls a minute");
    Failure::too_fast("mcp.queries_per_minute", what, wait)
}

pub(crate) fn over_query_rate(policy: &Policy, wait: Duration) -> Failure {
    let limit = policy.queries_per_minute;
    Failure::too_fast(
        "queries_per_minute",
        format!("this agent is over its {limit} queries a minute"),
        wait,
    )
}

pub(crate) fn over_audit_rate(policy: &Policy, wait: Duration) -> Failure {
    let limit = policy.audit_bytes_per_minute.display().si();
    let what = format!("this agent has sent over {limit} of statements in a minute");
    Failure::too_fast("audit_bytes_per_minute", what, wait)
}
