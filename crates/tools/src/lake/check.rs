//! Holds a config against its lakes.

use std::collections::BTreeSet;

use pgleash_engine::{LakeView, Visitor};
use pgleash_policy::Config;

use super::{HOW_TO_BUILD, Lake, LakeEngine, NOT_BUILT};
use crate::source::Source;
use crate::{Findings, metrics};

/// As one agent of each policy finds it.
pub(crate) async fn check(engine: &LakeEngine, config: &Config, name: &str) -> Findings {
    if engine.is_none() {
        return Findings::warning(format!("databases.{name}: {NOT_BUILT}. {HOW_TO_BUILD}"));
    }
    let (mut findings, mut policies) = (Findings::default(), BTreeSet::new());
    for (agent, declared) in config.agents.iter().filter(|(_, it)| config.reaches(it, name)) {
        let mut warn = |why: &str| {
            let why = why.trim_start_matches("pgleash: ");
            findings.warnings.push(format!("databases.{name}, for agent {agent}: {why}"));
        };
        let lake = match LakeView::of(config, &Visitor::of_tools(agent, name)) {
            // Each of its credentials brings a tenant.
            Err(_) if declared.tenant.is_none() => continue,
            Ok(_) if !policies.insert(&declared.policy) => continue,
            Ok(view) => Lake::open(engine, config, name, view),
            Err(failure) => {
                warn(failure.message());
                continue;
            }
        };
        let listed = match lake.listed(None).await {
            Ok(listed) => listed,
            Err(failure) => {
                warn(failure.message());
                continue;
            }
        };
        if listed.is_empty() {
            warn("there is no table; each is a Parquet file or a folder of them, inside the lake");
        }
        listed.iter().filter_map(|it| it.fault.as_ref()).for_each(|fault| warn(&fault.to_string()));
        for hidden in &lake.view.policy.lake.hide_columns {
            let mut withheld = listed
                .iter()
                .flat_map(|it| it.withheld.iter().map(|column| (&it.table.name, column)));
            if !withheld.any(|(table, column)| hidden.is_column(table, column)) {
                warn(&format!("{hidden} in its policy's lake.hide_columns matches nothing"));
            }
        }
        metrics::check(config, name, &Source::Lake(lake), &mut findings).await;
        findings.misfits.append(&mut findings.faults);
    }
    findings
}
