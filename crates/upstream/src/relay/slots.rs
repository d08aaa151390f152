//! Which statements a backend has prepared, under which names.
//!
//! Names come from a fixed set, and each Parse follows a Close of its name. So a request that the
//! server skipped can leave no more behind than a slot that we wrongly think is empty.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use bytes::BytesMut;
use foldhash::HashMap;

use super::{Form, Settings, Shape, Statement, frame};

const CAPACITY: usize = 256;
/// Larger statements are parsed at each use, which bounds a backend's memory.
const MAX_KEPT_BYTES: usize = 32 * 1024;

/// The proxy's own statements that are worth keeping prepared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Own {
    Begin,
    Rollback,
    Assign,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    Unnamed,
    Kept(u8),
    Own(Own),
    /// For the proxy's other statements.
    Scratch,
}

impl Slot {
    pub fn put_name(self, buffer: &mut BytesMut) {
        let name: &[u8] = match self {
            Self::Unnamed => b"",
            Self::Kept(index) => {
                buffer.extend_from_slice(b"pgleash_");
                &[b'0' + index / 100, b'0' + index / 10 % 10, b'0' + index % 10]
            }
            Self::Own(Own::Begin) => b"pgleash_begin",
            Self::Own(Own::Rollback) => b"pgleash_rollback",
            Self::Own(Own::Assign) => b"pgleash_assign",
            Self::Scratch => b"pgleash_scratch",
        };
        frame::put_string(buffer, name);
    }
}

struct Kept {
    key: u64,
    statement: Arc<Statement>,
    settings: Arc<Settings>,
    shape: Option<Arc<Shape>>,
    used: u64,
}

#[derive(Default)]
pub(super) struct Slots {
    kept: Vec<Option<Kept>>,
    index: HashMap<u64, u8>,
    unnamed: Weak<Statement>,
    own: [bool; 3],
    uses: u64,
}

impl Slots {
    /// The slot that already holds `statement`, in the shape that its client was promised.
    pub fn find(&mut self, statement: &Arc<Statement>, settings: &Arc<Settings>) -> Option<Slot> {
        if !is_kept(statement) {
            return (self.unnamed.as_ptr() == Arc::as_ptr(statement)).then_some(Slot::Unnamed);
        }
        let index = *self.index.get(&self.key(statement, settings))?;
        let kept = self.kept.get_mut(usize::from(index))?.as_mut()?;
        let serves = kept.statement.identity() == statement.identity()
            && kept.settings.parses_alike(settings)
            && match &kept.shape {
                Some(shape) => statement.promise(shape),
                None => Arc::ptr_eq(&kept.statement, statement),
            };
        self.uses += 1;
        kept.used = self.uses;
        serves.then_some(Slot::Kept(index))
    }

    /// Gives `statement` a slot, which the caller is about to parse it into.
    pub fn assign(&mut self, statement: &Arc<Statement>, settings: &Arc<Settings>) -> Slot {
        if !is_kept(statement) {
            self.unnamed = Arc::downgrade(statement);
            return Slot::Unnamed;
        }
        let key = self.key(statement, settings);
        let index = self.index.get(&key).copied().unwrap_or_else(|| self.vacancy());
        self.forget(Slot::Kept(index));
        self.index.insert(key, index);
        let (statement, settings) = (statement.clone(), settings.clone());
        self.kept[usize::from(index)] =
            Some(Kept { key, statement, settings, shape: None, used: self.uses });
        Slot::Kept(index)
    }

    /// True the first time: the caller must then parse it.
    pub fn claim(&mut self, own: Own) -> bool {
        !std::mem::replace(&mut self.own[own as usize], true)
    }

    pub fn described(&mut self, slot: Slot, statement: &Statement, shape: &Arc<Shape>) {
        if let Slot::Kept(index) = slot
            && let Some(Some(kept)) = self.kept.get_mut(usize::from(index))
            && kept.statement.identity() == statement.identity()
        {
            kept.shape = Some(shape.clone());
        }
    }

    pub fn forget(&mut self, slot: Slot) {
        match slot {
            Slot::Unnamed => self.unnamed = Weak::new(),
            Slot::Own(own) => self.own[own as usize] = false,
            Slot::Scratch => {}
            Slot::Kept(index) => {
                if let Some(kept) = self.kept.get_mut(usize::from(index)).and_then(Option::take) {
                    self.index.remove(&kept.key);
                }
            }
        }
    }

    fn vacancy(&mut self) -> u8 {
        if self.kept.len() < CAPACITY && self.index.len() == self.kept.len() {
            self.kept.push(None);
        }
        let age = |index: &usize| self.kept[*index].as_ref().map(|kept| kept.used);
        (0..self.kept.len()).min_by_key(age).unwrap_or(0) as u8
    }

    fn key(&self, statement: &Statement, settings: &Settings) -> u64 {
        let mut hasher = self.index.hasher().build_hasher();
        statement.identity().hash(&mut hasher);
        settings.parse_key().hash(&mut hasher);
        hasher.finish()
    }
}

fn is_kept(statement: &Statement) -> bool {
    statement.form() != Form::Unnamed && statement.bytes().len() <= MAX_KEPT_BYTES
}
