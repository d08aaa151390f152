//! INSERT, UPDATE and DELETE, at the top of a proposal.

use pg_query::protobuf::{
    DeleteStmt, IndexElem, InferClause, InsertStmt, MultiAssignRef, OnConflictAction,
    OnConflictClause, OverridingKind, RangeVar, ResTarget, ReturningClause, SelectStmt, UpdateStmt,
};
use pg_query::{Node, NodeEnum};
use pgleash_policy::Operation;

use super::expression::unsupported;
use super::scope::{Item, Level};
use super::{Mentions, Walk};
use crate::catalog::types::{BOOL, Ty};
use crate::catalog::{Coercion, Relation};
use crate::refusal::{Location, Refusal, Result};
use crate::{nodes, suggest};

pub(crate) struct Dml<'a> {
    pub operation: Operation,
    pub table: &'a RangeVar,
    pub relation: &'a Relation,
    pub inserted: Vec<Assignment<'a>>,
    /// By an UPDATE, or by an upsert's.
    pub updated: Vec<Assignment<'a>>,
    pub has_from: bool,
    pub has_returning: bool,
}

pub(crate) struct Assignment<'a> {
    pub column: &'a str,
    pub location: Location,
    /// Empty where they cannot be told.
    pub values: Vec<&'a Node>,
    /// In some row at least.
    pub may_take_default: bool,
    /// It sets an element or a field.
    pub is_partial: bool,
    ty: Ty,
}

impl<'a> Dml<'a> {
    pub fn alias(&self) -> &'a str {
        self.table.alias.as_ref().map_or(&self.table.relname, |it| &it.aliasname)
    }
}

