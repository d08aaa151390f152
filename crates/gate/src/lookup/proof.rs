//! The proof that a SELECT reaches each of its tables by a unique key. Whatever is not plainly so
//! gives `None`, and the statement runs as it was written.

use pg_query::protobuf::{AExprKind, BoolExprType, JoinExpr, JoinType, SelectStmt, Token};
use pg_query::{Node, NodeEnum};

use super::Lifted;
use crate::catalog::types::{
    BOOL, BPCHAR, BYTEA, DATE, INT2, INT4, INT8, NUMERIC, TEXT, TIMESTAMP, TIMESTAMPTZ, UUID,
    VARCHAR,
};
use crate::catalog::{Oid, QualifiedName, Relation};
use crate::nodes;
use crate::parser::Source;
use crate::tokens::Class;
use crate::walk::World;

/// Past this the planner no longer tries every join order.
const MAX_TABLES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
struct Column {
    table: usize,
    number: i16,
    ty: Oid,
}

enum Value {
    Column(Column),
    Constant(Option<Lifted>),
    Parameter,
}

/// `column = value`, where the column's index can look the value up.
struct Equality {
    column: Column,
    value: Value,
}

struct Proof<'a> {
    world: &'a World<'a>,
    source: &'a Source<'a>,
    param_types: &'a [Oid],
    tables: Vec<(&'a str, &'a Relation)>,
    admits_partitions: bool,
    /// Each with the one table that it filters, if it belongs to a LEFT JOIN.
    conditions: Vec<(&'a Node, Option<usize>)>,
    equalities: Vec<Equality>,
}

/// The constants that can be lifted, if the query is a lookup.
pub(super) fn liftable(
    select: &SelectStmt,
    source: &Source,
    world: &World,
    param_types: &[Oid],
    admits_partitions: bool,
) -> Option<Vec<Lifted>> {
    let is_plain = select.with_clause.is_none()
        && select.group_clause.is_empty()
        && select.having_clause.is_none();
    let filter = select.where_clause.as_deref().filter(|_| is_plain)?;
    let mut proof = Proof {
        world,
        source,
        param_types,
        tables: Vec::new(),
        admits_partitions,
        conditions: vec![(filter, None)],
        equalities: Vec::new(),
    };
    select.from_clause.iter().try_for_each(|item| proof.add_tables(item))?;
    while let Some((condition, only)) = proof.conditions.pop() {
        proof.add_condition(condition, only);
    }
    let keyed = proof.key_columns()?;

    // A value for another index could make that index the better one, so the planner must see it.
    let is_free = |column: &Column| {
        let mut indexes = proof.tables[column.table].1.indexes.iter();
        keyed.contains(column) || !indexes.any(|index| index.columns.contains(&column.number))
    };
    let free = || proof.equalities.iter().filter(|equality| is_free(&equality.column));
    let limits = [&select.limit_count, &select.limit_offset].into_iter();
    let placed = free().filter(|equality| matches!(equality.value, Value::Parameter)).count()
        + limits.filter_map(|limit| limit.as_deref()).filter(|limit| is_parameter(limit)).count();
    let mut numbers: Vec<_> = source.tokens.parameters().collect();
    let uses = numbers.len();
    numbers.sort_unstable();
    numbers.dedup();
    let lifted = free().filter_map(|equality| match equality.value {
        Value::Constant(lifted) => lifted,
        _ => None,
    });
    (placed == uses && numbers.len() == uses).then(|| lifted.collect())
}

impl<'a> Proof<'a> {
    fn add_tables(&mut self, item: &'a Node) -> Option<()> {
        match item.node.as_ref()? {
            NodeEnum::RangeVar(table) if self.tables.len() < MAX_TABLES => {
                let relation = self.world.relation(table).ok()?;
                // A key is unique within one table, not across its children. A view has keys only
                // if it is a projection.
                let is_single = matches!(relation.kind, 'r' | 'm' | 'v')
                    && (relation.children.is_empty() || !table.inh)
                    || relation.kind == 'p' && self.admits_partitions;
                let alias = table.alias.as_ref();
                self.tables
                    .push((alias.map_or(&table.relname, |alias| &alias.aliasname), relation));
                (is_single && alias.is_none_or(|alias| alias.colnames.is_empty())).then_some(())
            }
            NodeEnum::JoinExpr(join)
                if !join.is_natural && join.alias.is_none() && join.join_using_alias.is_none() =>
            {
                self.add_join(join)
            }
            _ => None,
        }
    }

