//! A database's servers and pools at one moment, for an operator.

use std::sync::Arc;
use std::time::Duration;

use crate::choice::Health;
use crate::server::Server;

pub struct ServerFigures {
    /// `primary`, or `replica N`.
    pub name: Arc<str>,
    /// `None` while it is not probed.
    pub is_up: Option<bool>,
    /// Up, and if a standby, recent enough for reads.
    pub is_usable: bool,
    /// Of a standby that is measured against a primary.
    pub lag: Option<Duration>,
    pub is_strained: bool,
    /// One for each role.
    pub pools: Vec<PoolFigures>,
}

pub struct PoolFigures {
    /// `u32::MAX` is no limit.
    pub size: u32,
    pub open: u32,
    pub in_use: u32,
}

impl Server {
    pub(crate) fn figures(&self, pools: Vec<PoolFigures>) -> ServerFigures {
        let health = self.candidate(0).health;
        ServerFigures {
            name: self.name.clone(),
            is_up: self.has_report().then_some(health != Health::Down),
            is_usable: matches!(health, Health::Standby | Health::Writable),
            lag: self.backlog.lag().filter(|_| matches!(health, Health::Standby | Health::Lagging)),
            is_strained: self.is_strained(),
            pools,
        }
    }
}
