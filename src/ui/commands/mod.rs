//! The slash commands. Help and completion are made from [`COMMANDS`], and [`dispatch`] has an arm for each form.
//!
//! To add a command, give it a row and an arm, which is in [`looking`] if it changes nothing. An arm that needs more than a few lines calls one of the files here.

pub mod call;
mod conversation;
pub mod inspect;
mod looking;
mod model;
mod prompt_input;
pub mod prompts;
mod servers;
mod transcript;

use std::io::IsTerminal;

use anyhow::{Result, bail};
use serde_json::Map;

use super::screen::{BOLD, DIM};
use super::view::lists;
use super::{Console, PLAIN, PrintTo, Screen, Stream};
use crate::config::Ruling;
use crate::host::{Chat, List, Named, ServerRequest, UserRequest};
use crate::text::words;

use looking::Look;
pub use transcript::recap;

/// One row of the table.
pub struct SlashCommand {
    pub name: &'static str,
    /// Its arguments, as `/help` and the grey hint show them.
    pub usage: &'static str,
    pub about: &'static str,
    /// What Tab offers for each argument in turn.
    pub arguments: &'static [Argument],
}

/// What an argument is, for completion.
#[derive(Clone, Copy)]
pub enum Argument {
    OneOf(&'static [&'static str]),
    /// A tool is followed by any number of its parameters.
    Name(Named),
}

const fn command(
    name: &'static str,
    usage: &'static str,
    about: &'static str,
    arguments: &'static [Argument],
) -> SlashCommand {
    SlashCommand {
        name,
        usage,
        about,
        arguments,
    }
}

const SERVER: Argument = Argument::Name(Named::Server);
const TOOL: Argument = Argument::Name(Named::Tool);
/// A tool that no parameters follow.
const TOOL_ALONE: &[Argument] = &[TOOL, Argument::OneOf(&[])];
const MODEL: Argument = Argument::Name(Named::Model);

#[rustfmt::skip]
pub const COMMANDS: &[SlashCommand] = &[
    command("help", "", "Show this list", &[]),
    command("tools", "[NAME]", "List the tools, or show one", &[TOOL]),
    command("call", "[TOOL] [name=value]...", "Call a tool yourself", &[TOOL]),
    command("resources", "[URI]", "List the resources, or show one", &[Argument::Name(Named::Resource)]),
    command("prompts", "", "List the prompts, each of which is a command too", &[]),
    command("skills", "", "List the skills, each of which is a command too", &[]),
    command("agents", "", "List the agents that a helper can be", &[]),
    command("servers", "[on|off NAME]", "List the servers, or turn one on or off",
        &[Argument::OneOf(&["on", "off"]), SERVER]),
    command("add", "NAME [URL | COMMAND]", "Add a server, such as files or shell, and start it",
        &[Argument::OneOf(&["files", "shell"])]),
    command("reload", "[NAME]", "Apply a changed config, or restart a server", &[SERVER]),
    command("allow", "PATTERN", "Approve calls until you leave, such as write_file(path=out/*)", TOOL_ALONE),
    command("deny", "PATTERN", "Refuse calls until you leave", TOOL_ALONE),
    command("approvals", "[revoke RULE]", "List the rules and approvals, or take one back",
        &[Argument::OneOf(&["revoke"]), TOOL]),
    command("logs", "SERVER [--frames]", "Show a server's stderr, or its JSON-RPC frames",
        &[SERVER, Argument::OneOf(&["--frames"])]),
    command("login", "SERVER", "Log in to a remote server", &[SERVER]),
    command("model", "[NAME]", "List the models, or switch to one", &[MODEL]),
    command("trust", "", "Trust this folder, and its present config and .env", &[]),
    command("reasoning", "[EFFORT]", "Show or set how hard the model thinks",
        &[Argument::OneOf(&["none", "low", "medium", "high", "default"])]),
    command("system", "[edit]", "Show the system prompt, or edit it", &[Argument::OneOf(&["edit"])]),
    command("edit", "", "Write a message in your editor", &[]),
    command("show", "[N]", "Print a call and its result uncut", &[]),
    command("copy", "[code]", "Copy the last answer, or its last block of code", &[Argument::OneOf(&["code"])]),
    command("save", "FILE", "Write the conversation to a new Markdown file", &[]),
    command("messages", "", "Print the history as JSON", &[]),
    command("trace", "", "Show each request and call, with its time", &[]),
    command("usage", "", "Show the tokens and the money used", &[]),
    command("context", "", "Show what fills the window", &[]),
    command("compact", "[WHAT TO KEEP]", "Give the model a summary in place of the history", &[]),
    command("undo", "[N]", "Take back the last turn, or the last N", &[]),
    command("redo", "[N]", "Bring back the turn that /undo took last, or N of them", &[]),
    command("fork", "[N]", "Go on from the first N turns in a new conversation, and keep this one", &[]),
    command("retry", "[MODEL]", "Ask the last question again", &[MODEL]),
    command("title", "TEXT", "Name this conversation", &[]),
    command("clear", "", "Start a new conversation", &[]),
    command("resume", "[ID]", "Go on with a saved conversation", &[Argument::Name(Named::Conversation)]),
    // The loop that reads lines takes this one itself.
    command("exit", "", "Leave, as exit, quit and Ctrl-D do", &[]),
];

