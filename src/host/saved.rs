//! Choosing the saved conversation to go on with.

use anyhow::{Context, Result, bail};

use super::Host;
use crate::config::Mode;
use crate::conversation::{Saved, store};
use crate::protocol::{Hint, ListLength, Problem};
use crate::text::shorten;

/// How many conversations a list offers. A search finds older ones.
const OFFERED: usize = 500;

/// The latest of this folder.
pub fn latest(host: &Host) -> Result<Saved> {
    let config = host.config();
    let find = match config.options.mode {
        Mode::Chat => store::latest_chat_in,
        Mode::OneAnswer => store::latest_in,
    };
    find(&config.folders.conversations(), &config.folders.working)
        .context(Hint::ListConversations.after("this folder has no conversation to continue."))
}

/// The one that the user picks, from all but the one whose id is `present`.
pub async fn pick(host: &Host, present: &str) -> Result<Saved> {
    if !host.reporter.is_attended() {
        let cause = Problem::misuse("there is no terminal to pick at, so give an id.");
        bail!(Hint::ListConversations.after(cause));
    }
    let mut recent = store::list(&host.config().folders.conversations());
    recent.retain(|saved| saved.id != present);
    recent.truncate(OFFERED);
    if recent.is_empty() {
        bail!("there is no other conversation.");
    }
    let labels = recent.iter().map(label).collect();
    let choice = host
        .reporter
        .choose("Conversation:", labels, ListLength::Long);
    Ok(recent.swap_remove(choice.await?))
}

fn label(saved: &Saved) -> String {
    let beginning = saved.beginning();
    let folder = beginning.folder.rsplit(['/', '\\']).next().unwrap_or("");
    let kind = if beginning.is_scripted { "(ask) " } else { "" };
    let title = saved.title().unwrap_or(beginning.question);
    let time = saved.time().strftime("%F %H:%M");
    format!("{time} {folder}/ {kind}{}", shorten(&title, 200))
}
