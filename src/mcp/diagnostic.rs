//! What is wrong with a server, as values that are kept with it and not only printed.

use super::strict::Slip;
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
    #[error("{0}")]
    Slip(Slip),
}

impl Diagnostic {
    /// `None` unless it makes an official client refuse a frame.
    pub fn as_refusal(&self) -> Option<RefusedFrame> {
        let is_list = matches!(self, Self::Slip(slip) if slip.is_in_list());
        let words = match self {
            Self::Slip(slip) => slip.to_string(),
            Self::RepairedJson => "it sent what is not valid JSON. The official TypeScript client refuses NaN and Infinity, and the \
                Python one half an emoji. Send null for such a number, and cut text only between characters.".into(),
            Self::StrayError(_) => format!("{self}. Give each error its request's id, and answer no notification."),
            _ => return None,
        };
        Some(RefusedFrame { words, is_list })
    }
}

/// Why an official client would have refused a frame.
#[derive(PartialEq)]
pub struct RefusedFrame {
    pub words: String,
    pub is_list: bool,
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
