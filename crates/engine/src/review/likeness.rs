//! Whether a rehearsal on the clone says anything about production.

use std::collections::{BTreeMap, BTreeSet};

use pgleash_policy::ByteSize;
use serde::Deserialize;
use serde_json::Value as Json;

use super::ReviewError;
use crate::Reader;

#[derive(Deserialize)]
pub(super) struct Likeness {
    identity: String,
    version: u32,
    powers: BTreeSet<String>,
    guards: BTreeMap<String, String>,
    /// The settings that shape a plan.
    pub tuning: BTreeMap<String, String>,
    relations: BTreeMap<String, Relation>,
}

#[derive(Deserialize)]
struct Relation {
    structure: BTreeMap<String, Json>,
    rights: BTreeSet<String>,
    bytes: u64,
    lacks_statistics: bool,
}

impl Likeness {
    pub async fn of(
        reader: &Reader,
        relations: &BTreeSet<(&str, &str)>,
    ) -> Result<Self, ReviewError> {
        let json = reader
            .inquire(include_str!("likeness.sql"), &serde_json::json!(relations).to_string())
            .await?;
        serde_json::from_str(&json).map_err(|error| ReviewError::Unavailable(error.to_string()))
    }

    /// Gives what a reviewer should know of a clone that will do.
    pub fn check_clone(&self, clone: &Self) -> Result<Vec<String>, ReviewError> {
        if self.identity == clone.identity {
            return Err(ReviewError::Conflict("the clone is production itself".into()));
        }
        let laxer = self.laxer(clone);
        for (what, faults) in [
            ("is more permissive than production", laxer),
            ("differs from production in structure", self.unlike(clone)),
        ] {
            if !faults.is_empty() {
                return Err(ReviewError::Conflict(format!(
                    "the clone {what}: {}",
                    faults.join("; ")
                )));
            }
        }
        let mut warnings = Vec::new();
        for (name, own, theirs) in self.pairs(clone) {
            for (relation, place) in [(theirs, "the clone"), (own, "production")] {
                warnings.extend(relation.lacks_statistics.then(|| format!("{name} has no statistics on {place}, so its estimates are guesses; run ANALYZE there")));
            }
            let [small, large] = [theirs, own].map(|it| ByteSize(it.bytes).display().si());
            warnings.extend((theirs.bytes < own.bytes / 2).then(|| format!("{name} has {small} on the clone and {large} on production, so expect it to take longer")));
        }
        Ok(warnings)
    }

    fn laxer(&self, clone: &Self) -> Vec<String> {
        let mut faults: Vec<_> = clone
            .powers
            .difference(&self.powers)
            .map(|power| format!("its role has {power}"))
            .collect();
        for (name, own) in &self.guards {
            let theirs = clone.guards.get(name).unwrap_or(own);
            let leeway = |value: &str| match (&**name, value) {
                (_, "on") => 0,
                ("statement_timeout", "0") => u64::MAX,
                _ => value.parse().unwrap_or(u64::MAX),
            };
            faults.extend(
                (leeway(theirs) > leeway(own))
                    .then(|| format!("its {name} is {theirs}, against {own}")),
            );
        }
        for (name, own, theirs) in self.pairs(clone) {
            // A column that only the clone has is a matter of structure.
            let is_comparable = |right: &&String| {
                !right.starts_with("SELECT")
                    || own.structure.get("columns") == theirs.structure.get("columns")
            };
            let more: Vec<_> = theirs
                .rights
                .difference(&own.rights)
                .filter(is_comparable)
                .map(String::as_str)
                .collect();
            faults.extend(
                (!more.is_empty()).then(|| format!("on {name} its role has {}", more.join(", "))),
            );
        }
        faults
    }

    fn unlike(&self, clone: &Self) -> Vec<String> {
        if self.version != clone.version {
            return vec![format!("it runs Postgres {}, against {}", clone.version, self.version)];
        }
        let missing = self.relations.keys().filter(|name| !clone.relations.contains_key(*name));
        let mut faults: Vec<_> = missing.map(|name| format!("it lacks {name}")).collect();
        for (name, own, theirs) in self.pairs(clone) {
            let parts = own
                .structure
                .iter()
                .filter(|(part, value)| theirs.structure.get(*part) != Some(value));
            faults.extend(parts.map(|(part, value)| {
                let [real, copy] = [Some(value), theirs.structure.get(part)]
                    .map(|it| it.and_then(|it| it.as_array()).map_or(&[][..], Vec::as_slice));
                let only = |place, these: &[Json], those: &[Json]| {
                    these.iter().find(|it| !those.contains(it)).map(|it| {
                        format!(" (only on {place}: {:.200})", it.as_str().unwrap_or_default())
                    })
                };
                let example =
                    only("production", real, copy).or_else(|| only("the clone", copy, real));
                format!("{name} differs in its {part}{}", example.unwrap_or_default())
            }));
        }
        faults
    }

    fn pairs<'a>(
        &'a self,
        clone: &'a Self,
    ) -> impl Iterator<Item = (&'a String, &'a Relation, &'a Relation)> {
        self.relations
            .iter()
            .filter_map(|(name, own)| Some((name, own, clone.relations.get(name)?)))
    }
}
