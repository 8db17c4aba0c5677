//! The log messages that a server sends as notifications. MCP has deprecated them.

use std::time::Duration;

use rmcp::model::RequestMetaObject;
use serde_json::{Value, json};

use crate::json::Lenient;
use crate::text::shorten;

/// All are asked for, since `/logs` keeps them all.
const LEVEL: &str = "debug";
/// A server that never answers this must not hold up its own start.
pub const SET_LEVEL_TIMEOUT: Duration = Duration::from_secs(1);

/// The parameters of `logging/setLevel`, which a legacy server takes once.
pub fn level_params() -> Value {
    json!({"level": LEVEL})
}

/// What a modern server takes with each request.
pub fn level_meta() -> Option<RequestMetaObject> {
    serde_json::from_value(json!({"io.modelcontextprotocol/logLevel": LEVEL})).ok()
}

/// One `notifications/message`.
pub struct LogMessage {
    pub text: String,
    /// Whether it is a warning or worse.
    pub is_serious: bool,
}

impl LogMessage {
    pub fn read(params: &Value) -> Self {
        let level = params["level"].text();
        let data = &params["data"];
        // FastMCP wraps each message in an object.
        let words = data
            .as_str()
            .or(data["msg"].as_str().filter(|_| data["extra"].is_null()));
        // No later line can then pass for one of our own.
        let data = words.map_or_else(|| data.to_string(), |words| words.replace('\n', "\n  "));
        let logger = params["logger"]
            .nonempty()
            .map(|logger| format!(" {logger}"))
            .unwrap_or_default();
        Self {
            text: shorten(&format!("[{level}{logger}] {data}"), 2_000).into(),
            is_serious: ["warning", "error", "critical", "alert", "emergency"].contains(&level),
        }
    }
}
