//! The plan gate's place in a conversation: between a Bind on a large table and its Execute.
//!
//! The plan is asked for on the statement's own backend, in its transaction and with its values, each
//! time. So no verdict on one constant can stand for another.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use pgleash_gate::{Approved, Catalog, Refusal, Scales, Sizes};
use pgleash_policy::PlanLimits;
use pgleash_upstream::relay::{Arguments, Link};
use tokio::time::Instant;

use super::portal::Portal;
use super::step::Reply;
use super::{Conversation, Halt};
use crate::frontend::message::Bind;
use crate::review::{Argument, Origin, Weighing};
use crate::{Failure, bulk};

/// The settings that a rehearsal has its own of.
const NOT_REHEARSED: [&str; 4] =
    ["application_name", "client_encoding", "statement_timeout", "lock_timeout"];

/// A query whose plan has passed only by the planner's guesses, and what its review would take.
pub(super) struct Probation {
    doubt: Refusal,
    plan: String,
    params: Vec<Argument>,
}

/// What [`Scales`] borrow.
struct Weights<'a> {
    query: Cow<'a, Approved>,
    catalog: Arc<Catalog>,
    sizes: Arc<Sizes>,
    limits: PlanLimits,
}

impl Weights<'_> {
    fn scales(&self) -> Scales<'_> {
        let Self { query, catalog, sizes, limits } = self;
        Scales { query, catalog, sizes, limits }
    }
}

impl Conversation {
    pub(super) fn calls_for_plan(&self, portal: &Portal) -> bool {
        let weigh = |query: &Approved| {
            self.access.database.sizes().call_for_plan(query, &self.policy().plan)
        };
        portal.approved().runs_query()
            && !self.access.runs_vetted_query
            && (weigh(portal.approved())
                || portal.body.as_ref().is_some_and(|body| weigh(body.approved())))
    }

    pub(super) async fn check_plan(
        &mut self,
        portal: &Arc<Portal>,
        arguments: Arguments<'_>,
    ) -> Result<(), Halt> {
        let began = Instant::now();
        let json = self.explain(portal, arguments).await?;
        portal.usage.lock().spent += began.elapsed();
        let weights = self.weights(portal)?;
        let scales = weights.scales();
        let (weighing, verdict) = bulk::in_place(json.as_ref().map_or(0, String::len), || {
            let weighing = Weighing::new(scales, json)?;
            let verdict = weighing.plan.judge(scales, portal.approved().rows_of_cursor());
            let verdict = verdict.map(|()| weighing.plan.doubt(scales));
            Ok::<_, Refusal>((weighing, verdict))
        })?;
        match verdict {
            Ok(None) => {}
            Ok(Some(doubt)) => {
                let probation = Probation {
                    doubt,
                    plan: weighing.into_text(),
                    params: values(portal, arguments),
                };
                portal.usage.lock().probation = Some(Box::new(probation));
            }
            Err(objection) => {
                let heard = self.object(portal, &weighing, objection, values(portal, arguments));
                self.wait_for(heard, Self::too_slow).await??;
            }
        }
        // With a request under way, the Bind is answered in its turn and can still be tried again.
        self.focus(portal.home).await?.1.close_explain();
        Ok(())
    }

    /// How long the running statement may go on, if its plan is in doubt.
    pub(super) fn probation(&mut self) -> Option<Duration> {
        let is_doubted = self.running()?.portal.source().usage.lock().probation.is_some();
        is_doubted.then_some(self.policy().plan.probation)
    }

    /// The running statement goes on if it has been approved, or is finding rows for a client to read.
    pub(super) async fn end_probation(&mut self) -> Result<(), Failure> {
        let Some(running) = self.running().map(|run| run.portal.clone()) else { return Ok(()) };
        let portal = running.source();
        let probation = {
            let mut usage = portal.usage.lock();
            let is_streaming = usage.meter.reached.is_none()
                && usage.meter.bytes - usage.recorded.1 >= Link::CHUNK as u64 / 2;
            usage.probation.take_if(|_| !is_streaming)
        };
        let Some(Probation { doubt, plan, params }) = probation.map(|it| *it) else {
            return Ok(());
        };
        let weights = self.weights(portal)?;
        let scales = weights.scales();
        self.object(portal, &Weighing::new(scales, Some(plan))?, doubt, params).await
    }

    fn weights<'a>(&self, portal: &'a Portal) -> Result<Weights<'a>, Failure> {
        Ok(Weights {
            query: portal.approved().executing(portal.query().approved()),
            catalog: self.access.database.catalog()?,
            sizes: Arc::clone(&self.access.database.sizes()),
            limits: self.policy().plan,
        })
    }

    fn object<'a>(
        &self,
        portal: &Portal,
        weighing: &'a Weighing<'a>,
        objection: Refusal,
        params: Vec<Argument>,
    ) -> impl Future<Output = Result<(), Failure>> + use<'a> {
        let is_own = |name: &str| {
            !NOT_REHEARSED.contains(&name) && !self.access.agent.settings.contains_key(name)
        };
        let own = portal.bound_under.iter().filter(|(name, _)| is_own(name));
        let own = own.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let (engine, origin) = (
            self.access.engine().clone(),
            Origin::of(&self.access.registration.client.visitor, own.collect()),
        );
        async move { engine.hear_objection(weighing, objection, origin, params).await }
    }

    /// The statement's own Parse and Bind go first, so that its errors are those of the agent's text.
    async fn explain(
        &mut self,
        portal: &Portal,
        arguments: Arguments<'_>,
    ) -> Result<Option<String>, Halt> {
        let (sql, encoding) = (portal.approved().explain("").unwrap_or_default(), self.encoding);
        self.owe(Reply::Relayed);
        let link = self.focus(portal.home).await?.1;
        link.explain(&portal.prepared.statement, &encoding.encode(&sql), arguments);
        self.owe(Reply::Plan);
        self.pins.link().into_iter().for_each(|link| link.sync());
        self.await_replies().await?;
        let json = self.shown.pop().flatten();
        Ok(json.map(|json| {
            encoding.decode(&json).unwrap_or_else(|| String::from_utf8_lossy(&json)).into_owned()
        }))
    }
}

fn values(portal: &Portal, arguments: Arguments) -> Vec<Argument> {
    let sent =
        Bind { portal: b"", statement: b"", arguments, parameter_count: portal.parameters.len() };
    let types = portal.prepared.declared_types.iter().copied().chain(std::iter::repeat(0));
    let all = sent.parameters().zip(&portal.parameters).zip(types);
    all.map(|(((value, is_binary), text), type_oid)| Argument {
        text: text.clone(),
        binary: value.filter(|_| is_binary).map(hex::encode),
        type_oid,
    })
    .collect()
}
