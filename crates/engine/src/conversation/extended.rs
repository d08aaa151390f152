//! Parse, Bind, Describe and Close.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytes::BytesMut;
use pgleash_gate::{Kind, Refusal};
use pgleash_upstream::relay::{Arguments, Form, Link, Meter, frame};

use super::judge::{Origin, Prepared, sole};
use super::names::quoted;
use super::pins::PinId;
use super::portal::{Portal, Usage};
use super::record::Subject;
use super::step::Reply;
use super::verb::Invocation;
use super::{Conversation, Halt};
use crate::frontend::message::Bind;
use crate::frontend::parameters;
use crate::{Failure, bulk};

impl Conversation {
    pub(super) async fn parse(
        &mut self,
        name: &[u8],
        text: &[u8],
        types: Vec<u32>,
    ) -> Result<(), Halt> {
        if name.is_empty() {
            self.names.set_statement(name, None);
        }
        let text = self.read_text(text)?;
        let (verdict, basis) = self.judge(&text, &types).await?;
        let origin = if name.is_empty() { Origin::Unnamed } else { Origin::Named };
        let prepared = self.prepare(text, sole(verdict)?, types, basis, origin);
        self.subject = Subject::Statement(prepared.clone());
        self.check_fits_call(prepared.approved())?;
        self.transaction.check_accepts(prepared.approved().kind())?;

        if prepared.is_relayed() {
            // A Bind or Describe checks the backend's copy of a lookup, and its failure is retried.
            let is_checked =
                matches!(self.attempt.next_tag().or(self.client.next_tag()), Some(b'B' | b'D'));
            if !(is_checked && prepared.statement.form() == Form::Lookup) {
                self.link_for(&prepared).await?.1.parse(&prepared.statement);
            } else {
                self.focus(None).await?;
            }
        }
        if let Err(failure) = self.names.check_new_statement(name) {
            // As in Postgres, an error in the text comes first.
            self.owe(Reply::Relayed);
            return Err(failure.into());
        }
        self.owe(Reply::Empty(b'1'));
        self.names.set_statement(name, Some(prepared));
        Ok(())
    }

    pub(super) async fn bind(&mut self, bind: &Bind<'_>) -> Result<(), Halt> {
        let prepared = self.parsed_statement(bind.statement)?;
        self.subject = Subject::Statement(prepared.clone());
        self.admit_query(Some(prepared.approved()), prepared.prepaid.swap(false, Relaxed))?;
        check_parameter_count(bind, &prepared)?;
        match prepared.approved().kind() {
            Kind::Empty => self.transaction.check_not_failed()?,
            kind => self.transaction.check_accepts(kind)?,
        }
        self.names.check_new_portal(bind.portal)?;
        let prepared = self.current_statement(bind.statement, prepared).await?;
        let sql = prepared.approved().text();
        let parameters = bulk::in_place(sql.len() + bind.arguments.parameters.len(), || {
            parameters::render(sql, bind, prepared.parameter_types(), self.encoding)
        });
        let portal = self.open_portal(bind.portal, prepared, parameters, bind.arguments).await?;
        self.owe(Reply::Empty(b'2'));
        self.names.set_portal(bind.portal, Some(portal));
        Ok(())
    }

    /// Binds `prepared` on the backend that it belongs on, if it needs one.
    pub(super) async fn open_portal(
        &mut self,
        name: &[u8],
        prepared: Arc<Prepared>,
        parameters: Vec<Option<String>>,
        arguments: Arguments<'_>,
    ) -> Result<Arc<Portal>, Halt> {
        self.check_name(name)?;
        self.check_name_in(prepared.approved().kind())?;
        self.transaction.has_run = true;
        let body = self.body_of(&prepared).await?;
        if prepared.approved().is_explain()
            && body.as_ref().is_some_and(|it| it.approved().meets_row_security())
        {
            let failure = Failure::from(Refusal::reveals_hidden_rows("EXPLAIN EXECUTE"));
            return Err(failure.hint("EXPLAIN the query itself.").into());
        }
        let mut home = None;
        if prepared.is_relayed() {
            let (id, link) = self.link_for(&prepared).await?;
            if !name.is_empty() {
                // The backend of a WITH HOLD cursor keeps the portals of transactions that have ended.
                link.close_portal(name);
            }
            link.bind(name, &prepared.statement, arguments);
            home = Some(id);
        }
        let query = body.as_ref().unwrap_or(&prepared);
        let usage = Usage::new(self.meter_for(query, prepared.approved().reads_data()));
        if let Some(call) = prepared.verb() {
            usage.lock().invocation =
                Some(Box::new(Invocation::new(call, arguments, self.encoding)?));
        }
        let (epoch, cursor) = (self.transaction.epoch(), OnceLock::new());
        let portal = Arc::new(Portal {
            prepared,
            body,
            parameters,
            home,
            bound_under: self.transaction.settings().clone(),
            epoch,
            is_cursor: false,
            cursor,
            usage,
        });
        self.subject = Subject::Portal(portal.clone());
        if self.calls_for_plan(&portal) {
            Box::pin(self.check_plan(&portal, arguments)).await?;
        } else if portal.approved().copies_table() {
            self.access.database.sizes().check_copy(portal.approved(), self.policy())?;
        }
        Ok(portal)
    }

