//! A call in a lake. The store finds the rows; its time, caps, budget and record are kept here.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use pgleash_gate::{MASK, masked_parameters};
use pgleash_ledger::store::Amount;
use pgleash_ledger::{Outcome, Record};
use pgleash_policy::{Config, Policy, Scope};
use pgleash_upstream::relay::{Cap, Purse};
use tokio::time::{Instant, sleep_until};

use super::{Column, Extent, Rows};
use crate::agent::Agent;
use crate::interrupt::Request;
use crate::principal::Principal;
use crate::registration::Registration;
use crate::{Failure, Visitor, bulk};

/// A query that runs longer gets a `started` record.
const LONG: Duration = Duration::from_millis(200);

/// What a tool may know of its agent in a lake.
#[derive(Clone)]
pub struct LakeView {
    /// With the caps of its `mcp` table in place of the wire door's.
    pub policy: Arc<Policy>,
    pub scope: Scope,
    pub time_zone: Option<String>,
}

impl LakeView {
    /// Outside a call: nothing is admitted or charged.
    pub fn of(config: &Config, visitor: &Visitor) -> Result<Self, Failure> {
        let who = Principal::of(config, visitor)?;
        who.reach(config, visitor)?;
        Self::new(Agent::new(0, &who, who.declaration(config)?).for_tools(), &who)
    }

    pub(super) fn new(agent: &Agent, who: &Principal) -> Result<Self, Failure> {
        let (policy, time_zone) = (agent.policy.clone(), agent.settings.get("timezone").cloned());
        Ok(Self { scope: who.scope(&policy)?, policy, time_zone })
    }

    pub fn too_slow(&self) -> Failure {
        Failure::timeout("timeout", "the query was stopped after", self.policy.timeout)
            .hint("Read less: filter on a partition column, or ask for fewer columns.")
    }
}

/// A compiled query, as the record has it.
pub struct Scan {
    pub sql: String,
    pub parameters: Vec<String>,
    pub columns: Vec<Column>,
    pub extent: Extent,
    /// The bytes that the store has read.
    pub scanned: Arc<AtomicU64>,
}

pub(super) struct LakeAccess {
    pub registration: Registration,
    pub agent: Arc<Agent>,
    pub view: LakeView,
    pub since: Instant,
}

/// A query under way. If it is dropped before its end, it records that.
struct Pending {
    access: LakeAccess,
    sql: String,
    params: Vec<Option<String>>,
    scanned: Arc<AtomicU64>,
    id: u64,
    is_recorded: bool,
}

type Batch = Result<Vec<Vec<Option<String>>>, Failure>;

impl LakeAccess {
    pub async fn scan(
        self,
        scan: Scan,
        batches: impl Stream<Item = Batch> + Unpin,
    ) -> Result<Rows, Failure> {
        let Scan { sql, parameters, columns, extent, scanned } = scan;
        let values = parameters.iter().map(|it| Some(it.as_str()));
        let params = bulk::in_place(sql.len(), || masked_parameters(&sql, values));
        let id = self.registration.engine.audit.next_id();
        let mut pending = Pending { access: self, sql, params, scanned, id, is_recorded: false };
        let mut rows = Rows { columns, audit_id: id, ..Rows::default() };
        let ended = tokio::select! {
            biased;
            failure = pending.watch() => Err(failure),
            filled = pending.access.fill(&mut rows, extent, batches) => filled,
        };
        pending.is_recorded = true;
        if let Err(failure) = ended {
            // No rows are given, but an error can quote data, as that of a failed cast does.
            let bytes = failure.message().len() as i64 - rows.json.len() as i64;
            let amount = Amount { microseconds: 0, rows: -(rows.count as i64), bytes };
            pending.access.agent.account.iter().for_each(|account| account.charge(amount));
            return pending.fail(&failure).and(Err(failure));
        }
        let cut = rows.cap.map(Failure::over_cap);
        pending.write(|record| Record {
            outcome: cut.as_ref().map_or(Outcome::Ok, Failure::outcome),
            rule: cut.as_ref().and_then(Failure::rule),
            rows: rows.count,
            bytes: rows.json.len() as u64,
            ..record
        })?;
        Ok(rows)
    }

    async fn fill(
        &self,
        rows: &mut Rows,
        extent: Extent,
        mut batches: impl Stream<Item = Batch> + Unpin,
    ) -> Result<(), Failure> {
        let Agent { account, scans, policy, .. } = &*self.agent;
        account.iter().try_for_each(|account| account.admit(true))?;
        let _turn = scans.acquire().await;
        let pay = |bytes| account.iter().try_for_each(|account| account.pay(1, bytes));
        while let Some(batch) = batches.next().await {
            for row in batch? {
                if rows.count >= policy.max_rows {
                    rows.stop(Cap::Rows(policy.max_rows), extent);
                } else if rows.add(row.iter().map(Option::as_ref), (&policy.mcp, extent), pay) {
                    rows.last = row;
                }
                if rows.has_more {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl Pending {
    /// Ends when the query must.
    async fn watch(&self) -> Failure {
        let LakeAccess { registration, agent, view, since } = &self.access;
        let (interrupt, now) = (&registration.client.interrupt, Instant::now());
        let stopwatch = agent.account.as_ref().and_then(|account| account.stopwatch(now));
        let spending = async {
            let Some(mut stopwatch) = stopwatch else { return pending().await };
            loop {
                sleep_until(stopwatch.next_tick()).await;
                if let Err(failure) = stopwatch.tick() {
                    return failure;
                }
            }
        };
        let announcing = async {
            sleep_until(now + LONG).await;
            match self.write(|record| Record { outcome: Outcome::Started, ..record }) {
                Ok(()) => pending().await,
                Err(failure) => failure,
            }
        };
        let cancelled = poll_fn(|context| {
            interrupt.listen(context);
            if interrupt.take(Request::Cancel) { Poll::Ready(()) } else { Poll::Pending }
        });
        tokio::select! {
            farewell = interrupt.closed() => farewell,
            () = cancelled => Failure::cancelled(),
            () = sleep_until(*since + agent.policy.timeout) => view.too_slow(),
            failure = spending => failure,
            failure = announcing => failure,
        }
    }

    fn fail(&self, failure: &Failure) -> Result<(), Failure> {
        // A message may quote what has been masked.
        let is_masked = self.params.iter().flatten().any(|it| it == MASK);
        self.write(|record| {
            let record = failure.describe(record);
            Record { message: record.message.filter(|_| !is_masked), ..record }
        })
    }

    fn write<'a>(&'a self, finish: impl FnOnce(Record<'a>) -> Record<'a>) -> Result<(), Failure> {
        let (LakeAccess { registration, agent, since, .. }, now) = (&self.access, Instant::now());
        let record = finish(Record {
            sql: &self.sql,
            params: &self.params,
            id: Some(self.id),
            scanned: Some(self.scanned.load(Relaxed)),
            elapsed: now - *since,
            ..registration.record()
        });
        registration.write(agent, &record, now)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.is_recorded {
            // Nobody is left to be told that this could not be written.
            self.fail(&Failure::client_left()).ok();
        }
    }
}
