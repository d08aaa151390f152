//! Visits every node of a query, resolves its names, and lists what it can reach.
//!
//! The walk is complete by construction. A kind of node that it does not know is refused, and the
//! ones that it knows are taken apart without `..`, so a parser with a new field does not compile.

mod call;
mod coercion;
mod expression;
mod from;
mod json;
mod mention;
mod name;
mod operator;
mod scope;
mod select;
mod write;

use foldhash::{HashMap, HashSet};
use pg_query::protobuf::{FuncCall, RangeVar};
use pg_query::{Node, NodeEnum};
use pgleash_policy::Policy;

use crate::catalog::types::Ty;
use crate::catalog::{Catalog, Coercion, Function, Oid, Path, QualifiedName, Relation};
use crate::refusal::{Location, Refusal, Result};
use crate::tokens::Tokens;
use crate::{nodes, suggest};
pub(crate) use mention::Mentions;
use scope::{Columns, Scopes};
pub(crate) use write::{Assignment, Dml};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    Relation {
        oid: Oid,
        with_children: bool,
    },
    /// `types` has those of the user's that polymorphic arguments are given, where that is known.
    Function {
        oid: Oid,
        types: Option<Box<[Oid]>>,
    },
    /// A value of this type is made, which runs the checks of the domains in it.
    Type(Oid),
    /// The same for a type that is named in a string.
    TypeNamed(String),
}

impl Reference {
    pub fn function(oid: Oid) -> Self {
        Self::Function { oid, types: None }
    }
}

/// What names are resolved against.
#[derive(Clone, Copy)]
pub(crate) struct World<'a> {
    pub catalog: &'a Catalog,
    pub path: &'a Path<'a>,
    pub policy: &'a Policy,
}

pub(crate) struct Walk<'a> {
    world: World<'a>,
    scopes: Scopes<'a>,
    /// For each name, the CTEs in scope, innermost last.
    ctes: HashMap<&'a str, Vec<Columns<'a>>>,
    parameters: HashMap<i32, Ty>,
    /// Whose body this is, if it is not the agent's own statement.
    function: Option<&'a Function>,
    /// Results by name, operands and the number of types met, which can bring in more candidates.
    operators: HashMap<(QualifiedName<'a>, Option<Ty>, Ty, usize), Ty>,
    coercions: coercion::Coercions,
    seen: HashSet<Reference>,
    pub found: Found<'a>,
}

#[derive(Default)]
pub(crate) struct Found<'a> {
    pub references: Vec<(Reference, Location)>,
    /// The agent's direct calls, which are judged by their arguments.
    pub set_configs: Vec<&'a FuncCall>,
    /// Has a subquery in an expression, a function that returns a set, or a user's own `=`.
    pub rules_out_lookup: bool,
    /// Kept for a write only.
    pub mentions: Option<Mentions<'a>>,
}

impl<'a> Walk<'a> {
    pub fn new(world: World<'a>) -> Self {
        Self {
            world,
            scopes: Scopes::new(),
            ctes: HashMap::default(),
            parameters: HashMap::default(),
            function: None,
            operators: HashMap::default(),
            coercions: coercion::Coercions::default(),
            seen: HashSet::default(),
            found: Found::default(),
        }
    }

    pub fn in_body(world: World<'a>, function: &'a Function, types: Option<&[Oid]>) -> Self {
        let mut walk = Self { function: Some(function), ..Self::new(world) };
        for (&oid, number) in function.arguments.iter().zip(1..) {
            let ty = world.catalog.declared(oid);
            walk.coercions.has_outside_types |= ty == Ty::Opaque && types.is_none();
            walk.parameters.insert(number, ty);
            walk.meet(oid);
        }
        types.into_iter().flatten().for_each(|oid| walk.meet(*oid));
        walk
    }

