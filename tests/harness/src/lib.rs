//! Starts Postgres and the proxy for tests. Whatever goes wrong panics, and so fails the test.
//!
//! [`Shop`] is the usual way in: the fixture database behind a proxy. It is made of a [`Database`] on
//! a [`Postgres`], and a [`Proxy`] with a [`Config`]. [`Wire`] talks to either, message by message.

mod certificate;
mod config;
mod database;
mod endpoint;
mod frozen;
mod http;
mod postgres;
mod proxy;
mod reply;
mod shop;
mod tether;
mod wait;
mod wire;

pub use certificate::Certificates;
pub use config::{AGENT, Config, DATABASE, OTHER_AGENT, OTHER_TOKEN, PASSWORD, TOKEN};
pub use database::Database;
pub use endpoint::{Endpoint, Run, free_port};
pub use frozen::Frozen;
pub use http::{Http, Response};
pub use postgres::{Postgres, program};
pub use proxy::Proxy;
pub use reply::{Column, Diagnostic, Replies, Reply};
pub use shop::Shop;
pub use wait::{PATIENCE, eventually};
pub use wire::{Canceller, Protocol, Wire};
