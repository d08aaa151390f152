//! Text as it must stand in SQL, in an array and in a DSN.

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A constant, under `standard_conforming_strings`.
pub fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `None` is NULL.
pub fn array_element(text: Option<&str>) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    text.map_or_else(|| "NULL".to_owned(), quoted)
}

/// Of elements that are spelled already.
pub fn braced(elements: impl IntoIterator<Item = String>) -> String {
    format!("{{{}}}", Vec::from_iter(elements).join(","))
}

pub fn array<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    braced(items.into_iter().map(|it| array_element(Some(it.as_ref()))))
}

/// One parameter of a libpq connection string.
pub fn dsn_pair(key: &str, value: &str) -> String {
    format!("{key}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"))
}
