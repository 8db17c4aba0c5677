//! The command line. Help, completions, the man page and docs/reference.md are all made from it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};

use crate::config::{
    Allowance, AnswerMode, Api, CommandLine, Detail, EntryOptions, Form, ModelOptions, Offering,
    Options, OutputOptions, Patterns, Policy, Protocol, Ruling, Saving, ServerSource,
    SessionOptions, Start, ToolCalls, Tuning, TurnOptions,
};
use crate::net;
use crate::servers::options::Bundled;
use crate::text::words;
use crate::ui::adding::{Add, EntryFlags, ScopeFlags, assignment, existing_path};
use crate::workbench::hosts::OtherHost;
use crate::workbench::tap::TapOptions;
use crate::workbench::{CheckOptions, ReplayOptions};

/// A terminal chatbot and MCP host that shows everything it sends.
///
/// With no command, it chats at a `You:` prompt. With piped input, each line is one input.
#[derive(Debug, Parser)]
#[command(name = "hobnob", version, max_term_width = 100, after_long_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    // The options that every command takes. One that was not given is `None`, and `Options` has its default.
    #[command(flatten, next_help_heading = "Model")]
    model: ModelFlags,
    #[command(flatten, next_help_heading = "Servers and tools")]
    servers: ServerFlags,
    #[command(flatten, next_help_heading = "Long jobs")]
    jobs: JobFlags,
    #[command(flatten, next_help_heading = "Conversation")]
    conversation: ConversationFlags,
    #[command(flatten, next_help_heading = "Output")]
    output: OutputFlags,
}

const EXIT_STATUS: &str = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but a configured server was \
    unavailable, 4 incomplete, as when a call was refused or a budget was spent, 130 interrupted.";

#[derive(Debug, Args)]
struct ModelFlags {
    /// The model, such as anthropic:claude-sonnet-5-6 or local:FILE.gguf [env: HOBNOB_MODEL]
    #[arg(short, long, global = true, value_name = "[PROVIDER:]NAME")]
    model: Vec<String>,
    /// An OpenAI-compatible endpoint, up to and including /v1 [env: OPENAI_BASE_URL]
    #[arg(long, global = true, value_name = "URL", value_parser = net::parse_url)]
    base_url: Option<url::Url>,
    /// The wire format, where it is not the provider's usual one [env: HOBNOB_API]
    #[arg(long, global = true)]
    api: Option<Api>,
    /// How tools are offered: in the API's own fields, as text in the prompt, or as the endpoint needs [default: auto]
    #[arg(long, global = true, value_name = "HOW")]
    tool_calls: Option<ToolCalls>,
    /// Sampling temperature; sent only when set
    #[arg(long, global = true, value_name = "NUMBER", value_parser = temperature)]
    temperature: Option<f64>,
    /// The most tokens in one reply
    #[arg(long, global = true, value_name = "N", value_parser = positive)]
    max_tokens: Option<usize>,
    /// Reasoning effort, such as none, low, medium or high; sent only when set
    #[arg(long, global = true, value_name = "EFFORT")]
    reasoning: Option<String>,
    /// The model's window, where it cannot be learned; for local: models, 16384 unless set
    #[arg(long, global = true, value_name = "N", value_parser = positive)]
    context_tokens: Option<usize>,
    /// Give up on a reply after this much silence [default: 300]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    stall_timeout: Option<Duration>,
}

#[derive(Debug, Args)]
struct ServerFlags {
    /// The list of servers, in place of yours and this folder's (repeatable) [env: SERVER_CONFIG_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Start only this server (repeatable)
    #[arg(long, global = true, value_name = "NAME")]
    server: Vec<String>,
    /// Use a running server in place of the config's (repeatable)
    #[arg(long, global = true, value_name = "URL", value_parser = net::parse_url)]
    connect: Vec<url::Url>,
    /// Start this command line as a server, in place of the config's (repeatable)
    #[arg(long, global = true, value_name = "COMMAND", value_parser = command_line)]
    stdio: Vec<CommandLine>,
    #[command(flatten)]
    entry: EntryFlags,
    /// Whether to probe for MCP 2026-07-28, or to start with initialize [default: auto]
    #[arg(long, global = true)]
    protocol: Option<Protocol>,
    /// Restart the stdio servers when a file here has changed (repeatable)
    #[arg(long, global = true, value_name = "PATH", value_parser = existing_path)]
    watch: Vec<PathBuf>,
    /// Use no servers
    #[arg(long, global = true, conflicts_with_all = ["connect", "stdio"])]
    no_servers: bool,
    /// Approve the tools that match GLOB or SERVER:GLOB, or the calls that match 'TOOL(ARGUMENT=GLOB)' (repeatable, or with commas)
    #[arg(long, global = true, value_name = "PATTERN")]
    allow: Vec<Patterns>,
    /// Refuse what matches such a pattern, or a whole SERVER, whatever else allows them (repeatable, or with commas)
    #[arg(long, global = true, value_name = "PATTERN")]
    deny: Vec<Patterns>,
    /// Approve every tool call
    #[arg(long, global = true)]
    yes: bool,
    /// Past this many tools, the model searches for them [default: 64]
    #[arg(long, global = true, value_name = "N")]
    max_tools: Option<usize>,
    /// Whether the model may run scripts that call tools. With auto, only once that saves tokens [default: auto]
    #[arg(long, global = true, value_name = "WHEN")]
    scripts: Option<Offering>,
}

