//! The dialects of a Parquet lake: DataFusion's and Trino's.
//!
//! Postgres says what a query means. The engines differ from it and from each other in nearly every
//! implicit conversion, so each expression's [`Kind`] is worked out here and each conversion is written out.

mod aggregate;
mod arithmetic;
mod datum;
mod dialect;
mod expression;
mod filter;
mod function;
mod kind;
mod literal;
mod plan;
mod select;
mod store;

pub use datum::{DAY, Datum};
pub use dialect::Dialect;
pub use jiff::tz::TimeZone;
pub use kind::Kind;
pub use select::{Cell, Rows, Statement};
pub use store::{Fault, Lakes, Listed, Row, Run, Store};

use crate::Mistake;

/// The store cannot do this with values of this type.
fn unsupported(what: impl std::fmt::Display) -> Mistake {
    Mistake::new("42883", format!("{what} is not supported on a lake"))
}
