//! Takes a new connection from its login to where a client can have it.

use std::str::FromStr;
use std::sync::Arc;

use pgleash_connect::{Dsn, Stream};
use socket2::Socket;

use crate::error::within;
use crate::exchange::{Exchange, Row};
use crate::login::log_in;
use crate::process::{Identity, Process};
use crate::server::Server;
use crate::watchdog::Watchdog;
use crate::{Profile, UpstreamError};

/// The name of the superuser that this session is, or can reset its role to.
pub(crate) const SUPERUSER: &str = "select rolname::text from pg_catalog.pg_roles where rolsuper and rolname in (session_user, current_user) limit 1";

const PROFILE: &str = "current_user, pg_catalog.current_setting('search_path')";

const IDENTITY: &str = "
    pid, (extract(epoch from pg_catalog.pg_postmaster_start_time()) * 1000000)::int8,
    (extract(epoch from backend_start) * 1000000)::int8, usesysid, datid,
    pg_catalog.pg_is_in_recovery()::text
    from pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid())";

/// The gate reads SQL under the first two. Sent at start-up, they outlast RESET and DISCARD.
const ENFORCED: [(&str, &str); 3] = [
    ("client_encoding", "UTF8"),
    ("standard_conforming_strings", "on"),
    ("application_name", "pgleash"),
];

/// Ends a running query when the proxy is killed. Not every platform has it, so it cannot go in the
/// start-up packet, where an error is fatal.
const CHECK_CONNECTION: &str = "set client_connection_check_interval = '250ms'";

/// Frees the backend within a minute if our close is lost in a network outage. By default that takes
/// two hours, in which it keeps its transaction and its place under the connection limits.
const KEEP_ALIVE: &str =
    "set tcp_keepalives_idle = 30; set tcp_keepalives_interval = 10; set tcp_keepalives_count = 3";

pub(crate) struct Opened {
    pub stream: Stream,
    pub socket: Arc<Socket>,
    pub process: Arc<Process>,
    pub profile: Profile,
    /// As of its login. An observing client takes the server as it is, so nobody asks.
    pub in_recovery: bool,
}

impl Opened {
    /// Only a backend for enforcing has a watchdog. Any other is left as the server made it.
    pub(crate) async fn log_in(
        server: Arc<Server>,
        dsn: Dsn,
        watchdog: Option<Arc<Watchdog>>,
    ) -> Result<Self, UpstreamError> {
        let (config, is_enforcing) = (server.config.load_full(), watchdog.is_some());
        // Of two values for one name, the server takes the later.
        let own = config.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let parameters: Vec<_> = own.chain(ENFORCED.into_iter().filter(|_| is_enforcing)).collect();
        let (mut stream, mut welcome) = dsn.connect(|it| log_in(it, &dsn, &parameters)).await?;
        for (name, value) in run_connect_query(&mut stream, &server, is_enforcing).await? {
            welcome.parameters.retain(|(known, _)| *known != name);
            welcome.parameters.push((name, value));
        }

        let mut exchange = Exchange::new(&mut stream);
        exchange.query(&match is_enforcing {
            true => format!("select {PROFILE}, ({SUPERUSER}), {IDENTITY}"),
            false => format!("select {PROFILE}"),
        })?;
        // While this backend is awaited, its pool opens no other in its place.
        let patience = dsn.patience();
        let rows = within(patience, exchange.finish()).await?;
        let row = rows.map_err(UpstreamError::Server)?.pop().unwrap_or_default();
        if let Ok(role) = column::<String>(&row, 2) {
            return Err(UpstreamError::Superuser(role.into()));
        }
        let watch = watchdog.map(|watchdog| identity(&row).map(|it| (watchdog, it))).transpose()?;
        let socket = server.sockets.track(&stream)?;
        let process = Arc::new(Process::new(server, dsn, watch, welcome.key));
        within(patience, check_connection(&mut stream, &process)).await?;
        let (user, search_path) = (column(&row, 0)?, column(&row, 1)?);
        let profile = Profile { user, search_path, parameters: welcome.parameters };
        Ok(Self { stream, socket, process, profile, in_recovery: is_enforcing && column(&row, 8)? })
    }
}

/// Returns the reported settings that it has changed. Its failure is only logged.
pub(crate) async fn run_connect_query(
    stream: &mut Stream,
    server: &Server,
    is_enforcing: bool,
) -> Result<Vec<(String, String)>, UpstreamError> {
    let config = server.config.load_full();
    let Some(sql) = &config.pooling.connect_query else { return Ok(Vec::new()) };
    let mut exchange = Exchange::new(stream);
    exchange.query(sql)?;
    if is_enforcing {
        exchange.query("reset client_encoding; reset standard_conforming_strings")?;
    }
    if let Err(error) = exchange.finish().await? {
        tracing::warn!(database = &*server.database, "connect_query failed: {error}");
    }
    Ok(exchange.reported)
}

pub(crate) async fn check_connection(
    stream: &mut Stream,
    process: &Process,
) -> Result<(), UpstreamError> {
    if !process.is_enforcing() || process.is_behind_pooler() {
        return Ok(());
    }
    let mut exchange = Exchange::new(stream);
    exchange.query(CHECK_CONNECTION)?;
    exchange.query(KEEP_ALIVE)?;
    exchange.finish().await.map(drop)
}

fn identity(row: &Row) -> Result<Identity, UpstreamError> {
    Ok(Identity {
        pid: column(row, 3)?,
        postmaster: column(row, 4)?,
        started: column(row, 5).ok(),
        role: column(row, 6)?,
        database: column(row, 7)?,
    })
}

fn column<T: FromStr>(row: &Row, at: usize) -> Result<T, UpstreamError> {
    let value = row.get(at).and_then(|value| value.as_ref()?.parse().ok());
    value.ok_or_else(|| UpstreamError::protocol("the server did not say which backend this is"))
}
