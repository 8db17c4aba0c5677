//! The three ways to talk to the host: at the `You:` prompt, by piped lines, and with one question.

use std::io::IsTerminal;

use anyhow::Result;

use super::commands::{self, Chat, Input};
use super::completion::Completions;
use super::console::Console;
use super::screen::Stream;
use super::{piped, prompts};
use crate::config::options::ServerSource;
use crate::error::{Cancelled, Misuse};
use crate::event::Answer;
use crate::host::{Host, NoModel, Request};
use crate::text::count;

/// Whether every line of a chat succeeded. At a terminal, the user has seen and dealt with each failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Sound,
    SomeLineFailed,
}

/// What a line of input is.
enum Line<'a> {
    Empty,
    Goodbye,
    /// What follows the slash.
    Command(&'a str),
    Message(&'a str),
}

impl<'a> Line<'a> {
    fn read(line: &'a str) -> Self {
        let line = line.trim();
        let word = line.strip_prefix('/').unwrap_or(line);
        match line.strip_prefix('/') {
            _ if line.is_empty() => Self::Empty,
            _ if word.eq_ignore_ascii_case("exit") || word.eq_ignore_ascii_case("quit") => {
                Self::Goodbye
            }
            Some(escaped) if escaped.starts_with('/') => Self::Message(escaped),
            Some(command) => Self::Command(command),
            None => Self::Message(line),
        }
    }
}

/// The names that a server's prompt cannot have as a command.
pub fn command_names() -> Vec<&'static str> {
    commands::names()
}

/// Asks one question, with any piped input attached.
pub async fn ask(console: &mut Console, host: &mut Host, text: &str) -> Result<Answer> {
    if text.trim().is_empty() {
        return Err(Misuse::error("the question is empty."));
    }
    console.drive(host.start()).await?;
    // A missing model should be said before a long wait for input.
    console.drive(host.require_model()).await?;
    let mut input = Vec::new();
    if !std::io::stdin().is_terminal() {
        console.reporter.status("Reading standard input");
        input = console.drive(piped::bytes()).await?;
    }
    let request = match Line::read(text) {
        Line::Command(line) => {
            prompts::request(console, host.servers_mut(), line, &commands::names(), &[]).await?
        }
        Line::Message(escaped) if text.starts_with('/') => Request::Text(escaped.into()),
        _ => Request::Text(text.into()),
    };
    console.drive(host.ask(request, &input)).await
}

/// Chats until the user leaves, or until the piped lines end.
pub async fn run(console: &mut Console, host: &mut Host) -> Result<Verdict> {
    console.drive(host.start()).await?;
    if std::io::stdin().is_terminal() {
        at_terminal(&mut Chat {
            console,
            host,
            input: Input::Terminal,
        })
        .await
        .map(|()| Verdict::Sound)
    } else {
        from_pipe(&mut Chat {
            console,
            host,
            input: Input::Pipe,
        })
        .await
    }
}

async fn handle(chat: &mut Chat<'_>, line: Line<'_>) -> Result<()> {
    match line {
        Line::Empty | Line::Goodbye => Ok(()),
        Line::Command(command) => commands::run(chat, command).await,
        Line::Message(text) => chat
            .console
            .drive(chat.host.ask(Request::Text(text.into()), &[]))
            .await
            .map(drop),
    }
}

async fn at_terminal(chat: &mut Chat<'_>) -> Result<()> {
    match chat.console.drive(chat.host.require_model()).await {
        Err(error) if error.is::<NoModel>() => chat
            .console
            .screen
            .hint("/tools and /call work with no model."),
        Err(error) => chat.console.report(&error),
        Ok(_) => {}
    }
    chat.console.reporter.notice(greeting(chat.host)?);
    let mut was_cancelled = false;
    loop {
        let typed = match chat.console.read_message(Completions::new(chat.host)).await {
            Ok(Some(typed)) => typed,
            Ok(None) => {
                // A dumb terminal leaves the cursor after the prompt on Ctrl-D.
                if !chat.console.screen.is_rich(Stream::Err) {
                    chat.console.screen.write(Stream::Err, b"\n");
                }
                return Ok(());
            }
            Err(error) if error.is::<Cancelled>() && !was_cancelled => {
                chat.console.screen.hint("Ctrl-C again, or Ctrl-D, leaves.");
                was_cancelled = true;
                continue;
            }
            Err(error) => return Err(error),
        };
        match Line::read(&typed) {
            Line::Empty => {}
            Line::Goodbye => return Ok(()),
            line => was_cancelled = handle_at_terminal(chat, line).await,
        }
    }
}

/// Handles a line and reports its failure. Returns whether the user cancelled it.
async fn handle_at_terminal(chat: &mut Chat<'_>, line: Line<'_>) -> bool {
    let turns = |chat: &Chat| chat.host.conversation().history().turns().len();
    let turns_before = turns(chat);
    let outcome = handle(chat, line).await;
    let is_cancelled = outcome.as_ref().is_err_and(|error| error.is::<Cancelled>());
    if let Err(error) = outcome {
        chat.console.report(&error);
        if !is_cancelled && turns(chat) > turns_before {
            chat.console
                .screen
                .hint("Your message is kept. /retry sends it again, and /undo takes it back.");
        }
    }
    chat.console.catch_up();
    chat.console.screen.write(Stream::Err, b"\n");
    is_cancelled
}

/// The version, the model, the servers, and the files in use.
fn greeting(host: &Host) -> Result<String> {
    let config = host.config();
    let enabled = host
        .servers()
        .hub()
        .servers()
        .iter()
        .filter(|server| !server.spec.definition.disabled)
        .count();
    let origin = match (&config.options.servers, config.server_file()) {
        (ServerSource::Urls(_), _) => String::new(),
        (ServerSource::ConfigFile, file) => file?.map_or(" (shipped)".into(), |(path, _)| {
            format!(" from {}", path.display())
        }),
    };
    let mut facts = vec![
        format!("hobnob {}", env!("CARGO_PKG_VERSION")),
        host.model()
            .map_or("no model", |model| model.label())
            .into(),
        count(enabled, "server") + &origin,
    ];
    facts.extend(
        config
            .system_file()
            .found
            .map(|(path, _)| path.display().to_string()),
    );
    facts.extend(
        config
            .variables
            .files()
            .map(|path| path.display().to_string()),
    );
    facts.push("/help".into());
    Ok(facts.join(" · "))
}

async fn from_pipe(chat: &mut Chat<'_>) -> Result<Verdict> {
    let mut lines = piped::lines();
    let mut verdict = Verdict::Sound;
    let mut was_cancelled = false;
    loop {
        let text = chat.console.idle(lines.recv()).await?.transpose()?;
        let text = text.map(|text| text.reporting(|damage| chat.console.reporter.warn(damage)));
        let line = match text.as_deref().map_or(Line::Goodbye, Line::read) {
            Line::Goodbye if was_cancelled => return Err(Cancelled.into()),
            Line::Goodbye => return Ok(verdict),
            Line::Empty => continue,
            line => line,
        };
        let outcome = handle(chat, line).await;
        was_cancelled = outcome.as_ref().is_err_and(|error| error.is::<Cancelled>());
        match outcome {
            // Whoever stops a script does not want its next line run.
            Err(error) if was_cancelled && !lines.is_empty() => return Err(error),
            Err(error) => {
                chat.console.report(&error);
                if !was_cancelled {
                    verdict = Verdict::SomeLineFailed;
                }
            }
            Ok(()) => {}
        }
    }
}
