//! Names of tables, views and functions, read as Postgres reads identifiers.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

/// Postgres cuts longer identifiers to this many bytes.
pub const MAX_IDENTIFIER_BYTES: usize = 63;

/// A name as the catalog stores it. Without a schema it stands for that name in every schema.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("a part of the name is empty")]
    Empty,
    #[error("a double quote is not closed")]
    Unclosed,
    #[error("write `name` or `schema.name`")]
    TooManyParts,
    #[error(
        "{0:?} is not allowed: each entry is one whole name, and there are no patterns. \
         If it is part of the name, put that in double quotes, as in SQL"
    )]
    NeedsQuotes(char),
}

impl Name {
    pub fn matches(&self, schema: &str, name: &str) -> bool {
        self.name == name && self.schema.as_ref().is_none_or(|own| own == schema)
    }
}

/// A list that can be searched quickly, however long it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(Arc<[Name]>);

impl Names {
    /// Those that have this name, with any schema or none.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Name> {
        let first = self.0.partition_point(|own| own.name.as_str() < name);
        self.0[first..].iter().take_while(move |own| own.name == name)
    }
}

impl FromIterator<Name> for Names {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        let mut names = Vec::from_iter(names);
        names.sort_by(|a, b| a.name.cmp(&b.name));
        Self(names.into())
    }
}

impl Deref for Names {
    type Target = [Name];

    fn deref(&self) -> &[Name] {
        &self.0
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let (first, rest) = identifier(text)?;
        let Some(rest) = rest else {
            return Ok(Self { schema: None, name: first });
        };
        match identifier(rest)? {
            (name, None) => Ok(Self { schema: Some(first), name }),
            (_, Some(_)) => Err(NameError::TooManyParts),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write_identifier(f, schema)?;
            f.write_str(".")?;
        }
        write_identifier(f, &self.name)
    }
}

fn write_identifier(f: &mut fmt::Formatter<'_>, part: &str) -> fmt::Result {
    if part.chars().all(|c| is_bare(c) && !c.is_ascii_uppercase()) {
        f.write_str(part)
    } else {
        f.write_str(&crate::spelling::identifier(part))
    }
}

fn is_bare(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !(c.is_ascii() || c.is_whitespace())
}

/// The first identifier of `text`, and what follows its dot if there is one.
fn identifier(text: &str) -> Result<(String, Option<&str>), NameError> {
    let text = text.trim_start();
    let (mut part, rest) = match text.strip_prefix('"') {
        Some(inner) => quoted(inner)?,
        None => {
            let (bare, rest) = text.split_at(text.find(|c| !is_bare(c)).unwrap_or(text.len()));
            (bare.to_ascii_lowercase(), rest)
        }
    };
    let rest = match rest.trim_start().chars().next() {
        None => None,
        Some('.') => rest.split_once('.').map(|(_, after)| after),
        Some(other) => return Err(NameError::NeedsQuotes(rest.chars().next().unwrap_or(other))),
    };
    if part.is_empty() {
        return Err(NameError::Empty);
    }
    part.truncate(part.floor_char_boundary(MAX_IDENTIFIER_BYTES));
    Ok((part, rest))
}

fn quoted(mut text: &str) -> Result<(String, &str), NameError> {
    let mut part = String::new();
    loop {
        let (piece, rest) = text.split_once('"').ok_or(NameError::Unclosed)?;
        part.push_str(piece);
        match rest.strip_prefix('"') {
            Some(rest) => text = rest,
            None => return Ok((part, rest)),
        }
        part.push('"');
    }
}
