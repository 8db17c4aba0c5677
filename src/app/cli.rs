//! The command line. Help, completions, the man page and docs/reference.md are all made from it.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};

use crate::config::{
    AnswerMode, Api, CommandLine, Detail, EntryOptions, Form, ModelOptions, Options, OutputOptions,
    Patterns, Policy, Protocol, Saving, Scope, Scripts, ServerSource, Start, ToolCalls, Tuning,
    TurnOptions,
};
use crate::net;
use crate::servers::options::Bundled;
use crate::text::words;

/// A terminal chatbot and MCP host that shows everything it sends.
///
/// With no command, it chats at a `You:` prompt. With piped input, each line is one input.
#[derive(Debug, Parser)]
#[command(name = "hobnob", version, max_term_width = 100, after_long_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub flags: Flags,
}

const EXIT_STATUS: &str = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but a configured server was \
    unavailable, 4 answered but incomplete, as when a call was refused, 130 interrupted.";

// The options that every command takes. One that was not given is `None`, and `Options` has its default.
#[derive(Clone, Debug, Args)]
pub struct Flags {
    /// The model, such as anthropic:claude-sonnet-5-6 or local:FILE.gguf [env: HOBNOB_MODEL]
    #[arg(
        short,
        long,
        global = true,
        value_name = "[PROVIDER:]NAME",
        help_heading = "Model"
    )]
    pub model: Vec<String>,
    /// An OpenAI-compatible endpoint, up to and including /v1 [env: OPENAI_BASE_URL]
    #[arg(long, global = true, value_name = "URL", value_parser = net::parse_url, help_heading = "Model")]
    pub base_url: Option<url::Url>,
    /// The wire format, where it is not the provider's usual one [env: HOBNOB_API]
    #[arg(long, global = true, help_heading = "Model")]
    pub api: Option<Api>,
    /// How tools are offered: in the API's own fields, as text in the prompt, or as the endpoint needs [default: auto]
    #[arg(long, global = true, value_name = "HOW", help_heading = "Model")]
    pub tool_calls: Option<ToolCalls>,
    /// Sampling temperature; sent only when set
    #[arg(long, global = true, value_name = "NUMBER", value_parser = temperature, help_heading = "Model")]
    pub temperature: Option<f64>,
    /// The most tokens in one reply
    #[arg(long, global = true, value_name = "N", value_parser = positive, help_heading = "Model")]
    pub max_tokens: Option<usize>,
    /// Reasoning effort, such as none, low, medium or high; sent only when set
    #[arg(long, global = true, value_name = "EFFORT", help_heading = "Model")]
    pub reasoning: Option<String>,
    /// The model's window, where it cannot be learned; for local: models, 16384 unless set
    #[arg(long, global = true, value_name = "N", value_parser = positive, help_heading = "Model")]
    pub context_tokens: Option<usize>,
    /// Give up on a reply after this much silence [default: 300]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = positive, help_heading = "Model")]
    pub stall_timeout: Option<usize>,

    /// The list of servers, in place of yours and this folder's (repeatable) [env: SERVER_CONFIG_FILE]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Servers and tools"
    )]
    pub config: Vec<PathBuf>,
    /// Start only this server (repeatable)
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        help_heading = "Servers and tools"
    )]
    pub server: Vec<String>,
    /// Use a running server in place of the config's (repeatable)
    #[arg(long, global = true, value_name = "URL", value_parser = net::parse_url, help_heading = "Servers and tools")]
    pub connect: Vec<url::Url>,
    /// Start this command line as a server, in place of the config's (repeatable)
    #[arg(long, global = true, value_name = "COMMAND", value_parser = command_line, help_heading = "Servers and tools")]
    pub stdio: Vec<CommandLine>,
    /// A variable for --stdio or add; 'NAME=${NAME}' keeps a secret out of sight (repeatable)
    #[arg(short, long, global = true, value_name = "NAME=VALUE", value_parser = assignment, help_heading = "Servers and tools")]
    pub env: Vec<(String, String)>,
    /// A header for --connect or add (repeatable)
    #[arg(long, global = true, value_name = "NAME: VALUE", value_parser = header, help_heading = "Servers and tools")]
    pub header: Vec<(String, String)>,
    /// Whether to probe for MCP 2026-07-28, or to start with initialize [default: auto]
    #[arg(long, global = true, help_heading = "Servers and tools")]
    pub protocol: Option<Protocol>,
    /// Tell the stdio servers, and those of --connect, that they may work in this folder (repeatable)
    #[arg(long, global = true, value_name = "PATH", value_parser = existing_path, help_heading = "Servers and tools")]
    pub root: Vec<PathBuf>,
    /// Restart the stdio servers when a file here has changed (repeatable)
    #[arg(long, global = true, value_name = "PATH", value_parser = existing_path, help_heading = "Servers and tools")]
    pub watch: Vec<PathBuf>,
    /// Use no servers
    #[arg(
        long,
        global = true,
        conflicts_with_all = ["connect", "stdio"],
        help_heading = "Servers and tools"
    )]
    pub no_servers: bool,
    /// Approve the tools that match GLOB or SERVER:GLOB (repeatable, or with commas)
    #[arg(
        long,
        global = true,
        value_name = "PATTERN",
        help_heading = "Servers and tools"
    )]
    pub allow: Vec<Patterns>,
    /// Refuse the tools that match GLOB, SERVER:GLOB or SERVER, whatever else allows them (repeatable, or with commas)
    #[arg(
        long,
        global = true,
        value_name = "PATTERN",
        help_heading = "Servers and tools"
    )]
    pub deny: Vec<Patterns>,
    /// Approve every tool call
    #[arg(long, global = true, help_heading = "Servers and tools")]
    pub yes: bool,
    /// The most model requests in one turn [default: 50]
    #[arg(long, global = true, value_name = "N", value_parser = positive, help_heading = "Servers and tools")]
    pub max_steps: Option<usize>,
    /// Past this many tools, the model searches for them [default: 64]
    #[arg(
        long,
        global = true,
        value_name = "N",
        help_heading = "Servers and tools"
    )]
    pub max_tools: Option<usize>,
    /// Whether the model may run scripts that call tools. With auto, only once that saves tokens [default: auto]
    #[arg(
        long,
        global = true,
        value_name = "WHEN",
        help_heading = "Servers and tools"
    )]
    pub scripts: Option<Scripts>,

    /// The system prompt, in place of prompts/system.md
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Conversation"
    )]
    pub system: Option<PathBuf>,
    /// Start from a history as /messages prints it
    #[arg(long, global = true, value_name = "FILE", conflicts_with_all = ["continue_latest", "resume"], help_heading = "Conversation")]
    pub messages: Option<PathBuf>,
    /// Go on with this folder's latest conversation
    #[arg(
        short = 'c',
        long = "continue",
        global = true,
        conflicts_with = "resume",
        help_heading = "Conversation"
    )]
    pub continue_latest: bool,
    /// Go on with a conversation from `hobnob history`, or pick one from a list
    #[arg(long, global = true, value_name = "ID", help_heading = "Conversation")]
    pub resume: Option<Option<String>>,
    /// Store nothing, not even input history
    #[arg(long, global = true, help_heading = "Conversation")]
    pub no_save: bool,

    /// Show tool results and the answer, take the first results as the answer, or show only the answer [default: both]
    #[arg(long, global = true, help_heading = "Output")]
    pub answer: Option<AnswerMode>,
    /// Print JSON: events from ask, an array from a list, the whole result from call and read
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
    /// Show tool results uncut; twice, also every JSON-RPC frame
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    pub verbose: u8,
    /// Show only answers, warnings and errors
    #[arg(
        short,
        long,
        global = true,
        conflicts_with = "verbose",
        help_heading = "Output"
    )]
    pub quiet: bool,
}

