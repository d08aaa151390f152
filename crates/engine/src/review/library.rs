//! Where each entry stands and which tools that gives, as this process knows it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use pgleash_ledger::store::{Continuity, Store, StoreError};
use pgleash_policy::VettedQuery;

use super::Standing;
use crate::Engine;

type Tools = Arc<BTreeMap<String, VettedQuery>>;

#[derive(Default)]
pub(crate) struct Library {
    shelves: RwLock<Shelves>,
    /// Refusals of entries that exist, which are stored in batches.
    sightings: Mutex<HashMap<String, i64>>,
}

#[derive(Default)]
struct Shelves {
    revision: i64,
    entries: HashMap<String, Arc<Standing>>,
    /// By database.
    tools: HashMap<String, Tools>,
}

impl Library {
    pub fn follow(&self, store: &mut Store) -> Result<(), StoreError> {
        let is_replaced = store.resume()? != Continuity::Unbroken;
        let known = self.shelves.read().revision;
        let (revision, mut changed) = store.reviews_since(known)?;
        let starts_over =
            is_replaced || revision < known || revision > known && store.is_another()?;
        if starts_over {
            changed = store.reviews_since(0)?.1;
        } else if changed.is_empty() {
            return Ok(());
        }
        let shelves = &mut *self.shelves.write();
        shelves.entries.retain(|_, _| !starts_over);
        for stored in changed {
            match Standing::read(&stored) {
                Ok(standing) => _ = shelves.entries.insert(stored.id, Arc::new(standing)),
                Err(error) => {
                    tracing::error!("{error}");
                    shelves.entries.remove(&stored.id);
                }
            }
        }
        let mut tools = HashMap::<String, Tools>::new();
        for entry in shelves.entries.values() {
            for tool in entry.approvals.iter().flat_map(|terms| &terms.tool) {
                Arc::make_mut(tools.entry(entry.database.clone()).or_default())
                    .insert(tool.name.clone(), tool.query());
            }
        }
        (shelves.revision, shelves.tools) = (revision, tools);
        Ok(())
    }

    pub fn has_sightings(&self) -> bool {
        !self.sightings.lock().is_empty()
    }

    pub fn store_sightings(&self, store: &Store) -> Result<(), StoreError> {
        let sightings = std::mem::take(&mut *self.sightings.lock());
        if sightings.is_empty() { Ok(()) } else { store.count_sightings(sightings.iter()) }
    }

    pub(super) fn standing(&self, id: &str) -> Option<Arc<Standing>> {
        self.shelves.read().entries.get(id).cloned()
    }

    pub(super) fn note_sighting(&self, id: &str) {
        *self.sightings.lock().entry(id.to_owned()).or_default() += 1;
    }

    /// How many entries wait in all, and how many of those for this agent.
    pub(super) fn waiting(&self, agent: &str) -> (u32, u32) {
        let shelves = self.shelves.read();
        let waiting = shelves.entries.values().filter(|it| it.state.is_waiting());
        waiting.fold((0, 0), |(all, own), it| (all + 1, own + u32::from(it.agent == agent)))
    }
}

impl Engine {
    /// The queries that reviewers have named as tools.
    pub fn approved_tools(&self, database: &str) -> Tools {
        self.library.shelves.read().tools.get(database).cloned().unwrap_or_default()
    }

    pub fn waiting_reviews(&self) -> u32 {
        self.library.waiting("").0
    }
}
