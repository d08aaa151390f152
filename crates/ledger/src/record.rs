//! A record, and the JSON that it becomes.

use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    #[default]
    Statement,
    Login,
    Operator,
    /// The log's notes about itself.
    Audit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "&'static str")]
pub enum Outcome {
    #[default]
    Ok,
    Refused,
    Error,
    Timeout,
    Limit,
    Started,
}

impl From<Outcome> for &'static str {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ok => "ok",
            Outcome::Refused => "refused",
            Outcome::Error => "error",
            Outcome::Timeout => "timeout",
            Outcome::Limit => "limit",
            Outcome::Started => "started",
        }
    }
}

/// Text is written as given: the caller masks secrets.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Record<'a> {
    pub event: Event,
    pub outcome: Outcome,
    pub rule: Option<&'a str>,
    pub agent: &'a str,
    pub database: &'a str,
    pub door: &'a str,
    pub sql: &'a str,
    pub params: &'a [Option<String>],
    pub rows: u64,
    pub bytes: u64,
    #[serde(rename = "ms", serialize_with = "milliseconds")]
    pub elapsed: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<&'a str>,
    /// The user name of a credential from the state store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<&'a str>,
    /// What that credential, or an issuer's token, says the run is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<&'a str>,
    /// Of an agent that the config does not declare.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<&'a str>,
    /// SQLSTATE.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<&'a str>,
    /// Shared by a `started` line and its closing line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<u64>,
    /// The peer's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<&'a str>,
    /// It ran under an observing policy.
    #[serde(skip_serializing_if = "is_default")]
    pub observed: bool,
    /// How an enforcing policy would have ended it, by `rule` and with the message `reason`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    /// Where it is not the role's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_path: Option<&'a str>,
    /// The parameter types that the client declared; 0 leaves one to the server.
    #[serde(skip_serializing_if = "are_unspecified")]
    pub types: &'a [u32],
    #[serde(skip_serializing_if = "is_default")]
    pub so_far: SoFar,
    /// The bytes that a query has read from a lake.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scanned: Option<u64>,
    /// The proposal that it is about: its id, state, checks and effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write: Option<&'a serde_json::Value>,
}

/// What limits count beside the statement itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SoFar {
    /// Of earlier fetches from its cursor or portal.
    #[serde(skip_serializing_if = "is_default")]
    pub rows: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: u64,
    /// The age of its transaction block at its end.
    #[serde(skip_serializing_if = "is_default")]
    pub transaction_ms: u64,
    /// How long that block was idle before it.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_ms: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn are_unspecified(types: &[u32]) -> bool {
    types.iter().all(|oid| *oid == 0)
}

impl<'a> Record<'a> {
    /// A note by the log about itself.
    pub(crate) fn note(outcome: Outcome, rule: &'a str, message: &'a str) -> Self {
        Self {
            event: Event::Audit,
            outcome,
            rule: Some(rule),
            message: Some(message),
            ..Self::default()
        }
    }
}

fn milliseconds<S: serde::Serializer>(elapsed: &Duration, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(elapsed.as_micros() as f64 / 1000.0)
}

pub(crate) fn write_json(value: &impl Serialize, out: &mut Vec<u8>) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(out, Inert))
}

/// JSON lets through characters that terminals obey and that some readers split lines at.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.is_ascii() {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match c {
            '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(out, "\\u{:04x}", u32::from(c))
            }
            _ => out.write_all(c.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }
}
