//! The two spellings of a DSN, URL and `key=value`, split into parameters by libpq's rules.

use percent_encoding::percent_decode_str;

use super::DsnError;

type Pairs = Vec<(String, String)>;

const ENCODE: &str = "percent-encode @ / ? % in a user name or password (@ is %40)";

pub(super) fn split(text: &str) -> Result<Pairs, DsnError> {
    let text = text.trim_ascii();
    let pairs = match text.strip_prefix("postgresql://").or(text.strip_prefix("postgres://")) {
        Some(rest) => url(rest)?,
        None if text.is_empty() => return Err(DsnError::new("it is empty")),
        None => key_values(text)?,
    };
    if pairs.iter().any(|(_, value)| value.contains('\0')) {
        return Err(DsnError::new("it holds a zero byte"));
    }
    Ok(pairs)
}

/// The `key=value` spelling, which needs no rules for hosts.
pub(super) fn join<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let spell = |(key, value): (&str, &str)| {
        if value.contains(|c: char| c.is_whitespace() || c == '\'' || c == '\\') {
            pgleash_policy::spelling::dsn_pair(key, value)
        } else {
            format!("{key}={value}")
        }
    };
    pairs.map(spell).collect::<Vec<_>>().join(" ")
}

fn url(text: &str) -> Result<Pairs, DsnError> {
    let (login, rest) = match text.split_once('@') {
        Some((login, rest)) if !login.contains('/') => (login, rest),
        _ => ("", text),
    };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    // libpq would take the rest of such a password for a host or database, and print it.
    if place.contains('@') {
        return Err(DsnError::new(format!("it has a stray @; {ENCODE}")));
    }
    let (servers, database) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) =
        servers.split(',').map(host_and_port).collect::<Result<_, _>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut pairs = Pairs::new();
    for (key, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ] {
        pairs.push((key.to_owned(), decode(value)?));
    }
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        pairs.push(match parameter.split_once('=') {
            // JDBC's spelling, which libpq accepts.
            Some(("ssl", "true")) => ("sslmode".to_owned(), "require".to_owned()),
            Some((key, value)) => (decode(key)?, decode(value)?),
            None => return Err(DsnError::new("a parameter after the ? has no =")),
        });
    }
    Ok(pairs)
}

fn host_and_port(server: &str) -> Result<(&str, &str), DsnError> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    match bracketed.split_once(']') {
        Some((host, rest)) if !host.is_empty() && (rest.is_empty() || rest.starts_with(':')) => {
            Ok((host, rest.strip_prefix(':').unwrap_or(rest)))
        }
        _ => Err(DsnError::new("write an IPv6 address as [::1] or [::1]:5432")),
    }
}

fn decode(text: &str) -> Result<String, DsnError> {
    let is_escape = |rest: &str| {
        rest.get(..2).is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) => Ok(decoded.into_owned()),
        _ => Err(DsnError::new(format!("it has a bad percent escape; {ENCODE}"))),
    }
}

fn key_values(mut text: &str) -> Result<Pairs, DsnError> {
    let mut pairs = Pairs::new();
    while !text.is_empty() {
        let is_word = |key: &str| {
            key.trim_ascii().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let Some((key, rest)) = text.split_once('=').filter(|(key, _)| is_word(key)) else {
            return Err(DsnError::new(
                "write postgres://user:password@host/database, or key=value pairs with 'quotes' around spaces",
            ));
        };
        let (value, rest) = value(rest.trim_ascii_start())?;
        pairs.push((key.trim_ascii().to_owned(), value));
        text = rest.trim_ascii_start();
    }
    Ok(pairs)
}

fn value(text: &str) -> Result<(String, &str), DsnError> {
    let quoted = text.strip_prefix('\'');
    let mut chars = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        match (chars.next(), quoted.is_some()) {
            (Some('\\'), _) => value.extend(chars.next()),
            (Some('\''), true) | (None, false) => break,
            (Some(space), false) if space.is_ascii_whitespace() => break,
            (Some(other), _) => value.push(other),
            (None, true) => return Err(DsnError::new("a quote is not closed")),
        }
    }
    Ok((value, chars.as_str()))
}
