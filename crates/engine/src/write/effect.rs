//! What a write does to the rows. It is stored in proposals and reviews, so a field may be added with a
//! default, and none may change.

use pgleash_gate::{MASK, is_secret, names_secret};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use crate::call::json_of;

/// Values in Postgres's text format; `None` is NULL.
pub type Image = Vec<Option<String>>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Effect {
    pub tables: Vec<Table>,
    pub changes: Vec<Change>,
    /// The changes that are counted and not shown.
    pub side_effects: Vec<SideEffect>,
    /// By the statement's own RETURNING.
    pub returned: Option<Returned>,
    /// By the server's clock, in microseconds since 1970; so too `ended`.
    pub began: i64,
    pub ended: i64,
    /// Of its time zone, in microseconds.
    pub offset: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    /// Each one's name and type.
    pub columns: Vec<(String, u32)>,
    /// Places among them, as are a change's `fresh` and `timely`.
    pub key: Vec<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub table: usize,
    pub before: Option<Image>,
    pub after: Option<Image>,
    /// The new values that may be any others when the write is repeated.
    pub fresh: Vec<usize>,
    /// The new values that then move with the clock.
    pub timely: Vec<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SideEffect {
    pub table: String,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Returned {
    /// Each one's name, type, and the name of that.
    pub columns: Vec<(String, u32, String)>,
    pub rows: Vec<Image>,
}

/// How values are put into JSON.
pub(super) enum View {
    /// With texts cut at so many characters.
    Agent(usize),
    /// With passwords masked.
    Record,
}

impl Effect {
    pub fn row_count(&self) -> u64 {
        self.changes.len() as u64 + self.side_effects.iter().map(SideEffect::rows).sum::<u64>()
    }

    /// Such as "updates 2 rows of app.tickets and inserts 1 row into app.log".
    pub fn summary(&self) -> String {
        let mut counts = Vec::<((&str, &str), u64)>::new();
        let shown =
            self.changes.iter().map(|it| ((it.operation(), &*self.tables[it.table].name), 1));
        let counted = self
            .side_effects
            .iter()
            .flat_map(|it| it.counts().map(|(operation, rows)| ((operation, &*it.table), rows)));
        for (kind, rows) in shown.chain(counted) {
            match counts.iter_mut().find(|it| it.0 == kind) {
                Some(known) => known.1 += rows,
                None => counts.push((kind, rows)),
            }
        }
        let parts = counts.into_iter().map(|((operation, table), count)| {
            format!(
                "{operation}s {} {} {table}",
                rows(count),
                if operation == "insert" { "into" } else { "of" }
            )
        });
        parts
            .reduce(|all, next| format!("{all} and {next}"))
            .unwrap_or_else(|| "changes no row".to_owned())
    }

    /// `is_cut` is set if a value is.
    pub(super) fn json_of(&self, change: &Change, view: &View, is_cut: &mut bool) -> Json {
        let table = &self.tables[change.table];
        let mut object =
            |image: &Option<Image>| {
                let cells = table.columns.iter().zip(image.as_ref()?);
                Some(Map::from_iter(cells.map(|((name, oid), text)| {
                    (name.clone(), view.cell((name, *oid), text, is_cut))
                })))
            };
        let (before, after) = (object(&change.before), object(&change.after));
        let new = table.columns.iter().enumerate().filter(|(at, _)| change.is_new_by_nature(*at));
        let new = Vec::from_iter(new.map(|(_, it)| &it.0));
        json!({"table": table.name, "operation": change.operation(), "before": before, "after": after, "new_by_nature": new})
    }
}

impl Change {
    pub fn operation(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "insert",
            (_, None) => "delete",
            _ => "update",
        }
    }

    pub fn is_new_by_nature(&self, column: usize) -> bool {
        self.fresh.contains(&column) || self.timely.contains(&column)
    }

    /// Its key's values, if it has some that name it in each run.
    pub fn key<'a>(&'a self, table: &Table) -> Option<Vec<Option<&'a str>>> {
        let is_new = self.before.is_none() && table.key.iter().any(|at| self.is_new_by_nature(*at));
        let image = self
            .before
            .as_ref()
            .or(self.after.as_ref())
            .filter(|_| !is_new && !table.key.is_empty())?;
        Some(table.key.iter().map(|at| image[*at].as_deref()).collect())
    }
}

impl SideEffect {
    pub fn rows(&self) -> u64 {
        self.inserted + self.updated + self.deleted
    }

    /// Those that are not 0.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        [("insert", self.inserted), ("update", self.updated), ("delete", self.deleted)]
            .into_iter()
            .filter(|it| it.1 > 0)
    }
}

impl std::fmt::Display for SideEffect {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { table, inserted, updated, deleted } = self;
        write!(out, "{table}: {inserted} inserted, {updated} updated, {deleted} deleted")
    }
}

impl View {
    pub fn cell(
        &self,
        (name, type_oid): (&str, u32),
        text: &Option<String>,
        is_cut: &mut bool,
    ) -> Json {
        let Some(text) = text else { return Json::Null };
        match self {
            Self::Agent(max_chars) => json_of(text, type_oid, *max_chars, is_cut),
            Self::Record => match json_of(text, type_oid, usize::MAX, is_cut) {
                Json::String(_) if names_secret(name) || is_secret(text) => MASK.into(),
                value => value,
            },
        }
    }
}

pub(super) fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}

/// The fields of a record in Postgres's text format, such as `(1,,"a ""b""")`.
pub(super) fn image(record: &str, width: usize) -> Image {
    let inner = record.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or_default();
    let (mut fields, mut field, mut is_quoted) = (Vec::with_capacity(width), None::<String>, false);
    let mut characters = inner.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            ',' if !is_quoted => fields.push(field.take()),
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => {
                field.get_or_insert_default().push('"')
            }
            '"' => (field, is_quoted) = (Some(field.unwrap_or_default()), !is_quoted),
            '\\' => field.get_or_insert_default().extend(characters.next()),
            _ => field.get_or_insert_default().push(character),
        }
    }
    fields.push(field);
    fields.resize(width, None);
    fields
}

#[cfg(test)]
mod tests {
    use super::image;

    #[test]
    fn an_empty_text_is_not_null() {
        let text = |it: &str| Some(it.to_owned());
        assert_eq!(
            image(r#"(1,,"","a ""b"", \\",)"#, 5),
            [text("1"), None, text(""), text(r#"a "b", \"#), None]
        );
    }
}
