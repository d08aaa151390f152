//! Why a statement does not run, in words for a reader who will try again.

use std::fmt::Display;

use crate::MAX_SQL_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The SQLSTATE.
    pub code: &'static str,
    pub rule: &'static str,
    pub message: String,
    pub hint: Option<String>,
    /// In characters from 1, in the agent's whole message. Until the gate hands the refusal out,
    /// this is the parser's byte offset.
    pub position: Option<u32>,
    /// The refusal stands for as long as no relation, function or type has this name.
    pub missing: Option<Box<str>>,
}

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// The parser's byte offset of a node; negative if it has none.
pub(crate) type Location = i32;

const UNKNOWN_NAME: &str = "unknown_name";

impl Refusal {
    pub fn too_large(len: usize) -> Self {
        Self::past_limit(format_args!(
            "the statement has {len} bytes; the limit is {MAX_SQL_BYTES}"
        ))
        .hint("Send long lists of values as one array parameter: WHERE id = ANY($1).")
    }

    /// Whether a newer catalog snapshot could give another verdict.
    pub fn wants_fresh_catalog(&self) -> bool {
        self.rule == UNKNOWN_NAME
    }

    pub fn new(code: &'static str, rule: &'static str, message: String) -> Self {
        Self { code, rule, message, hint: None, position: None, missing: None }
    }

    pub(crate) fn forbidden(rule: &'static str, message: impl Display) -> Self {
        Self::new("42501", rule, format!("pgleash: {message}"))
    }

    pub(crate) fn write(message: impl Display) -> Self {
        Self::new("25006", "read_only", format!("pgleash: {message}"))
            .hint("This connection is read-only. Use SELECT, VALUES, TABLE, EXPLAIN or SHOW.")
    }

    pub(crate) fn past_limit(message: impl Display) -> Self {
        Self::new("54000", "statement_size", format!("pgleash: {message}"))
    }

    pub(crate) fn invalid_value(name: &str, value: &str) -> Self {
        Self::new(
            "22023",
            "setting",
            format!("invalid value for parameter \"{name}\": \"{value}\""),
        )
    }

    pub(crate) fn syntax(message: String) -> Self {
        Self::new("42601", "syntax", message)
    }

    /// The error that Postgres gives for a name that it cannot find, in its words.
    pub(crate) fn unknown(code: &'static str, message: impl Display) -> Self {
        Self::new(code, UNKNOWN_NAME, message.to_string())
    }

    pub(crate) fn unsupported() -> Self {
        Self::forbidden("unsupported", "this construct is not known to be safe in a read")
            .hint("Write the query without it.")
    }

    pub(crate) fn for_lack_of(self, name: &str) -> Self {
        Self { missing: Some(name.into()), ..self }
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Points here, unless it already points somewhere more exact.
    pub(crate) fn at(self, location: Location) -> Self {
        Self { position: self.position.or(location.try_into().ok()), ..self }
    }
}
