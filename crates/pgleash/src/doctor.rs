//! `pgleash doctor`: what the database itself lets agents do, and the SQL that mends it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use pgleash_connect::Dsn;
use pgleash_policy::Config;
use pgleash_provision::{Finding, Severity, Target, examine, examine_roles};
use serde_json::json;

use crate::serve::DEFAULT_CONFIG;
use crate::terminal::{counted, say};
use crate::{admin, subject};

const UNEXAMINED: u8 = 2;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if nothing serious is found, 1 if something is, and 2 if a database could not be examined."
)]
pub struct Args {
    /// Examine the roles of this config
    #[arg(long, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    config: PathBuf,
    /// Only this database of the config
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Only this tenant; repeat it for more [default: all on the server, or without --admin those of the config]
    #[arg(long = "tenant", value_name = "NAME")]
    tenants: Vec<String>,
    /// A login that can list and enter tenants' databases [default: $PGLEASH_ADMIN_DSN]
    #[arg(long, value_name = "DSN")]
    admin: Option<String>,
    /// Examine the role of this DSN, with no config
    #[arg(long, value_name = "DSN", conflicts_with_all = ["config", "database", "tenants", "admin"])]
    upstream: Option<String>,
    /// With --upstream, a role to examine in place of the DSN's; repeat it for more
    #[arg(long = "role", value_name = "NAME", requires = "upstream")]
    roles: Vec<String>,
    /// Exit 1 for warnings too
    #[arg(long)]
    strict: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// A database's name, and what was found there.
type Report = (String, anyhow::Result<Vec<Finding>>);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let reports = match runtime.block_on(examine_all(&args)) {
        Ok(reports) => reports,
        Err(error) => {
            if args.json {
                say(json!({ "error": format!("{error:#}") }))?
            } else {
                eprintln!("pgleash: {error:#}")
            }
            return Ok(UNEXAMINED.into());
        }
    };
    let findings = || reports.iter().filter_map(|(_, found)| found.as_ref().ok()).flatten();
    let serious = findings().filter(|it| it.severity == Severity::Serious).count();
    let (warnings, failed) =
        (findings().count() - serious, reports.iter().filter(|(_, found)| found.is_err()).count());
    if args.json {
        let databases = reports.iter().map(|(name, found)| match found {
            Ok(findings) => json!({ "database": name, "findings": findings }),
            Err(error) => json!({ "database": name, "error": format!("{error:#}") }),
        });
        say(
            json!({ "serious": serious, "warnings": warnings, "databases": Vec::from_iter(databases) }),
        )?;
    } else {
        for (name, found) in &reports {
            match found {
                Ok(findings) if findings.is_empty() => say(format!("{name}: nothing found"))?,
                Ok(findings) => say(format!("{name}:\n{}", describe(findings)))?,
                Err(error) => say(format!("{name}: not examined: {error:#}"))?,
            }
        }
        let rest = if failed > 0 {
            format!("; {} not examined", counted(failed as u64, "database"))
        } else {
            String::new()
        };
        say(format!("{serious} serious, {}{rest}", counted(warnings as u64, "warning")))?;
    }
    Ok(if failed > 0 { UNEXAMINED } else { u8::from(serious > 0 || args.strict && warnings > 0) }
        .into())
}

pub fn describe(findings: &[Finding]) -> String {
    let describe = |Finding { severity, check, message, fix, .. }: &Finding| {
        let fix: String =
            fix.iter().map(|sql| format!("      {};\n", sql.replace('\n', "\n      "))).collect();
        format!(
            "  {} [{check}] {message}\n{fix}",
            if *severity == Severity::Serious { "SERIOUS" } else { "warning" }
        )
    };
    findings.iter().map(describe).collect()
}

async fn examine_all(args: &Args) -> anyhow::Result<Vec<Report>> {
    if let Some(dsn) = &args.upstream {
        let dsn = admin::parse(dsn)?;
        let roles = if args.roles.is_empty() { &[dsn.user().to_owned()][..] } else { &args.roles };
        return Ok(vec![(dsn.to_string(), examine_roles(&dsn, roles).await.map_err(Into::into))]);
    }
    let (config, admin) =
        (pgleash_connect::load_config(&args.config)?, admin::given(args.admin.clone())?);
    let databases = match &args.database {
        Some(_) => {
            vec![subject::choose("database", args.database.as_ref(), config.databases.keys())?]
        }
        None => config.databases.keys().map(String::as_str).collect(),
    };
    ensure!(
        args.tenants.is_empty() || databases.iter().any(|it| config.tenancy(it).is_some()),
        "--tenant is for a database with `tenants`"
    );
    let mut reports = Vec::new();
    for database in databases {
        match tenants(&config, database, args, admin.as_ref()).await {
            Err(error) => reports.push((database.to_owned(), Err(error))),
            Ok(tenants) => {
                for tenant in tenants.iter().map(Option::as_deref) {
                    let found = examine_one(&config, (database, tenant), admin.as_ref()).await;
                    reports.push((config.site_name(database, tenant), found));
                }
            }
        }
    }
    Ok(reports)
}

/// One `None` for a database without tenants.
async fn tenants(
    config: &Config,
    database: &str,
    args: &Args,
    admin: Option<&Dsn>,
) -> anyhow::Result<Vec<Option<String>>> {
    let Some(tenancy) = config.tenancy(database) else { return Ok(vec![None]) };
    let names = match admin {
        _ if !args.tenants.is_empty() => args.tenants.clone(),
        Some(admin) => pgleash_provision::tenants(admin, tenancy).await?,
        None => {
            let agents = config.agents.values().filter(|it| config.reaches(it, database));
            Vec::from_iter(agents.filter_map(|agent| agent.tenant.clone()).collect::<BTreeSet<_>>())
        }
    };
    ensure!(!names.is_empty(), "no tenant is known; give --tenant, or --admin to find them all");
    Ok(names.into_iter().map(Some).collect())
}

async fn examine_one(
    config: &Config,
    (database, tenant): (&str, Option<&str>),
    admin: Option<&Dsn>,
) -> anyhow::Result<Vec<Finding>> {
    let target = Target::new(config, database, tenant)?;
    let has_no_login = config.databases.get(database).is_some_and(|it| it.logs_in_as_client);
    let dsn = match admin {
        // A tenant's role may not exist yet.
        Some(admin) if tenant.is_some() || has_no_login => target.as_admin(admin)?,
        _ => (!has_no_login)
            .then_some(target.dsn()?)
            .context("it has no login of its own; give one with --admin")?,
    };
    Ok(examine(&dsn, &target).await?)
}
