//! A client of a running proxy's MCP door. Each call has a connection of its own, so that dropping
//! the call hangs up, which stops its query.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::Request;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use pgleash_connect::{SecretError, TlsError, WebError, WebServer, read_secret};
use pgleash_policy::{Secret, is_private_url};
use pgleash_tools::ToolError;
use rmcp::model::{ProtocolVersion, Tool};
use serde_json::{Value as Json, json};

use tokio::time::timeout;

use super::Server;

const GREETING_TIMEOUT: Duration = Duration::from_secs(20);

type Cause = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("the URL must look like https://HOST:PORT/db/NAME/mcp")]
    Url,
    #[error(transparent)]
    Token(#[from] SecretError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("{0}")]
    Refused(String),
}

pub struct Remote(WebServer);

impl Remote {
    /// Without `roots`, the system's certificate authorities are trusted.
    pub fn new(url: &str, token_file: PathBuf, roots: Option<&Path>) -> Result<Self, RemoteError> {
        let token = Secret::File(token_file);
        let server =
            WebServer::new(url, roots, Some(token.clone())).map_err(|error| match error {
                WebError::Url => RemoteError::Url,
                WebError::Tls(error) => error.into(),
            })?;
        if !is_private_url(&server.url().to_string()) {
            let host = server.url().host().unwrap_or_default();
            tracing::warn!("the token and all answers travel to {host} unencrypted; use https://");
        }
        read_secret(&token)?;
        Ok(Self(server))
    }

    /// Fails unless the proxy takes the token.
    pub async fn into_server(self) -> Result<Server, RemoteError> {
        let params = json!({
            "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": {},
            "clientInfo": {"name": "pgleash", "version": env!("CARGO_PKG_VERSION")},
        });
        let greeting = timeout(GREETING_TIMEOUT, self.ask("initialize", params)).await;
        let greeting = greeting.unwrap_or_else(|late| Err(self.unreachable(late.into())));
        let greeting = greeting.map_err(|Failure(failure)| {
            let said = ["message", "hint"].map(|key| failure["error"][key].as_str());
            let said = said.into_iter().flatten().collect::<Vec<_>>().join(". ");
            RemoteError::Refused(said.trim_start_matches("pgleash: ").to_owned())
        })?;
        let instructions = greeting["instructions"].as_str().unwrap_or_default().to_owned();
        Ok(Server::forwarding(self, instructions))
    }

    pub(super) async fn list(&self) -> Result<Vec<Tool>, String> {
        let mut result = self.ask("tools/list", json!({})).await?;
        let tools = result.get_mut("tools").map(Json::take).unwrap_or_default();
        Ok(serde_json::from_value(tools).map_err(|error| self.unreachable(error.into()))?)
    }

    pub(super) async fn call(&self, name: &str, arguments: Json) -> Result<String, String> {
        let result = self.ask("tools/call", json!({"name": name, "arguments": arguments})).await?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    async fn ask(&self, method: &str, params: Json) -> Result<Json, Failure> {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let request = Request::post("/")
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream");
        let sent = self.0.send(request, message.to_string(), usize::MAX).await;
        let (status, body) = sent.map_err(|cause| self.unreachable(cause))?;
        let mut answer: Json = serde_json::from_slice(&body).unwrap_or_default();
        match answer.get_mut("result").map(Json::take) {
            Some(result) => Ok(result),
            None if answer["error"]["message"].is_string() => Err(Failure(answer)),
            None => Err(self.unreachable(format!("it answered {status}, and not in MCP").into())),
        }
    }

    fn unreachable(&self, cause: Cause) -> Failure {
        let deeper = cause.source().map(|source| format!(": {source}")).unwrap_or_default();
        let message = format!("cannot use the proxy at {}: {cause}{deeper}", self.0.url());
        Failure(json!({ "error": ToolError::new("08006", "proxy", message) }))
    }
}

/// `{"error": {...}}`
struct Failure(Json);

impl From<Failure> for String {
    fn from(Failure(failure): Failure) -> Self {
        failure.to_string()
    }
}
