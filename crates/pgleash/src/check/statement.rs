//! Judging one message for an agent, against the live catalog.

use anyhow::Context as _;
use pgleash_engine::review::examine;
use pgleash_gate::{Approved, Refusal};
use pgleash_policy::Config;
use serde_json::json;

use super::{Args, Report};

/// Characters shown on each side of the place that a refusal points at.
const EXCERPT: usize = 60;

pub(super) async fn judge(config: &Config, args: &Args) -> anyhow::Result<Report> {
    let visitor = args.subject.visitor(config)?;
    let sql = &crate::terminal::statement(args.statement.as_deref())?;
    let examined = examine(config, &visitor, (sql, &[]), false)
        .await
        .with_context(|| format!("databases.{}", visitor.database))?;
    Ok(match &examined.verdict {
        Ok(verdict) => allowed(verdict, examined.remark()),
        Err(refusal) => refused(sql, refusal),
    })
}

fn allowed(verdict: &[Approved], remark: Option<String>) -> Report {
    let notices: Vec<_> =
        verdict.iter().filter_map(Approved::notice).chain(remark.as_deref()).collect();
    let row_cap =
        verdict.iter().filter(|approved| !approved.is_housekeeping()).map(Approved::row_cap).max();
    let cap = row_cap.map(|cap| format!(", up to {cap} rows")).unwrap_or_default();
    let lines: String = notices.iter().map(|notice| format!("\nnotice: {notice}")).collect();
    Report {
        passed: true,
        text: format!("allowed{cap}{lines}"),
        json: json!({ "allowed": true, "row_cap": row_cap, "notices": notices }),
    }
}

fn refused(sql: &str, refusal: &Refusal) -> Report {
    let Refusal { code, rule, message, hint, position, .. } = refusal;
    let mut text =
        format!("refused by rule {rule} ({code}): {}", message.trim_start_matches("pgleash: "));
    // Masking moves the text, and an excerpt must show no password.
    if let Some(position) = position.filter(|_| pgleash_gate::redact(sql) == sql) {
        text += &excerpt(sql, position as usize - 1);
    }
    text.extend(hint.iter().map(|hint| format!("\nhint: {hint}")));
    Report {
        passed: false,
        text,
        json: json!({
            "allowed": false, "code": code, "rule": rule,
            "message": message, "hint": hint, "position": position,
        }),
    }
}

/// The line around a character, with a caret under it.
fn excerpt(sql: &str, at: usize) -> String {
    let offset = sql.char_indices().nth(at).map_or(sql.len(), |(offset, _)| offset);
    let (before, after) = sql.split_at(offset);
    let line = before.rsplit('\n').next().unwrap_or_default();
    let width = line.chars().count();
    let left: String = line.chars().skip(width.saturating_sub(EXCERPT)).collect();
    let right: String = after.lines().next().unwrap_or_default().chars().take(EXCERPT).collect();
    format!("\n  {left}{right}\n  {}^", " ".repeat(width.min(EXCERPT)))
}
