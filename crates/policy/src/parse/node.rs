//! A place in the TOML document that knows its line and key, so that every error can name them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{ConfigError, suggestion};

pub(super) type Result<T> = std::result::Result<T, ConfigError>;

/// Says what is wrong with a DSN, without quoting it.
pub type DsnCheck<'a> = &'a dyn Fn(&str) -> std::result::Result<(), String>;

pub(super) struct Source<'a> {
    pub file: &'a Path,
    pub check_dsn: DsnCheck<'a>,
    pub warnings: RefCell<Vec<String>>,
    line_ends: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(text: &str, file: &'a Path, check_dsn: DsnCheck<'a>) -> Self {
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Self { file, check_dsn, warnings: RefCell::default(), line_ends }
    }

    pub fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    pub fn error(&self, offset: usize, key: &str, message: String) -> ConfigError {
        let line = self.line(offset);
        ConfigError { file: self.file.to_owned(), line, key: key.to_owned(), message }
    }
}

pub(super) struct Node<'a> {
    pub source: &'a Source<'a>,
    pub value: &'a DeValue<'a>,
    key: String,
    offset: usize,
}

impl<'a> Node<'a> {
    pub fn root(source: &'a Source<'a>, value: &'a DeValue<'a>) -> Self {
        Self { source, value, key: String::new(), offset: 0 }
    }

    pub fn error(&self, message: impl Into<String>) -> ConfigError {
        self.source.error(self.offset, &self.key, message.into())
    }

    pub fn warn(&self, message: &str) {
        self.source.warnings.borrow_mut().push(self.error(message).to_string());
    }

    pub fn expected(&self, what: &str) -> ConfigError {
        self.error(format!("expected {what}, found {}", self.value.type_str()))
    }

    /// This node as a table with no keys but `known`.
    pub fn table(&self, known: &[&str]) -> Result<Table<'_, 'a>> {
        let entries = self.entries()?;
        match entries.iter().find(|(key, _)| !known.contains(key)) {
            Some((key, node)) if key.starts_with("state_") && super::ROOT_KEYS.contains(key) => {
                Err(node.error("this key belongs at the top, above the first [section]"))
            }
            Some((key, node)) => {
                Err(node.error(format!("unknown key; {}", suggestion(key, known))))
            }
            None => Ok(Table { node: self, entries: entries.into_iter().collect() }),
        }
    }

    /// This node as a table whose keys the operator chooses, in the file's order.
    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>> {
        let table: &DeTable = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        let mut entries: Vec<_> = table
            .iter()
            .map(|(key, value)| {
                (&**key.get_ref(), self.child(self.path_to(key.get_ref()), key.span().start, value))
            })
            .collect();
        entries.sort_by_key(|(_, node)| node.offset);
        Ok(entries)
    }

    pub fn list<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list in [brackets]"))?;
        items
            .iter()
            .map(|item| read(&self.child(self.key.clone(), item.span().start, item)))
            .collect()
    }

    /// The last key whose value starts at or before `offset`, and where that key starts.
    pub fn value_before(&self, offset: usize) -> Option<(usize, String)> {
        let entries =
            self.value.as_table()?.iter().filter(|(_, value)| value.span().start <= offset);
        let found = entries.map(|(key, value)| {
            let child = self.child(self.path_to(key.get_ref()), key.span().start, value);
            child.value_before(offset).unwrap_or((child.offset, child.key))
        });
        found.max()
    }

    fn child(&self, key: String, offset: usize, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source: self.source, value: value.get_ref(), key, offset }
    }

    fn path_to(&self, key: &str) -> String {
        let bare =
            !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let dot = if self.key.is_empty() { "" } else { "." };
        if bare { format!("{}{dot}{key}", self.key) } else { format!("{}{dot}{key:?}", self.key) }
    }
}

pub(super) struct Table<'n, 'a> {
    node: &'n Node<'a>,
    entries: BTreeMap<&'a str, Node<'a>>,
}

impl<'a> Table<'_, 'a> {
    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.entries.get(key)
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Node<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn or<T>(
        &self,
        key: &str,
        default: T,
        read: impl FnOnce(&Node<'a>) -> Result<T>,
    ) -> Result<T> {
        self.get(key).map_or(Ok(default), read)
    }

    pub fn required<T>(&self, key: &str, read: impl FnOnce(&Node<'a>) -> Result<T>) -> Result<T> {
        self.optional(key, read)?.ok_or_else(|| self.missing(key, "this key is required"))
    }

    pub fn missing(&self, key: &str, message: &str) -> ConfigError {
        self.node.source.error(self.node.offset, &self.node.path_to(key), message.to_owned())
    }
}
