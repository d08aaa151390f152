//! A copy of each line on a stream, such as standard output, whose reader may stall.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::error::{AuditError, Doing};

/// A pipe that has room takes this much without blocking (`PIPE_BUF`).
const PIECE: usize = 4096;
/// For a whole line. Every statement waits meanwhile.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Echo {
    stream: File,
    /// The rest of a line, which goes before any other, so that the stream has no gap or torn line.
    unsent: Vec<u8>,
}

impl Echo {
    pub fn new(stream: File) -> Self {
        Self { stream, unsent: Vec::new() }
    }

    /// What cannot be written is kept.
    pub fn send(&mut self, mut line: &[u8]) -> Result<(), AuditError> {
        let outcome = self.catch_up().and_then(|()| self.write(&mut line, PATIENCE));
        self.unsent.extend_from_slice(line);
        outcome.map_err(|cause| AuditError::Unechoed(cause.into()))
    }

    /// Does not wait, so that while the stream is stalled statements are refused at once.
    pub fn catch_up(&mut self) -> Result<(), AuditError> {
        let mut rest = &self.unsent[..];
        let outcome = self.write(&mut rest, Duration::ZERO);
        let sent = self.unsent.len() - rest.len();
        self.unsent.drain(..sent);
        outcome
    }

    fn write(&self, rest: &mut &[u8], patience: Duration) -> Result<(), AuditError> {
        let mut began = None;
        while !rest.is_empty() {
            let left = patience.saturating_sub(began.get_or_insert_with(Instant::now).elapsed());
            let patience = Timespec::try_from(left).unwrap_or_default();
            let attempt =
                || match poll(&mut [PollFd::new(&self.stream, PollFlags::OUT)], Some(&patience))? {
                    0 => Err(io::Error::new(io::ErrorKind::TimedOut, "nothing reads it")),
                    _ => (&self.stream).write(&rest[..rest.len().min(PIECE)]),
                };
            match attempt() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                written => {
                    *rest = &rest[written.doing("write to", Path::new("standard output"))?..]
                }
            }
        }
        Ok(())
    }
}
