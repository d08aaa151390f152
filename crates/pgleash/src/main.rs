//! The command line: one module per subcommand, and PgBouncer's form.

mod admin;
mod agent;
mod audit;
mod check;
mod doctor;
mod init;
mod lakes;
mod manual;
mod probe;
mod provision;
mod review;
mod serve;
mod state;
mod subject;
mod terminal;
mod tools;
mod vetting;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    lane: serve::lane::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    Serve(serve::Args),
    /// Serve one agent's tools to an MCP host, on standard input and output
    Mcp(tools::Args),
    /// Call one of an agent's tools
    Call(tools::call::Args),
    /// Read and verify the audit log
    Audit(audit::Args),
    /// Make a read-only role, a watchdog role and a config
    Init(init::Args),
    /// Make the roles, views and masks that an inventory describes
    Provision(provision::Args),
    /// Examine what the database itself lets agents do
    Doctor(doctor::Args),
    /// Add, list and revoke agents, and mint credentials for their runs
    Agent(agent::Args),
    /// Approve and reject proposed writes, and the queries that the plan gate has refused
    Review(review::Args),
    /// Validate a config, or judge a statement without running it
    Check(check::Args),
    /// Exit with 0 if a running proxy is ready, and with 1 if not
    Probe(probe::Args),
    #[command(flatten)]
    Manual(manual::Command),
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("pgleash: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let cli = Cli::from_arg_matches(&command_line().get_matches())?;
    let Some(command) = cli.command else { return serve::lane::run(cli.lane) };
    match command {
        Command::Serve(args) => serve::run(args),
        Command::Mcp(args) => tools::serve_stdio(args),
        Command::Call(args) => tools::call::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Init(args) => init::run(args),
        Command::Provision(args) => provision::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Agent(args) => agent::run(args),
        Command::Review(args) => review::run(args),
        Command::Check(args) => check::run(args),
        Command::Probe(args) => probe::run(args),
        Command::Manual(command) => manual::run(command, Cli::command()),
    }
}

/// Installed as `pgbouncer`, the binary gives the version that tools expect of that name.
fn command_line() -> clap::Command {
    let is_alias =
        std::env::args_os().next().is_some_and(|it| Path::new(&it).ends_with("pgbouncer"));
    match pgleash_engine::VERSION.split_once(' ').filter(|_| is_alias) {
        Some((name, version)) => Cli::command().display_name(name).version(version),
        None => Cli::command(),
    }
}
