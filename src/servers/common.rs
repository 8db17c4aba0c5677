//! What every bundled server does in the same way.

use anyhow::Result;
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};

/// What a server says of itself in the handshake.
pub fn describe(name: &str, capabilities: ServerCapabilities) -> ServerConfig {
    ServerConfig::new(capabilities).with_server_info(Implementation::new(
        format!("hobnob-{name}"),
        env!("CARGO_PKG_VERSION"),
    ))
}

/// A failure is a tool error, which the model reads, and not a protocol error.
pub fn answer(outcome: Result<impl ToString>) -> CallToolResult {
    match outcome {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text.to_string())]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}

/// How many hits a search gives unless it is told.
pub fn default_limit() -> usize {
    5
}
