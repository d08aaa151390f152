//! Validating a config: its secrets and certificates, and its names against the live catalogs.

use std::path::Path;

use anyhow::Context;
use pgleash_ledger::store::Store;
use pgleash_policy::Config;
use pgleash_upstream::Database;
use serde_json::json;

use super::{Report, open};

pub(super) async fn validate(config: &Config, file: &Path) -> anyhow::Result<Report> {
    for (name, agent) in &config.agents {
        let read = agent.password.as_ref().map(pgleash_connect::read_secret).transpose();
        read.with_context(|| format!("agents.{name}.password"))?;
    }
    if let Some(tls) = &config.listen.tls {
        pgleash_connect::server_tls(tls, &config.listen.client_tls).context("listen.tls")?;
    }
    pgleash_http::Terms::new(config)?;
    Store::check(config)?;
    let is_lane = config.authentication.as_pgbouncer;
    if is_lane {
        pgleash_connect::check_server_certificates(config)?;
    }

    let mut warnings = config.warnings.clone();
    warnings.extend(
        config.observing().map(|name| format!("policies.{name}: observes, and refuses nothing")),
    );
    for (name, declared) in
        config.databases.iter().filter(|(_, database)| !database.logs_in_as_client)
    {
        // Tenants' databases are alike, so one stands for all.
        let tenant = config
            .agents
            .values()
            .filter(|it| config.reaches(it, name))
            .find_map(|agent| agent.tenant.as_deref());
        if declared.tenancy.is_some() && tenant.is_none() {
            warnings.push(format!("databases.{name}: no agent of the config has a tenant to check it with; run `pgleash doctor`"));
            continue;
        }
        let name = &config.site_name(name, tenant);
        match open(config, name).await {
            Ok(database) => warnings.extend(unmatched_names(config, name, &database).await),
            // A lane starts all the same, and may be meant to observe.
            Err(error) if is_lane => warnings.push(format!("{error:#}")),
            Err(error) => return Err(error),
        }
    }
    warnings.extend(crate::vetting::vet(config).await?);
    warnings.extend(pgleash_engine::write::warnings(config).await);
    let lines: String = warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    Ok(Report {
        passed: true,
        text: format!("{lines}{} is valid", file.display()),
        json: json!({ "valid": true, "warnings": warnings }),
    })
}

async fn unmatched_names(config: &Config, name: &str, database: &Database) -> Vec<String> {
    match database.refresh_catalog().await {
        Ok(catalog) => pgleash_engine::unmatched_names(config, name, &catalog),
        Err(error) => vec![format!("databases.{name}: names were not checked: {error}")],
    }
}
