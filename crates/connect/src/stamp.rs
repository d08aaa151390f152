//! Tells, for the price of one `stat`, that a secret is what it was when it was last read.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use pgleash_policy::Secret;

/// A file may change again within the tick of its timestamps, which is this long at worst.
const COARSEST_TICK: Duration = Duration::from_secs(2);

/// A file's device, inode, size and time of change. It must be taken before the file is read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(u64, u64, u64, Duration);

impl Stamp {
    /// `None` while the file is too fresh for its next change to be sure to show.
    pub fn of(secret: &Secret) -> Option<Self> {
        let Secret::File(path) = secret else { return Some(Self::default()) };
        let stamp = Self::of_file(path)?;
        (stamp.3 + COARSEST_TICK < SystemTime::UNIX_EPOCH.elapsed().ok()?).then_some(stamp)
    }

    /// However fresh it is.
    pub fn of_file(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        Some(Self(file.dev(), file.ino(), file.len(), changed))
    }
}
