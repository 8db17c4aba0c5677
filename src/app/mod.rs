//! From the command line to an exit status.

mod conversations;
mod setup;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Settings;
use crate::config::cli::{Cli, Command};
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
    match command {
        Some(Command::Watch) => crate::platform::watcher::run().await?,
        Some(Command::Serve { server, http }) => {
            let settings = Settings::without_dotenv(options)?;
            start_logging(&settings);
            crate::servers::run(server, http.as_deref(), &settings, |url| plain_screen().print(url)).await?;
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
        command => {
            let settings = Settings::load(options, Secrets::default())?;
            start_logging(&settings);
            let mut session = Session::new(settings, matches!(command, Some(Command::Ask { .. })))?;
            let outcome = run_in(&mut session, command).await;
            session.console.catch_up();
            let status = outcome.unwrap_or_else(|error| {
                session.console.report(&error);
                Status::of(&error)
            });
            session.close(status == Status::Interrupted).await;
            return Ok(status);
        }
    }
    Ok(Status::Done)
}

async fn run_in(session: &mut Session, command: Option<Command>) -> Result<Status> {
    let Some(command) = command else {
        return Ok(if session.chat().await? { Status::Done } else { Status::Failed });
    };
    let settings = session.settings();
    let screen = &mut session.console.screen;
    match command {
        Command::Ask { text } => {
            session.ask(&text.join(" ")).await?;
            return Ok(availability(session));
        }
        Command::Servers => return list(session, List::Servers).await,
        Command::Tools => return list(session, List::Tools).await,
        Command::Resources => return list(session, List::Resources).await,
        Command::Prompts => return list(session, List::Prompts).await,
        Command::Call(call) => {
            session.start_servers().await?;
            session.call(call, true).await?;
        }
        Command::Read { uri, server } => {
            session.start_servers().await?;
            session.read(&uri, server.as_deref(), true).await?;
        }
        Command::Login { name } => session.login(&name).await?,
        Command::Logout { name } => session.logout(&name).await?,
        Command::History { delete: Some(id), .. } => conversations::delete(&settings, screen, &id)?,
        Command::History { delete_older_than: Some(days), .. } => {
            conversations::delete_older(&settings, screen, days)?
        }
        Command::History { words, .. } => conversations::list(&settings, screen, &words),
        Command::Trace { id, format } => conversations::trace(&settings, screen, id.as_deref(), format)?,
        Command::Replay { file, ignore } => return conversations::replay(session, &file, &ignore).await,
        Command::Init => setup::init(screen)?,
        Command::Add(server) => setup::add(&settings, screen, server)?,
        Command::Remove { name } => setup::remove(&settings, screen, &name)?,
        Command::Import { file } => setup::import(&settings, &mut session.console, file).await?,
        Command::Trust => setup::trust(&settings, screen)?,
        Command::Approvals { revoke } => setup::approvals(&settings, screen, revoke.as_deref())?,
        Command::Watch | Command::Serve { .. } | Command::Completions { .. } | Command::Man => {
            unreachable!("these need no session")
        }
    }
    Ok(Status::Done)
}

async fn list(session: &mut Session, list: List) -> Result<Status> {
    session.start_servers().await?;
    session.list(list).await?;
    Ok(availability(session))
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
