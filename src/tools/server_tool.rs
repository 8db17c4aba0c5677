//! A server's tool, as a [`Tool`].

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::{CallError, Effect, Outcome, Output, Tool};
use crate::config::{Dialect, MAX_DESCRIPTION};
use crate::conversation::History;
use crate::llm::{ToolSpec, schema};
use crate::mcp::CatalogTool;
use crate::protocol::ToolCall;
use crate::text::shorten;

/// A tool of the catalog.
pub struct ServerTool(pub CatalogTool);

impl Tool for ServerTool {
    fn spec(&self) -> ToolSpec {
        let definition = &self.0.definition;
        let adapt = |original: &Value| schema::adapt(original, Dialect::Full);
        ToolSpec {
            name: self.0.name.clone(),
            description: shorten(definition.description(), MAX_DESCRIPTION).into(),
            schema: definition.adapted_schema(adapt).clone(),
        }
    }

    fn effect(&self, _: &Value) -> Result<Effect, String> {
        Ok(Effect::CallsTool(self.0.clone()))
    }

    /// By the server's own schema, and by the adapted one only where that cannot be used.
    fn check(&self, arguments: &Value) -> Result<(), String> {
        self.0
            .definition
            .check_arguments(arguments, || self.spec().schema)
    }

    fn call(&self, call: &ToolCall, _: &History) -> LocalBoxFuture<'static, Outcome> {
        let tool = self.0.clone();
        let call = call.clone();
        async move {
            let result = tool.call(&call.arguments, Some(&call.id)).await;
            result
                .map(Output::Tool)
                .map_err(|failure| CallError::failed(&tool.server, failure))
        }
        .boxed_local()
    }
}
