//! `pgleash provision`: from the catalog to an inventory, and from that to roles, views and masks.

mod inventory;
mod rollout;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use crate::serve::DEFAULT_CONFIG;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// The config
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    config: PathBuf,
    /// Needed if the config has several
    #[arg(long, global = true, value_name = "NAME")]
    database: Option<String>,
    /// A superuser, or a role with CREATEROLE that owns the tables [default: $PGLEASH_ADMIN_DSN].
    /// PGPASSWORD may hold the password
    #[arg(long, global = true, alias = "upstream", value_name = "DSN")]
    admin: Option<String>,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tables and columns in a file, with a proposal for each; reads no rows
    Inventory(inventory::Args),
    /// Print the SQL that `apply` would run
    Plan(rollout::Args),
    /// Make the roles, grants and views, in one transaction for each database
    Apply(rollout::Args),
}

pub fn run(Args { command, common }: Args) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Inventory(args) => inventory::run(&common, args).await,
            Command::Plan(args) => rollout::run(&common, args, false).await,
            Command::Apply(args) => rollout::run(&common, args, true).await,
        }
    });
    match outcome {
        Err(error) if common.json => {
            Ok(say(json!({ "error": format!("{error:#}") })).map(|()| ExitCode::FAILURE)?)
        }
        outcome => outcome,
    }
}
