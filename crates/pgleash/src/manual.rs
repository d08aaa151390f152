//! What the binary prints about itself: completions, man pages and the config's schema.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write it into this folder instead, with a page for each subcommand
        #[arg(long, value_name = "DIR")]
        dir: Option<PathBuf>,
    },
    /// Print the JSON schema of the config
    Schema,
}

pub fn run(command: Command, mut cli: clap::Command) -> anyhow::Result<ExitCode> {
    let mut text = Vec::new();
    match command {
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut cli, "pgleash", &mut text)
        }
        Command::Man { dir: None } => {
            clap_mangen::Man::new(cli.disable_help_subcommand(true)).render(&mut text)?
        }
        Command::Man { dir: Some(dir) } => fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(cli, &dir))
            .with_context(|| format!("cannot write to {}", dir.display()))?,
        Command::Schema => text.extend(pgleash_policy::JSON_SCHEMA.bytes()),
    }
    match io::stdout().write_all(&text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
