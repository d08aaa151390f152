//! Tests that need a server. They share one binary, since each further one costs a link.
#![cfg(test)]

mod audit_cli;
mod connect;
mod deploy;
mod docs;
mod door;
mod drivers;
mod faults;
mod fleet;
mod fuzz;
mod gate;
mod identity;
mod init;
mod lane;
mod mcp;
mod metrics;
mod monitoring;
mod provision;
mod proxy;
mod release;
mod review;
mod tools;
mod upstream;
mod writes;

/// The binary under test.
pub const PGLEASH: &str = env!("CARGO_BIN_EXE_pgleash");
