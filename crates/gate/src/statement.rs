//! Sorts the statements of a message into kinds, and refuses the kinds that are not reads.

use std::ops::Range;
use std::sync::Arc;

use pg_query::NodeEnum;
use pg_query::protobuf::{
    DiscardMode, FetchDirection, FetchStmt, TransactionStmt, TransactionStmtKind,
};

use crate::approved::Ruling;
use crate::cache::Rulings;
use crate::kind::{Kind, Seek};
use crate::parser::Source;
use crate::query::{self, Draft};
use crate::refusal::{Refusal, Result};
use crate::tokens::{Class, Tokens};
use crate::walk::not_a_read;
use crate::{Context, nodes, settings, spelling, verb};

/// The longest reset string of any driver has seven.
const MAX_STATEMENTS: usize = 100;

pub(crate) fn judge_message(tokens: &Tokens, context: &Context) -> Result<Rulings> {
    spelling::check(tokens, context.catalog)?;
    let source = Source::new(tokens, context.catalog.server_version());
    let place =
        |refusal, range: &Range<usize>| source.place(refusal, Some(tokens.span(range.start).start));
    // A refusal of a statement comes out inside `Ok`, already placed; a syntax error does not.
    let drafts = source.parse(|statements| {
        let drafts = statements.iter().zip(tokens.statements()).take(MAX_STATEMENTS + 1).map(
            |(statement, range)| {
                draft(nodes::inner(&statement.stmt), range.clone(), &source, context).map_err(
                    |refusal| {
                        // The name may be one that an earlier statement was meant to bring onto the path.
                        let is_second = refusal.wants_fresh_catalog() && statements.len() > 1;
                        place(if is_second { several() } else { refusal }, &range)
                    },
                )
            },
        );
        Ok(drafts.collect::<Result<Vec<_>>>())
    });
    let drafts = drafts.map_err(|refusal| source.place(refusal, None))??;
    if let [_, second, ..] = drafts.as_slice()
        && (drafts.len() > MAX_STATEMENTS || !drafts.iter().all(can_share_message))
    {
        return Err(place(several(), &second.ruling.tokens));
    }
    if drafts.is_empty() {
        return Ok([Arc::new(Ruling::new(Kind::Empty, 0..0, context.policy.max_rows))].into());
    }
    let finish = |draft: Draft| {
        let range = draft.ruling.tokens.clone();
        let is_shareable =
            !range.clone().any(|index| tokens.class(index) == Some(Class::TimelyString));
        let ruling = draft.vet(context).map_err(|refusal| place(refusal, &range))?;
        Ok(Arc::new(Ruling { is_shareable, ..ruling }))
    };
    drafts.into_iter().map(finish).collect()
}

fn several() -> Refusal {
    Refusal::forbidden("one_statement", "a message may hold only one statement")
        .hint("Send each statement by itself.")
}

/// An earlier statement could change the search path under one that has names to resolve.
fn can_share_message(draft: &Draft) -> bool {
    draft.ruling.is_housekeeping
        && !matches!(draft.ruling.kind, Kind::Lock | Kind::Prepare { .. } | Kind::Fetch { .. })
}

