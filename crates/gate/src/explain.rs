//! An agent's EXPLAIN: what it runs, and what it may tell under row-level security. The planner's
//! estimates describe all rows, other tenants' too, and ANALYZE counts those that a policy removes.

use std::ops::Range;

use pg_query::protobuf::{ExplainStmt, Token};

use crate::approved::Ruling;
use crate::nodes;
use crate::refusal::{Refusal, Result};
use crate::tokens::Tokens;

#[derive(Debug, PartialEq)]
pub(crate) struct Explain {
    analyzes: bool,
    /// The first token of the statement that it explains.
    inner: usize,
    /// What it would take to withhold the estimates.
    costs_off: (Range<usize>, &'static str),
}

impl Explain {
    /// `first` is the token of the word EXPLAIN.
    pub fn new(statement: &ExplainStmt, tokens: &Tokens, first: usize) -> Self {
        let at = |offset| offset..offset;
        let has_list = !statement.options.is_empty() && tokens.is(first + 1, Token::Ascii40);
        let close = (first..tokens.list.len()).find(|index| tokens.is(*index, Token::Ascii41));
        let costs_off = match close.filter(|_| has_list) {
            // Of two values for an option, Postgres takes the later.
            Some(close) => (at(tokens.span(close).start), ", COSTS OFF"),
            None if tokens.is(first + 1, Token::Verbose) => {
                (tokens.span(first + 1), "(VERBOSE, COSTS OFF)")
            }
            None => (at(tokens.span(first).end), " (COSTS OFF)"),
        };
        let analyzes =
            statement.options.iter().any(|option| nodes::flag(option, "analyze") == Some(true));
        let inner = close.filter(|_| has_list).unwrap_or(first + statement.options.len()) + 1;
        Self { analyzes, inner, costs_off }
    }

    pub fn note_what_runs(&self, tokens: &Tokens, ruling: &mut Ruling) {
        ruling.planned = self.analyzes.then_some(self.inner..ruling.tokens.end);
        // `ANALYZE 0` and `ANALYZE 1` have one shape.
        ruling.depends_on_values |=
            (ruling.tokens.start..self.inner).any(|at| tokens.class(at).is_some());
    }

    pub fn withhold_estimates(self, ruling: &mut Ruling) -> Result<()> {
        if self.analyzes {
            return Err(Refusal::reveals_hidden_rows("EXPLAIN ANALYZE")
                .hint("Use EXPLAIN without ANALYZE, which shows the plan without its estimates."));
        }
        let (span, text) = self.costs_off;
        ruling.replacements.insert(0, (span, text.to_owned()));
        ruling.depends_on_values = true;
        ruling.notice = Some("pgleash: estimates are withheld under row-level security".to_owned());
        Ok(())
    }
}

impl Refusal {
    pub fn reveals_hidden_rows(statement: &str) -> Self {
        Self::forbidden(
            "row_security",
            format_args!("{statement} would tell of rows that row-level security hides"),
        )
    }
}
