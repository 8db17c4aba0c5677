//! The commands that only look. They need no more than a screen, so they can answer during a turn.

use anyhow::Result;

use super::{help, inspect, is_piped, misuse_of, model, servers, transcript};
use crate::host::{Chat, List, ServerLog};
use crate::ui::view::lists;
use crate::ui::{Console, Screen};

#[derive(Clone, Copy)]
pub enum Look<'a> {
    Help,
    List(List<'a>),
    Tool(&'a str),
    Log(&'a str, ServerLog),
    Approvals,
    Usage,
    Context,
    /// The call with this number, or else the latest.
    Call(Option<usize>),
    Trace,
    /// The command of this name, with words that it does not take.
    Misused(&'static str),
}

impl<'a> Look<'a> {
    /// `None` for any other command.
    pub fn of(name: &str, words: &[&'a str]) -> Option<Self> {
        Some(match (name, words) {
            ("help", []) => Self::Help,
            ("tools", []) => Self::List(List::Tools),
            ("tools", [name]) => Self::Tool(name),
            ("resources", []) => Self::List(List::Resources),
            ("prompts", []) => Self::List(List::Prompts),
            ("skills", []) => Self::List(List::Skills),
            ("agents", []) => Self::List(List::Agents),
            ("servers", []) => Self::List(List::Servers),
            ("logs", [name]) => Self::Log(name, ServerLog::Stderr),
            ("logs", [name, "--frames"] | ["--frames", name]) => Self::Log(name, ServerLog::Frames),
            ("logs", _) => Self::Misused("logs"),
            ("show", [_, _, ..]) => Self::Misused("show"),
            ("approvals", []) => Self::Approvals,
            ("usage", []) => Self::Usage,
            ("context", []) => Self::Context,
            ("show", []) => Self::Call(None),
            ("show", [number]) => number
                .parse()
                .map_or(Self::Misused("show"), |number| Self::Call(Some(number))),
            ("trace", []) => Self::Trace,
            _ => return None,
        })
    }

    /// Waits for the servers that it is about.
    pub async fn prepare(self, console: &mut Console, chat: &mut Chat) -> Result<()> {
        match self {
            // At the prompt, these two are how one sees who is still starting, and why.
            Self::List(List::Servers) | Self::Log(..) if !is_piped() => Ok(()),
            Self::List(List::Servers) | Self::Log(..) => console.wait_for(chat.host.settle()).await,
            Self::List(_) | Self::Context => console.wait_for(chat.wait()).await,
            Self::Tool(name) => console.drive(chat.await_tool(name)).await.map(drop),
            _ => Ok(()),
        }
    }

    pub fn show(self, screen: &mut Screen, chat: &Chat) -> Result<()> {
        match self {
            Self::Help => help(screen),
            Self::List(list) => lists::show(screen, chat, list),
            Self::Tool(name) => inspect::show_tool(screen, chat, name)?,
            Self::Log(name, log) => servers::logs(screen, chat, name, log)?,
            Self::Approvals => {
                let form = chat.config().options.output.form;
                lists::print(screen, chat.approvals()?, "rules or approvals", form);
            }
            Self::Usage => model::usage(screen, chat),
            Self::Context => model::context(screen, chat)?,
            Self::Call(number) => transcript::show(screen, chat, number)?,
            Self::Misused(name) => return Err(misuse_of(name)),
            Self::Trace => transcript::trace(screen, chat)?,
        }
        Ok(())
    }
}
