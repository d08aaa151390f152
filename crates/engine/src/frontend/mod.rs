//! The client's side of a connection, whether its policy enforces or observes.

pub mod alarm;
pub mod client;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod message;
pub mod parameters;

use std::time::Duration;

/// A statement that runs this long gets a `started` record.
pub const LONG_RUNNING: Duration = Duration::from_millis(500);
