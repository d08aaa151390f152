//! Postgres's own parser, made safe for any input and true to older servers.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};

use pg_query::protobuf::{ParseResult, RawStmt, Token};
use prost::Message;
use prost::encoding::{WireType, decode_varint};

use crate::refusal::{Location, Refusal, Result};
use crate::repeats;
use crate::tokens::Tokens;

/// Words that the parser treats as syntax, with the first server that does. To an older one they
/// are names, so `json_value(x, y)` or `FROM system_user` means something of the user's.
const NEW_KEYWORDS: [(Token, u32); 13] = [
    (Token::Json, 16),
    (Token::JsonArray, 16),
    (Token::JsonArrayagg, 16),
    (Token::JsonObject, 16),
    (Token::JsonObjectagg, 16),
    (Token::SystemUser, 16),
    (Token::JsonExists, 17),
    (Token::JsonQuery, 17),
    (Token::JsonScalar, 17),
    (Token::JsonSerialize, 17),
    (Token::JsonTable, 17),
    (Token::JsonValue, 17),
    (Token::MergeAction, 17),
];

/// For decoding, walking or dropping one level of a tree.
/// Decoding needs the most: about 2 kB when optimised, and 16 kB when not.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 32 << 10 } else { 8 << 10 };
/// libpg_query encodes no deeper tree.
const MAX_LEVELS: usize = 10_000;
/// For the work at the leaves.
const SPARE_LEVELS: usize = 8;

/// A text as the parser is given it.
pub(crate) struct Source<'a> {
    pub tokens: &'a Tokens<'a>,
    text: Cow<'a, str>,
    /// Where `text` has two bytes that the agent's text has not.
    insertions: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(tokens: &'a Tokens<'a>, server_version: u32) -> Self {
        let major = server_version / 10_000;
        let is_name = |&index: &usize| {
            NEW_KEYWORDS.iter().any(|&(word, since)| major < since && tokens.is(index, word))
                || (major < 17
                    && tokens.is(index, Token::Json)
                    && tokens.is(index + 1, Token::Ascii40))
        };
        let text = repeats::blanked(tokens);
        let is_kept = |index: &usize| !text[tokens.span(*index)].starts_with(' ');
        let (mut quoted, mut insertions, mut done) = (String::new(), Vec::new(), 0);
        for index in (0..tokens.list.len()).filter(is_name).filter(is_kept) {
            let span = tokens.span(index);
            quoted.push_str(&text[done..span.start]);
            insertions.extend([quoted.len() + 1, quoted.len() + 2 + span.len()]);
            quoted.extend([" \"", &tokens.word(index).to_ascii_lowercase(), "\" "]);
            done = span.end;
        }
        let text = if done == 0 { text } else { (quoted + &text[done..]).into() };
        Self { tokens, text, insertions }
    }

    /// Calls `visit` with the statements, on a stack that is deep enough for them.
    pub fn parse<T>(&self, visit: impl FnOnce(&[RawStmt]) -> Result<T>) -> Result<T> {
        let encoded = parse_to_protobuf(&self.text)?;
        let stack = (depth(&encoded) + SPARE_LEVELS) * STACK_PER_LEVEL;
        stacker::maybe_grow(stack, stack, || {
            let tree =
                ParseResult::decode(encoded.as_slice()).map_err(|_| Refusal::unsupported())?;
            visit(&tree.stmts)
        })
    }

    /// The byte offset in the agent's text.
    fn offset(&self, parsed: usize) -> usize {
        let before = self.insertions.partition_point(|at| *at < parsed);
        let on_quote = before % 2 == 0 && self.insertions.get(before) == Some(&parsed);
        parsed - 2 * before - usize::from(on_quote)
    }

    pub fn token_at(&self, location: Location) -> Option<usize> {
        self.tokens.starting_at(self.offset(location.try_into().ok()?))
    }

    /// Gives a refusal its position in the agent's terms; `fallback` is a byte offset in its text.
    pub fn place(&self, refusal: Refusal, fallback: Option<usize>) -> Refusal {
        let offset = refusal.position.map(|parsed| self.offset(parsed as usize)).or(fallback);
        Refusal { position: offset.map(|offset| position(self.tokens.text, offset)), ..refusal }
    }
}

