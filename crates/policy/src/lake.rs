//! Parquet lakes: where one is, and what an agent may read of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use crate::tenancy::PLACEHOLDER;
use crate::{Config, ModelFile, Name, Policy, Secret};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lake {
    pub description: Option<String>,
    pub location: Location,
    /// How long a list of tables and files is used.
    pub refresh: Duration,
    pub semantic_model: Option<ModelFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Folder(PathBuf),
    Bucket(Bucket),
    Trino(Trino),
}

/// What it leaves out comes from the `AWS_*` variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bucket {
    pub name: String,
    /// The folders above the tables.
    pub prefix: Vec<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// An access key's id and its secret.
    pub key: Option<(Secret, Secret)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trino {
    pub url: String,
    pub catalog: String,
    pub schema: String,
    pub user: String,
    pub password: Option<Secret>,
    pub token: Option<Secret>,
    /// In place of the system's certificate authorities.
    pub ca: Option<PathBuf>,
}

/// A policy's terms for each of its lakes. `prefix` and `partition` may have `{tenant}` in them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LakeTerms {
    pub prefix: Vec<String>,
    pub partition: BTreeMap<String, String>,
    pub shared_tables: Vec<String>,
    /// A name's schema is its table.
    pub hide_columns: Vec<Name>,
    pub max_scan_bytes: ByteSize,
    pub max_memory: ByteSize,
}

impl Default for LakeTerms {
    fn default() -> Self {
        Self {
            prefix: Vec::new(),
            partition: BTreeMap::new(),
            shared_tables: Vec::new(),
            hide_columns: Vec::new(),
            max_scan_bytes: ByteSize::gb(10),
            max_memory: ByteSize::mb(512),
        }
    }
}

impl LakeTerms {
    pub fn names_tenant(&self) -> bool {
        self.prefix.iter().chain(self.partition.values()).any(|it| it.contains(PLACEHOLDER))
    }
}

/// What one credential may read of a lake.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    /// `None` if there are only the shared tables.
    own: Option<Area>,
    shared: Area,
    shared_tables: Vec<String>,
    denied_tables: Vec<String>,
    hidden_columns: Vec<Name>,
}

/// A part of a lake.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Area {
    /// The folders between the lake and the tables. In Trino, the schema.
    pub prefix: Vec<String>,
    /// The value that each of these columns must have.
    pub partition: Vec<(String, String)>,
}

impl Scope {
    pub fn of(policy: &Policy, tenant: Option<&str>) -> Result<Self, &'static str> {
        let terms = &policy.lake;
        let fill = |text: &String| text.replace(PLACEHOLDER, tenant.unwrap_or_default());
        let prefix: Vec<_> = terms.prefix.iter().map(fill).collect();
        let partition = terms.partition.iter().map(|(key, it)| (key.clone(), fill(it))).collect();
        // The agent would seem to be confined, and read every tenant's files.
        let is_unconfined = tenant.is_some() && !terms.names_tenant();
        let has_own =
            !prefix.is_empty() || !terms.partition.is_empty() || terms.shared_tables.is_empty();
        if tenant.is_none() && (terms.names_tenant() || policy.sets_tenant()) {
            return Err("this lake is read for one tenant, and this credential names none");
        } else if is_unconfined && terms.shared_tables.is_empty() {
            return Err("this credential has a tenant, and its policy's `lake` has neither \
                {tenant} in a `prefix` or `partition` nor `shared_tables`");
        } else if !prefix.iter().all(|folder| is_folder_name(folder)) {
            return Err("this tenant's name cannot be that of a folder");
        }
        Ok(Self {
            own: (has_own && !is_unconfined).then_some(Area { prefix, partition }),
            shared: Area::default(),
            shared_tables: terms.shared_tables.clone(),
            denied_tables: policy.deny_tables.iter().map(|it| it.name.clone()).collect(),
            hidden_columns: terms.hide_columns.clone(),
        })
    }

    /// Where tables are looked for.
    pub fn areas(&self) -> impl Iterator<Item = &Area> {
        let has_shared = !self.shared_tables.is_empty() && self.own.as_ref() != Some(&self.shared);
        self.own.iter().chain(has_shared.then_some(&self.shared))
    }

    /// The one place where a table of this name may be read.
    pub fn area_of(&self, table: &str) -> Option<&Area> {
        match self.shared_tables.iter().any(|name| name.eq_ignore_ascii_case(table)) {
            _ if self.denies(table) => None,
            true => Some(&self.shared),
            false => self.own.as_ref(),
        }
    }

    /// A lake has no schemas, so an entry of `deny_tables` counts whichever it names.
    pub fn denies(&self, table: &str) -> bool {
        self.denied_tables.iter().any(|name| is_meant(name, table))
    }

    pub fn hides(&self, table: &str, column: &str) -> bool {
        self.hidden_columns.iter().any(|it| it.is_column(table, column))
    }

    /// `text` without the value of any hidden column that a path in it has as a partition.
    pub fn masked(&self, text: &str) -> String {
        let is_hidden = |key: &str| self.hidden_columns.iter().any(|it| is_meant(&it.name, key));
        let step = |step: &str| match step.split_once('=') {
            Some((key, _)) if is_hidden(key) => "...".to_owned(),
            _ => step.to_owned(),
        };
        text.split('/').map(step).collect::<Vec<_>>().join("/")
    }
}

