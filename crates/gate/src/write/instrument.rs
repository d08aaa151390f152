//! Adds to the agent's own bytes what makes a write return each row's before and after, and stop
//! one row past the limit. It is the same on every version: only Postgres 18 has `RETURNING old`.

use std::ops::Range;

use pg_query::protobuf::Token;
use pgleash_policy::Operation;

use super::face::{qualified, quoted};
use super::reach::unfit;
use super::{ApprovedWrite, Face};
use crate::parser::position;
use crate::refusal::{Refusal, Result};
use crate::tokens::Tokens;
use crate::walk::Dml;

/// A text with insertions, each at a byte of the agent's.
pub(super) struct Instrumented {
    span: Range<usize>,
    insertions: Vec<(usize, String)>,
}

/// What is added must be out of the agent's reach.
pub(super) fn check_names(tokens: &Tokens) -> Result<()> {
    let is_ours = |&at: &usize| {
        let start = tokens.word(at).trim_start_matches('"').get(..ApprovedWrite::PREFIX.len());
        tokens.is(at, Token::Uident)
            || tokens.is(at, Token::Ident)
                && start.is_some_and(|it| it.eq_ignore_ascii_case(ApprovedWrite::PREFIX))
    };
    let Some(at) = (0..tokens.list.len()).find(is_ours) else { return Ok(()) };
    let refusal = Refusal::forbidden(
        "writes.statement",
        "a name in a proposal cannot start with pgleash_ or be written with U&",
    );
    Err(Refusal {
        position: Some(position(tokens.text, tokens.span(at).start)),
        ..refusal.hint("Spell it in another way.")
    })
}

impl Instrumented {
    pub fn new(
        (tokens, range): (&Tokens, Range<usize>),
        dml: &Dml,
        face: &Face,
        runs_foreign_code: bool,
        max_rows: u64,
    ) -> Result<Self> {
        let span = tokens.span(range.start).start..tokens.span(range.end - 1).end;
        let (image, none, mut insertions) =
            (face.image(&quoted(dml.alias())), "NULL".to_owned(), Vec::new());
        let (before, after) = match (dml.operation, steady_key(dml, face)) {
            (Operation::Delete, _) => (image, none),
            (Operation::Insert, _) if dml.updated.is_empty() => (none, image),
            (Operation::Insert, _) if face.is_filtered => {
                return Err(unfit(&face.name, "leaves out rows that an upsert could still change")
                    .hint("Use UPDATE, or INSERT ... ON CONFLICT DO NOTHING."));
            }
            (Operation::Insert, None) => {
                return Err(unfit(
                    &face.name,
                    "has no key that this upsert leaves alone, so its rows cannot be told apart",
                )
                .hint("Leave the key's columns out of DO UPDATE SET."));
            }
            (Operation::Insert, Some(key)) => (earlier_row(dml, face, key), image),
            // A trigger may change the key. A join into a view that is a barrier would read all of it.
            (Operation::Update, Some(key)) if !runs_foreign_code || face.is_filtered => {
                (earlier_row(dml, face, key), image)
            }
            (Operation::Update, _) => {
                insertions = self_join((tokens, range), dml, face)?;
                ("pgleash_image".to_owned(), image)
            }
        };
        // RETURNING is evaluated after each row, and asking for a setting that is not there is an error.
        let (counter, overrun) = (ApprovedWrite::COUNTER, ApprovedWrite::OVERRUN);
        let brake = format!(
            "CASE WHEN pg_catalog.set_config('{counter}', (pg_catalog.current_setting('{counter}')::bigint OPERATOR(pg_catalog.+) 1)::pg_catalog.text, true)::bigint \
             OPERATOR(pg_catalog.>) {max_rows} THEN pg_catalog.current_setting('{overrun}') END"
        );
        let lead = if dml.has_returning { "," } else { " RETURNING" };
        insertions.push((span.end, format!("{lead} {brake} AS pgleash_brake, {before} AS pgleash_before, {after} AS pgleash_after")));
        Ok(Self { span, insertions })
    }

    pub fn sql(&self, text: &str) -> String {
        let (mut sql, mut done) = (String::new(), self.span.start);
        for (at, insertion) in &self.insertions {
            sql.extend([&text[std::mem::replace(&mut done, *at)..*at], insertion]);
        }
        sql
    }

