//! Operators, written or implied by IN, BETWEEN, LIKE, CASE, NULLIF and USING.

use pg_query::protobuf::{AExpr, AExprKind, SubLink, SubLinkType};
use pg_query::{Node, NodeEnum};

use super::Walk;
use super::expression::unsupported;
use crate::catalog::types::{BOOL, RECORD, Ty};
use crate::catalog::{Coercion, Operator, QualifiedName, is_built_in};
use crate::nodes;
use crate::overload::{self, Candidate};
use crate::refusal::{Location, Result};

/// Comparing a field costs about as much as looking at this many columns.
const FIELD_EFFORT: usize = 20;

const NO_OPERATOR_HINT: &str = "No operator matches the given name and argument types. \
                                You might need to add explicit type casts.";

/// Two row constructors are compared field by field.
enum Operand {
    Value(Ty),
    /// `None` where the fields cannot be told.
    Row(Option<Vec<Ty>>),
}

impl Operand {
    fn ty(&self) -> Ty {
        match self {
            Self::Value(ty) => *ty,
            Self::Row(_) => Ty::Known(RECORD),
        }
    }
}

impl<'a> Walk<'a> {
    pub(super) fn operation(&mut self, expression: &'a AExpr) -> Result<Ty> {
        let AExpr {
            kind: _,
            name,
            lexpr,
            rexpr: Some(right),
            rexpr_list_start: _,
            rexpr_list_end: _,
            location,
        } = expression
        else {
            return unsupported();
        };
        let (name, location) = (nodes::qualified(name)?, *location);
        let Some(left) = lexpr else {
            let right = self.value(right)?;
            return self.written(name, None, right, location);
        };
        let left = self.operand(left)?;
        match expression.kind() {
            AExprKind::AexprOp
            | AExprKind::AexprLike
            | AExprKind::AexprIlike
            | AExprKind::AexprSimilar => {
                match (&left, self.operand(right)?) {
                    (Operand::Value(left), right) => {
                        return self.written(name, Some(*left), right.ty(), location);
                    }
                    (Operand::Row(_), right) => self.compare(name, &left, &right, location),
                }
                return Ok(Ty::Opaque);
            }
            AExprKind::AexprNullif => {
                let right = self.operand(right)?;
                self.compare(name, &left, &right, location);
                // The first argument, as the operator takes it.
                let operators = self.choose_operators(name, &[left.ty(), right.ty()]);
                let types = operators
                    .iter()
                    .map(|operator| self.world.catalog.declared(operator.parameters[0]));
                return Ok(types.reduce(Ty::or).unwrap_or(Ty::Opaque));
            }
            AExprKind::AexprDistinct | AExprKind::AexprNotDistinct => {
                let right = self.operand(right)?;
                self.compare(name, &left, &right, location);
            }
            AExprKind::AexprOpAny | AExprKind::AexprOpAll => {
                let array = self.value(right)?;
                self.implied(name, left.ty(), self.element(array), location);
            }
            AExprKind::AexprIn => self.membership(name, &left, right, location)?,
            AExprKind::AexprBetween | AExprKind::AexprBetweenSym => {
                self.range([">=", "<="], &left, right, location)?
            }
            AExprKind::AexprNotBetween | AExprKind::AexprNotBetweenSym => {
                self.range(["<", ">"], &left, right, location)?
            }
            AExprKind::Undefined => return unsupported(),
        }
        Ok(Ty::Known(BOOL))
    }

    fn operand(&mut self, node: &'a Node) -> Result<Operand> {
        match &node.node {
            Some(NodeEnum::RowExpr(row)) => self.row(row).map(Operand::Row),
            _ => self.value(node).map(Operand::Value),
        }
    }

    fn membership(
        &mut self,
        name: QualifiedName<'a>,
        left: &Operand,
        list: &'a Node,
        location: Location,
    ) -> Result<()> {
        let Some(NodeEnum::List(list)) = &list.node else { return unsupported() };
        let mut types = vec![left.ty()];
        let mut is_constant = true;
        for item in &list.items {
            let right = self.operand(item)?;
            self.compare(name, left, &right, location);
            is_constant &= matches!(
                item.node,
                Some(NodeEnum::AConst(_) | NodeEnum::ParamRef(_) | NodeEnum::TypeCast(_))
            );
            types.push(right.ty());
        }
        // Postgres gathers the items that use no column into an array of their common type.
        if types.len() > 2 && matches!(left, Operand::Value(_)) {
            let is_uniform = types.windows(2).all(|pair| pair[0] == pair[1]);
            let common = self.common(types, location);
            self.implied(
                name,
                left.ty(),
                if is_constant || is_uniform { common } else { Ty::Opaque },
                location,
            );
        }
        Ok(())
    }

