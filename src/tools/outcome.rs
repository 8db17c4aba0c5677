//! How a call ended, and the words for it, which are the same for a model and for a person.

use crate::conversation::UNKNOWN_OUTCOME;
use crate::json::RawJson;
use crate::mcp::{Failure, FileStore, ResourceResult, Server, ToolResult};
use crate::protocol::Part;

/// The output of a call, or why there is none.
pub type Outcome = Result<Output, CallError>;

/// What a tool returned.
pub enum Output {
    Tool(ToolResult),
    Resource(ResourceResult),
    /// From one of the host's own tools.
    Text(String),
    /// From `load_skill`: a skill's instructions.
    Skill {
        name: String,
        text: String,
    },
    /// From `find_tools`: the names that are offered from now on, and the words for the model.
    Found {
        tools: Vec<String>,
        text: String,
    },
}

/// Why a call gave no output.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The name is no tool's, or the tool cannot do what is asked.
    #[error("The call was not run: {0}")]
    Impossible(String),
    #[error("The call was not run: its arguments {0}")]
    Unreadable(String),
    #[error("The call was not run: its arguments do not fit the tool's schema: {0}")]
    Misfit(String),
    #[error(
        "The call was not run: its arguments hold {0}, which stands for a secret that is not known now."
    )]
    Placeholder(String),
    #[error("The user has forbidden {0} with --deny, so it was not run.")]
    Denied(String),
    #[error(
        "This call needs the user's approval, which could not be asked for. It was refused and not run.{}",
        alternatives(read_only_tools)
    )]
    Unattended { read_only_tools: Vec<String> },
    #[error("The user declined this call, so it was not run.")]
    Declined,
    #[error("The user declined this call, so it was not run. They said: {0}")]
    DeclinedBecause(String),
    #[error("This call has been repeated too often, so it was not run.")]
    Repeated,
    #[error(
        "This call was not run, because the user has sent a message that you had not seen. Read it, and make the \
        call again if it is still wanted."
    )]
    Overtaken,
    /// A script failed. It may have made calls before that.
    #[error("{0}")]
    Script(String),
    #[error("{}", describe(server, failure))]
    Failed {
        server: String,
        failure: Box<Failure>,
    },
}

impl CallError {
    pub const UNATTENDED: Self = Self::Unattended {
        read_only_tools: Vec::new(),
    };

    pub fn failed(server: &Server, failure: Failure) -> Self {
        Self::Failed {
            server: server.name().into(),
            failure: failure.into(),
        }
    }
}

fn alternatives(tools: &[String]) -> String {
    if tools.is_empty() {
        return String::new();
    }
    format!(
        " If you only need to read, call one of these instead: {}.",
        tools.join(", ")
    )
}

fn describe(server: &str, failure: &Failure) -> String {
    match failure {
        Failure::Refused(_) => format!("The server {server} answered with {failure}"),
        Failure::Lost(_) | Failure::Status(_) => {
            format!("{UNKNOWN_OUTCOME} No answer came from the server {server}: {failure}")
        }
        Failure::Unfinished(_) => format!(
            "The server {server} did not finish this call, and may have done part of it: {failure}"
        ),
        Failure::NotSent(_) | Failure::Unauthorized(_) => {
            format!("The call was not run, because the server {server} is unavailable: {failure}")
        }
    }
}

impl Output {
    /// Whether the tool itself says that it failed.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Tool(result) if result.is_error())
    }

    /// What the server sent, where a server did.
    pub fn raw(&self) -> Option<&RawJson> {
        match self {
            Self::Tool(ToolResult(raw)) | Self::Resource(ResourceResult(raw)) => Some(raw),
            Self::Text(_) | Self::Skill { .. } | Self::Found { .. } => None,
        }
    }

    /// The output as text and images. Binary content is saved in `files`, and named.
    pub fn parts(&self, files: &FileStore) -> Vec<Part> {
        match self {
            Self::Tool(result) => files.tool_result(result),
            Self::Resource(result) => files.resource(result),
            Self::Text(text) | Self::Skill { text, .. } | Self::Found { text, .. } => {
                vec![Part::Text(text.clone())]
            }
        }
    }
}
