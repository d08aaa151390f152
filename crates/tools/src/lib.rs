//! The tools that agents call. Each is defined once; a door only translates.

mod answer;
mod arguments;
mod call;
mod check;
mod definition;
mod describe;
mod error;
mod habits;
mod lake;
mod lexeme;
mod metrics;
mod page;
mod parameter;
mod relation;
mod repair;
mod review;
mod source;
mod sql;
mod structured;
mod toolbox;
mod transcript;
mod vetted;
mod write;

pub use check::{Findings, check, unmatched_queries};
pub use definition::Definition;
pub use error::ToolError;
pub use lake::LakeEngine;
pub use toolbox::Toolbox;
