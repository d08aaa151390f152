//! A text as Postgres's scanner reads it, and its shape: the text without its constants.

use std::ops::Range;

use pg_query::protobuf::{ScanToken, Token};

use crate::parser;
use crate::refusal::{Refusal, Result};

/// Constants of one class have one type, and nothing else about them can decide a cached verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Int4,
    Int8,
    Numeric,
    /// Its value is the text between its quotes.
    PlainString,
    OtherString,
    /// May spell 'now' or 'today', which Postgres evaluates as it parses.
    TimelyString,
}

pub(crate) struct Tokens<'a> {
    pub text: &'a str,
    /// Without the comments.
    pub list: Vec<ScanToken>,
    comments: Vec<ScanToken>,
}

pub(crate) enum Piece<'a> {
    Text(&'a str),
    Comment,
    Constant { index: usize, class: Class },
}

impl<'a> Tokens<'a> {
    pub fn scan(text: &'a str) -> Result<Self> {
        check_operator_runs(text)?;
        // Given a text with no token, the library makes a slice from a null pointer.
        let mut list = match text.bytes().all(|byte| matches!(byte, b' ' | b'\t'..=b'\r')) {
            true => Vec::new(),
            false => pg_query::scan_tokens(text).map_err(|_| parser::scan_error(text))?,
        };
        let comments = list.extract_if(.., |t| is(t, Token::SqlComment) || is(t, Token::CComment));
        let comments = comments.collect();
        Ok(Self { text, list, comments })
    }

    pub fn comments(&self) -> impl Iterator<Item = Range<usize>> {
        self.comments.iter().map(span)
    }

    pub fn is(&self, index: usize, token: Token) -> bool {
        self.list.get(index).is_some_and(|found| is(found, token))
    }

    pub fn span(&self, index: usize) -> Range<usize> {
        span(&self.list[index])
    }

    pub fn word(&self, index: usize) -> &'a str {
        self.list.get(index).and_then(|token| self.text.get(span(token))).unwrap_or_default()
    }

    pub fn starting_at(&self, offset: usize) -> Option<usize> {
        self.list.binary_search_by_key(&offset, |token| token.start as usize).ok()
    }

    /// The bytes of these tokens, with the space and comments around them.
    pub fn around(&self, tokens: &Range<usize>) -> Range<usize> {
        let start = tokens.start.checked_sub(1).map_or(0, |before| self.span(before).end);
        start..self.list.get(tokens.end).map_or(self.text.len(), |after| after.start as usize)
    }

    /// The runs of tokens between semicolons.
    pub fn statements(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        self.list.split(|token| is(token, Token::Ascii59)).filter_map(move |run| {
            let range = start..start + run.len();
            start = range.end + 1;
            (!run.is_empty()).then_some(range)
        })
    }

    /// The first `wanted` in `range` that is outside all parentheses.
    pub fn find_outermost(&self, mut range: Range<usize>, wanted: Token) -> Option<usize> {
        let mut depth = 0;
        range.find(|&index| {
            depth += i32::from(self.is(index, Token::Ascii40));
            depth -= i32::from(self.is(index, Token::Ascii41));
            depth == 0 && self.is(index, wanted)
        })
    }

    /// The number of each `$n`, as often as it occurs.
    pub fn parameters(&self) -> impl Iterator<Item = i32> {
        let indexes = (0..self.list.len()).filter(|&index| self.is(index, Token::Param));
        indexes.filter_map(|index| self.word(index).get(1..)?.parse().ok())
    }

    /// `None` for all but constants, and for constants that must stay in the shape.
    pub fn class(&self, index: usize) -> Option<Class> {
        let follows = |back, token| index.checked_sub(back).is_some_and(|at| self.is(at, token));
        if self.is(index, Token::Iconst) || self.is(index, Token::Fconst) {
            // The precision in `float(24)` picks the type.
            number_class(self.word(index)).filter(|_| !follows(2, Token::FloatP))
        } else if self.is(index, Token::Sconst) || self.is(index, Token::Usconst) {
            // The escape character decides how the name before it is spelled.
            (!follows(1, Token::Uescape)).then(|| string_class(self.word(index)))
        } else {
            None
        }
    }

    /// Hands out the whole text in order, cut at its comments and constants.
    pub fn pieces(&self, mut visit: impl FnMut(Piece<'a>)) {
        let mut comments = self.comments.iter().peekable();
        let mut done = 0;
        let mut cut = |token: &ScanToken, piece| {
            visit(Piece::Text(&self.text[done..token.start as usize]));
            visit(piece);
            done = token.end as usize;
        };
        for (index, token) in self.list.iter().enumerate() {
            // Not the scanner but the parser reads the escapes of a U& string, and may reject them.
            let class = self.class(index).filter(|_| !is(token, Token::Usconst));
            let Some(class) = class else { continue };
            while let Some(comment) = comments.next_if(|comment| comment.start < token.start) {
                cut(comment, Piece::Comment);
            }
            cut(token, Piece::Constant { index, class });
        }
        comments.for_each(|comment| cut(comment, Piece::Comment));
        visit(Piece::Text(&self.text[done..]));
    }
}

fn is(token: &ScanToken, kind: Token) -> bool {
    token.token == kind as i32
}

fn span(token: &ScanToken) -> Range<usize> {
    token.start as usize..token.end as usize
}

fn number_class(digits: &str) -> Option<Class> {
    const INT4_END: u64 = 1 << 31;
    const INT8_END: u64 = 1 << 63;
    match digits.parse::<u64>() {
        // A minus sign changes the type of these two.
        Ok(INT4_END | INT8_END) => None,
        Ok(..INT4_END) => Some(Class::Int4),
        Ok(..INT8_END) => Some(Class::Int8),
        // Older servers read `0x1f` and `1_000` differently.
        _ => digits.parse::<f64>().is_ok().then_some(Class::Numeric),
    }
}

fn string_class(token: &str) -> Class {
    let plain = token.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let is_plain = plain.is_some_and(|value| !value.contains('\''));
    let is_time = |word: &[u8]| {
        let times: [&[u8]; 4] = [b"now", b"today", b"tomorrow", b"yesterday"];
        times.iter().any(|time| word.eq_ignore_ascii_case(time))
    };
    // Escapes and continued lines can spell anything.
    if (!is_plain && token.contains(['\\', '\n', '\r']))
        || token.starts_with(['u', 'U'])
        || token.as_bytes().split(|byte| !byte.is_ascii_alphabetic()).any(is_time)
    {
        Class::TimelyString
    } else if is_plain {
        Class::PlainString
    } else {
        Class::OtherString
    }
}

/// In a run such as `+-+-` or `/*/*` the scanner reads to the end again after every step.
fn check_operator_runs(text: &str) -> Result<()> {
    const MAX_STEPS: usize = 1 << 24;
    if text.len().saturating_mul(text.len()) <= MAX_STEPS {
        return Ok(());
    }
    let is_operator = |byte: &u8| b"+-*/<>=~!@#%^&|`?".contains(byte);
    let restarts = |run: &[u8]| run.iter().filter(|byte| matches!(byte, b'+' | b'/')).count();
    let runs = text.as_bytes().split(|byte| byte.is_ascii_alphanumeric() || !is_operator(byte));
    if runs.map(|run| run.len() * restarts(run)).sum::<usize>() <= MAX_STEPS {
        return Ok(());
    }
    Err(Refusal::past_limit("the statement has thousands of operator characters in a row")
        .hint("Send such text as a parameter."))
}
