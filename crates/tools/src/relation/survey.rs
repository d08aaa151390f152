//! Lists tables, and judges each.

use std::collections::BTreeSet;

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
        let catalog = reader.catalog().await?;
        let origins = entries.iter().filter(|_| is_list).filter_map(|it| catalog.origin_of(it.oid));
        let shown: BTreeSet<_> = origins.map(|it| (it.schema, it.name)).collect();
        entries.retain(|it| !shown.contains(&(&*it.schema, &*it.name)));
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
