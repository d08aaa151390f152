//! Pools, the relay, replica choice, the catalog snapshot and the watchdog.

pub mod catalog;
pub mod relay;
pub mod writer;

mod account;
mod backend;
mod choice;
mod connector;
mod crowding;
mod database;
mod error;
mod exchange;
mod glance;
mod inquiry;
mod lag;
mod lease;
mod login;
mod monitor;
mod opening;
mod parity;
mod pool;
mod process;
mod profile;
mod queue;
mod register;
mod role;
mod roles;
mod server;
mod snapshot;
mod sockets;
mod trial;
mod watch;
mod watchdog;

pub use account::Provenance;
pub use choice::{ServerId, Want};
pub use database::Database;
pub use error::{ServerError, UpstreamError, is_circumstantial};
pub use inquiry::{Answer, Depth, Description};
pub use lease::Lease;
pub use process::Signal;
pub use profile::Profile;
pub use register::{BackendFigures, BackendState, Register, Route};
pub use role::Role;
pub use trial::{Trial, TrialParameter, Yield};
