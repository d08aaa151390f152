//! A plan's shape, which an approval holds it to: how each table is read, and how they are joined.
//!
//! Estimates, sorts, workers and the number of partitions are left out. They change as data grows,
//! while the query goes on doing what was approved.

use std::collections::BTreeSet;

use super::{Node, Plan};
use crate::catalog::Catalog;

impl Plan {
    pub fn outline(&self, catalog: &Catalog) -> String {
        parts(&self.root, catalog).join(", ")
    }
}

fn parts(node: &Node, catalog: &Catalog) -> Vec<String> {
    let mut inner: Vec<_> = node.children.iter().flat_map(|child| parts(child, catalog)).collect();
    if node.is_join() {
        return vec![format!("{} ({})", node.kind, inner.join(", "))];
    }
    if node.kind.ends_with("Append") {
        return BTreeSet::from_iter(inner).into_iter().collect();
    }
    if let Some(table) = node.table(catalog) {
        let whole = catalog.family(vec![table], |it| &it.parents).pop().unwrap_or(table);
        // Which of the three the planner takes depends on the last vacuum and on the row count.
        let how = if node.kind.starts_with("Index") || node.kind.starts_with("Bitmap") {
            "Index Scan"
        } else {
            &node.kind
        };
        let mut indexes = BTreeSet::new();
        if table.parents.is_empty() {
            collect_indexes(node, &mut indexes);
        }
        let using: String = indexes.into_iter().map(|index| format!(" using {index}")).collect();
        inner.insert(0, format!("{how} on {}{using}", catalog.name_of(whole)));
    }
    inner
}

fn collect_indexes<'a>(node: &'a Node, indexes: &mut BTreeSet<&'a str>) {
    indexes.extend(Some(&*node.index).filter(|name| !name.is_empty()));
    node.inputs().for_each(|input| collect_indexes(input, indexes));
}
