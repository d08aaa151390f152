//! What a view, check or body refers to. Postgres stores these parsed, with every name resolved,
//! so the references are exact and reading them locks no table.

use serde::Deserialize;

use super::Oid;

#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub(crate) struct Tree {
    pub relations: Vec<Oid>,
    pub functions: Vec<Oid>,
    pub operators: Vec<Oid>,
    /// Types of which it makes values.
    pub types: Vec<Oid>,
    pub writes: bool,
}

/// From fields of a `pg_node_tree`, such as `:funcid 870` and `:coltypes (o 23 25`.
impl From<Vec<String>> for Tree {
    fn from(fields: Vec<String>) -> Self {
        let mut tree = Self::default();
        for (name, value) in fields.iter().filter_map(|field| field.split_once(' ')) {
            let list = match name {
                ":relid" => &mut tree.relations,
                ":funcid" | ":aggfnoid" | ":winfnoid" | ":tsmhandler" => &mut tree.functions,
                ":opno" | ":opnos" => &mut tree.operators,
                ":commandType" | ":hasForUpdate" => {
                    // Command 1 is SELECT.
                    tree.writes |= value != "1";
                    continue;
                }
                _ => &mut tree.types,
            };
            let oids = value.split(' ').filter_map(|word| word.parse::<Oid>().ok());
            list.extend(oids.filter(|oid| *oid != 0));
        }
        tree
    }
}
