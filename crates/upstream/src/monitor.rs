//! Probes one server for its health, its role and its lag.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pgleash_connect::{Dsn, Line};
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use crate::choice::{Health, PRIMARY};
use crate::error::{UpstreamError, within};
use crate::lag::{Freshness, Marks, Replay, Tolerance};
use crate::opening::SUPERUSER;
use crate::pressure::Trend;
use crate::server::{CONNECT_LIMIT, Cluster, Server};
use crate::watchdog::Watchdog;

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// However many connections fail, probes are this far apart.
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);

const POSITION: &str = "select (pg_catalog.pg_current_wal_flush_lsn() - '0/0')::int8";
/// An unprivileged role sees only the pid of the WAL receiver, and only once that has connected.
const REPLAY: &str = "
    select coalesce(pg_catalog.pg_last_wal_receive_lsn() - '0/0', 0)::int8,
           coalesce(pg_catalog.pg_last_wal_replay_lsn() - '0/0', 0)::int8,
           exists (select from pg_catalog.pg_stat_wal_receiver),
           pg_catalog.pg_is_wal_replay_paused(),
           extract(epoch from pg_catalog.now() - pg_catalog.pg_last_xact_replay_timestamp())::float8";

#[derive(Clone, PartialEq)]
enum Finding {
    Writable,
    Standby,
    Lagging(&'static str),
    Down(UpstreamError),
}

pub(crate) struct Monitor {
    cluster: Arc<Cluster>,
    server: Arc<Server>,
    marks: Arc<Mutex<Marks>>,
    tolerance: Tolerance,
    freshness: Freshness,
    trend: Trend,
    client: Option<Line>,
    /// Where the DSN led at the last probe, and as whom.
    target: Option<(String, String)>,
    last: Option<Finding>,
}

impl Monitor {
    pub(crate) fn for_each(
        cluster: &Arc<Cluster>,
        max_lag: Duration,
    ) -> impl Iterator<Item = Self> {
        let marks = Arc::<Mutex<Marks>>::default();
        cluster.servers.iter().map(move |server| Self {
            cluster: cluster.clone(),
            server: server.clone(),
            marks: marks.clone(),
            tolerance: Tolerance::new(max_lag),
            freshness: Freshness::default(),
            trend: Trend::default(),
            client: None,
            target: None,
            last: None,
        })
    }

    pub(crate) async fn run(mut self) {
        if self.server.id != PRIMARY {
            // A replica is measured against the primary, if that answers.
            let _ = self.cluster.primary().probed().await;
        }
        loop {
            let finding = self.probe().await.unwrap_or_else(Finding::Down);
            self.give_up_if_silent(&finding);
            self.report(finding);
            sleep(SHORTEST_PAUSE).await;
            let _ = timeout(self.tolerance.interval - SHORTEST_PAUSE, self.server.doubt.notified())
                .await;
        }
    }

    /// A broken connection says nothing of the server until a new one fails too.
    async fn probe(&mut self) -> Result<Finding, UpstreamError> {
        let dsn = self.server.resolve()?;
        self.follow(&dsn);
        if let Some(client) = self.client.take() {
            let finding = within(PROBE_TIMEOUT, self.examine(client)).await;
            if matches!(finding, Ok(_) | Err(UpstreamError::TimedOut)) {
                return finding;
            }
        }
        let client = within(CONNECT_LIMIT, self.server.client("pgleash monitor")).await?;
        within(PROBE_TIMEOUT, self.examine(client)).await
    }

    fn follow(&mut self, dsn: &Dsn) {
        let target = (dsn.to_string(), dsn.user().to_owned());
        if self.target.replace(target.clone()).is_some_and(|old| old != target) {
            let Server { database, name, .. } = &*self.server;
            tracing::info!(%database, server = %name, address = %dsn, "the DSN has changed");
            (self.client, self.freshness, self.trend) = Default::default();
            Watchdog::renew(&self.server);
            self.server.retire_backends();
        }
    }

