//! The operator's console. Its pages are made on the server, where `maud` escapes all that is put
//! into them, and they may load nothing that the binary does not serve.

mod agents;
mod audit;
mod chart;
mod effect;
mod export;
mod layout;
mod plan;
mod queue;
mod review;
mod running;
mod session;
mod trial;
mod visit;
mod words;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};

use crate::door::Hall;

pub(crate) use session::Sessions;

const DOOR: &str = "console";
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn routes(hall: &Arc<Hall>) -> Router<Arc<Hall>> {
    let asset =
        |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let home = || get(async || Redirect::to("/console/reviews"));
    Router::new()
        .route("/console", home())
        .route("/console/", home())
        .route(
            "/console/style.css",
            asset("text/css; charset=utf-8", include_str!("assets/style.css")),
        )
        .route(
            "/console/script.js",
            asset("text/javascript; charset=utf-8", include_str!("assets/script.js")),
        )
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/console/login", get(session::form).post(session::log_in))
        .route("/console/logout", post(session::log_out))
        .route("/console/reviews", get(queue::page).post(trial::submit))
        .route("/console/reviews/{id}", get(review::page))
        .route("/console/reviews/{id}/{act}", get(review::download).post(review::act))
        .route("/console/running", get(running::page).post(running::cancel))
        .route("/console/agents", get(agents::page).post(agents::act))
        .route("/console/audit", get(audit::page))
        .route("/console/audit/export", get(export::download))
        .route("/console/try", get(trial::page).post(trial::page))
        .layer(axum::middleware::from_fn_with_state(Arc::clone(hall), guard))
}

async fn guard(State(hall): State<Arc<Hall>>, request: Request, next: Next) -> Response {
    if let Err(failed) = hall.terms.load().origins.check(request.headers().get(header::HOST), None)
    {
        return failed.into_response();
    }
    let mut response = match request.method() == Method::GET || is_own(request.headers()) {
        true => next.run(request).await,
        false => layout::refusal(StatusCode::FORBIDDEN, "That form was sent by another site."),
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Browsers say where a request comes from: by `Sec-Fetch-Site` to a trustworthy address, else by `Origin`.
fn is_own(headers: &HeaderMap) -> bool {
    let text =
        |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) == text("host"),
        (None, None) => true,
    }
}
