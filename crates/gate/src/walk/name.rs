//! Column references, fields and type names. `x.f` is a call when `x` has no column `f`.

use pg_query::protobuf::{AIndices, AIndirection, ColumnRef, TypeName};
use pg_query::{Node, NodeEnum};

use super::Walk;
use super::scope::is_system_column;
use crate::catalog::Oid;
use crate::catalog::types::{INT4, RECORD, Ty};
use crate::nodes;
use crate::refusal::{Location, Refusal, Result};
use crate::suggest;

impl<'a> Walk<'a> {
    pub(super) fn column_ref(&mut self, column: &'a ColumnRef) -> Result<Ty> {
        let ColumnRef { fields, location } = column;
        self.mention(column);
        match fields.as_slice() {
            [only] => Ok(nodes::word(only).map_or(Ty::Opaque, |name| self.bare_name(name))),
            [rest @ .., item, last] => {
                let item = nodes::word(item).ok_or_else(Refusal::unsupported)?;
                match nodes::word(last) {
                    Some(name) => self.qualified_column(item, !rest.is_empty(), name, *location),
                    None => Ok(self.whole_row(item, !rest.is_empty()).unwrap_or(Ty::Opaque)),
                }
            }
            [] => Err(Refusal::unsupported()),
        }
    }

    /// A column, else a whole row, else an argument of the function whose body this is.
    fn bare_name(&self, name: &str) -> Ty {
        let column = self.scopes.column(name);
        if let Some(ty) = column.filter(|_| self.scopes.is_certain()) {
            return ty;
        }
        let all = [column, self.whole_row(name, false), self.argument(name)];
        all.into_iter().flatten().reduce(Ty::or).unwrap_or(Ty::Opaque)
    }

    fn whole_row(&self, name: &str, has_schema: bool) -> Option<Ty> {
        let Some(items) = self.scopes.items(name, has_schema) else { return Some(Ty::Opaque) };
        items.iter().map(|item| item.row).reduce(Ty::or)
    }

    fn argument(&self, name: &str) -> Option<Ty> {
        let function = self.function?;
        let index = function.argument_names.iter().position(|own| **own == *name)?;
        function.arguments.get(index).map(|oid| self.world.catalog.declared(*oid))
    }

    fn qualified_column(
        &mut self,
        item: &str,
        has_schema: bool,
        name: &'a str,
        location: Location,
    ) -> Result<Ty> {
        // Each meaning is a column's type, or else the type of a row that has no such column.
        let mut meanings: Vec<Result<Ty, Ty>> = Vec::new();
        let items = self.scopes.items(item, has_schema);
        let mut is_settled = items.as_ref().is_some_and(|items| !items.is_empty());
        for item in items.iter().flatten() {
            let system = (item.is_stored && is_system_column(name)).then_some(Ty::Opaque);
            meanings.push(item.columns.find(name).or(system).ok_or(item.row));
            is_settled &= item.columns.has_all_names();
        }
        if items.is_none() || (meanings.is_empty() && self.function.is_none()) {
            meanings.push(Err(Ty::Opaque));
        }
        let is_column = !meanings.is_empty() && meanings.iter().all(Result::is_ok);
        let mut types = Vec::new();
        if let Some(function) = self.function.filter(|_| !(is_column && self.scopes.is_certain())) {
            types.extend(self.argument(name).filter(|_| *function.name == *item));
            if let Some(argument) = self.argument(item) {
                types.push(self.field(argument, name, location)?);
            }
        }
        let is_known = !types.is_empty() || meanings.iter().any(Result::is_ok);
        let mut is_call = false;
        for meaning in meanings {
            is_call |= meaning.is_err_and(|row| self.attribute_call(row, name, location));
            types.push(meaning.unwrap_or(Ty::Opaque));
        }
        if is_settled && !is_known && !is_call {
            return Err(self.no_such_column(item, name).at(location));
        }
        Ok(types.into_iter().reduce(Ty::or).unwrap_or(Ty::Opaque))
    }

