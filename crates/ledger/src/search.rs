//! Finding records in all chains, oldest first. Only a line whose bytes could match is parsed.

use std::collections::VecDeque;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use memchr::memmem::Finder;

use crate::chain::Chain;
use crate::entry::{Damaged, Entry, Item};
use crate::error::AuditError;
use crate::lines::{Forward, Segment};
use crate::record::write_json;
use crate::seal::{Sealed, TimeText, is_under_way, opening_time, time_text};

/// A record must meet every condition that is set.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub agent: Option<String>,
    pub database: Option<String>,
    pub tenant: Option<String>,
    pub label: Option<String>,
    pub door: Option<String>,
    pub event: Option<String>,
    pub outcome: Option<String>,
    pub rule: Option<String>,
    /// Part of the SQL, ignoring ASCII case.
    pub text: Option<String>,
    /// Inclusive.
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
}

/// The matching records, and any damaged lines met on the way.
pub fn search(
    state_dir: &Path,
    filter: Filter,
) -> Result<impl Iterator<Item = Result<Item, AuditError>> + use<>, AuditError> {
    let mut sieve = Sieve::new(filter)?;
    let mut scans =
        Chain::all(state_dir)?.into_iter().map(Scan::new).collect::<Result<Vec<_>, _>>()?;
    Ok(std::iter::from_fn(move || earliest(&mut scans, &mut sieve).transpose()))
}

/// The last `count` matches, newest first. It looks back in ever longer steps, so that a long log
/// is read no further than it takes.
pub fn search_newest(
    state_dir: &Path,
    filter: &Filter,
    count: usize,
) -> Result<Vec<Entry>, AuditError> {
    let (mut found, mut until, mut step) = (Vec::new(), filter.until, SignedDuration::from_secs(2));
    loop {
        let start = until.unwrap_or_else(Timestamp::now).checked_sub(step).ok();
        let since = start.filter(|start| *start > Timestamp::UNIX_EPOCH).max(filter.since);
        let mut last = VecDeque::new();
        for item in search(state_dir, Filter { since, until, ..filter.clone() })? {
            if let Item::Entry(entry) = item? {
                last.push_front(*entry);
                last.truncate(count - found.len());
            }
        }
        found.extend(last);
        if found.len() == count || since == filter.since {
            return Ok(found);
        }
        (until, step) = (since, step * 8);
    }
}

fn earliest(scans: &mut Vec<Scan>, sieve: &mut Sieve) -> Result<Option<Item>, AuditError> {
    for scan in scans.iter_mut().filter(|scan| scan.next.is_none()) {
        scan.next = scan.find(sieve)?;
    }
    scans.retain(|scan| scan.next.is_some());
    Ok(scans
        .iter_mut()
        .min_by_key(|scan| scan.next.as_ref().and_then(Item::time))
        .and_then(|scan| scan.next.take()))
}

struct Scan {
    chain: Chain,
    rotated: std::vec::IntoIter<u64>,
    active: Option<Segment>,
    /// The file being read, and the number of the last line read.
    current: Option<(Forward, u64)>,
    next: Option<Item>,
}

impl Scan {
    fn new(chain: Chain) -> Result<Self, AuditError> {
        let (_, files) = chain.retained()?;
        Ok(Self {
            chain,
            rotated: files.rotated.into_iter(),
            active: files.active,
            current: None,
            next: None,
        })
    }

    fn find(&mut self, sieve: &mut Sieve) -> Result<Option<Item>, AuditError> {
        loop {
            let Some((mut lines, mut number)) = self.current.take() else {
                let Some(segment) = self.next_file(sieve)? else { return Ok(None) };
                self.current = Some((Forward::new(segment, 0), 0));
                continue;
            };
            if let Some(item) = sieve.find(&mut lines, &mut number)? {
                self.current = Some((lines, number));
                return Ok(Some(item));
            }
            // In the active file an unfinished line may be one that is being written.
            let rest = lines.unfinished();
            let is_final = lines.segment.path != self.chain.active()
                || !is_under_way(rest)
                || Sealed::parse(rest).is_some();
            if is_final && !rest.is_empty() {
                match sieve.sift(rest) {
                    Sifted::Match(entry) => return Ok(Some(Item::Entry(entry))),
                    Sifted::Damaged => return Ok(Some(damaged(&lines, number + 1, lines.offset))),
                    Sifted::Other => {}
                }
            }
        }
    }

    fn next_file(&mut self, sieve: &Sieve) -> Result<Option<Segment>, AuditError> {
        for seq in self.rotated.by_ref() {
            if let Some(segment) = self.chain.open_rotated(seq)?
                && !sieve.rules_out(&segment)?
            {
                return Ok(Some(segment));
            }
        }
        Ok(self.active.take())
    }
}

