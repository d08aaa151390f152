//! The failures that several parts of the engine give, each with its code, rule and words.

use std::time::Duration;

use pgleash_ledger::Outcome;
use pgleash_upstream::relay::Cap;
use pgleash_upstream::{Pressure, UpstreamError};

use super::Failure;
use crate::Encoding;

impl Failure {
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
}

impl From<UpstreamError> for Failure {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::Pressure(pressure) => Self::under_pressure(pressure),
            _ => Self::postgres(error.code(), error.for_client()),
        }
    }
}
