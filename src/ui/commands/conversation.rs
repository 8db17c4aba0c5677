//! The commands that show, rewind or leave the conversation.

use std::num::NonZeroUsize;

use anyhow::{Result, bail};

use super::{LineSource, Repl, WrongUsage, transcript};
use crate::config::{Form, Saving};
use crate::conversation::{Trace, store};
use crate::host::UserRequest;
use crate::text::count;
use crate::ui::Stream;
use crate::ui::input::external;
use crate::ui::screen::BOLD;
use crate::ui::view::lists;

/// How many conversations a bare `/resume` lists in a pipe.
const RECENT: usize = 15;

pub async fn messages(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    let messages = repl.console.drive(repl.host.messages()).await?;
    repl.console.screen.json(&messages);
    Ok(())
}

pub async fn trace(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    let conversation = repl.host.conversation();
    let lines = Trace::new(&conversation.lines()?).timeline();
    if lines.is_empty() {
        bail!("there is no turn to trace yet.");
    }
    repl.console.screen.print(&lines.join("\n"));
    if repl.host.config().options.saving == Saving::On {
        repl.console.screen.hint(&format!(
            "`hobnob trace {}` shows every request in full.",
            conversation.id()
        ));
    }
    Ok(())
}

pub async fn edit(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    let text = external::write_message(repl.console, &repl.host.config(), "").await?;
    if text.is_empty() {
        bail!("the message is empty, so nothing is sent.");
    }
    repl.console.screen.show(Stream::Err, BOLD, "You: ", &text);
    repl.console
        .drive(repl.host.ask(UserRequest::Text(text), &[]))
        .await
        .map(drop)
}

pub async fn compact(repl: &mut Repl<'_>, keep: &[&str]) -> Result<()> {
    repl.console.drive(repl.host.compact(&keep.concat())).await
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
    let turns = repl.host.conversation().history().turns().len();
    if wanted > turns.max(1) {
        bail!("this conversation has only {}.", count(turns, "turn"));
    }
    for _ in 0..wanted {
        repl.host.undo()?;
    }
    Ok(())
}

pub async fn retry(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => {}
        [model] => repl.console.drive(repl.host.switch_model(model)).await?,
        _ => bail!(WrongUsage),
    }
    repl.console.drive(repl.host.retry()).await.map(drop)
}

pub async fn title(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let [title] = arguments else {
        bail!(WrongUsage)
    };
    repl.host.set_title(title)?;
    repl.console
        .screen
        .hint(&format!("This conversation is now called: {title}"));
    Ok(())
}

pub async fn clear(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    repl.host.clear();
    Ok(())
}

pub async fn resume(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let folder = repl.host.config().folders.conversations();
    match (arguments, repl.input) {
        ([], LineSource::Terminal) => repl.console.drive(repl.host.resume_picked()).await?,
        ([], LineSource::Pipe) => {
            let recent = store::list(&folder).into_iter().take(RECENT);
            let rows = recent
                .map(|saved| lists::conversation(&saved, &[]))
                .collect();
            lists::print(
                &mut repl.console.screen,
                rows,
                "saved conversations",
                Form::Text,
            );
        }
        ([id], _) => repl.host.resume(&store::find(&folder, id)?)?,
        _ => bail!(WrongUsage),
    }
    if repl.input == LineSource::Terminal {
        transcript::recap(repl);
    }
    Ok(())
}
