//! The slash commands. [`COMMANDS`] is the one table from which help, dispatch and completion are made.
//!
//! To add a command, write its function in one of the files here, and give it a row.

pub mod call;
mod conversation;
pub mod inspect;
mod model;
pub mod prompts;
mod servers;
mod transcript;

use anyhow::{Result, bail};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::screen::DIM;
use super::view::lists;
use super::{Console, PLAIN, Stream};
use crate::host::{Chat, List, Named, UserRequest};
use crate::text::words;

pub use transcript::recap;

/// One row of the table.
pub struct SlashCommand {
    pub name: &'static str,
    /// Its arguments, as `/help` and the grey hint show them.
    pub usage: &'static str,
    about: &'static str,
    /// What Tab offers for each argument in turn.
    pub arguments: &'static [Argument],
    run: RunCommand,
}

/// What an argument is, for completion.
#[derive(Clone, Copy)]
pub enum Argument {
    OneOf(&'static [&'static str]),
    /// A tool is followed by any number of its parameters.
    Name(Named),
}

type RunCommand = for<'a> fn(&'a mut Repl, &'a [&'a str]) -> LocalBoxFuture<'a, Result<()>>;

/// A row whose handler is `async fn(&mut Chat, &[&str]) -> Result<()>`.
macro_rules! command {
    ($name:literal, $usage:literal, $about:literal, $handler:path $(, $argument:expr)*) => {
        SlashCommand {
            name: $name,
            usage: $usage,
            about: $about,
            arguments: &[$($argument),*],
            run: |repl, arguments| $handler(repl, arguments).boxed_local(),
        }
    };
}

#[rustfmt::skip]
pub const COMMANDS: &[SlashCommand] = &[
    command!("help", "", "Show this list", help),
    command!("tools", "[NAME]", "List the tools, or show one", servers::tools, Argument::Name(Named::Tool)),
    command!("call", "[TOOL] [name=value]...", "Call a tool yourself", servers::call, Argument::Name(Named::Tool)),
    command!("resources", "[URI]", "List the resources, or show one", servers::resources, Argument::Name(Named::Resource)),
    command!("prompts", "", "List the prompts, each of which is a command too", list_prompts),
    command!("skills", "", "List the skills, each of which is a command too", list_skills),
    command!("servers", "[on|off NAME]", "List the servers, or turn one on or off", servers::servers,
        Argument::OneOf(&["on", "off"]), Argument::Name(Named::Server)),
    command!("reload", "[NAME]", "Apply a changed config, or restart a server", servers::reload, Argument::Name(Named::Server)),
    command!("logs", "SERVER [--frames]", "Show a server's stderr, or its JSON-RPC frames", servers::logs,
        Argument::Name(Named::Server), Argument::OneOf(&["--frames"])),
    command!("login", "SERVER", "Log in to a remote server", servers::login, Argument::Name(Named::Server)),
    command!("model", "[NAME]", "List the models, or switch to one", model::model, Argument::Name(Named::Model)),
    command!("trust", "", "Trust this folder, and its present config and .env", servers::trust),
    command!("reasoning", "[EFFORT]", "Show or set how hard the model thinks", model::reasoning,
        Argument::OneOf(&["none", "low", "medium", "high", "default"])),
    command!("system", "[edit]", "Show the system prompt, or edit it", model::system, Argument::OneOf(&["edit"])),
    command!("edit", "", "Write a message in your editor", conversation::edit),
    command!("show", "[N]", "Print a call and its result uncut", transcript::show),
    command!("copy", "[code]", "Copy the last answer, or its last block of code", transcript::copy, Argument::OneOf(&["code"])),
    command!("save", "FILE", "Write the conversation to a new Markdown file", transcript::save),
    command!("messages", "", "Print the history as JSON", conversation::messages),
    command!("trace", "", "Show each request and call, with its time", conversation::trace),
    command!("usage", "", "Show the tokens and the money used", model::usage),
    command!("context", "", "Show what fills the window", model::context),
    command!("compact", "[WHAT TO KEEP]", "Give the model a summary in place of the history", conversation::compact),
    command!("undo", "[N]", "Take back the last turn, or the last N", conversation::undo),
    command!("retry", "[MODEL]", "Ask the last question again", conversation::retry, Argument::Name(Named::Model)),
    command!("title", "TEXT", "Name this conversation", conversation::title),
    command!("clear", "", "Start a new conversation", conversation::clear),
    command!("resume", "[ID]", "Go on with a saved conversation", conversation::resume, Argument::Name(Named::Conversation)),
    command!("exit", "", "Leave, as exit, quit and Ctrl-D do", exit),
];

