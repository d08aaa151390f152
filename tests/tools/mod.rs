//! The tools, called through the JSON door. Postgres itself is the oracle.

mod calls;
mod caps;
mod describe;
mod errors;
mod injection;
mod large;
mod paging;
mod query;
mod read_rows;
mod records;
pub mod scene;
mod times;
mod vetted;
mod vetted_arguments;
