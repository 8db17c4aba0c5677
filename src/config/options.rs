//! What a run is asked to do, with every default filled in.
//!
//! A front end makes these, once. The rest of the program reads them here, and never sees a flag.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;
use url::Url;

use super::Policy;

/// All the options of one run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub model: ModelOptions,
    pub servers: ServerSource,
    /// The lists of servers that the user named, which an edit uses even when no server starts.
    pub server_files: Vec<PathBuf>,
    /// The names of the servers to start. With none, all servers start.
    pub only_servers: Vec<String>,
    pub entry: EntryOptions,
    /// The paths whose changes restart the servers.
    pub watched: Vec<PathBuf>,
    pub mode: Mode,
    pub strictness: Strictness,
    pub session: SessionOptions,
    /// The system prompt that the user named.
    pub system_file: Option<PathBuf>,
    pub saving: Saving,
    pub output: OutputOptions,
}

/// What one session may do, and where. The others on its host may differ in all of it.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// Where its attachments are looked for. Relative to the working folder.
    pub folder: PathBuf,
    pub start: Start,
    pub policy: Policy,
    pub turn: TurnOptions,
    pub allowance: Allowance,
    /// The name of the agent that it runs as.
    pub agent: Option<String>,
    /// What the answer has to fit.
    pub answer_schema: Option<serde_json::Value>,
    pub retention: Retention,
}

/// What a session may spend. `None` is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    pub dollars: Option<f64>,
    /// For each turn.
    pub time: Option<Duration>,
}

/// Whether a session's records are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    Logged,
    /// In memory alone, for a recording.
    Unsaved,
    /// For calls that belong to no conversation.
    Unlogged,
}

/// How the frames of servers are taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strictness {
    /// All that can be read is used.
    #[default]
    Lenient,
    /// What an official client would refuse is noted too.
    Strict,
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
    /// Each model that was named, for a test run to compare. `name` is the last of them.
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
    /// The servers that the user gave directly, which may be none at all.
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

/// Whether the version of MCP is negotiated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Auto,
    Legacy,
}

/// The limits of one turn.
#[derive(Clone, Copy, Debug)]
pub struct TurnOptions {
    pub max_steps: usize,
    /// Past this many tools, the model searches for them.
    pub max_tools: usize,
    pub scripts: Offering,
    pub delegate: Offering,
    pub answer: AnswerMode,
}

impl Default for TurnOptions {
    fn default() -> Self {
        Self {
            max_steps: 50,
            max_tools: 64,
            scripts: Offering::Auto,
            delegate: Offering::Auto,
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
    /// A file that holds a history as a list of messages.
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
    /// The name as the user writes it, and as the log stores it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }
}

/// How the user wants tools to be offered to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ToolCalls {
    Auto,
    Native,
    Text,
}

/// When the model is offered one of the host's own tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Offering {
    Auto,
    Always,
    Never,
}

/// Whether a turn is answered by its tools' results, by the model, or by both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum AnswerMode {
    Both,
    Tools,
    Model,
}