impl<'a> Walk<'a> {
    /// `None` for any other kind of statement.
    pub fn write(&mut self, statement: &'a NodeEnum) -> Result<Option<Dml<'a>>> {
        self.found.mentions = Some(Mentions::default());
        let (operation, table, with, returning) = match statement {
            NodeEnum::InsertStmt(it) => {
                (Operation::Insert, &it.relation, &it.with_clause, &it.returning_clause)
            }
            NodeEnum::UpdateStmt(it) => {
                (Operation::Update, &it.relation, &it.with_clause, &it.returning_clause)
            }
            NodeEnum::DeleteStmt(it) => {
                (Operation::Delete, &it.relation, &it.with_clause, &it.returning_clause)
            }
            _ => return Ok(None),
        };
        let table = table.as_ref().ok_or_else(Refusal::unsupported)?;
        let (relation, has_returning) = (self.relation(table)?, returning.is_some());
        let (inserted, updated, has_from) = Default::default();
        let mut dml =
            Dml { operation, table, relation, inserted, updated, has_from, has_returning };
        with.iter().try_for_each(|with| self.with(with).map(drop))?;
        match statement {
            NodeEnum::InsertStmt(insert) => self.insert(insert, &mut dml)?,
            NodeEnum::UpdateStmt(update) => {
                let UpdateStmt {
                    relation: _,
                    target_list,
                    where_clause,
                    from_clause,
                    returning_clause: _,
                    with_clause: _,
                } = &**update;
                dml.has_from = !from_clause.is_empty();
                self.enter(&dml, from_clause)?;
                dml.updated = self.set_clause(relation, target_list)?;
                self.assigned(where_clause, Ty::Known(BOOL))?;
            }
            NodeEnum::DeleteStmt(delete) => {
                let DeleteStmt {
                    relation: _,
                    using_clause,
                    where_clause,
                    returning_clause: _,
                    with_clause: _,
                } = &**delete;
                self.enter(&dml, using_clause)?;
                self.assigned(where_clause, Ty::Known(BOOL))?;
            }
            _ => return unsupported(),
        }
        returning.iter().try_for_each(|returning| self.returning(returning, &dml))?;
        Ok(Some(dml))
    }

    /// Brings the target and the other items into scope. Those cannot see the target.
    fn enter(&mut self, dml: &Dml<'a>, others: &'a [Node]) -> Result<()> {
        self.scopes.levels.push(Level::default());
        others.iter().try_for_each(|item| self.source(item))?;
        self.add_target(dml.alias(), dml);
        self.mention_item(dml.alias(), dml.relation, dml.table.location);
        self.scopes.levels.last_mut().into_iter().for_each(|level| level.is_complete = true);
        Ok(())
    }

    fn add_target(&mut self, name: &'a str, dml: &Dml<'a>) {
        let row = Ty::Known(dml.relation.row_type);
        self.add(Item { name: Some(name), columns: self.columns_of(row), row, is_stored: true });
    }

    fn insert(&mut self, insert: &'a InsertStmt, dml: &mut Dml<'a>) -> Result<()> {
        let InsertStmt {
            relation: _,
            cols,
            select_stmt,
            on_conflict_clause,
            returning_clause: _,
            with_clause: _,
            r#override: _,
        } = insert;
        let (relation, place) = (dml.relation, dml.table.location);
        let select = match nodes::inner(select_stmt) {
            Some(NodeEnum::SelectStmt(select)) => Some(&**select),
            Some(_) => return unsupported(),
            None => None,
        };
        let mut columns: Vec<_> = match &cols[..] {
            [] => relation
                .columns()
                .map(|(name, _)| self.column(relation, name, place))
                .collect::<Result<_>>()?,
            listed => listed
                .iter()
                .map(|it| self.destination(relation, res_target(it)?))
                .collect::<Result<_>>()?,
        };
        let width = match select {
            None => Some(0),
            Some(select) if let Some(rows) = plain_rows(select) => {
                for (column, value) in rows.iter().flat_map(|row| row.iter().enumerate()) {
                    match columns.get_mut(column) {
                        Some(column) => self.assign(column, value)?,
                        None => drop(self.value(value)?),
                    }
                }
                rows.iter().map(|row| row.len()).max()
            }
            Some(select) => self.assign_query(select, &mut columns)?,
        };
        if cols.is_empty() {
            columns.truncate(width.unwrap_or(usize::MAX));
        }
        let may_be_left_out = cols.is_empty() && width.is_none();
        let ignores_values = insert.r#override() == OverridingKind::OverridingUserValue;
        columns.iter_mut().for_each(|it| it.may_take_default |= may_be_left_out || ignores_values);
        dml.inserted = columns;
        self.enter(dml, &[])?;
        on_conflict_clause.iter().try_for_each(|clause| self.on_conflict(clause, dml))
    }

    /// Returns how many columns it has, if that can be told.
    fn assign_query(
        &mut self,
        select: &'a SelectStmt,
        columns: &mut [Assignment<'a>],
    ) -> Result<Option<usize>> {
        let given = self.select(select)?;
        let values: Vec<_> = select
            .target_list
            .iter()
            .filter_map(|it| res_target(it).ok()?.val.as_deref())
            .collect();
        let is_aligned = !values.iter().any(|it| nodes::is_star(it));
        for (at, column) in columns.iter_mut().enumerate() {
            self.convert(given.at(at), column.ty, Coercion::Assignment, column.location);
            column.values.extend(values.get(at).filter(|_| is_aligned));
        }
        Ok((given.is_whole && given.is_ordered).then_some(given.list.len()))
    }

    fn on_conflict(&mut self, clause: &'a OnConflictClause, dml: &mut Dml<'a>) -> Result<()> {
        let OnConflictClause { action: _, infer, target_list, where_clause, location: _ } = clause;
        if let Some(InferClause { index_elems, where_clause, conname: _, location }) =
            infer.as_deref()
        {
            for element in index_elems {
                let Some(NodeEnum::IndexElem(element)) = &element.node else {
                    return unsupported();
                };
                let IndexElem {
                    name,
                    expr,
                    indexcolname: _,
                    collation: _,
                    opclass: _,
                    opclassopts,
                    ordering: _,
                    nulls_ordering: _,
                } = &**element;
                self.mention_column(name, *location);
                self.optional(expr)?;
                self.values(opclassopts)?;
            }
            self.assigned(where_clause, Ty::Known(BOOL))?;
        }
        if clause.action() == OnConflictAction::OnconflictUpdate {
            self.add_target("excluded", dml);
            // It has the defaults of the columns that were left out.
            self.mention_item("excluded", dml.relation, dml.table.location);
        }
        dml.updated = self.set_clause(dml.relation, target_list)?;
        self.assigned(where_clause, Ty::Known(BOOL))
    }

    fn set_clause(
        &mut self,
        relation: &'a Relation,
        targets: &'a [Node],
    ) -> Result<Vec<Assignment<'a>>> {
        let mut all = Vec::new();
        let mut row = super::scope::Columns::unknown();
        for target in targets {
            let target = res_target(target)?;
            let mut column = self.destination(relation, target)?;
            let value = target.val.as_deref().ok_or_else(Refusal::unsupported)?;
            let Some(NodeEnum::MultiAssignRef(part)) = &value.node else {
                self.assign(&mut column, value)?;
                all.push(column);
                continue;
            };
            let MultiAssignRef { source, colno, ncolumns } = &**part;
            let at = usize::try_from(colno - 1).map_err(|_| Refusal::unsupported())?;
            match nodes::inner(source) {
                Some(NodeEnum::RowExpr(row))
                    if row.args.len() == *ncolumns as usize
                        && !row.args.iter().any(nodes::is_star) =>
                {
                    self.assign(&mut column, &row.args[at])?;
                }
                // Each column has a copy of the one subquery.
                Some(NodeEnum::SubLink(link)) if link.testexpr.is_none() => {
                    if at == 0 {
                        row = self.subquery(nodes::inner(&link.subselect))?;
                    }
                    self.convert(row.at(at), column.ty, Coercion::Assignment, column.location);
                }
                _ => return Err(Refusal::unsupported().at(column.location)),
            }
            all.push(column);
        }
        Ok(all)
    }

    fn destination(
        &mut self,
        relation: &'a Relation,
        target: &'a ResTarget,
    ) -> Result<Assignment<'a>> {
        let ResTarget { name, indirection, val: _, location } = target;
        let mut column = self.column(relation, name, *location)?;
        column.is_partial = !indirection.is_empty();
        let is_subscript = |step: &Node| matches!(step.node, Some(NodeEnum::AIndices(_)));
        for steps in indirection.chunk_by(|a, b| is_subscript(a) && is_subscript(b)) {
            column.ty = match nodes::word(&steps[0]) {
                Some(field) => self.column_of(column.ty, field).unwrap_or(Ty::Opaque),
                None => self.subscripts(column.ty, steps)?,
            };
        }
        Ok(column)
    }