#[derive(Debug, Args)]
struct JobFlags {
    /// The most model requests in one turn, after which a terminal asks whether to go on [default: 50]
    #[arg(long, global = true, value_name = "N", value_parser = positive)]
    max_steps: Option<usize>,
    /// Stop, with status 4, once this run has cost so much
    #[arg(long, global = true, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Stop, with status 4, once a turn has taken so long
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    max_time: Option<Duration>,
    /// Whether the model may hand tasks to helpers. With auto, once you have agents or results no longer fit [default: auto]
    #[arg(long, global = true, value_name = "WHEN")]
    delegate: Option<Offering>,
}

#[derive(Debug, Args)]
struct ConversationFlags {
    /// The system prompt, in place of prompts/system.md
    #[arg(long, global = true, value_name = "FILE")]
    system: Option<PathBuf>,
    /// Run as an agent from `hobnob agents`, with its prompt, tools and model
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "system")]
    agent: Option<String>,
    /// Start from a history as /messages prints it
    #[arg(long, global = true, value_name = "FILE", conflicts_with_all = ["continue_latest", "resume"])]
    messages: Option<PathBuf>,
    /// Go on with this folder's latest conversation
    #[arg(
        short = 'c',
        long = "continue",
        global = true,
        conflicts_with = "resume"
    )]
    continue_latest: bool,
    /// Go on with a conversation from `hobnob history`, or pick one from a list
    #[arg(long, global = true, value_name = "ID")]
    resume: Option<Option<String>>,
    /// Store nothing, not even input history
    #[arg(long, global = true)]
    no_save: bool,
}

#[derive(Debug, Args)]
struct OutputFlags {
    /// Show tool results and the answer, take the first results as the answer, or show only the answer [default: both]
    #[arg(long, global = true)]
    answer: Option<AnswerMode>,
    /// Print JSON: events from ask, an array from a list, the whole result from call and read
    #[arg(long, global = true)]
    json: bool,
    /// Show tool results uncut; twice, also every JSON-RPC frame
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
    /// Show only answers, warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
}

