//! From the command line to an exit status. This is the only layer that sees the command line's types.
//!
//! A command that works on files gets only the config. Any other gets a console, and a chat on a new
//! host. [`conversations`] and [`setup`] hold the commands that work on files.

mod cli;
mod conversations;
mod import;
mod setup;
mod status;
mod workbench;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::CommandFactory;
use serde_json::{Map, Value};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Config, Mode, Options, Retention, Secrets, Variables};
use crate::host::{Chat, Host, List, ServerRequest};
use crate::platform::{files, watcher};
use crate::protocol::Problem;
use crate::tools::script;
use crate::ui::commands::{self, call, inspect};
use crate::ui::view::lists;
use crate::ui::{ChatEnd, Console, LogWriter, PrintTo, Screen, Stream, TypedCall, chat};
use crate::workbench::{ReplayOptions, Severity, Verdict};
use cli::{CallOptions, Cli, Command, FileCommand, ServerCommand};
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
    let status = if first_word == watcher::COMMAND {
        Ok(runtime.block_on(watcher::run())?.into())
    } else if first_word == script::COMMAND {
        Ok(runtime.block_on(script::serve())?.into())
    } else {
        let cli = <Cli as clap::Parser>::parse();
        runtime.block_on(dispatch(cli.command, cli.flags.into()))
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
            run_on_files(command, &config, &mut screen)?;
        }
        Some(Command::Serve { server, http }) => {
            let config = Config::without_dotenv(options, Variables::from_process())?;
            start_logging(&config);
            let announce = |url: &str| plain_screen().print(url);
            Box::pin(crate::servers::run(
                server,
                http.as_deref(),
                &config,
                announce,
            ))
            .await?;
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
            options.session.retention = Retention::Unlogged;
            return with_chat(options, async |console, chat| {
                run_on_servers(command, console, chat).await
            })
            .await;
        }
        None => return with_chat(options, run_chat).await,
    }
    Ok(Status::Done)
}

fn run_on_files(command: FileCommand, config: &Config, screen: &mut Screen) -> Result<()> {
    match command {
        FileCommand::History {
            delete: Some(id), ..
        } => conversations::delete(config, screen, &id),
        FileCommand::History {
            delete_older_than: Some(days),
            ..
        } => conversations::delete_older(config, screen, days),
        FileCommand::History { words, .. } => conversations::list(config, screen, &words),
        FileCommand::Trace(options) => conversations::trace(config, screen, options),
        FileCommand::Init => setup::init(config, screen),
        FileCommand::Add(server) => setup::add(config, screen, server),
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
    let as_arguments = |values: Vec<(String, String)>| {
        values
            .into_iter()
            .map(|(name, text)| (name, text.into()))
            .collect()
    };
    match command {
        ServerCommand::Servers => list(console, chat, List::Servers).await,
        ServerCommand::Tools { name: None } => list(console, chat, List::Tools).await,
        ServerCommand::Resources => list(console, chat, List::Resources).await,
        ServerCommand::Prompts => list(console, chat, List::Prompts).await,
        ServerCommand::Skills => list(console, chat, List::Skills).await,
        ServerCommand::Tools { name: Some(name) } => {
            console.drive(chat.host.start()).await?;
            inspect::tool(console, chat, &name).await.map(Status::from)
        }
        ServerCommand::Call(CallOptions {
            tool,
            values,
            args,
            raw,
        }) => {
            let typed = TypedCall {
                tool,
                values,
                json: args.unwrap_or_default(),
                is_raw: raw,
            };
            console.drive(chat.host.start()).await?;
            call::tool(console, chat, typed, PrintTo::Stdout)
                .await
                .map(Status::from)
        }
        ServerCommand::Read { uri } => {
            send(console, chat, ServerRequest::Read(uri), Map::new()).await
        }
        ServerCommand::Prompt { name, values } => {
            send(
                console,
                chat,
                ServerRequest::Prompt(name),
                as_arguments(values),
            )
            .await
        }
        ServerCommand::Request { method, params } => {
            send(
                console,
                chat,
                ServerRequest::Raw(method),
                params.unwrap_or_default(),
            )
            .await
        }
        ServerCommand::Check { strict } => {
            let failing = if strict {
                Severity::Warning
            } else {
                Severity::Error
            };
            workbench::check(console, chat, failing).await
        }
        ServerCommand::Test { files, junit } => {
            workbench::test(console, chat, &files, junit.as_deref()).await
        }
        ServerCommand::Replay {
            files,
            ignore,
            strict,
            update,
            junit,
        } => {
            let harmless_change = if strict {
                Verdict::Failed
            } else {
                Verdict::Note
            };
            let options = ReplayOptions {
                files,
                ignore,
                harmless_change,
                updates: update,
            };
            workbench::replay(console, &chat.host, &options, junit.as_deref()).await
        }
        ServerCommand::Login { name } => setup::login(console, &chat.host, &name)
            .await
            .map(Status::from),
        ServerCommand::Logout { name } => setup::logout(console, &chat.host, &name)
            .await
            .map(Status::from),
        ServerCommand::Import { file, scope } => {
            import::run(&chat.config(), console, file, scope.into())
                .await
                .map(Status::from)
        }
    }
}

fn read_schema(path: &Path) -> Result<Value> {
    let text = files::read_text(path, files::MIB)?.intact()?;
    let schema =
        serde_json::from_str(&text).with_context(|| format!("{} is not JSON", path.display()))?;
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
) -> Result<Status> {
    console.drive(chat.host.start()).await?;
    call::send(console, chat, request, arguments, PrintTo::Stdout).await?;
    Ok(Status::Done)
}

async fn list(console: &mut Console, chat: &Chat, list: List<'_>) -> Result<Status> {
    let host = &chat.host;
    console.drive(host.start()).await?;
    match list {
        // Its rows say what is wrong with each.
        List::Servers => console.wait_for(host.settle()).await?,
        _ => console.wait_for(host.wait()).await?,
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
    let outcome = Box::pin(work(&mut console, &mut host.open(session))).await;
    console.catch_up();
    let status = outcome.unwrap_or_else(|error| {
        console.report(&error);
        Status::of(&error)
    });
    if status == Status::Interrupted {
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
    let Ok(Some(filter)) = config.without_folder().variables.get("RUST_LOG") else {
        return;
    };
    if let Ok(filter) = filter.value.parse::<Targets>() {
        let secrets = config.secrets.clone();
        let output =
            tracing_subscriber::fmt::layer().with_writer(move || LogWriter(secrets.clone()));
        tracing_subscriber::registry()
            .with(output)
            .with(filter)
            .init();
    }
}