    async fn examine(&mut self, client: Line) -> Result<Finding, UpstreamError> {
        let status = format!("select pg_catalog.pg_is_in_recovery(), ({SUPERUSER})");
        let status = client.query_typed_one(&status, &[]).await?;
        if let Some(role) = status.try_get::<_, Option<&str>>(1)? {
            return Err(UpstreamError::Superuser(role.into()));
        }
        let alone = self.cluster.servers.len() == 1;
        let finding = match (status.try_get(0)?, alone) {
            (true, true) => Finding::Standby,
            (false, true) => Finding::Writable,
            (true, false) => self.measure_lag(&client).await?,
            (false, false) => self.note_position(&client).await?,
        };
        self.client = Some(client);
        Ok(finding)
    }

    async fn note_position(&self, client: &Client) -> Result<Finding, UpstreamError> {
        if self.cluster.leader().is_none_or(|leader| leader.id.0 >= self.server.id.0) {
            let position = client.query_typed_one(POSITION, &[]).await?.try_get(0)?;
            let mut marks = self.marks.lock();
            marks.note(position, Instant::now(), self.tolerance);
        }
        Ok(Finding::Writable)
    }

    async fn measure_lag(&mut self, client: &Client) -> Result<Finding, UpstreamError> {
        let row = client.query_typed_one(REPLAY, &[]).await?;
        let commit_age = row.try_get::<_, Option<f64>>(4)?;
        let replay = Replay {
            received: row.try_get(0)?,
            replayed: row.try_get(1)?,
            streaming: row.try_get(2)?,
            paused: row.try_get(3)?,
            commit_age: commit_age.and_then(|age| Duration::try_from_secs_f64(age.abs()).ok()),
        };
        self.server.parity.note_replayed(replay.replayed);
        let (marks, now, tolerance) = (self.marks.lock(), Instant::now(), self.tolerance);
        let verdict = self.freshness.assess(replay, &marks, now, tolerance);
        let lag = self.freshness.lag(replay, &marks, now, tolerance);
        let is_climbing = lag
            .is_some_and(|lag| self.trend.is_climbing(lag, replay, now, tolerance))
            && verdict.is_ok();
        if is_climbing && !self.server.backlog.is_climbing() {
            let (database, server) = (&*self.server.database, &*self.server.name);
            tracing::warn!(database, server, "server is falling behind, so its reads are rationed");
        }
        self.server.backlog.publish(lag, is_climbing);
        Ok(verdict.map_or_else(Finding::Lagging, |()| Finding::Standby))
    }

    /// Two timeouts running, the second on a new connection, are more than a busy server. With no other
    /// server to turn to, waiting is still the best that a read can do.
    fn give_up_if_silent(&self, finding: &Finding) {
        let silent = Finding::Down(UpstreamError::TimedOut);
        if *finding == silent && self.last == Some(silent) && self.cluster.authority().is_some() {
            self.server.sockets.break_all();
        }
    }

    fn report(&mut self, finding: Finding) {
        let is_old = self.last.replace(finding.clone()).as_ref() == Some(&finding);
        if is_old && self.server.has_report() {
            return;
        }
        let (database, server) = (&*self.server.database, &*self.server.name);
        match &finding {
            Finding::Writable => tracing::info!(database, server, "server is up"),
            Finding::Standby => tracing::info!(database, server, "server is up, as a standby"),
            Finding::Lagging(why) => {
                tracing::warn!(database, server, "server gets no reads: {why}")
            }
            Finding::Down(error) => tracing::warn!(database, server, "server is unusable: {error}"),
        }
        // Idle connections to a silent server look alive, and a superuser's must not be used.
        if let Finding::Down(UpstreamError::TimedOut | UpstreamError::Superuser(_)) = finding {
            self.server.retire_backends();
        }
        self.server.publish(match finding {
            Finding::Writable => Ok(Health::Writable),
            Finding::Standby => Ok(Health::Standby),
            Finding::Lagging(_) => Ok(Health::Lagging),
            Finding::Down(error) => Err(error),
        });
    }
}
