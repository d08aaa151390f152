//! Answers as JSON, and failures in the one shape that all of them have.

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use pgleash_tools::ToolError;

pub(crate) struct Failed {
    pub status: StatusCode,
    pub error: Box<ToolError>,
}

pub(crate) fn json(text: impl Into<Body>) -> Response {
    let mut response = Response::new(text.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub(crate) async fn no_such_path() -> Failed {
    let error = ToolError::new("08P01", "path", "there is nothing at this path").with_hint(
        "Use /db/NAME/mcp, /db/NAME/tools, /db/NAME/tools/TOOL or /db/NAME/openapi.json. Operators go to /console, and probes to /readyz.",
    );
    Failed::new(StatusCode::NOT_FOUND, error)
}

pub(crate) async fn wrong_method(method: Method) -> Failed {
    let error = ToolError::new("08P01", "method", format!("this path takes no {method}"))
        .with_hint("POST to MCP or to a tool; GET the list of tools or the OpenAPI document.");
    Failed::new(StatusCode::METHOD_NOT_ALLOWED, error)
}

impl Failed {
    pub fn new(status: StatusCode, error: ToolError) -> Self {
        Self { status, error: Box::new(error) }
    }
}

impl From<ToolError> for Failed {
    fn from(error: ToolError) -> Self {
        Self::new(
            StatusCode::from_u16(error.http_status()).unwrap_or(StatusCode::BAD_REQUEST),
            error,
        )
    }
}

impl IntoResponse for Failed {
    fn into_response(self) -> Response {
        let mut response = json(self.error.to_json());
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        let seconds = self.error.retry_after.map(|wait| wait.as_secs_f64().ceil() as u64);
        if seconds.is_some() || self.status == StatusCode::TOO_MANY_REQUESTS {
            headers.insert(RETRY_AFTER, seconds.unwrap_or(0).max(1).into());
        }
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"pgleash\""));
        }
        response
    }
}
