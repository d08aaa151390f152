//! What an enforcing policy would have done to a statement that has already run.

use std::time::Duration;

use pgleash_gate::{Approved, Kind};
use pgleash_ledger::SoFar;
use pgleash_policy::Policy;
use pgleash_upstream::relay::Cap;

use crate::Failure;

/// What a statement took.
pub struct Toll {
    pub rows: u64,
    pub bytes: u64,
    pub elapsed: Duration,
    pub so_far: SoFar,
}

impl Toll {
    /// The cap or timeout that would have stopped a message that the gate approves.
    pub fn overrun(&self, policy: &Policy, verdict: &[Approved]) -> Option<Failure> {
        let row_cap = verdict.iter().map(Approved::row_cap).max()?;
        let header = verdict.iter().filter(|approved| approved.has_header()).count() as u64;
        let max_bytes = policy.max_bytes.as_u64();
        let SoFar { rows, bytes, transaction_ms, idle_ms } = self.so_far;
        if Duration::from_millis(idle_ms) > policy.idle_in_transaction {
            Some(Failure::transaction_idle(policy.idle_in_transaction))
        } else if rows.saturating_add(self.rows).saturating_sub(header) > row_cap {
            Some(Failure::over_cap(Cap::Rows(row_cap)))
        } else if bytes.saturating_add(self.bytes) > max_bytes {
            Some(Failure::over_cap(Cap::Bytes(max_bytes)))
        } else if self.elapsed > policy.timeout {
            Some(Failure::too_slow(policy.timeout))
        } else if Duration::from_millis(transaction_ms) > policy.transaction_timeout {
            Some(Failure::transaction_too_long(policy.transaction_timeout))
        } else {
            None
        }
    }
}

/// Reads and refusals (`None`) count against the rate. What drivers send around them does not.
pub fn counts_as_query(approved: Option<&Approved>) -> bool {
    approved.is_none_or(|approved| match approved.kind() {
        Kind::Read => !approved.is_housekeeping(),
        kind => matches!(
            kind,
            Kind::Verb(_) | Kind::Declare { .. } | Kind::Prepare { .. } | Kind::Execute { .. }
        ),
    })
}
