//! The doors to the tools: MCP over HTTP and stdio, and JSON. The probes share their listener.

mod body;
mod connection;
mod door;
mod health;
mod json;
mod login;
mod mcp;
mod openapi;
mod operator;
mod origin;
mod reply;
mod tokens;

pub use door::{Door, DoorError, Terms};
pub use json::arguments;
pub use mcp::{Remote, RemoteError, Server, StdioError};
pub use tokens::{Holder, TokenError};
