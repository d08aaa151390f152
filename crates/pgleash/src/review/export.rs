//! `pgleash review export`: a file for each entry, to be kept in git.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context;
use pgleash_engine::review::Desk;

use crate::terminal::{counted, say};

pub(super) async fn run(desk: &Desk, dir: &Path, is_json: bool) -> anyhow::Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
    let (entries, mut written) = (desk.list().await?, Vec::new());
    for entry in &entries {
        let (path, text) =
            (dir.join(format!("{}.json", entry.id)), desk.show(&entry.id).await?.export());
        if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            // The sample rows are data.
            let file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path);
            file.and_then(|mut it| it.write_all(text.as_bytes()))
                .with_context(|| format!("cannot write {}", path.display()))?;
            written.push(&entry.id);
        }
    }
    Ok(say(match is_json {
        true => serde_json::json!({"reviews": entries.len(), "written": written}).to_string(),
        false => format!(
            "{} in {}, {} new or changed.",
            counted(entries.len() as u64, "review"),
            dir.display(),
            written.len()
        ),
    })?)
}
