//! The verbs of guarded writes as they are spelled on the wire: `SELECT * FROM pgleash.propose($1)`.

use pg_query::protobuf::a_const::Val;
use pg_query::protobuf::{FuncCall, SelectStmt};
use pg_query::{Node, NodeEnum};

use crate::catalog::is_built_in;
use crate::catalog::types::{BOOL, INT8, JSON, TEXT};
use crate::query::resolve_path;
use crate::refusal::{Refusal, Result};
use crate::walk::{Walk, World};
use crate::{Context, nodes};

const SCHEMA: &str = "pgleash";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Discover,
    Propose,
    DryRun,
    Commit,
    ProposeAndCommit,
    Acts,
    Whoami,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerbCall {
    pub verb: Verb,
    /// A proposal's SQL and then its values, or what else the verb takes.
    pub operands: Vec<Operand>,
    pub note: Option<Operand>,
    /// Of the result, each with its type and the field that it shows. One without has the whole answer.
    pub columns: Vec<(String, u32, Option<&'static str>)>,
    pub parameter_types: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// `None` is NULL.
    Constant(Option<String>),
    /// From 0.
    Parameter(usize),
    Array(Vec<Operand>),
}

impl Verb {
    pub const ALL: [Self; 7] = [
        Self::Discover,
        Self::Propose,
        Self::DryRun,
        Self::Commit,
        Self::ProposeAndCommit,
        Self::Acts,
        Self::Whoami,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Discover => "discover",
            Self::Propose => "propose",
            Self::DryRun => "dry_run",
            Self::Commit => "commit",
            Self::ProposeAndCommit => "propose_and_commit",
            Self::Acts => "acts",
            Self::Whoami => "whoami",
        }
    }

    pub fn takes_sql(self) -> bool {
        matches!(self, Self::Propose | Self::ProposeAndCommit)
    }

    pub fn commits(self) -> bool {
        matches!(self, Self::Commit | Self::ProposeAndCommit)
    }

    /// The field of its answer that has an item for each row, if it gives several.
    pub fn list(self) -> Option<&'static str> {
        match self {
            Self::Discover => Some("tables"),
            Self::Acts => Some("acts"),
            _ => None,
        }
    }

    fn columns(self) -> &'static [(&'static str, u32)] {
        match self {
            Self::Discover => &[
                ("table", TEXT),
                ("operations", JSON),
                ("columns", JSON),
                ("key", JSON),
                ("refused", JSON),
            ],
            Self::Propose => &[
                ("id", TEXT),
                ("state", TEXT),
                ("expires", TEXT),
                ("checks", JSON),
                ("next", TEXT),
            ],
            Self::DryRun | Self::Commit | Self::ProposeAndCommit => &[
                ("id", TEXT),
                ("state", TEXT),
                ("row_count", INT8),
                ("changes", JSON),
                ("side_effects", JSON),
                ("returned", JSON),
                ("truncated", BOOL),
                ("next", TEXT),
            ],
            Self::Acts => &[
                ("id", TEXT),
                ("time", TEXT),
                ("state", TEXT),
                ("sql", TEXT),
                ("params", JSON),
                ("row_count", INT8),
                ("reason", TEXT),
            ],
            Self::Whoami => &[
                ("agent", TEXT),
                ("tenant", TEXT),
                ("database", TEXT),
                ("policy", TEXT),
                ("role", TEXT),
                ("writer", TEXT),
                ("writes", JSON),
            ],
        }
    }

    fn usage(self) -> (std::ops::RangeInclusive<usize>, &'static str) {
        match self {
            Self::Propose | Self::ProposeAndCommit => {
                (1..=usize::MAX, "sql, value of $1, value of $2, ..., note => '...'")
            }
            Self::DryRun | Self::Commit => (1..=1, "id"),
            Self::Discover => (0..=1, "[table]"),
            Self::Acts => (0..=1, "[id]"),
            Self::Whoami => (0..=0, ""),
        }
    }

    fn misuse(self, what: &str) -> Refusal {
        let (name, (_, operands)) = (self.name(), self.usage());
        Refusal::new("42601", "verb", format!("pgleash: {what}")).hint(format!(
            "Write SELECT * FROM pgleash.{name}({operands}), with a constant or a parameter for each argument."
        ))
    }
}

