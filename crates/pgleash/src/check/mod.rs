//! `pgleash check`: validates a config, or judges a statement without running it.

mod config;
mod statement;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use pgleash_policy::Config;
use pgleash_upstream::Database;
use serde_json::{Value, json};

use crate::subject::Subject;
use crate::terminal::printable;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if the config is valid or the statement is allowed, 1 if not, and 2 if a \
                        statement could not be judged."
)]
pub struct Args {
    /// The statement to judge; with `-`, or with only --agent or --database, it is read from stdin
    statement: Option<String>,
    /// The config
    #[arg(long, value_name = "FILE", default_value = crate::serve::DEFAULT_CONFIG)]
    config: PathBuf,
    #[command(flatten)]
    subject: Subject,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

struct Report {
    passed: bool,
    text: String,
    json: Value,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    // No statement is one word with such an ending.
    let is_file = |text: &mut String| {
        !text.contains(char::is_whitespace) && [".toml", ".ini"].iter().any(|it| text.ends_with(it))
    };
    args.config = args.statement.take_if(is_file).map_or(args.config, PathBuf::from);
    let has_statement =
        args.statement.is_some() || args.subject.agent.is_some() || args.subject.database.is_some();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = runtime.block_on(async {
        let config = pgleash_connect::load_config(&args.config)?;
        if has_statement {
            statement::judge(&config, &args).await
        } else {
            config::validate(&config, &args.config).await
        }
    });
    let (output, code) = match report {
        Ok(report) if args.json => (report.json.to_string(), u8::from(!report.passed)),
        Ok(report) => (printable(&report.text), u8::from(!report.passed)),
        Err(error) if args.json => {
            (json!({ "error": format!("{error:#}") }).to_string(), 1 + u8::from(has_statement))
        }
        Err(error) => {
            eprintln!("pgleash: {error:#}");
            return Ok((1 + u8::from(has_statement)).into());
        }
    };
    writeln!(io::stdout(), "{output}")?;
    Ok(code.into())
}

/// Connects as `serve` would, and fails for what would stop it from starting.
async fn open(config: &Config, name: &str) -> anyhow::Result<Arc<Database>> {
    let declared = config.site(name).with_context(|| format!("there is no database \"{name}\""))?;
    let logins = config.own_logins(name);
    let database =
        Database::start(name, &declared, &logins).with_context(|| format!("databases.{name}"))?;
    database.first_contact().await.with_context(|| format!("databases.{name}"))?;
    Ok(database)
}
