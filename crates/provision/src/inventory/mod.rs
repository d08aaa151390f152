//! Writes the inventory file, or brings one up to date and keeps all that the operator has written.

mod proposal;

use std::collections::HashMap;
use std::path::Path;

use bytesize::ByteSize;
use pgleash_connect::{Dsn, read_text};
use pgleash_policy::{Access, Inventory, Mask, Name};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value};

use crate::ProvisionError;
use crate::catalog::{self, Catalog, Column, Oid, Relation};
use crate::quote::plain;
use proposal::{Proposal, Proposals};

/// What a run has found. The counts are of the whole file.
#[derive(Default, Serialize)]
pub struct Stock {
    pub is_new: bool,
    pub tables: usize,
    pub hidden_tables: usize,
    pub masked_columns: usize,
    pub hidden_columns: usize,
    /// What an existing file lacked. It is listed as hidden.
    pub added: Vec<String>,
    /// What the file shows to agents, and the database no longer has.
    pub missing: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Size {
    oid: Oid,
    bytes: u64,
    rows: Option<i64>,
    widths: HashMap<String, u64>,
}

struct Clerk {
    proposals: Proposals,
    sizes: HashMap<Oid, Size>,
    stock: Stock,
}

/// Empty `schemas` are all of them.
pub async fn take_inventory(
    dsn: &Dsn,
    schemas: &[String],
    path: &Path,
) -> Result<Stock, ProvisionError> {
    let is_new = !path.exists();
    let text = if is_new { include_str!("header.toml").to_owned() } else { read_text(path)? };
    let invalid = |error: &dyn ToString| ProvisionError::Inventory(error.to_string());
    Inventory::parse(&text, path).map_err(|error| invalid(&error))?;
    let mut document: DocumentMut = text.parse().map_err(|error| invalid(&error))?;

    let mut client = dsn.client("pgleash inventory").await?;
    let transaction = catalog::begin(&mut client).await?;
    let catalog = Catalog::read(&transaction).await?;
    let sizes: Vec<Size> = catalog::ask(&transaction, include_str!("sizes.sql"), &[]).await?;
    let wanted =
        |it: &&Relation| it.is_listable() && (schemas.is_empty() || schemas.contains(&it.schema));
    if let Some(name) =
        schemas.iter().find(|name| !catalog.relations.iter().any(|it| it.schema == **name))
    {
        return Err(invalid(&format!("{dsn} has no table in a schema {}", plain(name))));
    }

    let sizes = sizes.into_iter().map(|size| (size.oid, size)).collect();
    let mut clerk = Clerk {
        proposals: Proposals::new(&catalog),
        sizes,
        stock: Stock { is_new, ..Stock::default() },
    };
    let tables = section(document.as_table_mut(), "tables")
        .ok_or_else(|| invalid(&"`tables` is not a table"))?;
    clerk.enter_all(tables, catalog.relations.iter().filter(wanted));
    let text = document.to_string();
    let inventory = Inventory::parse(&text, path).map_err(|error| invalid(&error))?;
    replace(path, &text).map_err(|cause| ProvisionError::Write { path: path.to_owned(), cause })?;
    Ok(clerk.stock.count(&inventory, &catalog))
}

impl Clerk {
    fn enter_all<'a>(
        &mut self,
        tables: &mut dyn TableLike,
        relations: impl Iterator<Item = &'a Relation> + Clone,
    ) {
        let keys: HashMap<Name, String> = tables
            .iter()
            .filter_map(|(key, _)| Some((key.parse().ok()?, key.to_owned())))
            .collect();
        let mut views: Vec<_> =
            keys.iter().map(|(name, key)| view_of(tables.get(key), name)).collect();
        views.sort_unstable();
        let mut namesakes = HashMap::<_, usize>::new();
        relations.clone().for_each(|it| *namesakes.entry(&it.name).or_default() += 1);
        for relation in relations {
            let name = Name { schema: Some(relation.schema.clone()), name: relation.name.clone() };
            let key = keys.get(&name).cloned().unwrap_or_else(|| name.to_string());
            let is_listed = keys.contains_key(&name);
            if !is_listed {
                // A bare name means the table in `public`, or none.
                let yields =
                    relation.schema != "public" && namesakes.get(&relation.name) > Some(&1);
                tables.insert(&key, Item::Table(self.new_table(relation, yields, &mut views)));
            }
            if let Some(entry) = tables.get_mut(&key).and_then(Item::as_table_like_mut) {
                self.refresh(entry, relation, is_listed);
            }
        }
    }

