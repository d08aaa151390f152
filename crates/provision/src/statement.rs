//! SQL that is to be run, shown or suggested.

use std::time::Duration;

use pgleash_policy::{Policy, SecretString};
use postgres_protocol::escape::escape_literal;
use postgres_protocol::password::scram_sha_256;
use serde::Serialize;

/// How long after the proxy's own limit a role's backstop sets in.
const BACKSTOP_MARGIN: Duration = Duration::from_secs(15);

/// Prints without its password.
pub(crate) struct Statement {
    text: String,
    /// Its SCRAM verifier ends the statement.
    password: Option<SecretString>,
}

/// Statements that belong together.
#[derive(Serialize)]
pub struct Step {
    /// Starts with `+`, `-` or `~`, for what is added, removed or changed.
    pub title: String,
    #[serde(rename = "sql")]
    pub(crate) statements: Vec<Statement>,
    /// It is undone before the transaction ends.
    #[serde(skip)]
    pub is_scaffolding: bool,
}

/// What is left for the operator to decide.
#[derive(Debug, Serialize)]
pub struct Note {
    pub message: String,
    /// SQL that settles it.
    pub fix: Option<String>,
}

impl Statement {
    /// `role` is quoted.
    pub fn password(role: &str, password: &SecretString) -> Self {
        Self { text: format!("ALTER ROLE {role} PASSWORD"), password: Some(password.clone()) }
    }

    pub fn sql(&self) -> String {
        let verifier = self.password.as_ref().map(|it| scram_sha_256(it.expose().as_bytes()));
        self.ending_in(verifier.as_deref())
    }

    pub fn shown(&self) -> String {
        self.ending_in(self.password.as_ref().map(|_| "<SCRAM verifier>"))
    }

    fn ending_in(&self, literal: Option<&str>) -> String {
        match literal {
            Some(literal) => format!("{} {}", self.text, escape_literal(literal)),
            None => self.text.clone(),
        }
    }
}

impl From<String> for Statement {
    fn from(text: String) -> Self {
        Self { text, password: None }
    }
}

impl Serialize for Statement {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.shown())
    }
}

impl Step {
    /// `None` if there is nothing to do.
    pub(crate) fn new<S: Into<Statement>>(title: String, statements: Vec<S>) -> Option<Self> {
        (!statements.is_empty()).then(|| Self {
            title,
            is_scaffolding: false,
            statements: statements.into_iter().map(Into::into).collect(),
        })
    }

    /// With verifiers masked.
    pub fn sql(&self) -> impl Iterator<Item = String> {
        self.statements.iter().map(Statement::shown)
    }
}

/// The timeouts of a role that serves `policies`, as names and values.
pub(crate) fn backstops<P: AsRef<Policy>>(policies: &[P]) -> Vec<(&'static str, String)> {
    let backstop = |setting, limit: fn(&Policy) -> Duration| {
        let longest = policies.iter().map(|policy| limit(policy.as_ref())).max()?;
        Some((setting, format!("{}s", (longest + BACKSTOP_MARGIN).as_secs())))
    };
    let statement = backstop("statement_timeout", |policy| policy.timeout);
    let idle = backstop("idle_in_transaction_session_timeout", |policy| {
        policy.transaction_timeout.max(policy.idle_in_transaction)
    });
    statement.into_iter().chain(idle).collect()
}
