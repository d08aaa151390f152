//! A line read back.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::Error};

use crate::SoFar;

/// The text in it is whatever a client sent.
#[derive(Clone, Debug, Deserialize)]
pub struct Entry {
    /// The line as stored.
    #[serde(skip)]
    pub json: String,
    #[serde(deserialize_with = "timestamp")]
    pub time: Timestamp,
    pub seq: u64,
    pub event: String,
    pub outcome: String,
    pub rule: Option<String>,
    pub agent: String,
    pub database: String,
    pub door: String,
    pub tool: Option<String>,
    pub tenant: Option<String>,
    pub credential: Option<String>,
    pub label: Option<String>,
    pub policy: Option<String>,
    pub sql: String,
    pub params: Vec<Option<String>>,
    pub rows: u64,
    pub bytes: u64,
    pub ms: f64,
    pub code: Option<String>,
    pub message: Option<String>,
    pub client: Option<String>,
    pub count: Option<u64>,
    #[serde(default)]
    pub observed: bool,
    pub would: Option<String>,
    pub reason: Option<String>,
    pub search_path: Option<String>,
    #[serde(default)]
    pub types: Vec<u32>,
    #[serde(default)]
    pub so_far: SoFar,
    pub write: Option<Proposed>,
}

/// The proposal that a line is about.
#[derive(Clone, Debug, Deserialize)]
pub struct Proposed {
    pub id: String,
    pub state: String,
}

#[derive(Clone, Debug)]
pub enum Item {
    Entry(Box<Entry>),
    Damaged(Damaged),
}

/// A line that is no record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damaged {
    pub file: String,
    /// Unknown when the file is read from its end.
    pub line: Option<u64>,
    pub offset: u64,
}

impl Entry {
    pub(crate) fn parse(line: &[u8]) -> Option<Box<Self>> {
        // A copy that went through an editor can still be read, though it no longer verifies.
        let json = str::from_utf8(line).ok()?.trim_start_matches('\u{feff}').trim_ascii_end();
        Some(Box::new(Self { json: json.to_owned(), ..serde_json::from_str(json).ok()? }))
    }
}

impl Item {
    /// Damage sorts first, so that it is told as soon as it is met.
    pub(crate) fn time(&self) -> Option<Timestamp> {
        match self {
            Self::Entry(entry) => Some(entry.time),
            Self::Damaged(_) => None,
        }
    }
}

impl fmt::Display for Damaged {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}:{line}: not an audit record", self.file),
            None => write!(
                out,
                "{}: the line at byte {} is not an audit record",
                self.file, self.offset
            ),
        }
    }
}

fn timestamp<'de, D: Deserializer<'de>>(from: D) -> Result<Timestamp, D::Error> {
    <&str>::deserialize(from)?.parse().map_err(Error::custom)
}
