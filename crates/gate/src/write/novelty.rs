//! Which of a write's values are new by nature, so that a commit need not repeat those of the dry run.
//! An agent must not get a value of its choice past a reviewer that way, so its own expressions
//! earn little.

use pg_query::protobuf::SqlValueFunctionOp;
use pg_query::{Node, NodeEnum};
use pgleash_policy::{Operation, WritableTable};

use super::anatomy::Column;
use super::{Face, Scene};
use crate::catalog::is_built_in;
use crate::nodes;
use crate::refusal::Result;
use crate::walk::{Assignment, Dml};

const CLOCKS: [&str; 4] =
    ["now", "transaction_timestamp", "statement_timestamp", "clock_timestamp"];
const GENERATORS: [&str; 5] =
    ["gen_random_uuid", "uuidv4", "uuidv7", "uuid_generate_v4", "uuid_generate_v7"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    /// It must come out the same.
    None,
    /// If it is a time, it may move as far as the clock has.
    Timely,
    /// It may be anything.
    Fresh,
}

impl<'a> Scene<'a> {
    /// For each column of the face, in an inserted row and in an updated one.
    pub(super) fn novelties(
        &self,
        dml: &Dml<'a>,
        face: &Face,
        listed: &WritableTable,
    ) -> Result<[Vec<Novelty>; 2]> {
        let layers = self.layers(dml.relation)?;
        let own = self.anatomy.parts(dml.relation)?;
        let stored = self.anatomy.parts(layers.last().map_or(dml.relation, |it| it.relation))?;
        // `excluded` has what an upsert would have inserted. A generated value there may have any other in it.
        let (mut both, mut excluded) = ([Vec::new(), Vec::new()], Vec::new());
        for (is_insert, assignments) in [(true, &dml.inserted), (false, &dml.updated)] {
            let inserted = |name: &str| {
                Some(*excluded.get(face.columns.iter().position(|it| it.name == name)?)?)
            };
            let mut all = Vec::new();
            for column in &face.columns {
                let definitions = [
                    own.column(&column.name),
                    column.stored.as_ref().and_then(|it| stored.column(it)),
                ];
                let mut definitions = definitions
                    .into_iter()
                    .flatten()
                    .filter(|it| it.is_identity || it.default.is_some());
                let default = definitions.next().map_or(Novelty::None, |it| self.of_default(it));
                all.push(match assignments.iter().find(|it| it.column == column.name) {
                    Some(assignment) if assignment.is_partial => Novelty::None,
                    Some(assignment) => of_values(assignment, default, inserted),
                    None if listed.new_by_nature.contains(&column.name) => Novelty::Fresh,
                    None if is_insert => default,
                    None => Novelty::None,
                });
            }
            if is_insert && dml.operation == Operation::Insert {
                excluded.clone_from(&all);
            }
            // What is generated from such a value is one too, even if the agent cannot see its source.
            let is_new = |source: &String| match face.place_of(source) {
                Some(at) => all[at] != Novelty::None,
                None => {
                    is_insert
                        && stored
                            .column(source)
                            .is_some_and(|it| self.of_default(it) != Novelty::None)
                }
            };
            let derived =
                stored.columns.iter().filter(|it| it.is_generated && it.sources.iter().any(is_new));
            for at in Vec::from_iter(derived.filter_map(|it| face.place_of(&it.name))) {
                all[at] = Novelty::Fresh;
            }
            both[usize::from(!is_insert)] = all;
        }
        Ok(both)
    }

    fn of_default(&self, column: &Column) -> Novelty {
        let functions = column.default.iter().flat_map(|it| &it.functions);
        let mut functions = functions.filter_map(|oid| self.context.catalog.functions.get(*oid));
        let varies = functions
            .any(|it| it.is_volatile || is_built_in(it.oid) && CLOCKS.contains(&&*it.name));
        if column.is_identity || column.reads_clock || varies {
            Novelty::Fresh
        } else {
            Novelty::None
        }
    }
}

fn of_values(
    assignment: &Assignment,
    default: Novelty,
    inserted: impl Fn(&str) -> Option<Novelty>,
) -> Novelty {
    let of = |value: &&Node| match &value.node {
        Some(NodeEnum::AConst(_) | NodeEnum::ParamRef(_)) => None,
        Some(NodeEnum::SetToDefault(_)) => Some(default),
        Some(NodeEnum::ColumnRef(column))
            if let [item, name] = &column.fields[..]
                && nodes::word(item) == Some("excluded") =>
        {
            Some(nodes::word(name).and_then(&inserted).unwrap_or(Novelty::None))
        }
        _ if is_generator(value) => Some(Novelty::Fresh),
        _ if reads_clock(value) => Some(Novelty::Timely),
        _ => Some(Novelty::None),
    };
    assignment.values.iter().filter_map(of).min().unwrap_or(Novelty::None)
}

/// A bare call, or one that is cast to text.
fn is_generator(value: &Node) -> bool {
    let call = match &value.node {
        Some(NodeEnum::TypeCast(cast))
            if cast.type_name.as_ref().and_then(|it| nodes::word(it.names.last()?))
                == Some("text") =>
        {
            nodes::inner(&cast.arg)
        }
        other => other.as_ref(),
    };
    matches!(call, Some(NodeEnum::FuncCall(call)) if call.args.is_empty()
        && nodes::qualified(&call.funcname).is_ok_and(|it| GENERATORS.contains(&it.name)))
}

/// In the usual places. To miss one only has a commit refused.
fn reads_clock(value: &Node) -> bool {
    let any = |nodes: &[Node]| nodes.iter().any(reads_clock);
    let inside = |node: &Option<Box<Node>>| node.as_deref().is_some_and(reads_clock);
    match &value.node {
        Some(NodeEnum::SqlvalueFunction(it)) => {
            it.op <= SqlValueFunctionOp::SvfopLocaltimestampN as i32
        }
        Some(NodeEnum::FuncCall(it)) => {
            nodes::qualified(&it.funcname).is_ok_and(|it| CLOCKS.contains(&it.name))
                || any(&it.args)
        }
        Some(NodeEnum::AExpr(it)) => inside(&it.lexpr) || inside(&it.rexpr),
        Some(NodeEnum::TypeCast(it)) => inside(&it.arg),
        Some(NodeEnum::CoalesceExpr(it)) => any(&it.args),
        Some(NodeEnum::MinMaxExpr(it)) => any(&it.args),
        Some(NodeEnum::CaseExpr(it)) => any(&it.args) || inside(&it.defresult),
        Some(NodeEnum::CaseWhen(it)) => inside(&it.result),
        _ => false,
    }
}
