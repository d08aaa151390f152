//! What can go wrong with the log's files.

use std::io;
use std::path::{Path, PathBuf};

/// `Display` names paths, so it is for the operator and not for a client.
#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// The line is in the file, and will reach the stream later.
    #[error(transparent)]
    Unechoed(Box<AuditError>),
    #[error("another pgleash process is using {}: stop it, or give this one its own state_dir", .0.display())]
    Locked(PathBuf),
    #[error("{0:?} cannot name an audit chain: use letters, digits, `-` and `_`")]
    WriterName(String),
    #[error("there is no audit log in {}", .0.display())]
    NoLog(PathBuf),
    #[error("cannot encode an audit record: {0}")]
    Encode(#[from] serde_json::Error),
}

impl AuditError {
    pub(crate) fn is_broken_pipe(&self) -> bool {
        match self {
            Self::Io { cause, .. } => cause.kind() == io::ErrorKind::BrokenPipe,
            Self::Unechoed(cause) => cause.is_broken_pipe(),
            _ => false,
        }
    }
}

pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, AuditError>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, AuditError> {
        self.map_err(|cause| AuditError::Io { action, path: path.to_owned(), cause })
    }
}

/// Turns "not found" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether the file has the line whose writing has ended so.
pub(crate) fn is_in_file(outcome: &Result<(), AuditError>) -> bool {
    matches!(outcome, Ok(()) | Err(AuditError::Unechoed(_)))
}
