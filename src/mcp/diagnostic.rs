//! What is wrong with a server, as values that are kept with it and not only printed.

use crate::text::shorten;

/// A fault that a server has, and that we work around.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Diagnostic {
    #[error("[not JSON-RPC, on stdout] {0}")]
    StrayOutput(String),
    #[error(
        "it sent what is not valid JSON, such as NaN or half an emoji. NaN became a string in a result and null elsewhere, and half an emoji became \u{fffd}."
    )]
    RepairedJson,
    #[error("it sent an error that names no request: {}", shorten(.0, 300))]
    StrayError(String),
    #[error("{}, so it is left out.", .0)]
    UnusableTool(ToolFault),
    #[error("{method} failed: {cause}")]
    ListFailed { method: &'static str, cause: String },
    #[error("the skill {uri} is left out: {fault}")]
    UnusableSkill { uri: String, fault: String },
    #[error("{method} does not end, so only its first {items} items are used.")]
    EndlessList { method: &'static str, items: usize },
    #[error("{method} gives a cursor that leads to the same page again.")]
    StuckCursor { method: &'static str },
    #[error("it seems to want roots.")]
    WantsRoots,
    #[error("its changed lists could not be read, so the old ones stay in use for this turn: {0}")]
    RefreshFailed(String),
    #[error("the result of {tool} is malformed: {fault}")]
    MalformedResult { tool: String, fault: String },
}

/// Why a listed tool cannot be offered.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ToolFault {
    #[error("a tool has no name")]
    NoName,
    #[error("the tool {} has no inputSchema object", shorten(.0, 100))]
    NoSchema(String),
    #[error(
        "the schema of {} is deeper than the limit of {limit}",
        shorten(name, 100)
    )]
    TooDeep { name: String, limit: usize },
    #[error("a second tool is named {}", shorten(.0, 100))]
    Duplicate(String),
    #[error("the tool {} has an invalid x-mcp-header", shorten(.0, 100))]
    InvalidHeader(String),
}

impl ToolFault {
    /// The tool's name, if it has one.
    pub fn tool(&self) -> Option<&str> {
        match self {
            Self::NoName => None,
            Self::NoSchema(name)
            | Self::TooDeep { name, .. }
            | Self::Duplicate(name)
            | Self::InvalidHeader(name) => Some(name),
        }
    }
}

/// Why we closed a connection.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum HangUp {
    #[error("it sent a message larger than the limit of 16 MiB")]
    MessageTooLarge,
    #[error("it has left too many of our messages unread")]
    ReadsNothing,
}
