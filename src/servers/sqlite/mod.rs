//! `hobnob serve sqlite`.

mod database;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    CallToolResult, ListResourcesResult, PaginatedRequestParams, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, Resource, ResourceContents, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{answer, describe};
use crate::config::Settings;
use database::{Access, Database};

const MEMO: &str = "memo://insights";

#[derive(Clone)]
pub struct Sqlite {
    database: Database,
    insights: Arc<Mutex<Vec<String>>>,
    tools: ToolRouter<Self>,
}

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// One SQLite statement
    query: String,
}

#[derive(Deserialize, JsonSchema)]
struct Table {
    table_name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Insight {
    insight: String,
}

#[tool_router]
impl Sqlite {
    pub fn new(path: Option<PathBuf>, is_read_only: bool, settings: &Settings) -> Self {
        let is_sample = path.is_none();
        let path =
            settings.folders.working.join(path.unwrap_or_else(|| settings.folders.data.join("sample.db")));
        let mut tools = Self::tool_router();
        if is_read_only {
            tools.remove_route("write_query");
            tools.remove_route("create_table");
        }
        Self { database: Database { path, is_sample }, insights: Arc::default(), tools }
    }

    /// Run a SELECT on the SQLite database.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn read_query(
        &self,
        Parameters(Query { query }): Parameters<Query>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        answer(self.run(Access::Read, query, None, cancelled).await)
    }

    /// Run an INSERT, UPDATE, DELETE or other change on the SQLite database.
    #[tool(annotations(read_only_hint = false, destructive_hint = true, open_world_hint = false))]
    async fn write_query(
        &self,
        Parameters(Query { query }): Parameters<Query>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        answer(self.run(Access::Write, query, None, cancelled).await)
    }

    /// Run a CREATE TABLE on the SQLite database.
    #[tool(annotations(read_only_hint = false, destructive_hint = false, open_world_hint = false))]
    async fn create_table(
        &self,
        Parameters(Query { query }): Parameters<Query>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        answer(self.run(Access::CreateTable, query, None, cancelled).await)
    }

    /// List the tables and views in the SQLite database.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn list_tables(&self, cancelled: CancellationToken) -> CallToolResult {
        let query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name";
        answer(self.run(Access::Read, query.into(), None, cancelled).await)
    }

    /// List the columns of a table.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn describe_table(
        &self,
        Parameters(Table { table_name }): Parameters<Table>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        let query =
            r#"SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1"#;
        answer(self.run(Access::Read, query.into(), Some(table_name.clone()), cancelled).await.and_then(
            |columns| {
                if columns == "[]" {
                    bail!("There is no table named {table_name}. list_tables names them.");
                }
                Ok(columns)
            },
        ))
    }

    /// Add a finding to the memo at memo://insights, which lasts while the server runs.
    #[tool(annotations(read_only_hint = false, destructive_hint = false, open_world_hint = false))]
    async fn append_insight(&self, Parameters(Insight { insight }): Parameters<Insight>) -> String {
        self.insights.lock().await.push(insight);
        format!("Added to {MEMO}.")
    }

    async fn run(
        &self,
        access: Access,
        sql: String,
        parameter: Option<String>,
        cancelled: CancellationToken,
    ) -> Result<String> {
        let database = self.database.clone();
        tokio::task::spawn_blocking(move || {
            database.run(access, &sql, parameter.as_deref().as_slice(), cancelled)
        })
        .await?
    }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Sqlite {
    fn get_info(&self) -> ServerConfig {
        describe("sqlite", ServerCapabilities::builder().enable_tools().enable_resources().build())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let memo = Resource::new(MEMO, "insights")
            .with_description("The findings noted so far")
            .with_mime_type("text/plain");
        Ok(ListResourcesResult::with_all_items(vec![memo]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if request.uri != MEMO {
            return Err(ErrorData::resource_not_found(format!("The only resource is {MEMO}."), None));
        }
        let lines: Vec<String> =
            self.insights.lock().await.iter().map(|insight| format!("- {insight}")).collect();
        let text = if lines.is_empty() { "No insights yet.".into() } else { lines.join("\n") };
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, MEMO)]).into())
    }
}
