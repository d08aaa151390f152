//! The writer's face: recording, and the upkeep that runs beside it.

use std::cell::RefCell;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::active::Active;
use crate::chain::Chain;
use crate::checkpoint::Checkpoint;
use crate::echo::Echo;
use crate::error::{AuditError, is_in_file};
use crate::flood::Floods;
use crate::neighbours::Neighbours;
use crate::record::{Outcome, Record};
use crate::seal::Draft;
use crate::{recovery, retention};

/// A thread gives up a buffer that one huge statement grew past this.
const KEPT_BUFFER: usize = 64 * 1024;
/// A process that was killed a moment ago holds its lock until the kernel has cleared it away.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// Under a retention the active file rotates at this age, or a quiet log would keep lines for ever.
const MAX_ACTIVE_AGE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug)]
pub enum Writer<'a> {
    /// Writes `audit.jsonl`; there is one per state folder.
    Serve,
    /// Writes `audit-NAME.jsonl`, or `audit-NAME-2.jsonl` and so on while others of that name run.
    Other(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    pub writer: Writer<'a>,
    /// A file that has reached this many bytes is rotated before the next line.
    pub rotate_at: u64,
    pub retention: Option<Duration>,
}

/// One process's chain. Dropping it writes a last checkpoint.
pub struct AuditLog {
    chain: Chain,
    retention: Option<Duration>,
    // Lock order: upkeep, floods, active.
    upkeep: Mutex<Upkeep>,
    floods: Mutex<Floods>,
    active: Mutex<Active>,
    is_failing: AtomicBool,
    is_deserted: AtomicBool,
    /// Records that could not be written and that no note has owned up to yet.
    unwritten: AtomicU64,
    next_id: AtomicU64,
    lock: File,
}

struct Upkeep {
    checkpoint: Checkpoint,
    swept: Option<Instant>,
    is_failing: bool,
    /// The other chains of the folder, whose lines are echoed too.
    others: Option<Neighbours>,
}

impl AuditLog {
    /// A line counts as written only once `stream` has it too.
    pub fn open(
        state_dir: &Path,
        options: Options,
        stream: Option<File>,
    ) -> Result<Self, AuditError> {
        let (chain, lock) = claim(state_dir, options.writer)?;
        let (active, checkpoint) =
            recovery::resume(&chain, options.rotate_at, stream.map(Echo::new))?;
        let others = active.echo.as_ref().map(|_| Neighbours::of(&chain)).transpose()?;
        Ok(Self {
            chain,
            retention: options.retention,
            upkeep: Mutex::new(Upkeep { checkpoint, swept: None, is_failing: false, others }),
            floods: Mutex::default(),
            active: Mutex::new(active),
            is_failing: AtomicBool::new(false),
            is_deserted: AtomicBool::new(false),
            unwritten: AtomicU64::new(0),
            // Ids are taken more slowly than microseconds pass, so no restart repeats one.
            next_id: AtomicU64::new(Timestamp::now().as_microsecond().unsigned_abs()),
            lock,
        })
    }

    /// Whether a `serve` is writing to this folder.
    pub fn is_served(state_dir: &Path) -> bool {
        let chain = Chain::new(state_dir, "");
        chain.active().exists() && chain.lock().is_ok_and(|lock| lock.is_none())
    }

    /// Blocks for one write. On `Ok` the line has reached the operating system; on `Err` none of it
    /// is in the log, unless only the echo has failed.
    pub fn record(&self, record: &Record) -> Result<(), AuditError> {
        thread_local!(static DRAFT: RefCell<Draft> = RefCell::default());
        let result = DRAFT.with_borrow_mut(|draft| {
            draft.fill(record)?;
            let result = self.with_active(|active| active.append(draft));
            if draft.capacity() > KEPT_BUFFER {
                *draft = Draft::default();
            }
            result
        });
        if !is_in_file(&result) {
            self.unwritten.fetch_add(1, Relaxed);
        }
        result
    }

    /// For what a client can cause without limit: the first few of a kind are lines, and
    /// [`tick`](Self::tick) writes the rest as a count. Long texts are cut.
    pub fn record_flood(&self, record: &Record) {
        if let Err(error) = self.floods.lock().admit(record, |draft| self.try_append(draft)) {
            tracing::error!(%error, "cannot encode an audit record");
        }
    }

    /// Whether the last write failed.
    pub fn is_failing(&self) -> bool {
        self.is_failing.load(Relaxed)
    }

    /// Whether that is because the stream's reader has gone.
    pub fn is_deserted(&self) -> bool {
        self.is_failing() && self.is_deserted.load(Relaxed)
    }