    fn column(
        &self,
        relation: &'a Relation,
        name: &'a str,
        location: Location,
    ) -> Result<Assignment<'a>> {
        let Some((column, oid)) = relation.columns().find(|(own, _)| *own == name) else {
            let message =
                format_args!("column \"{name}\" of relation \"{}\" does not exist", relation.name);
            let hint = suggest::columns(&relation.name, name, relation.columns().map(|it| it.0));
            return Err(Refusal { hint, ..Refusal::unknown("42703", message) }.at(location));
        };
        Ok(Assignment {
            column,
            location,
            values: Vec::new(),
            may_take_default: false,
            is_partial: false,
            ty: Ty::Known(oid),
        })
    }

    fn assign(&mut self, column: &mut Assignment<'a>, value: &'a Node) -> Result<()> {
        column.values.push(value);
        if matches!(value.node, Some(NodeEnum::SetToDefault(_))) {
            column.may_take_default = true;
            return Ok(());
        }
        let ty = self.value(value)?;
        self.convert(ty, column.ty, Coercion::Assignment, column.location);
        Ok(())
    }

    fn returning(
        &mut self,
        ReturningClause { options, exprs }: &'a ReturningClause,
        dml: &Dml<'a>,
    ) -> Result<()> {
        if !options.is_empty() {
            return unsupported();
        }
        if self.world.catalog.server_version() >= 180_000 {
            for name in ["old", "new"] {
                if self
                    .scopes
                    .levels
                    .iter()
                    .flat_map(|it| &it.items)
                    .all(|it| it.name != Some(name))
                {
                    self.add_target(name, dml);
                    self.mention_item(name, dml.relation, dml.table.location);
                }
            }
        }
        self.values(exprs).map(drop)
    }
}

fn res_target(node: &Node) -> Result<&ResTarget> {
    if let Some(NodeEnum::ResTarget(target)) = &node.node { Ok(target) } else { unsupported() }
}

/// The rows of a VALUES with no other clause, whose items Postgres assigns one by one.
fn plain_rows(select: &SelectStmt) -> Option<Vec<&[Node]>> {
    let has_clause = select.with_clause.is_some()
        || !select.sort_clause.is_empty()
        || !select.locking_clause.is_empty()
        || select.limit_count.is_some()
        || select.limit_offset.is_some();
    let rows = select.values_lists.iter().map(|row| match &row.node {
        Some(NodeEnum::List(row)) if !row.items.iter().any(nodes::is_star) => Some(&row.items[..]),
        _ => None,
    });
    rows.collect::<Option<Vec<_>>>().filter(|rows| !rows.is_empty() && !has_clause)
}
