//! Whether a standby is within `max_replica_lag`.
//!
//! The primary's WAL position is noted at each probe. A standby that has replayed a noted position
//! holds all that was committed by then. That needs no privilege and no agreement between clocks, and
//! an idle primary makes no lag.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const WAL_PAGE: i64 = 8192;

#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    /// Between probes.
    pub interval: Duration,
    pub lag: Duration,
}

impl Tolerance {
    /// A lag shorter than a few probes cannot be told from none.
    pub(crate) fn new(max_lag: Duration) -> Self {
        let interval = (max_lag / 4).clamp(Duration::from_millis(50), Duration::from_millis(500));
        Self { interval, lag: max_lag.max(interval * 3) }
    }
}

/// The primary's recent WAL positions, each with the last time at which it was the newest.
#[derive(Default)]
pub(crate) struct Marks {
    recent: VecDeque<Mark>,
    /// Past the tolerance they only serve to tell the lag, and are thinned out as they age.
    older: Vec<Mark>,
}

type Mark = (i64, Instant);

impl Marks {
    pub(crate) fn note(&mut self, position: i64, now: Instant, tolerance: Tolerance) {
        // A lower position means a new primary, and the old one's last WAL is lost.
        self.older.retain(|mark| mark.0 < position);
        while self.recent.pop_back_if(|mark| mark.0 >= position).is_some() {}
        while let Some(mark) = self.recent.pop_front_if(|mark| now - mark.1 > tolerance.lag) {
            self.older.push(mark);
        }
        self.older.dedup_by(|later, kept| later.1 - kept.1 < (now - later.1) / 8);
        self.recent.push_back((position, now));
    }

    /// When the primary was last probed, if it still answers.
    fn current(&self, now: Instant, tolerance: Tolerance) -> Option<Instant> {
        self.recent.back().map(|mark| mark.1).filter(|at| now - *at <= tolerance.interval * 2)
    }
}

/// What a standby says of itself.
#[derive(Clone, Copy)]
pub(crate) struct Replay {
    pub received: i64,
    pub replayed: i64,
    pub streaming: bool,
    pub paused: bool,
    /// Since the last replayed commit, by the servers' clocks.
    pub commit_age: Option<Duration>,
}

impl Replay {
    /// The primary flushes whole pages, so its position can rest for seconds inside a record, which no
    /// standby can replay.
    fn has_reached(&self, position: i64) -> bool {
        let inside_record = position % WAL_PAGE == 0
            && self.received >= position
            && position - self.replayed < 2 * WAL_PAGE;
        self.replayed >= position || inside_record
    }
}

/// The last time at which one standby is known to have held all that was committed.
#[derive(Default)]
pub(crate) struct Freshness(Option<Instant>);

