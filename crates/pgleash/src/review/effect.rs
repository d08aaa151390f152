//! A proposed write's effect as text. No value that changes is cut, and none can pass for a line of its own.

use pgleash_engine::review::{ProposedWrite, Request};
use pgleash_engine::write::Image;
use pgleash_gate::revealed;

use super::print::indented;
use crate::terminal::counted;

const EXCERPT_CHARS: usize = 200;

pub(super) fn print(
    request: &Request,
    ProposedWrite { effect, expires }: &ProposedWrite,
) -> String {
    let mut lines = Vec::from_iter(
        (1..).zip(&request.params).map(|(number, it)| format!("${number} = {}", value(&it.text))),
    );
    for change in &effect.changes {
        let table = &effect.tables[change.table];
        lines.push(format!("{} {}", change.operation().to_uppercase(), one_line(&table.name)));
        for (at, (name, _)) in table.columns.iter().enumerate() {
            let [before, after] = [&change.before, &change.after]
                .map(|it: &Option<Image>| it.as_ref().map(|it| value(&it[at])));
            let (mark, text) = match (before, after) {
                (Some(old), Some(new)) if old == new => (' ', excerpt(old)),
                (Some(old), Some(new)) => ('~', format!("{old} -> {new}")),
                (Some(old), None) => ('-', old),
                (None, new) => ('+', new.unwrap_or_default()),
            };
            let nature = if change.is_new_by_nature(at) { " (new by nature)" } else { "" };
            lines.push(format!("  {mark} {}: {text}{nature}", one_line(name)));
        }
    }
    lines.extend(
        effect
            .side_effects
            .iter()
            .map(|it| format!("Counted, and not shown: {}", one_line(&it.to_string()))),
    );
    format!(
        "Effect, on {}, to be committed by {expires}:\n{}",
        counted(effect.row_count(), "row"),
        indented(&lines.join("\n"))
    )
}

fn value(text: &Option<String>) -> String {
    text.as_ref()
        .map_or_else(|| "NULL".to_owned(), |it| format!("'{}'", one_line(&it.replace('\'', "''"))))
}

fn excerpt(value: String) -> String {
    match value.chars().count() {
        ..=EXCERPT_CHARS => value,
        all => format!("{value:.EXCERPT_CHARS$}… ({all} characters)"),
    }
}

fn one_line(text: &str) -> String {
    revealed(text).replace('\n', "<U+000A>")
}
