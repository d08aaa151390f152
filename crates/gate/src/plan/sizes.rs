//! How large a database's tables are. That changes all the time, so no verdict is keyed with it.

use foldhash::HashMap;
use pgleash_policy::{OnLimit, PlanLimits, Policy};
use serde::Deserialize;

use crate::catalog::{Catalog, Oid};
use crate::vet::Reached;
use crate::{Approved, Refusal};

#[derive(Default)]
pub struct Sizes {
    own: HashMap<Oid, Size>,
    /// With partitions and children.
    whole: HashMap<Oid, Size>,
    largest: f64,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Size {
    pub bytes: f64,
    pub rows: f64,
}

impl Sizes {
    /// `json` lists each table that is not empty, as `[oid, [bytes, rows]]`.
    pub fn parse(json: &str, catalog: &Catalog) -> serde_json::Result<Self> {
        let own: HashMap<Oid, Size> = serde_json::from_str::<Vec<_>>(json)?.into_iter().collect();
        let mut whole = HashMap::<Oid, Size>::default();
        for (oid, size) in &own {
            for table in
                catalog.family(Vec::from_iter(catalog.relations.get(*oid)), |it| &it.parents)
            {
                let sum = whole.entry(table.oid).or_default();
                (sum.bytes, sum.rows) = (sum.bytes + size.bytes, sum.rows + size.rows);
            }
        }
        let largest = whole.values().map(|size| size.bytes).fold(0.0, f64::max);
        Ok(Self { own, whole, largest })
    }

    /// Whether the plan gate has anything to say of this query.
    pub fn call_for_plan(&self, query: &Approved, limits: &PlanLimits) -> bool {
        limits.is_enabled
            && self.largest > limits.large_table.as_u64() as f64
            && query.relations_to_weigh().iter().any(|table| self.if_large(table, limits).is_some())
    }

    /// The cap stops a COPY of a table by an error. One that is truncated runs to its end.
    pub fn check_copy(&self, copy: &Approved, policy: &Policy) -> Result<(), Refusal> {
        if !(copy.copies_table()
            && policy.on_limit == OnLimit::Truncate
            && self.call_for_plan(copy, &policy.plan))
        {
            return Ok(());
        }
        Err(Refusal::forbidden("plan.scan", "COPY would read all of a large table")
            .hint("Use COPY (SELECT * FROM ...) TO STDOUT, which ends at the row cap."))
    }

    pub(super) fn if_large(&self, table: &Reached, limits: &PlanLimits) -> Option<Size> {
        let size = if table.with_children { &self.whole } else { &self.own }.get(&table.oid)?;
        (size.bytes > limits.large_table.as_u64() as f64).then_some(*size)
    }

    pub(super) fn of(&self, table: Oid) -> Option<Size> {
        self.own.get(&table).copied()
    }
}
