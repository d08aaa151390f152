//! The probes: whether the process is alive, and whether it can answer queries. And its metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use pgleash_engine::{Engine, METRICS_CONTENT_TYPE};

pub(crate) fn routes() -> Router<Arc<Engine>> {
    Router::new().route("/healthz", get(liveness)).route("/readyz", get(readiness))
}

async fn liveness(State(engine): State<Arc<Engine>>) -> (StatusCode, String) {
    answer(engine.liveness(), "ok")
}

async fn readiness(State(engine): State<Arc<Engine>>, uri: Uri) -> (StatusCode, String) {
    let readiness = match uri.query() {
        Some("any") => engine.readiness_for_any(),
        _ => engine.readiness(),
    };
    answer(readiness, "ready")
}

fn answer(state: Result<(), String>, if_well: &str) -> (StatusCode, String) {
    match state {
        Ok(()) => (StatusCode::OK, format!("{if_well}\n")),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

pub(crate) async fn metrics(State(engine): State<Arc<Engine>>) -> Response {
    match engine.metrics().await {
        Some(text) => ([(CONTENT_TYPE, METRICS_CONTENT_TYPE)], text.to_string()).into_response(),
        None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
