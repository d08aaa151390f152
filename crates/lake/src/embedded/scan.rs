//! A snapshot as one query's table.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::config::TableParquetOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use futures_util::{StreamExt, TryStreamExt, stream};
use parquet::file::metadata::ParquetMetaData;
use pgleash_query::Column;
use pgleash_query::lake::Fault;

use super::listing::AT_ONCE;
use super::prune::{self, RowGroups};
use super::reader::{Meter, Readers};
use super::snapshot::{File, Snapshot};

use crate::workers::cores;

pub(super) const BATCH_ROWS: usize = 8_192;

pub(super) struct Scan {
    pub table: Arc<Snapshot>,
    pub meter: Arc<Meter>,
    /// It ends in a top-N, which reads less if it starts with the likeliest files.
    pub is_page: bool,
}

/// What is left to read.
#[derive(Default)]
struct Load {
    files: Vec<PartitionedFile>,
    rows: u64,
    bytes: u64,
    /// Of a row, once it is decompressed, in the row group where they are largest.
    row_bytes: u64,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table.listed.table.name)
    }
}

#[async_trait::async_trait]
impl TableProvider for Scan {
    fn schema(&self) -> SchemaRef {
        self.table.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (all, stored) = (self.schema(), self.table.schema.file_schema());
        let projection =
            projection.map_or_else(|| (0..all.fields().len()).collect(), <[_]>::to_vec);
        let over = |schema: &SchemaRef| {
            let fits =
                |it: &&Expr| it.column_refs().iter().all(|it| schema.index_of(&it.name).is_ok());
            let predicate = conjunction(filters.iter().filter(fits).cloned())?;
            state.create_physical_expr(predicate, &DFSchema::try_from(schema.clone()).ok()?).ok()
        };
        let columns: Vec<_> =
            projection.iter().map(|at| &self.table.listed.table.columns[*at]).collect();
        let files = prune::files(&self.table, over(&all));
        let load = self.load(files, &columns, RowGroups::new(stored.clone(), over(stored))).await;
        let load = load.map_err(|fault| self.meter.fail(fault))?;
        if load.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(all.project(&projection)?.into())));
        }
        self.meter.expect(load.bytes);
        self.meter.expect_rows_of(load.row_bytes).map_err(|fault| self.meter.fail(fault))?;
        let readers = Readers::new(&self.meter, !filters.is_empty() || self.is_page);
        let global = state.config_options().execution.parquet.clone();
        let options = TableParquetOptions { global, ..TableParquetOptions::default() };
        let source = ParquetSource::new(self.table.schema.clone())
            .with_table_parquet_options(options)
            .with_parquet_file_reader_factory(readers);
        let mut statistics = Statistics::new_unknown(&all);
        statistics.num_rows = Precision::Inexact(load.rows as usize);
        statistics.total_byte_size = Precision::Inexact(load.bytes as usize);
        let config =
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
                .with_file_groups(FileGroup::new(load.files).split_files(cores()))
                .with_statistics(statistics)
                .with_batch_size(Some(self.meter.batch_rows(BATCH_ROWS)))
                .with_projection_indices(Some(projection))?;
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

impl Scan {
    async fn load(
        &self,
        files: Vec<Arc<File>>,
        columns: &[&Column],
        mut groups: RowGroups,
    ) -> Result<Load, Fault> {
        let (keys, columns): (Vec<&Column>, Vec<_>) =
            columns.iter().partition(|it| self.table.listed.partitioned_by.contains(&it.name));
        self.table.files.iter().try_for_each(|file| file.check_partitions(&keys))?;
        let catalog = &self.meter.catalog;
        let with_footer = |file: Arc<File>| async move {
            let (layout, _) = file.outline.clone()?;
            Ok::<_, Fault>((catalog.footer(&file.found.object).await?, layout, file))
        };
        let (mut load, mut checked) = (Load::default(), HashSet::new());
        // A few large files are read in pieces, which the readers take as they become free.
        let pieces = if self.is_page { 1 } else { (8 * cores()).div_ceil(files.len().max(1)) };
        let mut files = stream::iter(files).map(with_footer).buffered(AT_ONCE);
        while let Some((footer, layout, file)) = files.try_next().await? {
            tokio::task::coop::consume_budget().await;
            if checked.insert(Arc::as_ptr(&layout).addr()) {
                layout.check(&columns).map_err(|cause| file.found.object.corrupt(cause))?;
            }
            let kept = groups.of(&layout, &footer);
            load.count(&footer, &kept, &columns);
            for piece in kept.chunks(kept.len().div_ceil(pieces).max(1)) {
                load.files.push(
                    self.to_read(file.clone(), &footer, piece)
                        .with_arrow_schema(layout.schema.clone()),
                );
            }
        }
        Ok(load)
    }

    fn to_read(
        &self,
        file: Arc<File>,
        footer: &ParquetMetaData,
        kept: &[usize],
    ) -> PartitionedFile {
        let mut plan = ParquetAccessPlan::new_none(footer.num_row_groups());
        kept.iter().for_each(|at| plan.scan(*at));
        // The name only orders them: our own readers find the file by its extension.
        let mut read =
            PartitionedFile::new(hex::encode(&file.found.object.path), file.found.object.size);
        read = read.with_partition_values(file.values.clone()).with_extension(plan);
        // Inexact, or a float column that has one number and some NaN would pass for a constant.
        let statistics = || {
            let exact = DFParquetMetadata::statistics_from_parquet_metadata(
                footer,
                self.table.schema.file_schema(),
            );
            Some(Arc::new(exact.ok()?.to_inexact()))
        };
        if self.is_page
            && let Some(statistics) = file.statistics.get_or_init(statistics)
        {
            read = read.with_statistics(statistics.clone());
        }
        read.with_extension(file)
    }
}

impl Load {
    fn count(&mut self, footer: &ParquetMetaData, kept: &[usize], columns: &[&Column]) {
        let schema = footer.file_metadata().schema_descr();
        let is_read =
            |leaf: &usize| columns.iter().any(|it| it.name == schema.get_column_root(*leaf).name());
        let leaves: Vec<_> = (0..schema.num_columns()).filter(is_read).collect();
        for group in kept.iter().map(|at| footer.row_group(*at)) {
            let chunks = || leaves.iter().filter_map(|leaf| group.columns().get(*leaf));
            let (rows, add) =
                (group.num_rows() as u64, |sum: u64, size: i64| sum.saturating_add(size as u64));
            self.rows = self.rows.saturating_add(rows);
            self.bytes = chunks().map(|it| it.compressed_size()).fold(self.bytes, add);
            // A dictionary has each string once.
            let decoded = chunks().map(|it| {
                it.uncompressed_size().max(it.unencoded_byte_array_data_bytes().unwrap_or(0))
            });
            self.row_bytes = self.row_bytes.max(decoded.fold(0, add) / rows);
        }
    }
}
