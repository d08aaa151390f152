//! Text for a terminal, which what comes from a database or an agent must not steer.

use std::io::{self, Write};

use anyhow::Context;
use comfy_table::{Row, Table, presets};

pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect()
}

/// Prints a line. A reader that has seen enough, as `head` has, is no reason to stop.
pub fn say(text: impl ToString) -> io::Result<()> {
    match writeln!(io::stdout(), "{}", printable(&text.to_string())) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// From the command line, or with `-` or nothing there from standard input.
pub fn statement(given: Option<&str>) -> anyhow::Result<String> {
    let sql = match given {
        None | Some("-") => {
            io::read_to_string(io::stdin()).context("the statement must be UTF-8 text")?
        }
        Some(sql) => sql.to_owned(),
    };
    let sql = sql.trim_start_matches('\u{feff}');
    anyhow::ensure!(!sql.trim().is_empty(), "no statement was given");
    Ok(sql.to_owned())
}

pub fn table(header: &[&str], rows: impl Iterator<Item = impl Into<Row>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows.map(Into::<Row>::into));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