impl From<Cli> for Options {
    fn from(cli: Cli) -> Self {
        let (model, servers, jobs) = (cli.model, cli.servers, cli.jobs);
        let (conversation, output) = (cli.conversation, cli.output);
        let usual = Self::default();
        let usual_tuning = usual.model.tuning;
        let tuning = Tuning {
            temperature: model.temperature,
            max_tokens: model.max_tokens,
            reasoning: model.reasoning,
            stall_timeout: model.stall_timeout.unwrap_or(usual_tuning.stall_timeout),
            tool_calls: model.tool_calls.unwrap_or(usual_tuning.tool_calls),
            context_tokens: model.context_tokens,
        };
        let start = match (conversation.messages, conversation.resume) {
            (Some(file), _) => Start::Messages(file),
            (None, Some(Some(id))) => Start::Saved { id },
            (None, Some(None)) => Start::Picked,
            (None, None) if conversation.continue_latest => Start::Latest,
            (None, None) => Start::New,
        };
        let detail = match output.verbose {
            0 if output.quiet => Detail::Quiet,
            0 => Detail::Usual,
            1 => Detail::WholeResults,
            _ => Detail::Frames,
        };
        let uses_config_file =
            !servers.no_servers && servers.connect.is_empty() && servers.stdio.is_empty();
        let mut policy = Policy::default();
        policy.allows_all = servers.yes;
        let flatten = |values: Vec<Patterns>| values.into_iter().flat_map(|value| value.0);
        policy.add(Ruling::Allow, flatten(servers.allow));
        policy.add(Ruling::Deny, flatten(servers.deny));
        Self {
            model: ModelOptions {
                name: model.model.last().cloned(),
                compared: model.model,
                base_url: model.base_url,
                api: model.api,
                tuning,
            },
            servers: if uses_config_file {
                ServerSource::ConfigFile
            } else {
                ServerSource::Given {
                    commands: servers.stdio,
                    urls: servers.connect,
                }
            },
            server_files: servers.config,
            only_servers: servers.server,
            entry: EntryOptions {
                protocol: servers.protocol.unwrap_or_default(),
                ..servers.entry.into()
            },
            watched: servers.watch,
            mode: usual.mode,
            strictness: Default::default(),
            session: SessionOptions {
                start,
                policy,
                turn: TurnOptions {
                    max_steps: jobs.max_steps.unwrap_or(usual.session.turn.max_steps),
                    max_tools: servers.max_tools.unwrap_or(usual.session.turn.max_tools),
                    scripts: servers.scripts.unwrap_or(usual.session.turn.scripts),
                    delegate: jobs.delegate.unwrap_or(usual.session.turn.delegate),
                    answer: output.answer.unwrap_or(usual.session.turn.answer),
                },
                agent: conversation.agent,
                allowance: Allowance {
                    dollars: jobs.max_cost,
                    time: jobs.max_time,
                },
                ..usual.session
            },
            system_file: conversation.system,
            saving: if conversation.no_save {
                Saving::Off
            } else {
                Saving::On
            },
            output: OutputOptions {
                form: if output.json { Form::Json } else { Form::Text },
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
    #[command(flatten)]
    OnServers(ServerCommand),
    #[command(flatten)]
    OnFiles(FileCommand),
    /// Run a bundled server
    Serve {
        #[command(subcommand)]
        server: Bundled,
        /// Serve Streamable HTTP at /mcp in place of stdio. Beyond loopback it needs HOBNOB_HTTP_TOKEN
        #[arg(long, global = true, value_name = "[HOST:]PORT")]
        http: Option<String>,
    },
    /// Stand between another host and a stdio server, and record what passes
    Tap(TapOptions),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

// The commands that have a host, and no conversation.
#[derive(Debug, Subcommand)]
pub enum ServerCommand {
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
    /// List the agents, and what is ignored in their files
    Agents,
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
    Check(CheckOptions),
    /// Run the tests in TOML files against the servers
    Test {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Write a JUnit report too
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
    },
    /// Run a recording's tool calls against today's servers, and print what changed
    Replay(ReplayOptions),
    /// Log in to a remote server with OAuth
    Login { name: String },
    /// Forget a remote server's tokens
    Logout { name: String },
    /// Copy servers from another host's config, without its approvals
    Import {
        /// That host's file; the usual places are searched if left out
        file: Option<PathBuf>,
        #[command(flatten)]
        scope: ScopeFlags,
    },
}

impl ServerCommand {
    pub fn is_strict(&self) -> bool {
        matches!(
            self,
            Self::Call(_) | Self::Check(_) | Self::Test { .. } | Self::Replay(_)
        )
    }
}

// The commands that start no server and ask nothing.
#[derive(Debug, Subcommand)]
pub enum FileCommand {
    /// Write servers_config.json, prompts/system.md and .env.example here
    Init,
    /// Add a server to the config, or turn on a bundled one such as files or shell
    Add(Add),
    /// Remove a server from the config
    Remove {
        name: String,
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
    /// List, search or delete saved conversations
    History(HistoryOptions),
    /// Show what was sent and received in a conversation
    Trace(TraceOptions),
}

#[derive(Debug, Args)]
pub struct HistoryOptions {
    /// List only the conversations that hold all these words
    #[arg(conflicts_with_all = ["delete", "delete_older_than"])]
    pub words: Vec<String>,
    /// Delete one conversation
    #[arg(long, value_name = "ID")]
    pub delete: Option<String>,
    /// Delete the conversations last used longer ago than this
    #[arg(long, value_name = "DAYS", conflicts_with = "delete")]
    pub delete_older_than: Option<u32>,
}

#[derive(Debug, Args)]
pub struct TraceOptions {
    /// The conversation; this folder's latest if left out
    pub id: Option<String>,
    /// A report, one offline page, or a recording for replay
    #[arg(long, default_value = "markdown")]
    pub format: TraceFormat,
    /// Show every request whole, however large
    #[arg(long)]
    pub full: bool,
    /// Show only this turn, with its requests whole
    #[arg(long, value_name = "N", value_parser = positive)]
    pub turn: Option<usize>,
    /// Show each step as it happens, until Ctrl-C
    #[arg(long, conflicts_with_all = ["format", "turn"])]
    pub follow: bool,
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
    /// Add the call and its answer to this recording, for `replay`
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Print what the model of claude-code, codex or gemini would get
    #[arg(long, value_name = "NAME", value_parser = |name: &str| OtherHost::named(name).map(Box::new), conflicts_with = "json")]
    pub host: Option<Box<OtherHost>>,
}

/// The value of `trace --format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum TraceFormat {
    #[value(alias = "md")]
    Markdown,
    Html,
    Jsonl,
}

fn command_line(text: &str) -> Result<CommandLine> {
    let words = words::split(text)?;
    ensure!(!words.is_empty(), "expected a program and its arguments");
    Ok(CommandLine(words))
}

fn positive(text: &str) -> Result<usize> {
    match text.parse::<u32>() {
        Ok(number @ 1..) => Ok(number as usize),
        _ => bail!("expected a whole number from 1 up"),
    }
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::from_secs(positive(text)? as u64))
}

fn dollars(text: &str) -> Result<f64> {
    match text.trim_start_matches('$').parse::<f64>() {
        Ok(value) if value.is_finite() && value > 0.0 => Ok(value),
        _ => bail!("expected a number above 0, such as 0.50"),
    }
}

fn temperature(text: &str) -> Result<f64> {
    match text.parse::<f64>() {
        Ok(value) if value.is_finite() && value >= 0.0 => Ok(value),
        _ => bail!("expected a number from 0 up"),
    }
}

fn json_object(text: &str) -> serde_json::Result<serde_json::Map<String, serde_json::Value>> {
    serde_json::from_str(text)
}
