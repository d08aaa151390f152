//! Lists tables, and judges each.

use std::collections::{BTreeMap, BTreeSet};

use pgleash_engine::Reader;
use pgleash_gate::{Catalog, Refusal};
use pgleash_policy::MAX_IDENTIFIER_BYTES;
use serde::Deserialize;
use serde_json::json;

use super::off_thread;
use crate::ToolError;

/// The rule for a table that the gate admits, and that the role has no grant on.
const GRANTS: &str = "grants";

pub(crate) enum Survey {
    Tables,
    TablesAndColumns,
    /// In any schema.
    Named(Vec<String>),
}

#[derive(Deserialize)]
pub(crate) struct Entry {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    /// With its schema, and quoted where SQL needs it.
    pub sql_name: String,
    /// `pg_class.relkind`.
    pub kind: char,
    pub partition_of: Option<u32>,
    pub row_estimate: Option<u64>,
    pub description: Option<String>,
    /// The name and comment of each readable one, if they were asked for.
    pub columns: Vec<(String, Option<String>)>,
    pub is_granted: bool,
    /// The schema and name of the table that it is listed in place of.
    #[serde(skip)]
    pub stands_for: Option<(String, String)>,
}

/// An error is the rule that withholds the table.
type Judged = Vec<(Entry, Result<(), &'static str>)>;

impl Survey {
    /// A list has no table whose provisioned view is in it.
    pub async fn readable(self, reader: &Reader) -> Result<Vec<Entry>, ToolError> {
        let is_list = !matches!(self, Self::Named(_));
        let judged = self.judged(reader).await?.into_iter();
        let mut entries =
            Vec::from_iter(judged.filter_map(|(it, verdict)| verdict.ok().map(|()| it)));
        if is_list {
            fold_tables_into_views(&mut entries, &*reader.catalog().await?);
        }
        Ok(entries)
    }

    pub(super) async fn judged(self, reader: &Reader) -> Result<Judged, ToolError> {
        let (own, catalog) = (reader.clone(), reader.catalog().await?);
        let judge = move |entries: Vec<Entry>| (judge(&own, &entries, &catalog), entries);
        let (mut verdicts, mut entries) =
            super::inquire(reader, include_str!("survey.sql"), &self.argument(reader), judge)
                .await?;
        if verdicts.iter().any(|it| it.as_ref().is_err_and(Refusal::wants_fresh_catalog)) {
            let (own, catalog) = (reader.clone(), reader.fresh_catalog().await?);
            (verdicts, entries) =
                off_thread(move || (self::judge(&own, &entries, &catalog), entries)).await?;
        }
        let conclude = |(entry, verdict): (Entry, Result<(), Refusal>)| {
            let granted = if entry.is_granted { Ok(()) } else { Err(GRANTS) };
            (entry, verdict.map_err(|refusal| refusal.rule).and(granted))
        };
        Ok(entries.into_iter().zip(verdicts).map(conclude).collect())
    }

    fn argument(self, reader: &Reader) -> serde_json::Value {
        let mut argument = match self {
            Self::Tables => json!({}),
            Self::TablesAndColumns => json!({"columns": true}),
            Self::Named(mut names) => {
                names.retain(|name| name.len() <= MAX_IDENTIFIER_BYTES && !name.contains('\0'));
                return json!({"names": names});
            }
        };
        if let Some(schemas) = &reader.policy().schemas {
            argument["schemas"] = json!(schemas);
        }
        argument
    }
}

fn judge(reader: &Reader, entries: &[Entry], catalog: &Catalog) -> Vec<Result<(), Refusal>> {
    entries.iter().map(|entry| reader.check_read(&entry.schema, &entry.name, catalog)).collect()
}

fn fold_tables_into_views(entries: &mut Vec<Entry>, catalog: &Catalog) {
    let origin = |view: &Entry| catalog.origin_of(view.oid).map(|it| (it.schema, it.name));
    let shown: BTreeSet<_> = entries.iter().filter_map(origin).collect();
    let tables = entries.extract_if(.., |it| shown.contains(&(&*it.schema, &*it.name)));
    let mut tables: BTreeMap<_, _> =
        tables.map(|it| ((it.schema, it.name), it.row_estimate)).collect();
    for view in entries {
        let key = origin(view).map(|(schema, name)| (schema.to_owned(), name.to_owned()));
        if let Some((table, estimate)) = key.and_then(|key| tables.remove_entry(&key)) {
            (view.stands_for, view.row_estimate) = (Some(table), estimate);
        }
    }
}
