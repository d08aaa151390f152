//! How a query is made to end one row past the cap, at the least cost to Postgres's planner.

use std::ops::Range;

use pg_query::NodeEnum;
use pg_query::protobuf::LimitOption;

use crate::nodes;
use crate::parser::Source;
use crate::tokens::Tokens;

/// It counts in tokens, so it holds for a whole shape.
#[derive(Debug, PartialEq)]
pub(crate) struct Limit {
    query: Range<usize>,
    /// It has a LIMIT, FETCH or OFFSET, which ours cannot stand beside.
    has_clause: bool,
    /// The constant that its own clause stops at.
    own_count: Option<usize>,
}

/// Where the LIMIT goes in one statement, in bytes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placing {
    After(usize),
    Around(Range<usize>),
}

impl Limit {
    pub fn new(select: Option<&NodeEnum>, query: Range<usize>, source: &Source) -> Self {
        let Some(NodeEnum::SelectStmt(select)) = select else {
            return Self { query, has_clause: true, own_count: None };
        };
        let own_count = match nodes::inner(&select.limit_count) {
            Some(NodeEnum::AConst(count)) if select.limit_option() == LimitOption::Count => {
                source.token_at(count.location)
            }
            _ => None,
        };
        let has_clause = select.limit_count.is_some() || select.limit_offset.is_some();
        Self { query, has_clause, own_count }
    }

    /// `None` if the statement's own LIMIT is within the cap.
    pub fn place(&self, tokens: &Tokens, row_cap: u64) -> Option<Placing> {
        let query = tokens.around(&self.query);
        match self.own_count.and_then(|count| tokens.word(count).parse::<u64>().ok()) {
            Some(count) if count <= row_cap => None,
            _ if self.has_clause => Some(Placing::Around(query)),
            _ => Some(Placing::After(query.end)),
        }
    }
}
