//! The rows of the system catalogs that verdicts depend on, as the loader delivers them.

use foldhash::HashMap;
use serde::Deserialize;

use super::{Effect, Oid, Tree};

/// What [`Catalog::new`](super::Catalog::new) is made from.
#[derive(Deserialize)]
pub struct Snapshot {
    pub(super) server_version: u32,
    pub(super) schemas: Vec<(Oid, String)>,
    /// For each role, the schemas on which it has USAGE.
    pub(super) usage: HashMap<String, Vec<Oid>>,
    /// Each setting's value, with its unit and without.
    pub(super) settings: HashMap<String, [String; 2]>,
    pub(super) subscriptions_show_secrets: bool,
    pub(super) relations: Vec<Relation>,
    /// Child and parent.
    pub(super) inheritance: Vec<(Oid, Oid)>,
    pub(super) indexes: Vec<Index>,
    pub(super) views: Vec<(Oid, Tree)>,
    /// A view, and a table with row-level security that does not bind the view's owner.
    pub(super) unbound_views: Vec<(Oid, Oid)>,
    #[serde(default)]
    pub(super) projections: Vec<Projection>,
    pub(super) row_policies: Vec<(Oid, Tree)>,
    pub(super) types: Vec<Type>,
    pub(super) domain_checks: Vec<(Oid, Tree)>,
    pub(super) functions: Vec<Function>,
    pub(super) operators: Vec<Operator>,
    pub(super) casts: Vec<Cast>,
}

#[derive(Deserialize)]
pub(crate) struct Relation {
    pub oid: Oid,
    pub schema: Oid,
    pub name: Box<str>,
    /// `pg_class.relkind`.
    pub kind: char,
    pub row_type: Oid,
    pub in_extension: bool,
    pub has_row_security: bool,
    /// By column number. A dropped column keeps its place, with type 0.
    pub column_names: Box<[Box<str>]>,
    pub column_types: Box<[Oid]>,
    #[serde(skip)]
    pub parents: Vec<Oid>,
    #[serde(skip)]
    pub children: Vec<Oid>,
    #[serde(skip)]
    pub indexes: Vec<Index>,
    /// Meaningful for system catalogs only.
    #[serde(skip)]
    pub effect: Effect,
}

impl Relation {
    pub fn columns(&self) -> impl Iterator<Item = (&str, Oid)> {
        let all = self.column_names.iter().zip(&self.column_types);
        all.filter(|(_, oid)| **oid != 0).map(|(name, oid)| (&**name, *oid))
    }

    /// `None` for 0, which in an index is an expression.
    pub fn column_name(&self, number: i16) -> Option<&str> {
        self.column_names.get(usize::try_from(number - 1).ok()?).map(|name| &**name)
    }

    pub fn is_view(&self) -> bool {
        matches!(self.kind, 'v' | 'm')
    }
}

/// A view with one row for each row of a table.
#[derive(Deserialize)]
pub(crate) struct Projection {
    pub view: Oid,
    pub table: Oid,
    /// The number in the view and in the table of each column that it shows as it is.
    pub columns: Box<[(i16, i16)]>,
    /// Else the rest is only a sign of what the view shows.
    pub is_intact: bool,
}

/// A partition key counts as one, since it narrows a read too.
#[derive(Deserialize)]
pub(crate) struct Index {
    pub relation: Oid,
    /// Column numbers, from 1; 0 is an expression.
    pub columns: Box<[i16]>,
    /// Ordinary equality on all the columns finds at most one row, at any moment.
    pub is_key: bool,
    /// It covers only some rows, or is not valid yet.
    pub is_partial: bool,
}

#[derive(Deserialize)]
pub(crate) struct Type {
    pub oid: Oid,
    pub schema: Oid,
    pub name: Box<str>,
    /// The SQL standard's name, where there is one.
    pub alias: Option<Box<str>>,
    /// `pg_type.typtype`.
    pub kind: char,
    pub category: char,
    pub preferred: bool,
    /// A domain's base, an array's element, a range's subtype or a multirange's range; else 0.
    pub inner: Oid,
    pub array: Oid,
    pub relation: Oid,
}

#[derive(Deserialize)]
pub(crate) struct Function {
    pub oid: Oid,
    pub schema: Oid,
    pub name: Box<str>,
    pub language: Box<str>,
    pub is_volatile: bool,
    pub is_definer: bool,
    pub in_extension: bool,
    pub arguments: Box<[Oid]>,
    /// Of the input arguments; empty if none has a name.
    pub argument_names: Box<[Box<str>]>,
    pub optional: usize,
    /// The element type of a variadic last argument; else 0.
    pub variadic: Oid,
    pub result: Oid,
    pub returns_set: bool,
    /// The types of OUT arguments and of an aggregate's state.
    pub other_types: Box<[Oid]>,
    /// `name=value` for each SET clause.
    pub settings: Box<[Box<str>]>,
    /// A body that was given as a string.
    pub source: Option<Box<str>>,
    /// A body that Postgres has parsed: BEGIN ATOMIC or RETURN.
    pub body: Option<Tree>,
    pub defaults: Option<Tree>,
    /// The functions that make up an aggregate.
    pub steps: Option<Box<[Oid]>>,
    /// Known for built-in functions, and for most of an extension's.
    #[serde(skip)]
    pub effect: Option<Effect>,
}

#[derive(Deserialize)]
pub(crate) struct Operator {
    pub oid: Oid,
    pub schema: Oid,
    pub name: Box<str>,
    pub arguments: Box<[Oid]>,
    pub result: Oid,
    /// Its own, and those of the commutator and negator that the planner may put in its place.
    pub functions: Box<[Oid]>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Cast {
    pub source: Oid,
    pub target: Oid,
    pub context: Coercion,
    /// 0 for a built-in cast, or one without a function.
    pub function: Oid,
}

/// Where a cast may apply; each context admits the casts of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(crate) enum Coercion {
    #[serde(rename = "i")]
    Implicit,
    #[serde(rename = "a")]
    Assignment,
    #[serde(rename = "e")]
    Explicit,
}
