//! Takes the client's messages to a backend.

use std::sync::Arc;

use bytes::{BufMut, Bytes};
use pgleash_policy::PoolMode;
use pgleash_upstream::relay::frame::{self, Fields};
use pgleash_upstream::relay::{Conduit, Hold, Link};
use tokio::time::Instant;

use super::subject::{Statement, Subject};
use super::{End, Observer, pooler_error};
use crate::frontend::message::{Message, whole_size};
use crate::interrupt::Request;
use crate::status::Count;
use crate::{Encoding, Failure};

impl Observer {
    /// Takes as many messages as it can. True if it took any.
    pub(super) async fn forward(&mut self) -> Result<bool, End> {
        if self.is_between_transactions() && self.access.interrupt().take(Request::Reload) {
            Box::pin(self.renew()).await?;
        }
        let mut has_taken = false;
        while !self.is_backlogged() {
            let message = match self.held.take() {
                Some(message) => message,
                None => match self.client.next_message_by(whole_size)? {
                    Some(message) => message,
                    None => break,
                },
            };
            self.held = Some(message.clone());
            if !self.take(&message).await? {
                if let Some(lease) = &mut self.lease {
                    self.conduit.flush(lease.link());
                }
                break;
            }
            self.access.status().add(Count::Received, message.len() as u64);
            (self.held, has_taken) = (None, true);
        }
        Ok(has_taken)
    }

    /// The backend reads more slowly than the client writes.
    pub(super) fn is_backlogged(&mut self) -> bool {
        self.link().is_some_and(|link| link.outbound().len() >= Link::CHUNK)
    }

    /// False if the message must wait.
    async fn take(&mut self, message: &Bytes) -> Result<bool, End> {
        match (message[0], &mut self.lease) {
            // Postgres would run what came before, but for a COPY that now gets no more data.
            (b'X', _) if !self.conduit.is_answered() && !self.conduit.wants_copy_data() => {
                return Ok(false);
            }
            (b'X', _) => return Err(End::Farewell),
            (b'd' | b'c' | b'f', Some(lease)) => self.conduit.copy(lease.link(), message),
            (b'H', Some(lease)) => self.conduit.flush(lease.link()),
            (b'd' | b'c' | b'f' | b'H', None) => {}
            (b'S', _) if self.is_skipping => self.put_ready(),
            _ if self.is_skipping => {}
            _ => return self.request(message).await,
        }
        Ok(true)
    }

    async fn request(&mut self, message: &Bytes) -> Result<bool, End> {
        if self.access.interrupt().is_raised(Request::Leave)
            && !self.conduit.is_in_batch()
            && matches!(message[0], b'Q' | b'P' | b'B' | b'F')
        {
            // One that has waited for its backend has begun its transaction.
            if self.is_between_transactions() && self.clock.transaction.is_none() {
                return Err(self.access.interrupt().farewell().into());
            } else if !self.conduit.is_answered() {
                // The answers will say whether it belongs to an open transaction.
                return Ok(false);
            }
        }
        if self.conduit.is_answered() {
            // A cancel in flight would hit this statement.
            if self.cancel.is_some() {
                return Ok(false);
            }
            self.clock.ask(Instant::now());
            self.access.status().requested(self.clock.asked);
        }
        if self.is_between_transactions() && !self.begin_transaction().await? {
            self.refuse_cancelled(message).await?;
            return Ok(true);
        }
        let Some(lease) = self.lease.as_mut().filter(|_| !self.conduit.is_on_errand()) else {
            return Ok(false);
        };
        let hold = match pass(&mut self.conduit, lease.link(), message, &self.encoding)? {
            Ok(()) => return Ok(true),
            Err(Hold::Wait) => return Ok(false),
            Err(Hold::NoSuchStatement) => "prepared statement did not exist",
            Err(Hold::InCopy) => "unexpected message during COPY FROM STDIN",
            Err(Hold::DuplicateStatement) => {
                let name = Fields(&message[frame::HEADER..]).string().unwrap_or_default();
                tracing::warn!("prepared statement '{}' was already prepared", name.escape_ascii());
                "prepared statement name is already in use"
            }
        };
        Err(pooler_error(hold).into())
    }

