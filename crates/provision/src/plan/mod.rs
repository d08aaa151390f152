//! The statements that take a database from what it has to what the config and the inventory say.
//! Making a plan only reads the catalog, so any role can.

mod grants;
mod mask;
mod roles;
mod schema;
mod state;
mod view;
mod writes;

use std::collections::BTreeSet;
use std::path::PathBuf;

use pgleash_connect::Dsn;
use pgleash_policy::{Inventory, MAX_IDENTIFIER_BYTES};
use serde::Serialize;
use tokio_postgres::Transaction;

use crate::catalog::{self, Catalog, MARK};
use crate::quote::{identifier, qualified};
use crate::statement::{Note, Step};
use crate::target::AgentRole;
use crate::{ProvisionError, Target};
use mask::Hashing;
pub(crate) use mask::can_mask;
use state::State;
use view::Designer;
pub(crate) use view::missing;

const KEY_TABLE: &str = "hash_key";

#[derive(Clone, Copy, Default)]
pub struct Choices {
    /// Give roles that exist the passwords of the config.
    pub reset_passwords: bool,
    /// The run leaves out some tenants.
    pub is_partial: bool,
    /// Take TEMPORARY, CREATE and a tenant's CONNECT from PUBLIC, and grant them to the other roles.
    pub revoke_public: bool,
}

#[derive(Serialize)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub notes: Vec<Note>,
    /// Files that the config names for passwords, and that `apply` will make.
    pub new_secrets: BTreeSet<PathBuf>,
    /// The roles that it governs.
    #[serde(skip)]
    pub(crate) readers: Vec<String>,
    /// The views that may need more rights than the catalog tells, quoted.
    #[serde(skip)]
    pub(crate) doubtful_views: Vec<String>,
}

/// Of the objects that a plan makes for itself.
struct Names {
    schema: String,
    key_schema: String,
    owner: String,
}

struct Planner<'a> {
    target: &'a Target,
    choices: Choices,
    catalog: &'a Catalog,
    state: State,
    names: Names,
    readers: Vec<&'a AgentRole>,
    /// The roles that must hold no right here but those of the plan.
    managed: BTreeSet<String>,
    missing_secrets: BTreeSet<PathBuf>,
    steps: Vec<Step>,
    notes: Vec<Note>,
}

/// Changes nothing.
pub async fn plan(admin: &Dsn, target: &Target, choices: Choices) -> Result<Plan, ProvisionError> {
    let mut client = target.as_admin(admin)?.client("pgleash provision").await?;
    let transaction = catalog::begin(&mut client).await?;
    Plan::make(&transaction, target, &Catalog::read(&transaction).await?, choices).await
}

impl Plan {
    pub(crate) async fn make(
        transaction: &Transaction<'_>,
        target: &Target,
        catalog: &Catalog,
        choices: Choices,
    ) -> Result<Self, ProvisionError> {
        let inventory = target
            .inventory()
            .ok_or_else(|| ProvisionError::Target("it has no `inventory`".into()))?;
        let names = Names::new(inventory, &target.database);
        let watchdog = target.declared.watchdog.iter().map(|login| &login.user);
        let wanted: Vec<_> = target
            .roles
            .iter()
            .map(|role| &role.name)
            .chain(watchdog)
            .chain(target.writers.iter().map(|it| &it.0))
            .chain([&names.owner])
            .map(String::as_str)
            .collect();
        let state = State::read(transaction, &wanted, &names).await?;

        let hashing = Hashing {
            key_table: qualified(&names.key_schema, KEY_TABLE),
            encoding: state.encoding.clone(),
        };
        let (faults, notes) = Default::default();
        let mut designer = Designer {
            inventory,
            catalog,
            hashing,
            has_invoker_views: state.version >= 150_000,
            faults,
            notes,
        };
        let views = designer.views();
        if !designer.faults.is_empty() {
            return Err(ProvisionError::Misfit(designer.faults));
        }

        let (readers, managed, missing_secrets, steps, notes) = Default::default();
        let mut planner = Planner {
            target,
            choices,
            catalog,
            state,
            names,
            readers,
            managed,
            missing_secrets,
            steps,
            notes,
        };
        planner.claim_roles()?;
        planner.plan_roles(&views)?;
        let dropped = planner.plan_views(&views)?;
        planner.plan_grants(&views, &dropped);
        planner.plan_public();
        let doubtful =
            views.iter().filter(|view| view.table.has_row_security || !view.table.is_table());
        Ok(Self {
            steps: planner.steps,
            notes: designer.notes.into_iter().chain(planner.notes).collect(),
            new_secrets: planner.missing_secrets,
            readers: planner.readers.iter().map(|role| role.name.clone()).collect(),
            doubtful_views: doubtful.map(|view| view.quoted()).collect(),
        })
    }
}

impl Names {
    fn new(inventory: &Inventory, database: &str) -> Self {
        let schema = inventory.schema.clone();
        // Roles belong to the whole server, so this one carries the database's name.
        let mut owner = format!("pgleash_{schema}_{database}");
        if owner.len() > MAX_IDENTIFIER_BYTES {
            let sum = ring::digest::digest(&ring::digest::SHA256, owner.as_bytes());
            owner = format!(
                "{}_{}",
                &owner[..owner.floor_char_boundary(MAX_IDENTIFIER_BYTES - 9)],
                hex::encode(&sum.as_ref()[..4])
            );
        }
        Self { key_schema: format!("{schema}_key"), owner, schema }
    }

    /// The comment by which a later run knows a role as its own.
    fn mark(&self, duty: &str) -> String {
        format!("{MARK} {duty} of {}", identifier(&self.schema))
    }
}
