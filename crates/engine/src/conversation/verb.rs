//! The verbs of guarded writes at the Postgres door. No backend of the client's takes part.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use pgleash_gate::{Kind, Operand, VerbCall};
use pgleash_policy::spelling::{array_element, braced};
use pgleash_upstream::relay::{Arguments, frame};
use serde_json::Value as Json;

use super::judge::Prepared;
use super::portal::Portal;
use super::{Conversation, Halt};
use crate::frontend::message::Bind;
use crate::frontend::parameters;
use crate::write::{CLIENT_SETTINGS, Order, perform};
use crate::{Encoding, Failure};

const BOOL: u32 = 16;
const INT8: u32 = 20;
const TEXT: u32 = 25;

/// What a verb's portal has in place of a backend's.
pub(super) struct Invocation {
    /// Unmasked, and as text.
    values: Vec<Option<String>>,
    /// For each column.
    is_binary: Vec<bool>,
    /// Once it has run: those that are still to be sent.
    rows: Option<VecDeque<Json>>,
}

impl Prepared {
    pub fn verb(&self) -> Option<&VerbCall> {
        if let Kind::Verb(call) = self.approved().kind() { Some(call) } else { None }
    }
}

impl Invocation {
    pub fn new(call: &VerbCall, arguments: Arguments, encoding: Encoding) -> Result<Self, Failure> {
        let bind = Bind { portal: b"", statement: b"", arguments, parameter_count: 0 };
        let read = |(at, (value, is_binary)): (usize, (Option<&[u8]>, bool))| {
            let oid = call.parameter_types.get(at).unwrap_or(&TEXT);
            let unreadable = || {
                Failure::refusal("22P03", "verb", format!("${} cannot be read as text", at + 1))
                    .hint("Send it as a string, in the client's encoding.")
            };
            value
                .map(|it| {
                    parameters::as_text((it, is_binary), *oid, encoding).ok_or_else(unreadable)
                })
                .transpose()
        };
        let values: Vec<_> = bind.parameters().enumerate().map(read).collect::<Result<_, _>>()?;
        if values.len() < call.parameter_types.len() {
            return Err(Failure::postgres(
                "42P02",
                format!("there is no parameter ${}", values.len() + 1),
            ));
        }
        Ok(Self {
            values,
            is_binary: bind.result_formats().take(call.columns.len()).collect(),
            rows: None,
        })
    }

    fn value(&self, operand: &Operand) -> Option<String> {
        match operand {
            Operand::Constant(text) => text.clone(),
            Operand::Parameter(at) => self.values.get(*at)?.clone(),
            Operand::Array(items) => {
                let item = |it: &Operand| match (it, self.value(it)) {
                    (Operand::Array(_), Some(inner)) => inner,
                    (_, text) => array_element(text.as_deref()),
                };
                Some(braced(items.iter().map(item)))
            }
        }
    }

    /// A RowDescription.
    pub fn describe(
        this: Option<&Self>,
        call: &VerbCall,
        encoding: Encoding,
        output: &mut BytesMut,
    ) {
        frame::put(output, b'T', |body| {
            body.put_u16(call.columns.len() as u16);
            for (at, (name, type_oid, _)) in call.columns.iter().enumerate() {
                frame::put_string(body, &encoding.encode(name));
                body.put_bytes(0, 6);
                body.put_u32(*type_oid);
                body.put_i16(match *type_oid {
                    BOOL => 1,
                    INT8 => 8,
                    _ => -1,
                });
                body.put_i32(-1);
                body.put_u16(this.is_some_and(|it| it.is_binary[at]).into());
            }
        });
    }

    fn put_row(&self, call: &VerbCall, row: &Json, encoding: Encoding, output: &mut BytesMut) {
        frame::put(output, b'D', |body| {
            body.put_u16(call.columns.len() as u16);
            for ((_, type_oid, field), is_binary) in call.columns.iter().zip(&self.is_binary) {
                let bytes = match (field.map_or(row, |field| &row[field]), *type_oid, is_binary) {
                    (Json::Null, ..) => None,
                    (Json::Bool(flag), BOOL, true) => Some(vec![u8::from(*flag)]),
                    (Json::Bool(flag), BOOL, false) => Some(if *flag { b"t" } else { b"f" }.into()),
                    (number, INT8, true) => number.as_i64().map(|it| it.to_be_bytes().into()),
                    (Json::String(text), TEXT, _) => Some(encoding.encode(text).into_owned()),
                    (json, ..) => Some(encoding.encode(&json.to_string()).into_owned()),
                };
                frame::put_value(body, bytes.as_deref());
            }
        });
    }
}

impl Conversation {
    pub(super) async fn run_verb(
        &mut self,
        portal: &Arc<Portal>,
        call: &VerbCall,
        max_rows: u32,
    ) -> Result<(), Halt> {
        self.settle().await?;
        portal.usage.lock().check_usable()?;
        if call.verb.commits() && self.transaction.is_block() {
            let message = format!(
                "{} cannot run inside a transaction block, whose ROLLBACK would not undo it",
                call.verb.name()
            );
            return Err(Failure::refusal("25001", "verb", message)
                .hint("End the transaction, and use autocommit.")
                .into());
        }
        // No retry may repeat it.
        self.attempt.commit();
        if let Some(order) = self.order(portal, call) {
            let answer =
                perform(&self.access, order).await.map_err(|it| it.unplaced().recorded())?;
            let list = call.verb.list().filter(|_| call.columns.iter().all(|it| it.2.is_some()));
            let rows = list
                .and_then(|field| answer[field].as_array().cloned())
                .unwrap_or_else(|| vec![answer]);
            if let Some(invocation) = &mut portal.usage.lock().invocation {
                invocation.rows = Some(rows.into());
            }
        }
        let (mut usage, mut sent) = (portal.usage.lock(), 0);
        let Some(invocation) = &mut usage.invocation else { return Ok(()) };
        while (max_rows == 0 || sent < max_rows)
            && let Some(row) = invocation.rows.as_mut().and_then(VecDeque::pop_front)
        {
            invocation.put_row(call, &row, self.encoding, self.client.output());
            sent += 1;
        }
        match invocation.rows.as_ref().is_none_or(VecDeque::is_empty) {
            true => self.put_tag(&format!("SELECT {sent}")),
            false => frame::put_empty(self.client.output(), b's'),
        }
        self.client.release();
        self.now = tokio::time::Instant::now();
        Ok(())
    }

    /// `None` if the portal has run.
    fn order(&self, portal: &Portal, call: &VerbCall) -> Option<Order> {
        let mut usage = portal.usage.lock();
        let invocation = usage.invocation.as_mut().filter(|it| it.rows.is_none())?;
        invocation.rows = Some(VecDeque::new());
        let mut values = call.operands.iter().map(|it| invocation.value(it));
        let is_own = |(name, value): &(&str, &str)| {
            CLIENT_SETTINGS.contains(name)
                && !self.access.agent.settings.contains_key(*name)
                && (*name, *value) != ("search_path", &*self.access.profile.search_path)
        };
        let settings = self.transaction.settings().iter().filter(is_own);
        Some(Order {
            verb: call.verb,
            text: values.next().flatten(),
            params: values.collect(),
            note: call.note.as_ref().and_then(|it| invocation.value(it)),
            settings: settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        })
    }
}
