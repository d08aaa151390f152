//! Follows a write through views, partitions and foreign keys, and holds all that it sets off against
//! the policy: triggers, rules, cascades, defaults, constraints, domains and indexes.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashSet;
use pgleash_policy::{Name, Names, Operation};

use super::Scene;
use super::anatomy::{ForeignKey, Parts, Underlying};
use crate::catalog::{Oid, Relation, Tree, is_built_in};
use crate::refusal::{Refusal, Result};
use crate::vet::{Definition, references_of, vet_write};
use crate::walk::Reference;

/// `nextval(regclass)`, which a serial column's default calls.
const NEXTVAL: Oid = 1574;

/// What may happen to rows of one relation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Event<'a> {
    pub relation: Oid,
    pub operation: Operation,
    pub assigned: BTreeSet<&'a str>,
    /// Those of them that take their default in some row.
    pub defaulted: BTreeSet<&'a str>,
    pub with_children: bool,
}

#[derive(Default)]
pub(super) struct Consequences<'a> {
    /// Every relation whose rows it may change.
    pub written: BTreeSet<Oid>,
    /// Each with the table that it refers to.
    pub cascades: Vec<(Oid, &'a ForeignKey)>,
    pub runs_foreign_code: bool,
    /// Those with a trigger that can keep a row from being written.
    pub vetoable: BTreeSet<Oid>,
    /// All that its definitions lead to.
    pub references: Vec<Reference>,
}

struct Tracer<'s, 'a> {
    scene: &'s Scene<'a>,
    pending: VecDeque<Event<'a>>,
    found: Consequences<'a>,
}

impl<'a> Scene<'a> {
    pub(super) fn trace(
        &self,
        events: impl IntoIterator<Item = Event<'a>>,
    ) -> Result<Consequences<'a>> {
        let mut tracer = Tracer {
            scene: self,
            pending: events.into_iter().collect(),
            found: Consequences::default(),
        };
        let mut seen = HashSet::default();
        while let Some(event) = tracer.pending.pop_front() {
            if seen.insert(event.clone()) {
                tracer.follow(event)?;
            }
        }
        Ok(tracer.found)
    }

    /// What lies under a view, down to its table.
    pub(super) fn layers(&self, mut relation: &'a Relation) -> Result<Vec<Underlying<'a>>> {
        let (catalog, mut layers) = (self.context.catalog, Vec::<Underlying>::new());
        while !matches!(relation.kind, 'r' | 'p') {
            let under = self.anatomy.parts(relation)?.underlying(relation, catalog);
            // Views can be made to stand on each other.
            let is_new =
                |it: &Underlying| layers.iter().all(|seen| seen.relation.oid != it.relation.oid);
            let Some(under) = under.filter(|it| relation.kind == 'v' && is_new(it)) else {
                return Err(unfit(
                    &catalog.name_of(relation),
                    "is neither a table nor a plain view of one",
                ));
            };
            relation = under.relation;
            layers.push(under);
        }
        Ok(layers)
    }
}

