//! Spares a run of calls on one table its questions to the catalogs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pgleash_engine::Reader;
use pgleash_query::Table;

use crate::ToolError;

/// A grant or a NOT NULL can change under one snapshot. The gate and Postgres still judge each read.
const SHELF_LIFE: Duration = Duration::from_secs(2);
const CAPACITY: usize = 512;
/// A name can be padded with any amount of white space.
const MAX_KEY_BYTES: usize = 256;

/// The agent, the name that it gave, and the snapshot's version, which no two databases share.
type Key = (u32, String, u64);

pub(crate) struct RecentTables(quick_cache::sync::Cache<Key, (Instant, Arc<Table>)>);

impl Default for RecentTables {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(CAPACITY))
    }
}

impl RecentTables {
    /// An earlier answer is given only if it is `good_enough`.
    pub async fn find(
        &self,
        reader: &Reader,
        name: &str,
        good_enough: impl FnOnce(&Table) -> bool,
    ) -> Result<Arc<Table>, ToolError> {
        if name.len() > MAX_KEY_BYTES {
            return super::find(reader, name).await;
        }
        let key = (reader.number(), name.to_owned(), reader.catalog().await?.version());
        match self.0.get(&key) {
            Some((since, table)) if since.elapsed() < SHELF_LIFE && good_enough(&table) => {
                return Ok(table);
            }
            Some((stale, _)) => drop(self.0.remove_if(&key, |(since, _)| *since == stale)),
            None => {}
        }
        // Calls that come meanwhile wait for this one's answer.
        let asked = async { super::find(reader, name).await.map(|table| (Instant::now(), table)) };
        self.0.get_or_insert_async(&key, asked).await.map(|(_, table)| table)
    }
}
