//! Masks passwords and connection strings in SQL that is to be recorded.
//!
//! Text that scans loses only single tokens, so no statement that can run hides its tables or
//! calls behind a mask.

use std::borrow::Cow;
use std::ops::Range;

use pg_query::protobuf::Token;

use crate::tokens::Tokens;

/// What a record has in place of a secret value.
pub const MASK: &str = "***";
const STRING_MASK: &str = "'***'";

/// A secret follows these, or is in a string with them.
const WORDS: [&str; 8] =
    ["passw", "://", "connection", "host=", "dbname=", "secret", "crypt", "hmac"];

/// pgcrypto's functions, each with the arguments that are a key or a password.
const KEY_ARGUMENTS: [(&str, Range<usize>); 12] = [
    ("crypt", 0..1),
    ("hmac", 1..2),
    ("encrypt", 1..2),
    ("decrypt", 1..2),
    ("encrypt_iv", 1..2),
    ("decrypt_iv", 1..2),
    ("pgp_sym_encrypt", 1..2),
    ("pgp_sym_decrypt", 1..2),
    ("pgp_sym_encrypt_bytea", 1..2),
    ("pgp_sym_decrypt_bytea", 1..2),
    ("pgp_pub_decrypt", 1..3),
    ("pgp_pub_decrypt_bytea", 1..3),
];

pub fn redact(sql: &str) -> Cow<'_, str> {
    let Some(first) = first_word(sql) else { return sql.into() };
    let mut secrets = match Tokens::scan(sql) {
        Ok(tokens) => secrets(&tokens),
        Err(_) => vec![Range { start: first.end, end: sql.len() }],
    };
    if secrets.is_empty() {
        return sql.into();
    }
    secrets.sort_by_key(|span| span.start);
    let (mut masked, mut done) = (String::new(), 0);
    for span in secrets {
        if span.start >= done {
            let is_comment = ["/*", "--"].iter().any(|start| sql[span.start..].starts_with(start));
            masked.extend([
                &sql[done..span.start],
                if is_comment { "/* *** */" } else { STRING_MASK },
            ]);
        }
        done = done.max(span.end);
    }
    (masked + &sql[done..]).into()
}

/// Whether a parameter's value is a connection string, or sets a password.
pub fn is_secret(value: &str) -> bool {
    first_word(value).is_some() && holds_secret(value)
}

/// Whether a key, column or option of this name holds a secret.
pub fn names_secret(label: &str) -> bool {
    let label = label.to_ascii_lowercase();
    label.contains("passw") || label.contains("secret")
}

/// The parameters of `sql` as a record may show them.
pub fn masked_parameters<'a>(
    sql: &str,
    values: impl Iterator<Item = Option<&'a str>>,
) -> Vec<Option<String>> {
    let labelled = secret_parameters(sql);
    let shown = |(value, number): (Option<&str>, usize)| {
        value.map(|it| {
            if labelled.contains(&number) || is_secret(it) { MASK } else { it }.to_owned()
        })
    };
    values.zip(1..).map(shown).collect()
}

/// The numbers of the parameters that stand where a string would be masked.
pub fn secret_parameters(sql: &str) -> Vec<usize> {
    let Some(Ok(tokens)) = first_word(sql).map(|_| Tokens::scan(sql)) else { return Vec::new() };
    let all = || tokens.statements().flatten();
    let labelled = all().filter(|at| tokens.is(*at, Token::Param) && is_labelled(&tokens, *at));
    let parameters = labelled.chain(keys(&tokens)).filter(|at| tokens.is(*at, Token::Param));
    parameters.filter_map(|at| tokens.word(at).get(1..)?.parse().ok()).collect()
}

