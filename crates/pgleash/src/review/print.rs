//! Reviews as text.

use pgleash_engine::review::{Deed, Desk, Listed, Rehearsal, Review, State};
use pgleash_gate::{Plan, revealed};

use crate::terminal::{counted, table};

pub(super) fn list(entries: &[Listed], is_all: bool) -> String {
    if entries.is_empty() {
        return if is_all { "There are no reviews." } else { "Nothing waits for review." }
            .to_owned();
    }
    let rows = entries.iter().map(|Listed { id, standing: it, seen, .. }| {
        let (rule, sql) = (it.rule.as_deref().unwrap_or("-"), format!("{:.60}", revealed(&it.sql)));
        [id, it.state.name(), &it.agent, &it.database, rule, &seen.to_string(), &sql]
            .map(str::to_owned)
    });
    table(&["ID", "STATE", "AGENT", "DATABASE", "RULE", "SEEN", "STATEMENT"], rows)
}

pub(super) fn whole(desk: &Desk, review: &Review) -> String {
    let (request, origin) = (&review.request, &review.request.origin);
    let tenant =
        origin.tenant.as_ref().map(|it| format!(" for the tenant {it}")).unwrap_or_default();
    let mut parts = vec![
        format!(
            "Review {}: {}\nFrom {}{tenant} on {}, by the {} door\nWhy: {}",
            review.id,
            review.state.name(),
            origin.agent,
            origin.database,
            origin.door,
            request.reason
        ),
        indented(&revealed(&request.sql)),
    ];
    parts.extend(origin.settings_in_words().map(|it| format!("Settings: {}", revealed(&it))));
    parts.extend(request.write.as_ref().map(|it| super::effect::print(request, it)));
    let values = Vec::from_iter(request.liftable().into_iter().filter(|_| request.write.is_none()))
        .into_iter()
        .map(|it| [it.number.to_string(), revealed(&it.value), it.name]);
    parts.extend((values.len() > 0).then(|| {
        format!(
            "Values that can be parameters:\n{}",
            indented(&table(&["NUMBER", "VALUE", "NAME"], values))
        )
    }));
    let drifted = review.approved_plan().filter(|_| review.state != State::Approved);
    for (title, plan) in
        [("Plan on production", review.production_plan()), ("Approved plan", drifted)]
    {
        parts.extend(plan.map(|plan| format!("{title}:\n{}", tree(&plan))));
    }
    parts.extend(review.rehearsal().map(rehearsed));
    let history = review.records.iter().map(|it| {
        let detail =
            it.terms().map(ToString::to_string).into_iter().chain(it.note.as_deref().map(revealed));
        [it.time.clone(), it.verb().to_owned(), it.by.clone(), Vec::from_iter(detail).join("; ")]
    });
    parts.push(table(&["TIME", "EVENT", "BY", "NOTE"], history));
    parts.extend(next_step(desk, review));
    parts.join("\n\n")
}

/// Of the act that has made the last record.
pub(super) fn outcome(desk: &Desk, review: &Review) -> String {
    let id = &review.id;
    let done = match review.records.last().map(|it| &it.deed) {
        Some(Deed::Rehearsed(rehearsal)) => rehearsed(rehearsal) + "\n",
        Some(Deed::Endorsed(terms)) => format!("Endorsed {id} {terms}."),
        Some(Deed::Approved(terms)) => format!("Approved {id} {terms}."),
        Some(Deed::Rejected) if review.state == State::Rejected => format!("Rejected {id}."),
        Some(Deed::Rejected) => format!(
            "Rejected the new request of {id}. Its earlier approval holds; reject it again to withdraw that."
        ),
        _ => format!("Queued as {id}: {}.", review.request.reason),
    };
    Vec::from_iter([done].into_iter().chain(next_step(desk, review))).join("\n")
}

fn next_step(desk: &Desk, review: &Review) -> Option<String> {
    let (id, why) = (&review.id, review.request.second_reviewer.as_ref());
    let two = why
        .map(|why| format!("It needs two different reviewers, since {why}.\n"))
        .unwrap_or_default();
    let records = review.records.len();
    let has_passed = review.rehearsal().is_some_and(|it| it.failure.is_none());
    match review.state {
        State::Pending if desk.has_clone(review) && !has_passed => {
            Some(format!("{two}Next: pgleash review rehearse {id}"))
        }
        State::Pending => {
            Some(format!("{two}Next: pgleash review approve {id} --records {records}"))
        }
        State::Endorsed => Some(format!(
            "{two}Next, by another operator: pgleash review approve {id} --records {records}"
        )),
        State::Approved | State::Rejected | State::Committed | State::Expired => None,
    }
}

fn rehearsed(it: &Rehearsal) -> String {
    let limits = format!(
        "under a timeout of {} ms, a cap of {} rows and the search path {}",
        it.timeout_ms, it.row_cap, it.search_path
    );
    let mut parts = vec![match &it.failure {
        Some(failure) => {
            format!("The rehearsal failed after {:.0} ms, {limits}: {failure}", it.elapsed_ms)
        }
        None => format!(
            "Rehearsed on the clone: {} in {:.0} ms, {limits}.",
            counted(it.row_count, "row"),
            it.elapsed_ms
        ),
    }];
    parts.extend(it.best_plan().as_ref().map(tree));
    let header: Vec<_> = it.columns.iter().map(String::as_str).collect();
    let rows = it.rows.iter().map(|row| {
        Vec::from_iter(row.iter().map(|cell| {
            format!("{:.60}", revealed(cell.as_deref().unwrap_or("NULL")).replace('\n', " "))
        }))
    });
    parts.extend((!it.rows.is_empty()).then(|| indented(&table(&header, rows))));
    let warnings = it.warnings.iter().map(|warning| format!("warning: {warning}"));
    parts.extend((!it.warnings.is_empty()).then(|| Vec::from_iter(warnings).join("\n")));
    parts.join("\n\n")
}

fn tree(plan: &Plan) -> String {
    let mut text = String::new();
    for line in plan.lines() {
        let margin = "  ".repeat(line.depth + 1);
        let actual = line
            .actual_rows
            .zip(line.runs)
            .map(|(rows, runs)| format!(", actual {rows:.0} x {runs}"))
            .unwrap_or_default();
        let hot = if line.is_hot() {
            format!("  <- hot, {:.0}%", line.weight * 100.0)
        } else {
            String::new()
        };
        let node = format!("{} {}", line.title, line.subject);
        text += &format!(
            "{margin}{}  (cost {:.0}, rows {:.0}{actual}){hot}\n",
            node.trim_end(),
            line.cost,
            line.estimated_rows
        );
        text.extend(
            line.details
                .iter()
                .map(|(label, detail)| format!("{margin}    {label}: {detail:.200}\n")),
        );
    }
    revealed(text.trim_end())
}

pub(super) fn indented(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| format!("  {line}"))).join("\n")
}
