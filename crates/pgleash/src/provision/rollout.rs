//! `pgleash provision plan` and `apply`, for one database or for every tenant's.
//!
//! Each database is one transaction, and one that is up to date is left alone. So a run that was
//! interrupted, or that failed for some tenants, is resumed by running it again.

use std::process::ExitCode;

use anyhow::ensure;
use futures_util::{StreamExt, stream};
use pgleash_connect::Dsn;
use pgleash_policy::Config;
use pgleash_provision::{
    Applied, Choices, Plan, ProvisionError, Severity, Target, apply, plan, tenants,
};
use serde_json::json;

use super::Common;
use crate::terminal::{counted, printable, say};
use crate::{admin, doctor, subject};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// Only this tenant; repeat it for more [default: all on the server]
    #[arg(long = "tenant", value_name = "NAME")]
    tenants: Vec<String>,
    /// How many tenants to work on at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Give roles that exist the passwords of this config
    #[arg(long)]
    reset_passwords: bool,
    /// Take TEMPORARY, CREATE and a tenant's CONNECT from PUBLIC, and grant them to the other roles that exist now
    #[arg(long)]
    revoke_public: bool,
}

/// A site, and what came of it. A plan has no problems and no findings.
type Report = (String, Result<Applied, ProvisionError>);

struct Rollout<'a> {
    config: &'a Config,
    database: &'a str,
    admin: Dsn,
    choices: Choices,
    applies: bool,
}

