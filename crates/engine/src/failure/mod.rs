//! Why a statement or a login did not succeed, as the client and the audit log are told.

mod kinds;

use std::borrow::Cow;
use std::time::Duration;

use bytes::BytesMut;
use pgleash_gate::Refusal;
use pgleash_ledger::{Outcome, Record};
use pgleash_upstream::relay::Report;

use crate::Encoding;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Failure(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: String,
    message: String,
    hint: Option<String>,
    detail: Option<String>,
    position: Option<u32>,
    rule: Option<&'static str>,
    outcome: Outcome,
    retry_after: Option<Duration>,
    review: Option<String>,
    /// All of its fields, where it has more than those above.
    report: Option<Report>,
    is_from_server: bool,
    is_recorded: bool,
}

impl Failure {
    /// An error that Postgres would raise, in Postgres's words.
    pub(crate) fn postgres(code: &str, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            code: code.to_owned(),
            message: message.into(),
            hint: None,
            detail: None,
            position: None,
            rule: None,
            outcome: Outcome::Error,
            retry_after: None,
            review: None,
            report: None,
            is_from_server: false,
            is_recorded: false,
        }))
    }

    pub fn refusal(code: &str, rule: &'static str, message: impl AsRef<str>) -> Self {
        Self::postgres(code, format!("pgleash: {}", message.as_ref())).by(rule, Outcome::Refused)
    }

    /// How a tool's call ended without a statement, for its record.
    pub fn of_call(code: &str, rule: Option<&'static str>, message: &str) -> Self {
        let failure = Self::postgres(code, message);
        match rule {
            Some(rule) if code == "57014" => failure.by(rule, Outcome::Timeout),
            Some(rule) => failure.by(rule, Outcome::Refused),
            None => failure,
        }
    }

    /// An error with which a backend has aborted its transaction.
    pub(crate) fn from_server(report: Report, encoding: Encoding) -> Self {
        let mut failure = Self::from_report(report, encoding);
        failure.0.is_from_server = true;
        failure
    }

    pub(crate) fn from_report(report: Report, encoding: Encoding) -> Self {
        let bytes = report.get(Report::MESSAGE).unwrap_or_default();
        let message = encoding.decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes));
        let mut failure = Self::postgres(report.code(), message);
        failure.0.report = Some(report);
        failure
    }

    /// A standby has none of its rows. The message may be in any language.
    pub(crate) fn is_about_unlogged_table(&self) -> bool {
        let routine = self.0.report.as_ref().and_then(|report| report.get(Report::ROUTINE));
        self.code() == "0A000" && routine == Some(b"get_relation_info")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub(crate) fn with_detail(mut self, detail: String) -> Self {
        self.0.detail = Some(detail);
        self
    }

    /// For one that has its audit record already.
    pub(crate) fn recorded(mut self) -> Self {
        self.0.is_recorded = true;
        self
    }

    pub(crate) fn is_recorded(&self) -> bool {
        self.0.is_recorded
    }

    /// For an error that points into another text than the client's message.
    pub(crate) fn unplaced(mut self) -> Self {
        self.0.position = None;
        self
    }

    /// For a refusal that has stopped a statement under way.
    pub(crate) fn midway(mut self) -> Self {
        self.0.outcome = Outcome::Limit;
        self
    }

    pub(crate) fn at(mut self, position: u32) -> Self {
        self.0.position = Some(position);
        self
    }

    fn by(mut self, rule: &'static str, outcome: Outcome) -> Self {
        (self.0.rule, self.0.outcome) = (Some(rule), outcome);
        self
    }

    pub(crate) fn until(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    pub(crate) fn under_review(mut self, id: String) -> Self {
        self.0.review = Some(id);
        self
    }

    /// The id of its query in the review queue.
    pub fn review(&self) -> Option<&str> {
        self.0.review.as_deref()
    }

    /// How long a rate will go on refusing.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The hint, ours or the server's.
    pub fn advice(&self) -> Option<Cow<'_, str>> {
        self.0.hint.as_deref().map(Cow::from).or_else(|| self.field(Report::HINT))
    }

    pub fn detail(&self) -> Option<Cow<'_, str>> {
        self.0.detail.as_deref().map(Cow::from).or_else(|| self.field(Report::DETAIL))
    }

    /// In characters of the agent's text, from 1.
    pub fn position(&self) -> Option<u32> {
        self.0.position.or_else(|| self.0.report.as_ref()?.position())
    }

    fn field(&self, kind: u8) -> Option<Cow<'_, str>> {
        self.0.report.as_ref()?.get(kind).map(String::from_utf8_lossy)
    }

    /// `record`, with this as its outcome.
    pub(crate) fn describe<'a>(&'a self, record: Record<'a>) -> Record<'a> {
        Record {
            outcome: self.outcome(),
            rule: self.rule(),
            code: Some(self.code()),
            message: Some(self.message()),
            ..record
        }
    }

    pub fn code(&self) -> &str {
        &self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn rule(&self) -> Option<&'static str> {
        self.0.rule
    }

    /// Whether it only words an error that Postgres, which has said `code`, raises itself.
    pub(crate) fn echoes(&self, code: &str) -> bool {
        self.code() == code && !self.message().starts_with("pgleash:")
    }

    pub(crate) fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    pub(crate) fn is_from_server(&self) -> bool {
        self.0.is_from_server
    }

    /// A client can cause these without limit, so the audit log counts them instead of listing them.
    pub(crate) fn is_flood(&self) -> bool {
        matches!(
            self.rule(),
            Some(
                "queries_per_minute"
                    | "mcp.queries_per_minute"
                    | "audit_bytes_per_minute"
                    | "max_connections"
                    | "pool_wait"
                    | "replica_lag"
                    | "audit"
            )
        )
    }

    /// Appends an ErrorResponse that ends the connection.
    pub fn encode_fatal(&self, buffer: &mut BytesMut) {
        self.encode("FATAL", Encoding::UTF8, buffer);
    }

    /// Appends an ErrorResponse that ends a command of the console.
    pub fn encode_error(&self, buffer: &mut BytesMut) {
        self.encode("ERROR", Encoding::UTF8, buffer);
    }

    /// Appends an ErrorResponse, or a NoticeResponse for a lesser `severity`.
    pub(crate) fn encode(&self, severity: &str, encoding: Encoding, buffer: &mut BytesMut) {
        let details = &self.0;
        let mut report = details.report.clone().unwrap_or_else(|| {
            Report::new(severity, &details.code, &encoding.encode(&details.message))
        });
        if report.is_fatal() {
            // The backend has gone, but the client's connection is as good as before.
            report.set_severity(severity);
        }
        if let Some(hint) = &details.hint {
            report.set(Report::HINT, &encoding.encode(hint));
        }
        if let Some(detail) = &details.detail {
            report.set(Report::DETAIL, &encoding.encode(detail));
        }
        if let Some(position) = details.position {
            report.set(Report::POSITION, position.to_string().as_bytes());
        }
        report.encode(if matches!(severity, "ERROR" | "FATAL") { b'E' } else { b'N' }, buffer);
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let mut failure =
            Self::postgres(refusal.code, refusal.message).by(refusal.rule, Outcome::Refused);
        (failure.0.hint, failure.0.position) = (refusal.hint, refusal.position);
        failure
    }
}