/// `None` if the query is no call of a verb.
pub(crate) fn call(select: &SelectStmt, context: &Context) -> Result<Option<VerbCall>> {
    let found = match (&select.from_clause[..], &select.target_list[..]) {
        ([item], _) => function_in_from(item),
        ([], [only]) => target(only).and_then(|(_, value)| function(value)),
        _ => None,
    };
    let named = found.and_then(|call| match &call.funcname[..] {
        [schema, name] if nodes::word(schema) == Some(SCHEMA) => Some((call, nodes::word(name)?)),
        _ => None,
    });
    let Some((call, name)) = named else { return Ok(None) };
    let Some(verb) = Verb::named(name) else {
        if context.policy.writes.is_none() || context.catalog.has_schema(SCHEMA) {
            return Ok(None);
        }
        let refusal = Refusal::new("42883", "verb", format!("pgleash: there is no verb {name}"));
        return Err(refusal
            .hint(format!("The verbs are {}.", Verb::ALL.map(Verb::name).join(", ")))
            .at(call.location));
    };
    if context.policy.writes.is_none() {
        let message = format_args!("policy \"{}\" has no writes", context.policy.name);
        let refusal = Refusal::forbidden("writes", message).hint("This agent can only read.");
        return if context.catalog.has_schema(SCHEMA) { Ok(None) } else { Err(refusal) };
    }
    let bare = SelectStmt {
        target_list: select.target_list.clone(),
        from_clause: select.from_clause.clone(),
        limit_option: select.limit_option,
        op: select.op,
        ..SelectStmt::default()
    };
    if *select != bare || call.over.is_some() || call.agg_filter.is_some() || call.func_variadic {
        return Err(verb.misuse("a verb takes no WHERE, LIMIT or other clause").at(call.location));
    }
    let parameter_types = context.param_types.to_vec();
    let mut parsed = VerbCall {
        verb,
        operands: Vec::new(),
        note: None,
        columns: columns(select, verb)?,
        parameter_types,
    };
    for argument in &call.args {
        match &argument.node {
            Some(NodeEnum::NamedArgExpr(named)) if verb.takes_sql() && named.name == "note" => {
                parsed.note =
                    named.arg.as_deref().map(|it| parsed.operand(it, context)).transpose()?;
            }
            _ => {
                let operand = parsed.operand(argument, context)?;
                parsed.operands.push(operand);
            }
        }
    }
    if !verb.usage().0.contains(&parsed.operands.len()) {
        let message = format!("{} does not take {} arguments", verb.name(), parsed.operands.len());
        return Err(verb.misuse(&message).at(call.location));
    }
    parsed.parameter_types.iter_mut().filter(|it| **it == 0).for_each(|it| *it = TEXT);
    Ok(Some(parsed))
}

