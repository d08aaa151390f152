//! Which tools an agent has, and the way from a call to its tool.

use std::sync::Arc;
use std::time::Duration;

use pgleash_engine::{Engine, Failure, Reader, Visitor};
use pgleash_engine::{StoreError, lasting_key};
use pgleash_gate::{Catalog, Verb};
use pgleash_query::CursorKey;
use serde_json::Value as Json;
use tokio::time::timeout;

use crate::call::Call;
use crate::metrics::Metrics;
use crate::relation::RecentTables;
use crate::source::Source;
use crate::{Definition, LakeEngine, ToolError, describe, review, sql, structured, vetted, write};

/// No tool has a longer name, and a made-up one must not swell its audit record.
const MAX_NAME_BYTES: usize = 128;

/// A list does not wait longer for a database. It then has tools that a call might be refused.
const LIST_PATIENCE: Duration = Duration::from_secs(3);

pub struct Toolbox {
    pub(crate) engine: Arc<Engine>,
    pub(crate) lakes: LakeEngine,
    pub(crate) cursors: CursorKey,
    pub(crate) metrics: Metrics,
    pub(crate) tables: RecentTables,
    query: Definition,
    for_everyone: [Definition; 2],
}

impl Toolbox {
    /// Follows the engine's config across reloads.
    pub fn new(engine: Arc<Engine>, lakes: LakeEngine) -> Result<Arc<Self>, StoreError> {
        let cursors = CursorKey::new(&lasting_key(&engine.config(), "cursor.key")?);
        Ok(Arc::new(Self {
            engine,
            lakes,
            cursors,
            metrics: Metrics::default(),
            tables: RecentTables::default(),
            query: sql::definition(),
            for_everyone: [describe::definition(), structured::definition()],
        }))
    }

    /// The tools that the agent's policy allows in this database.
    pub async fn list(&self, visitor: &Visitor) -> Result<Vec<Definition>, ToolError> {
        let (config, database) = (self.engine.config(), &visitor.database);
        let policy = pgleash_engine::policy_for_tools(&config, visitor)?;
        let (mut tools, is_lake) = (Vec::new(), config.lakes.contains_key(database));
        tools.extend((policy.sql && !is_lake).then(|| self.query.clone()));
        tools.extend(self.for_everyone.clone());
        tools.extend(self.metrics.definitions(&config, database));
        if is_lake {
            return Ok(tools);
        }
        tools.extend(review::is_offered(&config, policy).then(review::definition));
        let writes = policy
            .writes
            .as_ref()
            .filter(|_| pgleash_engine::write::writer_of(&config, visitor).is_ok());
        tools.extend(writes.into_iter().flat_map(write::definitions));
        let approved = self.engine.approved_tools(database);
        let mut queries: Vec<_> = vetted::offered(&config, &approved, policy, database).collect();
        if !queries.is_empty()
            && let Ok(Ok((reader, catalog))) =
                timeout(LIST_PATIENCE, self.standpoint(visitor)).await
        {
            queries.retain(|(_, query)| !vetted::is_forbidden(query, &reader, &catalog));
        }
        tools.extend(queries.into_iter().map(|(name, query)| vetted::definition(name, query)));
        Ok(tools)
    }

    async fn standpoint(&self, visitor: &Visitor) -> Result<(Reader, Arc<Catalog>), Failure> {
        let reader = self.engine.reader(visitor).await?;
        reader.catalog().await.map(|catalog| (reader, catalog))
    }

    /// Admits, answers and records a call of `visitor.tool`. Only one that is admitted has its
    /// `arguments` read. The answer is JSON. Dropping the future stops the call's query.
    pub async fn call(
        &self,
        mut visitor: Visitor,
        arguments: impl FnOnce() -> Result<Json, ToolError>,
    ) -> Result<String, ToolError> {
        let tool = visitor.tool.get_or_insert_default();
        tool.truncate(tool.floor_char_boundary(MAX_NAME_BYTES));
        let caller = self.engine.call(&visitor).await?;
        let arguments = match arguments() {
            Ok(Json::Null) => serde_json::json!({}),
            Ok(arguments) => arguments,
            Err(error) => return Call::new(self, &visitor, &Json::Null, caller).end(Err(error)),
        };
        let mut call = Call::new(self, &visitor, &arguments, caller);
        // Only the common call is spared an allocation; the others would swell its future.
        let outcome = match call.tool {
            "query" => sql::query(&mut call).await,
            "describe_tables" => Box::pin(describe::describe_tables(&call)).await,
            "read_rows" => Box::pin(structured::read_rows(&mut call)).await,
            "list_metrics" => Box::pin(self.metrics.list(&mut call)).await,
            "query_metrics" => Box::pin(self.metrics.query(&mut call)).await,
            _ if matches!(call.source, Source::Lake(_)) => Err(Box::pin(call.unknown_tool()).await),
            "request_review" => Box::pin(review::request(&call)).await,
            name if let Some(verb) = Verb::named(name) => {
                Box::pin(write::run(&mut call, verb)).await
            }
            _ => Box::pin(vetted::run(&mut call)).await,
        };
        call.end(outcome)
    }
}
