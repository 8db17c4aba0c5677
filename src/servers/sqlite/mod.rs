//! `hobnob serve sqlite`: the tools, and the memo of insights.
//!
//! A call goes to the [`database`], which starts a [`worker`] process for it. There, [`statement`] has the SQL
//! checked by [`plan`] against the [`schema`], runs it, and makes the reply from its [`rows`] and [`changes`].
//! The server's instructions, and an error about a wrong name, hold an [`outline`] of the tables.
//! [`math`] has the functions that our build of SQLite lacks.

mod changes;
mod database;
mod math;
mod outline;
mod plan;
mod rows;
mod schema;
mod statement;
pub mod worker;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use parking_lot::Mutex;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    CallToolResult, ListResourcesResult, PaginatedRequestParams, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, Resource, ResourceContents, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::options::SqliteOptions;
use super::{answer, describe};
use crate::config::Config;
use crate::mcp::{HINT, PRIVATE_INSTRUCTIONS};
use database::Database;
use plan::Privilege;
use statement::SqlRequest;

const MEMO: &str = "memo://insights";
/// Without this example, a small model asks for a table's columns and answers with those.
const EXAMPLE_CALL: &str = r#"{"name": "read_query", "arguments": {"query": "SELECT ..."}}"#;
const NO_DATA: &str = "This holds none of the data. Unless the user asked only for these names, call read_query now with a SELECT.";
const NO_ROWS: &str =
    "No row matches. Unless you have tried that, call read_query now with LIKE in place of =.";
/// In a tool's description, this stands for the file's name, by which a model tells two servers apart.
const NAME_PLACEHOLDER: &str = "{file}";

#[derive(Clone)]
pub struct Sqlite {
    database: Arc<Database>,
    insights: Arc<Mutex<Vec<String>>>,
    tools: ToolRouter<Self>,
}

#[derive(Deserialize, JsonSchema)]
struct SqlArgument {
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
    /// A server for the database that is given, or else for the sample.
    pub fn new(options: SqliteOptions, config: &Config) -> Result<Self> {
        let database = Database::new(options.db_path, config)?;
        let mut tools = Self::tool_router();
        if options.read_only {
            tools.remove_route("write_query");
            tools.remove_route("create_table");
        }
        for route in tools.map.values_mut() {
            if let Some(description) = &mut route.attr.description {
                *description = description.replace(NAME_PLACEHOLDER, &database.name).into();
            }
        }
        Ok(Self {
            database: Arc::new(database),
            insights: Arc::default(),
            tools,
        })
    }

    /// Look up, count or add up data in the SQLite database {file}, with a SELECT.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn read_query(
        &self,
        Parameters(SqlArgument { query }): Parameters<SqlArgument>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        let request = SqlRequest::new(Privilege::Read, query);
        match self.database.run(request, cancelled).await {
            Ok(rows) if rows == "[]" => with_hint(Ok(rows), NO_ROWS),
            outcome => answer(outcome),
        }
    }

    /// Change the SQLite database {file}, with an INSERT, UPDATE, DELETE, ALTER or DROP.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = true,
        open_world_hint = false
    ))]
    async fn write_query(
        &self,
        Parameters(SqlArgument { query }): Parameters<SqlArgument>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        let request = SqlRequest::new(Privilege::Write, query);
        answer(self.database.run(request, cancelled).await)
    }

    /// Run a CREATE TABLE on the SQLite database {file}.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = false,
        open_world_hint = false
    ))]
    async fn create_table(
        &self,
        Parameters(SqlArgument { query }): Parameters<SqlArgument>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        let request = SqlRequest::new(Privilege::CreateTable, query);
        answer(self.database.run(request, cancelled).await)
    }

    /// List the tables and views in the SQLite database {file}.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn list_tables(&self, cancelled: CancellationToken) -> CallToolResult {
        let query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name";
        let request = SqlRequest::new(Privilege::Read, query.into());
        with_hint(self.database.run(request, cancelled).await, NO_DATA)
    }

    /// Give the types and defaults of a table's columns in {file}. It gives no rows.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn describe_table(
        &self,
        Parameters(Table { table_name }): Parameters<Table>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        let query = r#"SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1"#;
        let mut request = SqlRequest::new(Privilege::Read, query.into());
        request.parameters.push(table_name.clone());
        let mut columns = self.database.run(request, cancelled).await;
        if columns.as_ref().is_ok_and(|columns| columns == "[]") {
            columns = Err(anyhow!(
                "There is no table named {table_name}. list_tables names them."
            ));
        }
        with_hint(columns, NO_DATA)
    }

    /// Add a finding about {file} to the memo at memo://insights, which lasts while the server runs.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = false,
        open_world_hint = false
    ))]
    fn append_insight(&self, Parameters(Insight { insight }): Parameters<Insight>) -> String {
        self.insights.lock().push(insight);
        format!("Added to {MEMO}.")
    }
}

/// The result of a call, with `hint` if the call succeeded.
fn with_hint(outcome: Result<String>, hint: &str) -> CallToolResult {
    let mut result = answer(outcome);
    if result.is_error != Some(true) {
        let meta = result.meta.get_or_insert_default();
        meta.insert(HINT.into(), hint.into());
    }
    result
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Sqlite {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_resources();
        let mut info = describe("hobnob-sqlite", capabilities.build());
        let Some(outline) = self.database.outline() else {
            return info;
        };
        if self.database.is_private(&outline) {
            let declared = (PRIVATE_INSTRUCTIONS.into(), Default::default());
            info.capabilities.experimental = Some([declared].into());
        }
        info.with_instructions(format!(
            "The user's own data is in the SQLite database {}:\n{outline}\nTo answer any question about this data, \
            call {EXAMPLE_CALL}\nTo find which row has the most or the least, use ORDER BY.",
            self.database.name
        ))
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
            let words = format!("The only resource is {MEMO}.");
            return Err(ErrorData::resource_not_found(words, None));
        }
        let text = match &self.insights.lock()[..] {
            [] => "No insights yet.".into(),
            insights => insights.iter().map(|one| format!("- {one}")).join("\n"),
        };
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, MEMO)]).into())
    }
}
