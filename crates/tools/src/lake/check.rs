//! Holds a config against its lakes.

use pgleash_engine::{LakeView, Visitor};
use pgleash_policy::{Config, Policy, Scope};
use pgleash_query::lake::Listed;

use super::{HOW_TO_BUILD, Lake, LakeEngine, NOT_BUILT};
use crate::source::Source;
use crate::{Findings, metrics};

/// As each policy shows it.
pub(crate) async fn check(engine: &LakeEngine, config: &Config, name: &str) -> Findings {
    if engine.is_none() {
        return Findings::warning(format!("databases.{name}: {NOT_BUILT}. {HOW_TO_BUILD}"));
    }
    let mut findings = Findings::default();
    for policy in config.policies.values().filter(|it| it.admits(name)) {
        let mut warnings = Vec::new();
        let mut agents = config.agents.iter().filter(|(_, it)| it.policy == policy.name);
        let tenant = agents.clone().find_map(|(_, agent)| agent.tenant.as_deref());
        // One without a tenant may get it from each of its credentials.
        warnings.extend(agents.find_map(|(agent, declared)| {
            let view = LakeView::of(config, &Visitor::of_tools(agent, name));
            let zone = view.and_then(|view| Lake::open(engine, config, name, view).zone());
            let failure =
                zone.err().filter(|it| declared.tenant.is_some() || it.rule() != Some("tenant"))?;
            Some(format!("agent {agent}: {}", failure.message().trim_start_matches("pgleash: ")))
        }));
        match overview(policy, tenant) {
            None => warnings.push(
                "it was not checked, since no agent of the config has a tenant for its prefix"
                    .into(),
            ),
            Some(view) => {
                let lake = Lake::open(engine, config, name, view);
                match lake.listed(None).await {
                    Err(failure) => {
                        warnings.push(failure.message().trim_start_matches("pgleash: ").into())
                    }
                    Ok(listed) => {
                        let listed: Vec<_> = listed.iter().map(|it| &**it).collect();
                        warnings.extend(surprises(config, policy, &listed));
                        metrics::check(config, name, &Source::Lake(lake), &mut findings).await;
                    }
                }
            }
        }
        let told = |why| format!("databases.{name}, under policy {}: {why}", policy.name);
        findings.warnings.extend(warnings.iter().map(told));
    }
    findings.misfits.append(&mut findings.faults);
    findings
}

/// With every partition and no table denied, so that the policy's names can be looked for.
fn overview(policy: &Policy, tenant: Option<&str>) -> Option<LakeView> {
    let mut open =
        Policy { deny_tables: Default::default(), settings: Default::default(), ..policy.clone() };
    open.lake.partition.clear();
    if open.lake.prefix.is_empty() {
        open.lake.shared_tables.clear();
    }
    let scope = Scope::of(&open, tenant.filter(|_| open.lake.names_tenant())).ok()?;
    Some(LakeView { policy: open.into(), scope, time_zone: None })
}

fn surprises(config: &Config, policy: &Policy, listed: &[&Listed]) -> Vec<String> {
    if listed.is_empty() {
        return vec![
            "there is no table in it, or under the policy's prefix: a table is a Parquet file \
            or a folder of them, directly inside"
                .into(),
        ];
    }
    let terms = &policy.lake;
    let has_table = |name: &str| listed.iter().any(|it| it.table.name.eq_ignore_ascii_case(name));
    let has_column = |name: &str| {
        let names = listed
            .iter()
            .flat_map(|it| it.table.columns.iter().map(|it| &it.name).chain(&it.withheld));
        names.into_iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    let hides = |name: &pgleash_policy::Name| {
        listed
            .iter()
            .any(|it| it.withheld.iter().any(|column| name.is_column(&it.table.name, column)))
    };
    // Otherwise a denied table may be one of Postgres's.
    let has_only_lakes = policy.databases.iter().all(|it| config.lakes.contains_key(it));
    let denied = policy.deny_tables.iter().filter(|it| has_only_lakes && !has_table(&it.name));
    let unmatched = (denied.map(|it| ("deny_tables", it.to_string())))
        .chain(
            terms
                .hide_columns
                .iter()
                .filter(|it| !hides(it))
                .map(|it| ("lake.hide_columns", it.to_string())),
        )
        .chain(
            terms
                .shared_tables
                .iter()
                .filter(|it| !has_table(it))
                .map(|it| ("lake.shared_tables", it.clone())),
        )
        .chain(
            terms
                .partition
                .keys()
                .filter(|it| !has_column(it))
                .map(|it| ("lake.partition", it.clone())),
        );
    let faults = listed.iter().filter_map(|it| Some(it.fault.as_ref()?.to_string()));
    faults.chain(unmatched.map(|(key, name)| format!("{name} in {key} matches nothing"))).collect()
}
