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
        tokens: &Tokens,
        range: Range<usize>,
        dml: &Dml,
        face: &Face,
        max_rows: u64,
    ) -> Result<Self> {
        let span = tokens.span(range.start).start..tokens.span(range.end - 1).end;
        let (alias, table) = (quoted(dml.alias()), qualified(&face.name));
        let names =
            |key: &Vec<usize>| Vec::from_iter(key.iter().map(|at| quoted(&face.columns[*at].name)));
        let (image, none, mut insertions) = (face.image(&alias), "NULL".to_owned(), Vec::new());
        let (before, after) = match dml.operation {
            Operation::Delete => (image, none),
            Operation::Insert if dml.updated.is_empty() => (none, image),
            // A subquery sees the table as it was before the statement.
            Operation::Insert => {
                let stays = |key: &&Vec<usize>| {
                    key.iter()
                        .all(|at| dml.updated.iter().all(|it| it.column != face.columns[*at].name))
                };
                let key = face.keys.iter().find(stays).map(names).ok_or_else(|| {
                    unfit(&face.name, "has no key that this upsert leaves alone, so its rows cannot be told apart")
                        .hint("Leave the key's columns out of DO UPDATE SET.")
                })?;
                let same =
                    Vec::from_iter(key.iter().map(|it| format!("pgleash_row.{it} = {alias}.{it}")))
                        .join(" AND ");
                (
                    format!(
                        "(SELECT {} FROM {table} AS pgleash_row WHERE {same})",
                        face.image("pgleash_row")
                    ),
                    image,
                )
            }
            // Each row is joined to itself, since its key may change.
            Operation::Update => {
                let key = match &face.key {
                    Some(key) => names(key),
                    None if dml.relation.kind != 'v' => {
                        vec!["tableoid".to_owned(), "ctid".to_owned()]
                    }
                    None => {
                        return Err(unfit(
                            &face.name,
                            "shows no key of its table, so its rows cannot be told apart",
                        ));
                    }
                };
                let numbered = || key.iter().enumerate();
                let keys = String::from_iter(
                    numbered().map(|(n, it)| format!("pgleash_row.{it} AS pgleash_key{n}, ")),
                );
                let same = Vec::from_iter(
                    numbered().map(|(n, it)| format!("{alias}.{it} = pgleash_key{n}")),
                )
                .join(" AND ");
                let (lead, only) = (
                    if dml.has_from { "," } else { " FROM" },
                    if dml.table.inh { "" } else { "ONLY " },
                );
                let item = format!(
                    "{lead} (SELECT {keys}{} AS pgleash_image FROM {only}{table} AS pgleash_row) AS pgleash_old",
                    face.image("pgleash_row")
                );
                let end = clause(tokens, range.clone(), Token::Returning).unwrap_or(range.end);
                let after_token = |at: usize| tokens.span(at).end;
                match clause(tokens, range.start..end, Token::Where) {
                    Some(at) => insertions.extend([
                        (after_token(at - 1), item + " "),
                        (after_token(at), " (".to_owned()),
                        (after_token(end - 1), format!(") AND {same} ")),
                    ]),
                    None => {
                        insertions.push((after_token(end - 1), format!("{item} WHERE {same} ")))
                    }
                }
                ("pgleash_image".to_owned(), image)
            }
        };
        // RETURNING is evaluated after each row, and asking for a setting that is not there is an error.
        let (counter, overrun) = (ApprovedWrite::COUNTER, ApprovedWrite::OVERRUN);
        let brake = format!(
            "CASE WHEN pg_catalog.set_config('{counter}', (pg_catalog.current_setting('{counter}')::bigint + 1)::pg_catalog.text, true)::bigint \
             > {max_rows} THEN pg_catalog.current_setting('{overrun}') END"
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
