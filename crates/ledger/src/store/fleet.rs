//! What only a fleet needs of its store: common keys, and a way for cancels from proxy to proxy.

use std::time::Duration;

use pgleash_policy::Config;

use super::value::values;
use super::{Store, StoreError};

/// The random key of this name, which the first process to ask makes: in the fleet's store, or
/// else as a file in the state folder.
pub fn lasting_key(config: &Config, name: &str) -> Result<Vec<u8>, StoreError> {
    if config.state_store.is_none() {
        let key = pgleash_connect::lasting_key(&config.state_dir.join(name));
        return key.map_err(|fault| StoreError::new("'s keys".into(), fault));
    }
    let sql = "insert into keys values ($1, $2) on conflict (name) do update set key = keys.key returning key";
    Store::open(config)?.single(sql, values![name, &rand::random::<[u8; 32]>()[..]])
}

impl Store {
    /// Each is a target, and the time after which it is void.
    pub fn post_cancels(&self, cancels: &[(Vec<u8>, Duration)]) -> Result<(), StoreError> {
        let runs =
            cancels.iter().map(|(target, life)| values![&target[..], life.as_millis() as i64]);
        self.execute_each(
            "insert into cancels values ($1, now() + $2 * interval '1 ms')",
            runs.collect(),
        )
    }

    /// Those that any proxy has posted, each with the time that it has left.
    pub fn cancels(&self) -> Result<Vec<(Vec<u8>, Duration)>, StoreError> {
        let sql = "with void as (
                delete from cancels where ctid in (select ctid from cancels where void_at <= now() for update skip locked))
            select target, (extract(epoch from max(void_at) - now()) * 1000)::bigint
            from cancels where void_at > now() group by target";
        self.select(sql, Vec::new(), |row| {
            Ok((row.take()?, Duration::from_millis(row.take::<u32>()?.into())))
        })
    }

    pub fn remove_cancels(&self, targets: &[Vec<u8>]) -> Result<(), StoreError> {
        let runs = targets.iter().map(|target| values![&target[..]]).collect();
        self.execute_each("delete from cancels where target = $1", runs)
    }

    /// True for one proxy at a time, until its connection ends.
    pub fn claim_lead(&self) -> Result<bool, StoreError> {
        self.link.claim_lead().map_err(|fault| self.error(fault))
    }
}
