//! Names and text as they must stand in SQL, and as they read in a sentence.

use postgres_protocol::escape::{escape_identifier, escape_literal};

/// Control characters are escaped too, because the statements are also shown in a terminal.
pub(crate) fn identifier(name: &str) -> String {
    let quoted = escape_identifier(name);
    if !name.contains(char::is_control) {
        return quoted;
    }
    let escape = |c: char| match c.is_control() || c == '\\' {
        true => format!("\\{:04X}", u32::from(c)),
        false => c.to_string(),
    };
    format!("U&{}", quoted.chars().map(escape).collect::<String>())
}

pub(crate) fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", identifier(schema), identifier(name))
}

/// A string constant. Control characters are escaped here too.
pub(crate) fn literal(text: &str) -> String {
    if !text.contains(char::is_control) {
        return escape_literal(text).trim_start().to_owned();
    }
    let escape = |c: char| match c {
        '\n' => "\\n".to_owned(),
        '\\' | '\'' => format!("{c}{c}"),
        _ if c.is_control() => format!("\\u{:04X}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("E'{}'", text.chars().map(escape).collect::<String>())
}

/// A name for a sentence, which is quoted only where it has to be.
pub(crate) fn plain(name: &str) -> String {
    let is_plain = !name.is_empty()
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if is_plain { name.to_owned() } else { identifier(name) }
}

pub(crate) fn plainly_qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", plain(schema), plain(name))
}

/// The first few of a list, for a sentence.
pub(crate) fn summary(objects: &[String]) -> String {
    match objects.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => objects.join(", "),
    }
}
