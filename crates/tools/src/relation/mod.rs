//! The tables that an agent may read: those that the gate admits and its role has a grant on.
//!
//! Grants, comments and statistics are not in the gate's snapshot, so they are asked for when needed.

mod exact;
mod layout;
mod recent;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;

use pgleash_engine::Reader;
use pgleash_policy::Name;
use pgleash_query::{Table, most_alike};
use serde::de::DeserializeOwned;

use crate::ToolError;
pub(crate) use exact::{Standing, standings};
pub(crate) use layout::{Column, ForeignKey, Index, Layout};
pub(crate) use recent::RecentTables;
pub(crate) use survey::{Entry, Survey};

/// Of the tables that a hint names.
const SHOWN: usize = 5;

/// What a name given by an agent stands for.
pub(crate) enum Found {
    Readable(Entry),
    /// With the rule that keeps the agent from it.
    Withheld(&'static str),
    Missing,
}

/// The table that a structured query reads from.
pub(crate) async fn find(reader: &Reader, name: &str) -> Result<Arc<Table>, ToolError> {
    let entry = match resolve(reader, name).await? {
        Found::Readable(entry) => entry,
        Found::Missing => return Err(no_such_table(name, suggest(reader, name).await)),
        // The gate's own words may name the tables under a view.
        Found::Withheld(rule) => {
            let message = format!("this agent may not read \"{name}\" ({rule})");
            return Err(ToolError::new("42501", rule, message)
                .with_hint("describe_tables lists the tables that it may read."));
        }
    };
    let layout = Layout::of(reader, std::slice::from_ref(&entry)).await?.pop().unwrap_or_default();
    let catalog = reader.catalog().await?;
    let path = reader.search_path(&catalog);
    Ok(Arc::new(layout.into_table(entry, |schema| catalog.place_on_path(&path, schema).is_some())))
}

/// A name without a schema is the first readable table on the search path, or else the only one off it.
pub(crate) async fn resolve(reader: &Reader, text: &str) -> Result<Found, ToolError> {
    let readings = readings(text);
    let names = readings.iter().map(|reading| reading.name.clone()).collect();
    let mut judged = Survey::Named(names).judged(reader).await?;
    let catalog = reader.catalog().await?;
    let path = reader.search_path(&catalog);
    let place = |entry: &Entry| catalog.place_on_path(&path, &entry.schema).unwrap_or(usize::MAX);
    judged.sort_by_cached_key(|(entry, _)| place(entry));
    let mut found = Found::Missing;
    for reading in readings {
        let mut readable = Vec::new();
        for (entry, verdict) in
            judged.extract_if(.., |(it, _)| reading.matches(&it.schema, &it.name))
        {
            match verdict {
                Ok(()) => readable.push(entry),
                Err(rule) => found = Found::Withheld(rule),
            }
        }
        if readable.len() > 1 && place(&readable[0]) == usize::MAX {
            let names: Vec<_> = readable.iter().take(10).map(|it| &*it.sql_name).collect();
            let message = format!("several schemas have a table \"{text}\"");
            return Err(ToolError::new("42P09", "arguments", message)
                .with_hint(format!("Name its schema too: {}.", names.join(", "))));
        }
        if let Some(entry) = readable.into_iter().next() {
            return Ok(Found::Readable(entry));
        }
    }
    Ok(found)
}

/// A name may be written as in SQL, or just as the catalog spells it. The likelier reading is first.
pub(crate) fn readings(text: &str) -> Vec<Name> {
    let whole = Name { schema: None, name: text.to_owned() };
    let split = text.split_once('.');
    let split = split.map(|(schema, name)| Name { schema: Some(schema.into()), name: name.into() });
    let mut readings: Vec<_> = split.into_iter().chain([whole]).collect();
    if let Ok(parsed) = text.parse() {
        readings.insert(if text.contains('"') { 0 } else { readings.len() }, parsed);
    }
    readings
}

pub(crate) fn no_such_table(name: &str, hint: String) -> ToolError {
    let message = format!("there is no table \"{name}\" that this agent may read");
    ToolError::new("42P01", "unknown_name", message).with_hint(hint)
}

/// A hint for a table's name that was not found.
pub(crate) async fn suggest(reader: &Reader, name: &str) -> String {
    hint_among(name, &candidates(reader, name).await.unwrap_or_default())
}

pub(crate) fn hint_among(name: &str, entries: &[Entry]) -> String {
    format!("{}describe_tables lists and searches the tables.", nearest_tables(name, entries))
}

/// Readable tables, among which are those most like `name`.
async fn candidates(reader: &Reader, name: &str) -> Result<Vec<Entry>, ToolError> {
    /// Asking for the grants on every table of a large database takes Postgres half a second.
    const SHORTLIST: usize = 200;
    let (own, catalog, bare) = (reader.clone(), reader.catalog().await?, bare(name).to_owned());
    let shortlist = off_thread(move || {
        let schemas = own.policy().schemas.as_ref();
        let tables = catalog.table_names();
        let tables = tables.filter(|it| schemas.is_none_or(|all| all.iter().any(|s| s == it.0)));
        let names: BTreeSet<_> = tables.map(|(_, name)| name).collect();
        let alike = most_alike(&bare, names.into_iter(), SHORTLIST);
        alike.into_iter().map(str::to_owned).collect::<Vec<_>>()
    });
    let shortlist = shortlist.await?;
    if shortlist.len() == SHORTLIST {
        let entries = Survey::Named(shortlist).readable(reader).await?;
        if entries.len() >= SHOWN {
            return Ok(entries);
        }
    }
    Survey::Tables.readable(reader).await
}

fn bare(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name).trim_matches('"')
}

/// A sentence, or nothing if there are no tables.
pub(crate) fn nearest_tables(name: &str, entries: &[Entry]) -> String {
    let near = most_alike(bare(name), entries.iter().map(|entry| &*entry.name), SHOWN);
    let spelled = |near| entries.iter().filter(move |it| it.name == near).map(|it| &*it.sql_name);
    let names: Vec<_> = near.into_iter().flat_map(spelled).take(SHOWN).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("The nearest are: {}. ", names.join(", "))
    }
}

/// Asks the catalogs, and hands the answer to `digest` off the I/O threads, as it may be long.
async fn inquire<T: DeserializeOwned, U: Send + 'static>(
    reader: &Reader,
    sql: &'static str,
    argument: &serde_json::Value,
    digest: impl FnOnce(T) -> U + Send + 'static,
) -> Result<U, ToolError> {
    let json = reader.inquire(sql, &argument.to_string()).await?;
    let digested = off_thread(move || serde_json::from_str(&json).map(digest)).await?;
    let unreadable = |error| format!("the catalog's answer cannot be read: {error}");
    digested.map_err(|error| ToolError::new("XX000", "catalog", unreadable(error)))
}

/// For work that grows with the number of tables.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ToolError> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| ToolError::new("XX000", "catalog", "the tables could not be listed"))
}
