//! A lake's tables, in the shapes that the tools know from Postgres.

use std::sync::Arc;

use pgleash_engine::Failure;
use pgleash_policy::{Area, Name};
use pgleash_query::Table;
use pgleash_query::lake::Listed;

use super::{Lake, failure};
use crate::ToolError;
use crate::relation::{Column, Entry, Layout, Standing, readings};

impl Lake {
    /// All, or those with these names in any letter case.
    pub(super) async fn listed(
        &self,
        names: Option<Vec<String>>,
    ) -> Result<Vec<Arc<Listed>>, Failure> {
        let listed = tokio::time::timeout_at(self.deadline, self.store()?.tables(names)).await;
        let late =
            |_| self.view.too_slow().hint("The lake's files were still being listed. Try again.");
        listed.map_err(late)?.map_err(|fault| failure(&self.view, fault))
    }

    pub async fn entries(&self) -> Result<Vec<Entry>, ToolError> {
        Ok(self.listed(None).await?.iter().map(|listed| self.entry(listed)).collect())
    }

    /// An error has the rule that withholds it, if one does.
    pub async fn find(
        &self,
        text: &str,
    ) -> Result<Result<Arc<Listed>, Option<&'static str>>, ToolError> {
        let is_here =
            |it: &Name| it.schema.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(&self.name));
        let names: Vec<_> = readings(text).into_iter().filter(is_here).map(|it| it.name).collect();
        let listed = self.listed(Some(names.clone())).await?;
        let is_denied = names.iter().any(|name| self.view.scope.denies(name));
        let found = names.iter().find_map(|name| named(&listed, name));
        Ok(found.cloned().ok_or(is_denied.then_some("deny_tables")))
    }

    /// A table with no columns to show fails with its fault.
    pub fn table(&self, listed: &Listed) -> Result<Arc<Table>, Failure> {
        match &listed.fault {
            Some(fault) if listed.table.columns.len() <= listed.partitioned_by.len() => {
                Err(failure(&self.view, fault.clone()))
            }
            _ => Ok(Table { schema: self.name.clone(), ..listed.table.clone() }.into()),
        }
    }

    pub fn entry(&self, listed: &Listed) -> Entry {
        let Table { name, columns, .. } = &listed.table;
        let unreadable = (!listed.unreadable.is_empty()).then(|| {
            format!("Left out, since their type cannot be read: {}.", listed.unreadable.join(", "))
        });
        let fault = listed
            .fault
            .iter()
            .map(|fault| self.view.scope.masked(&format!("Queries may fail: {fault}.")));
        let notes: Vec<_> = fault.chain(unreadable).collect();
        Entry {
            oid: 0,
            schema: self.name.clone(),
            name: name.clone(),
            sql_name: name.clone(),
            kind: if listed.partitioned_by.is_empty() { 'r' } else { 'p' },
            partition_of: None,
            row_estimate: listed.rows,
            description: (!notes.is_empty()).then(|| notes.join(" ")),
            columns: columns.iter().map(|column| (column.name.clone(), None)).collect(),
            is_granted: true,
            stands_for: None,
        }
    }

    pub async fn layouts(&self, entries: &[Entry]) -> Result<Vec<Layout>, ToolError> {
        let listed = self.listed(Some(entries.iter().map(|it| it.name.clone()).collect())).await?;
        let layout = |listed: &Arc<Listed>| {
            let column = |own: &pgleash_query::Column| {
                let note = "A partition: a filter on it makes a query read less.";
                Column::plain(own, listed.partitioned_by.contains(&own.name).then(|| note.into()))
            };
            Layout {
                columns: listed.table.columns.iter().map(column).collect(),
                ..Layout::default()
            }
        };
        Ok(entries
            .iter()
            .map(|it| named(&listed, &it.name).map(layout).unwrap_or_default())
            .collect())
    }

    /// A lake has no schemas, so one model can serve it and Postgres.
    pub async fn standings(&self, names: &[Name]) -> Result<Vec<Standing>, ToolError> {
        let listed = self.listed(Some(names.iter().map(|it| it.name.clone()).collect())).await?;
        let standing = |name: &Name| match named(&listed, &name.name) {
            Some(listed) => Standing::Readable {
                table: Table { schema: self.name.clone(), ..listed.table.clone() }.into(),
                kind: 'r',
                withheld: listed.withheld.clone(),
            },
            // A tenant may have no rows in it yet.
            None if self.view.scope.area_of(&name.name).is_none_or(|it| *it != Area::default()) => {
                Standing::Withheld
            }
            None => Standing::Missing,
        };
        Ok(names.iter().map(standing).collect())
    }
}

fn named<'a>(listed: &'a [Arc<Listed>], name: &str) -> Option<&'a Arc<Listed>> {
    pgleash_query::find(name, listed.iter().map(|it| &*it.table.name)).map(|at| &listed[at])
}
