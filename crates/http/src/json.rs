//! The JSON door: each tool at a path of its own.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::response::Response;
use pgleash_tools::ToolError;
use serde_json::{Value as Json, json};

use crate::door::Hall;
use crate::login::segment;
use crate::reply::{self, Failed};
use crate::{mcp, openapi};

const DOOR: &str = "json";

pub(crate) async fn call(
    State(hall): State<Arc<Hall>>,
    request: Parts,
    body: Body,
) -> Result<Response, Failed> {
    let mut visitor = hall.log_in(&request, DOOR).await?;
    let body = hall.read(&visitor, body).await?;
    visitor.tool = Some(segment(&request, 4));
    Ok(reply::json(Box::pin(hall.toolbox.call(visitor, move || arguments(&body))).await?))
}

pub(crate) async fn list(
    State(hall): State<Arc<Hall>>,
    request: Parts,
) -> Result<Response, Failed> {
    let visitor = hall.log_in(&request, DOOR).await?;
    let tools = hall.toolbox.list(&visitor).await?;
    let tools: Vec<_> = tools.into_iter().map(mcp::tool).collect();
    Ok(reply::json(json!({ "tools": tools }).to_string()))
}

pub(crate) async fn openapi(
    State(hall): State<Arc<Hall>>,
    request: Parts,
) -> Result<Response, Failed> {
    let visitor = hall.log_in(&request, DOOR).await?;
    let tools = hall.toolbox.list(&visitor).await?;
    let about = mcp::instructions(&hall.engine.config(), &visitor.database);
    let base = request.uri.path().trim_end_matches("/openapi.json");
    Ok(reply::json(openapi::document(&visitor.database, &about, base, &tools).to_string()))
}

/// A tool's arguments from their text, which may be empty.
pub fn arguments(text: &[u8]) -> Result<Json, ToolError> {
    if text.trim_ascii().is_empty() {
        return Ok(Json::Null);
    }
    serde_json::from_slice(text).map_err(not_json)
}

pub(crate) fn not_json(error: serde_json::Error) -> ToolError {
    ToolError::new("22032", "arguments", format!("the arguments are not valid JSON: {error}"))
        .with_hint("Send one JSON object, in UTF-8.")
}
