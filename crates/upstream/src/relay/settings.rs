//! The settings that a client's statements run under, where they differ from the server's own.

use std::collections::BTreeMap;

/// Each statement holds its client's against its backend's, so what that takes is kept at hand.
#[derive(Clone, Debug, Default, Eq)]
pub struct Settings {
    all: BTreeMap<String, String>,
    /// Each name and value with its length. The first `parsing` bytes are what parsing depends on.
    packed: Box<[u8]>,
    parsing: usize,
    search_path: Option<Box<str>>,
    has_transient: bool,
}

impl Settings {
    fn new(all: BTreeMap<String, String>) -> Self {
        let mut packed = Vec::new();
        let mut pack = |is_wanted| {
            let wanted = all.iter().filter(|(name, _)| bears_on_parsing(name) == is_wanted);
            for text in wanted.flat_map(|(name, value)| [name, value]) {
                packed.extend_from_slice(&(text.len() as u32).to_ne_bytes());
                packed.extend_from_slice(text.as_bytes());
            }
            packed.len()
        };
        let parsing = pack(true);
        pack(false);
        let search_path = all.get("search_path").map(|path| path.as_str().into());
        let has_transient = all.keys().any(|name| is_transient(name));
        Self { all, packed: packed.into(), parsing, search_path, has_transient }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all.get(name).map(String::as_str)
    }

    pub fn search_path(&self) -> Option<&str> {
        self.search_path.as_deref()
    }

    /// A copy in which `name` has `value`, or the server's own.
    pub fn with(&self, name: &str, value: Option<&str>) -> Self {
        let mut settings = self.all.clone();
        match value {
            Some(value) => settings.insert(name.to_owned(), value.to_owned()),
            None => settings.remove(name),
        };
        Self::new(settings)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// What must be set, or reset, to get from `self` to `target`.
    pub fn changes_to<'a>(
        &'a self,
        target: &'a Self,
    ) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        let set = target.iter().filter(|(name, value)| self.get(name) != Some(value));
        let reset = self.iter().filter(|(name, _)| target.get(name).is_none());
        set.map(|(name, value)| (name, Some(value))).chain(reset.map(|(name, _)| (name, None)))
    }

    /// One text has the same characters and names under both.
    pub fn reads_alike(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || ["search_path", "client_encoding"]
                .iter()
                .all(|name| self.get(name) == other.get(name))
    }

    pub fn parses_alike(&self, other: &Self) -> bool {
        self.parse_key() == other.parse_key()
    }

    pub(super) fn parse_key(&self) -> &[u8] {
        &self.packed[..self.parsing]
    }

    pub(super) fn has_transient(&self) -> bool {
        self.has_transient
    }

    pub(super) fn parse_relevant(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(name, _)| bears_on_parsing(name))
    }
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.packed == other.packed
    }
}

impl FromIterator<(String, String)> for Settings {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self::new(pairs.into_iter().collect())
    }
}

/// Postgres reads literals and resolves names when it parses, so a prepared statement is only good
/// under the settings that it was made with.
fn bears_on_parsing(name: &str) -> bool {
    name != "application_name" && !is_transient(name)
}

/// Left on a backend, one client's short timeout would fail the next client's set-up.
pub(super) fn is_transient(name: &str) -> bool {
    matches!(name, "statement_timeout" | "lock_timeout")
}
