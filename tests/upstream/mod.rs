//! Pools, replicas and the watchdog, against real servers.

pub(crate) mod balancer;
mod leases;
mod logins;
mod pooler;
mod pools;
mod replicas;
mod serving;
mod signals;
mod snapshots;
