//! A table as an agent sees it, and the SQL that reads its rows so.

use pgleash_policy::Name;
pub(super) use pgleash_policy::spelling::identifier as quoted;

use super::Scene;
use crate::catalog::{Oid, Relation};
use crate::refusal::Result;
use crate::relation::check_read;

pub struct Face {
    pub name: Name,
    /// Those that the agent may read, and its writing role can.
    pub columns: Vec<FaceColumn>,
    /// The places of the columns that name one row, if the agent sees such.
    pub key: Option<Vec<usize>>,
    /// The table that has the rows, and its children.
    pub tables: Vec<Oid>,
    /// No column of that table is kept from the agent.
    pub(super) is_whole: bool,
    pub(super) keys: Vec<Vec<usize>>,
    /// A view keeps some of its table's rows from the agent.
    pub(super) is_filtered: bool,
    pub(super) has_row_ids: bool,
}

pub struct FaceColumn {
    pub name: String,
    /// Under any domain.
    pub type_oid: Oid,
    pub(super) type_name: String,
    /// The table's own column that it shows as it is.
    pub(super) stored: Option<String>,
    /// The table's columns that this is generated from.
    pub(super) sources: Vec<String>,
    /// The type under any domain, whose checks must not run again, and its own `=`. Both are SQL.
    base_type: String,
    equals: String,
}

pub(super) fn qualified(name: &Name) -> String {
    format!("{}.{}", quoted(name.schema.as_deref().unwrap_or_default()), quoted(&name.name))
}

impl<'a> Scene<'a> {
    pub(super) fn face(&self, relation: &'a Relation) -> Result<Face> {
        let (catalog, parts) = (self.context.catalog, self.anatomy.parts(relation)?);
        let seen = relation.columns().zip(&parts.columns);
        let seen =
            seen.filter(|((name, _), it)| it.can_select && self.anatomy.can_read(relation, name));
        let mut columns: Vec<_> = seen
            .filter_map(|((name, oid), it)| {
                let base = catalog.types.get(catalog.base(oid))?;
                let has_own_operators = base.kind == 'b' && base.inner == 0;
                Some(FaceColumn {
                    name: name.to_owned(),
                    type_oid: base.oid,
                    type_name: it.type_name.clone(),
                    stored: Some(name.to_owned()),
                    sources: Vec::new(),
                    base_type: qualified(&catalog.name_of(base)),
                    equals: format!(
                        "OPERATOR({}.=)",
                        quoted(if has_own_operators {
                            catalog.schema_of(base)
                        } else {
                            "pg_catalog"
                        })
                    ),
                })
            })
            .collect();
        let (mut table, mut is_filtered) = (relation, false);
        for under in self.layers(relation)? {
            for column in &mut columns {
                column.stored = column
                    .stored
                    .as_deref()
                    .and_then(|it| under.columns.get(it))
                    .map(|it| it.to_string());
            }
            (table, is_filtered) = (under.relation, is_filtered || under.is_filtered);
        }
        let stored = self.anatomy.parts(table)?;
        for column in &mut columns {
            column.sources.extend(
                column
                    .stored
                    .iter()
                    .filter_map(|it| stored.column(it))
                    .flat_map(|it| it.sources.clone()),
            );
        }
        let tables =
            catalog.family(vec![table], |it| &it.children).iter().map(|it| it.oid).collect();
        let (name, has_row_ids) =
            (catalog.name_of(relation), relation.kind != 'v' && parts.can_select_all);
        let mut face = Face {
            name,
            columns,
            key: None,
            tables,
            is_filtered,
            has_row_ids,
            is_whole: false,
            keys: Vec::new(),
        };
        face.is_whole = table.columns().all(|(name, _)| face.place_of(name).is_some());
        // A key is unique among partitions, but not among other children.
        if table.kind == 'p' || table.children.is_empty() {
            face.keys = stored.keys.iter().filter_map(|key| face.places_of(key)).collect();
        }
        face.key = face.keys.first().cloned();
        Ok(face)
    }

    /// The way in which the agent reads a table that it has not named, if it has one.
    pub(super) fn face_of_table(&self, table: &'a Relation) -> Option<Face> {
        let catalog = self.context.catalog;
        let ways = catalog.projections_of(table.oid).chain([table]).filter(|it| {
            self.path.can_use(*it)
                && check_read(self.context, catalog.schema_of(*it), &it.name).is_ok()
        });
        ways.filter_map(|it| self.face(it).ok()).find(|face| face.key.is_some())
    }
}

impl FaceColumn {
    /// SQL that no operator of a user's can give another meaning.
    pub(super) fn equality(&self, left: &str, right: &str) -> String {
        format!("{left} {} {right}", self.equals)
    }
}

impl Face {
    pub(super) fn place_of(&self, stored: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.stored.as_deref() == Some(stored))
    }

    pub(super) fn places_of(&self, stored: &[String]) -> Option<Vec<usize>> {
        stored.iter().map(|it| self.place_of(it)).collect()
    }

    pub(super) fn column(&self, name: &str) -> Option<&FaceColumn> {
        self.columns.iter().find(|it| it.name == name)
    }

    /// One value with all that the agent sees of a row.
    pub(super) fn image(&self, alias: &str) -> String {
        let columns = self.columns.iter().map(|it| format!("{alias}.{}", quoted(&it.name)));
        format!("ROW({})", Vec::from_iter(columns).join(", "))
    }

    /// The rows whose `columns` have the values of an item of `list`, each after that item's number.
    /// `list` is SQL for JSON like `[{"n": 0, "c0": "7"}]`.
    /// Each comes with the column that its values are from.
    pub(super) fn matching(&self, columns: &[(usize, &FaceColumn)], list: &str) -> String {
        let fields = (0..columns.len()).map(|n| format!(", c{n} pg_catalog.text"));
        let equalities = columns.iter().enumerate().map(|(n, (at, source))| {
            source.equality(
                &format!("t.{}", quoted(&self.columns[*at].name)),
                &format!("k.c{n}::{}", source.base_type),
            )
        });
        format!(
            "SELECT k.n, {}::pg_catalog.text AS image FROM pg_catalog.json_to_recordset({list}::pg_catalog.json) \
             AS k (n pg_catalog.int4{}) JOIN {} AS t ON {}",
            self.image("t"),
            String::from_iter(fields),
            qualified(&self.name),
            Vec::from_iter(equalities).join(" AND "),
        )
    }

    /// The same by its key, with the list in `$1`.
    pub fn lookup(&self) -> Option<String> {
        Some(self.matching(
            &Vec::from_iter(self.key.as_ref()?.iter().map(|at| (*at, &self.columns[*at]))),
            "$1",
        ))
    }
}