impl VerbCall {
    /// A cast says how a driver sends a parameter. Values reach the proposal as text.
    fn operand(&mut self, node: &Node, context: &Context) -> Result<Operand> {
        let (value, cast) = match &node.node {
            Some(NodeEnum::TypeCast(cast)) => (nodes::inner(&cast.arg), cast.type_name.as_ref()),
            value => (value.as_ref(), None),
        };
        let verb = self.verb;
        let unfit = || {
            verb.misuse("a verb's argument must be a constant or a parameter")
                .at(nodes::location(node))
        };
        match value {
            Some(NodeEnum::AConst(constant)) => Ok(Operand::Constant(match &constant.val {
                None => None,
                Some(Val::Sval(it)) => Some(it.sval.clone()),
                Some(Val::Ival(it)) => Some(it.ival.to_string()),
                Some(Val::Fval(it)) => Some(it.fval.clone()),
                Some(Val::Boolval(it)) => Some(it.boolval.to_string()),
                Some(Val::Bsval(_)) => return Err(unfit()),
            })),
            Some(NodeEnum::AArrayExpr(array)) => {
                let item = |node: &Node| {
                    let item = self.operand(node, context)?;
                    // An array's text would become one element, and not a dimension.
                    let is_array = match (&item, &node.node) {
                        (Operand::Array(_), _) => false,
                        (Operand::Parameter(at), _)
                            if context.catalog.element(self.parameter_types[*at]).is_some() =>
                        {
                            true
                        }
                        (_, Some(NodeEnum::TypeCast(cast))) => {
                            cast.type_name.as_ref().is_some_and(|it| !it.array_bounds.is_empty())
                        }
                        _ => false,
                    };
                    if is_array { Err(unfit()) } else { Ok(item) }
                };
                array.elements.iter().map(item).collect::<Result<_>>().map(Operand::Array)
            }
            Some(NodeEnum::ParamRef(parameter))
                if let Ok(number @ 1..) = u16::try_from(parameter.number) =>
            {
                let Context { catalog, policy, search_path, .. } = *context;
                let path = resolve_path(catalog, search_path.role(), search_path.setting())?;
                let cast = cast
                    .map(|name| Walk::new(World { catalog, path: &path, policy }).named_type(name));
                let (at, types) = (usize::from(number) - 1, &mut self.parameter_types);
                types.resize(types.len().max(at + 1), 0);
                if types[at] == 0 {
                    // An enum or an extension's type travels as text.
                    types[at] = cast
                        .transpose()?
                        .map(|it| catalog.base(it))
                        .filter(|it| is_built_in(*it))
                        .unwrap_or(0);
                }
                Ok(Operand::Parameter(at))
            }
            _ => Err(unfit()),
        }
    }
}

fn columns(select: &SelectStmt, verb: Verb) -> Result<Vec<(String, u32, Option<&'static str>)>> {
    let mut columns = Vec::new();
    for (label, value) in select.target_list.iter().filter_map(target) {
        let label = |name: &str| if label.is_empty() { name } else { label }.to_owned();
        if select.from_clause.is_empty() {
            return Ok(vec![(label(verb.name()), JSON, None)]);
        }
        let is_wanted = |name: &str| {
            matches!(&value.node, Some(NodeEnum::ColumnRef(it))
            if it.fields.last().is_some_and(|last| nodes::word(last).is_none_or(|word| word == name)))
        };
        let (before, all) = (columns.len(), verb.columns().iter());
        columns.extend(
            all.clone().filter(|it| is_wanted(it.0)).map(|it| (label(it.0), it.1, Some(it.0))),
        );
        if columns.len() == before || columns.len() > 100 {
            let names = Vec::from_iter(all.map(|it| it.0)).join(", ");
            return Err(verb
                .misuse(&format!("select * or some of the columns {names}"))
                .at(nodes::location(value)));
        }
    }
    Ok(columns)
}

fn target(node: &Node) -> Option<(&str, &Node)> {
    let Some(NodeEnum::ResTarget(target)) = &node.node else { return None };
    Some((&target.name, target.val.as_deref()?))
}

fn function(node: &Node) -> Option<&FuncCall> {
    if let Some(NodeEnum::FuncCall(call)) = &node.node { Some(call) } else { None }
}

fn function_in_from(item: &Node) -> Option<&FuncCall> {
    let Some(NodeEnum::RangeFunction(range)) = &item.node else { return None };
    let [Node { node: Some(NodeEnum::List(pair)) }] = &range.functions[..] else { return None };
    function(pair.items.first().filter(|_| !range.ordinality && range.coldeflist.is_empty())?)
}
