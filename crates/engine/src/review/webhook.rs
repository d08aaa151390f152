//! Announces new entries, whichever process has queued them. One that could not be delivered is
//! tried again, also after a restart.

use std::error::Error;
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use pgleash_connect::{WebServer, read_secret};
use pgleash_ledger::store::Store;
use pgleash_policy::{Config, Secret};
use serde_json::{Value as Json, json};
use tokio::time::{sleep, timeout};

use super::Standing;
use crate::Engine;
use crate::keeping::SharedStore;

const PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const PATIENCE: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;

impl Engine {
    /// For a process that serves.
    pub fn announce_reviews(self: &Arc<Self>) {
        tokio::spawn(announce(Arc::downgrade(self)));
    }
}

async fn announce(engine: Weak<Engine>) {
    let mut pause = PERIOD;
    loop {
        sleep(pause).await;
        let Some(engine) = engine.upgrade() else { return };
        let (config, waiting) = (engine.config(), engine.waiting_reviews());
        let Some(webhook) = config.review.webhook.as_ref().filter(|_| waiting > 0) else {
            continue;
        };
        pause = match deliver(&engine.keeping.queue, &config, webhook).await {
            Ok(()) => PERIOD,
            Err(error) => {
                tracing::warn!("review.webhook: {error}; it will be tried again");
                (pause * 2).min(LONGEST_PAUSE)
            }
        };
    }
}

async fn deliver(
    store: &SharedStore,
    config: &Config,
    webhook: &Secret,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    // Of a fleet, one proxy announces.
    let own = |store: &Store| {
        if store.claim_lead()? { store.unannounced_reviews() } else { Ok(Vec::new()) }
    };
    for stored in store.with(own).await? {
        let server = WebServer::new(read_secret(webhook)?.expose(), None, None)?;
        let body = news(config, &stored.id, &Standing::read(&stored)?).to_string();
        let request =
            hyper::Request::builder().method("POST").header(CONTENT_TYPE, "application/json");
        let (status, _) = timeout(PATIENCE, server.send(request, body, MAX_ANSWER_BYTES)).await??;
        if !status.is_success() {
            return Err(format!("it answered {status}").into());
        }
        store.with(move |store| store.mark_announced(&stored)).await?;
    }
    Ok(())
}

/// It has no SQL, whose constants may be personal data. `text` is for a chat that takes Slack's form.
fn news(
    config: &Config,
    id: &str,
    Standing { database, agent, rule, reason, requested_at, is_write, .. }: &Standing,
) -> Json {
    let url = config.review.public_url.as_ref().map(|base| format!("{base}/console/reviews/{id}"));
    let kind = if *is_write { "write" } else { "query" };
    let said = format!("A {kind} of {agent} on {database} waits for review {id}: {reason}.");
    let said = said.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({
        "event": "review.requested", "id": id,
        "kind": kind, "time": requested_at, "database": database, "agent": agent,
        "rule": rule, "reason": reason, "url": url, "text": format!("{said} {}", url.as_deref().unwrap_or_default()).trim_end(),
    })
}
