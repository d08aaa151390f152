//! The search path, and finding names on it as Postgres does.

use std::fmt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use pgleash_policy::MAX_IDENTIFIER_BYTES;

use super::{Catalog, Object, Objects, Oid};

const PG_CATALOG: Oid = 11;

/// A role and its `search_path` setting. It stays valid when the catalog changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SearchPath(Arc<(Box<str>, Box<str>)>);

impl SearchPath {
    pub(crate) fn role(&self) -> &str {
        &self.0.0
    }

    pub(crate) fn setting(&self) -> &str {
        &self.0.1
    }
}

/// A search path as it comes out on one snapshot.
pub(crate) struct Path<'a> {
    catalog: &'a Catalog,
    usable: &'a HashSet<Oid>,
    ranks: HashMap<Oid, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct QualifiedName<'a> {
    pub schema: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> QualifiedName<'a> {
    pub fn bare(name: &'a str) -> Self {
        Self { schema: None, name }
    }
}

impl fmt::Display for QualifiedName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(self.name)
    }
}

impl Catalog {
    pub fn search_path(&self, role: &str, setting: &str) -> SearchPath {
        SearchPath(Arc::new((role.into(), setting.into())))
    }

    /// `None` if the snapshot was not loaded for this role.
    pub(crate) fn path(&self, role: &str, setting: &str) -> Option<Path<'_>> {
        let usable = self.usage.get(role)?;
        let mut ranks = HashMap::default();
        for (name, rank) in split(setting).iter().zip(1..) {
            let name = if name == "$user" { role } else { name };
            if let Some(oid) = self.schema_oids.get(name).filter(|oid| usable.contains(oid)) {
                ranks.entry(*oid).or_insert(rank);
            }
        }
        ranks.entry(PG_CATALOG).or_insert(0);
        Some(Path { catalog: self, usable, ranks })
    }
}

impl<'a> Path<'a> {
    /// The objects that `name` can mean, each with its schema's place on the path.
    pub fn visible<T: Object>(
        &self,
        objects: &'a Objects<T>,
        name: QualifiedName,
    ) -> impl Iterator<Item = (usize, &'a T)> {
        let schema = name.schema.map(|schema| self.catalog.schema_oids.get(schema).copied());
        objects.named(name.name).filter_map(move |object| match schema {
            Some(schema) => (schema == Some(object.schema())).then_some((0, object)),
            None => self.ranks.get(&object.schema()).map(|rank| (*rank, object)),
        })
    }

    pub fn find<T: Object>(&self, objects: &'a Objects<T>, name: QualifiedName) -> Option<&'a T> {
        self.visible(objects, name).min_by_key(|(rank, _)| *rank).map(|(_, object)| object)
    }

    pub fn can_use(&self, object: &impl Object) -> bool {
        self.usable.contains(&object.schema())
    }

    pub fn place_of(&self, schema: &str) -> Option<usize> {
        self.ranks.get(self.catalog.schema_oids.get(schema)?).copied()
    }

    pub fn includes(&self, object: &impl Object) -> bool {
        self.ranks.contains_key(&object.schema())
    }
}

/// The names in a list setting, as Postgres's `SplitIdentifierString` reads them.
pub(crate) fn split(mut rest: &str) -> Vec<String> {
    let is_space = |c: char| c.is_ascii_whitespace() || c == '\x0b';
    let mut names = Vec::new();
    loop {
        rest = rest.trim_start_matches(is_space);
        let mut name = String::new();
        if rest.starts_with('"') {
            while let Some((piece, after)) = rest.strip_prefix('"').and_then(|r| r.split_once('"'))
            {
                name.push_str(piece);
                name.extend(after.starts_with('"').then_some('"'));
                rest = after;
            }
        } else {
            let end = rest.find(|c| c == ',' || is_space(c)).unwrap_or(rest.len());
            name = rest[..end].to_ascii_lowercase();
        }
        name.truncate(name.floor_char_boundary(MAX_IDENTIFIER_BYTES));
        names.push(name);
        match rest.split_once(',') {
            Some((_, after)) => rest = after,
            None => return names,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn splits_as_postgres_does() {
        assert_eq!(split(r#""$user", Public"#), ["$user", "public"]);
        assert_eq!(split(r#" "a,b" ,"C""d",e "#), ["a,b", "C\"d", "e"]);
        assert_eq!(split(r#""""#), [""]);
        assert_eq!(split(&"x".repeat(70)), ["x".repeat(63)]);
    }
}
