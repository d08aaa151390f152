//! Forgets the agents and databases that are no longer needed, and samples the statistics.

use std::time::Duration;

use tokio::time::Instant;

use super::{Directory, Site};
use crate::status::Count;

/// Longer than any rate looks back, so that reconnecting earns an agent nothing.
const AGENT_IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// For a name that was asked for, but that nobody could log in to.
const UNPROVEN_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

const USAGE_PERIOD: Duration = Duration::from_secs(5);

impl Directory {
    pub fn tend(&mut self) {
        let (config, now) = (self.config.clone(), Instant::now());
        if now - self.usage_sampled >= USAGE_PERIOD && !config.operators.is_empty() {
            self.usage_sampled = now;
            self.sample_usage();
        }
        self.members.retain(|who, member| {
            member.clients > 0
                || member.agent.account.as_ref().is_some_and(|account| !account.is_settled())
                || who.is_declared(&config)
                || who.declaration(&config).is_ok() && now - member.last_used < AGENT_IDLE_TIMEOUT
        });
        self.sites.retain(|name, site| {
            site.clients > 0
                || config.databases.contains_key(name)
                || config.has_site(name) && !is_forgotten(site, now)
        });
        self.roster.forget_expired(jiff::Timestamp::now());
        self.warn_of_unmatched_names();
        if now - self.sampled >= config.console.stats_period {
            self.sampled = now;
            self.sample(now);
        }
    }

    fn sample(&mut self, now: Instant) {
        let mut all = self.console_figures();
        self.console_traffic.sample(all.total, now);
        for (figures, site) in self.site_figures().into_iter().zip(self.sites.values_mut()) {
            site.traffic.sample(figures.total, now);
            all += figures;
        }
        if self.config.log.stats {
            tracing::info!(
                "stats: {} xacts/s, {} queries/s, in {} B/s, out {} B/s, xact {} us, query {} us, wait {} us",
                all.average(Count::Transactions),
                all.average(Count::Queries),
                all.average(Count::Received),
                all.average(Count::Sent),
                all.average(Count::TransactionTime),
                all.average(Count::QueryTime),
                all.average(Count::WaitTime),
            );
        }
    }
}

fn is_forgotten(site: &Site, now: Instant) -> bool {
    // A tenant's name comes from a credential, so it is no guess.
    let limit = match site.is_proven || site.declared.tenant.is_some() {
        true => site.declared.pooling.database_idle_timeout,
        false => Some(UNPROVEN_IDLE_TIMEOUT),
    };
    site.is_dispensable() && limit.is_some_and(|limit| now - site.last_used >= limit)
}
