//! Plans and runs one statement.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider,
};
use datafusion::common::SchemaError;
use datafusion::common::config::ConfigOptions;
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionConfig;
use datafusion::scalar::ScalarValue;
use pgleash_query::lake::{Fault, Run, Statement};

use super::prune::MAX_IN_LIST;
use super::reader::Meter;
use super::scan::{BATCH_ROWS, Scan};
use super::snapshot::Snapshot;
use super::types::{UTC, data_type, datum};
use super::{Catalog, blame, functions};
use crate::workers::{Outlet, cores};

const LARGE_ROWS: u64 = 1_000_000;
const LARGE_BATCH_ROWS: usize = 65_536;
/// No more are spelled than an answer is likely to take.
const ROWS_AT_ONCE: usize = 512;
/// What a model's expression may have, with the conversions around each level.
const MAX_DEPTH: usize = 2_000;

/// Has no table, and can reach no file: a query gets its own.
pub(super) fn session() -> SessionState {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    let options = config.options_mut();

    options.sql_parser.parse_float_as_decimal = true;
    // Room to merge what has been spilled, which nothing is.
    options.execution.sort_spill_reservation_bytes = 0;
    let parquet = &mut options.execution.parquet;
    (parquet.pushdown_filters, parquet.reorder_filters) = (true, true);

    parquet.max_in_list_size = MAX_IN_LIST;
    let config = config
        .set_str("datafusion.execution.time_zone", UTC)
        .set_usize("datafusion.sql_parser.recursion_limit", MAX_DEPTH);

    let mut builder = SessionStateBuilder::new().with_config(config).with_default_features();
    builder.scalar_functions().get_or_insert_default().extend(functions::all());
    builder.table_functions().take();
    builder.build()
}

/// An aggregate's groups are split among many small hash tables, each of which takes its rows in
/// long batches and so stays in the processor's cache. With a million groups that doubles the speed.
/// The files are still read by as many readers as there are cores.
fn spread(options: &mut ConfigOptions) {
    let cores = cores();
    options.execution.target_partitions = (8 * cores).min(64).max(cores);
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.repartition_file_scans = false;
    // It costs a tenth of a scan even where there is no filter for it to serve.
    options.execution.parquet.max_predicate_cache_size = Some(0);
}

/// The whole result, which its LIMIT bounds.
pub(super) async fn execute(
    catalog: &Arc<Catalog>,
    tables: Vec<Arc<Snapshot>>,
    run: &Run,
) -> Result<Vec<RecordBatch>, Fault> {
    let (meter, statement) = (Meter::new(catalog, run), &run.statement);
    statement.check_against(tables.iter().map(|it| &*it.listed))?;
    tables
        .iter()
        .filter(|it| it.files.is_empty())
        .try_for_each(|it| it.listed.fault.clone().map_or(Ok(()), Err))?;
    let is_large =
        statement.is_aggregated && tables.iter().any(|it| it.listed.rows > Some(LARGE_ROWS));
    let executed = async {
        let schema = Arc::new(MemorySchemaProvider::new());
        for table in tables {
            let name = table.listed.table.name.clone();
            let scan = Scan { table, meter: meter.clone(), is_page: !statement.is_aggregated };
            schema.register_table(name, Arc::new(scan))?;
        }
        let mut state = (*catalog.shared.session).clone();
        if is_large {
            spread(state.config_mut().options_mut());
        }
        let (names, only) =
            (&state.config_options().catalog, Arc::new(MemoryCatalogProvider::new()));
        let list = Arc::new(MemoryCatalogProviderList::new());
        only.register_schema(&names.default_schema, schema)?;
        list.register_catalog(names.default_catalog.clone(), only);
        state.register_catalog_list(list);
        state.mark_start_execution();

        let values = statement.compiled.parameters.iter().map(|it| ScalarValue::from(&*it.text));
        let plan = state.create_logical_plan(&statement.compiled.sql).await?;
        let plan = state
            .create_physical_plan(&plan.with_param_values(values.collect::<Vec<_>>())?)
            .await?;
        // A page stops reading once no row group can hold a better row, which no footer tells.
        if statement.is_aggregated {
            meter.check_expected().map_err(|fault| meter.fail(fault))?;
        }
        // Production data is never spilled to a disk.
        let disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime = RuntimeEnvBuilder::from_runtime_env(state.runtime_env());
        let runtime = runtime
            .with_memory_pool(meter.pool.clone())
            .with_disk_manager_builder(disk)
            .build_arc()?;
        let config = state.config().clone().with_batch_size(meter.batch_rows(if is_large {
            LARGE_BATCH_ROWS
        } else {
            BATCH_ROWS
        }));
        let context = TaskContext::from(&state).with_runtime(runtime).with_session_config(config);
        collect(blame::around_scans(plan, &meter)?, Arc::new(context)).await
    };
    executed.await.map_err(|error| meter.fault().unwrap_or_else(|| fault(&error)))
}

pub(super) async fn deliver(
    batches: Vec<RecordBatch>,
    statement: &Statement,
    outlet: Outlet,
) -> Result<(), Fault> {
    let Statement { kinds, zone, .. } = statement;
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    for batch in batches {
        let columns = batch.columns().iter().zip(kinds);
        let columns = columns.map(|(it, kind)| cast_with_options(it, &data_type(kind), &strict));
        let columns =
            columns.collect::<Result<Vec<_>, _>>().map_err(|error| fault(&error.into()))?;
        let row = |at| {
            let values =
                columns.iter().zip(kinds).map(|(it, kind)| datum(it, at, kind).spell(kind, zone));
            statement.finish(values.collect())
        };
        for start in (0..batch.num_rows()).step_by(ROWS_AT_ONCE) {
            let rows = (start..batch.num_rows()).take(ROWS_AT_ONCE).map(row).collect();
            if outlet.send(rows).await.is_err() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// The SQLSTATE of an error that a value has caused.
pub(super) fn data_exception(message: &str) -> Option<&'static str> {
    let known = [
        ("Arithmetic overflow", "22003"),
        ("too large to store", "22003"),
        ("Cast error", "22P02"),
        ("Parser error", "22007"),
    ];
    known.into_iter().find(|(words, _)| message.contains(words)).map(|(_, code)| code)
}

fn fault(error: &DataFusionError) -> Fault {
    let root = error.find_root();
    let message = root.message().into_owned();
    let code = match root {
        DataFusionError::ResourcesExhausted(_) => return Fault::Memory,
        // The last file that had a column has gone.
        DataFusionError::SchemaError(error, _)
            if matches!(**error, SchemaError::FieldNotFound { .. }) =>
        {
            return Fault::Changed("the table".into());
        }
        _ if message.contains("DiskManager is disabled") => return Fault::Memory,
        DataFusionError::Execution(_) | DataFusionError::ArrowError(..) => "22000",
        _ => "XX000",
    };
    Fault::Query { code: data_exception(&message).unwrap_or(code), message }
}
