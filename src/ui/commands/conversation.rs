//! The commands that show, rewind or leave the conversation.

use std::num::NonZeroUsize;

use anyhow::{Result, bail};

use super::chat::{Chat, LineSource, WrongUsage};
use super::transcript;
use crate::config::options::{Form, Saving};
use crate::conversation::store;
use crate::conversation::trace::Trace;
use crate::host::UserRequest;
use crate::text::count;
use crate::ui::screen::{BOLD, Stream};
use crate::ui::{external, lists};

/// How many conversations a bare `/resume` lists in a pipe.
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

pub async fn edit(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    let text = external::write_message(chat.console, &chat.host.config(), "").await?;
    if text.is_empty() {
        bail!("the message is empty, so nothing is sent.");
    }
    chat.console.screen.show(Stream::Err, BOLD, "You: ", &text);
    chat.console
        .drive(chat.host.ask(UserRequest::Text(text), &[]))
        .await
        .map(drop)
}

pub async fn compact(chat: &mut Chat<'_>, keep: &[&str]) -> Result<()> {
    chat.console.drive(chat.host.compact(&keep.concat())).await
}

pub async fn undo(chat: &mut Chat<'_>, arguments: &[&str]) -> Result<()> {
    let wanted = match arguments {
        [] => 1,
        [number] => number
            .parse::<NonZeroUsize>()
            .map_err(|_| WrongUsage)?
            .get(),
        _ => bail!(WrongUsage),
    };
    let turns = chat.host.conversation().history().turns().len();
    if wanted > turns.max(1) {
        bail!("this conversation has only {}.", count(turns, "turn"));
    }
    for _ in 0..wanted {
        chat.host.undo()?;
    }
    Ok(())
}

pub async fn retry(chat: &mut Chat<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => {}
        [model] => chat.console.drive(chat.host.switch_model(model)).await?,
        _ => bail!(WrongUsage),
    }
    chat.console.drive(chat.host.retry()).await.map(drop)
}

pub async fn title(chat: &mut Chat<'_>, arguments: &[&str]) -> Result<()> {
    let [title] = arguments else {
        bail!(WrongUsage)
    };
    chat.host.set_title(title)?;
    chat.console
        .screen
        .hint(&format!("This conversation is now called: {title}"));
    Ok(())
}

pub async fn clear(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    chat.host.clear();
    Ok(())
}

pub async fn resume(chat: &mut Chat<'_>, arguments: &[&str]) -> Result<()> {
    let folder = chat.host.config().folders.conversations();
    match (arguments, chat.input) {
        ([], LineSource::Terminal) => chat.console.drive(chat.host.resume_picked()).await?,
        ([], LineSource::Pipe) => {
            let recent = store::list(&folder).into_iter().take(RECENT);
            let rows = recent
                .map(|saved| lists::conversation(&saved, &[]))
                .collect();
            lists::print(
                &mut chat.console.screen,
                rows,
                "saved conversations",
                Form::Text,
            );
        }
        ([id], _) => chat.host.resume(&store::find(&folder, id)?)?,
        _ => bail!(WrongUsage),
    }
    if chat.input == LineSource::Terminal {
        transcript::recap(chat);
    }
    Ok(())
}
