//! What a table is made of, as far as the agent may see it.

use pgleash_engine::Reader;
use pgleash_query::{Family, Nature, Table};
use serde::Deserialize;
use serde_json::json;

use super::Entry;
use crate::ToolError;

const LAYOUT: &str = include_str!("layout.sql");

/// Empty for a table that has just been dropped.
#[derive(Default, Deserialize)]
pub(crate) struct Layout {
    pub columns: Vec<Column>,
    /// The columns that the role may not read, which no answer may name.
    pub withheld: Vec<String>,
    /// The primary key's is first.
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
}

#[derive(Deserialize)]
pub(crate) struct Column {
    pub name: String,
    pub type_name: String,
    pub is_nullable: bool,
    pub description: Option<String>,
    /// Of an enum.
    pub values: Vec<String>,
    family: Family,
    /// Where an extension's type has its operators.
    operator_schema: Option<String>,
    /// The built-in type under its domains and arrays.
    base_type: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Index {
    /// Names and expressions.
    pub columns: Vec<String>,
    pub method: String,
    pub predicate: Option<String>,
    pub is_primary: bool,
    pub is_unique: bool,
    /// No two rows of the table tie in these columns, unless one of them is NULL.
    is_key: bool,
}

#[derive(Deserialize)]
pub(crate) struct ForeignKey {
    /// This table refers to the other.
    pub is_outgoing: bool,
    pub columns: Vec<String>,
    pub other_columns: Vec<String>,
    /// Of the other table.
    pub sql_name: String,
    schema: String,
    name: String,
}

impl Column {
    pub fn plain(own: &pgleash_query::Column, description: Option<String>) -> Self {
        let pgleash_query::Column { name, type_name, family, values, is_nullable, .. } =
            own.clone();
        let (operator_schema, base_type) = (None, None);
        Self {
            name,
            type_name,
            is_nullable,
            description,
            values,
            family,
            operator_schema,
            base_type,
        }
    }
}

impl Layout {
    /// One for each entry.
    pub async fn of(reader: &Reader, entries: &[Entry]) -> Result<Vec<Self>, ToolError> {
        Self::ask(reader, entries, false).await
    }

    /// These cost more: thousands of tables may refer to one.
    pub async fn with_foreign_keys(
        reader: &Reader,
        entries: &[Entry],
    ) -> Result<Vec<Self>, ToolError> {
        Self::ask(reader, entries, true).await
    }

    async fn ask(
        reader: &Reader,
        entries: &[Entry],
        foreign_keys: bool,
    ) -> Result<Vec<Self>, ToolError> {
        let names = entries.iter().map(|it| json!({"schema": it.schema, "name": it.name}));
        let argument = json!({"tables": names.collect::<Vec<_>>(), "foreign_keys": foreign_keys});
        let (own, catalog) = (reader.clone(), reader.catalog().await?);
        let screen = move |mut layouts: Vec<Self>| {
            for layout in &mut layouts {
                let keys = &mut layout.foreign_keys;
                keys.retain(|key| own.check_read(&key.schema, &key.name, &catalog).is_ok());
            }
            layouts
        };
        let mut layouts = super::inquire(reader, LAYOUT, &argument, screen).await?;
        Self::borrow_from_origins(reader, entries, &mut layouts).await?;
        Ok(layouts)
    }

    /// Gives each provisioned view the indexes and NOT NULLs of its table, so that it pages by key.
    async fn borrow_from_origins(
        reader: &Reader,
        entries: &[Entry],
        layouts: &mut [Self],
    ) -> Result<(), ToolError> {
        let catalog = reader.catalog().await?;
        let origins = entries.iter().zip(layouts).filter_map(|(entry, layout)| {
            let origin = catalog.origin_of(entry.oid)?;
            Some((
                json!({"schema": origin.schema, "name": origin.name, "shown": origin.columns}),
                layout,
            ))
        });
        let (tables, views): (Vec<_>, Vec<_>) = origins.unzip();
        if tables.is_empty() {
            return Ok(());
        }
        let tables: Vec<Self> =
            super::inquire(reader, LAYOUT, &json!({ "tables": tables }), |it| it).await?;
        for (view, table) in views.into_iter().zip(tables) {
            for column in &mut view.columns {
                column.is_nullable = table
                    .columns
                    .iter()
                    .find(|it| it.name == column.name)
                    .is_none_or(|it| it.is_nullable);
            }
            view.indexes = table.indexes;
        }
        Ok(())
    }

    pub(super) fn into_table(self, entry: Entry, is_on_path: impl Fn(&str) -> bool) -> Table {
        let place = |name: &String| self.columns.iter().position(|column| column.name == *name);
        let key_column = |name| place(name).filter(|at| !self.columns[*at].is_nullable);
        let keys = self.indexes.iter().filter(|index| index.is_key);
        let keys = keys.filter_map(|key| key.columns.iter().map(key_column).collect()).collect();
        let ordered =
            self.indexes.iter().filter(|it| it.method == "btree" && it.predicate.is_none());
        let indexes =
            ordered.map(|index| index.columns.iter().map_while(place).collect()).collect();
        let column = |Column {
                          name,
                          type_name,
                          is_nullable,
                          family,
                          operator_schema,
                          base_type,
                          values,
                          ..
                      }| {
            // Off the path `<` is another type's operator, and disagrees with ORDER BY.
            let has_operators = operator_schema.is_none_or(|schema| is_on_path(&schema));
            let family = if has_operators { family } else { Family::Opaque };
            let nature = base_type.as_deref().map_or(Nature::Plain, Nature::of_type);
            let kind = Default::default();
            pgleash_query::Column { name, type_name, family, nature, values, is_nullable, kind }
        };
        let columns = self.columns.into_iter().map(column).collect();
        Table { schema: entry.schema, name: entry.name, columns, keys, indexes }
    }
}
