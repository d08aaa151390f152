//! The doors to the tools: JSON, MCP over HTTP and stdio, and the command line.

pub mod cancel;
mod json;
mod limits;
mod origins;
mod protocol;
mod start;
mod stdio;
mod tokens;

use pgleash_harness::{Config, DATABASE, Proxy, Response, Shop, TOKEN};
use serde_json::{Value, json};

use crate::proxy::scene::{UNMETERED, foreign_shop};

/// No limit but the test's own stops a call.
pub async fn shop() -> Shop {
    shop_with(|config| config).await
}

async fn shop_with(adjust: impl FnOnce(Config) -> Config) -> Shop {
    foreign_shop(|config| adjust(unlimited(config))).await
}

fn unlimited(config: Config) -> Config {
    config.policy(UNMETERED).policy("timeout = '1h'\nmcp = { queries_per_minute = 10000000 }")
}

pub fn url(proxy: &Proxy) -> String {
    format!("http://{}/db/{DATABASE}/mcp", proxy.http_address())
}

/// In the proxy's folder, as an editor on Windows saves it.
pub fn token_file(proxy: &Proxy) -> &'static str {
    std::fs::write(proxy.folder().join("client.token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    "client.token"
}

fn sql(text: &str) -> Value {
    json!({ "sql": text })
}

pub fn query(id: u32, text: &str) -> String {
    let params = json!({"name": "query", "arguments": sql(text)});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string()
}

fn greeting(version: &str) -> Value {
    let client = json!({"name": "test", "version": "1"});
    json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client})
}

/// The JSON in a tool's result.
fn content(message: &Value) -> Value {
    let text = message["result"]["content"][0]["text"].as_str();
    serde_json::from_str(text.unwrap_or_else(|| panic!("no result: {message}"))).unwrap()
}

#[track_caller]
fn assert_fails(response: &Response, status: u16, code: &str) {
    let error = &response.json()["error"];
    assert_eq!((response.status, error["code"].as_str()), (status, Some(code)), "{error}");
    for key in ["rule", "message", "hint"] {
        assert!(error.get(key).is_some(), "no {key} in {error}");
    }
}
