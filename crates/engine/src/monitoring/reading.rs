//! The engine at one moment, folded down to the config's databases.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pgleash_upstream::ServerFigures;

use super::meter::{Meter, Tallies, label};
use crate::{Activity, Engine};

#[derive(Debug)]
pub(super) struct Reading {
    /// Each with how many of its clients are idle, waiting and active.
    pub meters: Vec<(Arc<Meter>, [u32; 3])>,
    /// By database and server.
    pub servers: BTreeMap<(String, Arc<str>), Server>,
    pub logins: Tallies,
    pub signals: [[u64; 2]; 2],
    pub is_ready: bool,
    pub is_closing: bool,
    pub is_audit_failing: bool,
    pub is_store_up: bool,
    pub started: SystemTime,
}

/// Over all the tenants that it serves. One tenant's missing database is no fault of the server.
#[derive(Debug, Default)]
pub(super) struct Server {
    pub is_up: Option<bool>,
    pub is_usable: bool,
    pub lag: Option<Duration>,
    pub max_lag: Duration,
    pub is_strained: bool,
    pub pool_size: f64,
    pub open: u32,
    pub in_use: u32,
}

impl Reading {
    pub fn of(engine: &Engine) -> Self {
        let mut directory = engine.directory.lock();
        let config = directory.config.clone();
        let meters = directory.meters.all(&config);
        let mut clients = BTreeMap::<_, [u32; 3]>::new();
        for client in directory.clients.values() {
            let state = match client.status.activity() {
                Activity::Idle if client.visitor.tool.is_none() => 0,
                Activity::Waiting(_) => 1,
                Activity::Idle | Activity::Linked(_) => 2,
            };
            clients.entry(Arc::as_ptr(&client.meter)).or_default()[state] += 1;
        }
        let sites = directory.sites.iter().filter_map(|(name, site)| {
            Some((
                label(&config, name).to_owned(),
                site.declared.max_replica_lag,
                site.upstream.clone()?,
            ))
        });
        let sites: Vec<_> = sites.collect();
        let (signals, is_closing) = (directory.register.signals(), directory.is_closing);
        drop(directory);

        let mut servers = BTreeMap::<_, Server>::new();
        for (database, max_lag, upstream) in sites {
            for figures in upstream.servers() {
                servers
                    .entry((database.clone(), figures.name.clone()))
                    .or_default()
                    .add(figures, max_lag);
            }
        }
        let counts: Vec<_> =
            meters.iter().map(|it| clients.remove(&Arc::as_ptr(it)).unwrap_or_default()).collect();
        Self {
            meters: meters.into_iter().zip(counts).collect(),
            servers,
            logins: engine.monitoring.logins.read(),
            signals,
            is_ready: engine.readiness().is_ok(),
            is_closing,
            is_audit_failing: engine.audit.is_failing(),
            is_store_up: engine.is_store_up(),
            started: engine.monitoring.started,
        }
    }
}

impl Server {
    fn add(&mut self, figures: ServerFigures, max_lag: Duration) {
        self.is_up = self.is_up.max(figures.is_up);
        self.is_usable |= figures.is_usable;
        (self.lag, self.max_lag) = (self.lag.max(figures.lag), max_lag);
        self.is_strained |= figures.is_strained;
        for pool in figures.pools {
            self.pool_size += if pool.size == u32::MAX { f64::INFINITY } else { pool.size.into() };
            self.open += pool.open;
            self.in_use += pool.in_use;
        }
    }
}
