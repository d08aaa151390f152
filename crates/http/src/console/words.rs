//! Numbers and times as people read them.

use std::time::Duration;

use jiff::Timestamp;
use maud::{Html, html};
use pgleash_policy::ByteSize;

pub(super) fn count(number: f64) -> String {
    let digits = format!("{:.0}", number.max(0.0));
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(super) fn bytes(number: f64) -> String {
    ByteSize(number as u64).display().si().to_string()
}

pub(super) fn milliseconds(ms: f64) -> String {
    match ms {
        0.0 => "0 ms".to_owned(),
        ..10.0 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        ..60_000.0 => format!("{:.1} s", ms / 1000.0),
        _ => humantime::format_duration(Duration::from_secs((ms / 1000.0) as u64)).to_string(),
    }
}

/// `time` is in RFC 3339.
pub(super) fn ago(time: &str) -> Html {
    let minutes = time.parse().map_or(0, |time| Timestamp::now().duration_since(time).as_mins());
    let said = match minutes {
        ..1 => "just now".to_owned(),
        1..120 => format!("{minutes} min ago"),
        120..2880 => format!("{} h ago", minutes / 60),
        _ => format!("{} days ago", minutes / 1440),
    };
    html! { time datetime=(time) title=(time) { (said) } }
}

/// A message of ours, which starts in lower case unless it starts with a name.
pub(super) fn sentence(message: &str) -> String {
    let message = message.trim_start_matches("pgleash: ");
    let first = message.split(' ').next().unwrap_or_default();
    let is_word = [
        "a", "an", "it", "its", "only", "rehearse", "review", "the", "there", "this", "too", "two",
    ]
    .contains(&first);
    let (head, rest) = message.split_at(usize::from(is_word));
    format!("{}{}.", head.to_ascii_uppercase(), rest.trim_end_matches('.'))
}
