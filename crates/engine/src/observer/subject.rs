//! What the record needs to know of a statement or a portal.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use pgleash_gate::{MAX_SQL_BYTES, Refusal, redact};

use super::opinion::Opinion;
use crate::frontend::message::Bind;
use crate::frontend::parameters;
use crate::{Encoding, Failure};

/// Of a longer parameter the record has the start.
const MAX_PARAMETER_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Statement {
    /// Of a text that is too large for the gate, just enough to be so.
    pub text: Arc<str>,
    pub declared_types: Vec<u32>,
    pub described_types: OnceLock<Vec<u32>>,
    /// Why an enforcing policy would not have taken it to the gate.
    pub obstacle: Option<Failure>,
    pub may_deallocate: bool,
    pub may_set_search_path: bool,
    /// It names a password, which may then be among its parameters.
    pub may_take_password: bool,
    pub opinion: Mutex<Option<Arc<Opinion>>>,
    masked: OnceLock<Option<String>>,
}

pub(super) struct Subject {
    pub statement: Arc<Statement>,
    pub parameters: Vec<Option<String>>,
    /// The rows and bytes of earlier executions.
    pub delivered: Mutex<(u64, u64)>,
}

impl Statement {
    pub fn read(bytes: &[u8], types: Vec<u32>, encoding: &Result<Encoding, Failure>) -> Self {
        let decoded = encoding.as_ref().ok().and_then(|encoding| encoding.decode(bytes));
        let obstacle = match (encoding, &decoded) {
            (Err(failure), _) => Some(failure.clone()),
            (Ok(encoding), None) => Some(Failure::misencoded(*encoding)),
            _ => (bytes.len() > MAX_SQL_BYTES).then(|| Refusal::too_large(bytes.len()).into()),
        };
        let text = decoded.unwrap_or_else(|| String::from_utf8_lossy(bytes));
        let text = text[..text.ceil_char_boundary(MAX_SQL_BYTES + 1)].into();
        let mut statement = Self { text, declared_types: types, obstacle, ..Self::default() };
        statement.skim();
        statement
    }

    /// For what the client made in SQL and runs through the protocol: `verb` and its name.
    pub fn by_name(verb: &str, name: &[u8]) -> Self {
        let name = pgleash_policy::spelling::identifier(&String::from_utf8_lossy(name));
        Self { text: format!("{verb} {name}").into(), ..Self::default() }
    }

    pub fn obstructed(obstacle: Option<Failure>) -> Self {
        Self { obstacle, ..Self::default() }
    }

    /// The text without its secrets, if it has any.
    pub fn masked(&self) -> Option<&str> {
        let mask = || match redact(&self.text) {
            Cow::Borrowed(_) => None,
            Cow::Owned(masked) => Some(masked),
        };
        self.masked.get_or_init(mask).as_deref()
    }

    /// Looks at words alone, since it must work without the gate. A false alarm costs a round trip.
    fn skim(&mut self) {
        let words =
            self.text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
        for word in words.filter(|word| word.len() >= "reset".len()) {
            let is = |known: &str| word.eq_ignore_ascii_case(known.as_bytes());
            self.may_take_password |= word.windows(5).any(|it| it.eq_ignore_ascii_case(b"passw"));
            self.may_deallocate |= is("deallocate") || is("discard");
            self.may_set_search_path |=
                is("search_path") || is("schema") || is("reset") || is("discard");
        }
    }
}

impl Subject {
    pub fn of(statement: Statement) -> Arc<Self> {
        Self::with(Arc::new(statement), Vec::new())
    }

    pub fn bound(statement: Arc<Statement>, bind: &Bind, encoding: Encoding) -> Arc<Self> {
        let types = statement.described_types.get().unwrap_or(&statement.declared_types);
        let mut parameters = parameters::render(&statement.text, bind, types, encoding);
        for value in parameters.iter_mut().flatten().filter(|it| it.len() > MAX_PARAMETER_BYTES) {
            let start = &value[..value.floor_char_boundary(MAX_PARAMETER_BYTES)];
            *value = format!("{start}... (cut by pgleash)");
        }
        Self::with(statement, parameters)
    }

    pub fn with(statement: Arc<Statement>, parameters: Vec<Option<String>>) -> Arc<Self> {
        Arc::new(Self { statement, parameters, delivered: Mutex::default() })
    }
}
