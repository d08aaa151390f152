//! One client's connection under an observing policy: a plain pooler that keeps a record.
//!
//! Messages flow both ways at once. Nothing that the gate says changes what happens to them; it is
//! asked when a statement's record is written.

mod backend;
mod deadline;
mod forward;
mod opinion;
mod record;
mod replies;
mod settings;
mod subject;
mod wait;

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use pgleash_connect::Stream;
use pgleash_gate::Passthrough;
use pgleash_upstream::relay::{Conduit, Link, Report, Settings};
use pgleash_upstream::{Lease, Signal};
use tokio::time::Instant;

use crate::access::Access;
use crate::frontend::alarm::Alarm;
use crate::frontend::client::{Client, Gone};
use crate::{Encoding, Failure};
use deadline::Clock;
use opinion::Basis;
use record::Cursors;
use settings::SearchPath;
use subject::Subject;

pub(crate) struct Observer {
    access: Access,
    client: Client,
    conduit: Conduit<Arc<Subject>>,
    lease: Option<Lease>,
    /// A message that has been read and cannot be forwarded yet.
    held: Option<Bytes>,
    /// A cancel has failed a batch that never reached a backend, and its Sync is still to come.
    is_skipping: bool,
    /// The backend is being brought to the client's settings for the held message.
    is_setting_up: bool,
    cancel: Option<Signal>,
    /// The settings that follow the client from backend to backend.
    settings: Arc<Settings>,
    search_path: SearchPath,
    /// An error is why the gate could not read the client's text.
    encoding: Result<Encoding, Failure>,
    basis: Option<Basis>,
    cursors: Cursors,
    /// Set once the running statement has a `started` record.
    audit_id: Option<u64>,
    clock: Clock,
    alarm: Alarm,
}

/// Why the connection is over.
enum End {
    /// The client has said goodbye.
    Farewell,
    Gone,
    /// The client is told.
    Failed(Failure),
}

impl From<Gone> for End {
    fn from(_: Gone) -> Self {
        Self::Gone
    }
}

impl From<Failure> for End {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Observer {
    pub fn new(
        access: Access,
        leave: Passthrough,
        settings: Settings,
        stream: Stream,
        unread: BytesMut,
    ) -> Self {
        Self {
            client: Client::new(stream, &unread, &access.engine().config().listen),
            conduit: Conduit::new(leave),
            lease: None,
            held: None,
            is_skipping: false,
            is_setting_up: false,
            cancel: None,
            encoding: access.encoding(&settings),
            settings: Arc::new(settings),
            search_path: SearchPath::Known,
            basis: None,
            cursors: Cursors::default(),
            audit_id: None,
            clock: Clock::new(Instant::now()),
            alarm: Alarm::default(),
            access,
        }
    }

    pub async fn run(&mut self) {
        let end = loop {
            if let Err(end) = self.advance().await {
                break end;
            }
        };
        Box::pin(self.close(end)).await;
    }

    async fn advance(&mut self) -> Result<(), End> {
        // A flood of messages that need no backend must not keep the thread.
        tokio::task::coop::consume_budget().await;
        self.relay().await?;
        if !self.forward().await? {
            self.wait().await?;
        }
        Ok(())
    }

    /// Outside a transaction, with nothing under way.
    fn is_between_transactions(&self) -> bool {
        self.conduit.is_at_rest() && self.conduit.status() == b'I'
    }

    fn link(&mut self) -> Option<&mut Link> {
        self.lease.as_mut().map(Lease::link)
    }

    /// What the client's text is read as. Where that is a guess, it serves only the record.
    fn encoding(&self) -> Encoding {
        self.encoding.as_ref().copied().unwrap_or(Encoding::UTF8)
    }

    fn server_failure(&self, report: Report) -> Failure {
        Failure::from_server(report, self.encoding())
    }

    /// Records what was under way, frees the backend, and says goodbye if there is a reason.
    async fn close(&mut self, end: End) {
        let failure = match &end {
            End::Failed(failure) => failure.clone(),
            End::Farewell | End::Gone => Failure::client_left(),
        };
        self.access.log_closing(match &end {
            End::Farewell => "client close request",
            End::Gone => "client unexpected eof",
            End::Failed(failure) => failure.message().trim_start_matches("pgleash: "),
        });
        let is_mid_row = self.link().is_some_and(|link| link.is_mid_row());
        let abandoned: Vec<_> = self.conduit.abandon().collect();
        self.forsake_backend();
        let mut is_recorded = true;
        for subject in &abandoned {
            is_recorded &= self.record(Some(subject), Some(&failure)).await.is_ok();
        }
        if abandoned.is_empty() && matches!(end, End::Failed(_)) && failure.rule().is_some() {
            is_recorded = self.record(None, Some(&failure)).await.is_ok();
        }
        if !is_recorded {
            self.client.retract(0);
        }
        if matches!(end, End::Failed(_)) && !is_mid_row {
            failure.encode("FATAL", self.encoding(), self.client.output());
        }
        self.client.release();
        self.client.linger(&self.access).await;
    }
}

/// A fault of the pooled connection, under the SQLSTATE and in the words that a pooler's users know.
fn pooler_error(message: &str) -> Failure {
    Failure::postgres("08P01", message)
}
