//! Trino's tables, each as a subquery that has only what a scope shows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pgleash_policy::{Area, Scope};
use pgleash_query::lake::{Dialect, Fault, Kind, Listed};
use pgleash_query::postgres::quote;

use super::client::Client;
use super::types;
use crate::fresh::Fresh;

/// Longer than any metastore allows. A name is kept with its answer.
const MAX_NAME_BYTES: usize = 512;

struct Column {
    name: String,
    type_name: String,
    is_partition: bool,
}

type Tables = Arc<BTreeMap<String, Vec<Column>>>;

/// By schema, and by the names that were asked for.
#[derive(Default)]
pub(super) struct Schemas(Fresh<(String, Option<Vec<String>>), Tables>);

pub(super) struct Relation {
    pub listed: Arc<Listed>,
    pub sql: String,
    /// Trino reads rows outside the scope to find those inside, and an error may tell of them.
    pub reads_others: bool,
}

impl Schemas {
    pub async fn relations(
        &self,
        client: &Arc<Client>,
        scope: &Scope,
        names: Option<&[String]>,
        life: Duration,
    ) -> Result<Vec<Relation>, Fault> {
        let mut relations = Vec::new();
        for area in scope.areas() {
            let schema = match &area.prefix[..] {
                [] => &client.declared.schema,
                // Trino folds names, so `Acme` would read the schema of `acme`.
                [own]
                    if *own == own.to_lowercase()
                        && ![&*client.declared.schema, "information_schema"].contains(&&**own) =>
                {
                    own
                }
                _ => {
                    let message = "on Trino a policy's lake.prefix must name one further schema, in lower case";
                    return Err(Fault::Query { code: "F0000", message: message.into() });
                }
            };
            // `t$partitions` and `t$files` tell of the values in `t`.
            let is_here = |name: &String| {
                name.len() <= MAX_NAME_BYTES
                    && !name.contains('$')
                    && scope.area_of(name) == Some(area)
            };
            let mut names = names.map(|all| {
                all.iter().map(|it| it.to_lowercase()).filter(is_here).collect::<Vec<_>>()
            });
            names.iter_mut().for_each(Vec::dedup);
            if names.as_ref().is_some_and(Vec::is_empty) {
                continue;
            }
            let key = (schema.clone(), names);
            let tables = self.0.get(&key, life, |_| ask(client, schema, key.1.as_deref())).await?;
            for (name, columns) in tables.iter().filter(|(name, _)| is_here(name)) {
                let from = [&client.declared.catalog, schema, name].map(|it| quote(it)).join(".");
                relations.extend(relation((name, &from), columns, scope, area));
            }
        }
        Ok(relations)
    }
}

async fn ask(
    client: &Arc<Client>,
    schema: &str,
    names: Option<&[String]>,
) -> Result<Tables, Fault> {
    let strings =
        |all: &[String]| all.iter().map(|it| Dialect::string(it)).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "SELECT table_name, column_name, data_type, coalesce(extra_info = 'partition key', false) \
         FROM {}.information_schema.columns WHERE table_schema = {}{} ORDER BY ordinal_position",
        quote(&client.declared.catalog),
        Dialect::string(schema),
        names.map(|all| format!(" AND table_name IN ({})", strings(all))).unwrap_or_default(),
    );
    let (mut query, mut tables) =
        (client.query(sql, "query_max_run_time=5m".into(), ""), BTreeMap::<_, Vec<_>>::new());
    while let Some(page) = query.next().await? {
        for row in page.rows {
            let (table, name, type_name, is_partition) = serde_json::from_value(row.into())
                .map_err(|error| Fault::Unavailable(format!("Trino's list of columns: {error}")))?;
            tables.entry(table).or_default().push(Column { name, type_name, is_partition });
        }
    }
    Ok(tables.into())
}

/// `None` for a table that lacks one of the area's columns, and so cannot be confined.
fn relation(
    (name, from): (&str, &str),
    columns: &[Column],
    scope: &Scope,
    area: &Area,
) -> Option<Relation> {
    let kinds: Vec<_> =
        columns.iter().map(|it| (it.name.clone(), types::kind(&it.type_name))).collect();
    let mut listed = Listed::new(name, &kinds, scope);
    let shown =
        || columns.iter().filter(|it| listed.table.columns.iter().any(|own| own.name == it.name));
    let output = |column: &Column| match (quote(&column.name), &*column.type_name) {
        (name, "json") => format!("json_format({name}) AS {name}"),
        (name, padded) if padded.starts_with("char(") => {
            format!("rtrim(CAST({name} AS varchar)) AS {name}")
        }
        (name, _) => name,
    };
    let outputs = shown().map(output).collect::<Vec<_>>().join(", ");
    listed.partitioned_by =
        shown().filter(|it| it.is_partition).map(|it| it.name.clone()).collect();
    let mut sql = format!("SELECT {outputs} FROM {from} WHERE true");
    for (key, value) in &area.partition {
        let (column, kind) = kinds.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        let (column, value) = (quote(column), Dialect::string(value));
        // As it is written, so that the tenant `007` is not the tenant `7`.
        sql += &match kind.as_ref()? {
            Kind::Text => format!(" AND {column} = {value}"),
            _ => format!(" AND CAST({column} AS varchar) = {value}"),
        };
    }
    let is_partition =
        |key: &str| columns.iter().any(|it| it.is_partition && it.name.eq_ignore_ascii_case(key));
    let reads_others = !area.partition.iter().all(|(key, _)| is_partition(key));
    (!outputs.is_empty()).then(|| Relation { listed: listed.into(), sql, reads_others })
}
