//! The statements that hold a query or name a relation.

use pg_query::protobuf::{CopyStmt, LockStmt, PrepareStmt, Token};
use pg_query::{LockMode, NodeEnum};

use crate::approved::Ruling;
use crate::catalog::{Catalog, Path, is_built_in};
use crate::explain::Explain;
use crate::kind::Kind;
use crate::limit::Limit;
use crate::lookup::{Template, is_by_keys_of_partitions};
use crate::parser::Source;
use crate::refusal::{Location, Refusal, Result};
use crate::tokens::Tokens;
use crate::walk::{Reference, Walk, World};
use crate::{Context, nodes, settings, vet};

const CURSOR_OPT_BINARY: i32 = 0x01;
const CURSOR_OPT_HOLD: i32 = 0x20;

/// The proxy's own prepared statements have names that start with this.
const RESERVED_PREFIX: &str = "pgleash";

/// A ruling whose references have yet to be held against the policy.
pub(crate) struct Draft {
    pub ruling: Ruling,
    pub references: Vec<(Reference, Location)>,
    pub explain: Option<Explain>,
}

impl Draft {
    pub fn vet(self, context: &Context) -> Result<Ruling> {
        let Self { mut ruling, references, explain } = self;
        let reach = vet::vet(context, &references)?;
        if reach.resolves_late && ruling.changes.iter().any(|change| change.name == "search_path") {
            return Err(Refusal::forbidden(
                "setting",
                "a statement that sets search_path cannot also call a user-defined function",
            )
            .hint("Set search_path in a statement of its own."));
        }
        if reach.reads_catalogs && !reach.reads_data && !reach.runs_foreign_code {
            ruling.row_cap = context.policy.max_catalog_rows;
        }
        ruling.is_explain = explain.is_some();
        if let Some(explain) = explain.filter(|_| reach.meets_row_security) {
            explain.withhold_estimates(&mut ruling)?;
        }
        ruling.is_by_keys &= !reach.runs_foreign_code && !reach.resolves_late;
        ruling.template.take_if(|_| !ruling.is_by_keys);
        // A lookup has one row at most.
        ruling.limit.take_if(|_| ruling.template.is_some());
        ruling.depends_on_values |= reach.depends_on_agent;
        Ok(Ruling {
            runs_foreign_code: reach.runs_foreign_code,
            resolves_late: reach.resolves_late,
            reads_data: reach.reads_data || reach.runs_foreign_code,
            meets_row_security: reach.meets_row_security,
            relations: reach.relations.into(),
            ..ruling
        })
    }
}

pub(crate) fn resolve_path<'a>(
    catalog: &'a Catalog,
    role: &str,
    setting: &str,
) -> Result<Path<'a>> {
    catalog.path(role, setting).ok_or_else(|| {
        Refusal::unknown(
            "42704",
            format_args!("pgleash: role \"{role}\" is not in the catalog snapshot"),
        )
    })
}

