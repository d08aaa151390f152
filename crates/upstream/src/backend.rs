//! One pooled connection to Postgres, and bringing it back to a clean idle state.

use std::sync::Arc;

use futures_util::FutureExt;
use pgleash_connect::{Stream, describe_tls};
use socket2::Socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::coop::unconstrained;

use crate::error::within;
use crate::exchange::{Exchange, Row};
use crate::opening::{Opened, check_connection, run_connect_query};
use crate::process::Process;
use crate::register::{BackendState, Route, Seat};
use crate::relay::{Condition, Link};
use crate::server::CONNECT_LIMIT;
use crate::{Profile, UpstreamError};

const TERMINATE: &[u8] = b"X\0\0\0\x04";

pub(crate) struct Backend {
    pub stream: Stream,
    pub link: Link,
    pub process: Arc<Process>,
    pub profile: Arc<Profile>,
    /// As of its login.
    pub in_recovery: bool,
    /// Closes it instead of pooling it. Set during our own requests too, in case they are abandoned.
    pub spent: bool,
    /// A client has had it.
    pub has_served: bool,
    /// The statements that a writing role's backend has prepared.
    pub kept: Vec<&'static str>,
    _socket: Arc<Socket>,
    /// Declared last, so that the socket has closed before another may open in its place.
    pub seat: Seat,
}

impl Backend {
    pub(crate) fn new(opened: Opened, seat: Seat) -> Box<Self> {
        let Opened { stream, socket, process, profile, in_recovery } = opened;
        let mut link = Link::new(&profile.search_path);
        if process.is_behind_pooler() {
            link.behind_pooler();
        }
        let local = socket.local_addr().ok().and_then(|address| address.as_socket());
        let tls =
            if let Stream::Tls(tls) = &stream { Some(describe_tls(tls.get_ref().1)) } else { None };
        seat.connected(Route { peer: stream.peer(), local, pid: process.pid(), tls });
        let profile = Arc::new(profile);
        Box::new(Self {
            stream,
            link,
            process,
            profile,
            in_recovery,
            spent: false,
            has_served: false,
            kept: Vec::new(),
            _socket: socket,
            seat,
        })
    }

    pub(crate) fn close(mut self: Box<Self>, reason: &'static str) {
        self.seat.reason = reason;
    }

    /// Makes requests of our own, which must leave no transaction open.
    pub(crate) async fn ask(
        &mut self,
        requests: impl FnOnce(&mut Exchange) -> Result<(), UpstreamError>,
    ) -> Result<Vec<Row>, UpstreamError> {
        let mut exchange = Exchange::new(&mut self.stream);
        requests(&mut exchange)?;
        self.spent = true;
        let rows = exchange.finish().await?;
        self.spent = false;
        rows.map_err(UpstreamError::Server)
    }

    pub(crate) async fn passes_check(&mut self) -> bool {
        let config = self.process.server.config.load_full();
        let Some(sql) = &config.pooling.check_query else { return true };
        self.seat.card.enter(BackendState::Active);
        let limit = config.pooling.server_connect_timeout.unwrap_or(CONNECT_LIMIT);
        within(limit, self.ask(|exchange| exchange.query(sql))).await.is_ok()
    }

    /// An idle backend speaks only to say that it is closing. The runtime already knows whether the
    /// socket is readable, so this costs no system call.
    pub(crate) fn has_spoken(&mut self) -> bool {
        unconstrained(self.stream.read(&mut [0])).now_or_never().is_some()
    }

    /// For a link that is not busy.
    pub(crate) async fn reset(&mut self) -> Result<(), UpstreamError> {
        if self.link.condition() == Condition::InTransaction {
            let mut exchange = Exchange::new(&mut self.stream);
            // Ends the skipping of messages that follows an error in the extended protocol.
            exchange.sync();
            exchange.query("rollback")?;
            exchange.finish().await?.map_err(UpstreamError::Server)?;
            self.link.rolled_back();
        }
        if self.link.is_soiled() {
            let mut exchange = Exchange::new(&mut self.stream);
            exchange.query("discard all")?;
            exchange
                .query(&format!("select pg_catalog.setseed({})", rand::random_range(-1.0..1.0)))?;
            exchange.finish().await?.map_err(UpstreamError::Server)?;
            self.link.discarded();
            self.kept.clear();
            // The profile that clients were given includes what the connect query sets.
            run_connect_query(&mut self.stream, &self.process.server, self.process.is_enforcing())
                .await?;
            check_connection(&mut self.stream, &self.process).await?;
        }
        Ok(())
    }

    /// For an observing backend outside a transaction.
    pub(crate) async fn run_reset_query(&mut self) -> Result<(), UpstreamError> {
        let config = self.process.server.config.load_full();
        let Some(sql) = &config.pooling.reset_query else { return Ok(()) };
        let mut exchange = Exchange::new(&mut self.stream);
        exchange.query(sql)?;
        exchange.finish().await?.map_err(UpstreamError::Server)?;
        let has_run = |command| exchange.completed.iter().any(|tag| tag == command);
        let settings = self.link.session().clone();
        if has_run("DISCARD ALL") || has_run("DEALLOCATE ALL") {
            self.link.discarded();
        }
        if !has_run("DISCARD ALL") {
            settings.iter().for_each(|(name, _)| self.link.note_setting(name, None));
        }
        Ok(())
    }
}

/// Says goodbye if that takes no waiting, which keeps errors out of the server's log.
impl Drop for Backend {
    fn drop(&mut self) {
        if self.link.condition() == Condition::Idle {
            let _ = self.stream.write(TERMINATE).now_or_never();
        }
    }
}
