//! `describe_tables`: as much as fits a model's context, and how to ask for the rest.

mod search;
mod shape;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::call::Call;
use crate::metrics::Descriptions;
use crate::relation::{Entry, Found, Survey, off_thread};
use crate::{Definition, ToolError};
use search::Search;
use shape::{Brief, Full};

/// About 3,000 tokens for a list, and five times that for one table.
const LIST_BYTES: u64 = 12_000;
const TABLE_BYTES: u64 = 60_000;
/// More tables than this cannot fit in full.
const MAX_IN_FULL: usize = 40;
const MAX_SCHEMAS: usize = 50;

type Model = BTreeMap<(String, String), Descriptions>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments<'a> {
    #[serde(borrow)]
    table: Option<&'a str>,
    search: Option<&'a str>,
}

#[derive(Serialize)]
struct Listing<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    tables: &'a [T],
    /// Of all that were found, shown or not.
    table_count: usize,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    schemas: BTreeMap<&'a str, usize>,
    truncated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

pub(crate) fn definition() -> Definition {
    let description = "List the tables and views that you may read, with their columns, types, keys, relationships, \
        indexes, enum values, comments and row estimates. Start here. A long list has names only: narrow it.";
    let properties = json!({
        "table": {"type": "string", "description": "One table in full, as name or schema.name."},
        "search": {"type": "string", "description": "Words to find in the names and comments of tables and columns."},
    });
    Definition::new("describe_tables", description, properties, &[])
}

pub(crate) async fn describe_tables(call: &Call<'_>) -> Result<String, ToolError> {
    let Arguments { table, search } = call.arguments()?;
    let search = Search::new(search.unwrap_or_default())?;
    let model = call.toolbox.metrics.descriptions(call).await;
    match table.filter(|name| !name.trim().is_empty()) {
        Some(name) => one_table(call, name, &search, &model).await,
        None => list(call, search, model).await,
    }
}

async fn one_table(
    call: &Call<'_>,
    name: &str,
    search: &Search,
    model: &Model,
) -> Result<String, ToolError> {
    let entry = match call.source.resolve(name).await? {
        Found::Readable(entry) => entry,
        Found::Withheld(rule) => return Err(call.no_such_table(name, Some(rule)).await),
        Found::Missing => return Err(call.no_such_table(name, None).await),
    };
    let layouts = call.source.layouts(std::slice::from_ref(&entry)).await?;
    let layout = layouts.into_iter().next().unwrap_or_default();
    let mut table = Full::new(&entry, &layout, meaning(model, &entry));
    let narrowed = table.narrow(search);
    table.fit(budget(call, TABLE_BYTES));
    let mut listing = Listing::in_full(std::slice::from_ref(&table));
    listing.notes.extend(narrowed);
    Ok(listing.to_json())
}

async fn list(call: &Call<'_>, search: Search, model: Model) -> Result<String, ToolError> {
    let (search, model) = (Arc::new(search), Arc::new(model));
    // Most of a survey's cost is in the columns, which a long list does not show.
    let survey = if search.is_empty() { Survey::Tables } else { Survey::TablesAndColumns };
    let (mut found, nothing) = find(call, survey, &search, &model).await?;
    let description = call.toolbox.engine.config().description(&call.visitor.database);
    let description = description.as_deref().filter(|_| search.is_empty());
    let budget = budget(call, LIST_BYTES);

    if found.len() <= MAX_IN_FULL {
        let layouts = call.source.layouts(&found).await?;
        let full = |(entry, layout)| Full::new(entry, layout, meaning(&model, entry));
        let tables: Vec<_> = found.iter().zip(&layouts).map(full).collect();
        if fitting(&tables, budget) == tables.len() {
            let mut listing = Listing { description, ..Listing::in_full(&tables) };
            listing.notes.extend(nothing);
            return Ok(listing.to_json());
        }
    }
    let names_fit = found.iter().map(|it| it.sql_name.len() + 10).sum::<usize>() <= budget;
    if search.is_empty() && names_fit {
        (found, _) = find(call, Survey::TablesAndColumns, &search, &model).await?;
    }
    // No entry is shorter than its keys.
    let candidates = || found.iter().take(budget / 10);
    let brief = |entry| Brief::new(entry, meaning(&model, entry), &search);
    let mut tables: Vec<_> = candidates().map(|it| brief(it).with_all_columns(it)).collect();
    if fitting(&tables, budget) < found.len() {
        tables = candidates().map(brief).collect();
        tables.truncate(fitting(&tables, budget));
    }
    let mut listing = Listing { description, ..Listing::of(&tables, found.len()) };
    listing.notes.push("For types, keys and indexes, call this with `table`.".to_owned());
    if listing.truncated {
        listing.count_schemas(&found);
        let (shown, count) = (tables.len(), found.len());
        listing.notes.push(match search.is_empty() {
            true => format!("Only {shown} of {count} tables are shown, the largest first. Find others with `search`."),
            false => format!("Only the best {shown} of {count} matches are shown. Use rarer words in `search`."),
        });
    }
    Ok(listing.to_json())
}

/// The best first, and what to say if there are none.
async fn find(
    call: &Call<'_>,
    survey: Survey,
    search: &Arc<Search>,
    model: &Arc<Model>,
) -> Result<(Vec<Entry>, Option<String>), ToolError> {
    let (all, search, model) = (call.source.readable(survey).await?, search.clone(), model.clone());
    off_thread(move || {
        let (found, others) = search.rank(without_partitions(all), &model);
        let nothing = found.is_empty().then(|| search.nothing_among(&others));
        (found, nothing)
    })
    .await
}

impl<'a, T: Serialize> Listing<'a, T> {
    fn of(tables: &'a [T], table_count: usize) -> Self {
        let (truncated, schemas) = (tables.len() < table_count, BTreeMap::new());
        Self { description: None, tables, table_count, schemas, truncated, notes: Vec::new() }
    }

    fn count_schemas(&mut self, entries: &'a [Entry]) {
        entries.iter().for_each(|entry| *self.schemas.entry(&entry.schema).or_default() += 1);
        if self.schemas.len() > MAX_SCHEMAS {
            self.schemas.clear();
        }
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl<'a> Listing<'a, Full<'a>> {
    fn in_full(tables: &'a [Full<'a>]) -> Self {
        let notes: Vec<_> = tables.iter().flat_map(|table| table.cuts.clone()).collect();
        Self { truncated: !notes.is_empty(), notes, ..Self::of(tables, tables.len()) }
    }
}

/// A partition is read through its table, if that can be read.
fn without_partitions(mut entries: Vec<Entry>) -> Vec<Entry> {
    let readable: HashSet<_> = entries.iter().map(|entry| entry.oid).collect();
    entries.retain(|entry| entry.partition_of.is_none_or(|parent| !readable.contains(&parent)));
    entries
}

fn meaning<'a>(model: &'a Model, entry: &Entry) -> Option<&'a Descriptions> {
    model
        .get(&(entry.schema.clone(), entry.name.clone()))
        .or_else(|| model.get(entry.stands_for.as_ref()?))
}

fn budget(call: &Call<'_>, bytes: u64) -> usize {
    bytes.min(call.policy.mcp.max_bytes.as_u64()) as usize
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// How many of the first `items` have at most so many `bytes` of JSON.
fn fitting(items: &[impl Serialize], mut bytes: usize) -> usize {
    let fits =
        |item: &&_| bytes.checked_sub(size(item) + 1).inspect(|left| bytes = *left).is_some();
    items.iter().take_while(fits).count()
}
