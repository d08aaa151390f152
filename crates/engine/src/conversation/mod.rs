//! One client's connection, from its first statement to its last.
//!
//! Each client message becomes requests to a backend and a [`Step`] that waits for their replies.
//! Steps are not waited for one by one: a whole batch, with the transaction around it, goes to the
//! backend in one write when the client's Sync comes. Only a statement that changes how later
//! ones are judged or run (SET, COMMIT, DECLARE and their kin) settles the steps before it.

mod agreement;
mod attempt;
mod call;
mod control;
mod exchange;
mod execute;
mod expiry;
mod extended;
mod housekeeping;
mod idle;
mod judge;
mod names;
mod pins;
mod plan;
mod portal;
mod record;
mod recovery;
mod reload;
mod simple;
mod spending;
mod step;
mod tally;
mod transaction;
mod verb;

use std::collections::VecDeque;

use bytes::{BufMut, Bytes, BytesMut};
use pgleash_connect::Stream;
use pgleash_policy::Policy;
use pgleash_upstream::relay::{Link, Settings, frame};
use tokio::time::Instant;

use crate::access::Access;
use crate::frontend::alarm::Alarm;
use crate::frontend::client::Client;
use crate::frontend::message::Message;
use crate::interrupt::Request;
use crate::session::put_parameter_status;
use crate::{Encoding, Failure};
use attempt::Attempt;
use exchange::Turn;
use judge::Basis;
use names::Names;
use pins::Pins;
use record::Subject;
use step::Step;
use tally::Tally;
use transaction::Transaction;

/// A longer pipeline is sent in parts.
const MAX_STEPS: usize = 256;

pub(crate) struct Conversation {
    access: Access,
    client: Client,
    encoding: Encoding,
    names: Names,
    transaction: Transaction,
    pins: Pins,
    /// What the client is still owed, in order. All of it waits on the active pin.
    steps: VecDeque<Step>,
    attempt: Attempt,
    turn: Turn,
    alarm: Alarm,
    tally: Tally,
    /// How many reloads have changed what it is judged by.
    revision: u32,
    /// What statements are judged on, and the `search_path` setting that it was resolved from.
    basis: Option<(Basis, String)>,
    /// The settings read back from the backend since they were last adopted, or a plan.
    shown: Vec<Option<Vec<u8>>>,
    /// The statement that the message in hand is about.
    subject: Subject,
    /// When the oldest unanswered statement was taken up.
    now: Instant,
    phase: Phase,
}

/// Where the client is in a batch, which decides what follows an error.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// More messages belong to it: they are skipped.
    Open,
    /// Its Sync or Query is in hand: ReadyForQuery.
    Closing,
    /// It has failed, and its Sync is still to come.
    Skipping,
}

/// Why the message in hand could not be seen through.
enum Halt {
    /// It failed itself. The steps before it are still owed.
    Refused(Failure),
    /// The first of the steps failed.
    Broke(Failure),
    /// The first of the steps lost its backend.
    Lost(Failure),
    /// The connection is over. The client is told why, if there is a reason and it still listens.
    Closed(Option<Failure>),
}

impl<T: Into<Failure>> From<T> for Halt {
    fn from(failure: T) -> Self {
        Self::Refused(failure.into())
    }
}

impl Conversation {
    pub fn new(
        access: Access,
        settings: Settings,
        encoding: Encoding,
        stream: Stream,
        unread: BytesMut,
    ) -> Self {
        let client = Client::new(stream, &unread, &access.engine().config().listen);
        Self::with_client(access, settings, encoding, client)
    }

    fn with_client(access: Access, settings: Settings, encoding: Encoding, client: Client) -> Self {
        Self {
            client,
            access,
            encoding,
            names: Names::default(),
            transaction: Transaction::new(settings),
            pins: Pins::default(),
            steps: VecDeque::new(),
            attempt: Attempt::default(),
            turn: Turn { since: Instant::now(), output_start: 0 },
            alarm: Alarm::default(),
            tally: Tally::new(),
            revision: 0,
            basis: None,
            shown: Vec::new(),
            subject: Subject::None,
            now: Instant::now(),
            phase: Phase::Open,
        }
    }

    pub async fn run(&mut self) {
        let reason = loop {
            let Err(halt) = self.advance().await else { continue };
            if let Err(reason) = Box::pin(self.recover(halt)).await {
                break reason;
            }
        };
        Box::pin(self.close(reason)).await;
    }

