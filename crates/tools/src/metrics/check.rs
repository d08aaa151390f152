//! Holds a semantic model against the live database, as one agent sees it.

use std::collections::BTreeMap;
use std::sync::Arc;

use pgleash_engine::Reader;
use pgleash_policy::{Config, ModelFile};
use pgleash_query::metric::{Fault, Lack, Model, Place, Probe, View};

use super::scene::Scene;
use crate::relation::{Standing, Survey, nearest_tables};
use crate::source::Source;
use crate::{Findings, ToolError};

const UNKNOWN_ZONES: &str = "select convert_to(coalesce(json_agg(zone), '[]')::text, 'UTF8')
    from json_array_elements_text($1::json) zone
    where lower(zone) not in (select lower(name) from pg_timezone_names)";

/// What needs no database.
pub(crate) fn check_text(config: &Config, findings: &mut Findings) {
    for (_, file) in config.semantic_models() {
        match Model::parse(&file.text) {
            Ok(model) => {
                let told = |why| format!("{}; the metric is left out", located(file, why));
                findings.warnings.extend(model.left_out.iter().map(told));
            }
            Err(fault) => findings.faults.push(located(file, &fault)),
        }
    }
}

pub(crate) async fn check(
    config: &Config,
    database: &str,
    source: &Source,
    findings: &mut Findings,
) {
    let Some(file) = super::file(config, database) else { return };
    let Ok(model) = Model::parse(&file.text) else { return };
    match Box::pin(faults(Arc::new(model), source)).await {
        Ok([faults, warnings]) => {
            findings.faults.extend(faults.iter().map(|fault| located(file, fault)));
            findings.warnings.extend(warnings.iter().map(|fault| located(file, fault)));
        }
        Err(error) => {
            findings
                .warnings
                .push(format!("databases.{database}.semantic_model: was not checked: {error}"));
        }
    }
}

fn located(file: &ModelFile, fault: &Fault) -> String {
    format!("{}:{fault}", file.path.display())
}

/// The faults and the warnings. A table or column that the agent may not read is
/// neither: that is hidden from this agent, and checked for others.
async fn faults(model: Arc<Model>, source: &Source) -> Result<[Vec<Fault>; 2], ToolError> {
    let scene = Scene::of(model, source).await?;
    let mut faults = match source {
        Source::Postgres(reader) => unknown_zones(&scene.model, reader).await?,
        Source::Lake(_) => Vec::new(),
    };
    let mut tables = Vec::new();
    if scene.standings.iter().any(|it| matches!(it, Standing::Missing)) {
        tables = source.readable(Survey::Tables).await?;
    }
    for (dataset, standing) in scene.model.datasets.iter().zip(&scene.standings) {
        if let Standing::Missing = standing {
            let (schema, table) = (dataset.schema.as_deref(), &dataset.table);
            let message = match schema {
                Some(schema) => format!("there is no table or view {schema}.{table}"),
                None => format!("there is no table or view {table} on the search path"),
            };
            let has_capitals =
                tables.iter().any(|it| it.name != *table && it.name.eq_ignore_ascii_case(table));
            let advice =
                if has_capitals { "A name with capitals needs double quotes." } else { "" };
            let told = format!("{message}. {}{advice}", nearest_tables(table, &tables));
            faults.push(dataset.place.fault(told.trim_end()));
        }
    }
    let view = scene.view(&|_| true);
    let (mut warnings, policy) = (Vec::from_iter(view.timeless()), &source.policy().name);
    for Probe { place, plan } in view.probes() {
        let plan = match plan {
            Ok(Some(plan)) => plan,
            Ok(None) => continue,
            Err(lack) => {
                faults.extend(missing_column(&view, &lack, place));
                continue;
            }
        };
        let tried = match source {
            Source::Postgres(reader) => reader
                .describe(&plan.to_postgres_statement(), &[])
                .await
                .map(drop)
                .map_err(ToolError::from),
            Source::Lake(lake) => {
                plan.to_lake(lake.store()?.dialect()).map(drop).map_err(ToolError::from)
            }
        };
        match tried {
            Ok(()) => {}
            Err(error) if error.http_status() >= 500 => return Err(error),
            Err(error) if &*error.code == "42501" => {
                warnings
                    .push(place.fault(format!("agents of policy {policy} cannot use it: {error}")));
            }
            Err(error) => faults.push(place.fault(error)),
        }
    }
    Ok([faults, warnings])
}

fn missing_column(view: &View, lack: &Lack, place: &Place) -> Option<Fault> {
    let (table, name) = (view.tables[lack.dataset].as_ref()?, lack.column.as_ref()?);
    let mistake = table.column(name).err().filter(|_| !view.withholds(lack))?;
    Some(place.fault(format_args!("{}. {}", mistake.message, mistake.hint.unwrap_or_default())))
}

async fn unknown_zones(model: &Model, reader: &Reader) -> Result<Vec<Fault>, ToolError> {
    let metrics = model.metrics.iter().rev().filter(|metric| metric.time_zone != "UTC");
    let first_users: BTreeMap<_, _> = metrics.map(|it| (&*it.time_zone, &it.place)).collect();
    if first_users.is_empty() {
        return Ok(Vec::new());
    }
    let zones = serde_json::json!(first_users.keys().collect::<Vec<_>>());
    let unknown = reader.inquire(UNKNOWN_ZONES, &zones.to_string()).await?;
    let unknown: Vec<String> = serde_json::from_str(&unknown).unwrap_or_default();
    let fault = |zone: &String| {
        Some(first_users.get(&**zone)?.fault(format!("Postgres has no time zone {zone}")))
    };
    Ok(unknown.iter().filter_map(fault).collect())
}
