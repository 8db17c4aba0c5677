//! The commands that show, rewind or leave the conversation.

use anyhow::{Result, bail};

use super::chat::{Chat, Input, WrongUsage};
use crate::config::options::{Form, Saving};
use crate::conversation::store;
use crate::conversation::trace::Trace;
use crate::ui::lists;

/// How many conversations a bare `/resume` offers.
const RECENT: usize = 15;

pub async fn messages(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    let messages = chat.console.drive(chat.host.messages()).await?;
    chat.console.screen.json(&messages);
    Ok(())
}

pub async fn trace(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    let conversation = chat.host.conversation();
    let lines = Trace::new(&conversation.lines()?).timeline();
    if lines.is_empty() {
        bail!("there is no turn to trace yet.");
    }
    chat.console.screen.print(&lines.join("\n"));
    if chat.host.config().options.saving == Saving::On {
        chat.console.screen.hint(&format!(
            "`hobnob trace {}` shows every request in full.",
            conversation.id()
        ));
    }
    Ok(())
}

pub async fn compact(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    chat.console.drive(chat.host.compact()).await
}

pub async fn undo(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    chat.host.undo().map(drop)
}

pub async fn retry(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    chat.console.drive(chat.host.retry()).await.map(drop)
}

pub async fn clear(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    chat.host.clear();
    Ok(())
}

pub async fn resume(chat: &mut Chat<'_>, arguments: &[&str]) -> Result<()> {
    let folder = chat.host.config().folders.conversations();
    let mut recent = match arguments {
        [] => store::list(&folder),
        [id] => return chat.host.resume(&store::find(&folder, id)?),
        _ => bail!(WrongUsage),
    };
    recent.retain(|saved| saved.id != chat.host.conversation().id());
    recent.truncate(RECENT);
    let rows: Vec<_> = recent.iter().map(lists::conversation).collect();
    if chat.input == Input::Pipe || rows.is_empty() {
        lists::print(
            &mut chat.console.screen,
            rows,
            "other conversations",
            Form::Text,
        );
        return Ok(());
    }
    let labels: Vec<String> = rows
        .iter()
        .map(|row| format!("{} {}", row.name, row.description))
        .collect();
    match chat
        .console
        .ask(async |asker| asker.pick("Conversation:", &labels).await)
        .await?
    {
        Some(index) => chat.host.resume(&recent[index]),
        None => Ok(()),
    }
}