const KEYS: &str = "@path attaches a file, @folder/ its files and @URI a resource. !COMMAND runs a command, whose output \
    goes with your next message. Tab completes, Ctrl-R searches earlier input, Shift-Enter or \
    Alt-Enter adds a line, and Ctrl-X Ctrl-E opens your editor. During a turn, Enter sends what you type to its next step, Up takes it back, and Esc \
    or Ctrl-C cancels. // and !! start a message with that sign.";

pub fn find(name: &str) -> Option<&'static SlashCommand> {
    COMMANDS.iter().find(|command| command.name == name)
}

/// The names that a server's prompt cannot have as a command.
pub fn names() -> Vec<&'static str> {
    let names = COMMANDS.iter().map(|command| command.name);
    names.chain(["quit"]).collect()
}

/// Runs what follows the slash: one of the table, or else a prompt or a skill.
pub async fn run(console: &mut Console, chat: &mut Chat, line: &str) -> Result<()> {
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let name = if let "" | "?" = name { "help" } else { name };
    if find(name).is_none() {
        let request = prompts::request(console, chat, line, &names()).await?;
        return ask(console, chat, request).await;
    }
    let words = match name {
        // These take prose, in which a quote need not be closed.
        "title" | "compact" if !rest.is_empty() => vec![rest.trim().into()],
        // A pattern has spaces and quotes of its own.
        "allow" | "deny" if !rest.is_empty() => vec![words::unquoted(rest.trim()).into()],
        "approvals" if let Some((verb, rule)) = rest.trim().split_once(' ') => {
            vec![verb.into(), words::unquoted(rule.trim()).into()]
        }
        _ => words::split(rest)?,
    };
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match dispatch(console, chat, name, &words).await {
        Err(error) if error.is::<WrongUsage>() => Err(misuse_of(name)),
        outcome => outcome,
    }
}

fn misuse_of(name: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "use it as /{name} {}",
        find(name).map_or("", |command| command.usage)
    )
}

/// Answers a line that was entered during a turn, if it is a command that only looks. Returns whether it was.
pub fn answer_at_once(screen: &mut Screen, chat: &Chat, line: &str) -> bool {
    let words = line.trim().strip_prefix('/').map(words::split);
    let words = words.and_then(Result::ok).unwrap_or_default();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let Some(look) = words
        .split_first()
        .and_then(|(name, rest)| Look::of(name, rest))
    else {
        return false;
    };
    screen.show(Stream::Err, BOLD, "You: ", line);
    if let Err(error) = look.show(screen, chat) {
        screen.error(error.into());
    }
    true
}

