//! Judges a proposed write. Nothing is asked of Postgres until it has passed, since planning runs functions.

mod anatomy;
mod approved;
mod face;
mod footprint;
mod instrument;
mod novelty;
mod offer;
mod reach;
mod reads;

use std::ops::Range;
use std::sync::Arc;

use pgleash_policy::{Operation, WritableTable, Writes};

use crate::approved::Ruling;
use crate::cache::Sighting;
use crate::catalog::{Path, QualifiedName, Relation, is_built_in};
use crate::parser::Source;
use crate::query::resolve_path;
use crate::refusal::{Refusal, Result};
use crate::tokens::Tokens;
use crate::vet::{Reached, vet_write};
use crate::walk::{Assignment, Dml, Found, Reference, Walk, World};
use crate::{Approved, Context, Kind, nodes, spelling};
pub use anatomy::Anatomy;
pub use approved::{ApprovedWrite, Cascade};
pub use face::{Face, FaceColumn};
pub use footprint::Footprint;
use instrument::Instrumented;
pub use novelty::Novelty;
pub use offer::{Offer, discover};
use reach::{Consequences, Event};

struct Scene<'a> {
    context: &'a Context<'a>,
    anatomy: &'a Anatomy,
    path: &'a Path<'a>,
    writes: &'a Writes,
}

/// The search path of `context` is the writing role's.
pub fn judge_write(sql: &Arc<str>, context: &Context, anatomy: &Anatomy) -> Result<ApprovedWrite> {
    let Context { catalog, policy, search_path, .. } = *context;
    let path = resolve_path(catalog, search_path.role(), search_path.setting())?;
    let tokens = Tokens::scan(sql)?;
    spelling::check(&tokens, catalog)?;
    instrument::check_names(&tokens)?;
    let source = Source::new(&tokens, catalog.server_version());
    let judged = source.parse(|statements| {
        let ([statement], Some(range)) = (statements, tokens.statements().next()) else {
            return Err(not_one_write());
        };
        let mut walk = Walk::new(World { catalog, path: &path, policy });
        walk.declare_parameters(&tokens, &[])?;
        let statement = nodes::inner(&statement.stmt).ok_or_else(Refusal::unsupported)?;
        let dml = walk.write(statement)?.ok_or_else(not_one_write)?;
        Scene::new(context, anatomy, &path)?.judge(sql, (&tokens, range), &dml, walk.finish())
    });
    judged.map_err(|refusal| source.place(in_terms_of_writes(refusal), None))
}

impl<'a> Scene<'a> {
    fn new(context: &'a Context<'a>, anatomy: &'a Anatomy, path: &'a Path<'a>) -> Result<Self> {
        let writes = context
            .policy
            .writes
            .as_ref()
            .ok_or_else(|| Refusal::write("this agent cannot write"))?;
        Ok(Self { context, anatomy, path, writes })
    }

