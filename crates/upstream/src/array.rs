//! Postgres's text form of an array.

/// `None` is NULL.
pub fn array_element(text: Option<&str>) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    text.map_or_else(|| "NULL".to_owned(), quoted)
}

pub(crate) fn array<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let items = items.into_iter().map(|it| array_element(Some(it.as_ref())));
    format!("{{{}}}", Vec::from_iter(items).join(","))
}
