//! Why a statement or a login did not succeed, as the client and the audit log are told.

use std::borrow::Cow;
use std::time::Duration;

use bytes::BytesMut;
use pgleash_gate::Refusal;
use pgleash_ledger::{Outcome, Record};
use pgleash_upstream::relay::{Cap, Report};
use pgleash_upstream::{Pressure, UpstreamError};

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

    /// What an enforcing policy makes of a superuser's login.
    pub(crate) fn superuser(role: &str) -> Self {
        let message = format!("\"{role}\" is a superuser, and an enforcing policy admits none");
        Self::refusal("08004", "superuser", message)
    }

    pub fn no_sql() -> Self {
        Self::refusal("42501", "sql", "this agent's policy does not let it send SQL (sql = false)")
    }

    pub fn lake_has_no_sql() -> Self {
        Self::refusal("42501", "sql", "this database is a lake, which takes no SQL")
            .hint("Use the tools describe_tables, read_rows and query_metrics, over MCP or JSON.")
    }

    /// A limit that a lake's store has met.
    pub fn over_limit(rule: &'static str, message: &str) -> Self {
        Self::refusal("54000", rule, format!("{message} ({rule})")).by(rule, Outcome::Limit)
    }

    pub(crate) fn paused(waited: Duration) -> Self {
        let waited = humantime::format_duration(waited);
        let message = format!("the operator has paused the database; waited {waited} (paused)");
        Self::refusal("53300", "paused", message).hint("Try again shortly.")
    }

    pub(crate) fn too_fast(rule: &'static str, what: String, wait: Duration) -> Self {
        let seconds = (wait.as_secs_f64() * 10.0).ceil().max(1.0) / 10.0;
        Self::refusal("53400", rule, format!("{what} ({rule})"))
            .hint(format!("Try again in {seconds} s."))
            .until(wait)
    }

    /// A line that has stood for so long takes about as long to clear; replay outruns the clock.
    fn under_pressure(pressure: Pressure) -> Self {
        let (rule, cause, wait) = match pressure {
            Pressure::PoolWait(waited) => (
                "pool_wait",
                format!(
                    "{pressure}, and this agent has statements that have waited for {} s",
                    waited.as_secs()
                ),
                waited,
            ),
            Pressure::ReplicaLag(lag) => (
                "replica_lag",
                format!(
                    "{pressure}, by {} s, and this agent has its share of statements running there",
                    lag.as_secs()
                ),
                lag / 2,
            ),
        };
        let failure = Self::too_fast(rule, cause, wait.max(Duration::from_secs(1)));
        let hint =
            format!("{} Run fewer statements at once.", failure.advice().unwrap_or_default());
        failure.hint(hint)
    }

    pub(crate) fn timeout(rule: &'static str, what: &str, limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self::refusal("57014", rule, format!("{what} {limit} ({rule})")).by(rule, Outcome::Timeout)
    }

    pub(crate) fn too_slow(limit: Duration) -> Self {
        Self::timeout("timeout", "the statement was cancelled after", limit)
            .hint("Make it cheaper: filter on an indexed column, join less, or read a smaller range. EXPLAIN shows its plan.")
    }

    pub(crate) fn transaction_too_long(limit: Duration) -> Self {
        Self::timeout("transaction_timeout", "the transaction was ended after", limit)
    }

    pub(crate) fn transaction_idle(limit: Duration) -> Self {
        Self::timeout(
            "idle_in_transaction",
            "the transaction was ended after being idle for",
            limit,
        )
    }

    /// A timeout of the pool's own, which applies in observe mode.
    pub(crate) fn pooler_timeout(rule: &'static str, message: &str) -> Self {
        Self::postgres("08P01", message).by(rule, Outcome::Timeout)
    }

    pub(crate) fn misencoded(encoding: Encoding) -> Self {
        let message = format!("invalid byte sequence for encoding \"{}\"", encoding.name());
        Self::postgres("22021", message)
    }

    pub fn client_left() -> Self {
        Self::postgres("08006", "pgleash: the client left before the statement ended")
    }

    pub fn over_cap(cap: Cap) -> Self {
        let spent = |what| {
            let message = format!(
                "the result was stopped, since this agent's budget of {what} has run out (budget)"
            );
            Self::refusal("53400", "budget", message)
                .midway()
                .hint("Ask for less, or wait until earlier use has left the budget's window.")
        };
        let (rule, message, hint) = match cap {
            Cap::RowBudget => return spent("rows"),
            Cap::ByteBudget => return spent("bytes"),
            Cap::Rows(rows) => (
                "max_rows",
                format!("the result has more than {rows} rows (max_rows)"),
                "Filter or aggregate, or read it in pages with ORDER BY, a WHERE on the last key seen, and LIMIT.",
            ),
            Cap::Bytes(bytes) => (
                "max_bytes",
                format!("the result is larger than {bytes} bytes (max_bytes)"),
                "Select fewer rows or columns, or shorten long values with left().",
            ),
        };
        Self::refusal("54000", rule, message).by(rule, Outcome::Limit).hint(hint)
    }

    pub(crate) fn cancelled() -> Self {
        Self::postgres("57014", "canceling statement due to user request")
            .by("cancel", Outcome::Error)
    }

    pub(crate) fn shutting_down() -> Self {
        Self::postgres("57P01", "pgleash: server shutting down").hint("Connect again.")
    }

    pub(crate) fn mode_changed() -> Self {
        let message = "pgleash: this agent's policy has changed between observe and enforce";
        Self::postgres("57P01", message).hint("Connect again.")
    }

    /// `rule` is the setting that bounds the wait.
    pub(crate) fn no_backend(rule: &'static str, waited: Duration) -> Self {
        let waited = humantime::format_duration(waited);
        Self::refusal(
            "53300",
            rule,
            format!("no database connection came free in {waited} ({rule})"),
        )
        .hint("Try again shortly, and keep transactions and WITH HOLD cursors short.")
    }

    /// An error of the admin console, which scripts know by PgBouncer's SQLSTATE and words.
    pub fn console(message: impl Into<String>) -> Self {
        Self::postgres("08P01", message)
    }

    pub(crate) fn unrecorded() -> Self {
        Self::refusal(
            "42501",
            "audit",
            "the audit log cannot be written, and nothing is answered without a record",
        )
        .hint("Try again later. The operator finds the cause in the proxy's log.")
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

impl From<UpstreamError> for Failure {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::Pressure(pressure) => Self::under_pressure(pressure),
            _ => Self::postgres(error.code(), error.for_client()),
        }
    }
}