const KEYS: &str = "@path attaches a file and @URI a resource. Tab completes, Ctrl-R searches earlier input, Alt-Enter \
    adds a line, and Ctrl-X Ctrl-E opens your editor. During a turn, Enter sends what you type to its next step, and Esc \
    or Ctrl-C cancels. // starts a message with a slash.";

pub fn find(name: &str) -> Option<&'static SlashCommand> {
    COMMANDS.iter().find(|command| command.name == name)
}

/// The names that a server's prompt cannot have as a command.
pub fn names() -> Vec<&'static str> {
    COMMANDS
        .iter()
        .map(|command| command.name)
        .chain(["quit"])
        .collect()
}

/// Runs what follows the slash: one of the table, or else a prompt or a skill.
pub async fn run(repl: &mut Repl<'_>, line: &str) -> Result<()> {
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let name = if ["", "?"].contains(&name) {
        "help"
    } else {
        name
    };
    let Some(command) = find(name) else {
        let request = prompts::request(repl.console, repl.chat, line, &names()).await?;
        return repl.ask(request).await;
    };
    let words = match name {
        // These take prose, in which a quote need not be closed.
        "title" | "compact" if !rest.is_empty() => vec![rest.trim().into()],
        _ => words::split(rest)?,
    };
    let arguments: Vec<&str> = words.iter().map(String::as_str).collect();
    let outcome = if command.usage.is_empty() && !arguments.is_empty() {
        Err(WrongUsage.into())
    } else {
        (command.run)(repl, &arguments).await
    };
    match outcome {
        Err(error) if error.is::<WrongUsage>() => bail!("use it as /{name} {}", command.usage),
        outcome => outcome,
    }
}

async fn help(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    /// On a narrower screen the description goes beneath the command.
    const TWO_COLUMNS: usize = 64;
    let screen = &mut repl.console.screen;
    let is_narrow = screen
        .layout(Stream::Out)
        .width
        .is_some_and(|width| width < TWO_COLUMNS);
    for SlashCommand {
        name, usage, about, ..
    } in COMMANDS
    {
        let form = format!("/{name} {usage}");
        if is_narrow {
            screen.say(&form);
            screen.show(Stream::Out, DIM, "  ", about);
        } else {
            screen.show(Stream::Out, PLAIN, &format!("{form:<30}"), about);
        }
    }
    screen.say(&format!("\n{KEYS}"));
    Ok(())
}

async fn list_prompts(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    repl.list(List::Prompts).await
}

async fn list_skills(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    repl.list(List::Skills).await
}

/// The loop that reads lines takes this one itself. The row is for help and completion.
async fn exit(_: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    Ok(())
}

/// A chat that is going on.
pub struct Repl<'a> {
    pub console: &'a mut Console,
    pub chat: &'a mut Chat,
    pub input: LineSource,
}

/// Where its lines come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineSource {
    Terminal,
    Pipe,
}

/// A command's arguments fit none of its forms. The user is then shown its usage.
#[derive(Debug, thiserror::Error)]
#[error("wrong usage")]
pub struct WrongUsage;

impl Repl<'_> {
    /// Prints a list, once the servers are ready.
    pub async fn list(&mut self, list: List<'_>) -> Result<()> {
        self.console.wait_for(self.chat.wait()).await?;
        lists::show(&mut self.console.screen, self.chat, list);
        Ok(())
    }

    pub async fn ask(&mut self, request: UserRequest) -> Result<()> {
        let asking = self.chat.ask(request, &[]);
        self.console.drive(asking).await.map(drop)
    }

    /// Says something in passing.
    pub fn hint(&mut self, text: &str) -> Result<()> {
        self.console.screen.hint(text);
        Ok(())
    }
}
