//! What a command does before it writes to the state folder.

use std::env;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;
use pgleash_ledger::{AuditLog, Options, Writer};
use pgleash_policy::Config;

pub fn open_audit(config: &Config, writer: Writer) -> anyhow::Result<AuditLog> {
    let Config { state_dir, audit, .. } = config;
    let options =
        Options { writer, rotate_at: audit.rotate_at.as_u64(), retention: audit.retention };
    // Other commands have their own use for standard output, and `serve` passes on their lines.
    let echoes = audit.stdout && matches!(writer, Writer::Serve);
    let stream = echoes.then(|| std::io::stdout().as_fd().try_clone_to_owned()).transpose()?;
    Ok(AuditLog::open(state_dir, options, stream.map(Into::into))?)
}

/// Root would leave files that the folder's owner cannot open, so it starts anew as that user.
/// Call it before standard input is read.
pub fn become_owner(config: &Config) -> anyhow::Result<()> {
    let folder = config.state_dir.metadata().ok();
    match folder.filter(|it| uzers::get_effective_uid() == 0 && it.uid() != 0) {
        Some(folder) => {
            let user = uzers::get_user_by_uid(folder.uid());
            start_anew_as(folder.uid(), user.map_or(folder.gid(), |it| it.primary_group_id()))
                .with_context(|| {
                    format!("cannot run as the owner of {}", config.state_dir.display())
                })
        }
        None => Ok(()),
    }
}

/// Returns only with an error.
pub fn start_anew_as(user: u32, group: u32) -> std::io::Result<()> {
    let mut args = env::args_os();
    let mut again = Command::new(env::current_exe()?);
    again.arg0(args.next().unwrap_or_default()).args(args);
    Err(again.uid(user).gid(group).exec())
}
