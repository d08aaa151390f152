//! Which relations a policy lets an agent read.

use foldhash::HashSet;
use pgleash_policy::{Name, Policy};

use crate::catalog::{Catalog, Effect, Object, Objects, Oid, Relation, is_built_in};
use crate::refusal::{Refusal, Result};

impl Catalog {
    /// A denied or restricted relation whose rows a read of this one would return: itself, a table
    /// that it is a partition or child of, or one of its own children.
    pub(crate) fn denied_in<'a>(
        &'a self,
        policy: &Policy,
        relation: &'a Relation,
        with_children: bool,
    ) -> Option<&'a Relation> {
        if policy.deny_tables.is_empty() && !self.has_restricted() {
            return None;
        }
        let scanned =
            self.family(vec![relation], |r| if with_children { &r.children } else { &[] });
        self.family(scanned, |r| &r.parents)
            .into_iter()
            .find(|r| self.is_restricted(r) || self.is_among(*r, &policy.deny_tables))
    }

    pub(crate) fn family<'a>(
        &'a self,
        mut members: Vec<&'a Relation>,
        kin: impl Fn(&'a Relation) -> &'a [Oid],
    ) -> Vec<&'a Relation> {
        let mut seen = HashSet::default();
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            let new = kin(member).iter().filter(|oid| seen.insert(**oid));
            members.extend(new.filter_map(|oid| self.relations.get(*oid)));
            next += 1;
        }
        members
    }

    pub(crate) fn check_denied(
        &self,
        policy: &Policy,
        relation: &Relation,
        with_children: bool,
    ) -> Result<()> {
        let name = || self.name_of(relation);
        let message = match self.denied_in(policy, relation, with_children) {
            None if !is_built_in(relation.oid) || relation.effect == Effect::Harmless => {
                return Ok(());
            }
            None if self.is_among(relation, &policy.allow_views) => return Ok(()),
            None => {
                return Err(Refusal::forbidden("catalog", format_args!("{} {}", name(), relation.effect.reason()))
                    .hint("The other catalogs are readable, such as pg_class, pg_attribute and pg_stat_user_tables."));
            }
            Some(denied) if self.is_restricted(denied) => {
                return Err(self.restricted(relation, denied));
            }
            Some(denied) if denied.oid == relation.oid => {
                format!("{} is denied by policy \"{}\"", name(), policy.name)
            }
            Some(denied) => {
                format!(
                    "{} shares rows with {}, which policy \"{}\" denies",
                    name(),
                    self.name_of(denied),
                    policy.name
                )
            }
        };
        Err(Refusal::forbidden("deny_tables", message)
            .hint("Answer from other tables, or ask the operator for access."))
    }

    /// Whether a hint may name it: neither it nor a relation under it is denied.
    pub(crate) fn looks_readable(&self, policy: &Policy, relation: &Relation) -> bool {
        let is_open = |view: &Relation| !self.is_among(view, &policy.allow_views);
        let sources = |view: &Relation| {
            self.views
                .get(&view.oid)
                .filter(|_| is_open(view))
                .map_or(&[][..], |tree| &tree.relations)
        };
        self.family(vec![relation], sources)
            .iter()
            .all(|r| self.check_denied(policy, r, true).is_ok())
    }

    pub(crate) fn is_in_schemas(&self, policy: &Policy, relation: &Relation) -> bool {
        let schema = self.schema_of(relation);
        is_built_in(relation.oid)
            || policy.schemas.as_ref().is_none_or(|all| all.iter().any(|own| own == schema))
    }

    pub(crate) fn check_schema(&self, policy: &Policy, relation: &Relation) -> Result<()> {
        if self.is_in_schemas(policy, relation) {
            return Ok(());
        }
        let message = format!(
            "{} is outside the schemas of policy \"{}\"",
            self.name_of(relation),
            policy.name
        );
        let schemas = policy.schemas.as_deref().unwrap_or_default().join(", ");
        Err(Refusal::forbidden("schemas", message)
            .hint(format!("The readable schemas are: {schemas}.")))
    }
}

/// The names in a policy that match nothing in this database, each with its key.
pub fn unmatched_names(policy: &Policy, catalog: &Catalog) -> Vec<(&'static str, String)> {
    fn missing<T: Object>(catalog: &Catalog, objects: &Objects<T>, names: &[Name]) -> Vec<String> {
        let exists = |name: &Name| {
            objects
                .named(&name.name)
                .any(|found| name.matches(catalog.schema_of(found), found.name()))
        };
        names.iter().filter(|name| !exists(name)).map(Name::to_string).collect()
    }
    let schemas = policy.schemas.iter().flatten().filter(|schema| !catalog.has_schema(schema));
    let writes = policy.writes.as_ref();
    let written: Vec<_> =
        writes.iter().flat_map(|it| &it.tables).map(|it| it.name.clone()).collect();
    let lists = [
        ("schemas", schemas.cloned().collect()),
        ("deny_tables", missing(catalog, &catalog.relations, &policy.deny_tables)),
        ("allow_views", missing(catalog, &catalog.relations, &policy.allow_views)),
        ("allow_functions", missing(catalog, &catalog.functions, &policy.allow_functions)),
        ("writes.tables", missing(catalog, &catalog.relations, &written)),
        (
            "writes.allow_functions",
            missing(catalog, &catalog.functions, writes.map_or(&[], |it| &it.allow_functions)),
        ),
    ];
    lists
        .into_iter()
        .flat_map(|(key, names)| names.into_iter().map(move |name| (key, name)))
        .collect()
}
