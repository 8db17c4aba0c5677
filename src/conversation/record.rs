//! The lines of a conversation's file. docs/conversations.md describes them; a change here is a change of format.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pieces::Packed;
use crate::message::{Message, Usage};

pub const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    pub record: Record,
    /// Milliseconds since 1970.
    pub at: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Conversation {
        format: u64,
        id: String,
        folder: String,
    },
    /// The servers' `context` resources, as they were at the start.
    Context {
        text: String,
    },
    /// The next `opening` messages are what the user's input became.
    Turn {
        question: String,
        opening: usize,
    },
    Message {
        message: Arc<Message>,
    },
    Request {
        model: String,
        url: String,
        is_summary: bool,
        body: Packed,
    },
    Response {
        body: Value,
        usage: Usage,
    },
    Failure {
        error: String,
    },
    /// A server's tool definitions, before the first call to it and whenever they have changed.
    Tools {
        server: String,
        definitions: Vec<Value>,
    },
    Call(Call),
    /// What the server answered, whole. `error` is a JSON-RPC error.
    Result {
        id: String,
        result: Value,
        error: Option<String>,
    },
    End {
        error: Option<String>,
    },
    Found {
        tools: Vec<String>,
    },
    /// The model sees the results among the first `messages` cut to `max_bytes`.
    Shorten {
        messages: usize,
        max_bytes: usize,
    },
    /// The model sees `text` in place of the first `messages`.
    Summary {
        messages: usize,
        text: String,
    },
    /// The provider's own JSON in the messages so far is no longer sent back.
    DropReasoning,
    Undo,
}

/// Written before the call is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    /// As the model called it.
    pub name: String,
    /// None for the host's own tools.
    pub server: Option<String>,
    /// The server's name for it. None for `read_resource`.
    pub tool: Option<String>,
    pub arguments: Value,
    pub read_only: bool,
}

#[derive(Debug, Default)]
pub struct Contents {
    pub lines: Vec<Line>,
    /// The numbers of the lines that could not be read, other than a torn last one.
    pub damaged: Vec<usize>,
    /// Where a torn last line starts, or else the end.
    pub intact_bytes: usize,
}

impl Line {
    pub fn now(record: Record) -> Self {
        Self { record, at: jiff::Timestamp::now().as_millisecond() }
    }
}

pub fn parse(bytes: &[u8], name: &str) -> Result<Contents> {
    let mut contents = Contents::default();
    for (index, line) in bytes.split_inclusive(|byte| *byte == b'\n').enumerate() {
        if index == 0 {
            check_header(line, name)?;
        }
        match serde_json::from_slice(line) {
            Ok(parsed) => contents.lines.push(parsed),
            Err(_) if !line.ends_with(b"\n") => break,
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) => contents.damaged.push(index + 1),
        }
        contents.intact_bytes += line.len();
    }
    Ok(contents)
}

fn check_header(line: &[u8], name: &str) -> Result<()> {
    let header: Value = serde_json::from_slice(line).unwrap_or_default();
    match header["format"].as_u64() {
        Some(FORMAT) => Ok(()),
        Some(newer @ FORMAT..) => {
            bail!(
                "{name} has format version {newer}, from a newer hobnob; this one reads version {FORMAT}. Upgrade to open it."
            )
        }
        None if header.is_null() && !line.ends_with(b"\n") && line.starts_with(b"{") => Ok(()),
        _ => bail!("{name} is not a hobnob conversation. `hobnob trace --format jsonl` writes one."),
    }
}