    fn find(&self, listed: &WritableTable) -> Option<&'a Relation> {
        let name = QualifiedName { schema: listed.name.schema.as_deref(), name: &listed.name.name };
        self.path.find(&self.context.catalog.relations, name).filter(|it| !is_built_in(it.oid))
    }

    fn judge(
        &self,
        text: &Arc<str>,
        (tokens, range): (&Tokens, Range<usize>),
        dml: &Dml<'a>,
        found: Found<'a>,
    ) -> Result<ApprovedWrite> {
        let (catalog, place) = (self.context.catalog, dml.table.location);
        let listed = self.check_listed(dml)?;
        if let Some(call) = found.set_configs.first() {
            return Err(Refusal::forbidden("setting", "set_config cannot be used in a write")
                .hint("Leave out the call.")
                .at(call.location));
        }
        let reach = vet_write(self.context, self.writes, None, &found.references)?;
        let mentions = found.mentions.unwrap_or_default();
        self.check_grants(&mentions, &reach)?;
        let face = self.face(dml.relation).map_err(|it| it.at(place))?;
        dml.inserted
            .iter()
            .chain(&dml.updated)
            .try_for_each(|it| check_column(it, listed, &face))?;
        let consequences = self.trace(events(dml)).map_err(|it| it.at(place))?;
        let written = || consequences.written.iter().filter_map(|oid| catalog.relations.get(*oid));
        self.check_row_security(
            reach.relations.iter().map(|it| it.oid).chain(written().map(|it| it.oid)),
        )?;

        let runs_foreign_code = reach.runs_foreign_code || consequences.runs_foreign_code;
        let instrumented = Instrumented::new(
            (tokens, range.clone()),
            dml,
            &face,
            runs_foreign_code,
            self.writes.max_rows,
        )?;
        let novelties = self.novelties(dml, &face, listed)?;
        let (faces, cascades) = self.cascades(face, &consequences);
        let is_lockable = |it: &&Relation| {
            self.path.can_use(*it) && (it.parents.is_empty() || it.oid == dml.relation.oid)
        };
        let lock = |verb, it: &Relation| {
            format!("{verb} FROM ONLY {}", face::qualified(&catalog.name_of(it)))
        };
        let read = mentions
            .items
            .iter()
            .map(|it| it.1)
            .filter(|it| !consequences.written.contains(&it.oid));
        let mut locks: Vec<_> =
            written().filter(is_lockable).map(|it| lock("DELETE", it)).collect();
        locks.extend(std::collections::BTreeSet::from_iter(read.map(|it| lock("SELECT", it))));
        let shown = faces.iter().filter_map(|it| {
            self.path.find(
                &catalog.relations,
                QualifiedName { schema: it.name.schema.as_deref(), name: &it.name.name },
            )
        });
        let relations = written()
            .chain(shown)
            .map(|it| Reference::Relation { oid: it.oid, with_children: false });
        let references = Vec::from_iter(
            relations.chain(reach.references).chain(consequences.references.iter().cloned()),
        );
        let is_unlocked = |it: &Reference| match it {
            Reference::Function { oid, .. } | Reference::Type(oid) => !is_built_in(*oid),
            _ => false,
        };
        let reading = |relations: Vec<Reached>| {
            let ruling = Ruling {
                relations: relations.into(),
                meets_row_security: reach.meets_row_security,
                parameter_count: tokens.parameters().max().unwrap_or(0) as usize,
                ..Ruling::new(Kind::Empty, range.clone(), self.writes.max_rows)
            };
            Approved::new(text, tokens, Arc::new(ruling), Sighting::First)
        };
        let changed =
            written().map(|it| Reached { oid: it.oid, with_children: false, named: None });
        let secured = consequences
            .cascades
            .iter()
            .filter_map(|it| catalog.relations.get(it.1.table))
            .filter(|it| it.has_row_security);
        Ok(ApprovedWrite {
            operation: dml.operation,
            outlasts_locks: references.iter().any(is_unlocked)
                || written().any(|it| !is_lockable(&it) || it.kind == 'p'),
            footprint: Footprint::new(self.context, references.iter().cloned()),
            has_side_effects: runs_foreign_code || !consequences.cascades.is_empty(),
            confidential: catalog
                .confidential_in(&reading(changed.chain(reach.relations.clone()).collect())),
            reading: reading(reach.relations),
            secured: catalog
                .family(secured.collect(), |it| &it.children)
                .iter()
                .map(|it| it.oid)
                .collect(),
            may_skip_rows: faces[0].tables.iter().any(|it| consequences.vetoable.contains(it)),
            has_hidden_columns: written()
                .filter(|it| it.kind != 'v')
                .any(|table| !faces.iter().any(|it| it.is_whole && it.tables.contains(&table.oid))),
            text: text.clone(),
            faces,
            cascades,
            novelties,
            locks,
            runs_foreign_code,
            instrumented,
            references,
        })
    }

    fn check_listed(&self, dml: &Dml) -> Result<&'a WritableTable> {
        let (name, policy) =
            (self.context.catalog.name_of(dml.relation), &self.context.policy.name);
        let is_meant = |it: &&WritableTable| {
            it.name.name == name.name && self.find(it).is_some_and(|it| it.oid == dml.relation.oid)
        };
        let refuse = |rule, message: String| {
            Refusal::forbidden(rule, message)
                .hint("Call discover for what can be changed.")
                .at(dml.table.location)
        };
        let listed = self.writes.tables.iter().find(is_meant);
        let listed = listed.ok_or_else(|| {
            refuse("writes.tables", format!("policy \"{policy}\" allows no write on {name}"))
        })?;
        match events(dml).map(|it| it.operation).find(|it| !listed.operations.contains(it)) {
            Some(other) => Err(refuse(
                "writes.operations",
                format!("policy \"{policy}\" allows no {} on {name}", other.keyword()),
            )),
            None => Ok(listed),
        }
    }

    /// The rows of a cascade can be shown where the agent sees both ends of its key.
    fn cascades(&self, target: Face, consequences: &Consequences<'a>) -> (Vec<Face>, Vec<Cascade>) {
        let (mut faces, mut cascades) = (vec![target], Vec::new());
        for (parent, key) in &consequences.cascades {
            let place =
                |faces: &[Face], table| faces.iter().position(|it| it.tables.contains(table));
            if place(&faces, &key.table).is_none() {
                faces.extend(
                    self.context
                        .catalog
                        .relations
                        .get(key.table)
                        .and_then(|it| self.face_of_table(it)),
                );
            }
            let shown = || {
                let (parent, child) = (place(&faces, parent)?, place(&faces, &key.table)?);
                let (referenced, columns) = (
                    faces[parent].places_of(&key.referenced)?,
                    faces[child].places_of(&key.columns)?,
                );
                let (on_delete, on_update) = (key.on_delete, key.on_update);
                faces[child].key.as_ref().map(|_| Cascade {
                    parent,
                    child,
                    referenced,
                    columns,
                    on_delete,
                    on_update,
                })
            };
            cascades.extend(shown());
        }
        (faces, cascades)
    }
}

