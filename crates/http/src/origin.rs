//! Keeps out web pages that the operator has not named, also those that reach a private address
//! by rebinding their own name in DNS.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use pgleash_policy::Listen;
use pgleash_tools::ToolError;

use crate::door::Hall;
use crate::reply::Failed;

pub(crate) struct Origins {
    /// `None` is any: the names of a service and of its ingress cannot be guessed.
    hosts: Option<Vec<String>>,
    pages: Vec<String>,
}

impl Origins {
    pub fn new(listen: &Listen) -> Self {
        let is_local = listen.http.is_some_and(|it| it.ip().to_canonical().is_loopback());
        let is_limited = is_local || !listen.allowed_hosts.is_empty();
        let hosts = is_limited.then(|| listen.allowed_hosts.clone());
        Self { hosts, pages: listen.allowed_origins.clone() }
    }

    pub fn check(
        &self,
        host: Option<&HeaderValue>,
        origin: Option<&HeaderValue>,
    ) -> Result<(), Failed> {
        let refused = |rule, what: &str, value: &HeaderValue| {
            let message = format!("the {what} {value:?} is not allowed");
            let hint = format!("The operator can add it to listen.{rule}.");
            Err(ToolError::new("42501", rule, message).with_hint(hint).into())
        };
        match (host, origin) {
            (Some(host), _) if !self.admits_host(host) => refused("allowed_hosts", "Host", host),
            (_, Some(page)) if !self.admits_page(page) => {
                refused("allowed_origins", "Origin", page)
            }
            _ => Ok(()),
        }
    }

    /// An address cannot be rebound.
    fn admits_host(&self, host: &HeaderValue) -> bool {
        let Some(hosts) = &self.hosts else { return true };
        name_in(host.as_bytes()).is_some_and(|name| {
            name == "localhost" || name.parse::<IpAddr>().is_ok() || hosts.contains(&name)
        })
    }

    fn admits_page(&self, origin: &HeaderValue) -> bool {
        let origin = origin.to_str().unwrap_or_default();
        let place = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        self.pages.iter().any(|page| page.eq_ignore_ascii_case(origin))
            || place.and_then(|place| name_in(place.as_bytes())).is_some_and(|it| is_loopback(&it))
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

fn name_in(authority: &[u8]) -> Option<String> {
    let authority = Authority::try_from(authority).ok()?;
    Some(authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase())
}

/// A page that may call also gets the CORS headers without which it could not.
pub(crate) async fn guard(State(hall): State<Arc<Hall>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let origin = headers.get(header::ORIGIN).cloned();
    if let Err(failed) = hall.terms.load().origins.check(headers.get(header::HOST), origin.as_ref())
    {
        return failed.into_response();
    }
    let Some(origin) = origin else { return next.run(request).await };
    let mut response = if request.method() == Method::OPTIONS {
        let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
        let allowed = asked.map(|asked| [(header::ACCESS_CONTROL_ALLOW_HEADERS, asked)]);
        let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE")];
        (StatusCode::NO_CONTENT, allowed, methods, ()).into_response()
    } else {
        next.run(request).await
    };
    let exposed = HeaderValue::from_static("mcp-session-id, retry-after, www-authenticate");
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed),
        (header::VARY, HeaderValue::from_static("origin")),
    ]);
    response
}