    /// False if the client cancelled while it waited for a backend.
    async fn begin_transaction(&mut self) -> Result<bool, End> {
        if self.access.engine().audit.is_failing() {
            return Err(Failure::unrecorded().into());
        }
        if self.lease.is_none() && !self.acquire().await? {
            return Ok(false);
        }
        let pooling = &self.access.pooling;
        self.conduit.capacity = match pooling.mode {
            PoolMode::Session => 0,
            _ => pooling.max_prepared_statements as usize,
        };
        if let Some(lease) = &mut self.lease {
            self.conduit.assign(lease.link(), &self.settings);
            self.is_setting_up = self.conduit.is_on_errand();
        }
        self.clock.transaction.get_or_insert(self.clock.asked);
        Ok(true)
    }

    /// Answers as Postgres would had the cancel hit this message.
    async fn refuse_cancelled(&mut self, message: &Bytes) -> Result<(), End> {
        let subject = match Message::parse(message) {
            Ok(Message::Query(text) | Message::Parse { text, .. }) => {
                Some(Subject::of(Statement::read(text, Vec::new(), &self.encoding)))
            }
            _ => None,
        };
        let failure = Failure::cancelled();
        self.record(subject.as_ref(), Some(&failure)).await?;
        failure.encode("ERROR", self.encoding(), self.client.output());
        self.client.release();
        self.is_skipping = true;
        if matches!(message[0], b'Q' | b'F' | b'S') {
            self.put_ready();
        }
        Ok(())
    }

    fn put_ready(&mut self) {
        frame::put(self.client.output(), b'Z', |body| body.put_u8(b'I'));
        self.client.release();
        self.is_skipping = false;
        self.clock.answered = Instant::now();
    }
}

/// The outer error is a malformed message, which is not forwarded, since it could not be recorded.
fn pass(
    conduit: &mut Conduit<Arc<Subject>>,
    link: &mut Link,
    message: &[u8],
    encoding: &Result<Encoding, Failure>,
) -> Result<Result<(), Hold>, Failure> {
    match (message[0], conduit.admits()) {
        (b'S', _) | (_, Ok(true)) => {}
        (_, dropped_or_held) => return Ok(dropped_or_held.map(drop)),
    }
    let parsed = Message::parse(message);
    if message[0] == b'F' {
        let function = Fields(&message[frame::HEADER..]).u32().map(|oid| oid.to_string());
        let call = Arc::new(Statement::obstructed(parsed.err()));
        conduit.query(link, message, Subject::with(call, vec![function]), false);
        return Ok(Ok(()));
    }
    Ok(pass_parsed(conduit, link, message, parsed?, encoding))
}

fn pass_parsed(
    conduit: &mut Conduit<Arc<Subject>>,
    link: &mut Link,
    message: &[u8],
    parsed: Message,
    encoding: &Result<Encoding, Failure>,
) -> Result<(), Hold> {
    match parsed {
        Message::Query(text) => {
            let statement = Statement::read(text, Vec::new(), encoding);
            let is_barrier = statement.may_deallocate;
            conduit.query(link, message, Subject::of(statement), is_barrier);
        }
        Message::Parse { name, text, types } => {
            let subject = Subject::of(Statement::read(text, types, encoding));
            let types = &subject.statement.declared_types;
            conduit.parse(link, message, (name, text, types), subject.clone())?;
        }
        Message::Bind(bind) => {
            conduit.bind(
                link,
                message,
                (bind.portal, bind.statement, bind.arguments),
                |named| {
                    let statement = match named {
                        Some(named) => named.statement.clone(),
                        None => Arc::new(Statement::by_name("EXECUTE", bind.statement)),
                    };
                    Subject::bound(statement, &bind, *encoding.as_ref().unwrap_or(&Encoding::UTF8))
                },
            )?;
        }
        Message::Execute { portal, .. } => {
            let subject = conduit.portal(portal)?.cloned();
            let subject =
                subject.unwrap_or_else(|| Subject::of(Statement::by_name("FETCH FROM", portal)));
            let is_barrier = subject.statement.may_deallocate;
            conduit.execute(link, message, subject, is_barrier);
        }
        Message::DescribeStatement(name) => conduit.describe_statement(link, message, name)?,
        Message::DescribePortal(_) => conduit.describe_portal(link, message),
        Message::CloseStatement(name) => conduit.close_statement(link, message, name),
        Message::ClosePortal(name) => conduit.close_portal(link, message, name),
        Message::Sync => conduit.sync(link)?,
        Message::Ignored => {}
    }
    Ok(())
}
