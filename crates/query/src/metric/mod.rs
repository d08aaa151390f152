//! Governed metrics: an Apache Ossie semantic model, and the plans that answer questions about it.
//!
//! Each aggregate is computed over the rows of one dataset, which is joined only from the many
//! side to the one side, so no row can be repeated. Aggregates of different datasets meet only
//! after grouping. A [`Plan`] knows no store; a dialect compiles it.

mod comparison;
mod conditions;
mod definition;
mod dimension;
mod document;
mod draft;
mod expression;
mod extension;
mod fault;
mod grain;
mod load;
mod measure;
mod model;
mod naming;
mod parse;
mod plan;
mod planner;
mod postgres;
mod probe;
mod request;
mod routes;
mod timeless;
mod view;

use crate::Clock;
pub use dimension::Offer;
pub use expression::{Aggregate, Expr, Form};
pub use fault::{Fault, Place};
pub use grain::Grain;
pub use model::{Dataset, Field, Metric, Model};

pub use plan::{BROKEN_CLAIM, Cell, Claim, Join, Part, Plan, Slot, Source};
pub use planner::Lack;
pub(crate) use postgres::{fill, fill_operator};
pub use probe::Probe;
pub use request::{QueryMetrics, Question};
pub use view::View;
