//! The figures that Prometheus scrapes.
//!
//! Events are counted as their audit records are written, and all else is gathered at the scrape. A
//! label is a word of ours or a name from the config, never an agent, a tenant or a stranger's text.

mod exposition;
mod histogram;
mod meter;
mod process;
mod reading;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use crate::Engine;
pub(crate) use meter::{Meter, Meters, Verdicts};
pub use prometheus_text::CONTENT_TYPE as METRICS_CONTENT_TYPE;
use reading::Reading;

/// Anyone may scrape, and a reading takes the directory's lock.
const BETWEEN_READINGS: Duration = Duration::from_millis(100);

pub(crate) struct Monitoring {
    pub logins: Verdicts,
    started: SystemTime,
    /// With the moment at which it was begun.
    last: Mutex<Option<(Instant, Arc<str>)>>,
}

impl Monitoring {
    pub fn new() -> Self {
        Self { logins: Verdicts::default(), started: SystemTime::now(), last: Mutex::default() }
    }
}

impl Engine {
    /// In Prometheus's text format, as of a moment after the call. All who wait share one reading.
    pub async fn metrics(self: Arc<Self>) -> Option<Arc<str>> {
        // A task, so that a client which hangs up does not let the next reading start early.
        tokio::spawn(self.read_metrics()).await.ok()?
    }

    async fn read_metrics(self: Arc<Self>) -> Option<Arc<str>> {
        let asked = Instant::now();
        let mut last = self.monitoring.last.lock().await;
        match &*last {
            Some((began, text)) if *began > asked => return Some(text.clone()),
            Some((began, _)) => sleep_until(*began + BETWEEN_READINGS).await,
            None => {}
        }
        let (began, engine) = (Instant::now(), self.clone());

        let text = spawn_blocking(move || {
            let (mut registry, mut text) = (Registry::default(), String::new());
            registry.register_collector(Box::new(Reading::of(&engine)));
            prometheus_text::encode(&mut text, &registry).ok().map(|()| text.into())
        });
        Some(last.insert((began, text.await.ok()??)).1.clone())
    }
}
