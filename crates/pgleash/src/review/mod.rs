//! `pgleash review`: the review queue in the state store. A running proxy follows it by itself.

mod effect;
mod export;
mod print;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use pgleash_connect::{load_config, load_outline, read_secret};
use pgleash_engine::Actor;
use pgleash_engine::review::{Argument, Decision, Desk, Review, Wishes};
use pgleash_ledger::store::Store;
use pgleash_ledger::{Event, Outcome, Record, Writer};
use pgleash_policy::{Config, Secret};
use serde_json::json;

use crate::serve::DEFAULT_CONFIG;
use crate::state::{become_owner, open_audit, warn_if_unrecorded};
use crate::subject::Subject;
use crate::terminal::{say, statement};

const TOKEN_VARIABLE: &str = "PGLEASH_OPERATOR_TOKEN";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The config
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    config: PathBuf,
    /// Holds your operator's token, which every act needs [default: the one in PGLEASH_OPERATOR_TOKEN]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the entries that wait
    List {
        /// Also those that are approved or rejected
        #[arg(long)]
        all: bool,
    },
    /// Show an entry's statement, its plan or effect, and its history; the start of an id will do
    Show { id: String },
    /// Write each entry's records to DIR/ID.json
    Export { dir: PathBuf },
    #[command(flatten)]
    Act(Act),
}

#[derive(clap::Subcommand)]
enum Act {
    /// Queue a query as an agent would send it
    Submit {
        /// The query; with `-` or without one it is read from stdin
        sql: Option<String>,
        #[command(flatten)]
        subject: Subject,
        /// The value of $1; repeat it for $2 and so on
        #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
        params: Vec<String>,
        /// For the record
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Run it on the clone; exits 1 if it fails there
    Rehearse { id: String },
    /// Let a query pass the plan gate while its plan keeps its shape, or a write be committed
    Approve {
        id: String,
        /// Refuse if the entry no longer has this many records, as `show` counted them
        #[arg(long, value_name = "N")]
        records: Option<usize>,
        /// Make a parameter of every constant that `show` lists
        #[arg(long)]
        parameters: bool,
        /// Make a parameter of that value of the list; values of one name share one
        #[arg(long, value_name = "NUMBER=NAME", value_parser = numbered)]
        parameter: Vec<(usize, String)>,
        /// Offer it to agents as a tool of this name
        #[arg(long, value_name = "NAME", requires = "description")]
        tool: Option<String>,
        /// What a model is told of the tool
        #[arg(long, value_name = "TEXT", requires = "tool")]
        description: Option<String>,
        /// For the record
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Turn down requests, or withdraw approvals
    Reject {
        #[arg(required = true)]
        ids: Vec<String>,
        /// What the agent is told
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let reading = || {
            let config = load_outline(&args.config)?;
            Store::require(&config)?;
            anyhow::Ok(Desk { config: Arc::new(config), audit: None })
        };
        match args.command {
            Command::List { all } => {
                let mut entries = reading()?.list().await?;
                entries.retain(|it| all || it.standing.state.is_waiting());
                say(if args.json {
                    json!({ "reviews": entries }).to_string()
                } else {
                    print::list(&entries, all)
                })?;
            }
            Command::Show { id } => {
                let desk = reading()?;
                let review = desk.show(&id).await?;
                say(if args.json {
                    json!(review).to_string()
                } else {
                    print::whole(&desk, &review)
                })?;
            }
            Command::Export { dir } => export::run(&reading()?, &dir, args.json).await?,
            Command::Act(act) => {
                return perform(load_config(&args.config)?, args.token_file, act, args.json).await;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

async fn perform(
    config: Config,
    token_file: Option<PathBuf>,
    act: Act,
    is_json: bool,
) -> anyhow::Result<ExitCode> {
    become_owner(&config)?;
    if !matches!(act, Act::Submit { .. }) {
        Store::require(&config)?;
    }
    let audit = Arc::new(open_audit(&config, Writer::Other("review"))?);
    let refused = Record {
        event: Event::Login,
        outcome: Outcome::Refused,
        rule: Some("token"),
        door: "cli",
        ..Record::default()
    };
    let operator =
        authenticate(&config, token_file).inspect_err(|_| audit.record_flood(&refused))?;
    let actor = Actor { name: &operator, door: "cli", address: None };
    let desk = Desk { config: Arc::new(config), audit: Some(audit) };
    let tell = |review: &Review| {
        desk.audit.as_deref().into_iter().for_each(warn_if_unrecorded);
        say(if is_json { json!(review).to_string() } else { print::outcome(&desk, review) })
    };
    match act {
        Act::Submit { sql, subject, params, note } => {
            let (agent, sql) = (subject.visitor(&desk.config)?, statement(sql.as_deref())?);
            let params = params.into_iter().map(|text| Argument::of_text(Some(text))).collect();
            tell(&desk.submit(actor, agent, (&sql, params), note).await?)?;
        }
        Act::Rehearse { id } => {
            let review = desk.decide(actor, (&id, None), Decision::Rehearse, None).await?;
            tell(&review)?;
            return Ok(u8::from(review.rehearsal().is_some_and(|it| it.failure.is_some())).into());
        }
        Act::Approve { id, records, parameters, parameter, tool, description, note } => {
            let wishes = Wishes {
                all_parameters: parameters,
                parameters: parameter.into_iter().collect(),
                tool,
                description,
            };
            tell(&desk.decide(actor, (&id, records), Decision::Approve(wishes), note).await?)?;
        }
        Act::Reject { ids, note } => {
            for id in ids {
                tell(&desk.decide(actor, (&id, None), Decision::Reject, note.clone()).await?)?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn authenticate(config: &Config, token_file: Option<PathBuf>) -> anyhow::Result<String> {
    anyhow::ensure!(
        !config.operators.is_empty(),
        "only an operator can review; add [operators.NAME] with a `token` to the config"
    );
    let secret = token_file.map_or_else(|| Secret::Env(TOKEN_VARIABLE.into()), Secret::File);
    let token = read_secret(&secret).with_context(|| {
        format!("give your operator's token with --token-file or in {TOKEN_VARIABLE}")
    })?;
    pgleash_http::operator_with(config, token.expose()).context("that is no operator's token")
}

fn numbered(text: &str) -> Result<(usize, String), &'static str> {
    let parsed = text
        .split_once('=')
        .and_then(|(number, name)| Some((number.trim().parse().ok()?, name.trim().to_owned())));
    parsed.ok_or("expected a value's number and a name, such as 1=since")
}