    /// Ties a `started` line to its closing line.
    pub fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// Call about once a second and at shutdown. It waits for the disk, so keep it off the I/O threads.
    pub fn tick(&self) {
        let mut upkeep = self.upkeep.lock();
        self.floods.lock().flush(|draft| self.try_append(draft));
        let probed = self.with_active(|active| self.probe(active));
        let probed = probed.and_then(|()| self.echo_others(&mut upkeep));
        let stored = self.checkpoint(&mut upkeep);
        // Retention runs whatever failed, since it may be what frees the disk.
        let result = self.sweep(&mut upkeep).and(stored).and(probed);
        if let (Err(error), false) = (&result, upkeep.is_failing) {
            tracing::error!(%error, "the audit log's upkeep is failing");
        }
        upkeep.is_failing = result.is_err();
    }

    fn echo_others(&self, upkeep: &mut Upkeep) -> Result<(), AuditError> {
        let Some(others) = &mut upkeep.others else { return Ok(()) };
        others.poll(|line| {
            self.with_active(|active| active.echo.as_mut().map_or(Ok(()), |echo| echo.send(line)))
        })
    }

    fn try_append(&self, draft: &mut Draft) -> bool {
        is_in_file(&self.with_active(|active| active.append(draft)))
    }

    /// Runs a write under the lock; how it ends decides `is_failing`.
    fn with_active(
        &self,
        write: impl FnOnce(&mut Active) -> Result<(), AuditError>,
    ) -> Result<(), AuditError> {
        let mut active = self.active.lock();
        let result = write(&mut active);
        if let Err(error) = &result {
            self.is_deserted.store(error.is_broken_pipe(), Relaxed);
        }
        if result.is_err() != self.is_failing() {
            self.is_failing.store(result.is_err(), Relaxed);
            drop(active);
            match &result {
                Ok(()) => tracing::info!("the audit log can be written again"),
                Err(error) => tracing::error!(%error, "the audit log cannot be written"),
            }
        }
        result
    }

    /// After a failure nobody may be recording, so the note that owns up to it is also the test.
    fn probe(&self, active: &mut Active) -> Result<(), AuditError> {
        active.check()?;
        let unwritten = self.unwritten.load(Relaxed);
        if unwritten > 0 || self.is_failing() {
            let message = format!(
                "the log could not be written for a time; records not written: {unwritten}"
            );
            let noted = active.note(Outcome::Error, "unwritten", &message);
            self.unwritten.fetch_sub(if is_in_file(&noted) { unwritten } else { 0 }, Relaxed);
            noted?;
        }
        Ok(())
    }

    fn checkpoint(&self, upkeep: &mut Upkeep) -> Result<(), AuditError> {
        let unsynced = self.active.lock().unsynced();
        if unsynced.head == upkeep.checkpoint.head {
            return Ok(());
        }
        unsynced.sync(&self.chain)?;
        self.active.lock().synced(&unsynced);
        let mut checkpoint = upkeep.checkpoint;
        checkpoint.head = unsynced.head;
        checkpoint.store(&self.chain)?;
        upkeep.checkpoint = checkpoint;
        Ok(())
    }

    fn sweep(&self, upkeep: &mut Upkeep) -> Result<(), AuditError> {
        let is_due =
            |age: &Duration| upkeep.swept.is_none_or(|at| at.elapsed() >= SWEEP_EVERY.min(*age));
        let Some(age) = self.retention.filter(is_due) else { return Ok(()) };
        upkeep.swept = Some(Instant::now());
        let ago = |age: Duration| Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN);
        let mut checkpoint = upkeep.checkpoint;
        checkpoint.base =
            retention::expired(&self.chain, checkpoint.base, checkpoint.head.seq, ago(age))?;
        if checkpoint != upkeep.checkpoint {
            checkpoint.store(&self.chain)?;
            upkeep.checkpoint = checkpoint;
            tracing::info!(
                through = checkpoint.base.seq,
                "removing audit records past their retention"
            );
        }
        retention::remove(&self.chain, checkpoint.base.seq)?;
        if retention::began_before(&self.chain, ago(age.min(MAX_ACTIVE_AGE)))? {
            self.active.lock().rotate()?;
        }
        Ok(())
    }
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        self.tick();
        // Closing is not enough while a child that was just forked shares the descriptor.
        drop(self.lock.unlock());
    }
}

fn claim(dir: &Path, writer: Writer) -> Result<(Chain, File), AuditError> {
    let Writer::Other(name) = writer else {
        let chain = Chain::new(dir, "");
        let deadline = Instant::now() + LOCK_PATIENCE;
        while Instant::now() < deadline {
            match chain.lock()? {
                Some(lock) => return Ok((chain, lock)),
                None => std::thread::sleep(LOCK_PATIENCE / 50),
            }
        }
        return Err(AuditError::Locked(dir.to_owned()));
    };
    if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)) {
        return Err(AuditError::WriterName(name.to_owned()));
    }
    let (mut chain, mut number) = (Chain::new(dir, &format!("-{name}")), 1);
    loop {
        if let Some(lock) = chain.lock()? {
            return Ok((chain, lock));
        }
        number += 1;
        chain = Chain::new(dir, &format!("-{name}-{number}"));
    }
}