    async fn advance(&mut self) -> Result<(), Halt> {
        // A flood of messages that need no backend must not keep the thread.
        tokio::task::coop::consume_budget().await;
        self.subject = Subject::None;
        if self.access.interrupt().is_raised(Request::Leave)
            && !self.tally.is_in_batch()
            && self.holds_nothing()
        {
            return Err(Halt::Closed(Some(self.access.interrupt().farewell())));
        }
        if let Some(bytes) =
            self.client.bulk_at_hand().filter(|_| self.attempt.next_tag().is_none())
        {
            Box::pin(self.give_way(bytes)).await;
        }
        self.heed_reload().await.map_err(|failure| Halt::Closed(Some(failure)))?;
        let message = match self.attempt.replayed() {
            Some(message) => message,
            None => {
                match self.client.next_message().map_err(|failure| Halt::Closed(Some(failure)))? {
                    Some(message) => self.count_message(message),
                    None => return self.idle().await,
                }
            }
        };
        if self.steps.is_empty() {
            if self.access.destination.is_some() && self.phase == Phase::Open && message[0] != b'X'
            {
                Box::pin(self.follow_move())
                    .await
                    .map_err(|failure| Halt::Closed(Some(failure)))?;
            }
            self.now = Instant::now();
            self.expire(self.now);
            self.names.commit();
            self.attempt.start(!self.pins.has_main(), self.client.position());
        }
        self.tally.start(self.now);
        self.attempt.note(&message);
        self.handle(&message).await?;
        let backlog = self.pins.link().map_or(0, |link| link.outbound().len());
        if self.steps.len() >= MAX_STEPS || backlog >= Link::CHUNK {
            self.settle().await?;
        }
        Ok(())
    }

    async fn heed_reload(&mut self) -> Result<(), Failure> {
        if self.steps.is_empty() && self.access.interrupt().take(Request::Reload) {
            Box::pin(self.follow_reload()).await?;
        }
        Ok(())
    }

    async fn handle(&mut self, message: &Bytes) -> Result<(), Halt> {
        match (message[0], self.phase) {
            (b'X', _) => return Err(Halt::Closed(None)),
            (b'S', _) => self.phase = Phase::Closing,
            (_, Phase::Skipping) => return Ok(()),
            (b'Q' | b'F', _) => {
                // An error in earlier messages would make Postgres skip this one too.
                self.settle().await?;
                self.phase = Phase::Closing;
            }
            _ => {}
        }
        match Message::parse(message)? {
            Message::Query(text) => self.query(text).await?,
            Message::Parse { name, text, types } => self.parse(name, text, types).await?,
            Message::Bind(bind) => self.bind(&bind).await?,
            Message::DescribeStatement(name) => self.describe_statement(name).await?,
            Message::DescribePortal(name) => self.describe_portal(name).await?,
            Message::Execute { portal, max_rows } => self.execute_portal(portal, max_rows).await?,
            Message::CloseStatement(name) => self.close_statement(name),
            Message::ClosePortal(name) => self.close_portal(name).await?,
            Message::Sync | Message::Ignored => {}
        }
        if self.phase == Phase::Closing {
            self.finish_batch().await?;
        }
        Ok(())
    }

    async fn finish_batch(&mut self) -> Result<(), Halt> {
        self.subject = Subject::None;
        if self.transaction.is_block() {
            self.settle().await?;
        } else {
            self.transaction.check_not_expired()?;
            self.finish_implicit_transaction().await?;
        }
        self.ready();
        Ok(())
    }

    /// Sends ReadyForQuery, after the settings that have changed since the last one.
    fn ready(&mut self) {
        if let Some((before, after)) = self.transaction.unreported() {
            self.access.status().named(after.get("application_name").unwrap_or_default());
            for (name, value) in before.changes_to(&after) {
                if let Some((name, default)) = self.access.reported(name)
                    && value.unwrap_or(default)
                        != before.get(&name.to_ascii_lowercase()).unwrap_or(default)
                {
                    put_parameter_status(
                        self.client.output(),
                        name,
                        value.unwrap_or(default),
                        self.encoding,
                    );
                }
            }
        }
        let status = self.transaction.status();
        frame::put(self.client.output(), b'Z', |body| body.put_u8(status));
        self.client.release();
        self.count_batch();
        self.attempt.finish();
        self.phase = Phase::Open;
    }

    fn policy(&self) -> &Policy {
        &self.access.agent.policy
    }

    fn notify(&mut self, severity: &str, code: &str, message: &str) {
        Failure::postgres(code, message).encode(severity, self.encoding, self.client.output());
    }
}
