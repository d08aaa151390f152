//! Why a call has no answer, told so that a model can repair it in one try.

use std::time::Duration;

use pgleash_engine::Failure;
use pgleash_gate::Refusal;
use pgleash_query::Mistake;
use pgleash_upstream::UpstreamError;
use serde::Serialize;

/// The characters of SQL shown on each side of an error's position.
const BEFORE: usize = 24;
const AFTER: usize = 40;
/// Postgres quotes a bad value whole, and an error too goes into a model's context.
const MAX_TEXT_BYTES: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    /// The SQLSTATE.
    pub code: Box<str>,
    /// `None` for an error of Postgres's own.
    pub rule: Option<&'static str>,
    pub message: Box<str>,
    pub hint: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Box<str>>,
    #[serde(flatten)]
    pub place: Option<Box<Place>>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "seconds")]
    pub retry_after: Option<Duration>,
    /// The id of the query in the review queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    /// In characters of the agent's SQL, from 1.
    pub position: u32,
    /// The SQL around it, which `>>>` marks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub near: Option<Box<str>>,
}

impl ToolError {
    /// The rule of a call to a tool that the agent does not have.
    pub const UNKNOWN_TOOL: &str = "tool";

    pub fn new(code: &str, rule: &'static str, message: impl AsRef<str>) -> Self {
        Failure::refusal(code, rule, message).into()
    }

    pub fn with_hint(self, hint: impl AsRef<str>) -> Self {
        Self { hint: Some(shortened(hint.as_ref())), ..self }
    }

    /// `{"error": {...}}`
    pub fn to_json(&self) -> String {
        format!(r#"{{"error":{}}}"#, serde_json::to_string(self).unwrap_or_default())
    }

    pub fn http_status(&self) -> u16 {
        match (&*self.code, self.rule) {
            (_, Some(Self::UNKNOWN_TOOL)) => 404,
            (_, Some("audit")) => 503,
            ("28000", Some(_)) => 401,
            ("42501" | "25006", _) => 403,
            ("53400", _) | ("53300", Some("max_connections")) => 429,
            ("57014", _) => 504,
            ("55000", Some("writes.changed" | "writes.proposal")) => 409,
            (code, _) => match code.get(..2) {
                Some("08") if code == "08P01" => 400,
                Some("08" | "28" | "3D" | "40" | "53" | "57") => 503,
                Some("58" | "F0" | "XX") => 500,
                _ => 400,
            },
        }
    }

    /// Shows the place in the agent's own `sql`.
    pub(crate) fn in_text(mut self, sql: &str) -> Self {
        if let Some(Place { position, near }) = self.place.as_deref_mut() {
            let at = (*position as usize).saturating_sub(1);
            let before: String = sql.chars().take(at).skip(at.saturating_sub(BEFORE)).collect();
            let after: String = sql.chars().skip(at).take(AFTER).collect();
            *near = Some(format!("{before}>>>{after}").into());
        }
        self
    }

    /// For SQL that the agent did not write.
    pub(crate) fn in_our_sql(self) -> Self {
        let error = Self { place: None, ..self };
        match error.rule {
            Some("timeout") => {
                error.with_hint("Narrow it, with a filter on an indexed column if you can.")
            }
            // It is for whoever can change the SQL, and may name what the agent has no grant on.
            Some("unknown_name") => Self { hint: None, ..error },
            _ => error,
        }
    }
}

impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        let mut error = Self {
            code: failure.code().into(),
            rule: failure.rule(),
            message: shortened(failure.message()),
            hint: failure.advice().as_deref().map(shortened),
            detail: failure.detail().as_deref().map(shortened),
            place: failure.position().map(|position| Box::new(Place { position, near: None })),
            retry_after: failure.retry_after(),
            review: failure.review().map(Into::into),
        };
        if error.rule == Some("max_connections") {
            error.hint = Some("Wait for one of this agent's calls to end, then try again.".into());
        }
        if error.retry_after.is_none() && is_transient(&error) {
            error.retry_after = Some(Duration::from_secs(1));
        }
        error
    }
}

impl From<Mistake> for ToolError {
    fn from(mistake: Mistake) -> Self {
        let hint = mistake.hint.as_deref().map(shortened);
        Self { hint, ..Self::new(mistake.code, "arguments", mistake.message) }
    }
}

impl From<Refusal> for ToolError {
    fn from(refusal: Refusal) -> Self {
        Failure::from(refusal).into()
    }
}

impl From<UpstreamError> for ToolError {
    fn from(error: UpstreamError) -> Self {
        Failure::from(error).into()
    }
}

/// The very same call may succeed in a moment.
fn is_transient(error: &ToolError) -> bool {
    let code = &*error.code;
    matches!(code, "40001" | "40P01" | "53300" | "55P03")
        || code.starts_with("57P")
        || (code.starts_with("08") && !matches!(code, "08P01" | "08007"))
}

fn shortened(text: &str) -> Box<str> {
    match text.len() > MAX_TEXT_BYTES {
        true => format!("{}…", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]).into(),
        false => text.into(),
    }
}

/// Rounded up to a tenth, so that a retry on time is never too early.
fn seconds<S: serde::Serializer>(wait: &Option<Duration>, output: S) -> Result<S::Ok, S::Error> {
    wait.map(|wait| (wait.as_secs_f64() * 10.0).ceil() / 10.0).serialize(output)
}
