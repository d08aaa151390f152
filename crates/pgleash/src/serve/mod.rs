//! `pgleash serve` and `pgleash FILE.ini`: starts the engine and its doors, and runs until told to stop.

mod checkup;
mod doors;
pub mod lane;
mod log_file;
pub mod logging;
mod pidfile;
mod reload;
mod running;
mod signals;
mod systemd;
mod trial;
mod watch;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use pgleash_connect::ConfigSource;
use pgleash_engine::Engine;
use pgleash_ledger::store::Store;
use pgleash_ledger::{AuditLog, Writer};
use pgleash_policy::{Config, LogFormat};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{self, Runtime};

use doors::{Doors, Listeners};
use logging::Logging;
use pidfile::Pidfile;
use reload::{Origin, Reloader};
use running::Running;
use signals::Signals;
use trial::Credential;

pub const DEFAULT_CONFIG: &str = "pgleash.toml";
/// For answers that are made, but not yet sent, when the process ends.
const LAST_ANSWERS: Duration = Duration::from_secs(2);
/// For threads that are blocked when all else has ended.
const LAST_WAIT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The config file [default: pgleash.toml]
    #[arg(long, value_name = "FILE", conflicts_with = "trial")]
    config: Option<PathBuf>,
    /// Refuse nothing, writes included, and record what each policy would have refused
    #[arg(long)]
    observe: bool,
    #[command(flatten)]
    process: ProcessArgs,
    #[command(flatten)]
    trial: trial::Args,
}

#[derive(clap::Args)]
#[group(skip)]
struct ProcessArgs {
    /// Threads that serve clients [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(flatten)]
    logging: logging::Args,
}

/// What either form of the command line comes to.
struct Launch {
    config: Config,
    origin: Origin,
    process: ProcessArgs,
    credential: Option<Credential>,
    /// Signals mean what they mean to PgBouncer.
    is_lane: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { config, observe, process, trial } = args;
    let (source, credential) = match config {
        Some(file) => (reload::Source::File(ConfigSource::named(&file)), None),
        None if trial.is_asked_for() => {
            let (config, credential) = trial.config()?;
            (reload::Source::Flags(Box::new(config)), Some(credential))
        }
        None if Path::new(DEFAULT_CONFIG).exists() => {
            (reload::Source::File(ConfigSource::named(Path::new(DEFAULT_CONFIG))), None)
        }
        None => bail!(
            "there is no {DEFAULT_CONFIG} here: pass --config FILE or --upstream DSN, or run `pgleash init`"
        ),
    };
    let mut origin = Origin { source, observe, state_dir: None };
    let config = origin.load()?;
    crate::state::become_user(config.run_as.as_deref())?;
    Launch { config, origin, process, credential, is_lane: false }.run()
}

impl Launch {
    fn run(self) -> anyhow::Result<ExitCode> {
        let logging = self.process.logging.start(&self.config.log)?;
        let outcome = self.run_logged(logging.clone());
        if let Err(error) = &outcome {
            logging.fatal(error);
        }
        outcome.map(|()| ExitCode::SUCCESS)
    }

    fn run_logged(self, logging: Logging) -> anyhow::Result<()> {
        reload::report(&self.config);
        raise_descriptor_limit();
        let runtime = start_runtime(self.process.threads).context("cannot start the threads")?;
        let signals = runtime.block_on(async { Signals::catch(self.is_lane) });
        let signals = signals.context("cannot catch signals")?;
        let _pidfile = self.config.pidfile.as_deref().map(Pidfile::claim).transpose()?;
        let audit = Arc::new(self.open_audit()?);
        let outcome = runtime.block_on(self.serve(Arc::clone(&audit), logging, signals));
        // Sessions that outlasted the drain end here, so the last checkpoint covers their lines.
        runtime.shutdown_timeout(LAST_WAIT);
        audit.tick();
        outcome
    }

    async fn serve(
        self,
        audit: Arc<AuditLog>,
        logging: Logging,
        mut signals: Signals,
    ) -> anyhow::Result<()> {
        if self.is_lane {
            pgleash_connect::check_server_certificates(&self.config)?;
        }
        self.credential.as_ref().map(Credential::make_token).transpose()?;
        let watched = watch::Look::at(&self.config);
        Store::prepare(&self.config)?;
        let doors = Doors::new(&self.config)?;
        let listeners = Listeners::bind(&self.config.listen)?;
        let starting = async {
            crate::vetting::vet_and_warn(&self.config).await?;
            anyhow::Ok(Engine::start(self.config, audit).await?)
        };
        let engine = tokio::select! {
            engine = starting => engine?,
            _ = signals.next_stop() => return Ok(()),
        };
        if let Some((credential, address)) = self.credential.zip(listeners.postgres_address()) {
            credential.print(address).context("cannot print the agent's DSN")?;
            listeners.http_address().inspect(|&address| credential.announce_mcp(address));
        }
        listeners.announce(logging.format() == LogFormat::Pgbouncer);

        let reloader = Reloader::new(self.origin, Arc::clone(&engine), doors.clone(), logging);
        let running =
            Running::new(Arc::clone(&engine), reloader.spawn(watched), signals, self.is_lane);
        let accepting = doors.clone().serve(listeners, &engine)?;
        tokio::spawn(checkup::watch(Arc::clone(&engine)));
        systemd::ready();
        running.until_stopped(accepting, &doors.http).await;
        doors.http.close(LAST_ANSWERS).await;
        engine.settle_budgets().await;
        Ok(())
    }

    fn open_audit(&self) -> anyhow::Result<AuditLog> {
        let log = crate::state::open_audit(&self.config, Writer::Serve);
        match self.is_lane {
            true => log.context(
                "the audit log needs a writable folder of its own; name one with --state-dir DIR, \
                 or with `state_dir` in a [pgleash] section",
            ),
            false => log,
        }
    }
}

fn start_runtime(threads: Option<u16>) -> std::io::Result<Runtime> {
    let mut builder = runtime::Builder::new_multi_thread();
    if let Some(threads) = threads {
        builder.worker_threads(threads.into());
    }
    builder.enable_all().build()
}

/// The usual soft limit, 1024, would cap the clients at about as many.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