    fn add_join(&mut self, join: &'a JoinExpr) -> Option<()> {
        let start = self.tables.len();
        self.add_tables(join.larg.as_deref()?)?;
        let right = self.tables.len();
        self.add_tables(join.rarg.as_deref()?)?;
        let only = match join.jointype() {
            JoinType::JoinInner => None,
            JoinType::JoinLeft if self.tables.len() == right + 1 => Some(right),
            _ => return None,
        };
        self.conditions.extend(join.quals.as_deref().map(|condition| (condition, only)));
        for name in &join.using_clause {
            let name = nodes::word(name)?;
            let left = self.column_among(|table| (start..right).contains(&table), name)?;
            self.equate(left, self.column_among(|table| table >= right, name)?, only);
        }
        Some(())
    }

    fn add_condition(&mut self, condition: &'a Node, only: Option<usize>) -> Option<()> {
        match condition.node.as_ref()? {
            NodeEnum::BoolExpr(all) if all.boolop() == BoolExprType::AndExpr => {
                self.conditions.extend(all.args.iter().map(|condition| (condition, only)));
            }
            NodeEnum::AExpr(test) if test.kind() == AExprKind::AexprOp => {
                (nodes::qualified(&test.name).ok()? == QualifiedName::bare("=")).then_some(())?;
                let (left, right) = (test.lexpr.as_deref()?, test.rexpr.as_deref()?);
                match (self.column(left), self.column(right)) {
                    (Some(left), Some(right)) => self.equate(left, right, only),
                    (Some(column), None) => self.push(column, self.value(right, column.ty)?, only),
                    (None, Some(column)) => self.push(column, self.value(left, column.ty)?, only),
                    (None, None) => {}
                }
            }
            _ => {}
        }
        Some(())
    }

    fn equate(&mut self, left: Column, right: Column, only: Option<usize>) {
        for (column, other) in [(left, right), (right, left)] {
            if self.finds(column.ty, other.ty) {
                self.push(column, Value::Column(other), only);
            }
        }
    }

    fn push(&mut self, column: Column, value: Value, only: Option<usize>) {
        if only.is_none_or(|table| table == column.table) {
            self.equalities.push(Equality { column, value });
        }
    }

    fn column(&self, node: &Node) -> Option<Column> {
        let Some(NodeEnum::ColumnRef(column)) = &node.node else { return None };
        match column.fields.as_slice() {
            [name] => self.column_among(|_| true, nodes::word(name)?),
            [table, name] => self.column_among(
                |at| Some(self.tables[at].0) == nodes::word(table),
                nodes::word(name)?,
            ),
            [schema, table, name] => {
                let is_meant = |at: usize| {
                    let (own, relation) = self.tables[at];
                    Some(own) == nodes::word(table)
                        && Some(self.world.catalog.schema_of(relation)) == nodes::word(schema)
                };
                self.column_among(is_meant, nodes::word(name)?)
            }
            _ => None,
        }
    }

    fn column_among(&self, is_meant: impl Fn(usize) -> bool, name: &str) -> Option<Column> {
        let mut found =
            (0..self.tables.len()).filter(|table| is_meant(*table)).filter_map(|table| {
                let relation = self.tables[table].1;
                let index = relation.column_names.iter().position(|own| **own == *name)?;
                Some(Column {
                    table,
                    number: index as i16 + 1,
                    ty: *relation.column_types.get(index)?,
                })
            });
        found.next().filter(|_| found.next().is_none())
    }

