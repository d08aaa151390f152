//! Logs the doctor's serious findings: for each enforced database, after a start or a reload, and
//! for a tenant's when it is first used.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use pgleash_engine::Engine;
use pgleash_policy::Config;
use pgleash_provision::{Finding, ProvisionError, Severity, Target, examine};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};

/// Clients come first, so the first round waits too.
const ROUND: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_mins(1);
/// For a database that could not be examined. Its monitor reports one that is down.
const RETRY_AFTER: Duration = Duration::from_mins(5);

pub(super) async fn watch(engine: Arc<Engine>) {
    let mut config = engine.config();
    // When each site is due again, if ever.
    let mut due = BTreeMap::<String, Option<Instant>>::new();
    let mut logged = BTreeMap::<String, BTreeSet<String>>::new();
    loop {
        sleep(ROUND).await;
        if !Arc::ptr_eq(&config, &engine.config()) {
            (config, due) = (engine.config(), BTreeMap::new());
        }
        // The server of a lane is held to PgBouncer's count of connections.
        for site in engine.open_sites().into_iter().filter(|_| !config.authentication.as_pgbouncer)
        {
            if due.get(&site).is_some_and(|at| at.is_none_or(|at| Instant::now() < at)) {
                continue;
            }
            let findings = findings(Arc::clone(&config), site.clone()).await;
            due.insert(site.clone(), findings.is_none().then(|| Instant::now() + RETRY_AFTER));
            let Some(findings) = findings else { continue };
            let serious = findings.into_iter().filter(|it| it.severity == Severity::Serious);
            let serious: BTreeSet<_> =
                serious.map(|it| it.message.replace(char::is_control, " ")).collect();
            for message in serious.difference(logged.entry(site.clone()).or_default()) {
                tracing::warn!(database = site, "doctor: {message}. `pgleash doctor` has the fix");
            }
            logged.insert(site, serious);
        }
    }
}

/// A large catalog takes too long to go through on a thread that serves clients.
async fn findings(config: Arc<Config>, site: String) -> Option<Vec<Finding>> {
    let examination = async move {
        let (database, tenant) = config
            .tenant_site(&site)
            .map_or((&*site, None), |(entry, tenant)| (entry, Some(tenant)));
        let target = Target::new(&config, database, tenant)?.only_enforced();
        if target.is_enforced() {
            examine(&target.dsn()?, &target).await
        } else {
            Ok::<_, ProvisionError>(Vec::new())
        }
    };
    let runtime = Handle::current();
    let outcome = tokio::task::spawn_blocking(move || {
        runtime.block_on(async { timeout(PATIENCE, examination).await })
    })
    .await;
    outcome.ok()?.ok()?.inspect_err(|error| tracing::debug!("doctor: {error}")).ok()
}
