//! What every tool has, whether a server or the host provides it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::context::CallContext;
use super::{Outcome, Toolset};
use crate::config::{Dialect, MAX_DESCRIPTION};
use crate::json::{Faults, check_value};
use crate::llm::schema;
use crate::mcp::{CatalogTool, Server};
use crate::protocol::ToolSpec;
use crate::text::shorten;

/// Something that a model can call. `tools` are all that can be called beside it.
#[async_trait(?Send)]
pub trait Tool {
    /// How it is offered. The schema has its references inlined, so arguments can be mended by it too.
    fn spec(&self, tools: &Toolset) -> ToolSpec;

    /// What a call with these arguments would reach, or why it cannot be made.
    fn effect(&self, _arguments: &Value, _tools: &Toolset) -> Result<Effect> {
        Ok(Effect::None)
    }

    /// `schema` is that of its own spec.
    fn check(&self, arguments: &Value, schema: &Value) -> Result<(), Faults> {
        check_value(schema, arguments)
    }

    /// Makes a call that has been checked and approved.
    async fn call(&self, _arguments: &Value, context: &CallContext) -> Outcome {
        context.send().await
    }
}

impl Tool for CatalogTool {
    fn spec(&self, _: &Toolset) -> ToolSpec {
        let adapt = |original: &Value| schema::adapt(original, Dialect::Full);
        ToolSpec {
            name: self.name.clone(),
            description: shorten(self.definition.description(), MAX_DESCRIPTION).into(),
            schema: self.definition.adapted_schema(adapt).clone(),
        }
    }

    fn effect(&self, _: &Value, _: &Toolset) -> Result<Effect> {
        Ok(Effect::CallsTool(self.clone()))
    }

    /// By the server's own schema, and by the adapted one only where that cannot be used.
    fn check(&self, arguments: &Value, schema: &Value) -> Result<(), Faults> {
        self.definition.check_arguments(arguments, schema)
    }
}

/// The one method that is known to change nothing, among those that have no effect of their own here.
pub const COMPLETE: &str = "completion/complete";

/// What a call reaches. It decides the call's approval, its place in the order, its request and its record.
#[derive(Clone)]
pub enum Effect {
    /// Nothing but the host's own memory.
    None,
    /// Nothing by itself. Each call that it makes has an effect of its own.
    MakesCalls,
    /// As `MakesCalls`, but by way of a helper.
    Delegates,
    /// A file of one of the user's skills.
    ReadsSkill,
    CallsTool(CatalogTool),
    /// With the resource's URI.
    ReadsResource(Arc<Server>, String),
    /// With the server's name for the prompt.
    GetsPrompt(Arc<Server>, String),
    /// With any method, whose parameters are the call's arguments.
    Requests(Arc<Server>, String),
}

impl Effect {
    pub fn server(&self) -> Option<&Arc<Server>> {
        match self {
            Self::None | Self::MakesCalls | Self::Delegates | Self::ReadsSkill => None,
            Self::CallsTool(CatalogTool { server, .. })
            | Self::ReadsResource(server, _)
            | Self::GetsPrompt(server, _)
            | Self::Requests(server, _) => Some(server),
        }
    }

    pub fn tool(&self) -> Option<&CatalogTool> {
        match self {
            Self::CallsTool(tool) => Some(tool),
            _ => None,
        }
    }

    pub fn is_read_only(&self) -> bool {
        match self {
            Self::CallsTool(tool) => tool.definition.is_read_only(),
            Self::Requests(_, method) => method == COMPLETE,
            _ => true,
        }
    }

    pub fn company(&self) -> Company {
        match self {
            Self::Delegates => Company::Helpers,
            Self::MakesCalls => Company::Alone,
            _ if self.is_read_only() => Company::Reads,
            _ => Company::Alone,
        }
    }
}

/// With which of its neighbours a call runs together. It waits for all other calls before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Company {
    Reads,
    Helpers,
    Alone,
}
