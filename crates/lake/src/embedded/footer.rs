//! Files' metadata, which is read once for each state of a file.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parquet::arrow::async_reader::MetadataFetch;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};
use pgleash_query::lake::Fault;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::Catalog;
use super::storage::Object;

const CACHE_BYTES: u64 = 256 << 20;
const USUAL_BYTES: u64 = 32 << 10;
const MAX_BYTES: u64 = 256 << 20;

/// The lake, the file, and whether its page index is there too.
type Key = (u64, Object, bool);

pub(super) struct Footers {
    cache: Cache<Key, Arc<ParquetMetaData>, BySize>,
    lakes: AtomicU64,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Arc<ParquetMetaData>> for BySize {
    fn weight(&self, _: &Key, footer: &Arc<ParquetMetaData>) -> u64 {
        footer.memory_size() as u64
    }
}

impl Default for Footers {
    fn default() -> Self {
        let items = (CACHE_BYTES / USUAL_BYTES) as usize;
        Self { cache: Cache::with_weighter(items, CACHE_BYTES, BySize), lakes: 0.into() }
    }
}

impl Footers {
    pub fn next_lake(&self) -> u64 {
        self.lakes.fetch_add(1, Relaxed)
    }
}

struct Fetch<'a>(&'a Catalog, &'a Object);

impl MetadataFetch for Fetch<'_> {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        Box::pin(async move {
            if range.end.saturating_sub(range.start) > MAX_BYTES {
                return Err(ParquetError::General("its metadata has over 256 MiB".into()));
            }
            let read = self.0.storage.read(self.1, &[range]).await;
            Ok(read
                .map_err(|fault| ParquetError::External(fault.into()))?
                .pop()
                .unwrap_or_default())
        })
    }
}

impl Catalog {
    pub(super) async fn footer(&self, object: &Object) -> Result<Arc<ParquetMetaData>, Fault> {
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(USUAL_BYTES as usize));
        let load = reader.load_and_finish(Fetch(self, object), object.size);
        self.cached(object, false, async { load.await.map(normalised) }).await
    }

    pub(super) async fn indexed_footer(
        &self,
        object: &Object,
    ) -> Result<Arc<ParquetMetaData>, Fault> {
        let footer = self.footer(object).await?;
        let mut chunks = footer.row_groups().iter().take(1).flat_map(|group| group.columns());
        if chunks.all(|chunk| chunk.offset_index_offset().is_none()) {
            return Ok(footer);
        }
        let load = async {
            let reader = ParquetMetaDataReader::new_with_metadata((*footer).clone());
            let mut reader = reader.with_page_index_policy(PageIndexPolicy::Optional);
            reader.load_page_index(Fetch(self, object)).await?;
            reader.finish()
        };
        self.cached(object, true, load).await
    }

    async fn cached(
        &self,
        object: &Object,
        is_indexed: bool,
        load: impl Future<Output = Result<ParquetMetaData, ParquetError>>,
    ) -> Result<Arc<ParquetMetaData>, Fault> {
        let load = async {
            match AssertUnwindSafe(load).catch_unwind().await {
                Ok(Ok(footer)) => Ok(Arc::new(footer)),
                Ok(Err(ParquetError::External(cause))) => {
                    Err(cause.downcast().map_or_else(|cause| object.corrupt(cause), |fault| *fault))
                }
                Ok(Err(error)) => Err(object.corrupt(error)),
                Err(_) => Err(object.corrupt("its metadata is malformed")),
            }
        };
        let key = (self.number, object.clone(), is_indexed);
        self.shared.footers.cache.get_or_insert_async(&key, load).await
    }
}

/// With Arrow's own schema in it, the same column would have a type for each writer. And some
/// writers leave the file's count of rows at 0, for which the reader would give none.
fn normalised(footer: ParquetMetaData) -> ParquetMetaData {
    let own = footer.file_metadata();
    let rows = footer.row_groups().iter().fold(0, |sum: i64, it| sum.saturating_add(it.num_rows()));
    let (writer, orders) = (own.created_by().map(String::from), own.column_orders().cloned());
    let own = FileMetaData::new(own.version(), rows, writer, None, own.schema_descr_ptr(), orders);
    ParquetMetaData::new(own, footer.into_builder().take_row_groups())
}
