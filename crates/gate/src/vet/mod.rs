//! Follows a statement's references through views, function bodies, aggregates and domains, and
//! holds all that it finds against the policy.

mod function;

use std::collections::VecDeque;

use foldhash::HashSet;
use pgleash_policy::Writes;

use crate::catalog::{Catalog, Function, Oid, Relation, Tree, is_built_in};
use crate::parser::Source;
use crate::refusal::{Location, Refusal, Result};
use crate::tokens::Tokens;
use crate::walk::{Reference, Walk, World};
use crate::{Context, nodes};

/// What the engine must know of all that a statement reaches.
#[derive(Default)]
pub(crate) struct Reach {
    pub reads_catalogs: bool,
    pub reads_data: bool,
    pub meets_row_security: bool,
    /// The agent's fixed settings had a say.
    pub depends_on_agent: bool,
    pub runs_foreign_code: bool,
    pub resolves_late: bool,
    pub relations: Vec<Reached>,
    /// For a write: all that was looked at.
    pub references: Vec<Reference>,
    /// And the relations that functions read, with their caller's rights.
    pub read_by_functions: Vec<Oid>,
}

/// One of the users' tables and views that a statement reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reached {
    pub oid: Oid,
    pub with_children: bool,
    /// The relation in the statement's own text that leads to it, unless a function does.
    pub named: Option<Oid>,
}

/// Who answers for a reference.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Trust {
    /// The agent: all rules hold.
    Agent,
    /// The operator, whose view may leave `schemas` and call code that cannot be judged.
    View,
    /// The operator, for a view in `allow_views`: nothing is refused, but for a write's functions.
    Waived,
    /// The operator, for a row security policy: nothing is refused.
    Policy,
}

impl Trust {
    fn is_waived(self) -> bool {
        matches!(self, Self::Waived | Self::Policy)
    }
}

/// Whose definition a write runs beside its own text.
#[derive(Clone, Copy)]
pub(crate) enum Definition {
    /// A default, constraint or index.
    Schema,
    RowPolicy,
}

#[derive(Clone)]
struct Step<'a> {
    reference: Reference,
    trust: Trust,
    /// The `search_path` in force.
    path: &'a str,
    /// The statement's own reference that led here.
    root: usize,
}

struct Vet<'a> {
    context: &'a Context<'a>,
    /// Set for a write, whose effect is kept: code that cannot be judged passes only by its name.
    writes: Option<&'a Writes>,
    pending: VecDeque<Step<'a>>,
    seen: HashSet<(Reference, Trust, &'a str)>,
    reach: Reach,
}

pub(crate) fn vet(context: &Context, references: &[(Reference, Location)]) -> Result<Reach> {
    vet_as(context, None, Trust::Agent, references)
}

/// For a write's own references, or those of a `definition` that it sets off.
pub(crate) fn vet_write(
    context: &Context,
    writes: &Writes,
    definition: Option<Definition>,
    references: &[(Reference, Location)],
) -> Result<Reach> {
    let trust = match definition {
        None => Trust::Agent,
        Some(Definition::Schema) => Trust::View,
        Some(Definition::RowPolicy) => Trust::Policy,
    };
    vet_as(context, Some(writes), trust, references)
}

fn vet_as(
    context: &Context,
    writes: Option<&Writes>,
    trust: Trust,
    references: &[(Reference, Location)],
) -> Result<Reach> {
    let mut vet = Vet {
        context,
        writes,
        pending: VecDeque::new(),
        seen: HashSet::default(),
        reach: Reach::default(),
    };
    for (root, (reference, _)) in references.iter().enumerate() {
        let step =
            Step { reference: reference.clone(), trust, path: context.search_path.setting(), root };
        vet.follow(&step, trust, [reference.clone()]);
    }
    while let Some(step) = vet.pending.pop_front() {
        if let Reference::Relation { oid, with_children } = step.reference
            && !is_built_in(oid)
        {
            let named = match references[step.root].0 {
                Reference::Relation { oid, .. } => Some(oid),
                _ => None,
            };
            vet.reach.relations.push(Reached { oid, with_children, named });
        }
        vet.reach.references.extend(writes.map(|_| step.reference.clone()));
        let must_be_named = writes.is_some()
            && step.trust == Trust::Waived
            && matches!(step.reference, Reference::Function { .. });
        match vet.visit(&step) {
            Err(_) if step.trust.is_waived() && !must_be_named => vet.note_foreign_code(),
            Err(refusal) => {
                let (root, location) = &references[step.root];
                let refusal = Refusal { position: None, ..refusal }.at(*location);
                return Err(if *root == step.reference {
                    refusal
                } else {
                    vet.by_way_of(root, refusal)
                });
            }
            Ok(()) => {}
        }
    }
    Ok(vet.reach)
}

