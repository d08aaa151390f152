//! The times between which an operator searches.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    parse_at(text.trim(), Timestamp::now()).ok_or(
        "expected an age such as 15m or 2d, or a time such as 2027-01-04, 2027-01-04T09:30 or 2027-01-04T09:30+01:00",
    )
}

/// A time without an offset is in UTC, like those that the log shows.
fn parse_at(text: &str, now: Timestamp) -> Option<Timestamp> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || {
        let age = text.parse::<Span>().ok()?.abs();
        Some(now.to_zoned_datetime(TimeZone::UTC).checked_sub(age).ok()?.timestamp())
    };
    text.parse().ok().or_else(in_utc).or_else(ago)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_ages_and_times() {
        let now = "2027-01-04T12:00:00Z".parse().unwrap();
        for (text, expected) in [
            ("15m", Some("2027-01-04T11:45:00Z")),
            ("1h30m", Some("2027-01-04T10:30:00Z")),
            ("2 days ago", Some("2027-01-02T12:00:00Z")),
            ("2027-01-01", Some("2027-01-01T00:00:00Z")),
            ("2027-01-01 09:30", Some("2027-01-01T09:30:00Z")),
            ("2027-01-01T09:30+01:00", Some("2027-01-01T08:30:00Z")),
            ("2027-01-01T09:30:00.000001Z", Some("2027-01-01T09:30:00.000001Z")),
            ("15", None),
            ("01/02/2027", None),
            ("19998y", None),
        ] {
            assert_eq!(
                parse_at(text, now).map(|time| time.to_string()).as_deref(),
                expected,
                "{text}"
            );
        }
    }
}
