//! A folder or a bucket. Paths are from the lake's root, with `/` between their parts.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use pgleash_query::lake::Fault;

use super::bucket::Bucket;
use super::folder::Folder;

pub(crate) enum Storage {
    Folder(Folder),
    Bucket(Bucket),
}

/// One state of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Object {
    pub path: String,
    pub size: u64,
    /// `None` for a symbolic link.
    pub version: Option<String>,
}

#[derive(Default)]
pub(super) struct Children {
    pub folders: Vec<String>,
    pub objects: Vec<Object>,
}

impl Storage {
    pub fn folder(root: &Path) -> Self {
        Self::Folder(Folder(root.into()))
    }

    pub fn bucket(declared: &pgleash_policy::Bucket) -> Result<Self, Fault> {
        Bucket::new(declared).map(Self::Bucket)
    }

    /// Nothing, if there is no such folder. With `at_once`, a store that can gives all the objects
    /// below it instead.
    pub(super) async fn list(&self, path: &str, at_once: bool) -> Result<Children, Fault> {
        tokio::task::coop::consume_budget().await;
        match self {
            Self::Folder(folder) => folder.list(path),
            Self::Bucket(bucket) => bucket.list(path, at_once).await,
        }
    }

    /// Fails unless the file is still as it was listed.
    pub(super) async fn read(
        &self,
        object: &Object,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>, Fault> {
        tokio::task::coop::consume_budget().await;
        if ranges.iter().any(|range| range.start > range.end || range.end > object.size) {
            return Err(object.corrupt("its metadata points past its end"));
        }
        match self {
            Self::Folder(folder) => folder.read(object, ranges),
            Self::Bucket(bucket) => bucket.read(object, ranges).await,
        }
    }
}

impl Object {
    pub fn corrupt(&self, cause: impl ToString) -> Fault {
        Fault::Corrupt { path: self.path.clone(), cause: cause.to_string() }
    }
}

pub(super) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
