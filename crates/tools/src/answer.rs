//! Rows as an agent gets them, with a note for each thing that was left out.

use pgleash_engine::Rows;
use pgleash_policy::McpLimits;
use pgleash_upstream::relay::Cap;
use serde::Serialize;

/// A JSON object that is still open.
pub(crate) struct Answer(Vec<u8>);

impl Answer {
    /// `next` is the cursor of the following page.
    pub fn new(rows: &Rows, limits: &McpLimits, next: Option<&str>, advice: &Advice) -> Self {
        #[derive(Serialize)]
        struct Column<'a> {
            name: &'a str,
            r#type: &'a str,
        }
        let columns =
            rows.columns.iter().map(|it| Column { name: &it.name, r#type: &it.type_name });
        let mut answer = Self(Vec::with_capacity(rows.json.len() + 40 * rows.columns.len() + 80));
        answer.0.extend_from_slice(br#"{"columns":"#);
        answer.write(&columns.collect::<Vec<_>>());
        answer.0.extend_from_slice(br#","rows":["#);
        answer.0.extend_from_slice(&rows.json);
        answer.0.push(b']');
        let notes = notes(rows, limits, next.is_some(), advice);
        answer = answer.with("row_count", &rows.count).with("truncated", &!notes.is_empty());
        if let Some(next) = next {
            answer = answer.with("next", &next);
        }
        if notes.is_empty() { answer } else { answer.with("notes", &notes) }
    }

    pub fn with(mut self, key: &'static str, value: &impl Serialize) -> Self {
        [b",\"", key.as_bytes(), b"\":"].iter().for_each(|part| self.0.extend_from_slice(part));
        self.write(value);
        self
    }

    pub fn finish(mut self) -> String {
        self.0.push(b'}');
        // Every part was made from a string.
        String::from_utf8(self.0).unwrap_or_default()
    }

    fn write(&mut self, value: &impl Serialize) {
        // Writing to memory cannot fail.
        serde_json::to_writer(&mut self.0, value).ok();
    }
}

/// What an agent can do with one tool about a cut.
pub(crate) struct Advice {
    pub rows: &'static str,
    pub cells: &'static str,
}

impl Advice {
    pub const STRUCTURED: Self = Self {
        rows: "Ask for fewer columns.",
        cells: "The rest cannot be read with this tool, but filters see the whole value.",
    };
}

fn notes(rows: &Rows, limits: &McpLimits, has_next: bool, advice: &Advice) -> Vec<String> {
    let count = rows.count;
    let remedy = match has_next {
        true => "Repeat the call with page.after set to `next` for the rest.",
        false => advice.rows,
    };
    let cut_rows = rows.cap.map(|cap| match cap {
        Cap::Rows(_) => format!("Only the first {count} rows are shown; there are more. {remedy}"),
        Cap::RowBudget | Cap::ByteBudget => {
            format!("Only the first {count} rows are shown, since this agent's budget has run out; there are more.")
        }
        Cap::Bytes(bytes) if count == 0 => {
            format!("There are rows, but the first is larger than {bytes} bytes. {remedy}")
        }
        Cap::Bytes(bytes) => {
            format!("Only the first {count} rows fit in {bytes} bytes; there are more. {remedy}")
        }
    });
    let cut: Vec<_> = rows.columns.iter().filter(|it| it.is_cut).map(|it| &*it.name).collect();
    let cut_cells = (!cut.is_empty()).then(|| {
        let (names, most) = (cut.join(", "), limits.max_cell_chars);
        format!("Values of {names} were cut at {most} characters. {}", advice.cells)
    });
    cut_rows.into_iter().chain(cut_cells).collect()
}
