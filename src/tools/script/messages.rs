//! What the host and a script's process say to each other, as one line of JSON each.
//!
//! The host sends the code. It then answers each [`ScriptRequest`] with as many [`ScriptReply`] lines as that asks for.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// What a script wants of the host.
#[derive(Serialize, Deserialize)]
pub enum ScriptRequest {
    Calls(Vec<ScriptCall>),
    /// The text of the call with this id.
    EarlierResult(String),
    /// It has nothing to do but wait so long.
    Pause(Duration),
    /// The last one.
    End(ScriptEnd),
}

#[derive(Serialize, Deserialize)]
pub struct ScriptCall {
    pub name: String,
    /// As JSON.
    pub arguments: String,
}

/// What a call gives the script.
#[derive(Serialize, Deserialize)]
pub enum ScriptReply {
    Json(String),
    Text(String),
    Error(String),
}

#[derive(Serialize, Deserialize)]
pub struct ScriptEnd {
    /// What it logged, and then what it returned.
    pub output: String,
    pub error: Option<String>,
}

impl ScriptRequest {
    pub fn replies_wanted(&self) -> usize {
        match self {
            Self::Calls(calls) => calls.len(),
            Self::EarlierResult(_) => 1,
            Self::Pause(_) | Self::End(_) => 0,
        }
    }
}

impl ScriptReply {
    pub fn text(&self) -> &str {
        let (Self::Json(text) | Self::Text(text) | Self::Error(text)) = self;
        text
    }
}

pub async fn send(
    pipe: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    pipe.write_all(&line).await?;
    pipe.flush().await
}
