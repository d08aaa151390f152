//! `list_metrics` and `query_metrics`, over a database's semantic model.

mod check;
mod list;
mod query;
mod scene;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pgleash_policy::{Config, ModelFile};
use pgleash_query::metric::Model;

use crate::call::Call;
use crate::relation::off_thread;
use crate::source::Source;
use crate::{Definition, ToolError};
pub(crate) use check::{check, check_text};
use scene::Scene;

/// A grant can change under one snapshot. The gate and Postgres still judge each read.
const SHELF_LIFE: Duration = Duration::from_secs(2);
const SCENES: usize = 256;

/// A model, after the text that it was made from.
type Parsed = (Arc<str>, Arc<Model>);
/// The agent, the model's digest, and the snapshot's version, which no two databases share.
type SceneKey = (u32, String, u64);

pub(crate) struct Metrics {
    /// By database.
    models: Mutex<BTreeMap<String, Parsed>>,
    scenes: quick_cache::sync::Cache<SceneKey, (Instant, Arc<Scene>)>,
}

/// What the semantic model says of a table.
#[derive(Default)]
pub(crate) struct Descriptions {
    pub table: Option<String>,
    pub columns: BTreeMap<String, String>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { models: Mutex::default(), scenes: quick_cache::sync::Cache::new(SCENES) }
    }
}

impl Metrics {
    pub fn definitions(&self, config: &Config, database: &str) -> Vec<Definition> {
        match is_declared(config, database) {
            true => vec![list::definition(), query::definition()],
            false => Vec::new(),
        }
    }

    pub async fn list(&self, call: &mut Call<'_>) -> Result<String, ToolError> {
        let Some(scene) = self.scene(call).await? else { return Err(call.unknown_tool().await) };
        list::list_metrics(call, scene).await
    }

    pub async fn query(&self, call: &mut Call<'_>) -> Result<String, ToolError> {
        let Some(scene) = self.scene(call).await? else { return Err(call.unknown_tool().await) };
        Box::pin(query::query_metrics(call, &scene)).await
    }

    /// By schema and table.
    pub async fn descriptions(&self, call: &Call<'_>) -> BTreeMap<(String, String), Descriptions> {
        let mut all = BTreeMap::<_, Descriptions>::new();
        let Ok(Some(scene)) = Box::pin(self.scene(call)).await else { return all };
        for (dataset, table) in scene.model.datasets.iter().zip(&scene.tables) {
            let Some(table) = table else { continue };
            let own = all.entry((table.schema.clone(), table.name.clone())).or_default();
            own.table = own.table.take().or_else(|| dataset.description.clone());
            for field in &dataset.fields {
                if let (Some(name), Some(description)) = (field.expr.as_leaf(), &field.description)
                    && let Ok(column) = table.column(name)
                {
                    own.columns
                        .entry(table.columns[column].name.clone())
                        .or_insert_with(|| description.clone());
                }
            }
        }
        all
    }

    /// `None` if the database has no model.
    async fn scene(&self, call: &Call<'_>) -> Result<Option<Arc<Scene>>, ToolError> {
        let (config, database) = (call.toolbox.engine.config(), &call.visitor.database);
        let Some(file) = file(&config, database) else { return Ok(None) };
        let model = self.model(database, file).await?;
        let Source::Postgres(reader) = &call.source else {
            // A lake's store keeps its own tables.
            return Ok(Some(Box::pin(Scene::of(model, &call.source)).await?.into()));
        };
        let key = (reader.number(), model.digest.clone(), reader.catalog().await?.version());
        // Each reload, which may bring another policy, makes the model anew.
        self.scenes.remove_if(&key, |(since, scene)| {
            since.elapsed() >= SHELF_LIFE || !Arc::ptr_eq(&scene.model, &model)
        });
        // Calls that come meanwhile wait for this one's answer.
        let made = async {
            Box::pin(Scene::of(model, &call.source)).await.map(|it| (Instant::now(), Arc::new(it)))
        };
        self.scenes.get_or_insert_async(&key, made).await.map(|(_, scene)| Some(scene))
    }

    async fn model(&self, database: &str, file: &ModelFile) -> Result<Arc<Model>, ToolError> {
        if let Some((text, model)) = self.models.lock().get(database)
            && Arc::ptr_eq(text, &file.text)
        {
            return Ok(model.clone());
        }
        let text = file.text.clone();
        let model = off_thread(move || Model::parse(&text)).await?.map(Arc::new).map_err(|_| {
            ToolError::new("F0000", "semantic_model", "the semantic model has a fault")
                .with_hint("Tell the operator, whom `pgleash check` shows it to.")
        })?;
        self.models.lock().insert(database.to_owned(), (file.text.clone(), model.clone()));
        Ok(model)
    }
}

fn file<'a>(config: &'a Config, database: &str) -> Option<&'a ModelFile> {
    config.semantic_models().find(|(name, _)| *name == database).map(|(_, file)| file)
}

pub(crate) fn is_declared(config: &Config, database: &str) -> bool {
    file(config, database).is_some()
}
