//! `pgleash audit`: reading, verifying and replaying the audit log.

mod print;
mod replay;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use pgleash_ledger::{Filter, Item, parse_time};

use print::Printer;

const FOLLOW_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The config whose state_dir holds the log; only replay reads its secrets
    #[arg(long, global = true, value_name = "FILE", default_value = crate::serve::DEFAULT_CONFIG)]
    config: PathBuf,
    /// The folder that holds the log, in place of the config's
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Print JSON: the stored lines, or for verify and replay one object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the newest records
    Tail {
        /// How many records to show
        #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
        lines: usize,
        /// Go on showing records as they are written
        #[arg(short, long)]
        follow: bool,
    },
    /// Show the records that meet every condition, oldest first
    Search(Box<Search>),
    /// Check that no record was changed, removed or moved; exits 1 if one was
    Verify,
    /// Report what --config would do to the recorded statements if it were enforced; runs none
    Replay(Box<Scope>),
}

#[derive(clap::Args)]
struct Scope {
    /// The agent's name
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The database's name, as clients ask for it
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// The tenant that the credential was for
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// The label of a run's credential
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// From this time on: 15m, 2d, 2027-01-04, 2027-01-04T09:30 (UTC unless it has an offset)
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
}

impl Scope {
    fn filter(self) -> anyhow::Result<Filter> {
        let Self { agent, database, tenant, label, since, until } = self;
        if let (Some(since), Some(until)) = (since, until) {
            anyhow::ensure!(
                since <= until,
                "--since ({since:.0}) is later than --until ({until:.0})"
            );
        }
        Ok(Filter { agent, database, tenant, label, since, until, ..Filter::default() })
    }
}

#[derive(clap::Args)]
struct Search {
    /// Text in the SQL, ignoring ASCII case
    text: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// How it ended
    #[arg(long, ignore_case = true, value_parser = ["ok", "refused", "error", "timeout", "limit", "started"])]
    outcome: Option<String>,
    /// The rule that refused or cut it
    #[arg(long)]
    rule: Option<String>,
    /// The door that it came through
    #[arg(long)]
    door: Option<String>,
    /// The kind of record
    #[arg(long, ignore_case = true, value_parser = ["statement", "login", "operator", "audit"])]
    event: Option<String>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let dir = match args.state_dir {
        Some(dir) => dir,
        None => pgleash_connect::load_outline(&args.config)
            .map(|config| config.state_dir)
            .context("cannot find the audit log; give --config, or its folder with --state-dir")?,
    };
    let mut printer = Printer::new(args.json);
    let mut code = ExitCode::SUCCESS;
    let printed = match args.command {
        Command::Tail { lines, follow } => tail(&dir, lines, follow, &mut printer),
        Command::Search(conditions) => search(&dir, *conditions, &mut printer),
        Command::Replay(scope) => {
            let config = pgleash_connect::load_config(&args.config)?;
            let findings = replay::run(config, &dir, scope.filter()?, &mut printer)?;
            code = ExitCode::from(u8::from(!replay::is_complete(&findings)));
            printer.findings(&findings).map_err(Into::into)
        }
        Command::Verify => {
            let reports = pgleash_ledger::verify(&dir)?;
            let is_intact = reports.iter().all(|report| report.problems.is_empty());
            code = ExitCode::from(u8::from(!is_intact));
            printer.verdict(is_intact, &reports).map_err(Into::into)
        }
    };
    match printed.and_then(|()| Ok(printer.flush()?)) {
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(code),
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn tail(dir: &Path, lines: usize, follow: bool, printer: &mut Printer) -> anyhow::Result<()> {
    let (items, mut follower) = pgleash_ledger::tail(dir, lines)?;
    items.iter().try_for_each(|item| printer.item(item))?;
    if !follow {
        return Ok(());
    }
    loop {
        printer.flush()?;
        std::thread::sleep(FOLLOW_EVERY);
        follower.poll(|item| anyhow::Ok(printer.item(&item)?))?;
    }
}

fn search(dir: &Path, conditions: Search, printer: &mut Printer) -> anyhow::Result<()> {
    let Search { text, scope, outcome, rule, door, event, limit } = conditions;
    let [outcome, event] = [outcome, event].map(|word| word.map(|word| word.to_ascii_lowercase()));
    let filter = Filter { door, event, outcome, rule, text, ..scope.filter()? };
    let mut items = pgleash_ledger::search(dir, filter)?;
    let mut wanted = limit.unwrap_or(u64::MAX);
    while wanted > 0
        && let Some(item) = items.next().transpose()?
    {
        printer.item(&item)?;
        wanted -= u64::from(matches!(item, Item::Entry(_)));
    }
    Ok(())
}
