//! The objects that a verdict on a write rests on. While their rows in the catalog stay as they were, it holds.

use std::collections::BTreeSet;

use crate::Context;
use crate::catalog::{Object, Oid, is_built_in, split_path};
use crate::walk::Reference;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Footprint {
    pub relations: BTreeSet<Oid>,
    pub types: BTreeSet<Oid>,
    /// A new relation, function, type or schema with one of these names could take another's place.
    pub relation_names: BTreeSet<String>,
    pub function_names: BTreeSet<String>,
    pub type_names: BTreeSet<String>,
    pub schema_names: BTreeSet<String>,
}

impl Footprint {
    pub(super) fn new(context: &Context, references: impl Iterator<Item = Reference>) -> Self {
        let (catalog, path) = (context.catalog, context.search_path);
        let mut print = Self::default();
        print
            .schema_names
            .extend(split_path(path.setting()).into_iter().chain([path.role().to_owned()]));
        for reference in references {
            match reference {
                Reference::Relation { oid, with_children }
                    if let Some(found) = catalog.relations.get(oid) =>
                {
                    print.schema_names.insert(catalog.schema_of(found).to_owned());
                    print.relation_names.insert(found.name().to_owned());
                    let kin = catalog
                        .family(vec![found], |it| if with_children { &it.children } else { &[] });
                    print
                        .relations
                        .extend(catalog.family(kin, |it| &it.parents).iter().map(|it| it.oid));
                }
                Reference::Function { oid, .. } if let Some(found) = catalog.functions.get(oid) => {
                    print.function_names.insert(found.name().to_owned());
                }
                Reference::Type(oid) if let Some(found) = catalog.types.get(oid) => {
                    print.type_names.insert(found.name().to_owned());
                    let mut parts = foldhash::HashSet::default();
                    catalog.gather(oid, &mut parts);
                    for part in parts.into_iter().filter(|it| !is_built_in(*it)) {
                        print.types.insert(part);
                        print.relations.extend(
                            catalog.types.get(part).map(|it| it.relation).filter(|it| *it != 0),
                        );
                    }
                }
                _ => {}
            }
        }
        print
    }
}