    /// From a position that the server gave to one in the agent's text.
    pub fn source_position(&self, text: &str, server_position: u32) -> Option<u32> {
        let (mut ahead, mut done) = (server_position.checked_sub(1)? as usize, self.span.start);
        for (at, insertion) in &self.insertions {
            let Some(rest) = ahead.checked_sub(text[done..*at].chars().count()) else {
                return Some(position(text, done) + ahead as u32);
            };
            (ahead, done) = (rest.checked_sub(insertion.chars().count())?, *at);
        }
        None
    }
}

/// One that the statement does not set.
fn steady_key<'a>(dml: &Dml, face: &'a Face) -> Option<&'a [usize]> {
    let set =
        Vec::from_iter(dml.updated.iter().filter_map(|it| face.column(it.column)?.stored.as_ref()));
    let stays = |at: &usize| {
        face.columns[*at]
            .stored
            .iter()
            .chain(&face.columns[*at].sources)
            .all(|it| !set.contains(&it))
    };
    face.keys.iter().map(Vec::as_slice).find(|key| key.iter().all(stays))
}

fn table(dml: &Dml, face: &Face) -> String {
    format!("{}{} AS pgleash_row", if dml.table.inh { "" } else { "ONLY " }, qualified(&face.name))
}

/// A subquery sees the table as it was before the statement.
fn earlier_row(dml: &Dml, face: &Face, key: &[usize]) -> String {
    let same = key.iter().map(|at| &face.columns[*at]).map(|it| {
        let name = quoted(&it.name);
        it.equality(&format!("pgleash_row.{name}"), &format!("{}.{name}", quoted(dml.alias())))
    });
    format!(
        "(SELECT {} FROM {} WHERE {})",
        face.image("pgleash_row"),
        table(dml, face),
        Vec::from_iter(same).join(" AND ")
    )
}

/// Joins each row to itself as `pgleash_image`, for an UPDATE that may change its key.
fn self_join(
    (tokens, range): (&Tokens, Range<usize>),
    dml: &Dml,
    face: &Face,
) -> Result<Vec<(usize, String)>> {
    let names = match &face.key {
        Some(key) => key.iter().map(|at| quoted(&face.columns[*at].name)).collect(),
        None if face.has_row_ids => vec!["tableoid".to_owned(), "ctid".to_owned()],
        None if dml.relation.kind == 'v' => {
            return Err(unfit(
                &face.name,
                "shows no key of its table, so its rows cannot be told apart",
            ));
        }
        None => {
            return Err(unfit(
                &face.name,
                "has no key that the agent reads, so the writing role needs SELECT on the whole table",
            ));
        }
    };
    let keys = String::from_iter(
        names.iter().enumerate().map(|(n, it)| format!("pgleash_row.{it} AS pgleash_key{n}, ")),
    );
    let same = names.iter().enumerate().map(|(n, name)| {
        let (own, old) = (format!("{}.{name}", quoted(dml.alias())), format!("pgleash_key{n}"));
        face.key.as_ref().map_or_else(
            || format!("{own} OPERATOR(pg_catalog.=) {old}"),
            |key| face.columns[key[n]].equality(&own, &old),
        )
    });
    let (same, lead) =
        (Vec::from_iter(same).join(" AND "), if dml.has_from { "," } else { " FROM" });
    let item = format!(
        "{lead} (SELECT {keys}{} AS pgleash_image FROM {}) AS pgleash_old",
        face.image("pgleash_row"),
        table(dml, face)
    );
    let end = clause(tokens, range.clone(), Token::Returning).unwrap_or(range.end);
    let after_token = |at: usize| tokens.span(at).end;
    Ok(match clause(tokens, range.start..end, Token::Where) {
        Some(at) => vec![
            (after_token(at - 1), item + " "),
            (after_token(at), " (".to_owned()),
            (after_token(end - 1), format!(") AND {same} ")),
        ],
        None => vec![(after_token(end - 1), format!("{item} WHERE {same} "))],
    })
}

/// After a dot a keyword is a name.
fn clause(tokens: &Tokens, mut range: Range<usize>, keyword: Token) -> Option<usize> {
    loop {
        let at = tokens.find_outermost(range.clone(), keyword)?;
        if !tokens.is(at - 1, Token::Ascii46) {
            return Some(at);
        }
        range.start = at + 1;
    }
}