pub(super) async fn run(common: &Common, args: Args, applies: bool) -> anyhow::Result<ExitCode> {
    let config = &pgleash_connect::load_config(&common.config)?;
    let listed: Vec<_> = config
        .databases
        .iter()
        .filter(|(_, it)| it.inventory.is_some())
        .map(|(name, _)| name)
        .collect();
    ensure!(
        !listed.is_empty(),
        "no database of the config has an `inventory`; `pgleash provision inventory` writes one"
    );
    let database = subject::choose("database", common.database.as_ref(), listed.into_iter())?;
    let choices = Choices {
        reset_passwords: args.reset_passwords,
        revoke_public: args.revoke_public,
        is_partial: !args.tenants.is_empty(),
    };
    let rollout = Rollout {
        config,
        database,
        admin: admin::required(common.admin.clone(), "--admin")?,
        choices,
        applies,
    };
    let reports = match config.tenancy(database) {
        None => {
            ensure!(args.tenants.is_empty(), "--tenant is for a database with `tenants`");
            vec![(database.to_owned(), Ok(rollout.one(None).await?))]
        }
        Some(tenancy) if args.tenants.is_empty() => {
            rollout.all(tenants(&rollout.admin, tenancy).await?, args.jobs).await?
        }
        Some(_) => rollout.all(args.tenants, args.jobs).await?,
    };
    match &reports[..] {
        _ if common.json => say(
            json!({ "applied": applies, "databases": Vec::from_iter(reports.iter().map(as_json)) }),
        )?,
        [(site, Ok(done))] => rollout.print_one(site, done)?,
        _ => rollout.print_many(&reports)?,
    }
    Ok(if reports.iter().all(|(_, outcome)| trouble(outcome).is_none()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

impl Rollout<'_> {
    async fn one(&self, tenant: Option<&str>) -> Result<Applied, ProvisionError> {
        let target = Target::new(self.config, self.database, tenant)?;
        match self.applies {
            true => apply(&self.admin, &target, self.choices).await,
            false => Ok(Applied {
                plan: plan(&self.admin, &target, self.choices).await?,
                problems: Vec::new(),
                findings: Vec::new(),
            }),
        }
    }

    /// Tells of each on standard error as it ends.
    async fn all(&self, mut tenants: Vec<String>, jobs: u8) -> anyhow::Result<Vec<Report>> {
        ensure!(!tenants.is_empty(), "no database at {} fits `tenants.database`", self.admin);
        tenants.sort_unstable();
        tenants.dedup();
        let work = async |tenant: &String| {
            (self.config.site_name(self.database, Some(tenant)), self.one(Some(tenant)).await)
        };
        let mut pending = stream::iter(&tenants).map(work).buffer_unordered(jobs.into());
        let mut reports = Vec::new();
        while let Some((site, outcome)) = pending.next().await {
            let state =
                match (trouble(&outcome), outcome.as_ref().map_or(0, |done| done.plan.steps.len()))
                {
                    (Some(trouble), _) => format!("FAILED: {trouble}"),
                    (None, 0) => "up to date".to_owned(),
                    (None, steps) => format!(
                        "{} {}",
                        counted(steps as u64, "step"),
                        if self.applies { "applied" } else { "planned" }
                    ),
                };
            eprintln!(
                "{}",
                printable(&format!("[{}/{}] {site}: {state}", reports.len() + 1, tenants.len()))
            );
            reports.push((site, outcome));
        }
        reports.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(reports)
    }

    fn print_one(
        &self,
        site: &str,
        Applied { plan, problems, findings }: &Applied,
    ) -> std::io::Result<()> {
        if !self.applies {
            return say(script(site, plan));
        }
        plan.steps
            .iter()
            .filter(|step| !step.is_scaffolding)
            .try_for_each(|step| say(&step.title))?;
        plan.new_secrets.iter().try_for_each(|file| say(format!("Wrote {}", file.display())))?;
        say(match plan.steps.is_empty() {
            true => format!("{site} is up to date."),
            false => format!(
                "Applied to {site}. A running proxy takes up a changed inventory at its next reload."
            ),
        })?;
        if !plan.notes.is_empty() {
            say(format!("\n{}", notes(plan).trim_end()))?;
        }
        if !findings.is_empty() {
            say(format!(
                "\nLeft for you, since it is not pgleash's to change:\n{}",
                doctor::describe(findings).trim_end()
            ))?;
        }
        problems.iter().for_each(|problem| {
            eprintln!("pgleash: the plan is in place, but {}", printable(problem))
        });
        Ok(())
    }

    fn print_many(&self, reports: &[Report]) -> std::io::Result<()> {
        let done = || {
            reports
                .iter()
                .filter(|(_, it)| trouble(it).is_none())
                .filter_map(|(site, it)| Some((site, it.as_ref().ok()?)))
        };
        let changed = || done().filter(|(_, it)| !it.plan.steps.is_empty());
        let (lead, verb) = if self.applies { ("", "changed") } else { ("-- ", "to change") };
        if let Some((site, first)) = changed().next().filter(|_| !self.applies) {
            say(format!(
                "{}\n-- That is the plan for {site}; --tenant NAME shows another's.",
                script(site, &first.plan)
            ))?;
        } else if let Some((site, noted)) = done().find(|(_, it)| !it.plan.notes.is_empty()) {
            say(format!("-- For {site}, and perhaps for others:\n{}", notes(&noted.plan)))?;
        }
        let (total, current, failed) =
            (reports.len(), done().count() - changed().count(), reports.len() - done().count());
        say(format!(
            "{lead}{}: {} {verb}, {current} up to date, {failed} failed.",
            counted(total as u64, "tenant"),
            changed().count()
        ))?;
        for (site, trouble) in reports.iter().filter_map(|(site, it)| Some((site, trouble(it)?))) {
            say(format!("{lead}  {site}: {}", trouble.replace('\n', " ")))?;
        }
        if failed > 0 && self.applies {
            say("Run it again once that is mended; tenants that are done are left alone.")?;
        }
        match done()
            .filter(|(_, it)| it.findings.iter().any(|it| it.severity == Severity::Serious))
            .count()
        {
            0 => Ok(()),
            count => say(format!(
                "`pgleash doctor` has serious findings for {}.",
                counted(count as u64, "tenant")
            )),
        }
    }
}

fn trouble(outcome: &Result<Applied, ProvisionError>) -> Option<String> {
    outcome.as_ref().map_or_else(
        |error| Some(error.to_string()),
        |done| done.problems.first().map(|it| format!("the plan is in place, but {it}")),
    )
}

fn as_json((site, outcome): &Report) -> serde_json::Value {
    let mut json = outcome
        .as_ref()
        .map_or_else(|error| json!({ "error": error.to_string() }), |done| json!(done));
    json["database"] = json!(site);
    json
}

fn script(site: &str, plan: &Plan) -> String {
    if plan.steps.is_empty() {
        return format!("{}-- {site} is up to date.", notes(plan));
    }
    let mut text = format!(
        "-- The plan for {site}. Nothing has been changed.\nBEGIN;\nSET LOCAL search_path = pg_catalog, pg_temp;\n"
    );
    for step in &plan.steps {
        text += &format!("\n-- {}\n", step.title);
        text.extend(step.sql().map(|sql| sql + ";\n"));
    }
    text += "\nCOMMIT;\n";
    text.extend(
        plan.new_secrets
            .iter()
            .map(|file| format!("-- `apply` makes a password in {}\n", file.display())),
    );
    (text + &notes(plan)).trim_end().to_owned()
}

fn notes(plan: &Plan) -> String {
    let fix = |sql: &String| format!("--   {sql};\n");
    plan.notes
        .iter()
        .map(|note| {
            format!(
                "-- Note: {}.\n{}",
                note.message,
                note.fix.as_ref().map(fix).unwrap_or_default()
            )
        })
        .collect()
}
