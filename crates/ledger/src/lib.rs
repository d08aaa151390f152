//! The hash-chained audit log: writing it, reading it back and verifying it.
//! `docs/audit.md` specifies the files. Beside it is the state store.

mod active;
mod chain;
mod checkpoint;
mod echo;
mod entry;
mod error;
mod flood;
mod lines;
mod log;
mod neighbours;
mod record;
mod recovery;
mod retention;
mod seal;
mod search;
pub mod store;
mod tail;
mod verify;
mod when;

pub use entry::{Damaged, Entry, Item};
pub use error::AuditError;
pub use log::{AuditLog, Options, Writer};
pub use record::{Event, Outcome, Record, SoFar};
pub use seal::Link;
pub use search::{Filter, search, search_newest};
pub use tail::{Follower, tail};
pub use verify::{Problem, Report, verify};
pub use when::parse_time;
