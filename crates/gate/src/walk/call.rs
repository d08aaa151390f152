//! Function calls, in every notation.

use pg_query::NodeEnum;
use pg_query::protobuf::FuncCall;

use super::{Reference, Walk};
use crate::catalog::types::{BOOL, INTERNAL, JSON, RECORD, Ty};
use crate::catalog::{Coercion, Effect, Function, QualifiedName, is_built_in};
use crate::overload::{self, Candidate};
use crate::refusal::{Location, Refusal, Result};
use crate::{nodes, suggest};

impl<'a> Walk<'a> {
    pub(super) fn call(&mut self, call: &'a FuncCall) -> Result<Ty> {
        let FuncCall {
            funcname,
            args,
            agg_order,
            agg_filter,
            over,
            agg_within_group,
            agg_star: _,
            agg_distinct: _,
            func_variadic,
            funcformat: _,
            location,
        } = call;
        let mut arguments = self.values(args)?;
        let order = self.values(agg_order)?;
        arguments.extend(order.into_iter().filter(|_| *agg_within_group));
        self.assigned(agg_filter, Ty::Known(BOOL))?;
        over.iter().try_for_each(|window| self.window(window))?;

        let name = nodes::qualified(funcname)?;
        let has_names = args.iter().any(|arg| matches!(arg.node, Some(NodeEnum::NamedArgExpr(_))));
        let candidates = if has_names || *func_variadic {
            self.any_order(name, &arguments, *location)
        } else {
            self.choose(name, &arguments)
        };
        if *agg_within_group && candidates.iter().any(|candidate| candidate.object.variadic != 0) {
            // `rank(x) WITHIN GROUP (ORDER BY y)` gives x and y a common type.
            self.common(arguments.iter().copied(), *location);
        }
        let mut results = Vec::new();
        for candidate in &candidates {
            results.push(self.invoke(candidate, &arguments, Some(call), *location));
        }
        if let [argument] = *arguments {
            let is_exact = candidates
                .iter()
                .any(|c| c.parameters.first().map(|oid| Ty::Known(*oid)) == Some(argument));
            if !is_exact {
                results.extend(self.cast_by_name(name, argument, *location));
            }
            // `f(row)` can also mean the column `f`.
            results.extend(self.column_of(argument, name.name));
            if argument == Ty::Known(RECORD) && self.scopes.column(name.name).is_some() {
                results.push(Ty::Opaque);
            }
        }
        results
            .into_iter()
            .reduce(Ty::or)
            .ok_or_else(|| self.no_such_function(name, &arguments).at(*location))
    }

    /// In FROM, `unnest(a, b)` stands for one call of the built-in function for each array.
    pub(super) fn call_in_from(&mut self, call: &'a FuncCall) -> Result<Ty> {
        let is_plain = call.agg_order.is_empty()
            && call.agg_filter.is_none()
            && call.over.is_none()
            && !(call.agg_distinct || call.func_variadic);
        if !is_plain
            || call.args.len() < 2
            || nodes::qualified(&call.funcname)? != QualifiedName::bare("unnest")
        {
            return self.call(call);
        }
        for array in self.values(&call.args)? {
            for candidate in
                self.choose(QualifiedName { schema: Some("pg_catalog"), name: "unnest" }, &[array])
            {
                self.invoke(&candidate, &[array], None, call.location);
            }
        }
        Ok(Ty::Opaque)
    }

    /// `value.name` as `name(value)`. Returns whether it can mean that.
    pub(super) fn attribute_call(&mut self, value: Ty, name: &'a str, location: Location) -> bool {
        let name = QualifiedName::bare(name);
        let candidates = self.choose(name, &[value]);
        for candidate in &candidates {
            self.invoke(candidate, &[value], None, location);
        }
        self.cast_by_name(name, value, location).is_some() || !candidates.is_empty()
    }

    pub(super) fn sampling_method(
        &mut self,
        name: QualifiedName,
        location: Location,
    ) -> Result<()> {
        let visible = self.world.path.visible(&self.world.catalog.functions, name);
        let handlers = visible.filter(|(_, function)| *function.arguments == [INTERNAL]);
        let Some((_, handler)) = handlers.min_by_key(|(rank, _)| *rank) else {
            let message = format!("tablesample method {name} does not exist");
            return Err(self.world.missing(name, "42704", message).at(location));
        };
        self.refer(Reference::function(handler.oid), location);
        Ok(())
    }

