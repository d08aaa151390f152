//! Adds the real names to an error about a wrong one. It names only what the agent may read.

use std::collections::BTreeSet;

use pgleash_engine::Reader;
use pgleash_query::{Table, nearest};

use crate::lexeme::spelled;
use crate::relation::{self, Entry, Layout, Survey};
use crate::{ToolError, habits};

/// Of a statement, only so much is searched for the names of tables.
const MAX_SQL_BYTES: usize = 16 << 10;
const MAX_TABLES: usize = 16;
const MAX_LISTED: usize = 40;

const UNKNOWN_TABLE: &str = "42P01";
const UNKNOWN_COLUMN: &str = "42703";
const AMBIGUOUS_COLUMN: &str = "42702";
const NOT_GRANTED: &str = "42501";
const BAD_VALUE: &str = "22P02";

type Tables = Vec<(Entry, Layout)>;

/// For an error in the agent's own `sql`.
pub(crate) async fn of_sql(reader: &Reader, error: ToolError, sql: &str) -> ToolError {
    let at = error
        .place
        .as_ref()
        .and_then(|at| sql.char_indices().nth(at.position.checked_sub(1)? as usize));
    let culprit = at.and_then(|(at, _)| last_part(&sql[at..])).unwrap_or_default();
    let mentioned = async || mentioned(reader, sql).await;
    let short = if sql.len() <= MAX_SQL_BYTES { sql } else { "" };
    if let Some(hint) = habits::hint(short, &error.code) {
        return error.with_hint(hint);
    }
    let hint = match (&*error.code, error.rule) {
        // The gate's own hint does not know the grants.
        (UNKNOWN_TABLE, Some(_)) => Some(relation::suggest(reader, &culprit).await),
        (UNKNOWN_COLUMN, _) => {
            let quotes = at.and_then(|(at, _)| habits::text_in_double_quotes(short, at));
            let own = error.hint.as_deref().filter(|_| quotes.is_none());
            let columns = for_column(&culprit, own, &mentioned().await);
            Some(quotes.into_iter().chain([columns]).collect::<Vec<_>>().join(" "))
        }
        (AMBIGUOUS_COLUMN, None) => for_ambiguity(&culprit, &mentioned().await),
        (NOT_GRANTED, None) => Some(for_grants(&mentioned().await)),
        (BAD_VALUE, None) => return of_value(reader, error, sql).await,
        _ => None,
    };
    hint.into_iter().fold(error, ToolError::with_hint)
}

/// For a value that an enum in one of the tables of `sql` does not have.
pub(crate) async fn of_value(reader: &Reader, error: ToolError, sql: &str) -> ToolError {
    if &*error.code != BAD_VALUE {
        return error;
    }
    let tables = mentioned(reader, sql).await;
    let columns = tables.iter().flat_map(|(_, layout)| &layout.columns);
    with_values(error, columns.map(|it| (&it.name, &it.type_name, &it.values)))
}

/// The same for a structured query.
pub(crate) fn of_tables<'a>(
    error: ToolError,
    tables: impl Iterator<Item = &'a Table>,
) -> ToolError {
    let columns = tables.flat_map(|table| &table.columns);
    with_values(error, columns.map(|it| (&it.name, &it.type_name, &it.values)))
}

async fn mentioned(reader: &Reader, sql: &str) -> Tables {
    let names: BTreeSet<_> = identifiers(&sql[..sql.floor_char_boundary(MAX_SQL_BYTES)]).collect();
    tables(reader, names.into_iter().collect()).await.unwrap_or_default()
}

async fn tables(reader: &Reader, names: Vec<String>) -> Result<Tables, ToolError> {
    let mut entries = Survey::Named(names).readable(reader).await?;
    entries.truncate(MAX_TABLES);
    let layouts = Layout::of(reader, &entries).await?;
    Ok(entries.into_iter().zip(layouts).collect())
}