impl<'a> Vet<'a> {
    fn follow(
        &mut self,
        from: &Step<'a>,
        trust: Trust,
        references: impl IntoIterator<Item = Reference>,
    ) {
        let is_callers = self.writes.is_some()
            && trust != Trust::Policy
            && matches!(from.reference, Reference::Function { .. });
        for reference in references {
            if let Reference::Relation { oid, .. } = reference
                && is_callers
                && !is_built_in(oid)
            {
                self.reach.read_by_functions.push(oid);
            }
            if self.seen.insert((reference.clone(), trust, from.path)) {
                self.pending.push_back(Step { reference, trust, path: from.path, root: from.root });
            }
        }
    }

    fn visit(&mut self, step: &Step<'a>) -> Result<()> {
        let catalog = self.context.catalog;
        match &step.reference {
            Reference::Relation { oid, with_children } => self.relation(
                step,
                catalog.relations.get(*oid).ok_or_else(|| vanished(*oid))?,
                *with_children,
            ),
            Reference::Function { oid, .. } => {
                self.function(step, catalog.functions.get(*oid).ok_or_else(|| vanished(*oid))?)
            }
            Reference::Type(oid) => {
                let Some(found) =
                    catalog.types.get(*oid).filter(|_| !catalog.domain_checks.is_empty())
                else {
                    return Ok(());
                };
                let fields =
                    catalog.relations.get(found.relation).into_iter().flat_map(|r| &r.column_types);
                let parts = fields.chain([&found.inner]).filter(|oid| !is_built_in(**oid));
                self.follow(step, step.trust, parts.map(|oid| Reference::Type(*oid)));
                catalog
                    .domain_checks
                    .get(oid)
                    .map_or(Ok(()), |checks| self.tree(step, step.trust, checks))
            }
            Reference::TypeNamed(name) => {
                self.reach.resolves_late = true;
                self.text(step, None, &format!("SELECT NULL::{name}"))
            }
        }
    }

    fn relation(
        &mut self,
        step: &Step<'a>,
        relation: &Relation,
        with_children: bool,
    ) -> Result<()> {
        let Context { catalog, policy, .. } = *self.context;
        self.reach.reads_catalogs |= is_built_in(relation.oid);
        self.reach.reads_data |= !is_built_in(relation.oid);
        self.reach.meets_row_security |= relation.has_row_security;
        if !step.trust.is_waived() {
            catalog.check_denied(policy, relation, with_children)?;
        }
        if step.trust == Trust::Agent {
            catalog.check_offered(policy, relation)?;
            catalog.check_schema(policy, relation)?;
            catalog.check_shared_rows(relation, with_children)?;
        } else if step.trust == Trust::View {
            self.for_tenants(catalog.check_shared_rows(relation, with_children))?;
        }
        if let Some(policies) = catalog.row_policies.get(&relation.oid) {
            self.tree(step, Trust::Policy, policies).unwrap_or_else(|_| self.note_foreign_code());
        }
        if !relation.is_view() || is_built_in(relation.oid) {
            return Ok(());
        }
        let trust = match step.trust {
            Trust::Policy => Trust::Policy,
            _ if catalog.is_among(relation, &policy.allow_views) => Trust::Waived,
            Trust::Agent if !relation.in_extension => Trust::View,
            inherited => inherited,
        };
        if !trust.is_waived() {
            self.for_tenants(catalog.check_view_keeps_row_security(relation))?;
        } else if !step.trust.is_waived() {
            catalog.check_reads_nothing_restricted(relation)?;
        }
        let definition = catalog.views.get(&relation.oid).ok_or_else(|| vanished(relation.oid))?;
        self.tree(step, trust, definition)
    }