    fn choose(&self, name: QualifiedName, arguments: &[Ty]) -> Vec<Candidate<'a, Function>> {
        let visible = self.world.path.visible(&self.world.catalog.functions, name);
        let mut candidates = visible
            .filter_map(|(rank, object)| {
                Some(Candidate {
                    object,
                    rank,
                    parameters: overload::parameters(object, arguments.len())?,
                })
            })
            .collect();
        if !overload::keep_exact(&mut candidates, arguments) {
            candidates.retain(|candidate| self.can_supply(arguments, &candidate.parameters));
            overload::keep_best(self.world.catalog, &mut candidates, arguments);
        }
        candidates
    }

    /// With named or VARIADIC arguments, every function that takes so many is a candidate.
    fn any_order(
        &mut self,
        name: QualifiedName,
        arguments: &[Ty],
        location: Location,
    ) -> Vec<Candidate<'a, Function>> {
        let count = arguments.len();
        let world = self.world;
        let mut candidates = Vec::new();
        for (rank, object) in world.path.visible(&world.catalog.functions, name) {
            if (count..=count + object.optional).contains(&object.arguments.len()) {
                let unplaced = vec![Ty::Opaque; object.arguments.len()];
                self.pass(&unplaced, &object.arguments, !is_built_in(object.oid), location);
                candidates.push(Candidate {
                    object,
                    rank,
                    parameters: overload::Parameters::new(),
                });
            }
        }
        candidates
    }

    fn invoke(
        &mut self,
        candidate: &Candidate<'a, Function>,
        arguments: &[Ty],
        call: Option<&'a FuncCall>,
        location: Location,
    ) -> Ty {
        let function = candidate.object;
        let fills_any_type =
            !is_built_in(function.oid) || function.name.contains("populate_record");
        self.pass(arguments, &candidate.parameters, fills_any_type, location);
        if function.name.contains("json") {
            // A type's own cast to json is how Postgres renders it there.
            arguments
                .iter()
                .for_each(|ty| self.convert(*ty, Ty::Known(JSON), Coercion::Explicit, location));
        }
        function.other_types.iter().chain([&function.result]).for_each(|oid| self.meet(*oid));
        self.found.rules_out_lookup |= function.returns_set;
        let type_name = call.and_then(|call| nodes::string_constant(call.args.get(1)?));
        match (function.effect, call, type_name) {
            (Some(Effect::Sets), Some(call), _) if self.function.is_none() => {
                self.found.set_configs.push(call)
            }
            (Some(Effect::ChecksInput), _, Some(name)) => {
                self.refer(Reference::TypeNamed(name.to_owned()), location)
            }
            _ => self.refer_to_call(function.oid, arguments, location),
        }
        self.world.catalog.declared(function.result)
    }

    /// `t(x)` is a cast if `t` names a type other than a table's.
    fn cast_by_name(&mut self, name: QualifiedName, value: Ty, location: Location) -> Option<Ty> {
        let catalog = self.world.catalog;
        let target =
            self.world.path.find(&catalog.types, name).filter(|found| found.relation == 0)?.oid;
        // Postgres turns no row into text this way.
        if matches!(value, Ty::Known(oid) if catalog.is_row(oid))
            && is_built_in(catalog.base(target))
        {
            return None;
        }
        self.build(Ty::Known(target), location);
        self.convert(value, Ty::Known(target), Coercion::Explicit, location);
        Some(catalog.declared(target))
    }

    fn no_such_function(&self, name: QualifiedName, arguments: &[Ty]) -> Refusal {
        let types: Vec<_> =
            arguments.iter().take(100).map(|ty| self.world.catalog.type_name(*ty)).collect();
        let message = format!("function {name}({}) does not exist", types.join(", "));
        let refusal =
            self.world.missing(name, "42883", message).hint(suggest::functions(&self.world, name));
        // `f(row)` may mean a column that is newer than the snapshot.
        let may_be_field =
            matches!(arguments, [only] if !matches!(only, Ty::Literal) && !self.is_scalar(*only));
        match refusal.code == "42883" && !may_be_field {
            true => refusal.for_lack_of(name.name),
            false => refusal,
        }
    }

    fn is_scalar(&self, ty: Ty) -> bool {
        matches!(ty, Ty::Known(oid) if self.world.catalog.kind(oid) == Some('b'))
    }
}
