//! Rules out files by their partitions, and row groups by their statistics, before any is opened.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::physical_plan::ParquetFileMetrics;
use datafusion::datasource::physical_plan::parquet::{
    ParquetAccessPlan, RowGroupAccessPlanFilter, apply_file_schema_type_coercions,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::simplifier::PhysicalExprSimplifier;
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapterFactory,
};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use parquet::file::metadata::ParquetMetaData;

use super::layout::Layout;
use super::snapshot::{File, Snapshot};

/// A request's longest list.
pub(super) const MAX_IN_LIST: usize = 20_000;

type Predicate = Arc<dyn PhysicalExpr>;

fn pruning(predicate: Predicate, schema: &SchemaRef) -> Option<PruningPredicate> {
    let builder = PruningPredicateBuilder::new().with_file_schema(schema.clone());
    builder
        .with_max_in_list_size(MAX_IN_LIST)
        .try_build(predicate)
        .ok()
        .filter(|it| !it.always_true())
}

/// The files whose partitions do not rule out `predicate`, which is over all the table's columns.
pub(super) fn files(table: &Snapshot, predicate: Option<Predicate>) -> Vec<Arc<File>> {
    let predicate = predicate.filter(|_| !table.schema.table_partition_cols().is_empty());
    let kept = predicate.and_then(|it| pruning(it, table.schema.table_schema())?.prune(table).ok());
    let files = table.files.iter().enumerate();
    files
        .filter(|(at, _)| kept.as_ref().is_none_or(|kept| kept[*at]))
        .map(|(_, it)| it.clone())
        .collect()
}

/// Each file is one row, of the partition columns alone.
impl PruningStatistics for Snapshot {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        let (at, _) = self.schema.table_partition_cols().find(&column.name)?;
        ScalarValue::iter_to_array(self.files.iter().map(|file| file.values[at].clone())).ok()
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.min_values(column)
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let (at, _) = self.schema.table_partition_cols().find(&column.name)?;
        let counts = self.files.iter().map(|file| u64::from(file.values[at].is_null()));
        Some(Arc::new(UInt64Array::from_iter_values(counts)))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_value(1, self.files.len())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

/// Judges row groups as DataFusion will when it opens their file.
pub(super) struct RowGroups {
    schema: SchemaRef,
    predicate: Option<Predicate>,
    /// By the address of a layout, which its snapshot keeps alive.
    adapted: HashMap<usize, Option<PruningPredicate>>,
    metrics: ParquetFileMetrics,
}

impl RowGroups {
    /// `predicate` is over `schema`, the columns that are stored in the files.
    pub fn new(schema: SchemaRef, predicate: Option<Predicate>) -> Self {
        let metrics = ParquetFileMetrics::new(0, "", &ExecutionPlanMetricsSet::new());
        Self { schema, predicate, adapted: HashMap::new(), metrics }
    }

    /// Those that may have a row.
    pub fn of(&mut self, layout: &Arc<Layout>, footer: &ParquetMetaData) -> Vec<usize> {
        let adapt = || {
            let predicate = self.predicate.clone()?;
            let coerced = apply_file_schema_type_coercions(&self.schema, &layout.schema);
            let stored = coerced.map_or_else(|| layout.schema.clone(), Arc::new);
            let adapter =
                DefaultPhysicalExprAdapterFactory.create(self.schema.clone(), stored.clone());
            let adapted = adapter.ok()?.rewrite(predicate).ok()?;
            pruning(PhysicalExprSimplifier::new(&stored).simplify(adapted).ok()?, &stored)
        };
        let mut groups =
            RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(footer.num_row_groups()));
        if let Some(predicate) =
            self.adapted.entry(Arc::as_ptr(layout).addr()).or_insert_with(adapt)
        {
            groups.prune_by_statistics_with_metadata(
                predicate.schema(),
                footer,
                predicate,
                &self.metrics,
            );
        }
        groups.row_group_indexes().filter(|at| footer.row_group(*at).num_rows() > 0).collect()
    }
}
