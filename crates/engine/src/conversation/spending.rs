//! Holds a conversation to its agent's budget. Rows are paid for as they are relayed, and time in
//! `exchange`.

use std::sync::Arc;

use pgleash_ledger::store::Amount;
use pgleash_upstream::relay::Purse;

use super::Conversation;
use super::portal::Portal;
use crate::Failure;

impl Conversation {
    /// Before each execution. What drivers send around their queries is never refused.
    pub(super) fn admit_to_budget(&self, portal: &Portal) -> Result<(), Failure> {
        match &self.access.agent.account {
            Some(account) if !portal.source().approved().is_housekeeping() => {
                account.admit(portal.source().reads_data())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn purse(&self, reads_data: bool) -> Option<Arc<dyn Purse>> {
        Some(self.access.agent.account.as_ref().filter(|_| reads_data)?.clone())
    }

    /// An error can quote data, as that of a failed cast does.
    pub(super) fn charge_for_quotation(&self, failure: &Failure) {
        let parts = [failure.detail(), failure.advice()];
        self.charge_bytes(
            failure.message().len() + parts.iter().flatten().map(|part| part.len()).sum::<usize>(),
        );
    }

    /// `set_config` can put data where a SHOW finds it.
    pub(super) fn charge_for_settings(&self, portal: &Portal) {
        if !self.shown.is_empty() && portal.reads_data() {
            self.charge_bytes(self.shown.iter().flatten().map(Vec::len).sum());
        }
    }

    /// A tool's answer leaves out some of the rows and bytes that were relayed.
    pub(super) fn give_back(&self, portal: &Portal, relayed: (u64, u64), delivered: (u64, u64)) {
        if let Some(account) = self
            .access
            .agent
            .account
            .as_ref()
            .filter(|_| relayed != delivered && portal.reads_data())
        {
            let (rows, bytes) = (
                relayed.0.saturating_sub(delivered.0) as i64,
                relayed.1.saturating_sub(delivered.1) as i64,
            );
            account.charge(-Amount { microseconds: 0, rows, bytes });
        }
    }

    fn charge_bytes(&self, bytes: usize) {
        if let Some(account) = &self.access.agent.account {
            account.charge(Amount { bytes: bytes as i64, ..Amount::default() });
        }
    }
}
