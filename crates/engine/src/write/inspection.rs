//! Holds a config's `writes` against the live databases, for `pgleash check`.

use std::collections::BTreeSet;
use std::error::Error;

use pgleash_gate::discover;
use pgleash_policy::Config;
use pgleash_upstream::UpstreamError;
use pgleash_upstream::writer::{Scope, Setback};

use super::execution::failure;
use super::writer_of;
use crate::standpoint::Target;
use crate::{Reader, Visitor};

/// What would keep its agents from writing. One agent stands for all that have its policy and roles.
pub async fn warnings(config: &Config) -> BTreeSet<String> {
    let (mut warnings, mut seen) = (BTreeSet::new(), Vec::new());
    for (name, agent) in &config.agents {
        for database in config.databases.keys().filter(|it| config.reaches(agent, it)) {
            let (visitor, kind) = (
                Visitor::of_tools(name, database),
                (database, &agent.policy, &agent.login, &agent.writer),
            );
            if writer_of(config, &visitor).is_ok() && !seen.contains(&kind) {
                seen.push(kind);
                let found = inspect(config, &visitor)
                    .await
                    .unwrap_or_else(|error| vec![format!("{name} cannot write: {error}")]);
                warnings.extend(
                    found
                        .iter()
                        .map(|it| format!("policies.{}.writes: in {database}, {it}", agent.policy)),
                );
            }
        }
    }
    warnings
}

async fn inspect(config: &Config, visitor: &Visitor) -> Result<Vec<String>, Box<dyn Error>> {
    let reader = Reader::aside(config, visitor, Target::Production).await?;
    let (policy, fixed) = (reader.policy(), &reader.agent.settings);
    let Some(writes) = &policy.writes else { return Ok(Vec::new()) };
    let writer = reader.database.writer(&writer_of(config, visitor)?);
    let survey = match writer.survey(&Scope::new(reader.role(), writes), None).await {
        Err(UpstreamError::Superuser(role)) => {
            return Ok(vec![format!(
                "the writer {role} is a superuser; make one with grants on the listed tables alone"
            )]);
        }
        survey => survey?,
    };
    let setting = fixed.get("search_path").unwrap_or(&reader.profile.search_path);
    let mut found = Vec::from_iter(
        (survey.role == reader.role())
            .then(|| "the writer is the reading role, which must not be able to write".to_owned()),
    );
    for offer in survey.in_context(policy, fixed, setting, discover)? {
        let table = &offer.table;
        found.extend(offer.refused.iter().map(|(operation, why)| {
            format!(
                "{} on {table} is refused: {}",
                operation.keyword(),
                why.message.trim_start_matches("pgleash: ")
            )
        }));
        let listed = writes
            .tables
            .iter()
            .filter(|it| it.name.matches(table.schema.as_deref().unwrap_or_default(), &table.name));
        let named = listed.flat_map(|it| it.columns.iter().flatten().chain(&it.new_by_nature));
        let missing = named.filter(|name| {
            !offer.columns.is_empty() && offer.columns.iter().all(|it| it.name != **name)
        });
        found.extend(
            missing.map(|name| format!("{table} has no column {name:?} that both roles can read")),
        );
    }
    for (name, sql) in &writes.assertions {
        match writer.parse(sql, setting).await {
            Err(Setback::Server(_, error)) => {
                found.push(format!("the assertion {name} cannot be run: {error}"))
            }
            other => other.map_err(failure)?,
        }
    }
    Ok(found)
}
