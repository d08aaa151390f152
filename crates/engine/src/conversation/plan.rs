//! The plan gate's place in a conversation: between a Bind on a large table and its Execute.
//!
//! The plan is asked for on the statement's own backend, in its transaction and with its values, each
//! time. So no verdict on one constant can stand for another.

use std::sync::Arc;

use pgleash_gate::{Approved, Kind, Refusal, Scales, Seek};
use pgleash_upstream::relay::Arguments;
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
        let (catalog, sizes) =
            (self.access.database.catalog()?, Arc::clone(&self.access.database.sizes()));
        let limits = self.policy().plan;
        let query = portal.approved().executing(portal.query().approved());
        let scales = Scales { query: &query, catalog: &catalog, sizes: &sizes, limits: &limits };
        let rows_wanted = portal.approved().rows_of_cursor();
        let (weighing, verdict) = bulk::in_place(json.as_ref().map_or(0, String::len), || {
            let weighing = Weighing::new(scales, json)?;
            let verdict = weighing.plan.judge(scales, rows_wanted);
            Ok::<_, Refusal>((weighing, verdict))
        })?;
        if let Err(objection) = verdict {
            let (engine, client) =
                (self.access.engine().clone(), self.access.registration.client.clone());
            let (settings, agent) =
                (self.transaction.settings().clone(), self.access.agent.clone());
            let details = || {
                let own = settings.iter().filter(|(name, _)| {
                    !NOT_REHEARSED.contains(name) && !agent.settings.contains_key(*name)
                });
                let own = own.map(|(name, value)| (name.to_owned(), value.to_owned()));
                (Origin::of(&client.visitor, own.collect()), values(portal, arguments))
            };
            let heard = engine.hear_objection(
                &weighing,
                objection,
                (&client.visitor.database, &portal.parameters),
                details,
            );
            self.wait_for(heard, Self::too_slow).await??;
        } else if rows_wanted.is_some() {
            portal.usage.lock().cost_of_all =
                weighing.plan.judge(scales, None).err().map(Failure::from);
        }
        // With a request under way, the Bind is answered in its turn and can still be tried again.
        self.focus(portal.home).await?.1.close_explain();
        Ok(())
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

impl Portal {
    /// A cursor has passed for the rows that may be delivered, and this FETCH or MOVE could run through all.
    pub(super) fn check_stays_near(&self, cursor: &Self) -> Result<(), Failure> {
        let usage = cursor.usage.lock();
        let is_far = match *self.approved().kind() {
            Kind::Fetch { seek: Seek::Absolute(..0), .. }
            | Kind::Fetch { is_move: true, seek: Seek::Forward, .. } => true,
            Kind::Fetch { seek, .. } => usage.distance(seek) > usage.meter.max_rows(),
            _ => false,
        };
        let objection = usage.cost_of_all.clone().filter(|_| is_far);
        objection.map_or(Ok(()), |it| {
            Err(it.hint("FETCH this cursor forward, or give its query a WHERE or a LIMIT."))
        })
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
