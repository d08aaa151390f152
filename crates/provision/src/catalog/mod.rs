//! The tables, views and columns of a database, read from its catalog alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Transaction};

use crate::ProvisionError;
use crate::quote::{plainly_qualified, qualified};

pub(crate) type Oid = u32;

pub(crate) struct Catalog {
    pub relations: Vec<Relation>,
    by_oid: HashMap<Oid, usize>,
    by_name: BTreeMap<(String, String), usize>,
    children: HashMap<Oid, Vec<Oid>>,
}

#[derive(Deserialize)]
pub(crate) struct Relation {
    pub oid: Oid,
    pub schema: String,
    pub name: String,
    /// `pg_class.relkind`.
    pub kind: char,
    pub owner: String,
    pub comment: Option<String>,
    pub in_extension: bool,
    pub parents: Vec<Oid>,
    pub is_invoker: bool,
    /// A view's definition and its comment were last written by one transaction.
    pub is_as_commented: bool,
    /// The relations and columns that a view reads. Column 0 is none in particular.
    pub sources: Vec<(Oid, i16)>,
    pub primary_key: Vec<i16>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The schema and name of each that a default draws on.
    pub sequences: Vec<(String, String)>,
    pub has_row_security: bool,
    /// Those in force for reads.
    pub policies: Vec<RowPolicy>,
    pub columns: Vec<Column>,
}

#[derive(Deserialize)]
pub(crate) struct ForeignKey {
    pub columns: Vec<i16>,
    pub table: Oid,
    pub references: Vec<i16>,
}

#[derive(Deserialize)]
pub(crate) struct RowPolicy {
    pub name: String,
    pub is_permissive: bool,
    /// Empty for PUBLIC.
    pub roles: Vec<String>,
    /// Other relations that its conditions read.
    pub reads: Vec<Oid>,
}

#[derive(Deserialize)]
pub(crate) struct Column {
    pub number: i16,
    pub name: String,
    pub type_name: String,
    r#type: Oid,
    #[serde(skip)]
    pub family: Family,
    /// Where the operators of its type are, if that is an extension's.
    #[serde(skip)]
    pub extension_schema: Option<String>,
    pub collation: Oid,
    pub comment: Option<String>,
    pub is_inherited: bool,
    /// An index starts with it.
    pub is_indexed: bool,
    /// The columns that a generated one is made from.
    pub computed_from: Vec<i16>,
}

/// Types that are masked alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Family {
    Text,
    Citext,
    Integer,
    Numeric,
    Uuid,
    Enum,
    Network,
    Bytea,
    Date,
    Timestamp,
    Timestamptz,
    Bool,
    Document,
    #[default]
    Other,
}

/// An administrator must not run what a database's users have put on the search path.
pub(crate) async fn begin(client: &mut Client) -> Result<Transaction<'_>, tokio_postgres::Error> {
    let transaction = client.transaction().await?;
    let settings = "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off;
        SET LOCAL standard_conforming_strings = on; SET LOCAL lock_timeout = '10s'";
    transaction.batch_execute(settings).await.map(|()| transaction)
}

/// `sql` gives one column of JSON text.
pub(crate) async fn ask<T: DeserializeOwned>(
    transaction: &Transaction<'_>,
    sql: &str,
    parameters: &[&(dyn ToSql + Sync)],
) -> Result<Vec<T>, ProvisionError> {
    let rows = transaction.query(sql, parameters).await?;
    rows.iter().map(|row| Ok(serde_json::from_str(row.try_get(0)?)?)).collect()
}

