//! The connections of one writing login. No read ever gets them.

mod fate;
mod identity;
mod line;
mod survey;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use pgleash_policy::{Database, Inventory, Mode, Secret};

use crate::connector::Connector;
use crate::pool::Pool;
use crate::server::{Cluster, Server};
pub use fate::Fate;
pub use line::{MAX_RESULT_BYTES, Setback, Table};
use survey::Surveys;
pub use survey::{Scope, Survey};
pub use transaction::{Outcome, Tally, Transaction};

/// Writes are few and short.
const POOL_SIZE: u32 = 5;
const NOTARY_SIZE: u32 = 2;
const IDLE_TIMEOUT: Duration = Duration::from_mins(1);

pub struct Writer {
    pool: Arc<Pool>,
    /// For what must see the server as it is now, while a write holds its backend.
    notary: Arc<Pool>,
    inventory: Option<Arc<Inventory>>,
    surveys: Surveys,
    readers: Arc<Cluster>,
    dsn: Secret,
}

impl Writer {
    pub(crate) fn new(readers: &Arc<Cluster>, dsn: &Secret, is_paused: bool) -> Self {
        let Server { database: name, config, register, .. } = &**readers.primary();
        let config = config.load();
        let pool = |pool_size, is_paused| {
            // The role cancels its own statements.
            let mut own = Database { pool_size, ..Database::new(dsn.clone()) };
            own.pooling.server_idle_timeout = Some(
                config.pooling.server_idle_timeout.map_or(IDLE_TIMEOUT, |it| it.min(IDLE_TIMEOUT)),
            );
            let server = Cluster::new(name, &own, register).primary().clone();
            Pool::new(Connector::new(server, None, Mode::Enforce), is_paused)
        };
        let inventory = config.inventory.as_ref().map(|file| file.listed.clone());
        Self {
            pool: pool(POOL_SIZE, is_paused),
            notary: pool(NOTARY_SIZE, false),
            inventory,
            surveys: Surveys::default(),
            readers: readers.clone(),
            dsn: dsn.clone(),
        }
    }

    /// A write that is under way must be able to end, so the notary only closes what is idle.
    pub(crate) fn set_paused(&self, is_paused: bool) {
        self.pool.set_paused(is_paused);
        if is_paused {
            self.hang_up();
        }
    }

    pub(crate) fn hang_up(&self) {
        for pool in [&self.pool, &self.notary] {
            pool.connector.retire_backends();
            pool.reconfigure();
        }
    }
}