    /// The arguments of an EXECUTE may read data though its `query` does not.
    pub(super) fn meter_for(&self, query: &Prepared, arguments_read_data: bool) -> Meter {
        let mut meter = Meter::new(query.approved().row_cap(), self.policy().max_bytes.as_u64());
        meter.header = query.approved().has_header();
        meter.purse = self.purse(arguments_read_data || query.approved().reads_data());
        meter
    }

    pub(super) async fn describe_statement(&mut self, name: &[u8]) -> Result<(), Halt> {
        let prepared = self.parsed_statement(name)?;
        self.subject = Subject::Statement(prepared.clone());
        self.admit_record(Some(prepared.approved()))?;
        if let Some(call) = prepared.verb() {
            let mut replies = BytesMut::new();
            frame::put(&mut replies, b't', |body| frame::put_types(body, &call.parameter_types));
            Invocation::describe(None, call, self.encoding, &mut replies);
            self.owe(Reply::Made(replies));
            return Ok(());
        }
        if self.describes_alone(&prepared) {
            self.owe(Reply::Parameters(prepared.parameter_types().to_vec()));
            return Ok(());
        }
        self.transaction.check_not_failed()?;
        let prepared = self.current_statement(name, prepared).await?;
        self.link_for(&prepared).await?.1.describe_statement(&prepared.statement);
        self.owe(Reply::Relayed);
        Ok(())
    }

    pub(super) async fn describe_portal(&mut self, name: &[u8]) -> Result<(), Halt> {
        let portal = self.named_portal(name)?;
        self.subject = Subject::Portal(portal.clone());
        self.admit_record(Some(portal.approved()))?;
        if self.describe_verb(&portal) {
            return Ok(());
        }
        if !portal.is_cursor && self.describes_alone(&portal.prepared) {
            self.owe(Reply::Empty(b'n'));
            return Ok(());
        }
        self.transaction.check_not_failed()?;
        self.focus(portal.home).await?.1.describe_portal(name, true);
        self.owe(Reply::Relayed);
        Ok(())
    }

    /// False if the portal is no verb's.
    pub(super) fn describe_verb(&mut self, portal: &Portal) -> bool {
        let Some(call) = portal.prepared.verb() else { return false };
        let mut reply = BytesMut::new();
        Invocation::describe(
            portal.usage.lock().invocation.as_deref(),
            call,
            self.encoding,
            &mut reply,
        );
        self.owe(Reply::Made(reply));
        true
    }

    /// A failed transaction still describes a statement that has no rows.
    fn describes_alone(&self, prepared: &Prepared) -> bool {
        let has_no_rows = || match prepared.approved().kind() {
            Kind::Fetch { cursor, is_move, .. } => {
                *is_move || self.names.find_portal(&self.encoding.encode(cursor)).is_none()
            }
            Kind::Execute { name } => self.names.statement(&self.encoding.encode(name)).is_err(),
            kind => matches!(kind, Kind::Declare { .. }),
        };
        !prepared.is_relayed() || self.transaction.is_failed() && has_no_rows()
    }

    /// The backends keep their copies, which other clients may share.
    pub(super) fn close_statement(&mut self, name: &[u8]) {
        self.owe(Reply::Empty(b'3'));
        self.names.set_statement(name, None);
    }