/// Postgres's own hint knows the columns of subqueries too, but not the grants.
fn for_column(name: &str, own: Option<&str>, tables: &Tables) -> String {
    let mut withheld = tables.iter().flat_map(|(_, layout)| &layout.withheld);
    let own = own.filter(|hint| !withheld.any(|column| hint.contains(column)));
    let of_table = |(entry, layout): &(Entry, Layout)| {
        let near = nearest(name, layout.columns.iter().map(|column| &*column.name));
        let near: Vec<_> = near.into_iter().map(spelled).collect();
        format!("The nearest columns of {} are: {}.", entry.sql_name, near.join(", "))
    };
    let sentences = own.map(respelled).into_iter().chain(tables.iter().map(of_table));
    let last = "describe_tables lists a table's columns.".to_owned();
    sentences.chain([last]).collect::<Vec<_>>().join(" ")
}

/// Postgres puts one pair of quotes around `table.column`, which as SQL is another name.
fn respelled(hint: &str) -> String {
    let piece = |(at, piece): (usize, &str)| match piece.split_once('.') {
        _ if at.is_multiple_of(2) => piece.to_owned(),
        Some((table, column)) => format!("{}.{}", spelled(table), spelled(column)),
        None => format!("\"{piece}\""),
    };
    hint.split('"').enumerate().map(piece).collect()
}

fn for_ambiguity(name: &str, tables: &Tables) -> Option<String> {
    let holders =
        tables.iter().filter(|(_, layout)| layout.columns.iter().any(|it| it.name == name));
    let holders = listed(holders.map(|(entry, _)| entry.sql_name.clone()));
    (!holders.is_empty()).then(|| format!("Put its table or alias before it. It is in: {holders}."))
}

fn for_grants(tables: &Tables) -> String {
    let partial = tables.iter().filter(|(_, layout)| !layout.withheld.is_empty());
    let sentences = partial.map(|(entry, layout)| {
        let names = listed(layout.columns.iter().map(|column| spelled(&column.name)));
        format!("Of {} only these columns may be read: {names}. ", entry.sql_name)
    });
    sentences.chain(["describe_tables lists what this agent may read.".to_owned()]).collect()
}

/// Adds the values of the enum that the error names. A column is its name, type and values.
fn with_values<'a>(
    error: ToolError,
    mut columns: impl Iterator<Item = (&'a String, &'a String, &'a Vec<String>)>,
) -> ToolError {
    match columns.find(|(_, type_name, values)| !values.is_empty() && names_type(&error, type_name))
    {
        Some((name, _, values)) if &*error.code == BAD_VALUE => {
            let values = listed(values.iter().map(|value| format!("'{value}'")));
            error.with_hint(format!("The values of {name} are: {values}."))
        }
        _ => error,
    }
}

pub(crate) fn names_type(error: &ToolError, type_name: &str) -> bool {
    // A bad value comes last, and in quotes.
    let mut words = identifiers(error.message.split(": \"").next().unwrap_or_default());
    last_part(type_name).is_some_and(|name| words.any(|word| word == name))
}

fn listed(mut items: impl Iterator<Item = String>) -> String {
    let shown: Vec<_> = items.by_ref().take(MAX_LISTED).collect();
    shown.join(", ") + if items.next().is_some() { ", …" } else { "" }
}

/// The identifier that `text` starts with, as the catalog would spell it, and what follows.
fn identifier(text: &str) -> Option<(String, &str)> {
    if let Some(quoted) = text.strip_prefix('"') {
        return quoted.split_once('"').map(|(name, rest)| (name.to_owned(), rest));
    }
    let end = text.find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$'));
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    (!word.is_empty()).then(|| (word.to_ascii_lowercase(), rest))
}

/// All that could be a name. A word of a string or comment at worst adds a table to a hint.
fn identifiers(mut text: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        loop {
            if let Some((name, rest)) = identifier(text) {
                text = rest;
                return Some(name);
            }
            text = &text[text.chars().next()?.len_utf8()..];
        }
    })
}

/// Of the dotted name that `text` starts with.
fn last_part(text: &str) -> Option<String> {
    let parts = std::iter::successors(identifier(text), |it| identifier(it.1.strip_prefix('.')?));
    parts.last().map(|(name, _)| name)
}
