//! Spaces out an agent's very large messages while other agents are at work.
//!
//! A megabyte holds the audit log's lock for a few milliseconds and a core for much longer, whether
//! it is run or refused. An agent that is alone hurts nobody, and is not held back.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

/// Four megabytes a second.
const NANOS_PER_BYTE: u64 = 250;
/// Enough for a megabyte on each of twenty connections.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// How long after its last record an agent counts as being at work.
const PRESENCE: Duration = Duration::from_secs(5);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// One agent's. Moments are nanoseconds from [`EPOCH`].
#[derive(Default)]
pub(crate) struct Spacing {
    present_until: AtomicU64,
    next_turn: AtomicU64,
}

impl Spacing {
    pub fn note_work(&self, now: Instant) {
        self.present_until.store(moment(now + PRESENCE), Relaxed);
    }

    pub fn is_at_work(&self, now: Instant) -> bool {
        moment(now) < self.present_until.load(Relaxed)
    }

    /// Takes the next turn for so many bytes, and says how long it is until then.
    pub fn take_turn(&self, bytes: usize, now: Instant) -> Duration {
        let (latest, now) = (moment(now + LONGEST_WAIT), moment(now));
        let take = |turn: u64| turn.clamp(now, latest) + bytes as u64 * NANOS_PER_BYTE;
        Duration::from_nanos(self.next_turn.update(Relaxed, Relaxed, take).clamp(now, latest) - now)
    }
}

fn moment(at: Instant) -> u64 {
    at.saturating_duration_since(*EPOCH).as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_puts_off_the_next_by_its_size() {
        let (spacing, start, ms) = (Spacing::default(), *EPOCH, Duration::from_millis);
        let wait = |bytes, at| spacing.take_turn(bytes, start + ms(at));
        let sizes = [1_000_000, 400_000, 20_000_000, 1_000_000, 1_000_000];
        assert_eq!(sizes.map(|bytes| wait(bytes, 0)), [0, 250, 350, 5000, 5000].map(ms));
        assert_eq!([wait(1_000_000, 9000), wait(1_000_000, 9000)], [ms(0), ms(250)]);
    }

    #[test]
    fn an_agent_is_at_work_for_a_while_after_each_record() {
        let (spacing, start) = (Spacing::default(), *EPOCH);
        assert!(!spacing.is_at_work(start));
        spacing.note_work(start);
        assert!(spacing.is_at_work(start + PRESENCE / 2) && !spacing.is_at_work(start + PRESENCE));
    }
}
