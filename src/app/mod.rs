//! From the command line to an exit status.

mod conversations;
mod setup;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Settings;
use crate::config::cli::{Cli, Command, Options};
use crate::config::secrets::Secrets;
use crate::config::variables::Variables;
use crate::ui::console::Interrupted;
use crate::ui::screen::{LogWriter, Screen, Stream};
use crate::ui::session::{List, Misuse, Session};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done = 0,
    Failed = 1,
    Misused = 2,
    ServerUnavailable = 3,
    Interrupted = 130,
}

impl Status {
    fn of(error: &anyhow::Error) -> Self {
        match error {
            _ if error.is::<Interrupted>() => Self::Interrupted,
            _ if error.is::<Misuse>() => Self::Misused,
            _ => Self::Failed,
        }
    }
}

pub fn run() -> ExitCode {
    let cli = Cli::parse();
    // One thread is enough for work that only waits, and starts sooner than a pool.
    let status =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(
            |runtime| {
                let status = runtime.block_on(dispatch(cli));
                runtime.shutdown_background();
                status
            },
        );
    let status = status.unwrap_or_else(|error| {
        plain_screen().error(&error);
        Status::of(&error)
    });
    ExitCode::from(status as u8)
}

fn plain_screen() -> Screen {
    Screen::new(&Variables::from_process())
}

async fn dispatch(Cli { command, options }: Cli) -> Result<Status> {
    let Some(command) = command else {
        let chat = async |session: &mut Session| {
            Ok(if session.chat().await? { Status::Done } else { Status::Failed })
        };
        return in_session(options, false, chat).await;
    };
    match command {
        Command::Ask { text } => {
            let ask = async |session: &mut Session| {
                session.ask(&text.join(" ")).await.map(|()| availability(session))
            };
            in_session(options, true, ask).await
        }
        Command::Servers => list(options, List::Servers).await,
        Command::Tools => list(options, List::Tools).await,
        Command::Resources => list(options, List::Resources).await,
        Command::Prompts => list(options, List::Prompts).await,
        Command::Call(call) => {
            with_servers(options, async |session| session.call(call, true).await.map(done)).await
        }
        Command::Read { uri, server } => {
            with_servers(options, async |session| session.read(&uri, server.as_deref(), true).await.map(done))
                .await
        }
        Command::Replay { file, ignore } => {
            in_session(options, false, async |session| conversations::replay(session, &file, &ignore).await)
                .await
        }
        Command::Login { name } => {
            in_session(options, false, async |session| session.login(&name).await.map(done)).await
        }
        Command::Logout { name } => {
            in_session(options, false, async |session| session.logout(&name).await.map(done)).await
        }
        Command::Import { file } => {
            let import = async |session: &mut Session| {
                setup::import(&session.settings(), &mut session.console, file).await.map(done)
            };
            in_session(options, false, import).await
        }
        Command::History { words, delete, delete_older_than } => {
            on_files(options, |settings, screen| match (delete, delete_older_than) {
                (Some(id), _) => conversations::delete(settings, screen, &id),
                (None, Some(days)) => conversations::delete_older(settings, screen, days),
                (None, None) => conversations::list(settings, screen, &words),
            })
        }
        Command::Trace { id, format } => on_files(options, |settings, screen| {
            conversations::trace(settings, screen, id.as_deref(), format)
        }),
        Command::Init => setup::init(&mut plain_screen()).map(done),
        Command::Add(server) => on_files(options, |settings, screen| setup::add(settings, screen, server)),
        Command::Remove { name } => {
            on_files(options, |settings, screen| setup::remove(settings, screen, &name))
        }
        Command::Trust => on_files(options, setup::trust),
        Command::Approvals { revoke } => {
            on_files(options, |settings, screen| setup::approvals(settings, screen, revoke.as_deref()))
        }
        Command::Serve { server, http } => {
            let settings = Settings::without_dotenv(options)?;
            start_logging(&settings);
            crate::servers::run(server, http.as_deref(), &settings, |url| plain_screen().print(url))
                .await
                .map(done)
        }
        Command::Completions { shell } => generated(|script| {
            clap_complete::generate(shell, &mut Cli::command(), "hobnob", script);
            Ok(())
        }),
        Command::Man => generated(|page| clap_mangen::Man::new(Cli::command()).render(page)),
        Command::Watch => Ok(done(crate::platform::watcher::run().await?)),
    }
}

fn done((): ()) -> Status {
    Status::Done
}

async fn in_session(
    options: Options,
    is_ask: bool,
    work: impl AsyncFnOnce(&mut Session) -> Result<Status>,
) -> Result<Status> {
    let settings = Settings::load(options, Secrets::default())?;
    start_logging(&settings);
    let mut session = Session::new(settings, is_ask)?;
    let outcome = work(&mut session).await;
    session.console.catch_up();
    let status = outcome.unwrap_or_else(|error| {
        session.console.report(&error);
        Status::of(&error)
    });
    session.close(status == Status::Interrupted).await;
    Ok(status)
}

async fn with_servers(
    options: Options,
    work: impl AsyncFnOnce(&mut Session) -> Result<Status>,
) -> Result<Status> {
    in_session(options, false, async |session| {
        session.start_servers().await?;
        work(session).await
    })
    .await
}

/// These listen for no signal, so that Ctrl-C ends even a long trace at once.
fn on_files(options: Options, work: impl FnOnce(&Settings, &mut Screen) -> Result<()>) -> Result<Status> {
    work(&Settings::load(options, Secrets::default())?, &mut plain_screen()).map(done)
}

fn generated(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Result<Status> {
    let mut text = Vec::new();
    write(&mut text)?;
    plain_screen().write(Stream::Out, &text);
    Ok(Status::Done)
}

async fn list(options: Options, list: List) -> Result<Status> {
    with_servers(options, async |session| session.list(list).await.map(|()| availability(session))).await
}

fn availability(session: &Session) -> Status {
    if session.agent.hub.has_unavailable() { Status::ServerUnavailable } else { Status::Done }
}

fn start_logging(settings: &Settings) {
    let filter = settings
        .variables
        .get("RUST_LOG")
        .ok()
        .flatten()
        .and_then(|filter| filter.value.parse::<Targets>().ok());
    if let Some(filter) = filter {
        let secrets = settings.secrets.clone();
        let output = tracing_subscriber::fmt::layer().with_writer(move || LogWriter(secrets.clone()));
        tracing_subscriber::registry().with(output).with(filter).init();
    }
}
