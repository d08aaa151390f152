//! Reads the operator's files, and the secrets that a config points to.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use pgleash_policy::{Secret, SecretString};
use ring::hmac;

const MAX_FILE_BYTES: u64 = 16_000_000;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub cause: io::Error,
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the environment variable {0} is not set, or is not UTF-8")]
    Unset(String),
    #[error("{0} is empty")]
    Empty(String),
    #[error("the password command {program} {fault}")]
    Command { program: String, fault: String },
    #[error("this secret can be read only by a login to Postgres")]
    ForLogin,
}

/// Reads anew on each call, so that a rewritten file takes effect.
pub fn read_secret(secret: &Secret) -> Result<SecretString, SecretError> {
    let (text, origin) = match secret {
        Secret::Literal(text) => return Ok(text.clone()),
        Secret::Derived { key, role } => {
            let key = hmac::Key::new(hmac::HMAC_SHA256, read_secret(key)?.expose().as_bytes());
            return Ok(hex::encode(hmac::sign(&key, role.as_bytes())).into());
        }
        Secret::Command(_) | Secret::Amended(_) => return Err(SecretError::ForLogin),
        Secret::File(path) => (read_text(path)?, format!("the file {}", path.display())),
        Secret::Env(name) => (
            std::env::var(name).map_err(|_| SecretError::Unset(name.clone()))?,
            format!("the environment variable {name}"),
        ),
    };
    match text.trim() {
        "" => Err(SecretError::Empty(origin)),
        text => Ok(text.into()),
    }
}

/// The random key in the file at `path`, which the first process to ask creates.
pub fn lasting_key(path: &Path) -> Result<Vec<u8>, FileError> {
    lasting(path, &rand::random::<[u8; 32]>())
}

/// Puts a random token in the file at `path`, unless there is one.
pub fn lasting_token(path: &Path) -> Result<(), FileError> {
    lasting(path, format!("{}\n", hex::encode(rand::random::<[u8; 24]>())).as_bytes()).map(drop)
}

fn lasting(path: &Path, fresh: &[u8]) -> Result<Vec<u8>, FileError> {
    let load = || {
        if !path.try_exists()? {
            // Mode 0600, and whole or absent after a crash.
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            file.write_all(fresh)?;
            file.as_file().sync_all()?;
            match file.persist_noclobber(path) {
                Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error)?,
                _ => {}
            }
        }
        std::fs::read(path)
    };
    load().map_err(|cause| FileError { path: path.to_owned(), cause })
}

/// Without a byte order mark.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let read = || {
        let mut bytes = Vec::new();
        if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64
            > MAX_FILE_BYTES
        {
            return Err(io::Error::other("it is larger than 16 MB"));
        }
        match str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
            _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
        }
    };
    read().map_err(|cause| FileError { path: path.to_owned(), cause })
}
