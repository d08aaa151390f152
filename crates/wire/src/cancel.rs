//! The keys by which clients cancel their own statements.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use pgleash_connect::Network;
use pgleash_engine::{Canceller, Engine};
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::startup::{BackendKeyData, SecretKey};
use subtle::ConstantTimeEq;

use crate::salt::SaltKey;

/// Starts the target of a cancel that is passed on, and is followed by its key.
const DOOR: &[u8] = b"wire:";

pub(crate) struct CancelKeys {
    salt_key: SaltKey,
    by_pid: Mutex<HashMap<i32, (Bytes, Canceller)>>,
}

/// Keeps a key valid.
pub(crate) struct Registration {
    keys: Arc<CancelKeys>,
    pid: i32,
}

impl CancelKeys {
    pub(crate) fn new(salt_key: SaltKey) -> Self {
        Self { salt_key, by_pid: Mutex::default() }
    }

    /// The process id signs the key. That adds to the four bytes that protocol 3.0 has for a key,
    /// and lets any proxy of a fleet tell a guess without asking the others.
    pub(crate) fn issue(
        self: &Arc<Self>,
        canceller: Canceller,
        is_long: bool,
    ) -> (BackendKeyData, Registration) {
        loop {
            let key =
                Bytes::copy_from_slice(&rand::random::<[u8; 32]>()[..if is_long { 32 } else { 4 }]);
            let pid = self.salt_key.process_id(&key);
            if let Entry::Vacant(entry) = self.by_pid.lock().entry(pid) {
                entry.insert((key.clone(), canceller));
                let registration = Registration { keys: Arc::clone(self), pid };
                return (BackendKeyData::new(pid, SecretKey::Bytes(key)), registration);
            }
        }
    }

    pub(crate) async fn cancel(&self, request: &CancelRequest, from: Network, engine: &Engine) {
        let key = request.secret_key.to_bytes();
        if request.pid == self.salt_key.process_id(&key) && !self.cancel_here(&key) {
            engine.pass_on_cancel([DOOR, &key].concat(), from).await;
        }
    }

    /// For a cancel that another proxy has passed on.
    pub(crate) fn take(&self, target: &[u8]) -> bool {
        target.strip_prefix(DOOR).is_some_and(|key| self.cancel_here(key))
    }

    fn cancel_here(&self, key: &[u8]) -> bool {
        let pid = self.salt_key.process_id(key);
        let found = self.by_pid.lock().get(&pid).cloned();
        let found = found.filter(|(own, _)| own.ct_eq(key).into());
        found.inspect(|(_, canceller)| canceller.cancel()).is_some()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.keys.by_pid.lock().remove(&self.pid);
    }
}
