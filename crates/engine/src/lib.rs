//! The one path of every statement: identify, admit, judge, run, record.
//!
//! A door authenticates a visitor and asks the [`Engine`] for a [`Session`]. From there on every
//! decision is made here.

mod access;
mod agent;
mod allowance;
mod auth_query;
mod budget;
mod bulk;
mod call;
mod console;
mod control;
mod conversation;
mod directory;
mod drain;
mod encoding;
mod engine;
mod failure;
mod forecast;
mod frontend;
mod identity;
mod interrupt;
mod keeping;
mod monitoring;
mod observer;
mod operator;
mod principal;
mod registration;
mod replay;
pub mod review;
mod running;
mod session;
mod spacing;
mod standpoint;
mod statistics;
mod status;
mod visitor;
pub mod write;

pub use call::{
    Caller, Column, Extent, Inspection, LakeView, Parameter, Reader, Rows, Scan, Vantage,
    policy_for_tools,
};
pub use console::{Console, PGBOUNCER_VERSION, VERSION};
pub use directory::{
    AgentFigures, Census, ClientFigures, DatabaseFigures, USAGE_MINUTES, Usage, unmatched_names,
};
pub use encoding::Encoding;
pub use engine::{Engine, StartError};
pub use failure::Failure;
#[cfg(fuzzing)]
pub use frontend::fuzz;
pub use identity::{
    Act, ActError, Actor, AgentListing, CredentialListing, Identity, Issued, Minting, NewAgent,
    Outcome as ActOutcome, Registrar, Unidentified,
};
pub use interrupt::Canceller;
pub use monitoring::METRICS_CONTENT_TYPE;
pub use operator::{Operator, Shutdown};
pub use pgleash_ledger::store::{StoreError, lasting_key};
pub use pgleash_upstream::{BackendFigures, BackendState};
pub use replay::{Effect, Finding, Findings, Replay};
pub use running::Running;
pub use session::Session;
pub use standpoint::{Barred, Standpoint, Standpoints};
pub use statistics::Statistics;
pub use status::{Activity, Count, Counts};
pub use visitor::{Pass, Visitor};
