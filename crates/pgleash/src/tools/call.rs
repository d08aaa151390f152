//! `pgleash call`: one call of one tool.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;

#[derive(clap::Args)]
#[command(after_help = "Prints JSON. Exits 0 with an answer, and 1 without.")]
pub struct Args {
    /// Such as `query`; without it, the agent's tools are listed
    tool: Option<String>,
    /// A JSON object, such as '{"sql": "select 1"}'; with `-`, it is read from stdin
    arguments: Option<String>,
    /// Accepted as by the other commands; the output is always JSON
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    target: super::Args,
}

pub fn run(Args { tool, arguments, target, .. }: Args) -> anyhow::Result<ExitCode> {
    target.become_owner()?;
    let mut text = arguments.unwrap_or_default();
    if text == "-" {
        text.clear();
        io::stdin().read_to_string(&mut text).context("the arguments must be UTF-8 text")?;
    }
    let arguments = match pgleash_http::arguments(text.trim_start_matches('\u{feff}').as_bytes()) {
        Ok(arguments) => arguments,
        Err(error) => return print(Err(error.to_json())),
    };
    target.run("cli", async |server| {
        print(match tool {
            Some(tool) => server.call(&tool, arguments).await,
            None => server.list().await.map(|tools| json!({ "tools": tools }).to_string()),
        })
    })
}

fn print(outcome: Result<String, String>) -> anyhow::Result<ExitCode> {
    let (Ok(json) | Err(json)) = &outcome;
    writeln!(io::stdout(), "{json}")?;
    Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