pub(crate) fn draft(
    statement: &NodeEnum,
    mut ruling: Ruling,
    source: &Source,
    context: &Context,
) -> Result<Draft> {
    let Context { catalog, policy, search_path, param_types, .. } = *context;
    let path = resolve_path(catalog, search_path.role(), search_path.setting())?;
    let world = World { catalog, path: &path, policy };
    let mut walk = Walk::new(world);
    walk.declare_parameters(source.tokens, param_types)?;
    ruling.is_housekeeping = false;
    ruling.kind = visit(statement, &mut walk, source, context, &mut ruling)?;
    let found = walk.finish();
    if !matches!(ruling.kind, Kind::Prepare { .. }) {
        ruling.parameter_count = source.tokens.parameters().max().unwrap_or(0) as usize;
    }

    let select = match statement {
        NodeEnum::SelectStmt(select) => Some(&**select),
        _ => None,
    };
    for call in &found.set_configs {
        if ruling.kind != Kind::Read {
            let refusal = Refusal::forbidden(
                "setting",
                "set_config cannot be used in a cursor or a prepared statement",
            );
            return Err(refusal.hint("Use SET, or a plain SELECT.").at(call.location));
        }
        settings::set_config(call, select, source, &world, context, &mut ruling)
            .map_err(|refusal| refusal.at(call.location))?;
    }
    ruling.replacements.sort_by_key(|(span, _)| span.start);
    ruling.depends_on_values |=
        found.references.iter().any(|(reference, _)| matches!(reference, Reference::TypeNamed(_)));
    ruling.is_housekeeping |= is_unlock_all(source.tokens, &ruling, catalog);
    if let Some(select) = select.filter(|_| !found.rules_out_lookup && !ruling.depends_on_values) {
        ruling.template = Template::new(select, source, &ruling.tokens, &world, param_types);
        let is_partitioned = |(reference, _): &(Reference, _)| matches!(reference, Reference::Relation { oid, .. } if catalog.relations.get(*oid).is_some_and(|it| it.kind == 'p'));
        ruling.is_by_keys = ruling.template.is_some()
            || found.references.iter().any(is_partitioned)
                && is_by_keys_of_partitions(select, source, &world, param_types);
    }
    let explain = match statement {
        NodeEnum::ExplainStmt(explain) => {
            Some(Explain::new(explain, source.tokens, ruling.tokens.start))
        }
        _ => None,
    };
    explain.iter().for_each(|explain| explain.note_what_runs(source.tokens, &mut ruling));
    Ok(Draft { ruling, references: found.references, explain })
}

fn visit<'a>(
    statement: &'a NodeEnum,
    walk: &mut Walk<'a>,
    source: &Source,
    context: &Context,
    ruling: &mut Ruling,
) -> Result<Kind> {
    match statement {
        NodeEnum::ExplainStmt(explain) => match nodes::inner(&explain.query) {
            Some(inner @ NodeEnum::ExecuteStmt(_)) => visit(inner, walk, source, context, ruling),
            Some(NodeEnum::DeclareCursorStmt(declare)) => {
                walk.query(nodes::inner(&declare.query)).map(|()| Kind::Read)
            }
            inner => walk.query(inner).map(|()| Kind::Read),
        },
        NodeEnum::DeclareCursorStmt(declare) => {
            walk.query(nodes::inner(&declare.query))?;
            ruling.planned = Some(ruling.tokens.clone());
            ruling.is_binary = declare.options & CURSOR_OPT_BINARY != 0;
            Ok(Kind::Declare {
                cursor: declare.portalname.clone(),
                hold: declare.options & CURSOR_OPT_HOLD != 0,
            })
        }
        NodeEnum::ExecuteStmt(execute) => {
            check_not_reserved(&execute.name)?;
            walk.arguments(&execute.params)?;
            ruling.planned = Some(ruling.tokens.clone());
            Ok(Kind::Execute { name: execute.name.clone() })
        }
        NodeEnum::PrepareStmt(statement) => prepare(statement, walk, source, ruling),
        NodeEnum::CopyStmt(statement) => copy(statement, walk, source, context, ruling),
        NodeEnum::LockStmt(statement) => lock(statement, walk, ruling),
        select => {
            ruling.planned = Some(ruling.tokens.clone());
            ruling.limit = Some(Limit::new(Some(select), ruling.tokens.clone(), source));
            walk.query(Some(select)).map(|()| Kind::Read)
        }
    }
}

fn prepare<'a>(
    statement: &'a PrepareStmt,
    walk: &mut Walk<'a>,
    source: &Source,
    ruling: &mut Ruling,
) -> Result<Kind> {
    let PrepareStmt { name, argtypes, query } = statement;
    let tokens = source.tokens;
    check_not_reserved(name)?;
    let types = argtypes.iter().map(|node| match &node.node {
        Some(NodeEnum::TypeName(name)) => walk.named_type(name),
        _ => Err(Refusal::unsupported()),
    });
    let types = types.collect::<Result<Vec<_>>>()?;
    walk.declare_parameters(tokens, &types)?;
    walk.query(nodes::inner(query))?;
    let keyword =
        tokens.find_outermost(ruling.tokens.clone(), Token::As).ok_or_else(Refusal::unsupported)?;
    ruling.limit = Some(Limit::new(nodes::inner(query), keyword + 1..ruling.tokens.end, source));
    ruling.is_housekeeping = true;
    Ok(Kind::Prepare { name: name.clone() })
}

