//! How a call ended, and the words for it, which are the same for a model and for a person.

use itertools::Itertools;

use crate::conversation::UNKNOWN_OUTCOME;
use crate::json::{Faults, RawJson};
use crate::mcp::{
    CatalogTool, Failure, FileStore, PromptResult, ResourceResult, Server, ToolResult,
};
use crate::protocol::{Hint, Part, Problem};

/// The output of a call, or why there is none.
pub type Outcome = Result<Output, CallError>;

/// What a tool returned.
pub enum Output {
    Tool(ToolResult),
    Resource(ResourceResult),
    Prompt(PromptResult),
    /// The result of any other request.
    Json(RawJson),
    /// From one of the host's own tools.
    Text(String),
}

/// Why a call gave no output.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The name is no tool's, or the tool cannot do what is asked.
    #[error("The call was not run: {0}")]
    Impossible(Problem),
    #[error("The call was not run: its arguments {0}")]
    Unreadable(Faults),
    #[error("The call was not run: its arguments do not fit the tool's schema: {0}")]
    Misfit(Faults),
    #[error(
        "The call was not run: its arguments hold {0}, which stands for a secret that is not known now."
    )]
    Placeholder(String),
    #[error("The user has forbidden {0}, so it was not run.")]
    Denied(String),
    #[error(
        "This call needs the user's approval, which could not be asked for. It was refused and not run.{}",
        alternatives(read_only_tools)
    )]
    Unattended { read_only_tools: Vec<String> },
    #[error("The user declined this call, so it was not run.{}", .0.iter().map(|reason| format!(" They said: {reason}")).join(""))]
    Declined(Option<String>),
    #[error("This call has been repeated too often, so it was not run.")]
    Repeated,
    #[error(
        "This call was not run, because the user has sent a message that you had not seen. Read it, and make the \
        call again if it is still wanted."
    )]
    Overtaken,
    /// A script or a helper failed. It may have made calls before that.
    #[error("{0}")]
    Midway(String),
    #[error("{}", describe(server, failure))]
    Failed {
        server: String,
        failure: Box<Failure>,
    },
}

impl CallError {
    pub fn failed(server: &Server, failure: Failure) -> Self {
        Self::Failed {
            server: server.name().into(),
            failure: failure.into(),
        }
    }

    /// The server's words, if it has answered with an error of its own.
    pub fn refusal(&self) -> Option<String> {
        let Self::Failed { failure, .. } = self else {
            return None;
        };
        matches!(**failure, Failure::Refused(_)).then(|| failure.to_string())
    }

    pub fn hint(&self) -> Option<Hint> {
        match self {
            Self::Denied(_) => Some(Hint::CheckDenials),
            Self::Impossible(problem) => problem.hint.clone(),
            Self::Failed { failure, .. } if let Failure::NotSent(problem) = &**failure => {
                problem.hint.clone()
            }
            _ => None,
        }
    }

    /// For a request that is no tool's call, with words that say what it was for.
    pub fn behind(self, purpose: &str) -> Problem {
        let hint = self.hint();
        let cause = match self {
            Self::Failed { failure, .. } => format!("{purpose}: {failure}"),
            Self::Denied(name) => format!("{purpose}: {name} is denied."),
            other => format!("{purpose}: {other}"),
        };
        Problem {
            hint,
            ..cause.into()
        }
    }
}

impl From<anyhow::Error> for CallError {
    fn from(error: anyhow::Error) -> Self {
        Self::Impossible(error.into())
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
        Failure::Lost(_) | Failure::Status { .. } => {
            format!("{UNKNOWN_OUTCOME} No answer came from the server {server}: {failure}")
        }
        Failure::Unfinished(_) => format!(
            "The server {server} did not finish this call, and may have done part of it: {failure}"
        ),
        Failure::NotSent(_) | Failure::Unauthorized(_) | Failure::NoToken => {
            format!("The call was not run, because the server {server} is unavailable: {failure}")
        }
    }
}

impl Output {
    /// Whether the tool itself says that it failed.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Tool(result) if result.is_error())
    }

    /// What the server sent, or null where none was asked.
    pub fn raw(&self) -> RawJson {
        match self {
            Self::Tool(ToolResult(raw))
            | Self::Resource(ResourceResult(raw))
            | Self::Prompt(PromptResult(raw))
            | Self::Json(raw) => raw.clone(),
            Self::Text(_) => RawJson::default(),
        }
    }

    /// How it breaks the specification, or what the `tool` that gave it has promised.
    pub fn fault(&self, tool: Option<&CatalogTool>) -> Option<String> {
        match self {
            Self::Tool(result) => tool?.definition.fault_in(result),
            Self::Resource(result) => result.fault(),
            Self::Prompt(result) => result.fault(),
            Self::Json(_) | Self::Text(_) => None,
        }
    }

    /// The output as text and images. Binary content is saved in `files`, and named.
    pub fn parts(&self, files: &FileStore) -> Vec<Part> {
        match self {
            Self::Tool(result) => files.tool_result(result),
            Self::Resource(result) => files.resource(result),
            Self::Prompt(result) => files
                .prompt(result)
                .into_iter()
                .flat_map(|message| message.parts)
                .collect(),
            Self::Json(raw) => vec![Part::Text(raw.pretty().into())],
            Self::Text(text) => vec![Part::Text(text.clone())],
        }
    }
}
