//! What the command line asks for, with every default filled in.
//!
//! `cli` makes these from the flags, once. The rest of the program reads them here, and never sees a flag.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;
use url::Url;

use super::{Pattern, ToolNames};

/// All the options of one run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub model: ModelOptions,
    pub servers: ServerSource,
    /// The files of `--config`, which commands that edit the list use even when no server starts.
    pub server_files: Vec<PathBuf>,
    /// The names that `--server` gave. With none, all servers start.
    pub only_servers: Vec<String>,
    pub entry: EntryOptions,
    /// The paths of `--watch`.
    pub watched: Vec<PathBuf>,
    pub mode: Mode,
    pub session: SessionOptions,
    /// The file of `--system`.
    pub system_file: Option<PathBuf>,
    pub start: Start,
    pub saving: Saving,
    pub output: OutputOptions,
}

/// What one session may do, and where. The others on its host may differ in all of it.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// Where its attachments are looked for. Relative to the working folder.
    pub folder: PathBuf,
    pub policy: Policy,
    pub turn: TurnOptions,
    /// What the answer has to fit.
    pub answer_schema: Option<serde_json::Value>,
    pub retention: Retention,
}

/// Whether a session's records are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    Logged,
    /// For calls that belong to no conversation.
    Unlogged,
}

/// How a run talks to the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Chat,
    /// A script may read stdout, and wants the answer alone.
    OneAnswer,
}

/// Which model to use, and how. A field that is `None` is left to the variables.
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {
    pub name: Option<String>,
    /// Each `--model`, for `test` to compare. Other commands use the last.
    pub compared: Vec<String>,
    pub base_url: Option<Url>,
    pub api: Option<Api>,
    pub tuning: Tuning,
}

/// What applies to each request, whichever model it goes to.
#[derive(Clone, Debug)]
pub struct Tuning {
    pub temperature: Option<f64>,
    pub max_tokens: Option<usize>,
    pub reasoning: Option<String>,
    pub stall_timeout: Duration,
    pub tool_calls: ToolCalls,
    pub context_tokens: Option<usize>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            temperature: None,
            max_tokens: None,
            reasoning: None,
            stall_timeout: Duration::from_secs(300),
            tool_calls: ToolCalls::Auto,
            context_tokens: None,
        }
    }
}

/// Where the servers of this run come from.
#[derive(Clone, Debug, Default)]
pub enum ServerSource {
    #[default]
    ConfigFile,
    /// Those of `--stdio` and `--connect`. With `--no-servers` there are none.
    Given {
        commands: Vec<CommandLine>,
        urls: Vec<Url>,
    },
}

/// A program and its arguments. It is never empty.
#[derive(Clone, Debug)]
pub struct CommandLine(pub Vec<String>);

/// What goes into the entry of a server that is given on the command line.
#[derive(Clone, Debug, Default)]
pub struct EntryOptions {
    pub env: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    /// This and `roots` apply to the servers of a config too.
    pub protocol: Protocol,
    pub roots: Vec<PathBuf>,
}

/// The value of `--protocol`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Auto,
    Legacy,
}

/// The approvals and the denials that were given in advance.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub allow: Vec<Pattern>,
    pub deny: Vec<Pattern>,
    pub allows_all: bool,
}

impl Policy {
    pub fn allows(&self, tool: ToolNames) -> bool {
        self.allows_all || self.allow.iter().any(|pattern| pattern.allows(tool))
    }

    pub fn denies(&self, tool: ToolNames) -> bool {
        self.deny.iter().any(|pattern| pattern.denies(tool))
    }

    pub fn denies_server(&self, server: &str) -> bool {
        self.deny
            .iter()
            .any(|pattern| pattern.denies_server(server))
    }
}

/// The limits of one turn.
#[derive(Clone, Copy, Debug)]
pub struct TurnOptions {
    pub max_steps: usize,
    /// Past this many tools, the model searches for them.
    pub max_tools: usize,
    pub scripts: Scripts,
    pub answer: AnswerMode,
}

impl Default for TurnOptions {
    fn default() -> Self {
        Self {
            max_steps: 50,
            max_tools: 64,
            scripts: Scripts::Auto,
            answer: AnswerMode::Both,
        }
    }
}

/// The conversation that a run begins with.
#[derive(Clone, Debug, Default)]
pub enum Start {
    #[default]
    New,
    /// The latest of the working folder.
    Latest,
    Saved {
        id: String,
    },
    /// One that the user picks from a list.
    Picked,
    /// A history as `/messages` prints it.
    Messages(PathBuf),
}

/// Whether conversations, input history and searches are written to disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Saving {
    #[default]
    On,
    Off,
}

/// What is shown, and in which form.
#[derive(Clone, Copy, Debug, Default)]
pub struct OutputOptions {
    pub form: Form,
    pub detail: Detail,
}

/// Whom the output is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Text,
    Json,
}

/// How much is shown besides the answer. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Quiet,
    #[default]
    Usual,
    WholeResults,
    Frames,
}

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

impl Api {
    /// As `--api` takes it, and as the log stores it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }
}

/// The value of `--tool-calls`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ToolCalls {
    Auto,
    Native,
    Text,
}

/// The value of `--scripts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Scripts {
    Auto,
    Always,
    Never,
}

/// The value of `--answer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum AnswerMode {
    Both,
    Tools,
    Model,
}
