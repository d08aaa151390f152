//! Keeps the catalog snapshot current: on a timer, and when a statement names something unknown.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use pgleash_gate::Catalog;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use super::{LOAD_TIMEOUT, Round, SHELF_LIFE, Snapshot};
use crate::ServerId;
use crate::catalog::{self, Fingerprint};
use crate::choice::PRIMARY;
use crate::error::{UpstreamError, within};
use crate::parity::hold_standbys_to;
use crate::server::{CONNECT_LIMIT, Cluster, Server};

const CHECK_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Source {
    /// With the server's generation, which changes when its DSN does.
    pub server: (ServerId, u32),
    pub client: pgleash_connect::Line,
    /// Until the server has failed to give one.
    has_moments: bool,
}

/// The keeper's connection, which probes for a name use between its rounds.
pub(super) type Line = tokio::sync::Mutex<Option<Source>>;

struct Loaded {
    catalog: Arc<Catalog>,
    /// How many roles it was loaded for.
    roles: usize,
    fingerprint: Fingerprint,
    /// The server's, just before the fingerprint was last taken.
    moment: Option<String>,
    /// Behind a balancer the two may be from different servers, so no moment vouches for ever.
    summed: Instant,
}

pub(crate) struct Keeper {
    snapshot: Arc<Snapshot>,
    cluster: Arc<Cluster>,

    /// Dropped with the keeper, so that nobody waits for it in vain.
    finished: watch::Sender<Round>,
    line: Arc<Line>,
    in_use: Option<ServerId>,
    /// The furthest that a standby had replayed at the last round.
    front: i64,
    loaded: Option<Loaded>,
}

impl Keeper {
    pub(crate) fn new(cluster: Arc<Cluster>, snapshot: Arc<Snapshot>) -> Self {
        let finished = watch::Sender::default();
        *snapshot.finished.lock() = finished.subscribe();
        let line = Arc::default();
        *snapshot.line.lock() = Arc::downgrade(&line);
        Self { snapshot, cluster, finished, line, in_use: None, front: 0, loaded: None }
    }

    /// Checks keep the server busy for a twentieth of the time at most, or a fifth under requests.
    pub(crate) async fn run(mut self) {
        let mut logged = None;
        loop {
            let round = self.snapshot.rounds_begun.fetch_add(1, SeqCst) + 1;
            let began = Instant::now();
            let outcome = self.round().await;
            let failure = outcome.as_ref().err().cloned();
            // A server that is down is for its monitor to report.
            if failure != logged && failure != Some(UpstreamError::NoServer) {
                self.log(failure.as_ref());
                logged.clone_from(&failure);
            }
            self.finished.send_replace((round, failure));

            let (cost, interval) = match outcome {
                Ok(cost) => (cost, (cost * 20).clamp(Duration::from_secs(1), SHELF_LIFE / 4)),
                Err(UpstreamError::NoServer) => (Duration::ZERO, Duration::from_millis(100)),
                Err(_) => (Duration::ZERO, Duration::from_secs(1)),
            };
            let rest = began.elapsed() + cost * 3;
            sleep(rest.clamp(Duration::from_millis(10), Duration::from_secs(5))).await;
            let _ = timeout(interval, self.snapshot.wanted.notified()).await;
        }
    }

    fn log(&self, failure: Option<&UpstreamError>) {
        let database = self.cluster.servers.first().map(|server| &*server.database);
        match failure {
            Some(error) => tracing::warn!(database, "cannot read the catalog: {error}"),
            None => tracing::info!(database, "the catalog can be read again"),
        }
    }

    /// Returns what the check for a change cost.
    async fn round(&mut self) -> Result<Duration, UpstreamError> {
        loop {
            let server = self.choose_server().ok_or(UpstreamError::NoServer)?;
            tokio::select! {
                biased;
                () = server.lost() => {}
                outcome = self.confirm(&server) => return outcome.inspect_err(|_| server.doubt.notify_one()),
            }
        }
    }

