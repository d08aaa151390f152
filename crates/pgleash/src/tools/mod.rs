//! `pgleash mcp` and `pgleash call`: one agent's tools, run here or by a proxy.

mod alone;
pub mod call;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use pgleash_http::{Remote, Server};
use pgleash_policy::Log;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use crate::serve::{DEFAULT_CONFIG, logging};
use crate::subject::Subject;
use alone::Alone;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Run alone, with this config [default: pgleash.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    subject: Subject,
    /// Forward to a running proxy, at https://HOST:PORT/db/NAME/mcp
    #[arg(long, requires = "token_file", conflicts_with_all = ["config", "agent", "database", "tenant"])]
    url: Option<String>,
    /// The file that holds the agent's token
    #[arg(long, value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
    /// Trust this PEM certificate for the URL, in place of the system's
    #[arg(long, value_name = "FILE", requires = "url")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    logging: logging::Args,
}

pub fn serve_stdio(args: Args) -> anyhow::Result<ExitCode> {
    args.become_owner()?;
    args.run("mcp", async |server| {
        server.serve_stdio().await?;
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    fn file(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG))
    }

    fn become_owner(&self) -> anyhow::Result<()> {
        match self.url.is_none() && uzers::get_effective_uid() == 0 {
            true => crate::state::become_owner(&pgleash_connect::load_outline(self.file())?),
            false => Ok(()),
        }
    }

    /// A signal ends `work`, and with it the queries that it has under way.
    fn run(
        mut self,
        door: &'static str,
        work: impl AsyncFnOnce(Server) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        self.logging.log_level.get_or_insert(LevelFilter::WARN);
        self.logging.start(&Log::default())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            if let Some((url, token_file)) = self.url.as_ref().zip(self.token_file.clone()) {
                let remote = Remote::new(url, token_file, self.ca_file.as_deref())?;
                return work(remote.into_server().await?).await;
            }
            let config = pgleash_connect::load_config(self.file())?;
            let (alone, server) = Alone::start(config, &self.subject, door).await?;
            let outcome = until_signal(work(server)).await;
            alone.stop().await;
            outcome
        });
        // A thread may be blocked on standard input for ever.
        runtime.shutdown_timeout(Duration::ZERO);
        outcome
    }
}

async fn until_signal(
    work: impl Future<Output = anyhow::Result<ExitCode>>,
) -> anyhow::Result<ExitCode> {
    let catch = |kind| signal(kind).context("cannot catch signals");
    let mut interrupt = catch(SignalKind::interrupt())?;
    let mut terminate = catch(SignalKind::terminate())?;
    let mut hangup = catch(SignalKind::hangup())?;
    let kind = tokio::select! {
        outcome = work => return outcome,
        _ = interrupt.recv() => SignalKind::interrupt(),
        _ = terminate.recv() => SignalKind::terminate(),
        _ = hangup.recv() => SignalKind::hangup(),
    };
    // As a shell reports a process that a signal has ended.
    Ok((128 + kind.as_raw_value() as u8).into())
}
