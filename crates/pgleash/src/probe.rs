//! `pgleash probe`: a health check for an image that has no other program.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use pgleash_connect::WebServer;
use pgleash_policy::DEFAULT_HTTP;

use crate::terminal::printable;

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 64 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// The probe to ask
    #[arg(default_value_t = format!("http://{DEFAULT_HTTP}/readyz"))]
    url: String,
    /// The authority to trust, as PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let server = WebServer::new(&args.url, args.ca.as_deref(), None)?;
    let request = server.send(Default::default(), String::new(), MAX_BYTES);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, request).await });
    let (status, body) = (answer.unwrap_or_else(|late| Err(late.into())))
        .map_err(|cause| anyhow!(cause))
        .with_context(|| format!("no answer from {}", args.url))?;
    ensure!(status.is_success(), "{status}: {}", printable(String::from_utf8_lossy(&body).trim()));
    Ok(ExitCode::SUCCESS)
}
