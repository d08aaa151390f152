//! What an observing database needs to know, asked over its pools' own backends, so that watching
//! costs the server no connection.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pgleash_gate::Catalog;

use crate::backend::Backend;
use crate::error::{UpstreamError, within};
use crate::exchange::Exchange;
use crate::pool::Pool;
use crate::snapshot::{LOAD_TIMEOUT, SHELF_LIFE};
use crate::watch::Watch;
use crate::{Profile, Role, catalog};

/// Past this, the catalog is worth a backend that has to be opened for it.
const OVERDUE: Duration = Duration::from_secs(SHELF_LIFE.as_secs() / 2);
/// How long a login that could do without waits for a backend.
const PATIENCE: Duration = Duration::from_secs(1);

/// The last look at the catalog over a borrowed backend.
#[derive(Default)]
pub(crate) struct Glance {
    taken: Option<Instant>,
    failure: Option<UpstreamError>,
    /// With its fingerprint, and the backend generation and number of roles that it is for.
    loaded: Option<((String, u32, usize), Arc<Catalog>)>,
    /// Of the fingerprint.
    cost: Duration,
}

impl Glance {
    fn is_older_than(&self, limit: Duration) -> bool {
        self.taken.is_none_or(|taken| taken.elapsed() >= limit)
    }

    async fn take(&mut self, watch: &Watch, backend: &mut Backend) {
        self.taken = Some(Instant::now());
        let failure = within(LOAD_TIMEOUT, self.confirm(watch, backend)).await.err();
        if let Some(error) = failure.as_ref().filter(|_| failure != self.failure) {
            let database = &*watch.cluster.primary().database;
            tracing::warn!(database, "cannot read the catalog: {error}");
        }
        self.failure = failure;
    }

    async fn confirm(&mut self, watch: &Watch, backend: &mut Backend) -> Result<(), UpstreamError> {
        let (at, roles) = (Instant::now(), watch.snapshot.roles());
        let fingerprint = catalog::fingerprint_over(backend).await?;
        self.cost = at.elapsed();
        let key = (fingerprint, watch.cluster.primary().generation(), roles.len());
        let catalog = match &self.loaded {
            Some((known, catalog)) if *known == key => catalog.clone(),
            _ => Arc::new(
                catalog::load_over(backend, &roles).await?.under(watch.snapshot.inventory.as_ref()),
            ),
        };
        watch.snapshot.confirm(catalog.clone(), at);
        self.loaded = Some((key, catalog));
        Ok(())
    }
}

impl Role {
    /// The newest backend's. A role's first client waits for one.
    pub(crate) async fn observed_profile(
        &self,
        pool: &Arc<Pool>,
    ) -> Result<Arc<Profile>, UpstreamError> {
        let snapshot = &self.watch.snapshot;
        let _turn = self.knowledge.taking_reading.lock().await;
        let mut lease = match pool.connector.profile() {
            None => pool.borrow().await?,
            Some((known, is_current)) => {
                let is_judged = snapshot.current().is_ok()
                    || snapshot.glance.try_lock().ok().is_none_or(|it| !it.is_older_than(OVERDUE));
                if is_current && is_judged && snapshot.has_role(&known.user) || !pool.has_room() {
                    return Ok(known);
                }
                match within(PATIENCE, pool.borrow()).await {
                    Ok(lease) => lease,
                    Err(refusal @ UpstreamError::Refused(_)) => return Err(refusal),
                    Err(_) => return Ok(known),
                }
            }
        };
        let profile = lease.backend().profile.clone();
        if self.watch.is_on() {
            drop(lease);
            snapshot.include(&profile.user).await;
            return Ok(profile);
        }
        let (mut glance, watch) = (snapshot.glance.clone().lock_owned().await, self.watch.clone());
        let has_catalog = snapshot.current().is_ok();
        snapshot.add_role(&profile.user);
        let reading = tokio::spawn(async move {
            glance.take(&watch, lease.backend()).await;
            drop(lease);
        });
        // Whoever finds no catalog waits for it then. One without this role would misjudge it.
        if has_catalog {
            let _ = reading.await;
        }
        Ok(profile)
    }

    /// The rows of an auth query, which takes the user's name as `$1`.
    pub(crate) async fn look_up(
        &self,
        sql: &str,
        user: &str,
    ) -> Result<Vec<Vec<Option<String>>>, UpstreamError> {
        let mut lease = self.lease(crate::Want::default()).await?;
        let ask = |exchange: &mut Exchange| exchange.execute(sql, Some(user), false);
        within(LOAD_TIMEOUT, lease.backend().ask(ask)).await
    }
}

/// Keeps the server busy for a twentieth of the time at most. `pools` have clients.
pub(crate) async fn keep_current(watch: &Watch, pools: &[Arc<Pool>]) {
    let Some(first) = pools.iter().find(|pool| pool.connector.profile().is_some()) else { return };
    let (is_due, is_overdue) = {
        let glance = watch.snapshot.glance.lock().await;
        let interval = (glance.cost * 20).clamp(Duration::from_secs(1), SHELF_LIFE / 4);
        let is_wanted = glance.taken.is_some() || !watch.snapshot.roles().is_empty();
        (is_wanted && glance.is_older_than(interval), is_wanted && glance.is_older_than(OVERDUE))
    };
    if let Some(mut lease) = pools.iter().filter(|_| is_due).find_map(Pool::try_borrow) {
        watch.snapshot.glance.lock().await.take(watch, lease.backend()).await;
    } else if is_overdue && !first.is_empty() {
        let opened = within(OVERDUE / 2, first.open_aside()).await;
        let mut glance = watch.snapshot.glance.lock().await;
        match opened {
            Ok(mut backend) => glance.take(watch, &mut backend).await,
            Err(_) => glance.taken = Some(Instant::now()),
        }
    }
}