    /// `views` are the names that are taken, in order. One that `yields` leaves its own to another.
    fn new_table(&mut self, relation: &Relation, yields: bool, views: &mut Vec<String>) -> Table {
        let (sensitivity, reason) = self.proposals.table(relation);
        let has_mask = relation.columns.iter().any(|it| {
            matches!(self.proposals.column(relation.oid, it.number).access, Access::Masked(_))
        });
        let shown = if has_mask { "masked" } else { "open" };
        let mut table = Table::new();
        table["owner"] = relation.owner.as_str().into();
        self.write_size(&mut table, relation);
        table["sensitivity"] = sensitivity.name().into();
        table["access"] = Item::Value(match (reason, self.stock.is_new) {
            (None, true) => shown.into(),
            (None, false) => remarked("hidden".into(), &format!("new; proposed: {shown}")),
            (Some(reason), _) => remarked("hidden".into(), reason),
        });
        let mut view = relation.name.clone();
        if yields || views.binary_search(&view).is_ok() {
            view = format!("{}_{view}", relation.schema);
            table["view"] = Name { schema: None, name: view.clone() }.to_string().into();
        }
        views.insert(views.partition_point(|it| *it < view), view);
        if !self.stock.is_new {
            self.stock.added.push(relation.to_string());
        }
        table
    }

    fn refresh(&mut self, entry: &mut dyn TableLike, relation: &Relation, is_listed: bool) {
        self.write_size(entry, relation);
        let takes_remarks = entry.get("columns").is_none_or(Item::is_table);
        let Some(columns) = section(entry, "columns") else { return };
        for column in &relation.columns {
            let width =
                self.sizes.get(&relation.oid).and_then(|it| it.widths.get(&column.name)).copied();
            if let Some(listed) = columns.get_mut(&column.name).and_then(Item::as_table_like_mut) {
                describe(listed, column, width);
                continue;
            }
            let proposal = self.proposals.column(relation.oid, column.number);
            let mut fields = InlineTable::new();
            describe(&mut fields, column, width);
            decide(&mut fields, proposal, is_listed);
            let mut fields = Value::from(fields);
            if is_listed {
                self.stock.added.push(format!("{relation}.{}", plain(&column.name)));
                if takes_remarks {
                    fields =
                        remarked(fields, &format!("new; proposed: {}", proposal.access.name()));
                }
            }
            columns.insert(&column.name, Item::Value(fields));
        }
    }

    fn write_size(&self, entry: &mut dyn TableLike, relation: &Relation) {
        let Some(size) = self.sizes.get(&relation.oid) else { return };
        update(entry, "size", ByteSize(size.bytes).display().si().to_string().into());
        size.rows.into_iter().for_each(|rows| update(entry, "rows", rows.into()));
    }
}

impl Stock {
    fn count(mut self, inventory: &Inventory, catalog: &Catalog) -> Self {
        self.tables = inventory.tables.len();
        for table in inventory.tables.values() {
            self.hidden_tables += usize::from(table.view.is_none());
            for column in table.columns.values().filter(|_| table.view.is_some()) {
                self.masked_columns += usize::from(matches!(column.access, Access::Masked(_)));
                self.hidden_columns += usize::from(column.access == Access::Hidden);
            }
        }
        Self { missing: crate::plan::missing(inventory, catalog), ..self }
    }
}

fn section<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut empty = Table::new();
        empty.set_implicit(true);
        parent.insert(key, Item::Table(empty));
    }
    parent.get_mut(key)?.as_table_like_mut()
}

fn view_of(entry: Option<&Item>, table: &Name) -> String {
    let named = entry.and_then(|it| it.get("view")?.as_str()?.parse::<Name>().ok());
    named.unwrap_or_else(|| table.clone()).name
}

fn describe(fields: &mut dyn TableLike, column: &Column, width: Option<u64>) {
    update(fields, "type", column.type_name.as_str().into());
    width.into_iter().for_each(|bytes| {
        update(fields, "size", ByteSize(bytes).display().si().to_string().into())
    });
    fields.fmt();
}

/// One that is new in a listed table gets its mask too, so that showing it takes one word.
fn decide(
    fields: &mut InlineTable,
    Proposal { sensitivity, access }: Proposal,
    starts_hidden: bool,
) {
    let mut put = |key, value: Value| drop(fields.insert(key, value));
    put("sensitivity", sensitivity.name().into());
    put("access", if starts_hidden { Access::Hidden } else { access }.name().into());
    let Access::Masked(mask) = access else { return };
    put("mask", mask.name().into());
    match mask {
        Mask::Partial { first: 0, last } => put("keep_last", i64::from(last).into()),
        Mask::Partial { first, .. } => put("keep_first", i64::from(first).into()),
        Mask::Truncate(unit) => put("to", unit.name().into()),
        Mask::Redact | Mask::Hash => {}
    }
}

/// Keeps the comments around the key and its value.
fn update(fields: &mut dyn TableLike, key: &str, mut value: Value) {
    match fields.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            value.decor_mut().clone_from(old.decor());
            *old = value;
        }
        None => drop(fields.insert(key, Item::Value(value))),
    }
}

fn remarked(value: Value, remark: &str) -> Value {
    value.decorated(" ", format!("  # {remark}"))
}

/// Whole or not at all, since the file holds the operator's decisions.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let draft = path.with_added_extension("new");
    std::fs::write(&draft, text)?;
    if let Ok(old) = path.metadata() {
        std::fs::set_permissions(&draft, old.permissions())?;
    }
    std::fs::rename(draft, path)
}
