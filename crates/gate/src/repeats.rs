//! Spares the parser the bulk of a long list of constants, which is what makes most large statements
//! large. A tree costs some 2 µs and 1 kB for each of its nodes.
//!
//! In an IN list, an ARRAY or VALUES, an item says nothing new to the gate if an earlier one differs
//! from it only in the values of its constants. Postgres is still sent the whole text.

use std::borrow::Cow;

use foldhash::HashSet;
use pg_query::protobuf::{KeywordKind, Token};

use crate::tokens::{Class, Tokens};

/// A list of one or two is typed by other rules than a longer one.
const ALWAYS_KEPT: usize = 3;

/// The text, with spaces in the place of each such item and of the comma after it.
pub(crate) fn blanked<'a>(tokens: &Tokens<'a>) -> Cow<'a, str> {
    let (mut text, mut done) = (String::new(), 0);
    let (mut seen, mut shape) = (HashSet::default(), Vec::new());
    let mut next = 0;
    while next < tokens.list.len() {
        let Some(first) = list_at(tokens, next) else {
            next += 1;
            continue;
        };
        next = first;
        let mut count = 0;
        while let Some(comma) = item(tokens, next).filter(|end| tokens.is(*end, Token::Ascii44)) {
            shape.clear();
            shape.extend((next..comma).map(|index| likeness(tokens, index)));
            count += 1;
            if count > ALWAYS_KEPT && seen.contains(&shape) {
                let (start, end) = (tokens.span(next).start, tokens.span(comma).end);
                text.push_str(&tokens.text[done..start]);
                text.extend(std::iter::repeat_n(' ', end - start));
                done = end;
            } else if count >= ALWAYS_KEPT {
                seen.insert(shape.clone());
            }
            next = comma + 1;
        }
        if count >= ALWAYS_KEPT {
            seen = HashSet::default();
        }
    }
    if done == 0 { tokens.text.into() } else { (text + &tokens.text[done..]).into() }
}

/// Where the items start, if a list opens here. After a dot a keyword is a name.
fn list_at(tokens: &Tokens, index: usize) -> Option<usize> {
    let opens = |word, bracket| tokens.is(index, word) && tokens.is(index + 1, bracket);
    let first = match opens(Token::InP, Token::Ascii40) || opens(Token::Array, Token::Ascii91) {
        true => index + 2,
        false => opens(Token::Values, Token::Ascii40).then_some(index + 1)?,
    };
    (index == 0 || !tokens.is(index - 1, Token::Ascii46)).then_some(first)
}

/// The end of the constant, or the row of them, that starts here.
fn item(tokens: &Tokens, start: usize) -> Option<usize> {
    if !tokens.is(start, Token::Ascii40) {
        return constant(tokens, start);
    }
    let mut end = constant(tokens, start + 1)?;
    while tokens.is(end, Token::Ascii44) {
        end = constant(tokens, end + 1)?;
    }
    tokens.is(end, Token::Ascii41).then_some(end + 1)
}

/// With its sign, and its cast to a type of one word.
fn constant(tokens: &Tokens, start: usize) -> Option<usize> {
    let at = start + usize::from(tokens.is(start, Token::Ascii45));
    let words = [Token::NullP, Token::TrueP, Token::FalseP, Token::Default];
    // A string with escapes may be one that the parser rejects.
    let is_plain = tokens.class(at).is_some_and(|class| class != Class::TimelyString);
    (is_plain || words.into_iter().any(|word| tokens.is(at, word))).then_some(())?;
    let is_word = tokens.is(at + 2, Token::Ident)
        || tokens.list.get(at + 2).is_some_and(|it| it.keyword_kind() != KeywordKind::NoKeyword);
    Some(if tokens.is(at + 1, Token::Typecast) && is_word { at + 3 } else { at + 1 })
}

fn likeness<'a>(tokens: &Tokens<'a>, index: usize) -> Result<u8, &'a str> {
    tokens.class(index).map(|class| class as u8).ok_or_else(|| tokens.word(index))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thinned(sql: &str) -> String {
        let text = blanked(&Tokens::scan(sql).unwrap());
        assert_eq!(text.len(), sql.len());
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_an_item_like_an_earlier_one_is_left_out() {
        for (sql, expected) in [
            ("a in (1, 2, 3, 4, 5, 6)", "a in (1, 2, 3, 6)"),
            ("a in (1, 2, 3, -4, -5, 1.5, 6, 'ż', 'ż', 7)", "a in (1, 2, 3, -4, 1.5, 'ż', 7)"),
            ("array[1, 2, 3::a, 4::b, 5::a, null, null, 6]", "array[1, 2, 3::a, 4::b, null, 6]"),
            (
                "values (1), (2), (3, 'a'), (4, /* b */ 'b'), (5, 6), (7)",
                "values (1), (2), (3, 'a'), (5, 6), (7)",
            ),
            (
                "a in (1, 2, 3, 4, 5) or b in ('a', 'b', 'c', 6, 7, 8)",
                "a in (1, 2, 3, 5) or b in ('a', 'b', 'c', 6, 8)",
            ),
        ] {
            assert_eq!(thinned(sql), expected);
        }
    }

    #[test]
    fn a_list_whose_length_means_something_stays_whole() {
        for sql in [
            "f(1, 2, 3, 4, 5, 6)",
            "s.in(1, 2, 3, 4, 5, 6)",
            "f(s.values(1), (2), (3), (4), (5), (6))",
            "a in (select 1, 2, 3, 4, 5, 6)",
            "a in ((1, 2, 3, 4, 5, 6), (1, 2, 3, 4, 5, 6))",
            "values (1, 2, 3, 4, 5, 6)",
            "a in (f(1), f(2), f(3), f(4), f(5), f(6))",
            "a in ($1, $2, $3, $4, $5, $6)",
        ] {
            assert_eq!(thinned(sql), sql);
        }
    }
}
