//! `pgleash init`: roles and a config from an administrator's DSN.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use pgleash_provision::{Options, Report};

#[derive(clap::Args)]
pub struct Args {
    /// The same as --upstream
    #[arg(value_name = "ADMIN_DSN", conflicts_with = "upstream")]
    dsn: Option<String>,
    /// The database, as a superuser or a role with CREATEROLE [default: $PGLEASH_ADMIN_DSN].
    /// PGPASSWORD may hold the password
    #[arg(long, alias = "admin", value_name = "ADMIN_DSN")]
    upstream: Option<String>,
    /// The config to write; its secrets go in a folder beside it
    #[arg(long, value_name = "FILE", default_value = crate::serve::DEFAULT_CONFIG)]
    config: PathBuf,
    /// A schema that agents may read; repeat it for more [default: all]
    #[arg(long = "schema", value_name = "NAME")]
    schemas: Vec<String>,
    /// The read-only role [default: pgleash_reader_DATABASE]
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
    /// The role that cancels its statements [default: pgleash_watchdog_DATABASE]
    #[arg(long, value_name = "NAME")]
    watchdog_role: Option<String>,
    /// The first agent
    #[arg(long, value_name = "NAME", default_value = "agent")]
    agent: String,
    /// Give an earlier run's roles the passwords of this config, locking out any other
    #[arg(long)]
    reset_passwords: bool,
    /// Print the SQL and the config, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let admin = crate::admin::required(args.dsn.or(args.upstream), "--upstream")?;
    let config = args.config.to_str().context("the path of the config is not UTF-8")?;
    let next = shlex::try_join(["pgleash", "serve", "--config", config])?;
    let options = Options {
        config: args.config,
        schemas: args.schemas,
        reader: args.role,
        watchdog: args.watchdog_role,
        agent: args.agent,
        reset_passwords: args.reset_passwords,
        dry_run: args.dry_run,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = runtime.block_on(pgleash_provision::init(&admin, &options))?;

    let out = &mut io::stdout().lock();
    if args.json {
        let mut json = serde_json::to_value(&report)?;
        json["next"] = next.into();
        writeln!(out, "{json}")?;
    } else if report.dry_run {
        print_plan(out, &report, &options)?;
    } else {
        print_outcome(out, &report, &options, &next)?;
    }
    match report.login_error {
        Some(error) => anyhow::bail!("the roles and the config are in place, but {error}"),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn print_plan(out: &mut impl Write, report: &Report, options: &Options) -> io::Result<()> {
    writeln!(out, "This is a dry run: nothing was changed.\n\nBEGIN;")?;
    for statement in &report.sql {
        writeln!(out, "{statement};")?;
    }
    writeln!(out, "COMMIT;\n")?;
    for file in &report.files {
        writeln!(out, "Would write {}", file.display())?;
    }
    match &report.config {
        Some(config) => write!(out, "\n{config}")?,
        None => writeln!(out, "Would keep {}", options.config.display())?,
    }
    print_notes(out, report)
}

fn print_outcome(
    out: &mut impl Write,
    report: &Report,
    options: &Options,
    next: &str,
) -> io::Result<()> {
    writeln!(out, "The role {:?} may read the schemas {:?}.", report.reader, report.schemas)?;
    writeln!(out, "The role {:?} may cancel its statements.", report.watchdog)?;
    for file in &report.files {
        writeln!(out, "Wrote {}", file.display())?;
    }
    if report.config.is_none() {
        writeln!(out, "Kept {}", options.config.display())?;
    }
    print_notes(out, report)?;
    if let Some(url) = &report.mcp_url {
        writeln!(out, "\nThe address for MCP hosts is {url}")?;
    }
    if let Some(file) = &report.token_file {
        writeln!(out, "The agent's bearer token is in {}", file.display())?;
    }
    writeln!(out, "\nStart the proxy:\n  {next}\nThen try it:\n  psql {}", report.dsn)
}

fn print_notes(out: &mut impl Write, report: &Report) -> io::Result<()> {
    if !report.notes.is_empty() {
        writeln!(
            out,
            "\nLeft for you to decide (every role has PUBLIC's rights, the reader too):"
        )?;
    }
    for note in &report.notes {
        writeln!(out, "- {}.", note.message)?;
        if let Some(fix) = &note.fix {
            writeln!(out, "    {fix};")?;
        }
    }
    Ok(())
}