    /// Takes the types that Parse or PREPARE gives to `$1`, `$2` and so on.
    pub fn declare_parameters(&mut self, tokens: &Tokens, types: &[Oid]) -> Result<()> {
        // An untyped parameter keeps the type that its first use gave it.
        self.parameters.clear();
        for number in tokens.parameters() {
            self.parameters.entry(number).and_modify(|ty| *ty = Ty::Opaque).or_insert(Ty::Literal);
        }
        for (&oid, number) in types.iter().zip(1..).filter(|(oid, _)| **oid != 0) {
            if self.world.catalog.types.get(oid).is_none() {
                return Err(Refusal::unknown(
                    "42704",
                    format_args!("type with OID {oid} does not exist"),
                ));
            }
            self.parameters.insert(number, self.world.catalog.declared(oid));
            self.build(Ty::Known(oid), -1);
        }
        self.coercions.has_open_types |= self.parameters.values().any(|ty| *ty == Ty::Opaque);
        Ok(())
    }

    pub fn query(&mut self, query: Option<&'a NodeEnum>) -> Result<()> {
        let columns = self.subquery(query)?;
        if let Some(function) = self.function {
            let result = self.world.catalog.declared(function.result);
            self.convert(columns.single(), result, Coercion::Assignment, -1);
        }
        Ok(())
    }

    /// The arguments of EXECUTE, which are assigned to parameters of types unknown here.
    pub fn arguments(&mut self, arguments: &'a [Node]) -> Result<()> {
        self.coercions.has_outside_types = true;
        self.coerced_all(arguments)
    }

    /// A name that cannot be a CTE's.
    pub fn relation(&mut self, name: &'a RangeVar) -> Result<&'a Relation> {
        let relation = self.world.relation(name).map_err(|refusal| refusal.at(name.location))?;
        self.refer(
            Reference::Relation { oid: relation.oid, with_children: name.inh },
            name.location,
        );
        self.meet(relation.row_type);
        Ok(relation)
    }

    pub fn finish(mut self) -> Found<'a> {
        self.resolve_coercions();
        self.found
    }

    fn refer(&mut self, reference: Reference, location: Location) {
        if self.seen.insert(reference.clone()) {
            self.found.references.push((reference, location));
        }
    }
}

impl<'a> World<'a> {
    pub fn relation(&self, relation: &RangeVar) -> Result<&'a Relation> {
        let name = nodes::relation_name(relation);
        if name.schema.is_some_and(|schema| schema.starts_with("pg_toast")) {
            return Err(Refusal::forbidden(
                "catalog",
                format_args!("{name} holds data from another table"),
            )
            .hint("Read the table that it belongs to."));
        }
        self.path.find(&self.catalog.relations, name).ok_or_else(|| {
            Refusal::unknown("42P01", format_args!("relation \"{name}\" does not exist"))
                .hint(suggest::relations(self, name.name))
                .for_lack_of(name.name)
        })
    }

    /// The error for a function, operator or type that was not found.
    fn missing(&self, name: QualifiedName, code: &'static str, message: String) -> Refusal {
        match name.schema.filter(|schema| !self.catalog.has_schema(schema)) {
            Some(schema) => {
                Refusal::unknown("3F000", format_args!("schema \"{schema}\" does not exist"))
            }
            None => Refusal::unknown(code, message),
        }
    }
}

/// The refusal for a statement that stands where a read should.
pub(crate) fn not_a_read(statement: Option<&NodeEnum>) -> Refusal {
    let (verb, target) = match statement {
        Some(NodeEnum::InsertStmt(write)) => ("INSERT", &write.relation),
        Some(NodeEnum::UpdateStmt(write)) => ("UPDATE", &write.relation),
        Some(NodeEnum::DeleteStmt(write)) => ("DELETE", &write.relation),
        Some(NodeEnum::MergeStmt(write)) => ("MERGE", &write.relation),
        _ => ("a statement other than SELECT", &None),
    };
    Refusal::write(format_args!("{verb} is a write")).at(target.as_ref().map_or(-1, |t| t.location))
}
