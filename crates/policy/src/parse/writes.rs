//! `[policies.*.writes]`, and the `writer` of a database, policy or agent.

use std::collections::BTreeMap;

use super::node::{Node, Result};
use crate::{Names, Operation, WritableTable, Writer, Writes};

const KEYS: &[&str] = &[
    "tables",
    "max_rows",
    "approval",
    "second_reviewer_above",
    "expires",
    "lock_timeout",
    "allow_cascades",
    "allow_triggers",
    "allow_rules",
    "allow_functions",
    "assertions",
];
/// The state store forgets a proposal some time after this.
const MAX_LIFE_DAYS: u64 = 7;

pub(super) fn writes(node: &Node) -> Result<Writes> {
    let (table, default) = (node.table(KEYS)?, Writes::default());
    let names = |key| table.or(key, Vec::new(), |list| list.list(Node::name)).map(Names::from_iter);
    let approval = |node: &Node| node.choice(&[("required", true), ("none", false)]);
    Ok(Writes {
        tables: table.required("tables", tables)?,
        max_rows: table.or("max_rows", default.max_rows, Node::rows)?,
        needs_approval: table.or("approval", default.needs_approval, approval)?,
        second_reviewer_above: table.or(
            "second_reviewer_above",
            default.second_reviewer_above,
            Node::rows,
        )?,
        expires: table.or("expires", default.expires, |node| node.duration(MAX_LIFE_DAYS))?,
        lock_timeout: table.or("lock_timeout", default.lock_timeout, Node::timeout)?,
        allow_cascades: names("allow_cascades")?,
        allow_triggers: names("allow_triggers")?,
        allow_rules: names("allow_rules")?,
        allow_functions: names("allow_functions")?,
        assertions: table.or("assertions", BTreeMap::new(), assertions)?,
    })
}

fn tables(list: &Node) -> Result<Vec<WritableTable>> {
    let tables = list.list(writable_table)?;
    let mut seen = std::collections::HashSet::new();
    match tables.iter().find(|it| !seen.insert(&it.name)) {
        Some(twice) => Err(list.error(format!("{} is listed twice", twice.name))),
        None => Ok(tables),
    }
}

fn writable_table(node: &Node) -> Result<WritableTable> {
    if !node.value.is_table() {
        let operations = Operation::ALL.into();
        return Ok(WritableTable {
            name: node.name()?,
            columns: None,
            operations,
            new_by_nature: Vec::new(),
        });
    }
    let table = node.table(&["name", "columns", "operations", "new_by_nature"])?;
    let names = |list: &Node| list.list(|it| it.text().map(str::to_owned));
    let columns = table.optional("columns", names)?;
    // A DELETE takes every column with it.
    let usual =
        Operation::ALL.into_iter().filter(|it| columns.is_none() || *it != Operation::Delete);
    let operation = |node: &Node| node.choice(&Operation::ALL.map(|it| (it.name(), it)));
    Ok(WritableTable {
        name: table.required("name", Node::name)?,
        operations: table.or("operations", usual.collect(), |list| list.list(operation))?,
        new_by_nature: table.or("new_by_nature", Vec::new(), names)?,
        columns,
    })
}

fn assertions(node: &Node) -> Result<BTreeMap<String, String>> {
    let read = |(name, node): (&str, Node)| Ok((name.to_owned(), node.text()?.to_owned()));
    node.entries()?.into_iter().map(read).collect()
}

pub(super) fn writer(node: &Node) -> Result<Writer> {
    match node.value.get("user").or(node.value.get("password")) {
        Some(_) => node.login().map(Writer::Login),
        None => node.dsn().map(Writer::Dsn),
    }
}
