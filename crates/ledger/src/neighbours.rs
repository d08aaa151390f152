//! The lines of a folder's other chains that have not been echoed, also those from while no proxy ran.

use std::fs::File;
use std::path::PathBuf;
use std::time::SystemTime;

use jiff::Timestamp;

use crate::chain::{Chain, private};
use crate::entry::Item;
use crate::error::{AuditError, Doing};
use crate::tail::Follower;

/// An empty file, whose time of change is that of the last line echoed.
const MARK: &str = "echoed";

pub(crate) struct Neighbours {
    follower: Follower,
    mark: (File, PathBuf),
    /// The mark at the start.
    since: Timestamp,
}

impl Neighbours {
    pub fn of(own: &Chain) -> Result<Self, AuditError> {
        let path = own.dir.join(MARK);
        let is_new = !path.exists();
        let file = private().append(true).open(&path).doing("open", &path)?;
        if is_new {
            file.set_modified(SystemTime::UNIX_EPOCH).doing("write", &path)?;
        }
        let changed = file.metadata().and_then(|it| it.modified()).doing("read", &path)?;
        let since = Timestamp::try_from(changed).unwrap_or_default();
        Ok(Self { follower: Follower::beside(own), mark: (file, path), since })
    }

    pub fn poll(
        &mut self,
        mut echo: impl FnMut(&[u8]) -> Result<(), AuditError>,
    ) -> Result<(), AuditError> {
        let mut latest = None;
        self.follower.poll(|item| match item {
            Item::Entry(entry) if entry.time > self.since => {
                latest = latest.max(Some(entry.time));
                echo((entry.json + "\n").as_bytes())
            }
            _ => Ok(()),
        })?;
        let (file, path) = &self.mark;
        let latest = latest.and_then(|time| time.try_into().ok());
        latest.map_or(Ok(()), |time| file.set_modified(time).doing("write", path))
    }
}
