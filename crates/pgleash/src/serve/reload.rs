//! Changes the running config, all or nothing. One task does it, so that changes never overlap
//! and none is left half done when the client that asked goes away.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use pgleash_connect::{ConfigSource, check_server_certificates};
use pgleash_engine::Engine;
use pgleash_policy::Config;
use tokio::sync::{mpsc, oneshot};
use tokio::task::block_in_place;

use super::doors::Doors;
use super::logging::Logging;
use super::systemd;
use super::watch::{Look, watch};

/// Where the config comes from, and what the command line changes in it.
#[derive(Clone)]
pub(super) struct Origin {
    pub source: Source,
    pub observe: bool,
    pub state_dir: Option<PathBuf>,
}

#[derive(Clone)]
pub(super) enum Source {
    File(ConfigSource),
    Flags(Box<Config>),
}

pub(super) enum Change {
    Reload,
    Set { key: String, value: String },
    AuthFile(PathBuf),
    Certificate,
}

type Order = (Change, oneshot::Sender<Result<(), String>>);

#[derive(Clone)]
pub(super) struct Changes(mpsc::UnboundedSender<Order>);

pub(super) struct Reloader {
    origin: Origin,
    /// `origin` with a certificate or key that waits for the SET of its other half.
    half_set: Option<Origin>,
    engine: Arc<Engine>,
    doors: Doors,
    logging: Logging,
}

impl Origin {
    pub(super) fn load(&mut self) -> anyhow::Result<Config> {
        let mut config = match &mut self.source {
            Source::File(source) => source.load()?,
            Source::Flags(config) => Config::clone(config),
        };
        if self.observe {
            config.observe_all();
        }
        if let Some(state_dir) = &self.state_dir {
            config.state_dir.clone_from(state_dir);
        }
        Ok(config)
    }

    fn after(&self, change: &Change) -> anyhow::Result<Self> {
        let mut origin = self.clone();
        match (&mut origin.source, change) {
            (Source::File(source), Change::Reload) => source.forget_all(),
            (Source::File(source), Change::AuthFile(path)) => source.forget(path),
            (Source::File(source), Change::Set { key, value }) if source.is_ini() => {
                source.set(key, value)
            }
            (_, Change::Set { .. }) => {
                bail!("SET changes the keys of a pgbouncer.ini; edit the config and RELOAD")
            }
            (Source::Flags(_), _) | (_, Change::Certificate) => {}
        }
        Ok(origin)
    }
}

impl Change {
    fn sets_half_a_pair(&self) -> bool {
        let Self::Set { key, value } = self else { return false };
        let key = key.to_ascii_lowercase();
        (key.ends_with("_tls_cert_file") || key.ends_with("_tls_key_file"))
            && Path::new(value).is_file()
    }
}

impl Changes {
    /// The change is queued at once, and goes ahead whether or not the future is awaited.
    pub(super) fn ask(&self, change: Change) -> impl Future<Output = Result<(), String>> + use<> {
        let (reply, outcome) = oneshot::channel();
        drop(self.0.send((change, reply)));
        async { outcome.await.unwrap_or_else(|_| Err("the proxy is stopping".to_owned())) }
    }
}

impl Reloader {
    pub(super) fn new(origin: Origin, engine: Arc<Engine>, doors: Doors, logging: Logging) -> Self {
        Self { origin, half_set: None, engine, doors, logging }
    }

    pub(super) fn spawn(mut self, watched: Look) -> Changes {
        let (sender, mut orders) = mpsc::unbounded_channel::<Order>();
        tokio::spawn(watch(Arc::clone(&self.engine), Changes(sender.clone()), watched));
        tokio::spawn(async move {
            while let Some((change, reply)) = orders.recv().await {
                drop(reply.send(self.carry_out(&change).await));
            }
        });
        Changes(sender)
    }

    async fn carry_out(&mut self, change: &Change) -> Result<(), String> {
        let is_reload = matches!(change, Change::Reload);
        if is_reload {
            systemd::reloading();
        }
        let outcome = self.attempt(change).await.map_err(|error| format!("{error:#}"));
        if outcome.is_err() && is_reload {
            // The log may have been rotated, whatever is wrong with the config.
            match self.logging.prepare(&self.engine.config().log) {
                Ok(prepared) => self.logging.apply(prepared),
                Err(error) => tracing::error!("{error:#}"),
            }
        }
        match (&outcome, change) {
            (Ok(()), Change::Reload) => tracing::info!("config reloaded"),
            (Ok(()), Change::AuthFile(_)) => tracing::info!("auth_file reloaded"),
            (Ok(()), Change::Certificate) => tracing::info!("certificate reloaded"),
            (Ok(()), Change::Set { .. }) => {}
            (Err(reason), Change::Set { .. }) => tracing::error!("SET failed: {reason}"),
            (Err(reason), Change::Certificate) => {
                tracing::error!("keeping the old certificate: {reason}")
            }
            (Err(reason), _) => {
                tracing::error!("{reason}");
                tracing::warn!("config file loading failed, keeping the old config");
            }
        }
        if is_reload {
            systemd::ready();
        }
        outcome
    }

    async fn attempt(&mut self, change: &Change) -> anyhow::Result<()> {
        let is_half = change.sets_half_a_pair();
        let half_set = self.half_set.take().filter(|_| is_half);
        let origin = half_set.as_ref().unwrap_or(&self.origin).after(change)?;
        match self.apply(origin.clone(), change).await {
            Err(error) if is_half => {
                tracing::warn!(
                    "keeping the old certificate until SET completes the pair: {error:#}"
                );
                self.half_set = Some(origin);
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn apply(&mut self, mut origin: Origin, change: &Change) -> anyhow::Result<()> {
        let running = self.engine.config();
        let mut config = block_in_place(|| origin.load())?;
        config.keep_fixed(&running);
        block_in_place(|| check_server_certificates(&config))?;
        let wire = block_in_place(|| self.doors.wire.prepare(&config))?;
        let http = block_in_place(|| pgleash_http::Terms::new(&config))?;
        let log = self.logging.prepare(&config.log)?;
        crate::vetting::vet_and_warn(&config).await?;
        self.engine.reload(config).await?;

        self.doors.wire.apply(wire);
        self.doors.http.apply(http);
        self.logging.apply(log);
        self.origin = origin;
        let config = self.engine.config();
        match change {
            Change::Reload => report(&config),
            _ => (config.warnings.iter().filter(|warning| !running.warnings.contains(warning)))
                .for_each(|warning| tracing::warn!("{warning}")),
        }
        Ok(())
    }
}

/// Logs what the operator should know of a config that takes effect.
pub(super) fn report(config: &Config) {
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    for policy in config.observing() {
        tracing::warn!(
            "OBSERVE MODE: policy {policy:?} is not enforced; everything passes, writes too"
        );
    }
}
