//! From the command line to an exit status. This is the only layer that sees the command line's types.
//!
//! Each command gets no more than it needs: some only the config, some the servers, and a chat the whole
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
use serde_json::Value;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Config, Mode, Options, Secrets, Variables};
use crate::conversation::{Conversation, Extent};
use crate::host::{Environment, Host, Servers};
use crate::platform::{files, watcher};
use crate::protocol::Problem;
use crate::tools::script;
use crate::ui::commands::{call, inspect};
use crate::ui::view::lists;
use crate::ui::{Console, List, LogWriter, PrintTo, Screen, Stream, TypedCall, chat};
use crate::workbench::{Severity, Verdict, replay};
use cli::{Cli, Command};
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
    let Some(command) = command else {
        return with_host(options, run_chat).await;
    };
    match command {
        Command::Ask { text, schema } => {
            options.mode = Mode::OneAnswer;
            options.answer_schema = schema.as_deref().map(read_schema).transpose()?;
            with_host(options, async |console, host| {
                ask(console, host, &text.join(" ")).await
            })
            .await
        }
        Command::Servers => list(options, List::Servers).await,
        Command::Tools { name: None } => list(options, List::Tools).await,
        Command::Skills => {
            list(
                options,
                List::Skills {
                    taken: &chat::command_names(),
                },
            )
            .await
        }
        Command::Resources => list(options, List::Resources).await,
        Command::Prompts => {
            list(
                options,
                List::Prompts {
                    taken: &chat::command_names(),
                },
            )
            .await
        }
        Command::Tools { name: Some(name) } => {
            with_started(options, async |console, servers| {
                inspect::tool(console, servers, &name).await
            })
            .await
        }
        Command::Call(cli::CallOptions {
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
            with_started(options, async |console, servers| {
                let mut conversation = unlogged(servers);
                call::tool(console, servers, typed, &mut conversation, PrintTo::Stdout).await
            })
            .await
        }
        Command::Read { uri } => {
            with_started(options, async |console, servers| {
                let mut conversation = unlogged(servers);
                call::resource(console, servers, &uri, &mut conversation, PrintTo::Stdout).await
            })
            .await
        }
        Command::Prompt { name, values } => {
            with_started(options, async |console, servers| {
                inspect::prompt(console, servers, &name, values).await
            })
            .await
        }
        Command::Request { method, params } => {
            with_started(options, async |console, servers| {
                inspect::request(console, servers, &method, params.unwrap_or_default()).await
            })
            .await
        }
        Command::Check { strict } => {
            let failing = if strict {
                Severity::Warning
            } else {
                Severity::Error
            };
            with_servers(options, async |console, servers| {
                workbench::check(console, servers, failing).await
            })
            .await
        }
        Command::Test { files, junit } => {
            with_host(options, async |console, host| {
                workbench::test(console, host, &files, junit.as_deref()).await
            })
            .await
        }
        Command::Replay {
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
            let how = replay::ReplayOptions {
                files,
                ignore,
                harmless_change,
                updates: update,
            };
            with_servers(options, async |console, servers| {
                workbench::replay(console, servers, &how, junit.as_deref()).await
            })
            .await
        }
        Command::Login { name } => {
            with_servers(options, async |console, servers| {
                setup::login(console, servers, &name)
                    .await
                    .map(Status::from)
            })
            .await
        }
        Command::Logout { name } => {
            with_servers(options, async |console, servers| {
                setup::logout(console, servers, &name)
                    .await
                    .map(Status::from)
            })
            .await
        }
        Command::Import { file, scope } => {
            with_servers(options, async |console, servers| {
                import::run(&servers.config(), console, file, scope.into())
                    .await
                    .map(Status::from)
            })
            .await
        }
        Command::History {
            words,
            delete,
            delete_older_than,
        } => on_files(options, |config, screen| {
            match (delete, delete_older_than) {
                (Some(id), _) => conversations::delete(config, screen, &id),
                (None, Some(days)) => conversations::delete_older(config, screen, days),
                (None, None) => conversations::list(config, screen, &words),
            }
        }),
        Command::Trace {
            id,
            format,
            full,
            turn,
        } => on_files(options, |config, screen| {
            let extent = turn.map_or(
                if full { Extent::Whole } else { Extent::Brief },
                Extent::Turn,
            );
            conversations::trace(config, screen, id.as_deref(), format, extent)
        }),
        Command::Init => on_files(options, setup::init),
        Command::Add(server) => {
            on_files(options, |config, screen| setup::add(config, screen, server))
        }
        Command::Remove { name, scope } => on_files(options, |config, screen| {
            setup::remove(config, screen, &name, scope.into())
        }),
        Command::Trust => on_files(options, setup::trust),
        Command::Approvals { revoke: None } => on_files(options, setup::list_approvals),
        Command::Approvals { revoke: Some(tool) } => on_files(options, |config, screen| {
            setup::revoke_approval(config, screen, &tool)
        }),
        Command::Serve { server, http } => {
            let config = Config::without_dotenv(options, Variables::from_process())?;
            start_logging(&config);
            crate::servers::run(server, http.as_deref(), &config, |url| {
                plain_screen().print(url)
            })
            .await
            .map(Status::from)
        }
        Command::Completions { shell } => generated(|script| {
            clap_complete::generate(shell, &mut Cli::command(), "hobnob", script);
            Ok(())
        }),
        Command::Man => generated(|page| clap_mangen::Man::new(Cli::command()).render(page)),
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

async fn run_chat(console: &mut Console, host: &mut Host) -> Result<Status> {
    Ok(match chat::run(console, host).await? {
        chat::ChatEnd::Sound => Status::Done,
        chat::ChatEnd::Incomplete => Status::Incomplete,
        chat::ChatEnd::SomeLineFailed => Status::Failed,
    })
}

async fn ask(console: &mut Console, host: &mut Host, question: &str) -> Result<Status> {
    let answer = chat::ask(console, host, question).await?;
    Ok(if answer.incomplete.is_some() {
        Status::Incomplete
    } else {
        availability(host.servers())
    })
}

async fn list(options: Options, list: List<'_>) -> Result<Status> {
    with_servers(options, async |console, servers| {
        console.drive(servers.start()).await?;
        match list {
            // Its rows say what is wrong with each.
            List::Servers => console.wait_for(servers.settle()).await?,
            _ => console.wait_for(servers.wait()).await?,
        }
        if let List::Skills { .. } = list {
            servers.report_unused_files();
            for remark in &servers.config().local_skills().remarks {
                servers.reporter().notice(remark.clone());
            }
            console.catch_up();
        }
        lists::show(&mut console.screen, servers, list);
        Ok(availability(servers))
    })
    .await
}

fn availability(servers: &Servers) -> Status {
    if servers.hub().has_unavailable() {
        Status::ServerUnavailable
    } else {
        Status::Done
    }
}

async fn with_host(
    options: Options,
    work: impl AsyncFnOnce(&mut Console, &mut Host) -> Result<Status>,
) -> Result<Status> {
    let (mut console, environment) = open_console(options)?;
    let mut host = Host::new(environment);
    let outcome = Box::pin(work(&mut console, &mut host)).await;
    Ok(close(console, &host.finish(), outcome).await)
}

async fn with_servers(
    options: Options,
    work: impl AsyncFnOnce(&mut Console, &mut Servers) -> Result<Status>,
) -> Result<Status> {
    let (mut console, environment) = open_console(options)?;
    let mut servers = Servers::new(environment);
    let outcome = Box::pin(work(&mut console, &mut servers)).await;
    Ok(close(console, &servers, outcome).await)
}

/// For a command that starts the servers, does one thing with them, and succeeds or fails.
async fn with_started(
    options: Options,
    work: impl AsyncFnOnce(&mut Console, &mut Servers) -> Result<()>,
) -> Result<Status> {
    with_servers(options, async |console, servers| {
        console.drive(servers.start()).await?;
        work(console, servers).await.map(Status::from)
    })
    .await
}

fn unlogged(servers: &Servers) -> Conversation {
    Conversation::unlogged(&servers.config(), servers.reporter())
}

fn open_console(options: Options) -> Result<(Console, Environment)> {
    let config = Config::load(options)?;
    start_logging(&config);
    let console = Console::new(&config)?;
    let environment = Environment::new(config, console.reporter.clone());
    Ok((console, environment))
}

async fn close(mut console: Console, servers: &Servers, outcome: Result<Status>) -> Status {
    console.catch_up();
    let status = outcome.unwrap_or_else(|error| {
        console.report(&error);
        Status::of(&error)
    });
    if status == Status::Interrupted {
        tokio::time::sleep(CANCELLATION_GRACE).await;
    }
    servers.close().await;
    status
}

/// These listen for no signal, so that Ctrl-C ends even a long trace at once.
fn on_files(
    options: Options,
    work: impl FnOnce(&Config, &mut Screen) -> Result<()>,
) -> Result<Status> {
    let config = Config::load(options)?;
    work(
        &config,
        &mut Screen::new(&config.variables, config.secrets.clone()),
    )
    .map(Status::from)
}

fn generated(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Result<Status> {
    let mut text = Vec::new();
    write(&mut text)?;
    plain_screen().write(Stream::Out, &text);
    Ok(Status::Done)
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
