//! `pgleash audit replay`: what a config would do to the recorded traffic.

use std::io::{self, Write};
use std::path::Path;

use pgleash_engine::{Effect, Finding, Findings, Replay};
use pgleash_ledger::{Filter, Item};
use pgleash_policy::Config;
use serde_json::json;

use super::print::{Printer, inert, word};
use crate::terminal::counted;

pub fn run(
    config: Config,
    dir: &Path,
    filter: Filter,
    printer: &mut Printer,
) -> anyhow::Result<Findings> {
    let items = pgleash_ledger::search(dir, Filter { event: Some("statement".into()), ..filter })?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut replay = Replay::new(config);
        for item in items {
            match item? {
                Item::Entry(entry) => replay.take(&entry).await,
                damaged => printer.item(&damaged)?,
            }
        }
        Ok(replay.findings())
    })
}

pub fn is_complete(findings: &Findings) -> bool {
    findings.groups.keys().all(|(_, effect, _)| *effect != Effect::Unjudged)
}

pub fn write_json(out: &mut impl Write, findings: &Findings) -> io::Result<()> {
    let groups = findings.groups.iter().map(|((agent, effect, rule), finding)| {
        let Finding { count, example, message } = finding;
        json!({
            "agent": agent, "effect": effect.name(), "rule": rule, "count": count, "message": message,
            "example": { "time": example.time.to_string(), "database": example.database, "sql": example.sql },
        })
    });
    let report = json!({
        "statements": findings.statements.values().sum::<u64>(),
        "stopped": stopped(findings, None),
        "agents": findings.statements,
        "findings": groups.collect::<Vec<_>>(),
    });
    writeln!(out, "{report}")
}

pub fn write_text(out: &mut impl Write, findings: &Findings) -> io::Result<()> {
    let mut groups = findings.groups.iter().peekable();
    for (agent, statements) in &findings.statements {
        let (all, stopped) = (counted(*statements, "statement"), stopped(findings, Some(agent)));
        let is_partial = |key: &(_, _, _)| key.0 == *agent && key.1 == Effect::Unjudged;
        let caveat = match findings.groups.keys().any(is_partial) {
            true => " of those that could be judged",
            false => "",
        };
        writeln!(out, "{}: {all}, {stopped}{caveat} would be stopped", word(agent))?;
        while let Some(((_, effect, rule), finding)) = groups.next_if(|(key, _)| key.0 == *agent) {
            let message = inert(finding.message.trim_start_matches("pgleash: "));
            let effect = effect.name().replace('_', " ");
            writeln!(out, "{:>9} {effect} ({}): {message}", finding.count, word(rule))?;
            writeln!(out, "{:>9} | {}", "", inert(finding.example.sql.trim()))?;
        }
    }
    if findings.statements.is_empty() {
        writeln!(out, "The log has no statements to replay.")?;
    }
    Ok(())
}

fn stopped(findings: &Findings, only: Option<&String>) -> u64 {
    let groups = findings.groups.iter().filter(|((agent, effect, _), _)| {
        only.is_none_or(|only| only == agent)
            && !matches!(effect, Effect::Passes | Effect::Unjudged)
    });
    groups.map(|(_, finding)| finding.count).sum()
}
