//! When reads are too much for a server, and what the agents that make most of them are told.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::lag::{Replay, Tolerance};

/// How often a statement that waits looks whether its agent's ration is why.
pub(crate) const RATION_CHECK: Duration = Duration::from_secs(1);
/// A lag that lasts for this many times `max_replica_lag` has mostly become the usual one.
const HABITUATION: f64 = 6.0;

/// Why an agent is to come back later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Pressure {
    /// Its earlier statements have been waiting for this long.
    #[error("the pool is crowded")]
    PoolWait(Duration),
    /// It has its whole ration of a replica that is this far behind.
    #[error("the replica is falling behind")]
    ReplicaLag(Duration),
}

/// How many backends of a pool each agent gets while its server is strained.
pub(crate) fn ration(pool_size: u32) -> u32 {
    pool_size.div_ceil(10).max(2)
}

/// What a standby's last probe found, for every statement to read without a lock.
#[derive(Default)]
pub(crate) struct Backlog {
    /// In microseconds, plus one; 0 is unknown.
    lag: AtomicU64,
    is_climbing: AtomicBool,
}

impl Backlog {
    pub(crate) fn publish(&self, lag: Option<Duration>, is_climbing: bool) {
        self.lag.store(lag.map_or(0, |lag| lag.as_micros() as u64 + 1), Relaxed);
        self.is_climbing.store(is_climbing, Relaxed);
    }

    pub(crate) fn lag(&self) -> Option<Duration> {
        self.lag.load(Relaxed).checked_sub(1).map(Duration::from_micros)
    }

    pub(crate) fn is_climbing(&self) -> bool {
        self.is_climbing.load(Relaxed)
    }
}

/// A standby's usual lag, and when that was last revised. It falls at once and rises slowly.
#[derive(Default)]
pub(crate) struct Trend(Option<(Duration, Instant)>);

impl Trend {
    /// Whether the lag is half way from its usual level to the tolerance, and reads may be why.
    /// They can hold up replay, but neither pause it nor keep WAL from arriving.
    pub(crate) fn is_climbing(
        &mut self,
        lag: Duration,
        replay: Replay,
        now: Instant,
        tolerance: Tolerance,
    ) -> bool {
        let usual = self.0.map_or(lag, |(usual, at)| {
            let weight = (now - at).div_duration_f64(tolerance.lag) / HABITUATION;
            lag.min(usual + lag.saturating_sub(usual).mul_f64(weight.min(1.0)))
        });
        self.0 = Some((usual, now));
        // Less than two probes apart is noise.
        let rise = (tolerance.lag.saturating_sub(usual) / 2).max(tolerance.interval * 2);
        lag >= usual + rise
            && replay.streaming
            && !replay.paused
            && replay.received > replay.replayed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: Replay =
        Replay { received: 200, replayed: 100, streaming: true, paused: false, commit_age: None };

    /// The seconds, of five minutes under a tolerance of 10 s, at which it is climbing.
    fn climbing(replay: Replay, lag_ms: impl Fn(u64) -> u64) -> Vec<u64> {
        let (mut trend, start) = (Trend::default(), Instant::now());
        let tolerance = Tolerance::new(Duration::from_secs(10));
        let is_climbing = |&second: &u64| {
            let now = start + Duration::from_secs(second);
            trend.is_climbing(Duration::from_millis(lag_ms(second)), replay, now, tolerance)
        };
        (0..300).filter(is_climbing).collect()
    }

    #[test]
    fn a_stalled_or_slow_replay_is_noticed_before_the_tolerance() {
        assert_eq!(climbing(SLOW, |t| if t <= 10 { t * 1000 } else { 0 }), [6, 7, 8, 9, 10]);
        assert!(climbing(SLOW, |t| t * 100)[0] < 80);
    }

    #[test]
    fn a_steady_delay_is_no_strain_and_a_new_one_becomes_usual() {
        assert_eq!(climbing(SLOW, |t| 8500 + t % 2 * 500), [0; 0]);
        assert!(climbing(SLOW, |t| t.min(7) * 1000).last() < Some(&70));
    }

    #[test]
    fn lag_that_reads_cannot_cause_is_no_strain() {
        let causes = [
            Replay { paused: true, ..SLOW },
            Replay { streaming: false, ..SLOW },
            Replay { received: 100, ..SLOW },
        ];
        assert!(causes.into_iter().all(|replay| climbing(replay, |t| t * 1000).is_empty()));
    }
}
