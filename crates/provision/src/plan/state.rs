//! The roles, schemas and rights that a database has now.

use std::collections::BTreeSet;

use serde::Deserialize;
use tokio_postgres::Transaction;

use super::Names;
use super::grants::Grant;
use crate::{ProvisionError, catalog};

#[derive(Default, Deserialize)]
pub(super) struct State {
    pub version: u32,
    pub encoding: String,
    /// These three are about the administrator.
    pub is_superuser: bool,
    pub can_grant_connect: bool,
    pub owns_database: bool,
    /// Those that are wanted, and all that `provision` has made for the same schema.
    pub roles: Vec<Role>,
    /// Those that have nothing to do with agents.
    pub other_roles: Vec<String>,
    pub schemas: Vec<Schema>,
    /// To `roles`, on the plan's own objects, and PUBLIC's on the database and its schemas.
    pub grants: BTreeSet<Grant>,
    pub future_grants: Vec<FutureGrant>,
}

#[derive(Deserialize)]
pub(super) struct Role {
    pub name: String,
    pub comment: Option<String>,
    pub connection_limit: i64,
    pub can_log_in: bool,
    /// The administrator has its rights.
    pub is_at_hand: bool,
    /// Such as BYPASSRLS.
    pub powers: Vec<String>,
    /// The roles whose rights it has, itself among them.
    pub groups: Vec<String>,
    /// In this database, as `name=value`.
    pub settings: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Schema {
    pub name: String,
    pub comment: Option<String>,
    pub is_at_hand: bool,
    /// An extension's.
    pub has_operators: bool,
}

/// From ALTER DEFAULT PRIVILEGES.
#[derive(Deserialize)]
pub(super) struct FutureGrant {
    pub creator: String,
    /// The creator is the administrator.
    pub is_own: bool,
    pub schema: Option<String>,
    pub kind: String,
    /// `None` is PUBLIC.
    pub grantee: Option<String>,
}

impl State {
    pub async fn read(
        transaction: &Transaction<'_>,
        wanted: &[&str],
        names: &Names,
    ) -> Result<Self, ProvisionError> {
        let marks = [names.mark("reader"), names.mark("owner")];
        let schemas = [&names.schema, &names.key_schema];
        let state = catalog::ask(
            transaction,
            include_str!("state.sql"),
            &[&wanted, &&marks[..], &&schemas[..]],
        )
        .await;
        let mut state: Self = state?.pop().unwrap_or_default();
        state.roles.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(state)
    }

    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles
            .binary_search_by(|role| role.name.as_str().cmp(name))
            .ok()
            .map(|at| &self.roles[at])
    }

    pub fn schema(&self, name: &str) -> Option<&Schema> {
        self.schemas.iter().find(|schema| schema.name == name)
    }

    /// Whether a right or a policy for `group` holds for `role`, which need not exist yet.
    pub fn belongs(&self, role: &str, group: &str) -> bool {
        role == group
            || self.role(role).is_some_and(|role| role.groups.iter().any(|it| it == group))
    }
}