impl Freshness {
    /// `Err` says why the standby is not to be used.
    pub(crate) fn assess(
        &mut self,
        replay: Replay,
        marks: &Marks,
        now: Instant,
        tolerance: Tolerance,
    ) -> Result<(), &'static str> {
        let primary_answers = marks.current(now, tolerance).is_some();
        let proven = match (replay.paused, primary_answers) {
            (true, _) => None,
            (false, true) => Self::by_marks(replay, marks),
            (false, false) => self.without_primary(replay, marks, now, tolerance),
        };
        self.0 = self.0.max(proven);
        match self.0 {
            Some(as_of) if now - as_of <= tolerance.lag => Ok(()),
            _ if replay.paused => Err("its replay is paused"),
            _ if !replay.streaming => Err("it is not receiving WAL"),
            _ => Err("it is more than max_replica_lag behind"),
        }
    }

    /// After [`Self::assess`]. Of a standby that was behind at first sight, only its last commit tells.
    pub(crate) fn lag(
        &self,
        replay: Replay,
        marks: &Marks,
        now: Instant,
        tolerance: Tolerance,
    ) -> Option<Duration> {
        let newest = marks.current(now, tolerance).unwrap_or(now);
        self.0.map(|as_of| newest - as_of).or(replay.commit_age)
    }

    fn by_marks(replay: Replay, marks: &Marks) -> Option<Instant> {
        let reached =
            marks.older.iter().chain(&marks.recent).rev().find(|mark| replay.has_reached(mark.0));
        reached.filter(|_| replay.streaming).map(|mark| mark.1)
    }

    /// While no primary answers, a standby that has everything we ever saw of it is the newest there is.
    fn without_primary(
        &self,
        replay: Replay,
        marks: &Marks,
        now: Instant,
        tolerance: Tolerance,
    ) -> Option<Instant> {
        let has_it_all = match marks.recent.back() {
            Some(last) => replay.has_reached(last.0),
            None => replay.streaming || self.0.is_some(),
        };
        if has_it_all && replay.has_reached(replay.received) {
            return Some(now);
        }
        now.checked_sub(replay.commit_age.filter(|age| *age <= tolerance.lag)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEVEL: Replay =
        Replay { received: 100, replayed: 100, streaming: true, paused: false, commit_age: None };
    const CUT_OFF: Replay = Replay { streaming: false, ..LEVEL };

    /// Probes twice a second with a tolerance of 10 s, and returns the first second at which the standby
    /// is refused. `step` gives the primary's position, if it answers, and the standby's state.
    fn refused_at(step: impl Fn(i64) -> (Option<i64>, Replay)) -> Option<(i64, &'static str)> {
        let tolerance = Tolerance::new(Duration::from_secs(10));
        let (mut marks, mut freshness) = (Marks::default(), Freshness::default());
        let start = Instant::now() + Duration::from_secs(3600);
        (0..200).find_map(|probe| {
            let now = start + tolerance.interval * probe;
            let second = i64::from(probe / 2);
            let (position, replay) = step(second);
            if let Some(position) = position {
                marks.note(position, now, tolerance);
            }
            assert!(marks.recent.len() <= 21 && marks.older.len() <= 20);
            freshness.assess(replay, &marks, now, tolerance).err().map(|why| (second, why))
        })
    }

    #[test]
    fn a_lag_past_the_tolerance_is_still_told_to_within_a_third() {
        let tolerance = Tolerance::new(Duration::from_secs(10));
        for delay in [0, 4, 30, 600] {
            let (mut marks, mut freshness, start) =
                (Marks::default(), Freshness::default(), Instant::now());
            for second in 0..2000 {
                let now = start + Duration::from_secs(second);
                let replay =
                    Replay { replayed: 100 + second.saturating_sub(delay) as i64, ..LEVEL };
                marks.note(100 + second as i64, now, tolerance);
                freshness.assess(replay, &marks, now, tolerance).ok();
                let lag = freshness.lag(replay, &marks, now, tolerance).unwrap().as_secs();
                assert!((delay.min(second)..=delay * 4 / 3).contains(&lag), "{lag} for {delay}");
            }
        }
    }

    #[test]
    fn an_idle_primary_is_not_lag() {
        let replay = Replay { commit_age: Some(Duration::from_secs(3000)), ..LEVEL };
        assert_eq!(refused_at(|_| (Some(100), replay)), None);
    }

    #[test]
    fn a_primary_at_rest_inside_a_record_is_not_lag() {
        let replay = Replay { received: WAL_PAGE, replayed: WAL_PAGE - 40, ..LEVEL };
        assert_eq!(refused_at(|_| (Some(WAL_PAGE), replay)), None);
    }

    #[test]
    fn a_steady_delay_passes_only_within_the_tolerance() {
        let behind = |delay: i64| {
            refused_at(|t| {
                (
                    Some(100 + t),
                    Replay { received: 100 + t, replayed: 100 + (t - delay).max(0), ..LEVEL },
                )
            })
        };
        assert_eq!(behind(8), None);
        assert_eq!(behind(12), Some((11, "it is more than max_replica_lag behind")));
    }

    #[test]
    fn a_standby_that_is_behind_at_first_sight_gets_no_grace() {
        assert_eq!(refused_at(|_| (Some(101), LEVEL)).map(|refusal| refusal.0), Some(0));
    }

    #[test]
    fn a_paused_or_cut_off_standby_ages_even_beside_an_idle_primary() {
        let from_5 = |state| refused_at(|t| (Some(100), if t < 5 { LEVEL } else { state }));
        assert_eq!(from_5(Replay { paused: true, ..LEVEL }), Some((15, "its replay is paused")));
        assert_eq!(from_5(CUT_OFF), Some((15, "it is not receiving WAL")));
    }

    #[test]
    fn a_standby_outlives_its_primary_only_if_it_has_everything() {
        assert_eq!(refused_at(|t| if t < 5 { (Some(100), LEVEL) } else { (None, CUT_OFF) }), None);
        let missed_the_end = refused_at(|t| match t {
            0..5 => (Some(100), LEVEL),
            5 => (Some(200), CUT_OFF),
            _ => (None, CUT_OFF),
        });
        assert_eq!(missed_the_end, Some((15, "it is not receiving WAL")));
    }

    #[test]
    fn with_no_primary_ever_seen_a_standby_needs_a_stream_or_a_recent_commit() {
        let aged = |from: u64| {
            refused_at(|t| {
                (None, Replay { commit_age: Some(Duration::from_secs(from + t as u64)), ..CUT_OFF })
            })
        };
        assert_eq!(refused_at(|_| (None, LEVEL)), None);
        assert_eq!(aged(3), None);
        assert_eq!(aged(60), Some((0, "it is not receiving WAL")));
    }

    #[test]
    fn a_new_primary_may_be_behind_the_old_one() {
        assert_eq!(refused_at(|t| (Some(if t == 3 { 500 } else { 100 }), LEVEL)), None);
    }
}
