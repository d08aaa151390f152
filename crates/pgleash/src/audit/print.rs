//! Records and verdicts for people or programs. A client's text never reaches the terminal raw.

use std::borrow::Cow;
use std::io::{self, BufWriter, StdoutLock, Write};

use pgleash_engine::Findings;
use pgleash_ledger::{Entry, Item, Report};

use super::replay;
use crate::terminal::counted;

pub struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { out: BufWriter::with_capacity(64 * 1024, io::stdout().lock()), json }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub fn item(&mut self, item: &Item) -> io::Result<()> {
        match item {
            Item::Entry(entry) if self.json => writeln!(self.out, "{}", entry.json),
            Item::Entry(entry) => write_entry(&mut self.out, entry),
            Item::Damaged(damaged) => {
                self.flush()?;
                writeln!(io::stderr(), "pgleash: {}; skipped", inert(&damaged.to_string()))
            }
        }
    }

    pub fn findings(&mut self, findings: &Findings) -> io::Result<()> {
        match self.json {
            true => replay::write_json(&mut self.out, findings),
            false => replay::write_text(&mut self.out, findings),
        }
    }

    pub fn verdict(&mut self, is_intact: bool, reports: &[Report]) -> io::Result<()> {
        if self.json {
            return writeln!(
                self.out,
                "{}",
                serde_json::json!({ "ok": is_intact, "chains": reports })
            );
        }
        reports.iter().try_for_each(|report| write_report(&mut self.out, report))
    }
}

fn write_report(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for problem in &report.problems {
        writeln!(out, "{}", inert(&problem.to_string()))?;
    }
    let Report { head, expired, unfinished_bytes, .. } = report;
    let size =
        format!("{} in {}", counted(report.records, "record"), counted(report.files, "file"));
    write!(out, "{}: ", word(&report.chain))?;
    match report.problems.len() as u64 + report.unlisted_problems {
        0 => write!(out, "ok, {size}, head {} {}", head.seq, inert(&head.hash()))?,
        problems => write!(out, "FAILED, {} among {size}", counted(problems, "problem"))?,
    }
    if *expired > 0 {
        write!(out, "; retention removed records 1 to {expired}")?;
    }
    if *unfinished_bytes > 0 {
        write!(
            out,
            "; an unfinished line of {} follows",
            counted(*unfinished_bytes as u64, "byte")
        )?;
    }
    writeln!(out)
}

/// All that precedes the SQL is a plain word or quoted, so no text can pass for another field.
fn write_entry(out: &mut impl Write, entry: &Entry) -> io::Result<()> {
    write!(out, "{:.3} {:7}", entry.time, word(&entry.outcome))?;
    if entry.event != "statement" {
        write!(out, " {}", word(&entry.event))?;
    }
    if entry.event == "operator" && entry.agent.is_empty() {
        write!(out, " {}", word(&entry.door))?;
    } else if entry.event != "audit" {
        write!(out, " {}@{} {}", word(&entry.agent), word(&entry.database), word(&entry.door))?;
    }
    if entry.event == "statement" {
        write!(out, " rows={} bytes={} ms={}", entry.rows, entry.bytes, entry.ms)?;
    }
    if entry.observed {
        write!(out, " observed")?;
    }
    let client = entry.client.as_ref().filter(|_| entry.event == "login");
    let count = entry.count.map(|count| count.to_string());
    for (name, value) in [
        ("tenant", entry.tenant.as_ref()),
        ("label", entry.label.as_ref()),
        ("credential", entry.credential.as_ref()),
        ("tool", entry.tool.as_ref()),
        ("proposal", entry.write.as_ref().map(|it| &it.id)),
        ("state", entry.write.as_ref().map(|it| &it.state)),
        ("count", count.as_ref()),
        ("would", entry.would.as_ref()),
        ("rule", entry.rule.as_ref()),
        ("reason", entry.reason.as_ref()),
        ("code", entry.code.as_ref()),
        ("client", client),
        ("message", entry.message.as_ref()),
    ] {
        value.map_or(Ok(()), |value| write!(out, " {name}={}", word(value)))?;
    }
    for (number, param) in (1..).zip(&entry.params) {
        write!(out, " ${number}={}", param.as_deref().map_or("NULL".into(), quoted))?;
    }
    match entry.sql.trim() {
        "" => writeln!(out),
        sql => writeln!(out, " | {}", inert(sql)),
    }
}

pub fn word(text: &str) -> Cow<'_, str> {
    let is_plain = !text.is_empty()
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.:*[]".contains(&b));
    if is_plain { text.into() } else { quoted(text).into() }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", inert(text).replace('"', "\\\""))
}

/// Escapes all that does not print, and squeezes spaces, with which text could be wrapped into a false line.
pub fn inert(text: &str) -> String {
    let mut escaped = match text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\') {
        true => text.to_owned(),
        false => text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\""),
    };
    let mut previous = None;
    escaped.retain(|c| previous.replace(c) != Some(' ') || c != ' ');
    escaped
}
