//! Statement reuse: a read that finds each of its rows by a unique key has one plan and one result
//! type for all values, so its constants can become parameters.

mod proof;

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use pg_query::protobuf::SelectStmt;

use crate::catalog::Oid;
use crate::catalog::types::{INT4, INT8, NUMERIC};
use crate::parser::Source;
use crate::tokens::{Class, Piece, Tokens};
use crate::walk::World;

/// A longer statement is no point read, and is not worth a place on every backend.
const MAX_TOKENS: usize = 8000;

#[derive(Debug, PartialEq)]
pub(crate) struct Template {
    pub sql: Arc<str>,
    pub types: Box<[Oid]>,

    lifted: Box<[Lifted]>,
    /// The constants that are left in it, by token.
    spelled_out: Box<[(usize, Box<str>)]>,
}

/// A constant that becomes a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Lifted {
    token: usize,
    /// The minus sign right before it goes with it.
    is_negative: bool,
    class: Class,
}

/// A partitioned table's key is unique too. One plan for all values would lock every partition, so
/// such a read is not reused, but it is as cheap.
pub(crate) fn is_by_keys_of_partitions(
    select: &SelectStmt,
    source: &Source,
    world: &World,
    param_types: &[Oid],
) -> bool {
    source.tokens.list.len() <= MAX_TOKENS
        && proof::liftable(select, source, world, param_types, true).is_some()
}

impl Template {
    pub fn new(
        select: &SelectStmt,
        source: &Source,
        range: &Range<usize>,
        world: &World,
        param_types: &[Oid],
    ) -> Option<Self> {
        let tokens = source.tokens;
        if range.start != 0 || tokens.list.len() > MAX_TOKENS.min(range.end + 1) {
            return None;
        }
        let mut lifted = proof::liftable(select, source, world, param_types, false)?;
        let has_parameters = !param_types.is_empty() || tokens.parameters().next().is_some();
        lifted.retain(|_| !has_parameters);
        lifted.sort_by_key(|constant| constant.token);

        let (mut sql, mut spelled_out) = (String::new(), Vec::new());
        tokens.pieces(|piece| match piece {
            Piece::Text(text) => sql.push_str(text),
            Piece::Comment => sql.push(' '),
            Piece::Constant { index, .. } => {
                match lifted.binary_search_by_key(&index, |constant| constant.token) {
                    Ok(at) => {
                        sql.truncate(sql.len() - usize::from(lifted[at].is_negative));
                        let _ = write!(sql, " ${} ", at + 1);
                    }
                    Err(_) => {
                        sql.push_str(tokens.word(index));
                        spelled_out.push((index, tokens.word(index).into()));
                    }
                }
            }
        });
        let types = lifted.iter().map(|constant| match constant.class {
            Class::Int4 => INT4,
            Class::Int8 => INT8,
            Class::Numeric => NUMERIC,
            // An untyped parameter takes its type just as a quoted constant does.
            _ => 0,
        });
        let statement = sql.trim_ascii();
        Some(Self {
            sql: statement.strip_suffix(';').unwrap_or(statement).trim_ascii().into(),
            types: if has_parameters { param_types.into() } else { types.collect() },

            lifted: lifted.into(),
            spelled_out: spelled_out.into(),
        })
    }

    /// Where the lifted values are in a statement of this shape.
    pub fn values(&self, tokens: &Tokens) -> impl Iterator<Item = Range<usize>> {
        self.lifted.iter().map(|constant| {
            let Range { start, end } = tokens.span(constant.token);
            match constant.class {
                Class::PlainString => start + 1..end - 1,
                _ => start - usize::from(constant.is_negative)..end,
            }
        })
    }

    /// What a statement of this shape has in the places of the constants that were not lifted.
    pub fn spelled_out<'a>(&self, tokens: &Tokens<'a>) -> impl Iterator<Item = &'a str> {
        self.spelled_out.iter().map(|(index, _)| tokens.word(*index))
    }

    pub fn fits(&self, tokens: &Tokens) -> bool {
        self.spelled_out(tokens).eq(self.spelled_out.iter().map(|(_, own)| &**own))
    }

    pub fn bytes(&self) -> usize {
        2 * self.sql.len()
            + size_of_val(&*self.types)
            + size_of_val(&*self.lifted)
            + 2 * size_of_val(&*self.spelled_out)
    }
}