impl<'a> Tracer<'_, 'a> {
    fn follow(&mut self, mut event: Event<'a>) -> Result<()> {
        let (scene, catalog) = (self.scene, self.scene.context.catalog);
        let Some(relation) = catalog.relations.get(event.relation) else {
            return Err(Refusal::unsupported());
        };
        let (parts, under) =
            (scene.anatomy.parts(relation)?, scene.layers(relation)?.into_iter().next());
        self.found.written.insert(relation.oid);
        let follows = |sources: &[String]| sources.iter().any(|it| event.assigned.contains(&**it));
        let generated = parts.columns.iter().filter(|it| it.is_generated && follows(&it.sources));
        let generated: Vec<_> = generated.map(|it| &*it.name).collect();
        event.assigned.extend(generated);
        self.check_reactions(&event, relation, parts)?;
        self.check_definitions(&event, relation, parts)?;
        if let Some(Underlying { relation, columns, .. }) = under {
            let lower = |names: &BTreeSet<&str>| {
                names.iter().filter_map(|it| columns.get(it).copied()).collect()
            };
            let (assigned, defaulted) = (lower(&event.assigned), lower(&event.defaulted));
            self.pending.push_back(Event {
                relation: relation.oid,
                assigned,
                defaulted,
                with_children: true,
                ..event
            });
            return Ok(());
        }
        if event.with_children && (relation.kind == 'p' || event.operation != Operation::Insert) {
            let moves_rows = event.operation == Operation::Update
                && parts.partition_key.iter().any(|it| event.assigned.contains(&**it));
            for &child in &relation.children {
                self.pending.push_back(Event {
                    relation: child,
                    defaulted: BTreeSet::new(),
                    ..event.clone()
                });
            }
            // A row that moves is deleted from one partition and inserted into another.
            let below = catalog.family(vec![relation], |it| &it.children).split_off(1);
            for partition in below.into_iter().filter(|_| moves_rows) {
                let [deletion, insertion] = [Operation::Delete, Operation::Insert]
                    .map(|operation| Event { operation, ..event.clone() });
                for event in [&deletion, &insertion] {
                    self.check_reactions(event, partition, scene.anatomy.parts(partition)?)?;
                }
                // From Postgres 15, a key onto the whole table takes that for an update.
                let is_set_off = |key: &&ForeignKey| {
                    "cnd".contains(key.on_delete)
                        && (!key.is_inherited || catalog.server_version() < 150_000)
                };
                if let Some(key) = scene.anatomy.parts(partition)?.cascades.iter().find(is_set_off)
                {
                    let why = format!(
                        "could move a row to another partition, which the foreign key {} takes for a deletion",
                        key.name
                    );
                    return Err(unfit(&catalog.name_of(relation), &why));
                }
            }
        }
        self.follow_keys(&event, relation)
    }

    fn check_reactions(&mut self, event: &Event, relation: &Relation, parts: &Parts) -> Result<()> {
        let writes = self.scene.writes;
        let is_due = |columns: &[String]| {
            event.operation != Operation::Update
                || columns.is_empty()
                || columns.iter().any(|it| event.assigned.contains(&**it))
        };
        let triggers =
            parts.triggers.iter().filter(|it| it.fires_on(event.operation) && is_due(&it.columns));
        self.found
            .vetoable
            .extend(triggers.clone().any(|it| it.is_before_row()).then_some(relation.oid));
        let triggers = triggers.map(|it| {
            ("trigger", &it.name, it.is_instead(), "writes.allow_triggers", &writes.allow_triggers)
        });
        let rules = parts.rules.iter().filter(|it| it.fires_on(event.operation));
        let rules = rules
            .map(|it| ("rule", &it.name, it.is_instead, "writes.allow_rules", &writes.allow_rules));
        for (kind, name, is_instead, key, allowed) in triggers.chain(rules) {
            let table = self.scene.context.catalog.name_of(relation);
            if is_instead {
                return Err(unfit(
                    &table,
                    &format!(
                        "has the {kind} {name} in place of the write, so its effect cannot be shown"
                    ),
                ));
            }
            let message =
                || format!("{} on {table} would run the {kind} {name}", event.operation.keyword());
            self.check_named(relation, name, (key, allowed), message)?;
            self.found.runs_foreign_code = true;
        }
        Ok(())
    }

    /// A partition has its parent's triggers and keys, under the same names.
    fn check_named(
        &self,
        relation: &Relation,
        name: &str,
        (key, allowed): (&'static str, &Names),
        message: impl Fn() -> String,
    ) -> Result<()> {
        let tables = self.scene.context.catalog.family(vec![relation], |it| &it.parents);
        if allowed.named(name).any(|it| tables.iter().any(|table| it.matches(&table.name, name))) {
            return Ok(());
        }
        let entry =
            Name { schema: tables.last().map(|it| it.name.to_string()), name: name.to_owned() };
        Err(Refusal::forbidden(key, message()).hint(format!(
            "The operator can allow that by adding {:?} to {key}.",
            entry.to_string()
        )))
    }

    fn check_definitions(
        &mut self,
        event: &Event,
        relation: &Relation,
        parts: &Parts,
    ) -> Result<()> {
        let catalog = self.scene.context.catalog;
        let references = |tree: &Tree| Vec::from_iter(references_of(tree, catalog));
        self.vet(Definition::RowPolicy, references(&parts.row_policies), relation, "a policy")?;
        let checks = parts.checks.iter().filter(|_| event.operation != Operation::Delete);
        for (name, tree) in parts.expressions.iter().chain(checks) {
            self.vet(Definition::Schema, references(tree), relation, name)?;
        }
        for (column, (name, oid)) in parts.columns.iter().zip(relation.columns()) {
            let is_given = event.assigned.contains(name);
            let is_left_out = event.operation == Operation::Insert && !is_given;
            if (is_given || is_left_out) && !is_built_in(oid) {
                self.vet(
                    Definition::Schema,
                    vec![Reference::Type(oid)],
                    relation,
                    &format!("the type of the column {name}"),
                )?;
            }
            let is_computed = column.is_generated && event.operation != Operation::Delete;
            if let Some(tree) = column
                .default
                .as_ref()
                .filter(|_| is_computed || is_left_out || event.defaulted.contains(name))
            {
                let mut references = references(tree);
                references.retain(|it| *it != Reference::function(NEXTVAL));
                self.vet(
                    Definition::Schema,
                    references,
                    relation,
                    &format!("the default of the column {name}"),
                )?;
            }
        }
        Ok(())
    }

    fn vet(
        &mut self,
        definition: Definition,
        references: Vec<Reference>,
        relation: &Relation,
        what: &str,
    ) -> Result<()> {
        let Scene { context, writes, .. } = *self.scene;
        let references: Vec<_> = references.into_iter().map(|it| (it, -1)).collect();
        let reach =
            vet_write(context, writes, Some(definition), &references).map_err(|refusal| {
                let cause = refusal.message.trim_start_matches("pgleash: ");
                let message = format_args!(
                    "{what} of {} cannot be run: {cause}",
                    context.catalog.name_of(relation)
                );
                Refusal::forbidden("writes.allow_functions", message).hint(
                    "The operator can allow the function by adding it to writes.allow_functions.",
                )
            })?;
        self.found.runs_foreign_code |= reach.runs_foreign_code;
        self.found.references.extend(reach.references);
        Ok(())
    }

    fn follow_keys(&mut self, event: &Event<'a>, relation: &'a Relation) -> Result<()> {
        let Scene { context, anatomy, writes, .. } = *self.scene;
        for key in &anatomy.parts(relation)?.cascades {
            let action = match event.operation {
                Operation::Delete => key.on_delete,
                Operation::Update
                    if key.referenced.iter().any(|it| event.assigned.contains(&**it)) =>
                {
                    key.on_update
                }
                _ => continue,
            };
            let Some(child) =
                context.catalog.relations.get(key.table).filter(|_| "cnd".contains(action))
            else {
                continue;
            };
            let message = || {
                let [parent, child] = [relation, child].map(|it| context.catalog.name_of(it));
                format!(
                    "{} on {parent} would change rows of {child}, by the foreign key {}",
                    event.operation.keyword(),
                    key.name
                )
            };
            self.check_named(
                child,
                &key.name,
                ("writes.allow_cascades", &writes.allow_cascades),
                message,
            )?;
            let operation = if action == 'c' { event.operation } else { Operation::Update };
            let columns =
                |is_so: bool| key.columns.iter().filter(|_| is_so).map(String::as_str).collect();
            let (assigned, defaulted) =
                (columns(operation == Operation::Update), columns(action == 'd'));
            self.pending.push_back(Event {
                relation: child.oid,
                operation,
                assigned,
                defaulted,
                with_children: child.kind == 'p',
            });
            if !self
                .found
                .cascades
                .iter()
                .any(|(_, known)| (&known.name, known.table) == (&key.name, key.table))
            {
                self.found.cascades.push((relation.oid, key));
            }
        }
        Ok(())
    }
}

pub(super) fn unfit(table: &Name, why: &str) -> Refusal {
    Refusal::forbidden("writes.table", format_args!("{table} {why}"))
        .hint("Call discover for what can be changed.")
}
