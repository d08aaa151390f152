//! An immutable snapshot of one database's catalog, indexed for resolving names.

mod effect;
mod path;
mod projection;
mod snapshot;
mod tree;
pub(crate) mod types;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};
use pgleash_policy::{Name, Names};
use smallvec::SmallVec;

use crate::listing::Listing;

pub(crate) use effect::Effect;
use effect::List;
pub use path::SearchPath;
pub(crate) use path::{Path, QualifiedName, split as split_path};
pub use projection::Origin;
use snapshot::Projection;
pub use snapshot::Snapshot;
pub(crate) use snapshot::{Cast, Coercion, Function, Operator, Relation, Type};
pub(crate) use tree::Tree;

pub(crate) type Oid = u32;

/// Whether `initdb` made the object. The schema proves nothing: anyone's can be in `pg_catalog`.
pub fn is_built_in(oid: Oid) -> bool {
    oid < 16384
}

pub(crate) trait Object {
    fn oid(&self) -> Oid;
    fn schema(&self) -> Oid;
    fn name(&self) -> &str;
}

macro_rules! objects {
    ($($object:ty),*) => {$(
        impl Object for $object {
            fn oid(&self) -> Oid { self.oid }
            fn schema(&self) -> Oid { self.schema }
            fn name(&self) -> &str { &self.name }
        }
    )*};
}
objects!(Relation, Type, Function, Operator);

/// Objects of one kind, by number and by name.
pub(crate) struct Objects<T> {
    all: Vec<T>,
    by_oid: HashMap<Oid, u32>,
    by_name: HashMap<Box<str>, SmallVec<u32, 4>>,
}

impl<T: Object> Objects<T> {
    fn new(all: Vec<T>) -> Self {
        let mut by_name = HashMap::<_, SmallVec<_, _>>::default();
        for (object, index) in all.iter().zip(0..) {
            by_name.entry(object.name().into()).or_default().push(index);
        }
        Self { by_oid: all.iter().map(T::oid).zip(0..).collect(), by_name, all }
    }

    pub fn get(&self, oid: Oid) -> Option<&T> {
        self.by_oid.get(&oid).map(|index| &self.all[*index as usize])
    }

    fn get_mut(&mut self, oid: Oid) -> Option<&mut T> {
        self.by_oid.get(&oid).map(|index| &mut self.all[*index as usize])
    }

    /// In every schema.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.by_name.get(name).into_iter().flatten().map(|index| &self.all[*index as usize])
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.all.iter()
    }
}

pub struct Catalog {
    version: u64,
    server_version: u32,
    schema_oids: HashMap<String, Oid>,
    schema_names: HashMap<Oid, String>,
    usage: HashMap<String, HashSet<Oid>>,
    implicit_casts: HashSet<(Oid, Oid)>,
    pub(crate) implicit_targets: HashSet<Oid>,
    pub(crate) settings: HashMap<String, [String; 2]>,
    pub(crate) relations: Objects<Relation>,
    pub(crate) types: Objects<Type>,
    pub(crate) functions: Objects<Function>,
    pub(crate) operators: Objects<Operator>,
    pub(crate) views: HashMap<Oid, Tree>,
    pub(crate) unbound_views: HashMap<Oid, Oid>,
    projections: HashMap<Oid, Projection>,
    pub(crate) row_policies: HashMap<Oid, Tree>,
    pub(crate) domain_checks: HashMap<Oid, Tree>,
    /// The casts that call a function of a user's choosing.
    pub(crate) user_casts: Vec<Cast>,
    pub(crate) listing: Option<Listing>,
}

