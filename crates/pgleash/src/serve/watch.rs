//! Takes up rewritten files without a reload: an `auth_file`, as PgBouncer does, and a renewed
//! certificate, of which nobody tells a container.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pgleash_connect::Stamp;
use pgleash_engine::Engine;
use pgleash_policy::Config;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::reload::{Change, Changes};

const CHECK: Duration = Duration::from_millis(250);
/// What failed may not be the file, and a password that it revokes must not go on working.
const RETRY: Duration = Duration::from_secs(5);

/// The watched files as they were at one time.
#[derive(Clone, PartialEq)]
pub(super) struct Look(Vec<(PathBuf, Option<Stamp>)>);

impl Look {
    pub(super) fn at(config: &Config) -> Self {
        // PgBouncer keeps its certificate until RELOAD.
        let tls = config.listen.tls.iter().filter(|_| !config.authentication.as_pgbouncer);
        let paths = tls.flat_map(|tls| [&tls.cert, &tls.key]).chain(&config.auth_file);
        Self(paths.map(|path| (path.clone(), Stamp::of_file(path))).collect())
    }
}

/// `loaded` is from before the files were read, so that no change is missed.
pub(super) async fn watch(engine: Arc<Engine>, changes: Changes, mut loaded: Look) {
    let mut seen = loaded.clone();
    let mut failed: Option<(_, Instant)> = None;
    let mut ticks = interval(CHECK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let config = engine.config();
        // A file that changed since the last look may be half written.
        let has_settled = std::mem::replace(&mut seen, Look::at(&config)) == seen;
        let is_resting =
            failed.as_ref().is_some_and(|(files, at)| *files == seen && at.elapsed() < RETRY);
        if has_settled && seen != loaded && !seen.0.is_empty() && !is_resting {
            let change = config.auth_file.clone().map_or(Change::Certificate, Change::AuthFile);
            match changes.ask(change).await {
                Ok(()) => loaded.clone_from(&seen),
                Err(_) => failed = Some((seen.clone(), Instant::now())),
            }
        }
    }
}
