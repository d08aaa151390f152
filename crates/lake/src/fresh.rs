//! Answers that are used for a while, and asked for by one caller at a time.

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pgleash_query::lake::Fault;
use quick_cache::sync::Cache;
use tokio::sync::Mutex;

const CAPACITY: usize = 10_000;

type Slot<V> = Arc<Mutex<Option<(Instant, V)>>>;

pub(crate) struct Fresh<K, V>(Cache<K, Slot<V>>);

impl<K: Clone + Eq + Hash, V: Clone> Default for Fresh<K, V> {
    fn default() -> Self {
        Self(Cache::new(CAPACITY))
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Fresh<K, V> {
    /// `ask` gets the answer that is too old, if there is one.
    pub async fn get<F: Future<Output = Result<V, Fault>>>(
        &self,
        key: &K,
        life: Duration,
        ask: impl FnOnce(Option<V>) -> F,
    ) -> Result<V, Fault> {
        let slot = self.0.get_or_insert_with(key, || Ok::<_, Fault>(Slot::default()))?;
        let mut known = slot.lock().await;
        match known.clone() {
            Some((since, value)) if since.elapsed() < life => Ok(value),
            old => {
                let value = ask(old.map(|(_, value)| value)).await?;
                Ok(known.insert((Instant::now(), value)).1.clone())
            }
        }
    }
}
