//! Start-up: finding where a chain goes on, without hiding what happened to it meanwhile.

use std::io::Write;

use crate::active::Active;
use crate::chain::{Chain, TORN, private};
use crate::checkpoint::{Checkpoint, Unusable};
use crate::echo::Echo;
use crate::error::{AuditError, Doing};
use crate::lines::{Segment, file_name};
use crate::record::Outcome;
use crate::seal::{Link, Sealed};

/// A rule and a message for a note in the chain.
type Finding = (&'static str, String);

/// Every finding is in the chain before this returns, and so before a checkpoint can move past it.
pub(crate) fn resume(
    chain: &Chain,
    rotate_at: u64,
    echo: Option<Echo>,
) -> Result<(Active, Checkpoint), AuditError> {
    let stored = load_or_begin(chain)?;
    let checkpoint = *stored.as_ref().unwrap_or(&Checkpoint::EMPTY);
    let torn = set_aside_torn_line(chain, checkpoint.head.seq)?;
    let (head, mismatch) = match stored {
        Ok(checkpoint) => compare(chain, &checkpoint)?,
        Err(why) => {
            let last = newest_link(chain, u64::MAX)?.unwrap_or(Link::ORIGIN);
            (last, Some(("break", format!("at start-up, {why}"))))
        }
    };
    let mut active = Active::open(chain, head, checkpoint.head.seq, rotate_at, echo)?;
    for (rule, message) in mismatch.into_iter().chain(torn) {
        tracing::warn!(file = %chain.active().display(), "{message}");
        active.note(Outcome::Error, rule, &message)?;
    }
    Ok((active, checkpoint))
}

/// A new chain gets its checkpoint before its file, so a file without one is never innocent.
fn load_or_begin(chain: &Chain) -> Result<Result<Checkpoint, Unusable>, AuditError> {
    let stored = Checkpoint::load(chain)?;
    let files = chain.snapshot()?;
    if matches!(stored, Err(Unusable::Missing))
        && files.active.is_none()
        && files.rotated.is_empty()
    {
        Checkpoint::EMPTY.store(chain)?;
        return Ok(Ok(Checkpoint::EMPTY));
    }
    Ok(stored)
}

fn compare(chain: &Chain, checkpoint: &Checkpoint) -> Result<(Link, Option<Finding>), AuditError> {
    let Checkpoint { base, head, .. } = *checkpoint;
    let kept = |link: Option<Link>| link.filter(|link| link.seq > base.seq).unwrap_or(base);
    let last = kept(newest_link(chain, u64::MAX)?);
    if last.seq < head.seq {
        // Going on from the checkpoint leaves the gap in the numbers for good.
        let message = format!("at start-up, records {} to {} were missing", last.seq + 1, head.seq);
        return Ok((head, Some(("gap", message))));
    }
    let is_confirmed = kept(newest_link(chain, head.seq)?) == head;
    let message = || format!("at start-up, record {} was not the one in the checkpoint", head.seq);
    Ok((last, (!is_confirmed).then(|| ("break", message()))))
}

/// The last line whose number is at most `limit`.
fn newest_link(chain: &Chain, limit: u64) -> Result<Option<Link>, AuditError> {
    let files = chain.snapshot()?;
    let rotated = files.rotated.iter().rev().filter_map(|seq| chain.open_rotated(*seq).transpose());
    for segment in files.active.map(Ok).into_iter().chain(rotated) {
        let segment = segment?;
        for line in segment.lines_from_end()? {
            let link = Sealed::parse(&line?.1).map(|sealed| sealed.link);
            if link.is_some_and(|link| link.seq <= limit) {
                return Ok(link);
            }
        }
    }
    Ok(None)
}

/// The fragment is on disk in a file of its own before it leaves the log.
fn set_aside_torn_line(chain: &Chain, seq: u64) -> Result<Option<Finding>, AuditError> {
    let Some(segment) = Segment::open(chain.active())? else { return Ok(None) };
    let (start, fragment) = segment.unfinished()?;
    if fragment.is_empty() {
        return Ok(None);
    }
    let mut log = private().append(true).open(&segment.path).doing("open", &segment.path)?;
    if Sealed::parse(&fragment).is_some() {
        return log.write_all(b"\n").doing("write", &segment.path).map(|()| None);
    }
    let path = chain.numbered(seq, TORN);
    let mut aside = private().append(true).open(&path).doing("create", &path)?;
    aside
        .write_all(&[&fragment[..], b"\n"].concat())
        .and_then(|()| aside.sync_data())
        .doing("write", &path)?;
    chain.sync_dir()?;
    log.set_len(start).doing("remove a torn line from", &segment.path)?;
    let message =
        format!("an unfinished line of {} bytes was moved to {}", fragment.len(), file_name(&path));
    Ok(Some(("torn", message)))
}
