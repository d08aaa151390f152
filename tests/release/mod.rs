//! What the binary prints about itself. `scripts/check-install` tests the packages.

mod manual;
mod schema;

use std::process::Command;

use pgleash_harness::Run;

fn pgleash(arguments: &[&str]) -> Run {
    Run::of(Command::new(crate::PGLEASH).args(arguments))
}
