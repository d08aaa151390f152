//! One agent's tools in one database, as an MCP server.

use std::sync::Arc;

use pgleash_engine::Visitor;
use pgleash_policy::Config;
use pgleash_tools::{Definition, ToolError, Toolbox};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value as Json;

use super::Remote;

#[derive(Clone)]
pub struct Server {
    tools: Arc<Tools>,
    instructions: String,
}

enum Tools {
    Here(Arc<Toolbox>, Box<Visitor>),
    Remote(Box<Remote>),
}

impl Server {
    pub fn new(toolbox: Arc<Toolbox>, visitor: Visitor, config: &Config) -> Self {
        let instructions = instructions(config, &visitor.database);
        Self { tools: Arc::new(Tools::Here(toolbox, Box::new(visitor))), instructions }
    }

    pub(super) fn forwarding(remote: Remote, instructions: String) -> Self {
        Self { tools: Arc::new(Tools::Remote(Box::new(remote))), instructions }
    }

    /// The error is the JSON of a failure.
    pub async fn list(&self) -> Result<Vec<Tool>, String> {
        match &*self.tools {
            Tools::Here(toolbox, visitor) => {
                let tools = toolbox.list(visitor).await;
                Ok(tools.map_err(|error| error.to_json())?.into_iter().map(tool).collect())
            }
            Tools::Remote(remote) => remote.list().await,
        }
    }

    /// The JSON of the answer or of the failure. Dropping the future stops the query.
    pub async fn call(&self, name: &str, arguments: Json) -> Result<String, String> {
        match &*self.tools {
            Tools::Here(toolbox, visitor) => {
                let visitor = Visitor { tool: Some(name.into()), ..Visitor::clone(visitor) };
                let outcome = Box::pin(toolbox.call(visitor, || Ok(arguments))).await;
                outcome.map_err(|error| error.to_json())
            }
            Tools::Remote(remote) => remote.call(name, arguments).await,
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pgleash", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.list().await.map_err(|error| ErrorData::internal_error(error, None))?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    /// Every failure is a result, since hosts keep protocol errors from the model. The answer is
    /// text alone: a structured copy would double what some hosts put in its context.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = self.call(&request.name, request.arguments.map_or(Json::Null, Json::Object));
        let outcome = context.ct.run_until_cancelled(call).await;
        let result = match outcome.unwrap_or_else(|| Err(cancelled().to_json())) {
            Ok(answer) => CallToolResult::success(vec![ContentBlock::text(answer)]),
            Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure)]),
        };
        Ok(result.into())
    }
}

pub(super) fn cancelled() -> ToolError {
    ToolError::new("57014", "cancel", "the call was cancelled")
}

pub(crate) fn tool(definition: Definition) -> Tool {
    Tool::new(definition.name, definition.description, definition.input_schema).with_annotations(
        ToolAnnotations::new().read_only(definition.is_read_only).open_world(false),
    )
}

pub(crate) fn instructions(config: &Config, database: &str) -> String {
    let description = config.description(database);
    let description = description.map(|text| format!(" {text}")).unwrap_or_default();
    if config.lakes.contains_key(database) {
        return format!("Read-only access to the Parquet lake \"{database}\".{description}");
    }
    let has_writes = config.policies.values().any(|it| it.writes.is_some() && it.admits(database));
    let access = if has_writes { "Guarded" } else { "Read-only" };
    format!("{access} access to the PostgreSQL database \"{database}\".{description}")
}
