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

/// Root would leave files that the proxy cannot open, so it starts anew as the config's user, or else
/// as the folder's owner. Call it before standard input is read.
pub fn become_owner(config: &Config) -> anyhow::Result<()> {
    if uzers::get_effective_uid() != 0 {
        return Ok(());
    }
    become_user(config.run_as.as_deref())?;
    let Some(folder) = config.state_dir.metadata().ok().filter(|it| it.uid() != 0) else {
        return Ok(());
    };
    let group =
        uzers::get_user_by_uid(folder.uid()).map_or(folder.gid(), |it| it.primary_group_id());
    let (owner, path) = (folder.uid(), config.state_dir.display());
    eprintln!("pgleash: running as user {owner}, who owns {path}");
    start_anew_as(owner, group).context("that user cannot run this program")
}

/// Starts the program anew as that user, so that a file which a reload could not read fails now.
pub fn become_user(name: Option<&str>) -> anyhow::Result<()> {
    let Some(name) = name else { return Ok(()) };
    let user = uzers::get_user_by_name(name)
        .with_context(|| format!("there is no system user {name:?}"))?;
    if user.uid() == uzers::get_current_uid() {
        return Ok(());
    }
    start_anew_as(user.uid(), user.primary_group_id())
        .with_context(|| format!("cannot run as the system user {name:?}"))
}

/// Returns only with an error.
fn start_anew_as(user: u32, group: u32) -> std::io::Result<()> {
    let mut args = env::args_os();
    let mut again = Command::new(env::current_exe()?);
    again.arg0(args.next().unwrap_or_default()).args(args);
    Err(again.uid(user).gid(group).exec())
}

/// For after an act that may stand without its record.
pub fn warn_if_unrecorded(audit: &AuditLog) {
    if audit.is_failing() {
        eprintln!("pgleash: the audit log cannot be written, so this act has no record there");
    }
}