/// The tokens inside the arguments that [`KEY_ARGUMENTS`] lists.
fn keys(tokens: &Tokens) -> Vec<usize> {
    // For each open bracket: the argument in hand, those that are keys, and whether it is inside one.
    let mut calls: Vec<(usize, Range<usize>, bool)> = Vec::new();
    let mut found = Vec::new();
    for at in tokens.statements().flatten() {
        let is_key = calls.last().is_some_and(|(nth, keys, inside)| *inside || keys.contains(nth));
        match tokens.word(at) {
            "(" | "[" => {
                let name = tokens.word(at.wrapping_sub(1)).trim_matches('"');
                let known = KEY_ARGUMENTS.iter().find(|it| it.0.eq_ignore_ascii_case(name));
                calls.push((0, known.map_or(0..0, |it| it.1.clone()), is_key));
            }
            ")" | "]" => drop(calls.pop()),
            "," => calls.last_mut().into_iter().for_each(|call| call.0 += 1),
            _ => found.extend(is_key.then_some(at)),
        }
    }
    found
}

fn is_string(tokens: &Tokens, index: usize) -> bool {
    tokens.is(index, Token::Sconst) || tokens.is(index, Token::Usconst)
}

fn first_word(text: &str) -> Option<Range<usize>> {
    // Every recorded statement passes here, and few places in it start like any of the words.
    let folded = |[a, b, c]: [u8; 3]| u32::from_le_bytes([a, b, c, 0]) | 0x20_20_20;
    let heads = WORDS.map(|word| word.as_bytes().first_chunk().copied().map_or(0, folded));
    let bytes = text.as_bytes();
    let places = bytes.array_windows().enumerate();
    let mut places = places.filter(|(_, head)| heads.contains(&folded(**head)));
    let span = places.find_map(|(at, _)| {
        let is_here = |word: &&str| {
            bytes[at..].get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
        };
        WORDS.into_iter().find(is_here).map(|word| at..at + word.len())
    })?;
    let rest = bytes[span.end..].iter().take_while(|byte| byte.is_ascii_alphabetic());
    Some(
        span.start
            ..span.end + if bytes[span.end - 1].is_ascii_alphabetic() { rest.count() } else { 0 },
    )
}

fn secrets(tokens: &Tokens) -> Vec<Range<usize>> {
    let mut secrets: Vec<_> =
        tokens.comments().filter(|span| holds_secret(&tokens.text[span.clone()])).collect();
    let keys = keys(tokens).into_iter().filter(|at| is_string(tokens, *at));
    secrets.extend(keys.map(|at| tokens.span(at)));
    for statement in tokens.statements() {
        let openers = [
            Token::Select,
            Token::With,
            Token::Values,
            Token::Table,
            Token::Explain,
            Token::Declare,
            Token::Prepare,
            Token::Copy,
            Token::Ascii40,
        ];
        let is_query = openers.iter().any(|opener| tokens.is(statement.start, *opener));
        for index in statement.clone() {
            let (span, word) = (tokens.span(index), tokens.word(index));
            let is_string = is_string(tokens, index);
            if tokens.text[span.start..].starts_with("://") {
                // A URL outside quotes, which no valid statement has.
                secrets.push(span.start + 3..tokens.text.len());
            } else if (is_string && is_labelled(tokens, index))
                || ((is_string || word.starts_with('"')) && holds_secret(word))
            {
                secrets.push(span);
            } else if !is_query
                && index > 0
                && tokens.is(index - 1, Token::Password)
                && is_misquoted(tokens, index)
            {
                secrets.push(span.start..tokens.span(statement.end - 1).end);
            }
        }
    }
    secrets
}

/// `PASSWORD 'x'`, `sslpassword = 'x'`, `CONNECTION 'x'` and their like.
fn is_labelled(tokens: &Tokens, index: usize) -> bool {
    let is_filler = |at: &usize| {
        [Token::Ascii61, Token::To, Token::Nchar].iter().any(|token| tokens.is(*at, *token))
    };
    (0..index).rev().take(2).find(|at| !is_filler(at)).is_some_and(|at| {
        let label = tokens.word(at);
        names_secret(label) || label.eq_ignore_ascii_case("connection")
    })
}

