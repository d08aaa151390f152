//! A connection to the state store that callers take in turn.

use std::sync::Arc;

use pgleash_ledger::store::{Store, StoreError};
use pgleash_policy::Config;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

pub(crate) struct SharedStore(Arc<Mutex<Store>>);

impl SharedStore {
    pub fn open(config: &Config) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(Mutex::new(Store::open(config)?))))
    }

    /// Runs `work` off the I/O threads. Once that has begun, it runs to its end.
    pub async fn with<T: Send + 'static, E: From<StoreError> + Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let mut store = self.0.clone().lock_owned().await;
        let done = spawn_blocking(move || {
            store.resume()?;
            work(&store)
        });
        done.await
            .unwrap_or_else(|error| Err(StoreError::from(std::io::Error::other(error)).into()))
    }
}
