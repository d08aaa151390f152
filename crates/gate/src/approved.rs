//! The proof that a statement was judged, and the text to run for it.

use std::borrow::Cow;
use std::fmt::NumBuffer;
use std::ops::Range;
use std::sync::Arc;

use pg_query::protobuf::Token;
use smallvec::SmallVec;

use crate::cache::Sighting;
use crate::kind::{Change, Kind};
use crate::limit::{Limit, Placing};
use crate::lookup::Template;
use crate::parser::position;
use crate::tokens::Tokens;
use crate::vet::Reached;

/// What was decided about one statement. It counts in tokens, so it holds for a whole shape.
#[derive(Debug, PartialEq)]
pub(crate) struct Ruling {
    pub kind: Kind,
    pub tokens: Range<usize>,
    pub limit: Option<Limit>,
    /// Bytes to put other text in place of. A ruling that has any is never cached.
    pub replacements: Vec<(Range<usize>, String)>,
    pub row_cap: u64,
    pub is_housekeeping: bool,
    pub changes: Vec<Change>,
    pub notice: Option<String>,
    pub runs_foreign_code: bool,
    pub resolves_late: bool,
    pub reads_data: bool,
    pub meets_row_security: bool,
    pub is_explain: bool,
    pub is_shareable: bool,
    pub parameter_count: usize,
    pub has_header: bool,
    pub is_binary: bool,
    /// A constant or the agent's fixed settings had a say.
    pub depends_on_values: bool,
    pub template: Option<Template>,
    /// It finds each of its rows by a unique key.
    pub is_by_keys: bool,
    pub relations: Box<[Reached]>,
    /// The tokens of what it runs, if that has a plan.
    pub planned: Option<Range<usize>>,
}

impl Ruling {
    /// Housekeeping, until a query in it shows otherwise.
    pub fn new(kind: Kind, tokens: Range<usize>, row_cap: u64) -> Self {
        Self {
            kind,
            tokens,
            limit: None,
            replacements: Vec::new(),
            row_cap,
            is_housekeeping: true,
            changes: Vec::new(),
            notice: None,
            runs_foreign_code: false,
            resolves_late: false,
            reads_data: false,
            meets_row_security: false,
            is_explain: false,
            is_shareable: true,
            parameter_count: 0,
            has_header: false,
            is_binary: false,
            depends_on_values: false,
            template: None,
            is_by_keys: false,
            relations: Box::default(),
            planned: None,
        }
    }
}

/// One statement that may run. Only the gate can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct Approved {
    message: Arc<str>,
    ruling: Arc<Ruling>,
    span: Range<usize>,
    limit: Option<Placing>,
    values: SmallVec<Range<usize>, 2>,
    sighting: Sighting,
}

/// A read by unique keys, to be prepared once and bound to each statement's constants.
/// It returns at most one row.
pub struct Lookup<'a> {
    /// The same `Arc` for all statements of one cached shape.
    pub sql: &'a Arc<str>,
    /// For Parse; 0 leaves a type to the server.
    pub types: &'a [u32],
    approved: &'a Approved,
}

impl<'a> Lookup<'a> {
    /// The lifted constants, in text format. None if the statement has parameters of its own.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        let Approved { message, values, .. } = self.approved;
        values.iter().map(|span| &message[span.clone()])
    }
}

impl Approved {
    pub(crate) fn new(
        message: &Arc<str>,
        tokens: &Tokens,
        ruling: Arc<Ruling>,
        sighting: Sighting,
    ) -> Self {
        Self {
            message: message.clone(),
            span: tokens.around(&ruling.tokens),
            limit: ruling.limit.as_ref().and_then(|limit| limit.place(tokens, ruling.row_cap)),
            values: ruling.template.iter().flat_map(|template| template.values(tokens)).collect(),
            ruling,
            sighting,
        }
    }

    pub fn kind(&self) -> &Kind {
        &self.ruling.kind
    }