    fn value(&self, node: &Node, column: Oid) -> Option<Value> {
        let (node, cast) = match node.node.as_ref()? {
            // `date '2026-01-01'` has no location, and no form with a parameter.
            NodeEnum::TypeCast(cast) if cast.location >= 0 => {
                let name = cast
                    .type_name
                    .as_ref()
                    .filter(|name| name.typmods.is_empty() && name.array_bounds.is_empty())?;
                let target = self
                    .world
                    .path
                    .find(&self.world.catalog.types, nodes::qualified(&name.names).ok()?)?;
                (cast.arg.as_deref()?, Some(target.oid))
            }
            _ => (node, None),
        };
        let (value, ty) = match node.node.as_ref()? {
            NodeEnum::ParamRef(parameter) => {
                let declared = self.param_types.get(usize::try_from(parameter.number - 1).ok()?);
                (Value::Parameter, declared.copied().filter(|oid| *oid != 0))
            }
            NodeEnum::AConst(constant) => {
                let (lifted, ty) = self.constant(self.source.token_at(constant.location)?)?;
                (Value::Constant(lifted), ty)
            }
            _ => return None,
        };
        self.finds(column, cast.or(ty).unwrap_or(column)).then_some(value)
    }

    /// The constant that starts at this token, if it can be lifted, and its type, if it has one.
    fn constant(&self, first: usize) -> Option<(Option<Lifted>, Option<Oid>)> {
        let tokens = self.source.tokens;
        if tokens.is(first, Token::TrueP) || tokens.is(first, Token::FalseP) {
            return Some((None, Some(BOOL)));
        }
        let is_negative = tokens.is(first, Token::Ascii45);
        let token = first + usize::from(is_negative);
        let class = tokens.class(token)?;
        let lifted = Some(Lifted { token, is_negative, class });
        let lifted =
            lifted.filter(|_| !is_negative || tokens.span(first).end == tokens.span(token).start);
        match class {
            Class::Int4 => Some((lifted, Some(INT4))),
            Class::Int8 => Some((lifted, Some(INT8))),
            Class::Numeric => Some((lifted, Some(NUMERIC))),
            Class::PlainString => Some((lifted, None)),
            Class::OtherString | Class::TimelyString => None,
        }
    }

    /// Whether `=` between these types is the equality of an index on the column.
    fn finds(&self, column: Oid, value: Oid) -> bool {
        let catalog = self.world.catalog;
        match (catalog.base(column), catalog.base(value)) {
            (INT2 | INT4 | INT8 | NUMERIC, INT2 | INT4 | INT8)
            | (TEXT | VARCHAR, TEXT | VARCHAR) => true,
            (column, value) if column != value => false,
            (BOOL | BPCHAR | BYTEA | DATE | NUMERIC | TIMESTAMP | TIMESTAMPTZ | UUID, _) => true,
            (other, _) => catalog.kind(other) == Some('e'),
        }
    }

    /// The columns of one fully given key for each table, if every table has one.
    fn key_columns(&self) -> Option<Vec<Column>> {
        let mut reached = vec![false; self.tables.len()];
        let mut keyed = Vec::new();
        while reached.contains(&false) {
            let given = |table: usize, number: i16| {
                let mut equalities = self
                    .equalities
                    .iter()
                    .filter(|e| (e.column.table, e.column.number) == (table, number));
                equalities
                    .find(|e| !matches!(e.value, Value::Column(other) if !reached[other.table]))
                    .map(|e| e.column)
            };
            let (table, columns) =
                (0..reached.len()).filter(|table| !reached[*table]).find_map(|table| {
                    let mut keys = self.tables[table].1.indexes.iter().filter(|index| index.is_key);
                    keys.find_map(|key| {
                        key.columns
                            .iter()
                            .map(|number| given(table, *number))
                            .collect::<Option<Vec<_>>>()
                    })
                    .map(|columns| (table, columns))
                })?;
            reached[table] = true;
            keyed.extend(columns);
        }
        Some(keyed).filter(|keyed| !keyed.is_empty())
    }
}

fn is_parameter(node: &Node) -> bool {
    match &node.node {
        Some(NodeEnum::TypeCast(cast)) => cast.arg.as_deref().is_some_and(is_parameter),
        other => matches!(other, Some(NodeEnum::ParamRef(_))),
    }
}
