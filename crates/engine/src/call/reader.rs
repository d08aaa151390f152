//! What a tool may know of its agent and database, apart from running a statement.

use std::sync::Arc;
use std::time::Duration;

use pgleash_gate::{Catalog, Context, Gate, INLINE_BYTES, Kind, Refusal, SearchPath, Verdict};
use pgleash_policy::{Config, Policy};
use pgleash_upstream::{Answer, Database, Depth, Description, Profile, Role, UpstreamError, Want};

use super::{not_one_read, settings};
use crate::access::Access;
use crate::agent::Agent;
use crate::principal::Principal;
use crate::{Engine, Failure, Visitor};

/// It holds none of the agent's connections, and records nothing.
#[derive(Clone)]
pub struct Reader {
    pub(crate) gate: Arc<Gate>,
    pub(crate) agent: Arc<Agent>,
    pub(crate) database: Arc<Database>,
    pub(crate) role: Arc<Role>,
    pub(crate) profile: Arc<Profile>,
}

/// The policy as declared, if it lets the visitor call tools in its database.
pub fn policy_for_tools<'a>(
    config: &'a Config,
    visitor: &Visitor,
) -> Result<&'a Arc<Policy>, Failure> {
    let who = Principal::of(config, visitor)?;
    who.reach(config, &calling(visitor))?;
    Ok(who.declaration(config)?.1)
}

fn calling(visitor: &Visitor) -> Visitor {
    Visitor { pass: visitor.pass.clone(), ..Visitor::of_tools(&visitor.agent, &visitor.database) }
}

impl Engine {
    /// Outside a call: nothing is admitted or charged.
    pub async fn reader(&self, visitor: &Visitor) -> Result<Reader, Failure> {
        let terms = self.directory.lock().terms(&calling(visitor))?;
        let profile = terms.role.profile().await?;
        let (agent, database, role) = (terms.agent, terms.database, terms.role);
        Ok(Reader { gate: self.gate.clone(), agent, database, role, profile })
    }
}

impl Reader {
    pub(super) fn of(access: &Access) -> Self {
        Self {
            gate: access.engine().gate.clone(),
            agent: access.agent.clone(),
            database: access.database.clone(),
            role: access.role.clone(),
            profile: access.profile.clone(),
        }
    }

    /// The agent's policy, with the caps of its `mcp` table in place of the wire door's.
    pub fn policy(&self) -> &Arc<Policy> {
        &self.agent.policy
    }

    /// Equal for two readers only if they are one agent, for one tenant and under one policy.
    pub fn number(&self) -> u32 {
        self.agent.number
    }

    /// The role that its statements run as.
    pub fn role(&self) -> &str {
        &self.profile.user
    }

    pub async fn catalog(&self) -> Result<Arc<Catalog>, Failure> {
        Ok(self.database.current_catalog().await?)
    }

    /// For a name that the current one does not have.
    pub async fn fresh_catalog(&self) -> Result<Arc<Catalog>, Failure> {
        Ok(self.database.refresh_catalog().await?)
    }

    pub fn search_path(&self, catalog: &Catalog) -> SearchPath {
        let fixed = self.agent.settings.get("search_path");
        catalog.search_path(self.role(), fixed.unwrap_or(&self.profile.search_path))
    }

    /// What the gate says of `sql`, which is neither run nor recorded.
    pub fn judge(&self, sql: &str, catalog: &Catalog) -> Result<Verdict, Refusal> {
        self.judge_typed(sql, &[], catalog)
    }

    /// The same, with types declared for its parameters.
    pub fn judge_typed(
        &self,
        sql: &str,
        param_types: &[u32],
        catalog: &Catalog,
    ) -> Result<Verdict, Refusal> {
        let (policy, fixed) = (&self.agent.policy, &self.agent.settings);
        let search_path = &self.search_path(catalog);
        self.gate.judge(&sql.into(), &Context { policy, catalog, search_path, fixed, param_types })
    }

