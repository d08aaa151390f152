//! The values that tell the time.

use jiff::tz::Offset;
use jiff::{Timestamp, civil};

const DATE: u32 = 1082;
const TIMESTAMP: u32 = 1114;
const TIMESTAMPTZ: u32 = 1184;
/// A column may round to whole seconds.
const SLACK: i64 = 1_000_000;
const DAY: i64 = 86_400_000_000;

/// From a transaction's start to its write's end, in microseconds since 1970.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub began: i64,
    pub ended: i64,
    /// Of its time zone.
    pub offset: i64,
}

impl Span {
    pub fn of([began, ended]: &[String; 2]) -> Self {
        let read = |text: &str, kind| microseconds(text, kind).unwrap_or_default();
        let absolute = read(began, TIMESTAMPTZ);
        Self {
            began: absolute,
            ended: read(ended, TIMESTAMPTZ),
            offset: read(began, TIMESTAMP) - absolute,
        }
    }

    /// Whether the value is the time of writing, as a trigger would set it.
    pub fn includes(self, text: &str, type_oid: u32) -> bool {
        let zones = match type_oid {
            TIMESTAMPTZ => &[0][..],
            TIMESTAMP | DATE => &[0, self.offset],
            _ => &[],
        };
        let earliest = self.began - if type_oid == DATE { DAY } else { SLACK };
        let holds = |time: i64| (earliest..=self.ended + SLACK).contains(&time);
        zones
            .iter()
            .any(|offset| microseconds(text, type_oid).is_some_and(|time| holds(time - offset)))
    }
}

pub(super) fn is_time(type_oid: u32) -> bool {
    matches!(type_oid, DATE | TIMESTAMP | TIMESTAMPTZ)
}

impl Span {
    /// Whether a value has moved no further than the clock has in this span.
    pub fn bounds(self, [earlier, later]: [&str; 2], type_oid: u32) -> bool {
        let midnights = |offset: i64| {
            (self.ended + offset).div_euclid(DAY) - (self.began + offset).div_euclid(DAY)
        };
        let most = match type_oid {
            DATE => midnights(0).max(midnights(self.offset)) * DAY,
            _ => self.ended - self.began + SLACK,
        };
        let times = microseconds(earlier, type_oid).zip(microseconds(later, type_oid));
        times.is_some_and(|(earlier, later)| (-SLACK..=most).contains(&(later - earlier)))
    }
}

fn microseconds(text: &str, type_oid: u32) -> Option<i64> {
    let time = match type_oid {
        TIMESTAMPTZ => text.parse::<Timestamp>().ok()?,
        _ => Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok()?,
    };
    Some(time.as_microsecond())
}
