//! Text for a terminal, which what comes from a database or an agent must not steer.

use std::io::{self, Write};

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

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