impl Catalog {
    pub async fn read(transaction: &Transaction<'_>) -> Result<Self, ProvisionError> {
        let mut relations: Vec<Relation> =
            ask(transaction, include_str!("relations.sql"), &[]).await?;
        let types: Vec<(Oid, Family, Option<String>)> =
            ask(transaction, include_str!("types.sql"), &[]).await?;
        let types: HashMap<_, _> =
            types.into_iter().map(|(oid, family, schema)| (oid, (family, schema))).collect();
        let mut children = HashMap::<_, Vec<_>>::new();
        for relation in &mut relations {
            relation
                .parents
                .iter()
                .for_each(|parent| children.entry(*parent).or_default().push(relation.oid));
            for column in &mut relation.columns {
                (column.family, column.extension_schema) =
                    types.get(&column.r#type).cloned().unwrap_or_default();
            }
        }
        Ok(Self {
            by_oid: relations.iter().map(|it| it.oid).zip(0..).collect(),
            by_name: relations
                .iter()
                .map(|it| (it.schema.clone(), it.name.clone()))
                .zip(0..)
                .collect(),
            children,
            relations,
        })
    }

    pub fn get(&self, oid: Oid) -> Option<&Relation> {
        self.by_oid.get(&oid).map(|at| &self.relations[*at])
    }

    pub fn find(&self, schema: &str, name: &str) -> Option<&Relation> {
        self.by_name.get(&(schema.to_owned(), name.to_owned())).map(|at| &self.relations[*at])
    }

    /// `relation`, and all whose rows a read of it returns: children, and what a view reads.
    pub fn beneath<'a>(&'a self, relation: &'a Relation) -> Vec<&'a Relation> {
        self.closure(vec![relation], |it| {
            let children = self.children.get(&it.oid).into_iter().flatten().copied();
            children.chain(it.sources.iter().map(|(oid, _)| *oid)).collect()
        })
    }

    /// The same, with the tables that any of those is a part of.
    pub fn sharing_rows<'a>(&'a self, relation: &'a Relation) -> Vec<&'a Relation> {
        self.closure(self.beneath(relation), |it| it.parents.clone())
    }

    /// The other relations that a read of `relation` consults for its row-level security, and so on.
    pub fn consulted<'a>(&'a self, relation: &'a Relation) -> Vec<&'a Relation> {
        self.closure(vec![relation], |it| {
            it.policies.iter().flat_map(|policy| policy.reads.clone()).collect()
        })
        .split_off(1)
    }

    /// `relation` and its ancestors.
    pub fn above<'a>(&'a self, relation: &'a Relation) -> Vec<&'a Relation> {
        self.closure(vec![relation], |it| it.parents.clone())
    }

    fn closure<'a>(
        &'a self,
        mut found: Vec<&'a Relation>,
        next: impl Fn(&Relation) -> Vec<Oid>,
    ) -> Vec<&'a Relation> {
        let mut seen: BTreeSet<_> = found.iter().map(|it| it.oid).collect();
        let mut at = 0;
        while let Some(relation) = found.get(at) {
            let new: Vec<_> = next(relation).into_iter().filter(|oid| seen.insert(*oid)).collect();
            found.extend(new.into_iter().filter_map(|oid| self.get(oid)));
            at += 1;
        }
        found
    }
}

impl Relation {
    pub fn column(&self, number: i16) -> Option<&Column> {
        self.columns.iter().find(|column| column.number == number)
    }

    pub fn quoted(&self) -> String {
        qualified(&self.schema, &self.name)
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, 'r' | 'p')
    }

    /// A child with no column of its own is a part of its parent, and an extension keeps its own relations.
    pub fn is_listable(&self) -> bool {
        !self.in_extension
            && !self.is_ours()
            && (self.parents.is_empty() || self.columns.iter().any(|it| !it.is_inherited))
    }

    /// Whether `provision` has made it.
    pub fn is_ours(&self) -> bool {
        self.comment
            .as_deref()
            .and_then(|it| it.lines().last())
            .is_some_and(|line| line.starts_with(MARK))
    }
}

/// Starts the last line of the comment on each object that `provision` makes.
pub(crate) const MARK: &str = "pgleash provision:";

impl std::fmt::Display for Relation {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&plainly_qualified(&self.schema, &self.name))
    }
}
