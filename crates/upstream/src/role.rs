//! One upstream role, with a pool on each server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pgleash_policy::{Login, Mode};

use crate::account::Account;
use crate::backend::Backend;
use crate::choice::Routing;
use crate::connector::Connector;
use crate::pool::Pool;
use crate::profile::Knowledge;
use crate::watch::Watch;
use crate::{Lease, ServerId, UpstreamError, Want};

pub struct Role {
    routing: Routing,
    pub(crate) account: Option<Account>,
    pub(crate) mode: Mode,
    /// In the order of [`ServerId`]. An observing role has only the primary's.
    pub(crate) pools: Vec<Arc<Pool>>,
    /// Where the choice among equally loaded servers starts.
    turn: AtomicUsize,
    pub(crate) knowledge: Knowledge,
    pub(crate) watch: Arc<Watch>,
}

impl Role {
    pub(crate) fn new(
        watch: Arc<Watch>,
        login: Option<&Login>,
        mode: Mode,
        is_paused: bool,
    ) -> Self {
        let servers =
            watch.cluster.servers.iter().take(if mode == Mode::Observe { 1 } else { usize::MAX });
        let account = login.map(Account::new);
        let connectors =
            servers.map(|server| Connector::new(server.clone(), account.clone(), mode));
        Self {
            routing: watch.cluster.routing,
            mode,
            pools: connectors.map(|connector| Pool::new(connector, is_paused)).collect(),
            account,
            turn: AtomicUsize::new(0),
            knowledge: Knowledge::default(),
            watch,
        }
    }

    /// New backends log in with this password. Those that are open stay.
    pub fn renew_password(&self, login: &Login) {
        self.account.iter().for_each(|account| account.renew(login));
    }

    /// The one pool of an observing role.
    pub(crate) fn observing_pool(&self) -> Option<&Arc<Pool>> {
        self.pools.first().filter(|_| self.mode == Mode::Observe)
    }

    /// An idle backend, if there is one and nobody waits.
    pub fn try_lease(&self, want: Want) -> Option<Lease> {
        if let Some(pool) = self.observing_pool() {
            return pool.try_lease(want);
        }
        let lease = self.least_loaded(want, &[])?.try_lease(want)?;
        Some(self.pass_turn(lease))
    }

    /// Waits for as long as the pool is busy. Cancel safe.
    pub async fn lease(&self, want: Want) -> Result<Lease, UpstreamError> {
        if let Some(pool) = self.observing_pool() {
            return pool.lease(want).await;
        }
        if self.watch.wake() {
            self.watch.begin_for_client().await;
        }
        let (mut failed, mut failure) = (Vec::new(), self.routing.refusal(want));
        while let Some(pool) = self.least_loaded(want, &failed) {
            let server = &pool.connector.server;
            let leased = tokio::select! {
                biased;
                () = server.lost() => continue,
                leased = pool.lease(want) => leased,
            };
            match leased {
                Ok(lease) => return Ok(self.pass_turn(lease)),
                // The next server would be the primary.
                Err(error @ UpstreamError::Pressure(_)) => return Err(error),
                Err(error) => failure = error,
            }
            failed.push(server.id);
        }
        Err(failure)
    }

    /// A backend outside the queue, always from the first server that reads may go to.
    pub(crate) async fn open_aside(&self) -> Result<(Box<Backend>, &Pool), UpstreamError> {
        let (mut failed, mut failure) = (Vec::new(), self.routing.refusal(Want::default()));
        while let Some(pool) = self.choose(Want::default(), &failed, 0, |_| 0) {
            match pool.open_aside().await {
                Ok(backend) => return Ok((backend, pool)),
                Err(error) => failure = error,
            }
            failed.push(pool.connector.server.id);
        }
        Err(failure)
    }

    pub(crate) fn retire_backends(&self) {
        self.pools.iter().for_each(|pool| pool.connector.retire_backends());
    }

    fn least_loaded(&self, want: Want, failed: &[ServerId]) -> Option<&Arc<Pool>> {
        self.choose(want, failed, self.turn.load(Relaxed), Pool::load)
    }

    fn choose(
        &self,
        want: Want,
        failed: &[ServerId],
        turn: usize,
        load: impl Fn(&Pool) -> u32,
    ) -> Option<&Arc<Pool>> {
        let candidates = self.pools.iter().map(|pool| pool.connector.server.candidate(load(pool)));
        let chosen = self.routing.choose(
            want,
            turn,
            candidates.filter(|server| !failed.contains(&server.id)),
        )?;
        self.pools.get(chosen.0)
    }

    /// Writes only on a change, so that with one server the cores do not contend for it.
    fn pass_turn(&self, lease: Lease) -> Lease {
        let next = lease.server().0 + 1;
        if self.turn.load(Relaxed) != next {
            self.turn.store(next, Relaxed);
        }
        lease
    }
}
