//! What each agent has done in each minute of the last hour, as this process has seen it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Directory;
use crate::Engine;
use crate::status::Counts;

pub const USAGE_MINUTES: i64 = 60;

/// By agent, and by minute of Unix time.
pub type Usage = BTreeMap<String, BTreeMap<i64, Counts>>;

impl Directory {
    pub(super) fn sample_usage(&mut self) {
        let minute = Timestamp::now().as_second() / 60;
        let present = self.counts_by(|client| &client.principal);
        let totals: Vec<_> =
            self.members.keys().map(|who| present.get(who).copied().unwrap_or_default()).collect();
        for ((who, member), mut total) in self.members.iter_mut().zip(totals) {
            total += member.past;
            if total != member.sampled {
                *self.usage.entry(who.agent.clone()).or_default().entry(minute).or_default() +=
                    total.since(&member.sampled);
                member.sampled = total;
            }
        }
        self.usage.retain(|_, minutes| {
            minutes.retain(|at, _| *at > minute - USAGE_MINUTES);
            !minutes.is_empty()
        });
    }
}

impl Engine {
    pub fn usage(&self) -> Usage {
        let mut directory = self.directory.lock();
        directory.sample_usage();
        directory.usage.clone()
    }
}
