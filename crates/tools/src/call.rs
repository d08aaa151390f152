//! An admitted call. However it ends, it leaves exactly one result in the audit log.

use std::sync::{Arc, OnceLock};

use pgleash_engine::write::Order;
use pgleash_engine::{Caller, Extent, Failure, Parameter, Reader, Rows, Vantage, Visitor};
use pgleash_policy::Policy;
use pgleash_query::lake::Statement;
use pgleash_query::postgres::Compiled;
use pgleash_query::{Mistake, nearest};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::lake::Lake;
use crate::source::Source;
use crate::transcript::transcript;
use crate::{ToolError, Toolbox, arguments};

pub(crate) struct Call<'a> {
    pub toolbox: &'a Toolbox,
    pub visitor: &'a Visitor,
    pub tool: &'a str,
    /// With the caps of its `mcp` table in force.
    pub policy: Arc<Policy>,
    pub source: Source,
    arguments: &'a Json,
    /// The rule that the record names, where the agent must not learn of it.
    hidden_rule: OnceLock<&'static str>,
    /// `None` once the call has been recorded.
    caller: Option<Caller>,
}

impl<'a> Call<'a> {
    pub fn new(
        toolbox: &'a Toolbox,
        visitor: &'a Visitor,
        arguments: &'a Json,
        caller: Caller,
    ) -> Self {
        let source = match caller.vantage() {
            Vantage::Postgres(reader) => Source::Postgres(reader),
            Vantage::Lake(view) => Source::Lake(Lake::open(
                &toolbox.lakes,
                &toolbox.engine.config(),
                &visitor.database,
                *view,
            )),
        };
        let (tool, policy) = (visitor.tool.as_deref().unwrap_or_default(), source.policy().clone());
        let (hidden_rule, caller) = (OnceLock::new(), Some(caller));
        Self { toolbox, visitor, tool, policy, source, arguments, hidden_rule, caller }
    }

    /// For a tool that only Postgres has.
    pub fn reader(&self) -> Result<&Reader, Failure> {
        match &self.source {
            Source::Postgres(reader) => Ok(reader),
            Source::Lake(_) => Err(Failure::lake_has_no_sql()),
        }
    }

    pub fn arguments<T: Deserialize<'a>>(&self) -> Result<T, Mistake> {
        arguments::read(self.arguments)
    }

    /// One that may be large, without a copy. Null if it was left out.
    pub fn argument(&self, key: &str) -> &'a Json {
        &self.arguments[key]
    }

    /// The call's one statement, which takes the path of any other.
    pub async fn run(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        extent: Extent,
    ) -> Result<Rows, ToolError> {
        // While it keeps its caller, a call that is dropped records itself.
        let catalog = self.reader()?.catalog().await?;
        Ok(self.caller.take().ok_or_else(spent)?.query(sql, parameters, extent, catalog).await?)
    }

    pub async fn write(&mut self, order: Order) -> Result<Json, ToolError> {
        Ok(self.caller.take().ok_or_else(spent)?.write(order).await?)
    }

    /// [`Self::run`] for SQL that the agent has never seen.
    pub async fn run_compiled(
        &mut self,
        compiled: &Compiled,
        extent: Extent,
    ) -> Result<Rows, ToolError> {
        let parameters = compiled.parameters.iter();
        let parameters: Vec<_> = parameters
            .map(|it| Parameter { text: Some(it.text.clone()), type_oid: it.type_oid })
            .collect();
        self.run(&compiled.sql, &parameters, extent).await.map_err(ToolError::in_our_sql)
    }

    /// The same in a lake, for a page of this size and with so many columns shown.
    pub async fn scan(
        &mut self,
        lake: &Lake,
        statement: &Statement,
        page: (u64, usize),
    ) -> Result<Rows, ToolError> {
        let store = lake.store()?;
        let caller = (self.caller.take().ok_or_else(spent)?, &*self.visitor.agent);
        Ok(lake.run(store, caller, statement, page).await?)
    }

    /// Its statement reads and writes times in this zone.
    pub fn in_time_zone(&mut self, zone: &str) {
        self.caller.iter_mut().for_each(|caller| caller.in_time_zone(zone));
    }

    pub fn runs_vetted_query(&mut self) {
        self.caller.iter_mut().for_each(Caller::runs_vetted_query);
    }

    pub async fn unknown_tool(&self) -> ToolError {
        let tools = self.toolbox.list(self.visitor).await;
        let names = nearest(self.tool, tools.iter().flatten().map(|tool| &*tool.name));
        let message = format!("this agent has no tool \"{}\"", self.tool);
        ToolError::new("42883", ToolError::UNKNOWN_TOOL, message)
            .with_hint(format!("The nearest are: {}.", names.join(", ")))
    }

    /// For SQL of the operator's that the database cannot run as it is now, for this `cause`.
    pub fn misfit(&self, rule: &'static str, cause: &ToolError) -> ToolError {
        let (database, tool) = (&self.visitor.database, self.tool);
        let cause = cause.message.strip_prefix("pgleash: ").unwrap_or(&cause.message);
        tracing::warn!("databases.{database}: the tool {tool} does not fit the database: {cause}");
        let message = format!("this tool does not fit the database as it is now: {cause}");
        ToolError::new(Mistake::MISFIT, rule, message).with_hint(
            "The arguments are not at fault. Tell the operator, whom `pgleash check` shows it to.",
        )
    }

    /// For a table that `rule` withholds, the very error of one that does not exist.
    pub async fn no_such_table(&self, name: &str, rule: Option<&'static str>) -> ToolError {
        rule.into_iter().for_each(|rule| _ = self.hidden_rule.set(rule));
        self.source.no_such_table(name).await
    }

    /// Records an outcome that no statement has recorded.
    pub fn end(mut self, outcome: Result<String, ToolError>) -> Result<String, ToolError> {
        let Some(caller) = self.caller.take() else { return outcome };
        let (sql, arguments) = self.transcript();
        match &outcome {
            Ok(answer) => caller.conclude(arguments, answer.len())?,
            Err(error) => {
                let rule = self.hidden_rule.get().copied().or(error.rule);
                let failure = Failure::of_call(&error.code, rule, &error.message);
                caller.refuse(sql, arguments, &failure)?
            }
        }
        outcome
    }

    fn transcript(&self) -> (&'a str, Option<String>) {
        let config = self.toolbox.engine.config();
        let database = config.databases.get(&self.visitor.database);
        transcript(self.tool, database.and_then(|it| it.queries.get(self.tool)), self.arguments)
    }
}

fn spent() -> ToolError {
    ToolError::new("XX000", "statement", "a call runs one statement")
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if let Some(caller) = self.caller.take() {
            let (sql, arguments) = self.transcript();
            // Nobody is left to be told that this could not be written.
            caller.refuse(sql, arguments, &Failure::client_left()).ok();
        }
    }
}
