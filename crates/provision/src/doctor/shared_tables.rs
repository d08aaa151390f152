//! Tables that every tenant reads whole, since a setting restricts nothing by itself.

use std::collections::BTreeMap;

use pgleash_policy::{Inventory, Policy};

use super::Examination;
use super::Severity::{Serious, Warning};
use super::holders::{Object, Right};
use crate::quote::summary;
use crate::{ProvisionError, catalog};

const TABLES: &str = concat!(include_str!("readable.sql"), include_str!("shared_tables.sql"));

impl Examination<'_> {
    pub(super) async fn check_shared_tables(
        &mut self,
        inventory: Option<&Inventory>,
    ) -> Result<(), ProvisionError> {
        if !self.roles.iter().flat_map(|role| &role.policies).any(|it| it.sets_tenant()) {
            return Ok(());
        }
        let views = inventory.map(|it| &it.schema);
        let tables: Vec<(Option<String>, Object, bool)> =
            catalog::ask(self.transaction, TABLES, &[&self.holders.names(), &views]).await?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (holder, table, has_tenants) in tables {
            let reads = |policy: &Policy| {
                let is_listed =
                    |all: &Vec<String>| table.schema.iter().chain(views).any(|it| all.contains(it));
                !table.is_among(&policy.deny_tables)
                    && policy.schemas.as_ref().is_none_or(is_listed)
            };
            if self.policies_of(holder.as_deref()).any(|it| it.sets_tenant() && reads(it)) {
                let severity = if has_tenants { Serious } else { Warning };
                groups.entry((severity, holder)).or_default().push(table.quoted);
            }
        }
        for ((severity, holder), tables) in groups {
            let effect = format!(
                "shows each tenant all rows of {}, for want of row-level security",
                summary(&tables)
            );
            let right = Right { severity, check: "tenants", effect };
            let mut finding = self.holders.finding(right, holder.as_deref(), |_| Vec::new());
            // Only the operator knows the policy.
            finding.fix.clear();
            self.findings.push(finding);
        }
        Ok(())
    }
}
