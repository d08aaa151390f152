//! Holds a config's vetted queries and semantic models against the live databases.

use std::time::Duration;

use anyhow::ensure;
use pgleash_policy::Config;
use pgleash_tools::{Findings, check, unmatched_queries};

use crate::lakes;

/// How long a look at the lakes may take. The wire door waits for a start.
const FOR_A_CHECK: Duration = Duration::from_mins(2);
const FOR_A_START: Duration = Duration::from_secs(2);

/// Fails with all that would not work, or gives the warnings.
pub async fn vet(config: &Config) -> anyhow::Result<Vec<String>> {
    let Findings { mut faults, misfits, warnings } =
        check(config, (lakes::engine(), FOR_A_CHECK)).await;
    faults.extend(misfits);
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok([unmatched_queries(config), warnings].concat())
}

/// For a config that is about to take effect.
pub async fn vet_and_warn(config: &Config) -> anyhow::Result<()> {
    unmatched_queries(config).iter().for_each(|warning| tracing::warn!("{warning}"));
    vet_part_and_warn(config).await
}

/// The same for one that has lost some databases. A tool that a migration has broken stops no other.
pub async fn vet_part_and_warn(config: &Config) -> anyhow::Result<()> {
    let Findings { faults, misfits, warnings } =
        check(config, (lakes::engine(), FOR_A_START)).await;
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    misfits.iter().chain(&warnings).for_each(|warning| tracing::warn!("{warning}"));
    Ok(())
}
