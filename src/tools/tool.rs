//! What every tool has, whether a server or the host provides it.

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::Outcome;
use crate::conversation::History;
use crate::json::check_value;
use crate::llm::ToolSpec;
use crate::mcp::{CatalogTool, Server};
use crate::protocol::ToolCall;

/// Something that a model can call.
pub trait Tool {
    /// How it is offered. The schema has its references inlined, so arguments can be mended by it too.
    fn spec(&self) -> ToolSpec;

    /// What a call with these arguments would reach, or why it cannot be made.
    fn effect(&self, arguments: &Value) -> Result<Effect, String>;

    /// Says how the arguments fail to fit, if they do.
    fn check(&self, arguments: &Value) -> Result<(), String> {
        check_value(&self.spec().schema, arguments)
    }

    /// Starts a call that has been checked and approved. The future borrows nothing, so that several can run
    /// while their results are added to the history.
    fn call(&self, call: &ToolCall, history: &History) -> LocalBoxFuture<'static, Outcome>;
}

/// What a call reaches. It decides the call's approval, its place in the order, and its record.
#[derive(Clone)]
pub enum Effect {
    /// Nothing but the host's own memory.
    None,
    /// Nothing by itself. Each call that the script makes has an effect of its own.
    RunsScript,
    /// A file of one of the user's skills.
    ReadsSkill,
    CallsTool(CatalogTool),
    ReadsResource {
        server: Arc<Server>,
        uri: String,
    },
}

impl Effect {
    pub fn server(&self) -> Option<&Arc<Server>> {
        match self {
            Self::None | Self::RunsScript | Self::ReadsSkill => None,
            Self::CallsTool(tool) => Some(&tool.server),
            Self::ReadsResource { server, .. } => Some(server),
        }
    }

    pub fn is_read_only(&self) -> bool {
        match self {
            Self::CallsTool(tool) => tool.definition.is_read_only(),
            Self::None | Self::RunsScript | Self::ReadsSkill | Self::ReadsResource { .. } => true,
        }
    }

    /// Whether it waits for all calls before it, and all after it wait for it.
    pub fn runs_alone(&self) -> bool {
        !self.is_read_only() || matches!(self, Self::RunsScript)
    }
}
