//! The commands that show, add or restart servers.

use anyhow::Result;
use clap::Parser;

use super::is_piped;
use crate::host::{Chat, List, ServerLog};
use crate::protocol::Problem;
use crate::text::foreign;
use crate::ui::Console;
use crate::ui::adding::{self, AddInChat};
use crate::ui::view::lists;

pub async fn list(console: &mut Console, chat: &Chat) -> Result<()> {
    wait_unless_watched(console, chat).await?;
    lists::show(&mut console.screen, chat, List::Servers);
    Ok(())
}

pub async fn add(console: &mut Console, chat: &Chat, words: &[&str]) -> Result<()> {
    let AddInChat { server, entry } = AddInChat::try_parse_from(words).map_err(|error| {
        Problem::misuse(
            error
                .to_string()
                .trim_start_matches("error: ")
                .trim_end()
                .to_owned(),
        )
    })?;
    let name = server.name.clone();
    adding::add(&chat.config(), &mut console.screen, server, entry.into())?;
    console.drive(chat.host.reload(None)).await?;
    if chat.enabled_servers().iter().all(|spec| spec.name != name) {
        console.screen.warn(&format!(
            "{name} does not start in this chat, whose options or folder choose other servers."
        ));
        return Ok(());
    }
    lists::show(&mut console.screen, chat, List::Server(&name));
    Ok(())
}

pub async fn reload(console: &mut Console, chat: &Chat, restarted: Option<&str>) -> Result<()> {
    console.drive(chat.host.reload(restarted)).await?;
    if restarted.is_none() {
        console.screen.hint("A server whose entry is unchanged keeps running its old code. /reload NAME restarts it.");
    }
    let list = restarted.map_or(List::Servers, List::Server);
    lists::show(&mut console.screen, chat, list);
    Ok(())
}

pub async fn logs(console: &mut Console, chat: &Chat, name: &str, log: ServerLog) -> Result<()> {
    wait_unless_watched(console, chat).await?;
    let lines = chat.host.log_of(name, log)?.join("\n");
    let screen = &mut console.screen;
    let text = screen.secrets.mask(&lines);
    match log {
        _ if lines.is_empty() => screen.hint(&format!(
            "{name} has printed nothing. `/logs {name} --frames` shows its messages."
        )),
        ServerLog::Stderr => screen.print(&text),
        ServerLog::Frames => screen.print(&foreign::escape(&text)),
    }
    Ok(())
}

/// At the prompt, `/servers` and `/logs` are how one sees who is still starting, and why.
async fn wait_unless_watched(console: &mut Console, chat: &Chat) -> Result<()> {
    if is_piped() {
        console.wait_for(chat.host.settle()).await?;
    }
    Ok(())
}
