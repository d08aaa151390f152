//! `query_metrics`: the numbers, and where they came from.

use pgleash_query::metric::{Claim, Metric, Plan, QueryMetrics, Question};
use pgleash_query::{Mistake, Page};
use pgleash_upstream::is_circumstantial;
use serde::Serialize;
use serde_json::json;

use super::list::Meaning;
use super::scene::{self, Scene};
use crate::call::Call;
use crate::lake::Lake;
use crate::page::{self, Paged};
use crate::relation::Standing;
use crate::source::Source as Store;
use crate::{Definition, ToolError, repair, structured};

const RULE: &str = "semantic_model";
/// A long `where` is in the SQL once for each part.
const MAX_PROVENANCE_BYTES: usize = 32_000;

#[derive(Serialize)]
struct Provenance<'a> {
    /// Those that were asked for, then those that they are made of.
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<Vec<Meaning<'a>>>,
    model: &'a str,
    time_zone: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    sql: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<Vec<Source<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<&'a str>,
    as_of: String,
    /// How much older than `as_of` a replica's rows can be.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_lag_seconds: Option<f64>,
    audit_id: u64,
    /// The keys that were too long.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    omitted: Vec<&'static str>,
}

impl Provenance<'_> {
    /// What the audit log has goes first.
    fn bounded(mut self) -> Self {
        for key in ["params", "sql", "metrics", "sources"] {
            if serde_json::to_vec(&self).is_ok_and(|json| json.len() <= MAX_PROVENANCE_BYTES) {
                break;
            }
            match key {
                "params" => self.params = None,
                "sql" => self.sql = None,
                "metrics" => self.metrics = None,
                _ => self.sources = None,
            }
            self.omitted.push(key);
        }
        self
    }
}

#[derive(Serialize)]
struct Source<'a> {
    table: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    precalculated: bool,
    /// Null for a pre-calculated source whose age is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    refreshed_at: Option<Option<&'a str>>,
}

pub(super) fn definition() -> Definition {
    let description = "Compute metrics from list_metrics, split by dimensions. Joins, fixed filters and the time \
        zone are taken care of. `where` and `order_by` name dimensions or the requested metrics. If the answer \
        has `next`, repeat the call with page.after set to it.";
    let mut properties = json!({
        "metrics": {"type": "array", "items": {"type": "string"}},
        "dimensions": {
            "type": "array",
            "items": {"type": "string"},
            "description": "A time may end in its grain, as in metric_time.month. Periods are named by their start.",
        },
    });
    for (key, schema) in structured::refinements() {
        properties[key] = schema;
    }
    Definition::new("query_metrics", description, properties, &["metrics"])
}

pub(super) async fn query_metrics(call: &mut Call<'_>, scene: &Scene) -> Result<String, ToolError> {
    let request: QueryMetrics = call.arguments()?;
    let admits = scene::gate(&call.source).await?;
    let mut question =
        request.check(&scene.view(&admits)).map_err(|mistake| match mistake.code {
            Mistake::MISFIT => call.misfit(RULE, &mistake.into()),
            _ => mistake.into(),
        })?;
    let as_of = jiff::Timestamp::now();
    let (page, source) = (request.page.as_ref(), call.source.clone());
    let mut paged = match &source {
        Store::Postgres(_) => from_postgres(call, &mut question, page).await?,
        Store::Lake(lake) => from_lake(call, lake, &mut question, page).await?,
    };
    let plan = &question.plan;
    for (column, title) in paged.rows.columns.iter_mut().zip(&plan.titles) {
        column.name.clone_from(title);
    }

    let Paged { rows, compiled, .. } = &paged;
    let (config, server) = (call.toolbox.engine.config(), rows.server.as_deref());
    let declared =
        config.databases.get(&*call.visitor.database).filter(|_| server != Some("primary"));
    let provenance = Provenance {
        metrics: Some(with_their_parts(&question, scene).into_iter().map(Meaning::from).collect()),
        model: &scene.model.digest,
        time_zone: &plan.time_zone,
        sql: Some(&compiled.sql),
        params: Some(compiled.parameters.iter().map(|parameter| &*parameter.text).collect()),
        sources: Some(sources(plan, scene, &rows.last)),
        server,
        as_of: format!("{as_of:.3}"),
        max_lag_seconds: declared.map(|database| database.max_replica_lag.as_secs_f64()),
        audit_id: rows.audit_id,
        omitted: Vec::new(),
    };
    Ok(paged.answer(call).with("provenance", &provenance.bounded()).finish())
}

