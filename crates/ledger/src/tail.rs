//! The newest records of all chains, read from the end, and those that come after them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::chain::Chain;
use crate::entry::{Damaged, Entry, Item};
use crate::error::AuditError;
use crate::lines::{Forward, Segment};
use crate::seal::{Sealed, is_under_way};

/// Yields every record written after those that [`tail`] returned, across rotations and restarts.
pub struct Follower {
    dir: PathBuf,
    places: BTreeMap<Chain, Place>,
    passed_over: Option<Chain>,
}

#[derive(Default)]
struct Place {
    /// Rotated files up to this number have been read.
    seq: u64,
    lines: Option<Forward>,
}

/// The last `count` records, oldest first, after any damaged lines met among them.
pub fn tail(state_dir: &Path, count: usize) -> Result<(Vec<Item>, Follower), AuditError> {
    let mut follower =
        Follower { dir: state_dir.to_owned(), places: BTreeMap::new(), passed_over: None };
    let mut chains = Vec::new();
    let mut items = Vec::new();
    for chain in Chain::all(state_dir)? {
        let mut newest = Newest { wanted: count, entries: Vec::new(), damage: &mut items };
        let place = newest.read_chain(&chain)?;
        chains.push(newest.entries.into_iter().peekable());
        follower.places.insert(chain, place);
    }
    // A merge and not a sort: a chain keeps its order even where the clock stepped back.
    let latest = std::iter::from_fn(|| {
        let times = chains.iter_mut().filter_map(|chain| Some((chain.peek()?.time(), chain)));
        times.max_by_key(|(time, _)| *time)?.1.next()
    });
    let entries: Vec<_> = latest.take(count).collect();
    items.extend(entries.into_iter().rev());
    Ok((items, follower))
}

struct Newest<'a> {
    wanted: usize,
    /// Newest first.
    entries: Vec<Item>,
    damage: &'a mut Vec<Item>,
}

impl Newest<'_> {
    fn read_chain(&mut self, chain: &Chain) -> Result<Place, AuditError> {
        let (_, files) = chain.retained()?;
        let mut place = Place { seq: files.rotated.last().copied().unwrap_or(0), lines: None };
        if let Some(active) = files.active {
            let (end, rest) = active.unfinished()?;
            if !is_under_way(&rest) {
                self.damage.push(damaged(&active, end));
            }
            let last = active.lines_before(end).next().transpose()?.unwrap_or_default().1;
            place.seq = Sealed::parse(&last).map_or(place.seq, |sealed| sealed.link.seq);
            self.read(&active, end)?;
            place.lines = Some(Forward::new(active, end));
        }
        for seq in files.rotated.into_iter().rev() {
            if self.entries.len() < self.wanted
                && let Some(segment) = chain.open_rotated(seq)?
            {
                self.read(&segment, segment.unfinished()?.0)?;
            }
        }
        Ok(place)
    }

    fn read(&mut self, segment: &Segment, end: u64) -> Result<(), AuditError> {
        let mut lines = segment.lines_before(end);
        while self.entries.len() < self.wanted
            && let Some((offset, line)) = lines.next().transpose()?
        {
            match Entry::parse(&line) {
                Some(entry) => self.entries.push(Item::Entry(entry)),
                None => self.damage.push(damaged(segment, offset)),
            }
        }
        Ok(())
    }
}

fn damaged(segment: &Segment, offset: u64) -> Item {
    Item::Damaged(Damaged { file: segment.name(), line: None, offset })
}

impl Follower {
    /// All chains but this one, from their starts.
    pub(crate) fn beside(own: &Chain) -> Self {
        Self { dir: own.dir.clone(), places: BTreeMap::new(), passed_over: Some(own.clone()) }
    }

    /// Hands `emit` what has been written since the last call, chain by chain. It does not wait.
    pub fn poll<E: From<AuditError>>(
        &mut self,
        mut emit: impl FnMut(Item) -> Result<(), E>,
    ) -> Result<(), E> {
        for chain in Chain::all(&self.dir)? {
            if Some(&chain) != self.passed_over.as_ref() {
                self.places.entry(chain).or_default();
            }
        }
        self.places.iter_mut().try_for_each(|(chain, place)| place.catch_up(chain, &mut emit))
    }
}

impl Place {
    fn catch_up<E: From<AuditError>>(
        &mut self,
        chain: &Chain,
        emit: &mut impl FnMut(Item) -> Result<(), E>,
    ) -> Result<(), E> {
        // An empty file may be one that logrotate made, with rescued lines still to come before it.
        if let Some(lines) = self.lines.as_mut().filter(|lines| lines.offset > 0) {
            if lines.segment.len()? < lines.offset {
                lines.offset = 0;
            }
            // Asked first: a file that had been rotated by then is complete when read.
            let is_active = lines.segment.is_in_place()?;
            self.drain(0, emit)?;
            if is_active {
                return Ok(());
            }
        }
        let (_, files) = chain.retained()?;
        for seq in files.rotated {
            if seq > self.seq {
                self.lines = chain.open_rotated(seq)?.map(|segment| Forward::new(segment, 0));
                // A file that was rescued after its removal repeats lines read from the original.
                self.drain(self.seq, emit)?;
                self.seq = seq;
            }
        }
        self.lines = files.active.map(|segment| Forward::new(segment, 0));
        self.drain(0, emit)
    }

    fn drain<E: From<AuditError>>(
        &mut self,
        after: u64,
        emit: &mut impl FnMut(Item) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(lines) = &mut self.lines else { return Ok(()) };
        loop {
            let offset = lines.offset;
            match lines.next_line()?.map(Entry::parse) {
                None => return Ok(()),
                Some(None) => emit(damaged(&lines.segment, offset))?,
                Some(Some(entry)) if entry.seq <= after => {}
                Some(Some(entry)) => {
                    self.seq = entry.seq;
                    emit(Item::Entry(entry))?;
                }
            }
        }
    }
}