    fn range(
        &mut self,
        names: [&'a str; 2],
        left: &Operand,
        bounds: &'a Node,
        location: Location,
    ) -> Result<()> {
        let Some(NodeEnum::List(bounds)) = &bounds.node else { return unsupported() };
        for bound in &bounds.items {
            let right = self.operand(bound)?;
            names
                .iter()
                .for_each(|name| self.compare(QualifiedName::bare(name), left, &right, location));
        }
        Ok(())
    }

    pub(super) fn sub_link(&mut self, link: &'a SubLink) -> Result<Ty> {
        let SubLink {
            xpr: None,
            sub_link_type: _,
            sub_link_id: _,
            testexpr,
            oper_name,
            subselect,
            location,
        } = link
        else {
            return unsupported();
        };
        self.found.rules_out_lookup = true;
        let columns = self.subquery(nodes::inner(subselect))?;
        if let Some(test) = testexpr {
            let name = if oper_name.is_empty() {
                QualifiedName::bare("=")
            } else {
                nodes::qualified(oper_name)?
            };
            let left = self.operand(test)?;
            let right = match &left {
                Operand::Row(Some(fields)) => {
                    Operand::Row(Some((0..fields.len()).map(|at| columns.at(at)).collect()))
                }
                Operand::Row(None) => Operand::Row(None),
                Operand::Value(_) => Operand::Value(columns.single()),
            };
            self.compare(name, &left, &right, *location);
        }
        Ok(match link.sub_link_type() {
            SubLinkType::ExprSublink => columns.single(),
            SubLinkType::ExistsSublink | SubLinkType::AnySublink | SubLinkType::AllSublink => {
                Ty::Known(BOOL)
            }
            _ => Ty::Opaque,
        })
    }

    fn compare(
        &mut self,
        name: QualifiedName<'a>,
        left: &Operand,
        right: &Operand,
        location: Location,
    ) {
        match (left, right) {
            (Operand::Row(Some(left)), Operand::Row(Some(right))) => {
                left.iter()
                    .zip(right)
                    .for_each(|(left, right)| self.implied(name, *left, *right, location));
            }
            // A row against a subquery goes field by field too.
            (Operand::Row(Some(left)), Operand::Value(_))
                if self.scopes.spend(left.len() * FIELD_EFFORT) =>
            {
                left.iter().for_each(|left| self.implied(name, *left, Ty::Opaque, location));
            }
            (Operand::Row(_), _) => {
                self.coercions.has_open_types = true;
                self.implied(name, Ty::Opaque, Ty::Opaque, location);
            }
            (Operand::Value(_), _) => {}
        }
        self.implied(name, left.ty(), right.ty(), location);
    }

    /// An operator that Postgres may use. If there is none, Postgres will say so or try another way.
    pub(super) fn implied(
        &mut self,
        name: QualifiedName<'a>,
        left: Ty,
        right: Ty,
        location: Location,
    ) {
        if let Some(result) = self.operator(name, Some(left), right, location) {
            self.convert(result, Ty::Known(BOOL), Coercion::Assignment, location);
        }
    }

    fn written(
        &mut self,
        name: QualifiedName<'a>,
        left: Option<Ty>,
        right: Ty,
        location: Location,
    ) -> Result<Ty> {
        self.operator(name, left, right, location).ok_or_else(|| {
            let catalog = self.world.catalog;
            let left = left.map(|ty| catalog.type_name(ty) + " ").unwrap_or_default();
            let message =
                format!("operator does not exist: {left}{name} {}", catalog.type_name(right));

            self.world.missing(name, "42883", message).hint(NO_OPERATOR_HINT).at(location)
        })
    }

    fn operator(
        &mut self,
        name: QualifiedName<'a>,
        left: Option<Ty>,
        right: Ty,
        location: Location,
    ) -> Option<Ty> {
        let met =
            if self.coercions.has_open_types { usize::MAX } else { self.coercions.present.len() };
        if let Some(result) = self.operators.get(&(name, left, right, met)) {
            return Some(*result);
        }
        let arguments: Vec<Ty> = left.into_iter().chain([right]).collect();
        let mut result = None;
        for Candidate { object: operator, parameters, .. } in
            self.choose_operators(name, &arguments)
        {
            self.pass(&arguments, &parameters, !is_built_in(operator.oid), location);
            if !is_built_in(operator.oid) {
                let mut functions = operator.functions.iter();
                let returns_set = functions.any(|oid| {
                    self.world.catalog.functions.get(*oid).is_some_and(|it| it.returns_set)
                });
                self.found.rules_out_lookup |= name.name == "=" || returns_set;
                self.meet(operator.result);
                operator
                    .functions
                    .iter()
                    .for_each(|oid| self.refer_to_call(*oid, &arguments, location));
            }
            let ty = self.world.catalog.declared(operator.result);
            result = Some(result.map_or(ty, |other| ty.or(other)));
        }
        self.operators.insert((name, left, right, met), result?);
        result
    }

    fn choose_operators(
        &self,
        name: QualifiedName,
        arguments: &[Ty],
    ) -> Vec<Candidate<'a, Operator>> {
        let catalog = self.world.catalog;
        let visible = || self.world.path.visible(&catalog.operators, name);
        let candidate = |(rank, object): (usize, &'a Operator)| Candidate {
            object,
            rank,
            parameters: (*object.arguments).into(),
        };
        let exact = |types: &[Ty]| {
            let matching = visible().filter(|(_, it)| overload::is_exact(&it.arguments, types));
            matching.min_by_key(|(rank, _)| *rank).map(candidate)
        };
        let found = match *arguments {
            // A literal is first tried as the other side's type, and then as the type under that.
            [Ty::Known(oid), Ty::Literal] | [Ty::Literal, Ty::Known(oid)] => {
                [oid, catalog.base(oid)].into_iter().find_map(|oid| exact(&[Ty::Known(oid); 2]))
            }
            _ => exact(arguments),
        };
        if let Some(found) = found {
            return vec![found];
        }
        let fits = |(_, it): &(usize, &Operator)| {
            it.arguments.len() == arguments.len() && self.can_supply(arguments, &it.arguments)
        };
        let mut candidates = visible().filter(fits).map(candidate).collect();
        overload::keep_best(catalog, &mut candidates, arguments);
        candidates
    }
}
