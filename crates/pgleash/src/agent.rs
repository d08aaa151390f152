//! `pgleash agent`: agents and credentials in the state store. A running proxy follows it by itself.

use std::path::PathBuf;
use std::process::ExitCode;

use pgleash_engine::{Act, ActOutcome, Actor, AgentListing, Issued, Minting, NewAgent, Registrar};
use pgleash_ledger::store::Store;
use pgleash_ledger::{AuditLog, Writer};
use pgleash_policy::{ByteSize, Config};
use serde_json::json;

use crate::serve::DEFAULT_CONFIG;
use crate::state::{become_owner, open_audit, warn_if_unrecorded};
use crate::terminal::{counted, say, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The config that names the store; of its secrets only state_store is read
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    config: PathBuf,
    /// In place of the config's state_dir
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add an agent, and print its password and token once
    Add {
        name: String,
        /// Needed if the config has several
        #[arg(long, value_name = "NAME")]
        policy: Option<String>,
        /// The one tenant that it may read
        #[arg(long, value_name = "NAME")]
        tenant: Option<String>,
        /// Give it no lasting credential
        #[arg(long)]
        mint_only: bool,
    },
    /// Show the agents, or the credentials of one
    List { name: Option<String> },
    /// Print a credential for one run of an agent
    Mint {
        name: String,
        /// How long it holds [default: 15m]
        #[arg(long, value_name = "DURATION")]
        ttl: Option<String>,
        /// What the run is, for the audit log
        #[arg(long, value_name = "TEXT")]
        label: Option<String>,
        /// The run's tenant, if the agent has none of its own
        #[arg(long, value_name = "NAME")]
        tenant: Option<String>,
    },
    /// End an agent's connections and queries, and keep it out
    Revoke {
        /// An agent, or the user name of one minted credential
        name: String,
    },
    /// Let a revoked agent in again; the credentials that the store had for it stay revoked
    Restore { name: String },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = pgleash_connect::load_outline(&args.config)?;
    let config = Config { state_dir: args.state_dir.unwrap_or(config.state_dir), ..config };
    become_owner(&config)?;
    match &args.command {
        Command::Add { .. } => {}
        Command::Mint { name, .. } if config.agents.contains_key(name) => {}
        _ => Store::require(&config)?,
    }
    let mut registrar = Registrar::open(&config)?;
    let act = match args.command {
        Command::List { name } => return list(registrar.list()?, name, args.json),
        Command::Add { name, policy, tenant, mint_only } => {
            Act::Add(NewAgent { name, policy, tenant, mint_only })
        }
        Command::Mint { name, ttl, label, tenant } => {
            Act::Mint(name, Minting { ttl, label, tenant })
        }
        Command::Revoke { name } => Act::Revoke(name),
        Command::Restore { name } => Act::Restore(name),
    };
    let audit = open_audit(&config, Writer::Other("agent"))
        .inspect_err(|error| eprintln!("pgleash: this act can have no record: {error:#}"));
    let user = uzers::get_current_username()
        .map_or_else(|| uzers::get_current_uid().to_string(), |name| name.display().to_string());
    let outcome = registrar.perform(
        &act,
        Actor { name: &user, door: "cli", address: None },
        audit.as_ref().ok(),
    )?;
    audit.iter().for_each(warn_if_unrecorded);
    if matches!(act, Act::Revoke(_))
        && config.state_store.is_none()
        && !AuditLog::is_served(&config.state_dir)
    {
        let folder = std::path::absolute(&config.state_dir)?;
        eprintln!(
            "pgleash: no proxy is running in {}; one with another state_dir does not hear of this",
            folder.display()
        );
    }
    match outcome {
        _ if args.json => say(json!(outcome)),
        ActOutcome::Issued(Issued { user, password, token, expires_at }) => {
            let expiry = expires_at.as_deref().unwrap_or("never");
            say(format!(
                "user      {user}\npassword  {password}\ntoken     {token}\nexpires   {expiry}\n\nOnly their hashes are kept, so this is the one copy."
            ))
        }
        ActOutcome::Added { added } => say(format!(
            "Added {added}. Give each run a credential with: pgleash agent mint {added}"
        )),
        ActOutcome::Revoked { revoked, credentials } => say(format!(
            "Revoked {revoked} ({} in the store).",
            counted(credentials as u64, "credential")
        )),
        ActOutcome::Restored { restored } => say(format!(
            "Restored {restored}. Its credentials in the store stay revoked; one in the config works again."
        )),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn list(
    mut agents: Vec<AgentListing>,
    name: Option<String>,
    is_json: bool,
) -> anyhow::Result<ExitCode> {
    agents.retain(|agent| name.as_ref().is_none_or(|name| agent.name == *name));
    anyhow::ensure!(
        name.is_none() || !agents.is_empty(),
        "there is no agent {:?}",
        name.unwrap_or_default()
    );
    if is_json {
        say(json!({ "agents": agents }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let text = |value: &Option<String>| value.clone().unwrap_or("-".into());
    let rows = agents.iter().map(|it| {
        let status =
            it.revoked_at.as_ref().map_or("active".into(), |time| format!("revoked {time}"));
        let used = it.used.as_ref().map(|it| {
            format!(
                "{} s, {} rows, {}",
                it.seconds,
                it.rows,
                ByteSize(it.bytes.max(0) as u64).display().si()
            )
        });
        [
            it.name.clone(),
            it.source.into(),
            text(&it.policy),
            text(&it.tenant),
            it.credentials.len().to_string(),
            text(&used),
            status,
        ]
    });
    say(table(
        &["AGENT", "SOURCE", "POLICY", "TENANT", "CREDENTIALS", "BUDGET USED", "STATUS"],
        rows,
    ))?;
    for agent in agents.iter().filter(|it| name.is_some() && !it.credentials.is_empty()) {
        let rows = agent.credentials.iter().map(|it| {
            [
                it.user.clone(),
                text(&it.tenant),
                it.created_at.clone(),
                text(&it.expires_at),
                text(&it.label),
            ]
        });
        say(format!("\n{}", table(&["USER", "TENANT", "CREATED", "EXPIRES", "LABEL"], rows)))?;
    }
    Ok(ExitCode::SUCCESS)
}
