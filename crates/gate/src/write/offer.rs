//! What an agent may change, by the very checks that a proposal meets.

use std::collections::BTreeSet;

use pgleash_policy::{Name, Operation, WritableTable};

use super::reach::{Event, unfit};
use super::{Anatomy, Scene};
use crate::Context;
use crate::catalog::Relation;
use crate::query::resolve_path;
use crate::refusal::{Refusal, Result};
use crate::vet::vet_write;
use crate::walk::Reference;

pub struct Offer {
    pub table: Name,
    pub operations: Vec<Operation>,
    /// Those that the policy lists and that would be refused.
    pub refused: Vec<(Operation, Refusal)>,
    pub columns: Vec<OfferedColumn>,
    pub key: Vec<String>,
}

pub struct OfferedColumn {
    pub name: String,
    pub type_name: String,
    pub has_default: bool,
    /// Those that may give it a value.
    pub operations: Vec<Operation>,
}

/// An offer for each listed table that exists.
pub fn discover(context: &Context, anatomy: &Anatomy) -> Result<Vec<Offer>> {
    let path =
        resolve_path(context.catalog, context.search_path.role(), context.search_path.setting())?;
    let scene = Scene::new(context, anatomy, &path)?;
    let tables =
        scene.writes.tables.iter().filter_map(|listed| Some((scene.find(listed)?, listed)));
    Ok(tables.map(|(relation, listed)| scene.offer(relation, listed)).collect())
}

impl<'a> Scene<'a> {
    fn offer(&self, relation: &'a Relation, listed: &WritableTable) -> Offer {
        let (operations, refused, columns, key) = Default::default();
        let mut offer = Offer {
            table: self.context.catalog.name_of(relation),
            operations,
            refused,
            columns,
            key,
        };
        if let Err(refusal) = self.fill(&mut offer, relation, listed) {
            offer.refused = listed.operations.iter().map(|it| (*it, refusal.clone())).collect();
        }
        offer
    }

    fn fill(
        &self,
        offer: &mut Offer,
        relation: &'a Relation,
        listed: &WritableTable,
    ) -> Result<()> {
        let itself = Reference::Relation { oid: relation.oid, with_children: true };
        let reach = vet_write(self.context, self.writes, None, &[(itself, -1)])?;
        self.check_row_security(reach.relations.iter().map(|it| it.oid))?;
        let (face, parts) = (self.face(relation)?, self.anatomy.parts(relation)?);
        let stored =
            self.anatomy.parts(self.layers(relation)?.last().map_or(relation, |it| it.relation))?;
        offer.key = face.key.iter().flatten().map(|at| face.columns[*at].name.clone()).collect();
        let mut settable = Vec::new();
        for column in &face.columns {
            let base = column.stored.as_ref().and_then(|it| stored.column(it));
            let has_default = base.is_some_and(|it| it.is_identity || it.default.is_some());
            let is_settable = listed.lists(&column.name) && base.is_some_and(|it| !it.is_generated);
            settable.extend(
                parts
                    .column(&column.name)
                    .filter(|_| is_settable)
                    .map(|it| (offer.columns.len(), it)),
            );
            let (name, type_name) = (column.name.clone(), column.type_name.clone());
            offer.columns.push(OfferedColumn {
                name,
                type_name,
                has_default,
                operations: Vec::new(),
            });
        }
        for &operation in &listed.operations {
            let event = |assigned| Event {
                relation: relation.oid,
                operation,
                assigned,
                defaulted: BTreeSet::new(),
                with_children: true,
            };
            let granted = || {
                settable.iter().filter(move |(_, it)| match operation {
                    Operation::Insert => it.can_insert,
                    Operation::Update => it.can_update,
                    Operation::Delete => false,
                })
            };
            let mut outcome =
                Err(unfit(&face.name, "has no grant for that to both of the agent's roles"));
            let mut passed = Vec::new();
            if operation == Operation::Update {
                // A trigger or a cascade may hang on one column.
                for (at, column) in granted() {
                    let traced =
                        self.trace([event([&*column.name].into())]).map(|_| passed.push(*at));
                    outcome = outcome.or(traced);
                }
            } else if granted().next().is_some()
                || operation == Operation::Delete && parts.can_delete && !face.columns.is_empty()
            {
                let assigned = granted().map(|(_, it)| &*it.name).collect();
                outcome =
                    self.trace([event(assigned)]).map(|_| passed.extend(granted().map(|it| it.0)));
            }
            passed.into_iter().for_each(|at| offer.columns[at].operations.push(operation));
            match outcome {
                Ok(()) => offer.operations.push(operation),
                Err(refusal) => offer.refused.push((operation, refusal)),
            }
        }
        Ok(())
    }
}
