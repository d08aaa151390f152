//! Hints for a name that was not found: the nearest ones that the agent may use.

use crate::catalog::types::{INTERNAL, Ty};
use crate::catalog::{Effect, Function, Object, QualifiedName, Relation};
use crate::walk::World;

const MAX_SUGGESTIONS: usize = 3;
/// Bounds the work in a database of many tables with like names.
const MAX_COMPARISONS: usize = 2000;
const MAX_CANDIDATES: usize = 20;

pub(crate) fn relations(world: &World, wanted: &str) -> String {
    let World { catalog, path, policy } = *world;
    let is_listed = |r: &&Relation| {
        r.kind != 'c'
            && path.can_use(*r)
            && catalog.is_in_schemas(policy, r)
            && catalog.is_offered(r)
    };
    let near =
        nearest(wanted, catalog.relations.iter().filter(is_listed), |relation| &relation.name);
    let readable = near.filter(|relation| catalog.looks_readable(policy, relation));
    did_you_mean(readable.map(|relation| catalog.name_of(relation).to_string())).unwrap_or_else(
        || {
            "List the tables with: SELECT table_schema, table_name FROM information_schema.tables"
                .to_owned()
        },
    )
}

pub(crate) fn functions(world: &World, wanted: QualifiedName) -> String {
    let World { catalog, path, policy } = *world;
    let is_usable = |function: &&Function| {
        let is_plain = function.effect == Some(Effect::Harmless)
            || catalog.is_among(*function, &policy.allow_functions);
        (is_plain || (function.effect.is_none() && &*function.language == "sql"))
            && path.can_use(*function)
            && !function.arguments.contains(&INTERNAL)
    };
    let forms =
        path.visible(&catalog.functions, wanted).map(|(_, function)| function).filter(is_usable);
    let signature = |function: &Function| {
        let types: Vec<_> =
            function.arguments.iter().map(|oid| catalog.type_name(Ty::Known(*oid))).collect();
        format!("{}({})", function.name, types.join(", "))
    };
    let forms: Vec<_> = forms.take(MAX_CANDIDATES).map(signature).collect();
    if !forms.is_empty() {
        return format!("Cast the arguments to fit one of: {}.", forms.join(", "));
    }
    let near =
        nearest(wanted.name, catalog.functions.iter().filter(is_usable), |function| &function.name);
    did_you_mean(near.map(|function| shortest(world, function)))
        .unwrap_or_else(|| "No function has this name. The database is PostgreSQL.".to_owned())
}

pub(crate) fn types(world: &World, wanted: &str) -> Option<String> {
    let usable = world.catalog.types.iter().filter(|found| {
        found.relation == 0 && !found.name.starts_with('_') && world.path.can_use(*found)
    });
    did_you_mean(nearest(wanted, usable, |found| &found.name).map(|found| shortest(world, found)))
}

pub(crate) fn columns<'a>(
    item: &str,
    wanted: &str,
    columns: impl Iterator<Item = &'a str>,
) -> Option<String> {
    did_you_mean(nearest(wanted, columns, |name| name).map(|name| format!("{item}.{name}")))
}

fn shortest(world: &World, object: &impl Object) -> String {
    let mut name = world.catalog.name_of(object);
    name.schema.take_if(|_| world.path.includes(object));
    name.to_string()
}

fn nearest<T>(
    wanted: &str,
    all: impl Iterator<Item = T>,
    name: impl Fn(&T) -> &str,
) -> impl Iterator<Item = T> {
    let wanted = wanted.to_lowercase();
    let limit = (wanted.len() / 3).clamp(1, 3);
    let wanted_letters = letters(&wanted);
    let mut near: Vec<_> = all
        .filter(|item| name(item).len().abs_diff(wanted.len()) <= limit)
        .filter(|item| (letters(name(item)) ^ wanted_letters).count_ones() as usize <= 2 * limit)
        .take(MAX_COMPARISONS)
        .map(|item| (strsim::osa_distance(&wanted, &name(&item).to_lowercase()), item))
        .filter(|(distance, _)| *distance <= limit)
        .collect();
    near.sort_by(|a, b| (a.0, name(&a.1)).cmp(&(b.0, name(&b.1))));
    near.into_iter().take(MAX_CANDIDATES).map(|(_, item)| item)
}

/// One edit changes at most two of these bits.
fn letters(name: &str) -> u64 {
    name.bytes().fold(0, |bits, byte| bits | 1 << (byte.to_ascii_lowercase() % 64))
}

fn did_you_mean(names: impl Iterator<Item = String>) -> Option<String> {
    let mut names: Vec<_> = names.collect();
    names.dedup();
    names.truncate(MAX_SUGGESTIONS);
    (!names.is_empty()).then(|| format!("Did you mean {}?", names.join(" or ")))
}
