//! What a running process cannot change, and what its command line may.

use std::sync::Arc;

use crate::{Config, Mode};

impl Config {
    /// Takes from `running` what only a restart can change, and warns of each difference.
    pub fn keep_fixed(&mut self, running: &Self) {
        let (listen, old) = (&mut self.listen, &running.listen);
        let kept = [
            ("state_dir", keep(&mut self.state_dir, &running.state_dir)),
            ("state_store", keep(&mut self.state_store, &running.state_store)),
            ("audit", keep(&mut self.audit, &running.audit)),
            ("log.format", keep(&mut self.log.format, &running.log.format)),
            ("listen.postgres", keep(&mut listen.postgres, &old.postgres)),
            ("listen.unix", keep(&mut listen.unix, &old.unix)),
            ("listen.http", keep(&mut listen.http, &old.http)),
        ];
        let changed = kept.into_iter().filter(|(_, differed)| *differed);
        self.warnings
            .extend(changed.map(|(key, _)| format!("{key} keeps its value until a restart")));
    }

    pub fn observe_all(&mut self) {
        self.policies.values_mut().for_each(|policy| Arc::make_mut(policy).mode = Mode::Observe);
    }

    /// The names of the policies that refuse nothing.
    pub fn observing(&self) -> impl Iterator<Item = &str> {
        let observing = self.policies.values().filter(|policy| policy.mode == Mode::Observe);
        observing.map(|policy| policy.name.as_str())
    }
}

/// Whether they differed.
fn keep<T: Clone + PartialEq>(new: &mut T, running: &T) -> bool {
    std::mem::replace(new, running.clone()) != *running
}