/// After PASSWORD, anything but a string is likely a password without its quotes.
fn is_misquoted(tokens: &Tokens, index: usize) -> bool {
    let value = index + usize::from(tokens.is(index, Token::Ascii61));
    ![Token::Sconst, Token::NullP, Token::Ascii44, Token::Ascii41]
        .iter()
        .any(|token| tokens.is(value, *token))
}

/// Whether the text of a string or comment is a connection string, or sets a password.
fn holds_secret(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let is_followed = |word: &str, marks: &[char]| {
        text.split(word).skip(1).any(|rest| rest.trim_start().starts_with(marks))
    };
    let has_login = |url: &str| {
        url.split(char::is_whitespace)
            .next()
            .and_then(|url| url.rsplit_once('@'))
            .is_some_and(|(login, _)| login.contains(':'))
    };
    let body = text.strip_suffix(['\'', '"']).unwrap_or(&text);
    body.split("password")
        .skip(1)
        .any(|rest| rest.trim_start().trim_start_matches('e').starts_with(['=', '\'', '$', '\\']))
        || (is_followed("host", &['='])
            && (is_followed("dbname", &['=']) || is_followed("user", &['='])))
        || text.starts_with("'dbname=")
        || ["postgres://", "postgresql://"].iter().any(|scheme| text.contains(scheme))
        || text.split("://").skip(1).any(has_login)
}

#[cfg(test)]
mod tests {
    use super::{redact, secret_parameters};

    #[test]
    fn secrets_are_masked() {
        for sql in [
            "alter role a password 'hunter2'",
            "CREATE USER a WITH ENCRYPTED PASSWORD /* x */ E'a\\'hunter2' valid until 'infinity'",
            "alter role a password $x$hunter2$x$",
            "alter role a password 'a'\n'hunter2'",
            "alter role a password hunter2",
            "alter role a password = \"hunter2\"",
            "select 1; alter rol a password 'hunter2",
            "create user mapping for a server s options (user 'a', \"password\" 'hunter2')",
            "create server s foreign data wrapper w options (secret_key 'hunter2')",
            "create subscription s connection 'service=hunter2' publication p",
            "select dblink('host=db password = hunter2', 'select 1')",
            "select dblink_connect('postgresql://a:hunter2@db/shop')",
            "do $$ begin alter role a password 'hunter2'; end $$",
            "do 'begin alter role a password ''hunter2''; end'",
            "select * from users where password = 'hunter2'",
            "select 1 -- mysql://a:hunter2@db",
            "postgres://a:hunter2@db/shop",
            "update users set hash = public.crypt('hunter2', gen_salt('bf'))",
            "select PGP_SYM_DECRYPT(coalesce(a, b), lower('hunter2')::text) from t",
            "select pgp_pub_decrypt(array[a, b][1], dearmor('key'), 'hunter2')",
        ] {
            assert!(!redact(sql).contains("hunter2"), "{}", redact(sql));
        }
        assert_eq!(redact("alter role a password 'x' login"), "alter role a password '***' login");
    }

    #[test]
    fn so_are_the_parameters_in_their_places() {
        let sql = "select pgp_sym_decrypt($1, $2) from t where password = $3 and name = $4";
        assert_eq!(secret_parameters(sql), [3, 2]);
    }

    #[test]
    fn nothing_else_is() {
        for sql in [
            "select password, 'https://example.com/a@b' from users where note = 'reset password'",
            "select 1 as password from secrets where password = other and host = 'a'",
            "alter role a password null",
            "select 'open",
            "select crypt(a, 'salt'), hmac('text', k, 'sha256'), 'crypt' from encrypted",
        ] {
            assert_eq!(redact(sql), sql);
        }
        assert!(redact("select /* password ' */ * from customers").ends_with(" * from customers"));
    }
}
