//! Examines the roles that agents use, however they were set up. It reads only the catalog, so any
//! login will do.

mod drift;
mod holders;
mod reads;
mod rights;
mod shared_tables;
mod watchdog;

use pgleash_connect::Dsn;
use pgleash_policy::Policy;
use serde::Serialize;
use tokio_postgres::Transaction;

use crate::catalog::{self, Catalog};
use crate::quote::plain;
use crate::target::AgentRole;
use crate::{ProvisionError, Target};
use holders::Holders;

const APPLICATION: &str = "pgleash doctor";
pub(crate) const HIDDEN_DATA: &str = "withheld";
pub(crate) const LOGIN: &str = "login";
/// What is proposed for a role that no config describes.
const USUAL_CONNECTION_LIMIT: u32 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The database would let an agent write, or read what it should not, or nothing would stop it in time.
    Serious,
    Warning,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub check: &'static str,
    pub roles: Vec<String>,
    pub message: String,
    /// SQL for an administrator. Empty if SQL cannot mend it.
    pub fix: Vec<String>,
    /// A view of the inventory's own leads around row-level security.
    #[serde(skip)]
    pub(crate) is_by_plan: bool,
}

struct Examination<'a> {
    transaction: &'a Transaction<'a>,
    roles: &'a [AgentRole],
    holders: Holders,
    findings: Vec<Finding>,
}

/// A database of a config, over a connection to `dsn`. The serious findings come first.
pub async fn examine(dsn: &Dsn, target: &Target) -> Result<Vec<Finding>, ProvisionError> {
    let mut client = dsn.client(APPLICATION).await?;
    let transaction = catalog::begin(&mut client).await?;
    let catalog = match target.inventory() {
        Some(_) => Some(Catalog::read(&transaction).await?),
        None => None,
    };
    let mut findings = examine_rights(&transaction, target, catalog.as_ref()).await?;
    if let Some(listed) = target.inventory().zip(catalog.as_ref()) {
        findings.extend(drift::check(&transaction, target, listed).await?);
    }
    transaction.rollback().await?;
    findings.extend(watchdog::check_logins(target).await);
    findings.sort_by_key(|finding| finding.severity);
    Ok(findings)
}

/// Roles that no config describes.
pub async fn examine_roles(dsn: &Dsn, names: &[String]) -> Result<Vec<Finding>, ProvisionError> {
    let role = |name: &String| AgentRole {
        name: name.clone(),
        login: None,
        policies: Vec::new(),
        connection_limit: USUAL_CONNECTION_LIMIT,
    };
    let roles: Vec<_> = names.iter().map(role).collect();
    let mut client = dsn.client(APPLICATION).await?;
    let transaction = catalog::begin(&mut client).await?;
    let mut examination = Examination::begin(&transaction, &roles).await?;
    examination.check_routes(None).await?;
    Ok(examination.end())
}

/// All but the drift and the logins.
pub(crate) async fn examine_rights(
    transaction: &Transaction<'_>,
    target: &Target,
    catalog: Option<&Catalog>,
) -> Result<Vec<Finding>, ProvisionError> {
    let mut examination = Examination::begin(transaction, &target.roles).await?;
    examination.check_routes(target.inventory()).await?;
    if let Some((inventory, catalog)) = target.inventory().zip(catalog) {
        examination.check_withheld(inventory, catalog).await?;
    }
    if target.tenancy.is_some() {
        examination.check_other_tenants(&target.database).await?;
    } else {
        examination.check_shared_tables(target.inventory()).await?;
    }
    examination.check_signals(target.declared.watchdog.as_ref().map(|login| &*login.user)).await?;
    Ok(examination.end())
}

impl<'a> Examination<'a> {
    /// With the checks that need no config.
    async fn begin(
        transaction: &'a Transaction<'a>,
        roles: &'a [AgentRole],
    ) -> Result<Self, ProvisionError> {
        let names: Vec<_> = roles.iter().map(|role| role.name.clone()).collect();
        let holders = Holders::read(transaction, &names).await?;
        let mut examination = Self { transaction, roles, holders, findings: Vec::new() };
        for name in
            names.iter().filter(|name| examination.holders.own(name).is_none()).collect::<Vec<_>>()
        {
            examination.report(
                Severity::Serious,
                LOGIN,
                name,
                format!("the role {} does not exist", plain(name)),
                Vec::new(),
            );
        }
        examination.check_powers();
        if !examination.holders.roles.is_empty() {
            examination.check_rights().await?;
        }
        examination.check_limits();
        Ok(examination)
    }

    fn end(mut self) -> Vec<Finding> {
        self.findings.retain(|finding| !finding.roles.is_empty());
        self.findings.sort_by_key(|finding| finding.severity);
        self.findings
    }

    fn report(
        &mut self,
        severity: Severity,
        check: &'static str,
        role: &str,
        message: String,
        fix: Vec<String>,
    ) {
        self.findings.push(Finding {
            severity,
            check,
            roles: vec![role.to_owned()],
            message,
            fix,
            is_by_plan: false,
        });
    }

    /// Of the roles that have the rights of `holder`.
    fn policies_of(&self, holder: Option<&str>) -> impl Iterator<Item = &Policy> {
        let behind = self.holders.behind(holder);
        let roles = self.roles.iter().filter(move |role| behind.contains(&*role.name));
        roles.flat_map(|role| &role.policies).map(AsRef::as_ref)
    }
}