    /// What the gate says of reading this table or view.
    pub fn check_read(&self, schema: &str, name: &str, catalog: &Catalog) -> Result<(), Refusal> {
        let (policy, fixed) = (&self.agent.policy, &self.agent.settings);
        let search_path = &self.search_path(catalog);
        let context = Context { policy, catalog, search_path, fixed, param_types: &[] };
        pgleash_gate::check_read(&context, schema, name)
    }

    /// The name and type of each column of a read that the gate, Postgres's parser and the grants
    /// accept. It is not run.
    pub async fn describe(
        &self,
        sql: &str,
        types: &[u32],
    ) -> Result<Vec<(String, String)>, Failure> {
        let (description, catalog) = self.description(sql, types, Depth::Bind).await?;
        let columns = description.columns.into_iter();
        Ok(columns.map(|(name, oid)| (name, catalog.name_of_type(oid))).collect())
    }

    /// The types that Postgres gives the parameters of a read, with `[]` for an array.
    pub async fn parameter_types(&self, sql: &str) -> Result<Vec<String>, Failure> {
        let (description, catalog) = self.description(sql, &[], Depth::Parse).await?;
        let name = |oid| catalog.name_of_type(catalog.base(oid));
        Ok(description.parameter_types.into_iter().map(name).collect())
    }

    /// The one value of a query of the proxy's own on the system catalogs, as the agent's role.
    pub async fn inquire(&self, sql: &'static str, argument: &str) -> Result<String, Failure> {
        self.in_time(self.role.inquire(self.want(), sql, argument)).await
    }

    pub(crate) async fn description(
        &self,
        sql: &str,
        types: &[u32],
        depth: Depth,
    ) -> Result<(Description, Arc<Catalog>), Failure> {
        let mut catalog = self.catalog().await?;
        let mut verdict = self.judge_any_size(sql, types, &catalog).await?;
        if verdict.as_ref().is_err_and(Refusal::wants_fresh_catalog) {
            catalog = self.fresh_catalog().await?;
            verdict = self.judge_any_size(sql, types, &catalog).await?;
        }
        let verdict = verdict?;
        let approved = match &verdict[..] {
            [approved] if *approved.kind() == Kind::Read => approved,
            _ => return Err(not_one_read()),
        };
        let settings = settings(&self.agent, &self.profile, None);
        let described = self.role.describe(self.want(), (approved, types), &settings, depth);
        Ok((self.in_time(described).await?, catalog))
    }

    async fn judge_any_size(
        &self,
        sql: &str,
        types: &[u32],
        catalog: &Arc<Catalog>,
    ) -> Result<Result<Verdict, Refusal>, Failure> {
        if sql.len() <= INLINE_BYTES {
            return Ok(self.judge_typed(sql, types, catalog));
        }
        let (reader, sql, types, catalog) =
            (self.clone(), sql.to_owned(), types.to_vec(), catalog.clone());
        self.agent
            .parse_elsewhere(sql.len(), move || reader.judge_typed(&sql, &types, &catalog))
            .await
    }

    async fn in_time<T>(
        &self,
        asked: impl Future<Output = Result<Answer<T>, UpstreamError>>,
    ) -> Result<T, Failure> {
        self.within(Duration::ZERO, asked).await
    }

    /// Waits for the policy's timeout and `grace`.
    pub(crate) async fn within<T>(
        &self,
        grace: Duration,
        asked: impl Future<Output = Result<Answer<T>, UpstreamError>>,
    ) -> Result<T, Failure> {
        let limit = self.policy().timeout;
        let late = |_| Failure::timeout("timeout", "the database did not answer within", limit);
        tokio::time::timeout(limit + grace, asked).await.map_err(late)??.map_err(|error| {
            let failure = Failure::postgres(&error.code, error.message);
            error.hint.into_iter().fold(failure, Failure::hint)
        })
    }

    pub(crate) fn want(&self) -> Want {
        Want { agent: self.agent.number, ..Want::default() }
    }
}
