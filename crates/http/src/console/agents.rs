//! The agents, what they have done in the last hour, and what is left of their budgets.

use std::collections::BTreeMap;

use axum::response::Response;
use jiff::Timestamp;
use maud::{Html, html};
use pgleash_engine::{Act, AgentListing, Count, Counts, USAGE_MINUTES};
use pgleash_ledger::store::{Amount, Spent};
use pgleash_policy::Budget;

use super::chart::{Bar, bars, gauge};
use super::layout::{empty, heading, pill};
use super::visit::{Fields, Visit};
use super::words::{bytes, count, milliseconds};

/// The busiest come first, and a search finds the rest.
const SHOWN: usize = 50;
const BUDGET_STEPS: i64 = 60;
const NEARLY_SPENT: f64 = 0.8;

type Minutes = BTreeMap<i64, Counts>;
type Resource = (&'static str, Option<f64>, fn(&Amount) -> i64, fn(f64) -> String);

pub(super) async fn page(visit: Visit) -> Response {
    let engine = &visit.hall.engine;
    let (mut agents, spent) = match engine
        .with_registrar(|registrar, _| Ok((registrar.list()?, registrar.spent()?)))
        .await
    {
        Ok(found) => found,
        Err(error) => return visit.failed(error),
    };
    let (config, usage, none) = (engine.config(), engine.usage(), Minutes::new());
    let unlisted =
        usage.keys().filter(|name| agents.binary_search_by(|it| it.name.cmp(name)).is_err());
    let unlisted: Vec<_> = unlisted
        .map(|name| AgentListing { name: name.clone(), source: "other", ..AgentListing::default() })
        .collect();
    agents.extend(unlisted);
    let wanted = visit.fields.text("name").to_lowercase();
    agents.retain(|it| it.name.to_lowercase().contains(&wanted));
    let minutes = |agent: &AgentListing| usage.get(&agent.name).unwrap_or(&none);
    agents.sort_by_cached_key(|it| std::cmp::Reverse(total(minutes(it))[Count::Statements]));
    let content = html! {
        (heading("Agents", "What this proxy has seen each one do, minute by minute, and its budget across its window."))
        form.filters action="/console/agents" { label { "Name" input type="search" name="name" value=(visit.fields.text("name")); } button { "Find" } }
        section.card.flush {
            @if agents.is_empty() { (empty("No agent", "None has such a name.")) } @else {
                table.agents {
                    thead { tr { th { "Agent" } th { "Last hour" } th { "Budget" } th {} } }
                    tbody {
                        @for agent in agents.iter().take(SHOWN) {
                            @let budget = agent.policy.as_ref().and_then(|name| config.policies.get(name)?.budget);
                            tr {
                                td { (identity(agent)) }
                                td { (activity(minutes(agent))) }
                                td { @if let Some(budget) = budget { (spending(&agent.name, &budget, &spent)) } @else { span.quiet { "None" } } }
                                td.number {
                                    form method="post" action="/console/agents" {
                                        (visit.seal())
                                        @if agent.revoked_at.is_some() { button name="restore" value=(agent.name) { "Restore" } } @else {
                                            button.danger name="revoke" value=(agent.name) data-confirm={ "Revoke " (agent.name) "? Its queries stop, and its stored credentials are void for good." } { "Revoke" }
                                        }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
        @if agents.len() > SHOWN { p.quiet { "The busiest " (SHOWN) " of " (agents.len()) ". Search for the others." } }
    };
    visit.page("Agents", None, content)
}

pub(super) async fn act(visit: Visit) -> Response {
    let (act, news) = match (visit.fields.owned("restore"), visit.fields.text("revoke")) {
        (Some(name), _) => (
            Act::Restore(name.clone()),
            format!("Restored {name}. Its credentials in the store stay revoked."),
        ),
        (None, name) => (Act::Revoke(name.to_owned()), format!("Revoked {name}.")),
    };
    match visit.operator.clone().perform(&visit.hall, act).await {
        Ok(_) => visit.go_to("/console/agents", news),
        Err(error) => visit.failed(error),
    }
}

fn identity(agent: &AgentListing) -> Html {
    let facts = [("policy", &agent.policy), ("tenant", &agent.tenant)]
        .map(|(label, value)| value.as_ref().map(|it| format!("{label} {it}")));
    html! {
        strong { (agent.name) } " " (pill(if agent.revoked_at.is_some() { "revoked" } else { "active" }))
        div.quiet { (Vec::from_iter(facts.into_iter().flatten()).join(" · ")) }
        a href=(Fields(BTreeMap::new()).link("/console/audit", "agent", &agent.name)) { "Audit log" }
    }
}

fn total(minutes: &Minutes) -> Counts {
    let mut sum = Counts::default();
    minutes.values().for_each(|counts| sum += *counts);
    sum
}

fn activity(minutes: &Minutes) -> Html {
    let (now, sum) = (Timestamp::now().as_second() / 60, total(minutes));
    let bar = |age: i64| {
        let counts = minutes.get(&(now - age)).copied().unwrap_or_default();
        let (all, refused) = (counts[Count::Statements], counts[Count::Refusals]);
        Bar {
            value: all as f64,
            marked: refused as f64,
            label: format!("{age} min ago: {all} statements, {refused} refused"),
        }
    };
    let of = |what| sum[what] as f64;
    html! {
        (bars("Statements in each minute", &Vec::from_iter((0..USAGE_MINUTES).rev().map(bar)), None))
        div.quiet {
            (count(of(Count::Statements))) " statements · " (count(of(Count::Refusals))) " refused · "
            (count(of(Count::Rows))) " rows · " (bytes(of(Count::Bytes))) " · " (milliseconds(of(Count::QueryTime) / 1000.0))
        }
    }
}

/// Each tenant of an agent has a budget of its own; the one that has used most of it is shown.
fn spending(agent: &str, budget: &Budget, spent: &[Spent]) -> Html {
    let resources: [Resource; 3] = [
        (
            "time",
            budget.time.map(|it| it.as_micros() as f64),
            |it| it.microseconds,
            |it| milliseconds(it / 1000.0),
        ),
        ("rows", budget.rows.map(|it| it as f64), |it| it.rows, count),
        ("bytes", budget.bytes.map(|it| it.as_u64() as f64), |it| it.bytes, bytes),
    ];
    let sum = |periods: &[Spent]| periods.iter().fold(Amount::default(), |sum, it| sum + it.amount);
    let part = |used: Amount| {
        resources
            .iter()
            .filter_map(|(_, limit, of, _)| Some(of(&used) as f64 / (*limit)?))
            .fold(0.0, f64::max)
    };
    let accounts = spent
        .chunk_by(|a, b| (&a.agent, &a.tenant) == (&b.agent, &b.tenant))
        .filter(|it| it[0].agent == agent);
    let periods = accounts.max_by(|a, b| part(sum(a)).total_cmp(&part(sum(b)))).unwrap_or_default();
    let (now, step) =
        (Timestamp::now().as_millisecond(), budget.window.as_millis() as i64 / BUDGET_STEPS);
    let bar = |age: i64| {
        let used = part(sum(&periods
            [..periods.partition_point(|it| it.until.as_millisecond() <= now + (1 - age) * step)]));
        Bar {
            value: used,
            marked: if used >= NEARLY_SPENT { used } else { 0.0 },
            label: format!("{:.0}% used", used * 100.0),
        }
    };
    html! {
        (bars("How the budget in use was spent", &Vec::from_iter((0..BUDGET_STEPS).rev().map(bar)), Some(1.0)))
        @for (name, limit, of, show) in resources {
            @if let Some(limit) = limit {
                @let used = of(&sum(periods)) as f64;
                div.budget { span.quiet { (name) } (gauge(used / limit, used / limit >= NEARLY_SPENT)) span { (show(used)) span.quiet { " of " (show(limit)) } } }
            }
        }
        div.quiet {
            "in any " (humantime::format_duration(budget.window).to_string())
            @if let Some(first) = periods.first().filter(|it| !it.tenant.is_empty()) { ", for " (first.tenant) }
        }
    }
}
