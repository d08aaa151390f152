//! Warns of the names in a policy that match nothing, since a denied table that was misspelt or
//! renamed is denied no more.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use pgleash_gate::Catalog;
use pgleash_policy::Config;

use super::Directory;

/// What the log has said of one database.
#[derive(Default)]
pub(crate) struct Unmatched {
    basis: Option<(Weak<Config>, u64)>,
    warnings: BTreeSet<String>,
}

pub fn unmatched_names(config: &Config, database: &str, catalog: &Catalog) -> Vec<String> {
    let mut warnings = Vec::new();
    let entry = config.entry_of(database);
    for policy in config.policies.values().filter(|policy| policy.admits(entry)) {
        for (key, entry) in pgleash_gate::unmatched_names(policy, catalog) {
            let policy = &policy.name;
            warnings.push(format!(
                "policies.{policy}.{key}: {entry} matches nothing in database {database}"
            ));
        }
    }
    warnings
}

impl Directory {
    /// Once for each name, after a change of the config or of a catalog.
    pub(super) fn warn_of_unmatched_names(&mut self) {
        for (name, site) in &mut self.sites {
            let Some(Ok(catalog)) = site.upstream.as_ref().map(|it| it.catalog()) else { continue };
            let Unmatched { basis, warnings } = &mut site.unmatched;
            let (config, version) = (Arc::downgrade(&self.config), catalog.version());
            if basis.as_ref().is_some_and(|last| last.0.ptr_eq(&config) && last.1 == version) {
                continue;
            }
            let today: BTreeSet<_> =
                unmatched_names(&self.config, name, &catalog).into_iter().collect();
            today.difference(warnings).for_each(|warning| tracing::warn!("{warning}"));
            (*basis, *warnings) = (Some((config, version)), today);
        }
    }
}