    fn text(&mut self, step: &Step<'a>, function: Option<&Function>, text: &str) -> Result<()> {
        let Context { catalog, policy, search_path, .. } = *self.context;
        let path = crate::query::resolve_path(catalog, search_path.role(), step.path)?;
        let world = World { catalog, path: &path, policy };
        let types = match &step.reference {
            Reference::Function { types, .. } => types.as_deref(),
            _ => None,
        };
        let tokens = Tokens::scan(text)?;
        let references = Source::new(&tokens, catalog.server_version()).parse(|statements| {
            let mut walk = function
                .map_or_else(|| Walk::new(world), |function| Walk::in_body(world, function, types));
            let mut queries = statements.iter().map(|statement| nodes::inner(&statement.stmt));
            queries.try_for_each(|query| walk.query(query))?;
            let found = walk.finish();
            if found.set_configs.is_empty() {
                Ok(found.references)
            } else {
                Err(Refusal::unsupported())
            }
        })?;
        self.follow(step, step.trust, references.into_iter().map(|(reference, _)| reference));
        Ok(())
    }

    fn tree(&mut self, step: &Step<'a>, trust: Trust, tree: &Tree) -> Result<()> {
        if tree.writes && !trust.is_waived() {
            return Err(Refusal::write(format_args!(
                "{} writes or locks rows",
                self.describe(&step.reference)
            )));
        }
        self.follow(step, trust, references_of(tree, self.context.catalog));
        Ok(())
    }

    fn note_foreign_code(&mut self) {
        // It may read any table, and Postgres puts the body of a SQL function into the plan.
        self.reach.meets_row_security |= !self.context.catalog.row_policies.is_empty();
        self.reach.runs_foreign_code = true;
        self.reach.resolves_late = true;
    }

    fn describe(&self, reference: &Reference) -> String {
        let catalog = self.context.catalog;
        let described = match reference {
            Reference::Relation { oid, .. } => {
                catalog.relations.get(*oid).map(|r| format!("view {}", catalog.name_of(r)))
            }
            Reference::Function { oid, .. } => {
                catalog.functions.get(*oid).map(|f| format!("function {}", catalog.name_of(f)))
            }
            Reference::Type(oid) => {
                catalog.types.get(*oid).map(|t| format!("type {}", catalog.name_of(t)))
            }
            Reference::TypeNamed(_) => None,
        };
        described.unwrap_or_else(|| "the named type".to_owned())
    }

    /// What a view shows is up to its operator, unless settings are meant to keep agents apart.
    fn for_tenants(&mut self, check: Result<()>) -> Result<()> {
        self.reach.depends_on_agent |= check.is_err();
        check.or_else(|refusal| if self.context.fixed.is_empty() { Ok(()) } else { Err(refusal) })
    }

    fn by_way_of(&self, root: &Reference, refusal: Refusal) -> Refusal {
        let key = if matches!(root, Reference::Relation { .. }) {
            "allow_views"
        } else {
            "allow_functions"
        };
        within(&self.describe(root), refusal, key)
    }
}

pub(crate) fn references_of<'a>(
    tree: &'a Tree,
    catalog: &'a Catalog,
) -> impl Iterator<Item = Reference> {
    let operators = tree.operators.iter().filter_map(|oid| catalog.operators.get(*oid));
    let functions = tree.functions.iter().chain(operators.flat_map(|operator| &operator.functions));
    let relations =
        tree.relations.iter().map(|&oid| Reference::Relation { oid, with_children: true });
    let types =
        tree.types.iter().filter(|oid| !is_built_in(**oid)).map(|oid| Reference::Type(*oid));
    functions.map(|oid| Reference::function(*oid)).chain(relations).chain(types)
}

/// Tells a refusal from inside a definition as one of the thing defined.
fn within(outer: &str, refusal: Refusal, key: &str) -> Refusal {
    let cause = refusal.message.trim_start_matches("pgleash: ");
    Refusal {
        code: if refusal.code == "25006" { refusal.code } else { "42501" },
        message: format!("pgleash: {outer} cannot be used: {cause}"),
        hint: Some(match refusal.rule {
            "restricted" => "Write the query without it.".to_owned(),
            _ => format!("Write the query without it, or ask the operator to allow it with {key}."),
        }),
        // The definition may have changed too.
        missing: None,
        ..refusal
    }
}

fn vanished(oid: Oid) -> Refusal {
    Refusal::unknown("42704", format_args!("pgleash: object {oid} is not in the catalog snapshot"))
}