impl Catalog {
    pub fn new(mut snapshot: Snapshot) -> Self {
        static NEXT_VERSION: AtomicU64 = AtomicU64::new(1);
        classify_functions(&mut snapshot.functions);
        classify_catalogs(&mut snapshot.relations, snapshot.subscriptions_show_secrets);
        let mut relations = Objects::new(snapshot.relations);
        for (child, parent) in snapshot.inheritance {
            relations.get_mut(child).into_iter().for_each(|child| child.parents.push(parent));
            relations.get_mut(parent).into_iter().for_each(|parent| parent.children.push(child));
        }
        for index in snapshot.indexes {
            if let Some(relation) = relations.get_mut(index.relation) {
                relation.indexes.push(index);
            }
        }
        snapshot.projections.iter().for_each(|it| it.lend_indexes(&mut relations));
        let implicit = snapshot.casts.iter().filter(|cast| cast.context == Coercion::Implicit);
        let usage = snapshot.usage.into_iter();
        Self {
            version: NEXT_VERSION.fetch_add(1, Ordering::Relaxed),
            server_version: snapshot.server_version,
            schema_oids: snapshot.schemas.iter().map(|(oid, name)| (name.clone(), *oid)).collect(),
            schema_names: snapshot.schemas.into_iter().collect(),
            usage: usage.map(|(role, schemas)| (role, schemas.into_iter().collect())).collect(),
            implicit_targets: implicit.clone().map(|cast| cast.target).collect(),
            implicit_casts: implicit.map(|cast| (cast.source, cast.target)).collect(),
            settings: snapshot.settings,
            listing: None,
            relations,
            types: Objects::new(snapshot.types),
            functions: Objects::new(snapshot.functions),
            operators: Objects::new(snapshot.operators),
            views: snapshot.views.into_iter().collect(),
            unbound_views: snapshot.unbound_views.into_iter().collect(),
            projections: snapshot.projections.into_iter().map(|it| (it.view, it)).collect(),
            row_policies: snapshot.row_policies.into_iter().collect(),
            domain_checks: snapshot.domain_checks.into_iter().collect(),
            user_casts: snapshot.casts.into_iter().filter(|cast| cast.function != 0).collect(),
        }
    }

    /// Differs between any two snapshots in one process.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// As `server_version_num` has it.
    pub fn server_version(&self) -> u32 {
        self.server_version
    }

    /// The server's built-in functions and catalogs that the gate has no entry for, and so refuses.
    pub fn unlisted(&self) -> Vec<Name> {
        let functions = self.functions.iter().filter(|f| f.effect == Some(Effect::Unlisted));
        let relations =
            self.relations.iter().filter(|r| is_built_in(r.oid) && r.effect == Effect::Unlisted);
        functions.map(|f| self.name_of(f)).chain(relations.map(|r| self.name_of(r))).collect()
    }

    /// The views of `pgleash provision` that show this table.
    pub(crate) fn projections_of(&self, table: Oid) -> impl Iterator<Item = &Relation> {
        let views = self.projections.values().filter(move |it| it.table == table && it.is_intact);
        views.filter_map(|it| self.relations.get(it.view))
    }

    pub(crate) fn has_schema(&self, name: &str) -> bool {
        self.schema_oids.contains_key(name)
    }

    pub(crate) fn schema_of(&self, object: &impl Object) -> &str {
        self.schema_names.get(&object.schema()).map_or("", String::as_str)
    }

    pub(crate) fn name_of(&self, object: &impl Object) -> Name {
        Name { schema: Some(self.schema_of(object).to_owned()), name: object.name().to_owned() }
    }

    pub(crate) fn is_among(&self, object: &impl Object, names: &Names) -> bool {
        names.named(object.name()).any(|name| name.matches(self.schema_of(object), object.name()))
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("version", &self.version).finish_non_exhaustive()
    }
}

fn classify_functions(functions: &mut [Function]) {
    let (built_in, extensions) = (List::functions(), List::extensions());
    for function in functions {
        let name = &*function.name;
        function.effect = if is_built_in(function.oid) {
            let by_arity = built_in.get(&format!("{name}/{}", function.arguments.len()));
            let internal =
                function.arguments.contains(&types::INTERNAL).then_some(Effect::Harmless);
            Some(by_arity.or(built_in.get(name)).or(internal).unwrap_or_default())
        } else if function.in_extension && !function.is_definer {
            extensions.get(name).or((!function.is_volatile).then_some(Effect::Harmless))
        } else {
            is_range_constructor(function).then_some(Effect::Harmless)
        };
    }
}

/// `CREATE TYPE ... AS RANGE` makes these.
fn is_range_constructor(function: &Function) -> bool {
    let symbol = function.source.as_deref().unwrap_or_default();
    &*function.language == "internal"
        && symbol.trim_start_matches("multi").starts_with("range_constructor")
}

fn classify_catalogs(relations: &mut [Relation], subscriptions_show_secrets: bool) {
    let list = List::relations();
    for relation in relations.iter_mut().filter(|relation| is_built_in(relation.oid)) {
        // pg_dump and psql read this one, and Postgres hides its one secret column from most roles.
        relation.effect = if &*relation.name == "pg_subscription" && !subscriptions_show_secrets {
            Effect::Harmless
        } else {
            list.get(&relation.name).unwrap_or_default()
        };
    }
}
