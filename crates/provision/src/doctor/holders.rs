//! Through whom the examined roles have their rights: themselves, roles that they are members of, and PUBLIC.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use tokio_postgres::Transaction;

use super::{Finding, Severity};
use crate::quote::{identifier, plain, summary};
use crate::{ProvisionError, catalog};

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

pub(super) struct Holders {
    /// Of the examined roles.
    pub roles: Vec<String>,
    by_holder: BTreeMap<String, Vec<Reach>>,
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
        Ok(Self {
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
        Finding { severity, check, message: format!("{names}{through} {effect}"), roles, fix }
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
