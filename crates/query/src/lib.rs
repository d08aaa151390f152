//! Structured queries, for agents that never send SQL.
//!
//! A request is checked against a [`Table`] into a [`Query`], which knows no store: its names are
//! places in the table, and its values stay apart from any text. A dialect then compiles it.

mod check;
mod cursor;
mod filter;
pub mod lake;
mod logical;
pub mod metric;
mod mistake;
mod paging;
pub mod postgres;
mod request;
mod table;
mod time;
mod value;

pub use cursor::CursorKey;
pub use filter::{Comparison, Filter};
pub use logical::{Output, Query, Sort, SortKey, Term};
pub use mistake::{Mistake, most_alike, nearest};
pub use paging::Position;
pub use request::{Aggregate, Condition, Direction, Function, Operator, Order, Page, ReadRows};
pub use table::{Column, Family, Nature, Table, find};
pub use time::Clock;
pub use value::Value;
