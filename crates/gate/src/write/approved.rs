//! The proof that a write was judged, and all that it takes to run it and to see its effect.

use pgleash_policy::{Name, Operation};

use super::instrument::Instrumented;
use super::{Face, Footprint, Novelty};
use crate::Approved;
use crate::walk::Reference;

/// One write that may run. Only the gate can make one.
pub struct ApprovedWrite {
    pub operation: Operation,
    /// The target's, and then those of the tables that its cascades show rows of.
    pub faces: Vec<Face>,
    pub cascades: Vec<Cascade>,
    /// The tables with row-level security that a cascade reaches, which it does not heed.
    pub secured: Vec<u32>,
    /// For each column of the target, in an inserted row and in an updated one.
    pub novelties: [Vec<Novelty>; 2],
    pub footprint: Footprint,
    /// Parsing these takes the locks that the write will need, whatever the role's grants.
    pub locks: Vec<String>,
    /// The catalog can change under it in spite of those: a function is replaced and a partition
    /// attached without them.
    pub outlasts_locks: bool,
    /// It may change rows that it does not return.
    pub has_side_effects: bool,
    /// It runs a trigger, a rule or a function that was allowed by name.
    pub runs_foreign_code: bool,
    /// A trigger can keep a row of the target from being written.
    pub may_skip_rows: bool,
    /// Some column of a table that it may change is kept from the agent.
    pub has_hidden_columns: bool,
    /// A confidential table that it reads or changes.
    pub confidential: Option<Name>,
    /// What it reads, for the plan gate.
    pub(super) reading: Approved,
    pub(super) text: std::sync::Arc<str>,
    pub(super) instrumented: Instrumented,
    pub(super) references: Vec<Reference>,
}

/// A foreign key between two faces.
pub struct Cascade {
    pub parent: usize,
    pub child: usize,
    /// Places among the parent's columns and among the child's.
    pub referenced: Vec<usize>,
    pub columns: Vec<usize>,
    /// As in `pg_constraint`: `c` cascades, `n` sets NULL and `d` sets the default.
    pub on_delete: char,
    pub on_update: char,
}

impl ApprovedWrite {
    /// Of the names of the columns that are added to its result. The last two are a row's before and after.
    pub const PREFIX: &str = "pgleash_";
    /// The setting that counts its rows, which must start at 0.
    pub const COUNTER: &str = "pgleash.rows";
    /// Past the limit it fails with an error that names this setting.
    pub const OVERRUN: &str = "pgleash.past_the_limit";
    /// The setting that tells a cursor of [`Self::past_of`] which rows are wanted.
    pub const WANTED: &str = "pgleash.wanted";

    pub fn sql(&self) -> String {
        self.instrumented.sql(&self.text)
    }

    pub fn source_position(&self, server_position: u32) -> Option<u32> {
        self.instrumented.source_position(&self.text, server_position)
    }

    /// For one text that was judged on two search paths.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self.references == other.references
    }

    pub fn reading(&self) -> &Approved {
        &self.reading
    }

    /// The query of a cursor that is declared before the write, and so goes on seeing the child as it was.
    /// Each fetch gives, as JSON, the rows that refer to the keys in [`Self::WANTED`] at that moment.
    pub fn past_of(&self, cascade: &Cascade, most: u64) -> String {
        let sources = cascade.referenced.iter().map(|at| &self.faces[cascade.parent].columns[*at]);
        // Depending on the outer row keeps Postgres from evaluating it only once.
        let list =
            format!("pg_catalog.current_setting('{}' || pg_catalog.left('', turn))", Self::WANTED);
        format!(
            "SELECT (SELECT pg_catalog.json_agg(pg_catalog.json_build_array(n, image)) FROM ({} LIMIT {most}) AS found) \
             FROM (SELECT pg_catalog.generate_series(1, {}) AS turn) AS turns",
            self.faces[cascade.child]
                .matching(&Vec::from_iter(cascade.columns.iter().copied().zip(sources)), &list),
            i32::MAX,
        )
    }
}