/// How deep the messages in a protobuf go. A string that reads as a message only adds to it.
fn depth(encoded: &[u8]) -> usize {
    const VARINT: u64 = WireType::Varint as u64;
    const LENGTH_DELIMITED: u64 = WireType::LengthDelimited as u64;
    let (mut open, mut deepest) = (vec![encoded], 1);
    while let Some(rest) = open.last_mut() {
        if rest.is_empty() {
            open.pop();
            continue;
        }
        let key = decode_varint(rest);
        match (key.map(|key| key & 7), decode_varint(rest)) {
            (Ok(VARINT), Ok(_)) => {}
            (Ok(LENGTH_DELIMITED), Ok(length)) if length <= rest.len() as u64 => {
                let inner;
                (inner, *rest) = rest.split_at(length as usize);
                open.push(inner);
                deepest = deepest.max(open.len());
            }
            // No message, then: a raw parse tree has no other kind of field.
            _ => *rest = &[],
        }
    }
    deepest.min(MAX_LEVELS)
}

/// From a byte offset to Postgres's count of characters.
pub(crate) fn position(text: &str, offset: usize) -> u32 {
    text[..text.floor_char_boundary(offset)].chars().count() as u32 + 1
}

/// The error for a text that does not scan. The parser may well stop before the scanner did.
pub(crate) fn scan_error(text: &str) -> Refusal {
    let refusal = parse_to_protobuf(text).err().unwrap_or_else(Refusal::unsupported);
    Refusal { position: refusal.position.map(|offset| position(text, offset as usize)), ..refusal }
}

fn parse_to_protobuf(text: &str) -> Result<Vec<u8>> {
    let input = CString::new(text).map_err(|error| {
        Refusal::syntax("pgleash: SQL text cannot hold a zero byte".to_owned())
            .at(error.nul_position() as Location)
    })?;
    // The library guards its own recursion by the thread's real stack, but only while that has
    // some 600 kB left. Elsewhere it allows itself up to 2 MB.
    stacker::maybe_grow(700 << 10, 3 << 20, || call_parser(&input)).map_err(|(message, cursor)| {
        let too_deep = ["stack depth limit", "parse tree is nested", "memory exhausted"];
        if too_deep.iter().any(|start| message.starts_with(start)) {
            return Refusal::past_limit("the statement is nested too deeply")
                .hint("Use an IN list or VALUES in place of a long chain of operators or UNIONs.");
        }
        let offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
        let offset = cursor.checked_sub(1).and_then(|index| offsets.into_iter().nth(index));
        Refusal { position: offset.map(|offset| offset as u32), ..Refusal::syntax(message) }
    })
}

/// `pg_query::parse` drops an error's position, and walks the tree once more on the caller's
/// stack, so this calls the C function under it. The layouts are those of `pg_query.h`.
#[allow(unsafe_code)]
fn call_parser(input: &CStr) -> Result<Vec<u8>, (String, usize)> {
    #[repr(C)]
    struct Error {
        message: *const c_char,
        funcname: *const c_char,
        filename: *const c_char,
        lineno: c_int,
        cursorpos: c_int,
        context: *const c_char,
    }
    #[repr(C)]
    struct Parsed {
        len: usize,
        data: *const u8,
        stderr_buffer: *const c_char,
        error: *const Error,
    }
    unsafe extern "C" {
        fn pg_query_parse_protobuf(input: *const c_char) -> Parsed;
        fn pg_query_free_protobuf_parse_result(result: Parsed);
    }
    // SAFETY: `input` ends in a zero byte. The result holds either an error with a message or `len`
    // bytes at `data`; both are copied before it is freed, once.
    unsafe {
        let parsed = pg_query_parse_protobuf(input.as_ptr());
        let result = match parsed.error.as_ref() {
            Some(error) => Err((
                CStr::from_ptr(error.message).to_string_lossy().into_owned(),
                error.cursorpos.try_into().unwrap_or(0),
            )),
            None => Ok(std::slice::from_raw_parts(parsed.data, parsed.len).to_vec()),
        };
        pg_query_free_protobuf_parse_result(parsed);
        result
    }
}
