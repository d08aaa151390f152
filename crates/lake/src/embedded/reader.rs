//! Every byte that a query reads passes here, and is counted against its caps.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use pgleash_query::lake::{Fault, Run};

use super::Catalog;
use super::snapshot::File;

/// Each thread has a few batches in hand, which no pool counts.
const BATCHES_IN_MEMORY: u64 = 64;

/// What one query has used.
pub(super) struct Meter {
    pub catalog: Arc<Catalog>,
    pub pool: Arc<dyn MemoryPool>,
    max_memory: u64,
    max_bytes: u64,
    scanned: Arc<AtomicU64>,
    /// What the footers say that its scans have to read, if none stops early.
    expected: AtomicU64,
    batch_rows: AtomicU64,
    /// The first, which DataFusion's layers would turn into text.
    fault: OnceLock<Fault>,
    scans: Mutex<Vec<Weak<Readers>>>,
}

impl Meter {
    pub fn new(catalog: &Arc<Catalog>, run: &Run) -> Arc<Self> {
        let max_memory = run.policy.lake.max_memory.as_u64();
        Arc::new(Self {
            catalog: catalog.clone(),
            pool: Arc::new(GreedyMemoryPool::new(max_memory.try_into().unwrap_or(usize::MAX))),
            max_memory,
            max_bytes: run.policy.lake.max_scan_bytes.as_u64(),
            scanned: run.scanned.clone(),
            expected: 0.into(),
            batch_rows: u64::MAX.into(),
            fault: OnceLock::new(),
            scans: Mutex::default(),
        })
    }

    pub fn fail(&self, fault: Fault) -> DataFusionError {
        DataFusionError::Execution(self.fault.get_or_init(|| fault).to_string())
    }

    pub fn fault(&self) -> Option<Fault> {
        self.fault.get().cloned()
    }

    pub fn expect(&self, bytes: u64) {
        self.expected.update(Relaxed, Relaxed, |sum| sum.saturating_add(bytes));
    }

    pub fn check_expected(&self) -> Result<(), Fault> {
        let bytes = self.expected.load(Relaxed);
        if bytes > self.max_bytes { Err(Fault::Scan(Some(bytes))) } else { Ok(()) }
    }

    /// Makes the query's batches small enough for rows of this size.
    pub fn expect_rows_of(&self, bytes: u64) -> Result<(), Fault> {
        self.batch_rows.fetch_min(self.max_memory / BATCHES_IN_MEMORY / bytes.max(1), Relaxed);
        if bytes > self.max_memory { Err(Fault::Memory) } else { Ok(()) }
    }

    pub fn batch_rows(&self, most: usize) -> usize {
        self.batch_rows.load(Relaxed).clamp(1, most as u64) as usize
    }

    /// Not every footer tells what strings take once they are copied out of their dictionary, and
    /// a sort copies them before it asks the pool.
    pub fn check_batch(&self, batch: &RecordBatch) -> Result<(), DataFusionError> {
        let bytes =
            |column: &ArrayRef| match (column.as_string_view_opt(), column.as_binary_view_opt()) {
                (Some(texts), _) if !texts.data_buffers().is_empty() => {
                    texts.total_buffer_bytes_used()
                }
                (_, Some(bytes)) => bytes.total_buffer_bytes_used(),
                _ => 0,
            };
        let bytes: usize = batch.columns().iter().map(bytes).sum();
        if bytes as u64 > self.max_memory { Err(self.fail(Fault::Memory)) } else { Ok(()) }
    }

    /// Ours, as a plan holds them.
    pub fn readers(&self, held: &Arc<dyn ParquetFileReaderFactory>) -> Option<Arc<Readers>> {
        self.scans
            .lock()
            .iter()
            .find(|it| std::ptr::addr_eq(it.as_ptr(), Arc::as_ptr(held)))?
            .upgrade()
    }
}

/// Those of one scan.
pub(super) struct Readers {
    pub meter: Arc<Meter>,
    wants_page_index: bool,
    /// By the partition of the plan that reads it.
    pub current: Mutex<HashMap<usize, Arc<File>>>,
}

impl Readers {
    pub fn new(meter: &Arc<Meter>, wants_page_index: bool) -> Arc<Self> {
        let readers =
            Arc::new(Self { meter: meter.clone(), wants_page_index, current: Mutex::default() });
        meter.scans.lock().push(Arc::downgrade(&readers));
        readers
    }
}

impl fmt::Debug for Readers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Readers")
    }
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        read: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>, DataFusionError> {
        let file = read.extension::<Arc<File>>().cloned();
        let file =
            file.ok_or_else(|| DataFusionError::Internal("a file is not of the lake".into()))?;
        self.current.lock().insert(partition, file.clone());
        let memory = MemoryConsumer::new("column chunks").register(&self.meter.pool);
        Ok(Box::new(Reader {
            meter: self.meter.clone(),
            file,
            memory,
            wants_page_index: self.wants_page_index,
        }))
    }
}

struct Reader {
    meter: Arc<Meter>,
    file: Arc<File>,
    /// For the last bytes that were read, which are held until they are decoded.
    memory: MemoryReservation,
    wants_page_index: bool,
}

impl Reader {
    async fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, Fault> {
        let Meter { catalog, scanned, max_bytes, .. } = &*self.meter;
        let object = &self.file.found.object;
        let bytes = ranges.iter().map(|it| it.end.min(object.size).saturating_sub(it.start)).sum();
        let within = |sum: u64| sum.checked_add(bytes).filter(|sum| sum <= max_bytes);
        scanned.try_update(Relaxed, Relaxed, within).map_err(|_| Fault::Scan(None))?;
        self.memory.try_resize(bytes as usize).map_err(|_| Fault::Memory)?;
        catalog.storage.read(object, ranges).await
    }

    fn failed(&self, fault: Fault) -> ParquetError {
        ParquetError::External(self.meter.fail(fault).into())
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        Box::pin(async { Ok(self.get_byte_ranges(vec![range]).await?.pop().unwrap_or_default()) })
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        Box::pin(async move { self.read(&ranges).await.map_err(|fault| self.failed(fault)) })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        Box::pin(async move {
            let (catalog, object) = (&self.meter.catalog, &self.file.found.object);
            let footer = match self.wants_page_index {
                true => catalog.indexed_footer(object).await,
                false => catalog.footer(object).await,
            };
            footer.map_err(|fault| self.failed(fault))
        })
    }
}
