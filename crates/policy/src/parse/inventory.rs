//! From an inventory's text to an [`Inventory`].

use std::collections::BTreeMap;
use std::path::Path;

use super::node::{Node, Result, Table};
use super::with_root;
use crate::{Access, DateUnit, Inventory, ListedColumn, ListedTable, Mask, Name, Sensitivity};

/// `owner`, `size`, `rows` and `type` are for the reader.
const TABLE_KEYS: &[&str] =
    &["sensitivity", "access", "view", "comment", "columns", "owner", "size", "rows"];
const COLUMN_KEYS: &[&str] =
    &["sensitivity", "access", "mask", "keep_first", "keep_last", "to", "comment", "type", "size"];
/// Leaves room for the suffix of the schema that holds the hash key.
const MAX_SCHEMA_BYTES: usize = 48;

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Open,
    Masked,
    Hidden,
}

impl Inventory {
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        with_root(text, file, &|_| Ok(()), inventory)
    }
}

fn inventory(root: &Node) -> Result<Inventory> {
    let top = root.table(&["format", "schema", "tables"])?;
    top.required("format", |node| match node.rows()? {
        Inventory::FORMAT => Ok(()),
        _ => Err(node.error("this format is from a later version of pgleash")),
    })?;
    let schema = top.or("schema", Inventory::DEFAULT_SCHEMA.to_owned(), |node| {
        let name = node.schema()?;
        match name.len() <= MAX_SCHEMA_BYTES && !name.starts_with("pg_") {
            true => Ok(name),
            false => {
                Err(node.error("expected a name of up to 48 bytes that does not start with pg_"))
            }
        }
    })?;
    let (mut tables, mut views) = (BTreeMap::new(), BTreeMap::new());
    for (key, node) in top.or("tables", Vec::new(), Node::entries)? {
        let Ok(Name { schema: Some(home), name }) = key.parse() else {
            return Err(
                node.error("expected a table with its schema, as in [tables.\"public.orders\"]")
            );
        };
        let listed = table(&node, &name)?;
        if let Some(view) = &listed.view
            && let Some(other) = views.insert(view.clone(), key)
        {
            let message = format!(
                "its view has the same name as that of {other}; give one another with `view`"
            );
            return Err(node.error(message));
        }
        if tables.insert((home, name), listed).is_some() {
            return Err(
                node.error("is listed twice; a name is folded to lower case unless it is quoted")
            );
        }
    }
    Ok(Inventory { schema, tables })
}

fn table(node: &Node, name: &str) -> Result<ListedTable> {
    let table = node.table(TABLE_KEYS)?;
    let (sensitivity, level) = standing(&table)?;
    let entries = table.or("columns", Vec::new(), Node::entries)?;
    let columns = entries.iter().map(|(name, node)| Ok((name.to_string(), column(node)?)));
    let columns: BTreeMap<_, _> = columns.collect::<Result<_>>()?;
    if level == Level::Masked && !columns.values().any(|it| matches!(it.access, Access::Masked(_)))
    {
        return Err(table.missing(
            "access",
            "is \"masked\", but none of its columns is; mask some, or write \"open\"",
        ));
    }
    let view = table.or("view", name.to_owned(), |node| match node.name()? {
        Name { schema: None, name } => Ok(name),
        _ => Err(node.error("expected a name alone; all views are in one schema")),
    })?;
    let is_shown = level != Level::Hidden
        && sensitivity != Sensitivity::Restricted
        && columns.values().any(|column| column.access != Access::Hidden);
    Ok(ListedTable {
        sensitivity,
        view: is_shown.then_some(view),
        comment: comment(&table)?,
        columns,
    })
}

fn column(node: &Node) -> Result<ListedColumn> {
    let table = node.table(COLUMN_KEYS)?;
    let (sensitivity, level) = standing(&table)?;
    let access = match (level, mask(&table)?) {
        (Level::Masked, Some(mask)) => Access::Masked(mask),
        (Level::Masked, None) => {
            return Err(table.missing(
                "mask",
                "a masked column needs one of `redact`, `partial`, `hash`, `truncate`",
            ));
        }
        (Level::Open, Some(_)) => {
            return Err(table.missing(
                "access",
                "is \"open\", though there is a `mask`; write \"masked\", or remove the mask",
            ));
        }
        (Level::Open, None) if sensitivity != Sensitivity::Restricted => Access::Open,
        _ => Access::Hidden,
    };
    Ok(ListedColumn { sensitivity, access, comment: comment(&table)? })
}

fn standing(table: &Table) -> Result<(Sensitivity, Level)> {
    let sensitivities = Sensitivity::ALL.map(|it| (it.name(), it));
    let levels = [("open", Level::Open), ("masked", Level::Masked), ("hidden", Level::Hidden)];
    Ok((
        table.or("sensitivity", Sensitivity::Internal, |node| node.choice(&sensitivities))?,
        table.required("access", |node| node.choice(&levels))?,
    ))
}

fn mask(table: &Table) -> Result<Option<Mask>> {
    let mask = table.optional("mask", |node| node.choice(&Mask::ALL.map(|it| (it.name(), it))))?;
    for (key, owner) in [("keep_first", "partial"), ("keep_last", "partial"), ("to", "truncate")] {
        if let Some(node) = table.get(key).filter(|_| mask.map(Mask::name) != Some(owner)) {
            return Err(node.error(format!("goes only with mask = \"{owner}\"")));
        }
    }
    Ok(match mask {
        Some(Mask::Partial { last, .. }) => {
            let first = table.optional("keep_first", Node::few)?;
            let last = table.or("keep_last", first.map_or(last, |_| 0), Node::few)?;
            Some(Mask::Partial { first: first.unwrap_or(0), last })
        }
        Some(Mask::Truncate(unit)) => {
            let units = DateUnit::ALL.map(|it| (it.name(), it));
            Some(Mask::Truncate(table.or("to", unit, |node| node.choice(&units))?))
        }
        other => other,
    })
}

fn comment(table: &Table) -> Result<Option<String>> {
    table.optional("comment", |node| Ok(node.text()?.replace("\r\n", "\n")))
}
