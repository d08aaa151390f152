//! The running proxy, seen through the Postgres door. Postgres itself is the oracle.

mod agreement;
mod audit;
mod byte_cap;
mod cancel;
mod cleaning;
mod corpus;
mod crash;
mod cursors;
pub(crate) mod differential;
mod limits;
mod prepared;
mod protocol;
mod results;
mod reuse;
mod row_cap;
mod row_security;
pub(crate) mod scene;
mod settings;
mod size;
mod stalls;
mod timeout;
mod transactions;
mod walls;
