//! The three ways to talk to the host: at the `You:` prompt, by piped lines, and with one question.

use std::mem;
use std::path::Path;

use anyhow::{Result, bail};

use super::commands::{self, is_piped, prompts};
use super::console::is_cancelled;
use super::input::completion::Completions;
use super::input::editor::Typed;
use super::input::{external, piped};
use super::{Console, Stream, greeting};
use crate::host::{Chat, UserRequest};
use crate::protocol::{Answer, Cancelled, Problem, ProblemKind, Shortfall};

/// Whether every line of a chat succeeded. At a terminal, the user has seen and dealt with each failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChatEnd {
    Sound,
    /// An answer was incomplete, or a change could not be saved.
    Incomplete,
    SomeLineFailed,
}

/// What a line of input is.
#[derive(Clone, Copy)]
enum InputLine<'a> {
    Empty,
    Goodbye,
    /// What follows the slash.
    Command(&'a str),
    /// What follows the exclamation mark.
    Shell(&'a str),
    Message(&'a str),
    /// It starts with a word such as `/run`, which is on the disk and may be a prompt's name too.
    PathOrPrompt(&'a str),
}

impl<'a> InputLine<'a> {
    fn read(line: &'a str) -> Self {
        let line = line.trim();
        let word = line.strip_prefix('/').unwrap_or(line);
        let says = |farewell| word.eq_ignore_ascii_case(farewell);
        match line.strip_prefix('/') {
            _ if line.is_empty() => Self::Empty,
            _ if says("exit") || says("quit") => Self::Goodbye,
            Some(escaped) if escaped.starts_with('/') => Self::Message(escaped),
            Some(command) if !starts_with_path(line) => Self::Command(command),
            Some(rest) if !first_word(rest).contains(['/', ':']) => Self::PathOrPrompt(line),
            _ => Self::Message(line),
        }
    }

    /// A prompt or a skill wins over a folder of its name.
    async fn among_prompts(self, console: &mut Console, chat: &mut Chat) -> Result<Self> {
        let Self::PathOrPrompt(line) = self else {
            return Ok(self);
        };
        console.wait_for(chat.wait_for_unknown()).await?;
        Ok(match starts_with_prompt(line, &prompt_names(chat)) {
            true => Self::Command(&line[1..]),
            false => Self::Message(line),
        })
    }

    /// Only at a terminal does `!` run a command, since piped lines may be anybody's text.
    fn typed(line: &'a str) -> Self {
        match line.trim().strip_prefix('!') {
            Some(escaped) if escaped.starts_with('!') => Self::Message(escaped),
            // Pasted text may start so too, as an image in Markdown does.
            Some(command)
                if !command.is_empty() && !command.starts_with('[') && !command.contains('\n') =>
            {
                Self::Shell(command.trim_start())
            }
            _ => Self::read(line),
        }
    }
}

/// Whether a line that starts with a slash starts with a path, and not with a command or a server's prompt.
fn starts_with_path(line: &str) -> bool {
    let word = first_word(line);
    let name = &word[1..];
    // A server's prompt is `/SERVER:NAME`, and its name may hold a slash. A compiler writes `/PATH:LINE`.
    let path = word.split(':').next().unwrap_or(word);
    let is_path = path[1..].contains('/')
        || (path.len() > 1 && Path::new(path).is_file())
        || Path::new(word.trim_end_matches(':')).exists();
    !name.is_empty() && commands::find(name).is_none() && is_path
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or(text)
}

fn is_message(line: &str, prompts: &[String]) -> bool {
    match InputLine::typed(line) {
        InputLine::Message(text) => text == line.trim(),
        InputLine::PathOrPrompt(text) => !starts_with_prompt(text, prompts),
        _ => false,
    }
}

fn starts_with_prompt(line: &str, prompts: &[String]) -> bool {
    prompts.iter().any(|name| name == first_word(&line[1..]))
}

fn prompt_names(chat: &Chat) -> Vec<String> {
    chat.shortcuts()
        .iter()
        .map(|one| one.name().into())
        .collect()
}

/// Asks one question, with any piped input attached. With no text, that input is the question.
pub async fn ask(console: &mut Console, chat: &mut Chat, text: &str) -> Result<Answer> {
    let empty = || Problem::misuse("the question is empty. Give it as an argument, or pipe it in.");
    if text.trim().is_empty() && !is_piped() {
        bail!(empty());
    }
    console.drive(chat.start()).await?;
    // A missing model should be said before a long wait for input.
    console.drive(chat.require_model()).await?;
    let mut input = Vec::new();
    if is_piped() {
        console.reporter.status("Reading standard input");
        let reporter = console.reporter.clone();
        input = console.drive(piped::bytes(&reporter)).await?;
    }
    let request = match InputLine::read(text).among_prompts(console, chat).await? {
        InputLine::Empty if input.trim_ascii().is_empty() => bail!(empty()),
        InputLine::Empty => UserRequest::Piped(mem::take(&mut input)),
        InputLine::Command(line) => prompts::request(console, chat, line, &[]).await?,
        InputLine::Message(escaped) if text.starts_with('/') => UserRequest::Text(escaped.into()),
        _ => UserRequest::Text(text.into()),
    };
    console
        .drive_turn(chat.onlooker(), chat.ask(request, &input))
        .await
}

/// Chats until the user leaves, or until the piped lines end.
pub async fn run(console: &mut Console, chat: &mut Chat) -> Result<ChatEnd> {
    console.drive(chat.start()).await?;
    if is_piped() {
        return from_pipe(console, chat).await;
    }
    at_terminal(console, chat).await?;
    Ok(ChatEnd::Sound)
}

async fn handle(console: &mut Console, chat: &mut Chat, line: InputLine<'_>) -> Result<()> {
    match line.among_prompts(console, chat).await? {
        InputLine::Empty | InputLine::Goodbye => Ok(()),
        InputLine::Command(command) => commands::run(console, chat, command).await,
        InputLine::Shell(line) => console.drive(chat.run_command(line)).await,
        InputLine::Message(text) | InputLine::PathOrPrompt(text) => {
            commands::ask(console, chat, UserRequest::Text(text.into())).await
        }
    }
}

async fn at_terminal(console: &mut Console, chat: &mut Chat) -> Result<()> {
    match console.drive(chat.require_model()).await {
        Err(error) if Problem::of(&error).kind == ProblemKind::NoModel => {
            console.screen.hint("/tools and /call work with no model.")
        }
        Err(error) => console.report(&error),
        Ok(_) => {}
    }
    greeting::greet(chat).await?;
    commands::recap(console, chat);
    console.allow_typing(chat.inbox(), is_message);
    let mut unsent = String::new();
    let mut was_cancelled = false;
    loop {
        let reading =
            console.read_message(mem::take(&mut unsent), chat.id(), Completions::new(chat));
        let typed = match reading.await {
            Ok(Typed::Line(typed)) => typed,
            Ok(Typed::Unfinished(start)) => {
                match external::edit_text(console, &start, ".md").await {
                    Ok(written) => written,
                    Err(error) => {
                        console.report(&error);
                        unsent = start;
                        continue;
                    }
                }
            }
            Ok(Typed::End) => {
                // A dumb terminal leaves the cursor after the prompt on Ctrl-D.
                if !console.screen.is_rich(Stream::Err) {
                    console.screen.write(Stream::Err, b"\n");
                }
                return Ok(());
            }
            Err(error) if error.is::<Cancelled>() && !was_cancelled => {
                console.screen.hint("Ctrl-C again, or Ctrl-D, leaves.");
                was_cancelled = true;
                continue;
            }
            Err(error) => return Err(error),
        };
        match InputLine::typed(&typed) {
            InputLine::Empty => {}
            InputLine::Goodbye => return Ok(()),
            line => {
                was_cancelled = false;
                unsent = handle_at_terminal(console, chat, line).await.into();
            }
        }
    }
}

/// Handles a line and reports its failure. Returns a message that was cancelled before it was sent.
async fn handle_at_terminal<'a>(
    console: &mut Console,
    chat: &mut Chat,
    line: InputLine<'a>,
) -> &'a str {
    let turns_before = chat.turns();
    console.know_prompts(prompt_names(chat));
    let outcome = handle(console, chat, line).await;
    if let Err(error) = &outcome {
        console.report(error);
        if !is_cancelled(&outcome) && chat.turns() > turns_before {
            let hint = "Your message is kept. /retry sends it again, and /undo takes it back.";
            console.screen.hint(hint);
        }
    }
    console.catch_up();
    console.screen.write(Stream::Err, b"\n");
    match line {
        InputLine::Message(text) if is_cancelled(&outcome) && chat.turns() == turns_before => text,
        _ => "",
    }
}

async fn from_pipe(console: &mut Console, chat: &mut Chat) -> Result<ChatEnd> {
    let mut lines = piped::lines();
    let mut end = ChatEnd::Sound;
    let mut was_cancelled = false;
    loop {
        let text = console.idle(lines.recv()).await?.transpose()?;
        let text = text.map(|text| text.reporting(|damage| console.reporter.warn(damage)));
        let line = match text.as_deref().map_or(InputLine::Goodbye, InputLine::read) {
            InputLine::Goodbye if was_cancelled => return Err(Cancelled.into()),
            InputLine::Goodbye => break,
            InputLine::Empty => continue,
            line => line,
        };
        let outcome = handle(console, chat, line).await;
        was_cancelled = is_cancelled(&outcome);
        // The later lines would build on a job that is not done.
        if let Some(Shortfall::MaxCost | Shortfall::MaxTime) = console.shortfall {
            break;
        }
        let Err(error) = outcome else { continue };
        if !was_cancelled {
            end = ChatEnd::SomeLineFailed;
        } else if !lines.is_empty() {
            // Whoever stops a script does not want its next line run.
            return Err(error);
        }
        console.report(&error);
    }
    if end == ChatEnd::Sound && (console.shortfall.is_some() || chat.lacks_change()) {
        return Ok(ChatEnd::Incomplete);
    }
    Ok(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_with_a_colon_starts_a_message_and_a_servers_prompt_does_not() {
        let is_message = |line| is_message(line, &[]);
        assert!(is_message("/srv/app/main.rs:12:5: error here"));
        assert!(is_message("/srv/app: what is in it?"));
        assert!(!is_message("/wiki:games/quiz tea"));
    }

    #[cfg(unix)]
    #[test]
    fn a_folder_starts_a_message_unless_a_prompt_has_its_name() {
        assert!(is_message("/dev is full", &["run".into()]));
        assert!(!is_message("/dev this", &["dev".into()]));
    }
}
