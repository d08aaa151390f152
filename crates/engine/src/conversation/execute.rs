//! Runs a portal.

use std::sync::{Arc, OnceLock};

use pgleash_gate::Kind;
use tokio::time::Instant;

use super::names::{missing_statement, quoted};
use super::portal::{Portal, Usage};
use super::record::Subject;
use super::step::{Reply, Run};
use super::{Conversation, Halt};
use crate::Failure;

/// A whole pipeline of these cannot overdraw an agent's share of the audit log by much.
const SMALL_RECORD: usize = 4 * 1024;

impl Conversation {
    pub(super) fn named_portal(&self, name: &[u8]) -> Result<Arc<Portal>, Failure> {
        self.check_name(name)?;
        self.names.portal(name, "portal")
    }

    pub(super) async fn execute_portal(&mut self, name: &[u8], max_rows: u32) -> Result<(), Halt> {
        let portal = self.named_portal(name)?;
        if portal.size() > SMALL_RECORD {
            // The records of earlier executions must count before this one is admitted.
            self.settle().await?;
        }
        self.subject = Subject::Portal(portal.clone());
        self.admit_record(Some(portal.approved()))?;
        self.transaction.check_accepts(portal.approved().kind())?;
        let is_empty = *portal.approved().kind() == Kind::Empty;
        self.execute(name, portal, max_rows).await?;
        self.transaction.is_pipeline |= self.transaction.has_run && !is_empty;
        Ok(())
    }

    pub(super) async fn execute(
        &mut self,
        name: &[u8],
        portal: Arc<Portal>,
        max_rows: u32,
    ) -> Result<(), Halt> {
        if let Some(call) = portal.prepared.verb() {
            return Box::pin(self.run_verb(&portal, call, max_rows)).await;
        }
        if portal.home.is_none() {
            return Box::pin(self.perform(name, &portal)).await;
        }
        let mut is_barrier = false;
        match portal.approved().kind() {
            Kind::Fetch { .. } if portal.cursor.get().is_none() => {
                Box::pin(self.find_cursor(&portal)).await?
            }
            Kind::Declare { cursor, hold } if !portal.usage.lock().has_run => {
                if *hold {
                    self.check_room_to_hold()?;
                } else {
                    self.check_block_or_pipeline("DECLARE CURSOR")?;
                }
                self.names.check_new_portal(&self.encoding.encode(cursor))?;
                is_barrier = true;
            }
            Kind::Execute { name } if portal.body.is_none() => {
                return Err(missing_statement(&self.encoding.encode(name)).into());
            }
            _ => {}
        }
        let source = portal.source();
        source.usage.lock().check_usable()?;
        self.check_verdict_holds(&portal)?;
        self.check_verdict_holds(source)?;
        self.check_held_rows(source)?;
        self.admit_to_budget(&portal)?;
        let has_run = portal.usage.lock().has_run;
        let encoding = self.encoding;
        let (_, link) = self.focus(portal.home).await?;
        if let (Kind::Execute { name }, Some(body), false) =
            (portal.approved().kind(), &portal.body, has_run)
        {
            link.define(&encoding.encode(name), &body.statement);
        }
        link.execute(name, &portal.prepared.statement, max_rows);
        for change in source.approved().changes() {
            link.show(&change.name);
            is_barrier = true;
        }
        self.owe(Reply::Result(Run { portal, audit_id: None, ending: None }));
        if is_barrier {
            Box::pin(self.settle()).await?;
        }
        Ok(())
    }

    /// Ties a FETCH or MOVE to its cursor, whose limits it then counts against.
    async fn find_cursor(&mut self, fetch: &Portal) -> Result<(), Halt> {
        let Kind::Fetch { cursor: name, seek, .. } = fetch.approved().kind() else { return Ok(()) };
        let name = self.encoding.encode(name);
        let cursor = self.names.portal(&name, "cursor")?;
        cursor.usage.lock().check_usable()?;
        // Reading through another kind of portal would run it unseen, or count its rows twice over.
        if cursor.home != fetch.home
            || !(cursor.is_cursor || *cursor.approved().kind() == Kind::Read)
        {
            return Err(Failure::postgres(
                "55000",
                format!("portal {} cannot be run", quoted(&name)),
            )
            .into());
        }
        if !cursor.is_cursor {
            self.settle().await?;
            let is_on_record = cursor.usage.lock().has_run || cursor.usage.lock().is_fetched;
            if !is_on_record {
                // No Execute has put its text and parameters in the audit log.
                self.record_result(&cursor, None, Instant::now(), (0, 0), None)?;
            }
        }

        cursor.usage.lock().is_fetched = true;
        if cursor.approved().is_limited() {
            let mut usage = cursor.usage.lock();
            let distance = usage.distance(*seek);
            if let Err(failure) = usage.skip_within_cap(distance) {
                return Err(usage.broken.insert(failure).clone().into());
            }
        }
        fetch.cursor.get_or_init(|| cursor);
        Ok(())
    }

    /// Notes the cursor that `portal` has made, if it ran a DECLARE.
    pub(super) fn open_cursor(&mut self, portal: &Portal) {
        let (Kind::Declare { cursor: name, .. }, false) =
            (portal.approved().kind(), portal.is_cursor)
        else {
            return;
        };
        let usage = Usage::new(self.meter_for(&portal.prepared, false));
        usage.lock().has_run = true;
        usage.lock().probation = portal.usage.lock().probation.take();
        let cursor = Portal {
            prepared: portal.prepared.clone(),
            body: None,
            parameters: portal.parameters.clone(),
            home: portal.home,
            bound_under: portal.bound_under.clone(),
            epoch: self.transaction.epoch(),
            is_cursor: true,
            cursor: OnceLock::new(),
            usage,
        };
        self.names.set_portal(&self.encoding.encode(name), Some(Arc::new(cursor)));
    }
}
