//! Writes new files, all or none, and never over one that exists.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use pgleash_policy::SecretString;

use crate::ProvisionError;

pub(crate) struct NewFile {
    pub path: PathBuf,
    pub text: SecretString,
    pub is_secret: bool,
}

pub(crate) fn write_all(files: &[NewFile]) -> Result<(), ProvisionError> {
    let mut made = Vec::new();
    for file in files {
        if let Err(cause) = file.write(&mut made) {
            for path in made {
                // The first failure is the one to report.
                let _ = fs::remove_file(path);
            }
            return Err(ProvisionError::Write { path: file.path.clone(), cause });
        }
    }
    Ok(())
}

impl NewFile {
    fn write<'a>(&'a self, made: &mut Vec<&'a Path>) -> io::Result<()> {
        let (folder_mode, mode) = if self.is_secret { (0o700, 0o600) } else { (0o777, 0o666) };
        if let Some(folder) = self.path.parent() {
            DirBuilder::new().recursive(true).mode(folder_mode).create(folder)?;
        }
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(mode).open(&self.path)?;
        made.push(&self.path);
        file.write_all(self.text.expose().as_bytes())?;
        file.sync_all()
    }
}
