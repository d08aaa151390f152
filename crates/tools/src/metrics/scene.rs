//! A model, and what one agent may read of its tables.

use std::sync::Arc;

use pgleash_policy::{Name, Policy};
use pgleash_query::Table;
use pgleash_query::metric::{Lack, Model, Plan, View};

use crate::ToolError;
use crate::relation::Standing;
use crate::source::Source;

pub(super) struct Scene {
    pub model: Arc<Model>,
    /// Both are by dataset.
    pub standings: Vec<Standing>,
    pub tables: Vec<Option<Arc<Table>>>,
    withheld: Vec<Lack>,
}

impl Scene {
    pub async fn of(model: Arc<Model>, source: &Source) -> Result<Self, ToolError> {
        let sources = model
            .datasets
            .iter()
            .map(|it| Name { schema: it.schema.clone(), name: it.table.clone() });
        let sources: Vec<_> = sources.collect();
        let standings = source.standings(&sources).await?;
        let mut withheld = Vec::new();
        for (dataset, standing) in standings.iter().enumerate() {
            let lack = |column| Lack { dataset, column };
            match standing {
                Standing::Readable { withheld: columns, .. } => {
                    withheld.extend(columns.iter().cloned().map(Some).map(lack));
                }
                Standing::Missing
                    if matches!(source, Source::Lake(_))
                        || !would_deny(source.policy(), &sources[dataset]) => {}
                Standing::Missing | Standing::Withheld => withheld.push(lack(None)),
            }
        }
        let table = |standing: &Standing| match standing {
            Standing::Readable { table, .. } => Some(table.clone()),
            Standing::Withheld | Standing::Missing => None,
        };
        Ok(Self { model, tables: standings.iter().map(table).collect(), standings, withheld })
    }

    pub fn view<'a>(&'a self, admits: &'a (dyn Fn(&Plan) -> bool + Sync)) -> View<'a> {
        View { model: &self.model, tables: &self.tables, withheld: &self.withheld, admits }
    }
}

/// Of a table that does not exist, and so has only a name to be judged by.
fn would_deny(policy: &Policy, source: &Name) -> bool {
    let is_outside = |schemas: &Vec<String>| !source.schema.iter().any(|it| schemas.contains(it));
    policy.deny_tables.named(&source.name).next().is_some()
        || policy.schemas.as_ref().is_some_and(is_outside)
}

/// A metric may also call a function that the policy forbids.
pub(super) async fn gate(
    source: &Source,
) -> Result<impl Fn(&Plan) -> bool + Send + Sync + use<>, ToolError> {
    let standpoint = match source {
        Source::Postgres(reader) => Some((reader.clone(), reader.catalog().await?)),
        Source::Lake(_) => None,
    };
    Ok(move |plan: &Plan| {
        standpoint.as_ref().is_none_or(|(reader, catalog)| {
            let verdict = reader.judge(&plan.to_postgres_statement(), catalog);
            verdict.map_or_else(|refusal| refusal.wants_fresh_catalog(), |_| true)
        })
    })
}