/// One, or for an upsert two.
fn events<'a>(dml: &Dml<'a>) -> impl Iterator<Item = Event<'a>> {
    let event = |operation, assignments: &[Assignment<'a>]| Event {
        relation: dml.relation.oid,
        operation,
        assigned: assignments.iter().map(|it| it.column).collect(),
        defaulted: assignments
            .iter()
            .filter(|it| it.may_take_default)
            .map(|it| it.column)
            .collect(),
        with_children: dml.table.inh || dml.operation == Operation::Insert,
    };
    let first = (dml.operation != Operation::Update).then(|| event(dml.operation, &dml.inserted));
    first
        .into_iter()
        .chain((!dml.updated.is_empty()).then(|| event(Operation::Update, &dml.updated)))
}

/// A value that cannot be shown cannot be approved.
fn check_column(assignment: &Assignment, listed: &WritableTable, face: &Face) -> Result<()> {
    let why = match face.column(assignment.column) {
        _ if !listed.lists(assignment.column) => "is not among the columns that the policy lists",
        None => "is not one that both of the agent's roles may read",
        Some(column) if column.stored.is_none() => "is masked or computed",
        Some(_) => return Ok(()),
    };
    let message = format_args!("the column {} of {} {why}", assignment.column, face.name);
    Err(Refusal::forbidden("writes.columns", message)
        .hint("Name the columns to set. Call discover for those that can be.")
        .at(assignment.location))
}

fn not_one_write() -> Refusal {
    Refusal::forbidden("writes.statement", "a proposal is exactly one INSERT, UPDATE or DELETE")
        .hint("Propose each write by itself. An upsert is INSERT ... ON CONFLICT, and a read needs no proposal.")
}

/// The rules that it shares with reads are worded for those.
fn in_terms_of_writes(mut refusal: Refusal) -> Refusal {
    if refusal.rule == "read_only" {
        refusal.rule = "writes.statement";
        refusal.message += ", and a proposal makes one change only";
        refusal.hint = Some(
            "Leave it out, or propose it by itself. For a sequence's next value, write DEFAULT."
                .to_owned(),
        );
    }
    refusal.message = refusal.message.replace("safe in a read", "safe in a write");
    refusal.hint = refusal.hint.map(|hint| match refusal.rule {
        "function" => hint
            .replace("with allow_views", "with allow_functions")
            .replace(" allow_functions", " writes.allow_functions"),
        _ => hint,
    });
    refusal
}
