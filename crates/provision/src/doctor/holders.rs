//! Through whom the examined roles have their rights: themselves, roles that they are members of, and PUBLIC.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use tokio_postgres::Transaction;

use super::{Finding, Severity};
use crate::quote::{identifier, plain, summary};
use crate::{ProvisionError, catalog};

const DELEGATIONS: &str = concat!(include_str!("readable.sql"), include_str!("delegations.sql"));

#[derive(Deserialize)]
pub(super) struct Reach {
    pub role: String,
    pub holder: String,
    /// The role that it is directly a member of. `None` if it is the holder itself.
    pub via: Option<String>,
    pub powers: Vec<String>,
    pub connection_limit: i64,
    /// The names of the holder's own settings.
    pub settings: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Object {
    pub schema: Option<String>,
    pub name: Option<String>,
    pub quoted: String,
}

#[derive(Deserialize)]
struct Delegation {
    holder: Option<String>,
    object: String,
    /// `None` is the object's owner.
    grantor: Option<String>,
}

pub(super) struct Holders {
    /// Of the examined roles.
    pub roles: Vec<String>,
    by_holder: BTreeMap<String, Vec<Reach>>,
    delegations: Vec<Delegation>,
}

/// A right, as a finding tells of it.
pub(super) struct Right {
    pub severity: Severity,
    pub check: &'static str,
    /// Follows the name of a role in a sentence.
    pub effect: String,
}

impl Holders {
    pub async fn read(
        transaction: &Transaction<'_>,
        roles: &[String],
    ) -> Result<Self, ProvisionError> {
        let mut by_holder = BTreeMap::<_, Vec<_>>::new();
        for reach in
            catalog::ask::<Reach>(transaction, include_str!("reach.sql"), &[&roles]).await?
        {
            by_holder.entry(reach.holder.clone()).or_default().push(reach);
        }
        let names = Vec::from_iter(by_holder.keys());
        let delegations = catalog::ask(transaction, DELEGATIONS, &[&names]).await?;
        Ok(Self {
            delegations,
            roles: roles.iter().filter(|it| by_holder.contains_key(*it)).cloned().collect(),
            by_holder,
        })
    }

    pub fn names(&self) -> Vec<&str> {
        self.by_holder.keys().map(String::as_str).collect()
    }

    /// One way to each holder.
    pub fn each(&self) -> impl Iterator<Item = &Reach> {
        self.by_holder.values().filter_map(|ways| ways.first())
    }

    pub fn own(&self, role: &str) -> Option<&Reach> {
        self.by_holder.get(role)?.iter().find(|reach| reach.role == role)
    }

    /// The examined roles that have the rights of `holder`, which is `None` for PUBLIC.
    pub fn behind(&self, holder: Option<&str>) -> BTreeSet<&str> {
        match holder {
            None => self.roles.iter().map(String::as_str).collect(),
            Some(holder) => self.ways(holder).map(|reach| &*reach.role).collect(),
        }
    }

    /// `revoke` takes the right from a quoted holder. One that the roles have only as members is
    /// left to that holder, which others may rely on, and the membership goes.
    pub fn finding(
        &self,
        right: Right,
        holder: Option<&str>,
        revoke: impl Fn(&str) -> Vec<String>,
    ) -> Finding {
        let roles: Vec<_> = self.behind(holder).into_iter().map(str::to_owned).collect();
        let (through, fix) = match holder {
            None => (", through PUBLIC,".to_owned(), revoke("PUBLIC")),
            Some(holder) if self.roles.iter().any(|it| it == holder) => {
                (String::new(), revoke(&identifier(holder)))
            }
            Some(holder) => {
                let leave = |it: &Reach| {
                    Some(format!(
                        "REVOKE {} FROM {}",
                        identifier(it.via.as_ref()?),
                        identifier(&it.role)
                    ))
                };
                let fix: BTreeSet<_> = self.ways(holder).filter_map(leave).collect();
                (format!(", as a member of {},", plain(holder)), fix.into_iter().collect())
            }
        };
        let names = summary(&Vec::from_iter(roles.iter().map(|it| plain(it))));
        let Right { severity, check, effect } = right;
        Finding {
            severity,
            check,
            message: format!("{names}{through} {effect}"),
            roles,
            fix,
            is_by_plan: false,
        }
    }

    /// Takes `privilege` on `objects` from a quoted holder. Only its grantor can revoke a grant.
    pub fn revoke(&self, privilege: &str, objects: &[String], holder: &str) -> Vec<String> {
        let mut by_grantor = BTreeMap::<_, Vec<_>>::new();
        for it in self
            .delegations
            .iter()
            .filter(|it| it.holder.as_deref().map_or("PUBLIC".into(), identifier) == holder)
        {
            if let Some(object) =
                objects.iter().find(|name| name.replace('"', "") == it.object.replace('"', ""))
            {
                by_grantor.entry(it.grantor.as_deref()).or_default().push(object.clone());
            }
        }
        let cascade = if by_grantor.is_empty() { "" } else { " CASCADE" };
        let statement = |objects: &[String]| {
            format!("REVOKE {privilege} {} FROM {holder}{cascade}", objects.join(", "))
        };
        let delegated = by_grantor.iter().filter_map(|(grantor, objects)| {
            Some(format!(
                "SET ROLE {}; {}; RESET ROLE",
                identifier((*grantor)?),
                statement(objects)
            ))
        });
        delegated.chain([statement(objects)]).collect()
    }

    fn ways(&self, holder: &str) -> impl Iterator<Item = &Reach> {
        self.by_holder.get(holder).into_iter().flatten()
    }
}

impl Object {
    pub fn is_among(&self, names: &pgleash_policy::Names) -> bool {
        let (schema, name) =
            (self.schema.as_deref().unwrap_or_default(), self.name.as_deref().unwrap_or_default());
        names.named(name).any(|it| it.matches(schema, name))
    }
}