fn check_not_reserved(name: &str) -> Result<()> {
    if !name.starts_with(RESERVED_PREFIX) {
        return Ok(());
    }
    let message = format_args!("names that start with \"{RESERVED_PREFIX}\" are reserved");
    Err(Refusal::forbidden("statement", message).hint("Give the statement another name."))
}

fn copy<'a>(
    statement: &'a CopyStmt,
    walk: &mut Walk<'a>,
    source: &Source,
    context: &Context,
    ruling: &mut Ruling,
) -> Result<Kind> {
    let CopyStmt {
        relation,
        query,
        attlist: _,
        is_from,
        is_program,
        filename: _,
        options,
        where_clause,
    } = statement;
    if *is_from {
        return Err(Refusal::write("COPY FROM is a write"));
    }
    let tokens = source.tokens;
    // The tree does not tell STDOUT from a file with an empty name.
    let is_to_client = |&at: &usize| {
        tokens.is(at, Token::To)
            && (tokens.is(at + 1, Token::Stdout) || tokens.is(at + 1, Token::Stdin))
    };
    let to = tokens.find_outermost(ruling.tokens.clone(), Token::To).filter(is_to_client);
    let Some(to) =
        to.filter(|_| !is_program && statement.filename.is_empty() && where_clause.is_none())
    else {
        return Err(Refusal::forbidden("copy", "COPY to a file or a program is not allowed")
            .hint("Run the query as a SELECT."));
    };
    if let Some(relation) = relation {
        walk.relation(relation)?;
    } else {
        walk.query(nodes::inner(query))?;
        let range = ruling.tokens.start + 2..to - 1;
        ruling.planned = Some(range.clone());
        ruling.limit = Some(Limit::new(nodes::inner(query), range, source));
    }
    if let Some(header) = options.iter().find_map(|option| nodes::flag(option, "header")) {
        (ruling.has_header, ruling.depends_on_values) = (header, true);
    }
    if !context.policy.copy_out {
        return Err(Refusal::forbidden(
            "copy",
            format_args!("policy \"{}\" does not allow COPY", context.policy.name),
        )
        .hint("Run the query as a SELECT, or ask the operator to set copy_out = true."));
    }
    Ok(Kind::Read)
}

fn lock<'a>(statement: &'a LockStmt, walk: &mut Walk<'a>, ruling: &mut Ruling) -> Result<Kind> {
    if statement.mode != LockMode::AccessShareLock as i32 {
        return Err(Refusal::write("a lock of this mode is for writing")
            .hint("Only ACCESS SHARE MODE is allowed."));
    }
    for relation in &statement.relations {
        let Some(NodeEnum::RangeVar(relation)) = &relation.node else {
            return Err(Refusal::unsupported());
        };
        walk.relation(relation)?;
    }
    ruling.is_housekeeping = true;
    Ok(Kind::Lock)
}

/// Pools send this as they reset a connection. It must mean the same on every search path.
fn is_unlock_all(tokens: &Tokens, ruling: &Ruling, catalog: &Catalog) -> bool {
    const NAME: &str = "pg_advisory_unlock_all";
    let is = |words: &[&str]| {
        ruling.tokens.len() == words.len()
            && ruling
                .tokens
                .clone()
                .zip(words)
                .all(|(index, word)| tokens.word(index).eq_ignore_ascii_case(word))
    };
    (is(&["select", NAME, "(", ")"]) || is(&["select", "pg_catalog", ".", NAME, "(", ")"]))
        && catalog.functions.named(NAME).all(|function| is_built_in(function.oid))
}