impl Name {
    /// For an entry of `hide_columns`.
    pub fn is_column(&self, table: &str, column: &str) -> bool {
        is_meant(&self.name, column) && self.schema.as_ref().is_none_or(|it| is_meant(it, table))
    }
}

/// Writers differ in letter case, and a config's names are cut as Postgres cuts them.
fn is_meant(declared: &str, actual: &str) -> bool {
    let actual = &actual[..actual.floor_char_boundary(crate::MAX_IDENTIFIER_BYTES)];
    let folded = |text: &'_ str| text.chars().flat_map(char::to_lowercase).collect::<String>();
    declared.eq_ignore_ascii_case(actual)
        || !actual.is_ascii() && folded(declared) == folded(actual)
}

pub(crate) fn is_folder_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && !name.contains(|c: char| c.is_control() || "/\\".contains(c))
}

impl Config {
    /// Of a database of either kind.
    pub fn description(&self, database: &str) -> Option<String> {
        match self.lakes.get(database) {
            Some(lake) => lake.description.clone(),
            None => self.database(database)?.description.clone(),
        }
    }

    /// Of both kinds, with the database's name.
    pub fn semantic_models(&self) -> impl Iterator<Item = (&str, &ModelFile)> {
        let ours = self.databases.iter().map(|(name, it)| (name, &it.semantic_model));
        let all = ours.chain(self.lakes.iter().map(|(name, it)| (name, &it.semantic_model)));
        all.filter_map(|(name, model)| Some((name.as_str(), model.as_ref()?)))
    }

    /// Whether `policy` reads this lake for one tenant at a time.
    pub(crate) fn is_tenants_lake(&self, policy: &Policy, name: &str) -> bool {
        self.lakes.contains_key(name) && policy.lake.names_tenant()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(lake: LakeTerms) -> Policy {
        Policy { lake, ..Policy::default() }
    }

    #[test]
    fn a_tenant_cannot_lead_out_of_its_folder() {
        let policy = policy(LakeTerms { prefix: vec!["{tenant}".into()], ..LakeTerms::default() });
        for tenant in [None, Some(".."), Some("."), Some("a/../b"), Some("/b"), Some("a\\b")] {
            assert!(Scope::of(&policy, tenant).is_err(), "{tenant:?}");
        }
        let scope = Scope::of(&policy, Some("acme")).unwrap();
        assert_eq!(scope.area_of("events").unwrap().prefix, ["acme"]);
    }

    #[test]
    fn a_tenant_that_nothing_confines_has_only_shared_tables() {
        assert!(Scope::of(&Policy::default(), Some("acme")).is_err());
        let terms = LakeTerms { shared_tables: vec!["rates".into()], ..LakeTerms::default() };
        for tenant in [Some("acme"), None] {
            let scope = Scope::of(&policy(terms.clone()), tenant).unwrap();
            assert!(scope.area_of("Rates").is_some() && scope.area_of("events").is_none());
        }
        let settings = [("app.tenant".into(), "{tenant}".into())].into();
        assert!(Scope::of(&Policy { settings, ..Policy::default() }, None).is_err());
    }

    #[test]
    fn a_hidden_column_is_hidden_in_any_case_and_at_any_length() {
        let long = "x".repeat(80);
        let hide_columns = ["events.Émail", &long].map(|it| it.parse().unwrap()).into();
        let scope = Scope::of(&policy(LakeTerms { hide_columns, ..LakeTerms::default() }), None);
        let scope = scope.unwrap();
        assert!(scope.hides("Events", "éMAIL") && scope.hides("other", &long));
        assert!(!scope.hides("other", "émail"));
    }
}
