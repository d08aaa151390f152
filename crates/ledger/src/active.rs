//! The file being written: appending whole lines, rotating, and keeping hold of it.

use std::fs;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use jiff::Timestamp;

use crate::chain::{Chain, ROTATED, private};
use crate::echo::Echo;
use crate::error::{AuditError, Doing};
use crate::lines::Segment;
use crate::record::{Outcome, Record};
use crate::seal::{Draft, Link};

pub(crate) struct Active {
    chain: Chain,
    /// `None` between the two steps of a rotation, if the second failed.
    segment: Option<Arc<Segment>>,
    size: u64,
    rotate_at: u64,
    head: Link,
    /// The number of the newest rotated file, which must not be used twice.
    rotated: u64,
    /// Rotated files that may not be on disk yet.
    unsynced: Vec<u64>,
    /// Where a partial line starts that could not be taken back yet.
    partial: Option<u64>,
    /// The file lost its name, and its lines are not yet saved under another.
    is_displaced: bool,
    pub echo: Option<Echo>,
}

/// What must reach the disk before a checkpoint may name `head`.
pub(crate) struct Unsynced {
    pub head: Link,
    rotated: Vec<u64>,
    segment: Option<Arc<Segment>>,
}

impl Unsynced {
    pub fn sync(&self, chain: &Chain) -> Result<(), AuditError> {
        let sync = |segment: &Segment| segment.file.sync_data().doing("sync", &segment.path);
        for seq in &self.rotated {
            chain.open_rotated(*seq)?.as_ref().map(sync).transpose()?;
        }
        self.segment.as_deref().map(sync).transpose()?;
        chain.sync_dir()
    }
}

impl Active {
    /// `durable` is the checkpoint's `seq`: an earlier process may not have synced what follows.
    pub fn open(
        chain: &Chain,
        head: Link,
        durable: u64,
        rotate_at: u64,
        echo: Option<Echo>,
    ) -> Result<Self, AuditError> {
        let mut unsynced = chain.numbers(ROTATED)?;
        let rotated = unsynced.last().copied().unwrap_or(0);
        unsynced.retain(|seq| *seq > durable);
        let mut active = Self {
            chain: chain.clone(),
            segment: None,
            size: 0,
            rotate_at,
            head: head.with_seq(head.seq.max(rotated)),
            rotated,
            unsynced,
            partial: None,
            is_displaced: false,
            echo,
        };
        active.segment()?;
        Ok(active)
    }

    /// On failure the chain is as it was, but for the one line at which an echo stalls.
    pub fn append(&mut self, draft: &mut Draft) -> Result<(), AuditError> {
        self.echo.as_mut().map(Echo::catch_up).transpose()?;
        self.repair()?;
        if self.size >= self.rotate_at {
            self.rotate()?;
        }
        let (line, link) = draft.seal(Timestamp::now(), &self.head);
        self.write(line)?;
        self.head = link;
        self.echo.as_mut().map_or(Ok(()), |echo| echo.send(line))
    }

    pub fn note(&mut self, outcome: Outcome, rule: &str, message: &str) -> Result<(), AuditError> {
        self.append(&mut Draft::of(&Record::note(outcome, rule, message))?)
    }

    /// A crash between the rename and the next open leaves a whole chain with no active file.
    pub fn rotate(&mut self) -> Result<(), AuditError> {
        self.check()?;
        let Some(segment) = self.segment.as_ref().filter(|_| self.has_lines()) else {
            return Ok(());
        };
        let target = self.chain.numbered(self.head.seq, ROTATED);
        fs::rename(&segment.path, target).doing("rotate", &segment.path)?;
        self.retire();
        self.segment().map(drop)
    }

    /// Notices what others did to the file, and mends it.
    pub fn check(&mut self) -> Result<(), AuditError> {
        self.is_displaced = !self.segment()?.is_in_place()?;
        self.repair()?;
        if self.segment()?.len()? != self.size {
            tracing::warn!(file = %self.chain.active().display(), "the audit log was changed by another program");
            self.segment = None;
        }
        self.segment().map(drop)
    }

    pub fn unsynced(&self) -> Unsynced {
        Unsynced { head: self.head, rotated: self.unsynced.clone(), segment: self.segment.clone() }
    }

    pub fn synced(&mut self, done: &Unsynced) {
        self.unsynced.retain(|seq| Some(seq) > done.rotated.last());
    }

    fn has_lines(&self) -> bool {
        self.size > 0 && self.head.seq > self.rotated
    }

    fn segment(&mut self) -> Result<&Segment, AuditError> {
        let segment = match self.segment.take() {
            Some(segment) => segment,
            None => Arc::new(self.reopen()?),
        };
        Ok(self.segment.insert(segment))
    }

    fn reopen(&mut self) -> Result<Segment, AuditError> {
        self.chain.create_dir()?;
        let path = self.chain.active();
        let file = private().read(true).append(true).open(&path).doing("open", &path)?;
        let mut segment = Segment { path, file };
        // Another program left half a line; ours must not be joined to it.
        if !segment.unfinished()?.1.is_empty() {
            segment.file.write_all(b"\n").doing("write", &segment.path)?;
        }
        self.size = segment.len()?;
        Ok(segment)
    }

    fn retire(&mut self) {
        self.rotated = self.head.seq;
        self.unsynced.push(self.head.seq);
        self.segment = None;
        self.size = 0;
    }

    fn write(&mut self, line: &[u8]) -> Result<(), AuditError> {
        let segment = self.segment()?;
        let Err(error) = (&segment.file).write_all(line).doing("write", &segment.path) else {
            self.size += line.len() as u64;
            return Ok(());
        };
        self.partial = Some(segment.unfinished().map(|(start, _)| start).unwrap_or(self.size));
        self.repair().and(Err(error))
    }

    fn repair(&mut self) -> Result<(), AuditError> {
        if let Some(start) = self.partial {
            let segment = self.segment()?;
            segment.file.set_len(start).doing("take back a partial line of", &segment.path)?;
            self.partial = None;
        }
        if self.is_displaced {
            self.rescue()?;
        }
        Ok(())
    }

    /// The file was removed, moved or replaced. It is still open, so its lines become a rotated file.
    fn rescue(&mut self) -> Result<(), AuditError> {
        self.chain.create_dir()?;
        if self.has_lines() {
            let scratch = self.chain.scratch("rescue");
            let target = self.chain.numbered(self.head.seq, ROTATED);
            let mut source = &self.segment()?.file;
            let mut copy = || {
                source.rewind()?;
                io::copy(&mut source, &mut private().write(true).truncate(true).open(&scratch)?)?;
                fs::rename(&scratch, &target)
            };
            // A partial copy would hold the very space that is short.
            copy().inspect_err(|_| drop(fs::remove_file(&scratch))).doing("write", &target)?;
            self.retire();
        }
        self.segment = None;
        self.size = 0;
        self.is_displaced = false;
        let message = "the active file was removed, moved or replaced; its lines were saved as a rotated file";
        tracing::warn!(file = %self.chain.active().display(), "{message}");
        self.note(Outcome::Error, "displaced", message)
    }
}
