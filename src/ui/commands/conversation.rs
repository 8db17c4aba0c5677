//! The commands that show, rewind or leave the conversation.

use std::num::NonZeroUsize;

use anyhow::{Result, bail, ensure};

use super::{LineSource, Repl, WrongUsage, transcript};
use crate::config::{Form, Saving};
use crate::host::UserRequest;
use crate::text::count;
use crate::ui::Stream;
use crate::ui::input::external;
use crate::ui::screen::BOLD;
use crate::ui::view::lists;

/// How many conversations a bare `/resume` lists in a pipe.
const RECENT: usize = 15;

pub async fn messages(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    let messages = repl.console.drive(repl.chat.messages()).await?;
    repl.console.screen.json(&messages);
    Ok(())
}

pub async fn trace(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    let lines = repl.chat.timeline()?;
    ensure!(!lines.is_empty(), "there is no turn to trace yet.");
    repl.console.screen.print(&lines.join("\n"));
    if repl.chat.config().options.saving == Saving::On {
        let id = repl.chat.id();
        repl.hint(&format!("`hobnob trace {id}` shows every request in full."))?;
    }
    Ok(())
}

pub async fn edit(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    let text = external::write_message(repl.console, &repl.chat.config(), "").await?;
    if text.is_empty() {
        bail!("the message is empty, so nothing is sent.");
    }
    repl.console.screen.show(Stream::Err, BOLD, "You: ", &text);
    repl.ask(UserRequest::Text(text)).await
}

pub async fn compact(repl: &mut Repl<'_>, keep: &[&str]) -> Result<()> {
    repl.console.drive(repl.chat.compact(&keep.concat())).await
}

pub async fn undo(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let wanted = match arguments {
        [] => 1,
        [number] => number
            .parse::<NonZeroUsize>()
            .map_err(|_| WrongUsage)?
            .get(),
        _ => bail!(WrongUsage),
    };
    let turns = repl.chat.turns();
    if wanted > turns.max(1) {
        bail!("this conversation has only {}.", count(turns, "turn"));
    }
    for _ in 0..wanted {
        repl.chat.undo()?;
    }
    Ok(())
}

pub async fn retry(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => {}
        [model] => repl.console.drive(repl.chat.switch_model(model)).await?,
        _ => bail!(WrongUsage),
    }
    repl.console.drive(repl.chat.retry()).await.map(drop)
}

pub async fn title(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let [title] = arguments else {
        bail!(WrongUsage)
    };
    repl.chat.set_title(title)?;
    repl.hint(&format!("This conversation is now called: {title}"))
}

pub async fn clear(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    repl.chat.clear()
}

pub async fn resume(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match (arguments, repl.input) {
        ([], LineSource::Terminal) => repl.console.drive(repl.chat.resume_picked()).await?,
        ([], LineSource::Pipe) => {
            let (screen, rows) = (
                &mut repl.console.screen,
                repl.chat.recent_conversations(RECENT),
            );
            lists::print(screen, rows, "saved conversations", Form::Text);
        }
        ([id], _) => repl.chat.resume(id)?,
        _ => bail!(WrongUsage),
    }
    if repl.input == LineSource::Terminal {
        transcript::recap(repl);
    }
    Ok(())
}
