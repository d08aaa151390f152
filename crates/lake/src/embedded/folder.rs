//! A local lake. object_store would follow symbolic links, and a check before the open could be
//! raced. So each step below the root is opened by itself, and none may be a link.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytes::Bytes;
use pgleash_query::lake::Fault;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, fstat, open, openat, statat};
use rustix::io::Errno;

use super::storage::{Children, Object};

/// Opening a pipe would otherwise wait for a writer.
const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

pub(crate) struct Folder(pub PathBuf);

impl Folder {
    fn open(&self, path: &str) -> Result<Result<OwnedFd, Errno>, Fault> {
        let root = open(&self.0, READ | OFlags::DIRECTORY, Mode::empty());
        let root = root.map_err(|error| Fault::Unavailable(format!("its folder: {error}")))?;
        let step = |above, name| openat(above, name, READ | OFlags::NOFOLLOW, Mode::empty());
        Ok(path.split_terminator('/').try_fold(root, step))
    }

    pub(super) fn list(&self, path: &str) -> Result<Children, Fault> {
        let unreadable =
            |cause: &dyn ToString| Fault::Unavailable(format!("{path}: {}", cause.to_string()));
        let mut children = Children::default();
        let folder = match self.open(path)? {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(children),
            Err(Errno::LOOP) => return Err(unreadable(&super::listing::LINK)),
            opened => opened.map_err(|error| unreadable(&error))?,
        };
        for entry in Dir::read_from(&folder).map_err(|error| unreadable(&error))? {
            let entry = entry.map_err(|error| unreadable(&error))?;
            let name = entry.file_name().to_string_lossy();
            let own = if path.is_empty() { name.to_string() } else { format!("{path}/{name}") };
            let stat = match statat(&folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
                _ if name == "." || name == ".." => continue,
                Err(Errno::NOENT) => continue,
                stat => stat.map_err(|error| unreadable(&error))?,
            };
            let (size, is_text) = (stat.st_size as u64, entry.file_name().to_str().is_ok());
            match FileType::from_raw_mode(stat.st_mode) {
                _ if !is_text => return Err(unreadable(&format!("the name {name} is not UTF-8"))),
                FileType::Directory => children.folders.push(own),
                FileType::Symlink => {
                    children.objects.push(Object { path: own, size, version: None })
                }
                FileType::RegularFile => {
                    children.objects.push(Object { path: own, size, version: version(&stat) });
                }
                _ => {}
            }
        }
        Ok(children)
    }

    pub(super) fn read(&self, object: &Object, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, Fault> {
        let changed = || Fault::Changed(object.path.clone());
        let file = File::from(self.open(&object.path)?.map_err(|error| match error {
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP => changed(),
            Errno::ACCESS => object.corrupt(error),
            _ => Fault::Unavailable(format!("{}: {error}", object.path)),
        })?);
        let read = |range: &Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
        };
        let is_as_listed = || fstat(&file).is_ok_and(|stat| version(&stat) == object.version);
        let bytes: io::Result<_> = ranges.iter().map(read).collect();
        // Afterwards, since it may be overwritten in place.
        match is_as_listed() {
            true => bytes.map_err(|error| Fault::Unavailable(format!("{}: {error}", object.path))),
            false => Err(changed()),
        }
    }
}

/// A copy can keep the time of modification, but not that of the change.
fn version(stat: &Stat) -> Option<String> {
    Some(format!("{} {} {}.{}", stat.st_ino, stat.st_size, stat.st_ctime, stat.st_ctime_nsec))
}