    /// Not left to Postgres, since the name could be that of a function made a moment ago.
    fn no_such_column(&self, item: &str, name: &str) -> Refusal {
        let items = self.scopes.items(item, false).unwrap_or_default();
        let columns = items.iter().flat_map(|item| item.columns.list.iter());
        let hint = suggest::columns(item, name, columns.filter_map(|(name, _)| *name));
        Refusal {
            hint,
            ..Refusal::unknown("42703", format_args!("column {item}.{name} does not exist"))
        }
    }

    pub(super) fn column_of(&self, row: Ty, name: &str) -> Option<Ty> {
        let catalog = self.world.catalog;
        let Ty::Known(oid) = row else { return None };
        let relation = catalog.relations.get(catalog.types.get(catalog.base(oid))?.relation)?;
        relation.columns().find(|(own, _)| *own == name).map(|(_, oid)| catalog.declared(oid))
    }

    fn field(&mut self, value: Ty, name: &'a str, location: Location) -> Result<Ty> {
        if let Some(ty) = self.column_of(value, name) {
            return Ok(ty);
        }
        let is_call = self.attribute_call(value, name, location);
        if is_call || is_system_column(name) || matches!(value, Ty::Opaque | Ty::Known(RECORD)) {
            return Ok(Ty::Opaque);
        }
        let owner = self.world.catalog.type_name(value);
        Err(Refusal::unknown(
            "42703",
            format_args!("column \"{name}\" not found in data type {owner}"),
        )
        .at(location))
    }

    pub(super) fn indirection(&mut self, node: &'a AIndirection) -> Result<Ty> {
        let AIndirection { arg, indirection } = node;
        let location = arg.as_deref().map_or(-1, nodes::location);
        let mut ty = self.optional(arg)?;
        let is_subscript = |step: &Node| matches!(step.node, Some(NodeEnum::AIndices(_)));
        // A run of subscripts is one step into an array.
        for steps in indirection.chunk_by(|a, b| is_subscript(a) && is_subscript(b)) {
            ty = match &steps[0].node {
                Some(NodeEnum::String(name)) => self.field(ty, &name.sval, location)?,
                Some(NodeEnum::AStar(_)) => Ty::Opaque,
                _ => self.subscripts(ty, steps)?,
            };
        }
        Ok(ty)
    }

    pub(super) fn subscripts(&mut self, container: Ty, steps: &'a [Node]) -> Result<Ty> {
        let element = self.element(container);
        // Other containers, such as jsonb, take text as well.
        let index = if matches!(element, Ty::Known(_)) { Ty::Known(INT4) } else { Ty::Opaque };
        let mut has_slice = false;
        for step in steps {
            let Some(NodeEnum::AIndices(indices)) = &step.node else {
                return Err(Refusal::unsupported());
            };
            let AIndices { is_slice, lidx, uidx } = &**indices;
            has_slice |= is_slice;
            self.assigned(lidx, index)?;
            self.assigned(uidx, index)?;
        }
        Ok(if has_slice { Ty::Opaque } else { element })
    }

    pub(super) fn element(&self, array: Ty) -> Ty {
        let Ty::Known(oid) = array else { return array };
        self.world.catalog.element(oid).map_or(Ty::Opaque, |oid| self.world.catalog.declared(oid))
    }

    /// A type is only ever named in order to make values of it.
    pub fn named_type(&mut self, name: &'a TypeName) -> Result<Oid> {
        let TypeName {
            names,
            type_oid: _,
            setof: _,
            pct_type: _,
            typmods,
            typemod: _,
            array_bounds,
            location,
        } = name;
        self.values(typmods)?;
        let name = nodes::qualified(names)?;
        let Some(found) = self.world.path.find(&self.world.catalog.types, name) else {
            let refusal =
                self.world.missing(name, "42704", format!("type \"{name}\" does not exist"));
            return Err(
                Refusal { hint: suggest::types(&self.world, name.name), ..refusal }.at(*location)
            );
        };
        let oid = if array_bounds.is_empty() || found.array == 0 { found.oid } else { found.array };
        self.build(Ty::Known(oid), *location);
        Ok(oid)
    }
}