async fn from_postgres(
    call: &mut Call<'_>,
    question: &mut Question<'_>,
    page: Option<&Page>,
) -> Result<Paged, ToolError> {
    let types =
        if question.needs_types { types(call, &question.outline).await? } else { Vec::new() };
    question.settle(&types)?;
    let (from, first) = (question.plan.to_postgres(), question.first_page(call.policy.max_rows)?);
    call.in_time_zone(&question.plan.time_zone);
    let compile =
        |query: &pgleash_query::Query| query.postgres_over(&from.sql, from.parameters.clone());
    match page::read(call, first, page, compile).await {
        Err(error) => Err(explained(call, error, question).await),
        paged => paged,
    }
}

async fn from_lake(
    call: &mut Call<'_>,
    lake: &Lake,
    question: &mut Question<'_>,
    page: Option<&Page>,
) -> Result<Paged, ToolError> {
    let dialect = lake.store()?.dialect();
    let types = question.outline.lake_types(dialect);
    question.settle(&types.map_err(|mistake| call.misfit(RULE, &mistake.into()))?)?;
    let (plan, first) = (&question.plan, question.first_page(call.policy.max_rows)?);
    let paged = page::scan(call, (lake, &plan.to_lake(dialect)?), first, page).await;
    paged.map_err(|error| plan.broken_claim(&error.message).map_or(error, not_unique))
}

fn with_their_parts<'a>(question: &Question<'a>, scene: &'a Scene) -> Vec<&'a Metric> {
    let (mut all, mut next) = (question.metrics.clone(), 0);
    while let Some(&metric) = all.get(next) {
        for used in metric.uses.iter().map(|at| &scene.model.metrics[*at]) {
            if all.iter().all(|known| known.name != used.name) {
                all.push(used);
            }
        }
        next += 1;
    }
    all
}

/// `last` is a row of the plan's result.
fn sources<'a>(plan: &Plan, scene: &Scene, last: &'a [Option<String>]) -> Vec<Source<'a>> {
    let mut refreshed = last.iter().skip(plan.titles.len());
    let mut sources = Vec::<Source>::new();
    for (dataset, source) in &plan.sources {
        let precalculated = scene.model.datasets[*dataset].is_precalculated()
            || matches!(scene.standings[*dataset], Standing::Readable { kind: 'm', .. });
        let refreshed_at = source.refreshed_at.and_then(|_| refreshed.next()?.as_deref());
        let table = format!("{}.{}", source.table.schema, source.table.name);
        if sources.iter().all(|earlier| earlier.table != table) {
            sources.push(Source {
                table,
                precalculated,
                refreshed_at: precalculated.then_some(refreshed_at),
            });
        }
    }
    sources
}

/// An outline has none of the agent's values, so a fault in it is the model's.
async fn types(call: &Call<'_>, outline: &Plan<'_>) -> Result<Vec<String>, ToolError> {
    match call
        .reader()?
        .describe(&outline.to_postgres_outline(), &[])
        .await
        .map_err(ToolError::from)
    {
        Ok(columns) => Ok(columns.into_iter().map(|(_, type_name)| type_name).collect()),
        Err(error) if is_in_the_sql(&error) => Err(call.misfit(RULE, &error)),
        Err(error) => Err(error.in_our_sql()),
    }
}

fn is_in_the_sql(error: &ToolError) -> bool {
    error.http_status() == 400 && !is_circumstantial(&error.code) && !error.code.starts_with("54")
}

async fn explained(call: &Call<'_>, error: ToolError, question: &Question<'_>) -> ToolError {
    if let Some(claim) = question.plan.broken_claim(&error.message) {
        return not_unique(claim);
    } else if &*error.code == "22023" && error.message.contains("\"TimeZone\"") {
        return call.misfit(RULE, &error);
    } else if is_in_the_sql(&error)
        && let Err(misfit) = types(call, &question.outline).await
        && &*misfit.code == Mistake::MISFIT
    {
        return misfit;
    }
    match &*error.code {
        // Postgres would advise a cast, in SQL that the agent cannot change.
        "42883" | "42804" | "42846" => {
            error.with_hint("A dimension or metric of this type cannot be grouped, ordered or compared in this way.")
        }
        _ => repair::of_tables(error, question.plan.sources.values().map(|source| source.table)),
    }
}

fn not_unique(claim: &Claim) -> ToolError {
    let (table, columns) = (claim.table, claim.column_names().collect::<Vec<_>>());
    let (columns, table) = (columns.join(", "), format!("{}.{}", table.schema, table.name));
    let message = format!(
        "the model takes ({columns}) for a key of {table}, but some of its rows share a value, so a join would count rows twice"
    );
    ToolError::new("21000", RULE, message).with_hint(format!(
        "Leave out the dimensions and filters that need {table}, and tell the operator."
    ))
}