async fn dispatch(
    console: &mut Console,
    chat: &mut Chat,
    name: &str,
    words: &[&str],
) -> Result<()> {
    if let Some(look) = Look::of(name, words) {
        look.prepare(console, chat).await?;
        return look.show(&mut console.screen, chat);
    }
    let first = words.first().copied();
    match (name, words) {
        ("call", _) => call::tool(console, chat, call::parse(words)?, PrintTo::Chat).await?,
        ("resources", [uri]) => {
            let request = ServerRequest::Read(uri.to_string());
            call::send(console, chat, request, Map::new(), PrintTo::Chat).await?;
        }

        ("servers", ["on", name] | [name, "on"]) => {
            console.drive(chat.host.turn_on(name)).await?;
            lists::show(&mut console.screen, chat, List::Server(name));
        }
        ("servers", ["off", name] | [name, "off"]) => {
            chat.host.turn_off(name)?;
            lists::show(&mut console.screen, chat, List::Server(name));
        }
        ("add", [_, ..]) => servers::add(console, chat, words).await?,
        ("reload", [] | [_]) => servers::reload(console, chat, first).await?,
        ("login", [name]) => {
            console.drive(chat.host.login(name)).await?;
            console.screen.say(&format!("Logged in to {name}."));
        }
        ("trust", []) => console.drive(chat.host.trust()).await?,

        ("allow", [patterns]) => {
            console
                .drive(chat.add_rules(Ruling::Allow, patterns))
                .await?
        }
        ("deny", [patterns]) => {
            console
                .drive(chat.add_rules(Ruling::Deny, patterns))
                .await?
        }
        ("approvals", ["revoke" | "--revoke", rule]) => chat.revoke(rule)?,

        ("model", []) => model::list(console, chat).await?,
        ("model", [name]) => console.drive(chat.switch_model(name)).await?,
        ("reasoning", [] | [_]) => model::reasoning(&mut console.screen, chat, first),
        ("system", []) => {
            let prompt = console.drive(chat.system_prompt()).await?;
            console.screen.print(&prompt);
        }
        ("system", ["edit"]) if let Some(file) = chat.agent_file() => {
            bail!(
                "the system prompt is the body of {}. Edit that, and start again.",
                file.display()
            )
        }
        ("system", ["edit"]) => model::edit_system(console, &chat.config()).await?,

        ("copy", _) => transcript::copy(&mut console.screen, chat, words)?,
        ("save", [file]) => transcript::save(&mut console.screen, chat, file)?,
        ("messages", []) => {
            let messages = console.drive(chat.messages()).await?;
            console.screen.json(&messages);
        }

        ("edit", []) => conversation::edit(console, chat).await?,
        ("compact", _) => {
            console
                .drive_turn(chat.onlooker(), chat.compact(&words.concat()))
                .await?
        }
        ("undo", []) => chat.undo()?,
        ("undo", [turns]) if let Ok(turns @ 1..) = turns.parse() => {
            conversation::undo(chat, turns)?
        }
        ("redo", []) => chat.redo()?,
        ("redo", [turns]) if let Ok(turns @ 1_usize..) = turns.parse() => {
            (0..turns).try_for_each(|_| chat.redo())?
        }
        ("fork", []) => chat.fork(None)?,
        ("fork", [turns]) if let Ok(turns) = turns.parse() => chat.fork(Some(turns))?,
        ("retry", [] | [_]) => {
            if let Some(model) = first {
                console.drive(chat.switch_model(model)).await?;
            }
            console.drive_turn(chat.onlooker(), chat.retry()).await?;
        }
        ("title", [title]) => {
            chat.set_title(title)?;
            let done = format!("This conversation is now called: {title}");
            console.screen.hint(&done);
        }
        ("clear", []) => chat.clear()?,
        ("resume", [] | [_]) => conversation::resume(console, chat, first).await?,
        _ => bail!(WrongUsage),
    }
    Ok(())
}

fn help(screen: &mut Screen) {
    /// On a narrower screen the description goes beneath the command.
    const TWO_COLUMNS: usize = 64;
    let width = screen.layout(Stream::Out).width;
    for command in COMMANDS {
        let form = format!("/{} {}", command.name, command.usage);
        if width.is_some_and(|width| width < TWO_COLUMNS) {
            screen.say(&form);
            screen.show(Stream::Out, DIM, "  ", command.about);
        } else {
            screen.show(Stream::Out, PLAIN, &format!("{form:<30}"), command.about);
        }
    }
    screen.say(&format!("\n{KEYS}"));
}

pub async fn ask(console: &mut Console, chat: &mut Chat, request: UserRequest) -> Result<()> {
    console
        .drive_turn(chat.onlooker(), chat.ask(request, &[]))
        .await
        .map(drop)
}

/// Whether the chat's lines come from a pipe, and not from the `You:` prompt.
pub fn is_piped() -> bool {
    !std::io::stdin().is_terminal()
}

/// A command's arguments fit none of its forms. The user is then shown its usage.
#[derive(Debug, thiserror::Error)]
#[error("wrong usage")]
struct WrongUsage;
