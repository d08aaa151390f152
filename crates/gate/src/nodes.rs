//! Reading small things out of parse tree nodes.

use pg_query::protobuf::a_const::Val;
use pg_query::protobuf::{AConst, RangeVar};
use pg_query::{Node, NodeEnum};

use crate::catalog::QualifiedName;
use crate::refusal::{Location, Refusal, Result};

/// A part of a name.
pub(crate) fn word(node: &Node) -> Option<&str> {
    match &node.node {
        Some(NodeEnum::String(string)) => Some(&string.sval),
        _ => None,
    }
}

pub(crate) fn constant(node: &Node) -> Option<&Val> {
    match &node.node {
        Some(NodeEnum::AConst(AConst { val, .. })) => val.as_ref(),
        _ => None,
    }
}

pub(crate) fn string_constant(node: &Node) -> Option<&str> {
    match constant(node)? {
        Val::Sval(string) => Some(&string.sval),
        _ => None,
    }
}

/// A database name in front is left to Postgres, which accepts only its own.
pub(crate) fn qualified(parts: &[Node]) -> Result<QualifiedName<'_>> {
    let mut parts = parts.iter().rev().map(word);
    let name = parts.next().flatten().ok_or_else(Refusal::unsupported)?;
    Ok(QualifiedName { schema: parts.next().flatten(), name })
}

pub(crate) fn relation_name(relation: &RangeVar) -> QualifiedName<'_> {
    let schema = Some(relation.schemaname.as_str()).filter(|schema| !schema.is_empty());
    QualifiedName { schema, name: &relation.relname }
}

pub(crate) fn inner(node: &Option<Box<Node>>) -> Option<&NodeEnum> {
    node.as_ref()?.node.as_ref()
}

/// Where an expression starts, for the kinds that say.
pub(crate) fn location(node: &Node) -> Location {
    match &node.node {
        Some(NodeEnum::AConst(node)) => node.location,
        Some(NodeEnum::AExpr(node)) => node.location,
        Some(NodeEnum::ColumnRef(node)) => node.location,
        Some(NodeEnum::FuncCall(node)) => node.location,
        Some(NodeEnum::ParamRef(node)) => node.location,
        Some(NodeEnum::TypeCast(node)) => node.location,
        _ => -1,
    }
}

/// `*`, `t.*` or `(row).*`, which stand for any number of values.
pub(crate) fn is_star(node: &Node) -> bool {
    let last = match &node.node {
        Some(NodeEnum::ColumnRef(column)) => column.fields.last(),
        Some(NodeEnum::AIndirection(path)) => path.indirection.last(),
        _ => None,
    };
    last.is_some_and(|last| matches!(last.node, Some(NodeEnum::AStar(_))))
}

/// The value of an option of COPY or EXPLAIN, if it has this name.
pub(crate) fn flag(option: &Node, name: &str) -> Option<bool> {
    let Some(NodeEnum::DefElem(option)) = &option.node else { return None };
    (option.defname == name).then(|| match inner(&option.arg) {
        Some(NodeEnum::Boolean(flag)) => flag.boolval,
        Some(NodeEnum::Integer(flag)) => flag.ival != 0,
        Some(NodeEnum::String(word)) => {
            !["false", "off"].iter().any(|no| word.sval.eq_ignore_ascii_case(no))
        }
        _ => true,
    })
}
