//! The commands that add to, rewind or leave the conversation.

use anyhow::{Result, bail, ensure};

use super::transcript::recap;
use super::{ask, is_piped};
use crate::config::Form;
use crate::host::{Chat, UserRequest};
use crate::text::count;
use crate::ui::input::external;
use crate::ui::screen::BOLD;
use crate::ui::view::lists;
use crate::ui::{Console, Stream};

/// How many conversations a bare `/resume` lists in a pipe.
const RECENT: usize = 15;

pub async fn edit(console: &mut Console, chat: &mut Chat) -> Result<()> {
    let text = external::edit_text(console, "", ".md").await?;
    ensure!(
        !text.is_empty(),
        "the message is empty, so nothing is sent."
    );
    console.screen.show(Stream::Err, BOLD, "You: ", &text);
    ask(console, chat, UserRequest::Text(text)).await
}

pub fn undo(chat: &mut Chat, wanted: usize) -> Result<()> {
    let turns = chat.turns();
    if wanted > turns.max(1) {
        bail!("this conversation has only {}.", count(turns, "turn"));
    }
    (0..wanted).try_for_each(|_| chat.undo())
}

pub async fn resume(console: &mut Console, chat: &mut Chat, id: Option<&str>) -> Result<()> {
    match id {
        Some(id) => chat.resume(id)?,
        None if is_piped() => {
            let rows = chat.recent_conversations(RECENT);
            lists::print(&mut console.screen, rows, "saved conversations", Form::Text);
        }
        None => console.drive(chat.resume_picked()).await?,
    }
    if !is_piped() {
        recap(console, chat);
    }
    Ok(())
}
