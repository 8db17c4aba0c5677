//! From the command line, which [`cli`] defines, to an exit [`status`].
//!
//! A command that works on files gets only the config, and is in [`conversations`] or [`setup`]. One that needs
//! servers or asks a question gets a console, and a chat on a new host. [`import`] and [`workbench`] hold the
//! longer of those.

mod cli;
mod conversations;
mod import;
mod setup;
mod status;
mod workbench;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser};
use serde_json::{Map, Value};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Config, Mode, Options, Retention, Secrets, Strictness, Variables};
use crate::documents;
use crate::host::{Chat, Host, List, ServerRequest};
use crate::platform::files;
use crate::protocol::{Problem, Shortfall};
use crate::tools::script;
use crate::ui::adding::Addition;
use crate::ui::commands::{self, call, inspect};
use crate::ui::view::lists;
use crate::ui::{ChatEnd, Console, LogWriter, PrintTo, Screen, Stream, chat};
use cli::{Cli, Command, FileCommand, ServerCommand};
use status::Status;

/// The moment that cancellations get to reach the servers before we leave.
const CANCELLATION_GRACE: Duration = Duration::from_millis(50);

/// Runs the program.
pub fn run() -> ExitCode {
    let status = block_on().unwrap_or_else(|error| {
        plain_screen().error(Problem::of(&error));
        Status::of(&error)
    });
    status.into()
}

/// One thread is enough for work that only waits, and starts sooner than a pool.
fn block_on() -> Result<Status> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    // Our own child processes skip the work of parsing.
    let first_word = std::env::args_os().nth(1).unwrap_or_default();
    #[cfg(unix)]
    if first_word == crate::platform::watcher::COMMAND {
        runtime.block_on(crate::platform::watcher::run())?;
        return Ok(Status::Done);
    }
    if first_word == documents::worker::COMMAND {
        documents::worker::serve(std::env::args().nth(2).unwrap_or_default().parse()?);
    }
    let status = if first_word == script::COMMAND {
        runtime.block_on(script::serve())?;
        Ok(Status::Done)
    } else {
        let mut cli = Cli::parse();
        runtime.block_on(dispatch(cli.command.take(), cli.into()))
    };
    runtime.shutdown_background();
    status
}

async fn dispatch(command: Option<Command>, mut options: Options) -> Result<Status> {
    match command {
        Some(Command::OnFiles(command)) => {
            // These listen for no signal, so that Ctrl-C ends even a long trace at once.
            let config = Config::load(options)?;
            let mut screen = Screen::new(&config.variables, config.secrets.clone());
            Box::pin(run_on_files(command, &config, &mut screen)).await?;
        }
        Some(Command::Serve { server, http }) => {
            let config = Config::without_dotenv(options, Variables::from_process())?;
            start_logging(&config);
            let announce = |url: &str| plain_screen().print(url);
            let serving = crate::servers::run(server, http.as_deref(), &config, announce);
            Box::pin(serving).await?;
        }
        // Its status is the server's, and so none of ours.
        Some(Command::Tap(tap)) => {
            std::process::exit(Box::pin(crate::workbench::tap::run(tap, options)).await?)
        }
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hobnob", &mut script);
            plain_screen().write(Stream::Out, &script);
        }
        Some(Command::Man) => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            plain_screen().write(Stream::Out, &page);
        }
        Some(Command::Ask { text, schema }) => {
            options.mode = Mode::OneAnswer;
            options.session.answer_schema = schema.as_deref().map(read_schema).transpose()?;
            return with_chat(options, async |console, chat| {
                ask(console, chat, &text.join(" ")).await
            })
            .await;
        }
        Some(Command::OnServers(command)) => {
            if command.is_strict() {
                options.strictness = Strictness::Strict;
            }
            options.session.retention = match &command {
                ServerCommand::Call(call) if call.record.is_some() => Retention::Unsaved,
                _ => Retention::Unlogged,
            };
            return with_chat(options, async |console, chat| {
                run_on_servers(command, console, chat).await
            })
            .await;
        }
        None => return with_chat(options, run_chat).await,
    }
    Ok(Status::Done)
}

async fn run_on_files(command: FileCommand, config: &Config, screen: &mut Screen) -> Result<()> {
    match command {
        FileCommand::History(options) => conversations::history(config, screen, options),
        FileCommand::Trace(options) => conversations::trace(config, screen, options),
        FileCommand::Init => setup::init(config, screen),
        FileCommand::Add(server) => {
            server.refuse_stray_option(std::env::args_os())?;
            let addition = Addition::of(&server, config, config.options.entry.clone()).await?;
            addition.write(server.scope.into(), config, screen)
        }
        FileCommand::Remove { name, scope } => setup::remove(config, screen, &name, scope.into()),
        FileCommand::Trust => setup::trust(config, screen),
        FileCommand::Approvals { revoke: None } => setup::list_approvals(config, screen),
        FileCommand::Approvals { revoke: Some(tool) } => {
            setup::revoke_approval(config, screen, &tool)
        }
    }
}

