//! SELECT, VALUES, set operations and WITH.

use std::rc::Rc;

use pg_query::protobuf::{
    CommonTableExpr, CteCycleClause, CteSearchClause, ResTarget, SelectStmt, SortBy, WindowDef,
    WithClause,
};
use pg_query::{Node, NodeEnum};

use super::scope::{Columns, Item, Level};
use super::{Walk, not_a_read};
use crate::catalog::types::{BOOL, INT8, RECORD, Ty};
use crate::nodes;
use crate::refusal::{Refusal, Result};

impl<'a> Walk<'a> {
    pub(super) fn subquery(&mut self, query: Option<&'a NodeEnum>) -> Result<Columns<'a>> {
        let Some(NodeEnum::SelectStmt(select)) = query else { return Err(not_a_read(query)) };
        let mut columns = self.select(select)?;
        Rc::make_mut(&mut columns.list).iter_mut().for_each(|(_, ty)| *ty = ty.settled());
        Ok(columns)
    }

    pub(super) fn select(&mut self, select: &'a SelectStmt) -> Result<Columns<'a>> {
        let SelectStmt {
            distinct_clause,
            into_clause,
            target_list,
            from_clause,
            where_clause,
            group_clause,
            group_distinct: _,
            having_clause,
            window_clause,
            values_lists,
            sort_clause,
            limit_offset,
            limit_count,
            limit_option: _,
            locking_clause,
            with_clause,
            op: _,
            all: _,
            larg,
            rarg,
        } = select;
        if let Some(into) = into_clause {
            let location = into.rel.as_ref().map_or(-1, |table| table.location);
            return Err(Refusal::write("SELECT INTO creates a table")
                .hint("Leave out INTO.")
                .at(location));
        }
        if !locking_clause.is_empty() {
            return Err(Refusal::write("locking rows with FOR UPDATE or FOR SHARE is a write")
                .hint("Leave out the FOR clause."));
        }
        let cte_names = with_clause.as_ref().map_or(Ok(Vec::new()), |with| self.with(with))?;
        let combined = match (larg, rarg) {
            (Some(left), Some(right)) => Some(self.set_operation(left, right)?),
            (None, None) if values_lists.is_empty() => None,
            (None, None) => Some(self.values_lists(values_lists)?),
            _ => return Err(Refusal::unsupported()),
        };
        self.scopes.levels.push(Level::default());
        from_clause.iter().try_for_each(|item| self.source(item))?;
        if combined.is_some() {
            self.add(Item {
                name: None,
                columns: Columns::unknown(),
                row: Ty::Known(RECORD),
                is_stored: false,
            });
        }
        self.scopes.levels.last_mut().into_iter().for_each(|level| level.is_complete = true);
        let mut targets = self.targets(target_list)?;
        self.assigned(where_clause, Ty::Known(BOOL))?;
        self.assigned(having_clause, Ty::Known(BOOL))?;
        self.assigned(limit_offset, Ty::Known(INT8))?;
        self.assigned(limit_count, Ty::Known(INT8))?;
        for clause in [distinct_clause, group_clause, window_clause, sort_clause] {
            self.values(clause)?;
        }
        if [distinct_clause, group_clause, sort_clause].iter().any(|clause| !clause.is_empty()) {
            // Sorting or grouping by a literal makes it text, before any UNION can type it.
            let literals =
                Rc::make_mut(&mut targets.list).iter_mut().filter(|(_, ty)| *ty == Ty::Literal);
            literals.for_each(|(_, ty)| *ty = Ty::Opaque);
        }
        self.scopes.levels.pop();
        for name in cte_names {
            self.ctes.get_mut(name).and_then(Vec::pop);
        }
        Ok(combined.unwrap_or(targets))
    }

    /// Brings the CTEs into scope, and returns their names.
    pub(super) fn with(&mut self, with: &'a WithClause) -> Result<Vec<&'a str>> {
        let WithClause { ctes, recursive, location: _ } = with;
        let ctes = ctes.iter().map(|cte| match &cte.node {
            Some(NodeEnum::CommonTableExpr(cte)) => Ok(&**cte),
            _ => Err(Refusal::unsupported()),
        });
        let ctes = ctes.collect::<Result<Vec<_>>>()?;
        self.coercions.has_open_types |= *recursive && ctes.len() > 1;
        // With RECURSIVE each sees them all. Without, it sees those before it.
        for cte in ctes.iter().filter(|_| *recursive) {
            let columns = Columns::unknown().renamed(&cte.aliascolnames);
            self.ctes.entry(&cte.ctename).or_default().push(columns);
        }
        for cte in &ctes {
            let columns = self.cte(cte)?;
            let in_scope = self.ctes.entry(&cte.ctename).or_default();
            in_scope.pop_if(|_| *recursive);
            in_scope.push(columns);
        }
        Ok(ctes.iter().map(|cte| cte.ctename.as_str()).collect())
    }

    fn cte(&mut self, cte: &'a CommonTableExpr) -> Result<Columns<'a>> {
        let CommonTableExpr {
            ctename: _,
            aliascolnames,
            ctematerialized: _,
            ctequery,
            search_clause,
            cycle_clause,
            location,
            cterecursive: _,
            cterefcount: _,
            ctecolnames: _,
            ctecoltypes: _,
            ctecoltypmods: _,
            ctecolcollations: _,
        } = cte;
        let mut columns = self.subquery(nodes::inner(ctequery))?.renamed(aliascolnames);
        if let Some(search) = search_clause {
            let CteSearchClause {
                search_col_list: _,
                search_breadth_first: _,
                search_seq_column,
                location: _,
            } = search;
            columns.push(Some(search_seq_column), Ty::Opaque);
        }
        if let Some(cycle) = cycle_clause {
            let CteCycleClause {
                cycle_col_list: _,
                cycle_mark_column,
                cycle_mark_value,
                cycle_mark_default,
                cycle_path_column,
                location: _,
                cycle_mark_type: _,
                cycle_mark_typmod: _,
                cycle_mark_collation: _,
                cycle_mark_neop: _,
            } = &**cycle;
            let marks = [self.optional(cycle_mark_value)?, self.optional(cycle_mark_default)?];
            columns.push(Some(cycle_mark_column), self.common(marks, *location));
            columns.push(Some(cycle_path_column), Ty::Opaque);
        }
        Ok(columns)
    }

    fn set_operation(
        &mut self,
        left: &'a SelectStmt,
        right: &'a SelectStmt,
    ) -> Result<Columns<'a>> {
        let (mut left, right) = (self.select(left)?, self.select(right)?);
        let is_aligned = left.is_ordered && right.is_ordered && self.scopes.spend(left.list.len());
        if !is_aligned {
            self.common([Ty::Opaque, Ty::Opaque], -1);
            return Ok(Columns::unknown());
        }
        for (index, (_, ty)) in Rc::make_mut(&mut left.list).iter_mut().enumerate() {
            *ty = self.common([*ty, right.at(index)], -1);
        }
        Ok(left)
    }

    fn values_lists(&mut self, lists: &'a [Node]) -> Result<Columns<'a>> {
        let mut columns: Vec<Vec<Ty>> = Vec::new();
        let mut is_aligned = true;
        for list in lists {
            let Some(NodeEnum::List(row)) = &list.node else { return Err(Refusal::unsupported()) };
            is_aligned &= !row.items.iter().any(nodes::is_star);
            columns.resize(columns.len().max(row.items.len()), Vec::new());
            for (column, item) in columns.iter_mut().zip(&row.items) {
                column.push(self.value(item)?);
            }
        }
        if !is_aligned {
            self.common([Ty::Opaque, Ty::Opaque], -1);
            return Ok(Columns::unknown());
        }
        Ok(Columns::exact(columns.into_iter().map(|types| (None, self.common(types, -1)))))
    }

    fn targets(&mut self, targets: &'a [Node]) -> Result<Columns<'a>> {
        let mut columns = Columns::exact([]);
        for target in targets {
            let Some(NodeEnum::ResTarget(target)) = &target.node else {
                return Err(Refusal::unsupported());
            };
            let ty = self.target(target)?;
            match target.val.as_deref() {
                Some(star) if nodes::is_star(star) => columns.append(&self.star(star)),
                _ if target.name.is_empty() => {
                    columns.push(implied_name(nodes::inner(&target.val)), ty)
                }
                _ => columns.push(Some(&target.name), ty),
            }
        }
        Ok(columns)
    }

    pub(super) fn target(&mut self, target: &'a ResTarget) -> Result<Ty> {
        let ResTarget { name: _, indirection, val, location: _ } = target;
        self.values(indirection)?;
        self.optional(val)
    }

    fn star(&self, star: &Node) -> Columns<'a> {
        let Some(NodeEnum::ColumnRef(star)) = &star.node else { return Columns::unknown() };
        match (star.fields.as_slice(), self.scopes.levels.last()) {
            ([_], Some(level)) if !level.is_blurred => {
                let all = self.scopes.all_of(&level.items);
                Columns { is_ordered: all.is_ordered && !level.is_merged, ..all }
            }
            ([item, _], _) => {
                match nodes::word(item).and_then(|name| self.scopes.items(name, false)).as_deref() {
                    Some([item]) if self.function.is_none() || self.scopes.is_certain() => {
                        item.columns.clone()
                    }
                    _ => Columns::unknown(),
                }
            }
            _ => Columns::unknown(),
        }
    }

    pub(super) fn sort_by(&mut self, sort: &'a SortBy) -> Result<Ty> {
        let SortBy { node, sortby_dir: _, sortby_nulls: _, use_op, location } = sort;
        let ty = self.optional(node)?;
        if !use_op.is_empty() {
            let may_be_output =
                matches!(nodes::inner(node), Some(NodeEnum::ColumnRef(_) | NodeEnum::AConst(_)));
            let key = if may_be_output { Ty::Opaque } else { ty.settled() };
            self.implied(nodes::qualified(use_op)?, key, key, *location);
        }
        Ok(ty)
    }

    pub(super) fn window(&mut self, window: &'a WindowDef) -> Result<()> {
        let WindowDef {
            name: _,
            refname: _,
            partition_clause,
            order_clause,
            frame_options: _,
            start_offset,
            end_offset,
            location: _,
        } = window;
        self.values(partition_clause)?;
        self.values(order_clause)?;
        self.assigned(start_offset, Ty::Opaque)?;
        self.assigned(end_offset, Ty::Opaque)
    }
}

/// The name that Postgres gives a column without AS, in the plain cases.
fn implied_name(value: Option<&NodeEnum>) -> Option<&str> {
    match value? {
        NodeEnum::ColumnRef(column) => nodes::word(column.fields.last()?),
        NodeEnum::FuncCall(call) => nodes::word(call.funcname.last()?),
        NodeEnum::TypeCast(cast) => implied_name(nodes::inner(&cast.arg)),
        _ => None,
    }
}