    pub(super) async fn close_portal(&mut self, name: &[u8]) -> Result<(), Halt> {
        self.check_name(name)?;
        let portal = self.names.find_portal(name).cloned();
        self.close_on_backend(name).await?;
        self.owe(Reply::Empty(b'3'));
        self.names.set_portal(name, None);
        if portal.is_some_and(|portal| portal.is_held()) {
            self.settle().await?;
            self.release_unused_pins();
        }
        Ok(())
    }

    pub(super) async fn close_on_backend(&mut self, name: &[u8]) -> Result<(), Halt> {
        let home = self.names.find_portal(name).and_then(|portal| portal.home);
        if self.pins.iter().any(|pin| Some(pin.id) == home) {
            self.focus(home).await?.1.close_portal(name);
        }
        Ok(())
    }

    fn parsed_statement(&self, name: &[u8]) -> Result<Arc<Prepared>, Failure> {
        Some(self.names.statement(name)?)
            .filter(|prepared| prepared.origin != Origin::Sql)
            .ok_or_else(mixed_levels)
    }

    /// The statement `name`, under today's catalog and search path.
    pub(super) async fn current_statement(
        &mut self,
        name: &[u8],
        prepared: Arc<Prepared>,
    ) -> Result<Arc<Prepared>, Halt> {
        let current = self.revalidate(prepared.clone()).await?;
        if !Arc::ptr_eq(&current, &prepared) {
            current.prepaid.store(false, Relaxed);
            self.subject = Subject::Statement(current.clone());
            self.names.set_statement(name, Some(current.clone()));
        }
        Ok(current)
    }

    /// For EXECUTE, the PREPARE statement that it names. That one may be missing until it is run.
    async fn body_of(&mut self, prepared: &Prepared) -> Result<Option<Arc<Prepared>>, Halt> {
        let Kind::Execute { name } = prepared.approved().kind() else { return Ok(None) };
        let name = self.encoding.encode(name);
        let Ok(stored) = self.names.statement(&name) else { return Ok(None) };
        if stored.origin != Origin::Sql {
            return Err(mixed_levels().into());
        }
        let subject = self.subject.clone();
        let body = Box::pin(self.current_statement(&name, stored)).await;
        self.subject = subject;
        body.map(Some)
    }

    /// The backend where `prepared` has its meaning: FETCH needs its cursor, and EXECUTE its statement.
    async fn link_for(&mut self, prepared: &Prepared) -> Result<(PinId, &mut Link), Halt> {
        self.check_name_in(prepared.approved().kind())?;
        let cursor = match prepared.approved().kind() {
            Kind::Fetch { cursor, .. } => self.names.find_portal(&self.encoding.encode(cursor)),
            _ => None,
        };
        let is_kept = |home: &PinId| self.pins.iter().any(|pin| pin.id == *home);
        let home = cursor.and_then(|cursor| cursor.home).filter(is_kept);
        if let (Some(cursor), None) = (cursor, home) {
            // It has lost its backend, and need not wait for another to be told so.
            cursor.usage.lock().check_usable()?;
        }
        if cursor.is_none() {
            self.check_catalog_is_replayed()?;
        }
        let (body, encoding) = (self.body_of(prepared).await?, self.encoding);
        let (id, link) = self.focus(home).await?;
        if let (Kind::Execute { name }, Some(body)) = (prepared.approved().kind(), body) {
            link.define(&encoding.encode(name), &body.statement);
        }
        Ok((id, link))
    }
}

/// Where the backend's statement has another name or other parameters, its error would mislead.
fn check_parameter_count(bind: &Bind, prepared: &Prepared) -> Result<(), Failure> {
    let supplied = bind.parameter_count;
    let required = prepared.declared_types.len().max(prepared.approved().parameter_count());
    if supplied == required {
        return Ok(());
    }
    let name = quoted(bind.statement);
    Err(Failure::postgres(
        "08P01",
        format!(
            "bind message supplies {supplied} parameters, but prepared statement {name} requires {required}"
        ),
    ))
}

fn mixed_levels() -> Failure {
    Failure::refusal("0A000", "prepare", "a statement must be run the way that it was prepared")
        .hint("Use EXECUTE after PREPARE, and Bind after Parse.")
}