    /// Without a primary to fall back on, some standby must have the snapshot's catalog. The one in
    /// use stays while it keeps up with the others, since a change of server costs a load.
    fn choose_server(&mut self) -> Option<Arc<Server>> {
        let cluster = &self.cluster;
        if let Some(leader) = cluster.leader()
            && (cluster.routing.primary_allowed || leader.id != PRIMARY)
        {
            return Some(leader.clone());
        }
        let standbys =
            || cluster.standbys().filter(|it| cluster.routing.primary_allowed || it.id != PRIMARY);
        let Some(first) = standbys().max_by_key(|it| it.parity.replayed()) else {
            return cluster.authority().cloned();
        };
        let front = std::mem::replace(&mut self.front, first.parity.replayed());
        let kept =
            standbys().find(|it| Some(it.id) == self.in_use && it.parity.replayed() >= front);
        Some(kept.unwrap_or(first).clone())
    }

    /// The fingerprint comes first, so a change during a load causes another.
    async fn confirm(&mut self, server: &Server) -> Result<Duration, UpstreamError> {
        let mut line = self.line.clone().lock_owned().await;
        self.in_use = None;
        let mut source = match line.take() {
            Some(source)
                if source.server == (server.id, server.generation())
                    && !source.client.is_closed() =>
            {
                source
            }
            _ => {
                // Fingerprints compare only within one database.
                self.loaded = None;
                within(CONNECT_LIMIT, self.connect(server)).await?
            }
        };
        let at = Instant::now();
        let check = async {
            let mut moment = None;
            if source.has_moments {
                let asked = catalog::moment(&source.client).await;
                source.has_moments = asked.is_ok();
                moment = asked.unwrap_or_default();
            }
            let is_current = |known: &&Loaded| {
                moment.is_some() && known.moment == moment && at - known.summed < SHELF_LIFE / 2
            };
            Ok(match self.loaded.as_ref().filter(is_current) {
                Some(known) => (known.fingerprint.clone(), moment, known.summed),
                None => (catalog::fingerprint(&source.client).await?, moment, at),
            })
        };
        let (fingerprint, moment, summed) = within(CHECK_TIMEOUT, check).await?;
        let mut cost = at.elapsed();
        let roles = self.snapshot.roles.lock().len();
        let catalog = match &self.loaded {
            Some(known) if (&known.fingerprint, known.roles) == (&fingerprint, roles) => {
                known.catalog.clone()
            }
            _ => Arc::new(within(LOAD_TIMEOUT, self.load(&source.client)).await?),
        };
        if summed == at || !self.snapshot.is_measured.load(SeqCst) {
            let began = Instant::now();
            let sizes =
                within(CHECK_TIMEOUT, catalog::sizes(&source.client, catalog.clone())).await?;
            self.snapshot.sizes.store(Arc::new(sizes));
            self.snapshot.is_measured.store(true, SeqCst);
            cost += began.elapsed();
        }
        self.snapshot.confirm(catalog.clone(), at);
        self.loaded = Some(Loaded { catalog, roles, fingerprint, moment, summed });
        (self.in_use, *line) = (Some(server.id), Some(source));
        Ok(cost)
    }

    async fn load(&self, client: &Client) -> Result<Catalog, UpstreamError> {
        let catalog = catalog::load(client, &self.snapshot.roles()).await?;
        hold_standbys_to(&self.cluster, client).await?;
        Ok(catalog.under(self.snapshot.inventory.as_ref()))
    }

    async fn connect(&self, server: &Server) -> Result<Source, UpstreamError> {
        let generation = server.generation();
        let client = server.client("pgleash catalog").await?;
        let asked = async { Ok(client.query_typed_one("select current_user::text", &[]).await?) };
        let user = within(server.resolve()?.patience(), asked).await?.try_get(0)?;
        self.snapshot.roles.lock().insert(user);
        Ok(Source { server: (server.id, generation), client, has_moments: true })
    }
}
