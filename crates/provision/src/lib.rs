//! The database side: roles for agents, the views that they read, and a doctor that checks both.

mod apply;
mod catalog;
mod doctor;
mod error;
mod init;
mod inventory;
mod plan;
mod quote;
mod statement;
mod target;

pub use apply::{Applied, apply};
pub use doctor::{Finding, Severity, examine, examine_roles};
pub use error::ProvisionError;
pub use init::{Options, Report, init};
pub use inventory::{Stock, take_inventory};
pub use plan::{Choices, Plan, plan};
pub use statement::{Note, Step};
pub use target::{Target, tenants};
