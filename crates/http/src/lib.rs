//! The doors to the tools: MCP over HTTP and stdio, and JSON. The operator's console and API
//! and the probes share their listener.

mod body;
mod connection;
mod console;
mod door;
mod health;
mod json;
mod login;
mod mcp;
mod openapi;
mod operator;
mod origin;
mod reply;
mod reviews;
mod tokens;

pub use door::{Door, DoorError, Terms};
pub use json::arguments;
pub use mcp::{Remote, RemoteError, Server, StdioError};
pub use tokens::{Holder, TokenError, operator_with};