async fn run_on_servers(
    command: ServerCommand,
    console: &mut Console,
    chat: &mut Chat,
) -> Result<Status> {
    let host = chat.host.clone();
    match command {
        ServerCommand::Servers => return list(console, chat, List::Servers).await,
        ServerCommand::Tools { name: None } => return list(console, chat, List::Tools).await,
        ServerCommand::Resources => return list(console, chat, List::Resources).await,
        ServerCommand::Prompts => return list(console, chat, List::Prompts).await,
        ServerCommand::Skills => return list(console, chat, List::Skills).await,
        ServerCommand::Agents => return list(console, chat, List::Agents).await,
        ServerCommand::Check(options) => return workbench::check(console, chat, &options).await,
        ServerCommand::Test { files, junit } => {
            return workbench::test(console, chat, &files, junit.as_deref()).await;
        }
        ServerCommand::Replay(options) => return workbench::replay(console, &host, &options).await,
        ServerCommand::Tools { name: Some(name) } => {
            console.drive(chat.start_servers()).await?;
            inspect::tool(console, chat, &name).await?;
        }
        ServerCommand::Call(options) => workbench::call(console, chat, options).await?,
        ServerCommand::Read { uri } => {
            send(console, chat, ServerRequest::Read(uri), Map::new()).await?
        }
        ServerCommand::Prompt { name, values } => {
            let values = values.into_iter().map(|(name, text)| (name, text.into()));
            send(console, chat, ServerRequest::Prompt(name), values.collect()).await?;
        }
        ServerCommand::Request { method, params } => {
            let params = params.unwrap_or_default();
            send(console, chat, ServerRequest::Raw(method), params).await?;
        }
        ServerCommand::Login { name } => setup::login(console, &host, &name).await?,
        ServerCommand::Logout { name } => setup::logout(console, &host, &name).await?,
        ServerCommand::Import { file, scope } => {
            import::run(&chat.config(), console, file, scope.into()).await?
        }
    }
    Ok(Status::Done)
}

fn read_schema(path: &Path) -> Result<Value> {
    let text = files::read_text(path, files::MIB)?.intact()?;
    let schema = serde_json::from_str(&text).map_err(|error| {
        let line = text.lines().nth(error.line().saturating_sub(1));
        match line.and_then(files::fault_of_pasting) {
            Some(fault) => anyhow!("{}:{}: {fault}", path.display(), error.line()),
            None => anyhow!("{} is not JSON: {error}", path.display()),
        }
    })?;
    jsonschema::validator_for(&schema)
        .map_err(|error| anyhow!("{} is not a usable JSON Schema: {error}", path.display()))?;
    Ok(schema)
}

async fn run_chat(console: &mut Console, chat: &mut Chat) -> Result<Status> {
    Ok(match chat::run(console, chat).await? {
        ChatEnd::Sound => Status::Done,
        ChatEnd::Incomplete => Status::Incomplete,
        ChatEnd::SomeLineFailed => Status::Failed,
    })
}

async fn ask(console: &mut Console, chat: &mut Chat, question: &str) -> Result<Status> {
    Ok(match chat::ask(console, chat, question).await?.incomplete {
        Some(_) => Status::Incomplete,
        None => availability(&chat.host),
    })
}

async fn send(
    console: &mut Console,
    chat: &Chat,
    request: ServerRequest,
    arguments: Map<String, Value>,
) -> Result<()> {
    console.drive(chat.start_servers()).await?;
    call::send(console, chat, request, arguments, PrintTo::Stdout).await
}

async fn list(console: &mut Console, chat: &Chat, list: List<'_>) -> Result<Status> {
    let host = &chat.host;
    console.drive(chat.start_servers()).await?;
    match list {
        // The rows of this list say what is wrong with each server, so nothing else need say it.
        List::Servers => console.wait_for(host.settle()).await?,
        _ => console.wait_for(host.wait()).await?,
    }
    if let List::Agents = list {
        host.report_unused_files();
        console.catch_up();
    }
    if let List::Skills = list {
        host.report_unused_files();
        for remark in &host.config().local_skills().remarks {
            host.reporter.notice(remark.clone());
        }
        console.catch_up();
    }
    lists::show(&mut console.screen, chat, list);
    Ok(availability(host))
}

fn availability(host: &Host) -> Status {
    match host.hub.has_unavailable() {
        true => Status::ServerUnavailable,
        false => Status::Done,
    }
}

/// Does the work of a command, reports its error, and closes the host.
async fn with_chat(
    options: Options,
    work: impl AsyncFnOnce(&mut Console, &mut Chat) -> Result<Status>,
) -> Result<Status> {
    let session = options.session.clone();
    let config = Config::load(options)?;
    start_logging(&config);
    let mut console = Console::new(&config)?;
    let host = Host::new(config, console.reporter.clone(), &commands::names());
    let mut chat = host.open(session);
    let outcome = Box::pin(work(&mut console, &mut chat)).await;
    let conversation = chat.saved_id();
    drop(chat);
    console.catch_up();
    let status = outcome.unwrap_or_else(|error| {
        console.report_last(&error, conversation);
        Status::of(&error)
    });
    if status == Status::Interrupted || console.shortfall == Some(Shortfall::MaxTime) {
        tokio::time::sleep(CANCELLATION_GRACE).await;
    }
    Box::pin(host.close()).await;
    Ok(status)
}

/// A screen for when no config has been read.
fn plain_screen() -> Screen {
    Screen::new(&Variables::from_process(), Secrets::default())
}

/// A folder's `RUST_LOG` is meant for that project's own program.
fn start_logging(config: &Config) {
    if let Ok(Some(filter)) = config.without_folder().variables.get("RUST_LOG")
        && let Ok(filter) = filter.value.parse::<Targets>()
    {
        let secrets = config.secrets.clone();
        let output =
            tracing_subscriber::fmt::layer().with_writer(move || LogWriter(secrets.clone()));
        tracing_subscriber::registry()
            .with(output)
            .with(filter)
            .init();
    }
}
