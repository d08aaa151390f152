//! The Postgres door: everything from a new socket to the moment that a session serves it.

mod admin;
mod cancel;
mod channel;
mod credentials;
mod door;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod login;
mod negotiation;
mod options;
mod origin;
mod rejection;
mod salt;
mod startup;
mod terms;
mod verifier;

pub use door::{Door, DoorError, Prepared};
