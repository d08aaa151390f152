//! Streamable HTTP. The server keeps no session, and each answer is plain JSON.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use pgleash_engine::Visitor;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;

use super::direct::{self, Message};
use super::server::cancelled;
use super::{Cancellable, Server};
use crate::door::Hall;
use crate::reply::{self, Failed};

const SESSION: &str = "mcp-session-id";

pub(crate) async fn post(
    State(hall): State<Arc<Hall>>,
    request: Parts,
    body: Body,
) -> Result<Response, Failed> {
    let visitor = hall.log_in(&request, "mcp").await?;
    let body = hall.read(&visitor, body).await?;
    let Ok(message) = serde_json::from_slice::<Message>(&body) else {
        return Ok(Box::pin(by_rmcp(&hall, visitor, request, body.clone())).await);
    };
    let session = request.headers.get(SESSION).cloned();
    let run = visitor.pass.as_ref().map(|pass| (&pass.tenant, &pass.credential));
    let key = |id| Cancellable::key((&visitor.agent, run, &visitor.database, &session, id));
    match (&*message.method, &message.id, &message.params.request_id) {
        ("tools/call", Some(id), _) => {
            let (key, id) = (key(id), id.clone());
            let is_current = direct::is_current(&request.headers);
            let call = async {
                match message.into_call(&request.headers) {
                    Some(call) => call.answer(&hall.toolbox, visitor, &body).await,
                    None => Box::pin(by_rmcp(&hall, visitor, request, body.clone())).await,
                }
            };
            Ok(hall.cancellable.run(key, call).await.unwrap_or_else(|| match session {
                // The protocol wants no answer, and only a stream can end without one.
                Some(_) => [(CONTENT_TYPE, "text/event-stream")].into_response(),
                // It may have been another client of this agent that cancelled.
                None => direct::result(&id, is_current, Err(cancelled())),
            }))
        }
        ("notifications/cancelled", None, Some(id)) => {
            // Since 2026-07-28 a client cancels by hanging up, and has no session to tell it apart.
            if !direct::is_current(&request.headers) {
                let agent = session.as_ref().map(|_| &*visitor.agent);
                hall.cancellable.cancel(key(id), agent, &hall.engine);
            }
            Ok(StatusCode::ACCEPTED.into_response())
        }
        (method, ..) => {
            let mut response = Box::pin(by_rmcp(&hall, visitor, request, body.clone())).await;
            // Clients of one agent number their requests alike; this tells whose is cancelled.
            if method == "initialize"
                && let Ok(session) = hex::encode(rand::random::<[u8; 16]>()).try_into()
            {
                response.headers_mut().insert(SESSION, session);
            }
            Ok(response)
        }
    }
}

async fn by_rmcp(hall: &Hall, visitor: Visitor, mut request: Parts, body: Bytes) -> Response {
    if let Err(error) = serde_json::from_slice::<serde::de::IgnoredAny>(&body) {
        let error = json!({"code": -32700, "message": format!("Parse error: {error}")});
        let answer = json!({"jsonrpc": "2.0", "id": null, "error": error});
        return (StatusCode::BAD_REQUEST, reply::json(answer.to_string())).into_response();
    }
    // rmcp would refuse a client that takes no event stream, though it is sent none.
    request.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let server = Server::new(Arc::clone(&hall.toolbox), visitor, &hall.engine.config());
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
    service.handle(Request::from_parts(request, Body::from(body))).await.into_response()
}
