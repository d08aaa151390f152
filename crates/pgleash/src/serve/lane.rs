//! `pgleash FILE.ini`: PgBouncer's command line.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use pgleash_connect::ConfigSource;
use pgleash_policy::Log;

use super::reload::{Origin, Source};
use super::{Launch, ProcessArgs};
use crate::state::become_user;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "In PgBouncer's place")]
pub struct Args {
    /// Serve this pgbouncer.ini, with the default policy for each of its users
    #[arg(value_name = "FILE.ini", required = true)]
    file: Option<PathBuf>,
    /// Refuse nothing, writes included, and record what each policy would have refused
    #[arg(long, env = "PGLEASH_OBSERVE", value_parser = BoolishValueParser::new())]
    observe: bool,
    /// Log to the logfile only
    #[arg(short, long)]
    quiet: bool,
    /// Log more; twice for everything
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Run as this system user
    #[arg(short, long, value_name = "NAME")]
    user: Option<String>,
    /// The folder of the audit log [default: the logfile, or else FILE, with the ending .pgleash]
    #[arg(long, value_name = "DIR", env = "PGLEASH_STATE_DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    process: ProcessArgs,
    #[arg(short, long, hide = true)]
    daemon: bool,
    #[arg(short = 'R', long, hide = true)]
    reboot: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let file = args.file.unwrap_or_default();
    ensure!(
        !args.daemon,
        "-d is not supported: leave it out, and let a service manager run pgleash"
    );
    ensure!(
        !args.reboot,
        "-R is not supported: set so_reuseport, start a second process with its own --state-dir, and send the first SIGTERM"
    );
    ensure!(
        file.extension().is_none_or(|ending| ending != "toml"),
        "serve a TOML config with `pgleash serve --config {}`",
        file.display()
    );
    ensure!(
        file.extension().is_some() || file.exists(),
        "{} is neither a command nor a file; see `pgleash --help`",
        file.display()
    );
    let mut process = args.process;
    let level = (args.verbose > 0).then(|| Log::level_for(args.verbose).parse()).transpose()?;
    process.logging.log_level = process.logging.log_level.or(level);
    process.logging.is_quiet = args.quiet;

    let source = Source::File(ConfigSource::ini(&file));
    let mut origin = Origin { source, observe: args.observe, state_dir: args.state_dir };
    let config = origin.load()?;
    become_user(args.user.as_deref().or(config.run_as.as_deref()))?;
    Launch { config, origin, process, credential: None, is_lane: true }.run()
}