fn draft(
    statement: Option<&NodeEnum>,
    range: Range<usize>,
    source: &Source,
    context: &Context,
) -> Result<Draft> {
    let verb = || source.tokens.word(range.start).to_ascii_uppercase();
    let mut ruling = Ruling::new(Kind::Read, range.clone(), context.policy.max_rows);
    let named = |name: &String| Some(name.clone()).filter(|name| !name.is_empty());
    ruling.kind = match statement.ok_or_else(Refusal::unsupported)? {
        NodeEnum::SelectStmt(select) if let Some(call) = verb::call(select, context)? => {
            (ruling.is_housekeeping, ruling.depends_on_values) = (false, true);
            ruling.parameter_count = call.parameter_types.len();
            Kind::Verb(Box::new(call))
        }
        statement @ (NodeEnum::SelectStmt(_)
        | NodeEnum::ExplainStmt(_)
        | NodeEnum::CopyStmt(_)
        | NodeEnum::DeclareCursorStmt(_)
        | NodeEnum::PrepareStmt(_)
        | NodeEnum::ExecuteStmt(_)
        | NodeEnum::LockStmt(_)) => {
            return query::draft(statement, ruling, source, context);
        }
        NodeEnum::VariableShowStmt(_) => {
            ruling.row_cap = context.policy.max_catalog_rows;
            Kind::Read
        }
        NodeEnum::VariableSetStmt(set) => settings::set(set, source.tokens, context, &mut ruling)?,
        NodeEnum::TransactionStmt(control) => transaction(control, &mut ruling)?,
        NodeEnum::FetchStmt(fetch) => {
            ruling.depends_on_values = true;
            Kind::Fetch {
                cursor: fetch.portalname.clone(),
                is_move: fetch.ismove,
                seek: seek(fetch),
            }
        }
        NodeEnum::ClosePortalStmt(close) => Kind::Close(named(&close.portalname)),
        NodeEnum::DeallocateStmt(deallocate) => Kind::Deallocate(named(&deallocate.name)),
        NodeEnum::DiscardStmt(discard) => match discard.target() {
            DiscardMode::DiscardAll => Kind::DiscardAll,
            DiscardMode::DiscardPlans => Kind::Ignored { tag: "DISCARD PLANS" },
            DiscardMode::DiscardSequences => Kind::Ignored { tag: "DISCARD SEQUENCES" },
            DiscardMode::DiscardTemp => Kind::Ignored { tag: "DISCARD TEMP" },
            DiscardMode::Undefined => return Err(Refusal::unsupported()),
        },
        NodeEnum::UnlistenStmt(_) => Kind::Ignored { tag: "UNLISTEN" },
        NodeEnum::ConstraintsSetStmt(_) => Kind::Ignored { tag: "SET CONSTRAINTS" },
        NodeEnum::InsertStmt(_)
        | NodeEnum::UpdateStmt(_)
        | NodeEnum::DeleteStmt(_)
        | NodeEnum::MergeStmt(_) => {
            let refusal = not_a_read(statement);
            return Err(match context.policy.writes {
                Some(_) => refusal.hint(
                    "Propose it: call the tool propose, or SELECT * FROM pgleash.propose($$...$$).",
                ),
                None => refusal,
            });
        }
        NodeEnum::DoStmt(_)
        | NodeEnum::CallStmt(_)
        | NodeEnum::ListenStmt(_)
        | NodeEnum::LoadStmt(_)
        | NodeEnum::CheckPointStmt(_) => {
            return Err(not_allowed(&verb()));
        }
        _ => return Err(Refusal::write(format_args!("{} is a write", verb()))),
    };
    Ok(Draft { ruling, references: Vec::new(), explain: None })
}

fn transaction(statement: &TransactionStmt, ruling: &mut Ruling) -> Result<Kind> {
    let (name, chain) = (statement.savepoint_name.clone(), statement.chain);
    let mut begin =
        |tag| Ok(Kind::Begin { modes: settings::modes(&statement.options, ruling)?, tag });
    match statement.kind() {
        TransactionStmtKind::TransStmtBegin => begin("BEGIN"),
        TransactionStmtKind::TransStmtStart => begin("START TRANSACTION"),
        TransactionStmtKind::TransStmtCommit => Ok(Kind::Commit { chain }),
        TransactionStmtKind::TransStmtRollback => Ok(Kind::Rollback { chain }),
        TransactionStmtKind::TransStmtSavepoint => Ok(Kind::Savepoint(name)),
        TransactionStmtKind::TransStmtRelease => Ok(Kind::Release(name)),
        TransactionStmtKind::TransStmtRollbackTo => Ok(Kind::RollbackTo(name)),
        _ => Err(not_allowed("two-phase commit")),
    }
}

fn seek(fetch: &FetchStmt) -> Seek {
    match (fetch.direction(), fetch.how_many) {
        (FetchDirection::FetchAbsolute, row) => Seek::Absolute(row),
        (FetchDirection::FetchRelative, rows) | (_, rows @ 0) => Seek::Relative(rows),
        (FetchDirection::FetchForward, 1..) | (FetchDirection::FetchBackward, ..0) => Seek::Forward,
        _ => Seek::Backward,
    }
}

fn not_allowed(what: &str) -> Refusal {
    Refusal::forbidden("statement", format_args!("{what} is not allowed"))
        .hint("Use SELECT, VALUES, TABLE, EXPLAIN or SHOW.")
}
