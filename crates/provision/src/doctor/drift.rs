//! How a database differs from its inventory.

use pgleash_policy::Inventory;
use tokio_postgres::Transaction;

use super::{Finding, Severity};
use crate::catalog::Catalog;
use crate::quote::{plain, summary};
use crate::{Choices, Plan, ProvisionError, Step, Target};

pub(super) async fn check(
    transaction: &Transaction<'_>,
    target: &Target,
    (inventory, catalog): (&Inventory, &Catalog),
) -> Result<Vec<Finding>, ProvisionError> {
    let finding = |severity, message, fix| Finding {
        severity,
        check: "drift",
        is_by_plan: false,
        roles: Vec::new(),
        message,
        fix,
    };
    let mut findings = Vec::new();
    match Plan::make(transaction, target, catalog, Choices::default()).await {
        Ok(plan) if plan.steps.is_empty() => {}
        Ok(Plan { steps, .. }) => {
            let titles: Vec<_> = steps
                .iter()
                .filter(|it| !it.is_scaffolding)
                .map(|it| format!("[{}]", it.title))
                .collect();
            let message = format!(
                "the database differs from the inventory; `pgleash provision apply` would make these changes: {}",
                summary(&titles)
            );
            findings.push(finding(
                Severity::Serious,
                message,
                steps.iter().flat_map(Step::sql).collect(),
            ));
        }
        Err(error @ (ProvisionError::Server(_) | ProvisionError::Answer(_))) => return Err(error),
        Err(error) => findings.push(finding(Severity::Serious, error.to_string(), Vec::new())),
    }
    let mut unlisted = Vec::new();
    for relation in catalog.relations.iter().filter(|it| it.is_listable()) {
        match inventory.table(&relation.schema, &relation.name) {
            None => unlisted.push(relation.to_string()),
            Some(listed) => {
                let new = relation
                    .columns
                    .iter()
                    .filter(|it| listed.view.is_some() && !listed.columns.contains_key(&it.name));
                unlisted.extend(new.map(|column| format!("{relation}.{}", plain(&column.name))));
            }
        }
    }
    if !unlisted.is_empty() {
        let message = format!(
            "the inventory lacks {}, so agents see none of that; `pgleash provision inventory` adds entries",
            summary(&unlisted)
        );
        findings.push(finding(Severity::Warning, message, Vec::new()));
    }
    Ok(findings)
}
