//! A backend's copies of its clients' named statements. Clients that prepare the same share one.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::names::Unsettled;
use crate::relay::Settings;

/// What a Parse says.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Definition {
    pub text: Box<[u8]>,
    pub types: Vec<u32>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub definition: Arc<Definition>,
    /// Postgres reads a statement's literals under the settings in force when it is parsed.
    settings: u64,
}

struct Prepared {
    /// Never used again, so a request that the server skipped cannot make two names clash.
    number: u64,
    used: u64,
    /// The batch of its Parse, until that is answered.
    pending: Option<u64>,
}

#[derive(Default)]
pub(in crate::relay) struct Copies {
    held: HashMap<Key, Prepared>,
    /// The numbers of those that the backend may have, and that nothing will use again.
    litter: Vec<u64>,
    clock: u64,
}

impl Key {
    pub fn new(definition: Arc<Definition>, settings: &Settings) -> Self {
        Self { definition, settings: FixedState::default().hash_one(settings.parse_key()) }
    }
}

impl Copies {
    /// The number of the copy that a request of `batch` can use.
    pub(super) fn find(&mut self, key: &Key, batch: u64) -> Result<Option<u64>, Unsettled> {
        let Some(copy) = self.held.get_mut(key) else { return Ok(None) };
        if copy.pending.is_some_and(|pending| pending != batch) {
            return Err(Unsettled);
        }
        self.clock += 1;
        copy.used = self.clock;
        Ok(Some(copy.number))
    }

    /// Returns the number to parse it under, and the numbers to close first.
    pub(super) fn add(&mut self, key: Key, batch: u64, capacity: usize) -> (u64, Vec<u64>) {
        while self.held.len() >= capacity
            && let Some((oldest, _)) = self.held.iter().min_by_key(|(_, copy)| copy.used)
        {
            self.retire(&oldest.clone());
        }
        self.clock += 1;
        let number = self.clock;
        self.held.insert(key, Prepared { number, used: number, pending: Some(batch) });
        (number, std::mem::take(&mut self.litter))
    }

    /// Its Parse has succeeded.
    pub(super) fn confirm(&mut self, key: &Key, number: u64) {
        if let Some(copy) = self.held.get_mut(key).filter(|copy| copy.number == number) {
            copy.pending = None;
        }
    }

    pub(super) fn retire(&mut self, key: &Key) {
        self.litter.extend(self.held.remove(key).map(|copy| copy.number));
    }

    /// Its Close was skipped.
    pub(super) fn remains(&mut self, number: u64) {
        self.litter.push(number);
    }

    pub(in crate::relay) fn count(&self) -> usize {
        self.held.len()
    }

    /// The backend has dropped all that it had prepared.
    pub(in crate::relay) fn clear(&mut self) {
        self.held.retain(|_, copy| copy.pending.is_some());
        self.litter.clear();
    }
}