    /// The agent's own text of this statement, without its semicolon.
    pub fn text(&self) -> &str {
        &self.message[self.span.clone()]
    }

    /// What to run: the agent's bytes, with a LIMIT of one row past the cap where that is safe and needed.
    pub fn sql(&self) -> Cow<'_, str> {
        if self.limit.is_none() && self.ruling.replacements.is_empty() {
            return self.text().into();
        }
        let mut sql = String::with_capacity(self.span.len() + 64);
        self.splice(self.span.clone(), |piece, _| sql.push_str(piece));
        sql.into()
    }

    /// The EXPLAIN of what it runs, as that will be sent. `None` if it runs no query.
    pub fn explain(&self, options: &str) -> Option<String> {
        let part = Tokens::scan(&self.message).ok()?.around(self.ruling.planned.as_ref()?);
        let mut sql = format!("EXPLAIN (FORMAT JSON, VERBOSE, SETTINGS{options}) ");
        self.splice(part, |piece, _| sql.push_str(piece));
        Some(sql)
    }

    /// The agent's own text of the query in it, without any COPY, DECLARE or EXPLAIN ANALYZE
    /// around that. `None` for an EXECUTE too.
    pub fn query(&self) -> Option<&str> {
        let (tokens, mut query) = (Tokens::scan(&self.message).ok()?, self.ruling.planned.clone()?);
        if tokens.is(query.start, Token::Declare) {
            query.start = tokens.find_outermost(query.clone(), Token::For)? + 1;
        }
        (!tokens.is(query.start, Token::Execute))
            .then(|| self.message[tokens.around(&query)].trim())
    }

    /// For the plan gate: an EXECUTE also reads what the PREPARE that it names does.
    pub fn executing(&self, body: &Self) -> Cow<'_, Self> {
        if !matches!(self.kind(), Kind::Execute { .. }) {
            return Cow::Borrowed(self);
        }
        let ruling = Ruling {
            relations: [self.relations(), body.relations()].concat().into(),
            meets_row_security: self.meets_row_security() || body.meets_row_security(),
            ..Ruling::new(Kind::Empty, 0..0, body.row_cap())
        };
        Cow::Owned(Self { ruling: Arc::new(ruling), limit: None, ..body.clone() })
    }

    /// For a DECLARE: how many rows may be fetched, which its plan does not show.
    pub fn rows_of_cursor(&self) -> Option<u64> {
        matches!(self.kind(), Kind::Declare { .. }).then(|| self.row_cap())
    }

    /// Whether it is a COPY of a table, which has neither a plan nor a LIMIT.
    pub fn copies_table(&self) -> bool {
        *self.kind() == Kind::Read
            && !self.runs_query()
            && !self.is_explain()
            && !self.relations().is_empty()
    }

    pub fn runs_query(&self) -> bool {
        self.ruling.planned.is_some()
    }

    /// Empty for a lookup, whose cost does not depend on the size of its tables.
    pub(crate) fn relations_to_weigh(&self) -> &[Reached] {
        if self.ruling.is_by_keys { &[] } else { self.relations() }
    }

    pub(crate) fn relations(&self) -> &[Reached] {
        &self.ruling.relations
    }

    /// From a position that the server gave in [`Self::sql`] to one in the agent's whole message.
    pub fn source_position(&self, server_position: u32) -> Option<u32> {
        let mut ahead = server_position.checked_sub(1).map(|count| count as usize);
        let mut found = None;
        self.splice(self.span.clone(), |piece, origin| {
            let Some(count) = ahead else { return };
            ahead = count.checked_sub(piece.chars().count());
            found = origin.map(|origin| position(&self.message, origin) + count as u32);
        });
        found
    }

    /// Hands out the pieces of [`Self::sql`], the agent's own with their offsets in its message.
    fn splice(&self, part: Range<usize>, mut visit: impl FnMut(&str, Option<usize>)) {
        let mut done = part.start;
        let mut replace = |span: Range<usize>, text: &str| {
            visit(&self.message[done..span.start], Some(done));
            visit(text, None);
            done = span.end;
        };
        if let Some(Placing::Around(query)) = &self.limit {
            // The space parts it from the AS of a PREPARE.
            let space = if matches!(self.kind(), Kind::Prepare { .. }) { " " } else { "" };
            replace(query.start..query.start, space);
            replace(query.start..query.start, "SELECT * FROM (");
        }
        for (span, text) in &self.ruling.replacements {
            replace(span.clone(), text);
        }
        if let Some(placing) = &self.limit {
            // The newline ends a trailing `--` comment.
            let (end, clause) = match placing {
                Placing::After(end) => (*end, "\nLIMIT "),
                Placing::Around(query) => (query.end, "\n) AS q LIMIT "),
            };
            let count = self.row_cap().saturating_add(1).min(i64::MAX as u64);
            replace(end..end, clause);
            replace(end..end, count.format_into(&mut NumBuffer::new()));
        }
        visit(&self.message[done..part.end], Some(done));
    }

    /// `max_rows`, or `max_catalog_rows` if it reads catalogs only.
    pub fn row_cap(&self) -> u64 {
        self.ruling.row_cap
    }

    /// Whether it has been given a LIMIT, and so seems to end just past the cap.
    pub fn is_limited(&self) -> bool {
        self.limit.is_some()
    }

    /// Whether it starts no query, and so is not charged to the rate limit.
    pub fn is_housekeeping(&self) -> bool {
        self.ruling.is_housekeeping
    }

    /// The kept settings that running it may change.
    pub fn changes(&self) -> &[Change] {
        &self.ruling.changes
    }

    pub fn notice(&self) -> Option<&str> {
        self.ruling.notice.as_deref()
    }

    /// Whether it may reach code that is neither built in nor judged.
    pub fn runs_foreign_code(&self) -> bool {
        self.ruling.runs_foreign_code
    }

    /// Whether it calls a function whose body is resolved on the search path as it runs.
    pub fn resolves_late(&self) -> bool {
        self.ruling.resolves_late
    }

    /// Whether it may read more than the system catalogs.
    pub fn reads_data(&self) -> bool {
        self.ruling.reads_data
    }

    /// Whether it reaches a table with row-level security.
    pub fn meets_row_security(&self) -> bool {
        self.ruling.meets_row_security
    }

    pub fn is_explain(&self) -> bool {
        self.ruling.is_explain
    }

    /// False if parsing may bake in the time, so that clients must not share a prepared form.
    pub fn is_shareable(&self) -> bool {
        self.ruling.is_shareable
    }

    /// Whether it is a COPY whose first line names the columns.
    pub fn has_header(&self) -> bool {
        self.ruling.has_header
    }

    /// Whether it declares a BINARY cursor.
    pub fn is_binary(&self) -> bool {
        self.ruling.is_binary
    }

    /// The highest `$n` that a Bind must supply.
    pub fn parameter_count(&self) -> usize {
        self.ruling.parameter_count
    }

    /// The first `$n` as it is written, and its position in the agent's whole message.
    pub fn first_parameter(&self) -> Option<(&str, u32)> {
        let tokens = Tokens::scan(&self.message).ok()?;
        let index = self.ruling.tokens.clone().find(|&index| tokens.is(index, Token::Param))?;
        Some((tokens.word(index), position(&self.message, tokens.span(index).start)))
    }

    /// The gate has judged its shape before.
    pub fn is_repeat(&self) -> bool {
        matches!(self.sighting, Sighting::Repeat)
    }

    pub fn lookup(&self) -> Option<Lookup<'_>> {
        let template = self.ruling.template.as_ref().filter(|_| self.is_shareable())?;
        Some(Lookup { sql: &template.sql, types: &template.types, approved: self })
    }
}