impl From<Flags> for Options {
    fn from(flags: Flags) -> Self {
        let usual = Self::default();
        let tuning = Tuning {
            temperature: flags.temperature,
            max_tokens: flags.max_tokens,
            reasoning: flags.reasoning,
            stall_timeout: (flags.stall_timeout)
                .map_or(usual.model.tuning.stall_timeout, |seconds| {
                    Duration::from_secs(seconds as u64)
                }),
            tool_calls: flags.tool_calls.unwrap_or(usual.model.tuning.tool_calls),
            context_tokens: flags.context_tokens,
        };
        let start = match (flags.messages, flags.resume) {
            (Some(file), _) => Start::Messages(file),
            (None, Some(Some(id))) => Start::Saved { id },
            (None, Some(None)) => Start::Picked,
            (None, None) if flags.continue_latest => Start::Latest,
            (None, None) => Start::New,
        };
        let detail = match flags.verbose {
            0 if flags.quiet => Detail::Quiet,
            0 => Detail::Usual,
            1 => Detail::WholeResults,
            _ => Detail::Frames,
        };
        let uses_config_file =
            !flags.no_servers && flags.connect.is_empty() && flags.stdio.is_empty();
        let flatten =
            |values: Vec<Patterns>| values.into_iter().flat_map(|value| value.0).collect();
        Self {
            model: ModelOptions {
                name: flags.model.last().cloned(),
                compared: flags.model,
                base_url: flags.base_url,
                api: flags.api,
                tuning,
            },
            servers: if uses_config_file {
                ServerSource::ConfigFile
            } else {
                ServerSource::Given {
                    commands: flags.stdio,
                    urls: flags.connect,
                }
            },
            server_files: flags.config,
            only_servers: flags.server,
            entry: EntryOptions {
                env: flags.env,
                headers: flags.header,
                protocol: flags.protocol.unwrap_or_default(),
                roots: flags.root,
            },
            watched: flags.watch,
            mode: usual.mode,
            answer_schema: None,
            policy: Policy {
                allow: flatten(flags.allow),
                deny: flatten(flags.deny),
                allows_all: flags.yes,
            },
            turn: TurnOptions {
                max_steps: flags.max_steps.unwrap_or(usual.turn.max_steps),
                max_tools: flags.max_tools.unwrap_or(usual.turn.max_tools),
                scripts: flags.scripts.unwrap_or(usual.turn.scripts),
                answer: flags.answer.unwrap_or(usual.turn.answer),
            },
            system_file: flags.system,
            start,
            saving: if flags.no_save {
                Saving::Off
            } else {
                Saving::On
            },
            output: OutputOptions {
                form: if flags.json { Form::Json } else { Form::Text },
                detail,
            },
        }
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Ask one question. The answer alone goes to stdout, and piped input is attached
    Ask {
        /// The question, or a server's prompt as "/NAME arg=value"; piped input alone if left out
        text: Vec<String>,
        /// Print only JSON that fits this JSON Schema
        #[arg(long, value_name = "FILE")]
        schema: Option<PathBuf>,
    },
    /// List the servers and their state
    Servers,
    /// List the tools, or print one with its parameters
    Tools { name: Option<String> },
    /// List the resources and their templates
    Resources,
    /// List the prompts
    Prompts,
    /// List the skills
    Skills,
    /// Call a tool, with no model
    Call(CallOptions),
    /// Print a resource
    Read { uri: String },
    /// Print the messages of a prompt, with no model
    Prompt {
        name: String,
        #[arg(value_name = "NAME=VALUE", value_parser = assignment)]
        values: Vec<(String, String)>,
    },
    /// Send any request to one server, and print its result
    Request {
        method: String,
        /// Its parameters
        #[arg(value_name = "JSON", value_parser = json_object)]
        params: Option<serde_json::Map<String, serde_json::Value>>,
    },
    /// Report what is wrong with each server, without calling a tool
    Check {
        /// Fail on a warning too
        #[arg(long)]
        strict: bool,
    },
    /// Run the tests in TOML files against the servers
    Test {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Write a JUnit report too
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
    },
    /// List, search or delete saved conversations
    History {
        /// List only the conversations that hold all these words
        #[arg(conflicts_with_all = ["delete", "delete_older_than"])]
        words: Vec<String>,
        /// Delete one conversation
        #[arg(long, value_name = "ID")]
        delete: Option<String>,
        /// Delete the conversations last used longer ago than this
        #[arg(long, value_name = "DAYS", conflicts_with = "delete")]
        delete_older_than: Option<u32>,
    },
    /// Show what was sent and received in a conversation
    Trace {
        /// The conversation; this folder's latest if left out
        id: Option<String>,
        /// A report, one offline page, or a recording for replay
        #[arg(long, default_value = "markdown")]
        format: TraceFormat,
        /// Show every request whole, however large
        #[arg(long)]
        full: bool,
        /// Show only this turn, with its requests whole
        #[arg(long, value_name = "N", value_parser = positive)]
        turn: Option<usize>,
    },
    /// Run a recording's tool calls against today's servers, and print what changed
    Replay {
        /// Recordings from `hobnob trace --format jsonl`
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Mask what matches this regular expression before comparing (repeatable)
        #[arg(long, value_name = "REGEX")]
        ignore: Vec<regex::Regex>,
        /// Fail also on a change that breaks nothing, such as new wording
        #[arg(long)]
        strict: bool,
        /// Write today's answers into the recordings
        #[arg(long)]
        update: bool,
        /// Write a JUnit report too
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
    },
    /// Run a bundled server
    Serve {
        #[command(subcommand)]
        server: Bundled,
        /// Serve Streamable HTTP at /mcp in place of stdio. Beyond loopback it needs HOBNOB_HTTP_TOKEN
        #[arg(long, global = true, value_name = "[HOST:]PORT")]
        http: Option<String>,
    },
    /// Write servers_config.json, prompts/system.md and .env.example here
    Init,
    /// Add a server to the config
    Add(Add),
    /// Remove a server from the config
    Remove {
        name: String,
        #[command(flatten)]
        scope: ScopeFlags,
    },
    /// Copy servers from another host's config, without its approvals
    Import {
        /// That host's file; the usual places are searched if left out
        file: Option<PathBuf>,
        #[command(flatten)]
        scope: ScopeFlags,
    },
    /// Trust this folder, and its present config and .env
    Trust,
    /// List the tools that are always approved
    Approvals {
        /// Forget the approval of a tool
        #[arg(long, value_name = "TOOL")]
        revoke: Option<String>,
    },
    /// Log in to a remote server with OAuth
    Login { name: String },
    /// Forget a remote server's tokens
    Logout { name: String },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

#[derive(Debug, Args)]
pub struct CallOptions {
    /// The tool; a numbered list is offered if left out
    pub tool: Option<String>,
    /// Arguments, typed by the tool's schema
    #[arg(value_name = "NAME=VALUE", value_parser = assignment)]
    pub values: Vec<(String, String)>,
    /// The arguments as one JSON object
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub args: Option<serde_json::Map<String, serde_json::Value>>,
    /// Send the arguments as they are, unchecked and unmended
    #[arg(long, requires = "tool")]
    pub raw: bool,
}

#[derive(Debug, Args)]
pub struct Add {
    pub name: String,
    #[command(flatten)]
    pub scope: ScopeFlags,
    /// The server's URL, or its command and arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "URL | COMMAND")]
    pub target: Vec<String>,
}

// Which list of servers a command changes.
#[derive(Clone, Copy, Debug, Args)]
#[group(multiple = false)]
pub struct ScopeFlags {
    /// Change your own list, which applies in every folder
    #[arg(long)]
    user: bool,
    /// Change this folder's list
    #[arg(long)]
    project: bool,
}

impl From<ScopeFlags> for Scope {
    fn from(flags: ScopeFlags) -> Self {
        match flags {
            ScopeFlags { user: true, .. } => Self::User,
            ScopeFlags { project: true, .. } => Self::Project,
            _ => Self::InUse,
        }
    }
}

/// The value of `trace --format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum TraceFormat {
    #[value(alias = "md")]
    Markdown,
    Html,
    Jsonl,
}

fn command_line(text: &str) -> anyhow::Result<CommandLine> {
    let words = words::split(text)?;
    anyhow::ensure!(!words.is_empty(), "expected a program and its arguments");
    Ok(CommandLine(words))
}

fn existing_path(text: &str) -> std::io::Result<PathBuf> {
    std::fs::metadata(text).map(|_| text.into())
}

fn positive(text: &str) -> Result<usize, &'static str> {
    text.parse::<u32>()
        .ok()
        .filter(|n| *n > 0)
        .map(|n| n as usize)
        .ok_or("expected a whole number from 1 up")
}

fn temperature(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value >= 0.0)
        .ok_or("expected a number from 0 up")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once([':', '='])
        .ok_or("expected 'NAME: VALUE'")?;
    Ok((name.trim().into(), value.trim().into()))
}

fn json_object(text: &str) -> serde_json::Result<serde_json::Map<String, serde_json::Value>> {
    serde_json::from_str(text)
}
