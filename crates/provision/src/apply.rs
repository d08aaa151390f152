//! Carries out a plan in one transaction, and then checks the result as an agent would meet it.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use pgleash_connect::{Dsn, lasting_token};
use serde::Serialize;
use tokio_postgres::Transaction;
use tokio_postgres::error::SqlState;

use crate::catalog::{self, Catalog};
use crate::doctor::{self, Finding};
use crate::quote::plain;
use crate::statement::{Statement, Step};
use crate::target::AgentRole;
use crate::{Choices, Plan, ProvisionError, Target};

const APPLICATION: &str = "pgleash provision";
/// Keeps two runs in one database from planning against the same state.
const TAKE_TURN: &str = "select pg_advisory_xact_lock(hashtext('pgleash provision'), 0)";

#[derive(Serialize)]
pub struct Applied {
    #[serde(flatten)]
    pub plan: Plan,
    /// What keeps the result from doing what the inventory says.
    pub problems: Vec<String>,
    /// What the doctor says of it.
    pub findings: Vec<Finding>,
}

pub async fn apply(
    admin: &Dsn,
    target: &Target,
    choices: Choices,
) -> Result<Applied, ProvisionError> {
    let mut client = target.as_admin(admin)?.client(APPLICATION).await?;
    let transaction = catalog::begin(&mut client).await?;
    transaction.batch_execute(TAKE_TURN).await?;
    let mut catalog = Catalog::read(&transaction).await?;
    let mut plan = Plan::make(&transaction, target, &catalog, choices).await?;
    if !plan.new_secrets.is_empty() {
        // The files come before the commit, so that no role ever has a password that nobody holds.
        plan.new_secrets.iter().try_for_each(|file| make_secret(file))?;
        plan = Plan {
            new_secrets: plan.new_secrets,
            ..Plan::make(&transaction, target, &catalog, choices).await?
        };
    }
    if !plan.steps.is_empty() {
        for step in &plan.steps {
            run(&transaction, step).await?;
        }
        // A GRANT or REVOKE that is not the administrator's to make only warns.
        catalog = Catalog::read(&transaction).await?;
        let rest = Plan::make(
            &transaction,
            target,
            &catalog,
            Choices { reset_passwords: false, ..choices },
        )
        .await?;
        if let Some(statement) = rest.steps.iter().flat_map(Step::sql).next() {
            return Err(ProvisionError::Ineffective(statement));
        }
    }
    let findings = doctor::examine_rights(&transaction, target, Some(&catalog)).await?;
    if let Some(bypass) = findings.iter().find(|it| it.is_by_plan && !plan.steps.is_empty()) {
        return Err(ProvisionError::Bypass(bypass.message.clone()));
    }
    transaction.commit().await?;

    let failings = findings
        .iter()
        .filter(|it| it.is_by_plan || [doctor::HIDDEN_DATA, doctor::LOGIN].contains(&it.check));
    let mut problems: Vec<_> = failings.map(|finding| finding.message.clone()).collect();
    for role in target.roles.iter().filter(|role| plan.readers.contains(&role.name)) {
        problems.extend(try_role(target, role, &plan.doubtful_views).await.err());
    }
    Ok(Applied { plan, problems, findings })
}

/// A step goes in one round trip, since there may be thousands.
async fn run(transaction: &Transaction<'_>, step: &Step) -> Result<(), ProvisionError> {
    let sql: Vec<_> = step.statements.iter().map(Statement::sql).collect();
    let refused = |cause| ProvisionError::Refused { statement: step.title.clone(), cause };
    transaction.batch_execute(&sql.join(";\n")).await.map_err(refused)
}

fn make_secret(file: &Path) -> Result<(), ProvisionError> {
    let folder =
        DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(file));
    folder.map_err(|cause| ProvisionError::Write { path: file.to_owned(), cause })?;
    Ok(lasting_token(file)?)
}

/// Logs in as `role`, and starts a read of each view that it has a grant on. No row is read.
async fn try_role(target: &Target, role: &AgentRole, views: &[String]) -> Result<(), String> {
    let name = plain(&role.name);
    let connect = async {
        Ok::<_, ProvisionError>(target.dsn_of(role.login.as_ref())?.client(APPLICATION).await?)
    };
    let client = connect.await.map_err(|error| {
        format!("{name} cannot log in ({error}); admit it in pg_hba.conf, or give it the config's password with --reset-passwords")
    })?;
    for view in views {
        let granted = client
            .query_one("select pg_catalog.has_table_privilege($1::text, 'select')", &[view])
            .await;
        if granted.is_ok_and(|row| row.try_get(0).unwrap_or(false))
            && let Err(error) = client.batch_execute(&format!("SELECT * FROM {view} LIMIT 0")).await
            && let Some(error) =
                error.as_db_error().filter(|it| *it.code() == SqlState::INSUFFICIENT_PRIVILEGE)
        {
            return Err(format!("{name} cannot read {view}: {}", error.message()));
        }
    }
    Ok(())
}