fn damaged(lines: &Forward, line: u64, offset: u64) -> Item {
    Item::Damaged(Damaged { file: lines.segment.name(), line: Some(line), offset })
}

enum Sifted {
    Match(Box<Entry>),
    Other,
    Damaged,
}

struct Sieve {
    filter: Filter,
    /// `"agent":"name"` and the like, spelt as the writer spells them.
    members: Vec<Finder<'static>>,
    /// The text as JSON spells it, in lower case.
    text: Option<Finder<'static>>,
    times: std::ops::RangeInclusive<TimeText>,
    lowered: Vec<u8>,
}

impl Sieve {
    fn new(mut filter: Filter) -> Result<Self, AuditError> {
        filter.text = filter.text.map(|text| text.to_ascii_lowercase());
        let mut members = Vec::new();
        for (name, wanted, _) in filter.fields() {
            let mut needle = format!("\"{name}\":").into_bytes();
            write_json(&wanted, &mut needle)?;
            members.push(Finder::new(&needle).into_owned());
        }
        let mut quoted = Vec::new();
        write_json(&filter.text, &mut quoted)?;
        let text =
            filter.text.as_ref().map(|_| Finder::new(&quoted[1..quoted.len() - 1]).into_owned());
        let times =
            filter.since.map_or([0; _], time_text)..=filter.until.map_or([u8::MAX; _], time_text);
        Ok(Self { filter, members, text, times, lowered: Vec::new() })
    }

    /// Whether both ends of a file lie on one side of the wanted times.
    fn rules_out(&self, segment: &Segment) -> Result<bool, AuditError> {
        let opening = segment.opening()?;
        let last = segment.lines_from_end()?.next().transpose()?.unwrap_or_default().1;
        let (Some(first), Some(last)) = (opening_time(&opening), opening_time(&last)) else {
            return Ok(false);
        };
        Ok(first.max(last) < &self.times.start()[..] || first.min(last) > &self.times.end()[..])
    }

    fn find(&mut self, lines: &mut Forward, number: &mut u64) -> Result<Option<Item>, AuditError> {
        loop {
            let offset = lines.offset;
            let Some(line) = lines.next_line()? else { return Ok(None) };
            *number += 1;
            match self.sift(line) {
                Sifted::Match(entry) => return Ok(Some(Item::Entry(entry))),
                Sifted::Damaged => return Ok(Some(damaged(lines, *number, offset))),
                Sifted::Other => {}
            }
        }
    }

    fn sift(&mut self, line: &[u8]) -> Sifted {
        if Sealed::parse(line).is_some_and(|sealed| !self.could_match(line, sealed.time_text())) {
            return Sifted::Other;
        }
        match Entry::parse(line) {
            Some(entry) if self.filter.matches(&entry) => Sifted::Match(entry),
            Some(_) => Sifted::Other,
            None => Sifted::Damaged,
        }
    }

    fn could_match(&mut self, line: &[u8], time: &[u8]) -> bool {
        (&self.times.start()[..]..=&self.times.end()[..]).contains(&time)
            && self.members.iter().all(|member| member.find(line).is_some())
            && self.text.as_ref().is_none_or(|text| {
                self.lowered.clear();
                self.lowered.extend(line.iter().map(u8::to_ascii_lowercase));
                text.find(&self.lowered).is_some()
            })
    }
}

type Getter = fn(&Entry) -> Option<&str>;

impl Filter {
    /// The fields that must be equal: name, wanted value, and where an entry has it.
    fn fields(&self) -> impl Iterator<Item = (&'static str, &str, Getter)> {
        let fields: [(_, _, Getter); _] = [
            ("agent", &self.agent, |entry| Some(&entry.agent)),
            ("database", &self.database, |entry| Some(&entry.database)),
            ("tenant", &self.tenant, |entry| entry.tenant.as_deref()),
            ("label", &self.label, |entry| entry.label.as_deref()),
            ("door", &self.door, |entry| Some(&entry.door)),
            ("event", &self.event, |entry| Some(&entry.event)),
            ("outcome", &self.outcome, |entry| Some(&entry.outcome)),
            ("rule", &self.rule, |entry| entry.rule.as_deref()),
        ];
        fields.into_iter().filter_map(|(name, wanted, get)| Some((name, wanted.as_deref()?, get)))
    }

    /// `text` is in lower case by now.
    fn matches(&self, entry: &Entry) -> bool {
        self.fields().all(|(_, wanted, get)| get(entry) == Some(wanted))
            && self.since.is_none_or(|since| entry.time >= since)
            && self.until.is_none_or(|until| entry.time < until)
            && self.text.as_ref().is_none_or(|text| entry.sql.to_ascii_lowercase().contains(text))
    }
}
