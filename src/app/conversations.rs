//! `history` and `trace`, which read the folder of saved conversations.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::config::Config;
use crate::config::cli::TraceFormat;
use crate::conversation::record::References;
use crate::conversation::search::Query;
use crate::conversation::store::{self, Saved};
use crate::conversation::trace::{self, Extent, Trace};
use crate::text::count;
use crate::ui::lists;
use crate::ui::screen::{Screen, Stream};

pub fn list(config: &Config, screen: &mut Screen, words: &[String]) -> Result<()> {
    let saved = store::list(&config.folders.conversations());
    let query = Query::new(words)?;
    let rows = saved
        .iter()
        .filter_map(|saved| Some(lists::conversation(saved, &query.passages(saved)?)))
        .collect();
    lists::print(
        screen,
        rows,
        if words.is_empty() {
            "saved conversations"
        } else {
            "such conversations"
        },
        config.options.output.form,
    );
    Ok(())
}

pub fn delete(config: &Config, screen: &mut Screen, id: &str) -> Result<()> {
    let saved = store::find(&config.folders.conversations(), id)?;
    saved.delete()?;
    screen.say(&format!("Deleted {}.", saved.id));
    Ok(())
}

pub fn delete_older(config: &Config, screen: &mut Screen, days: u32) -> Result<()> {
    let mut old = store::list(&config.folders.conversations());
    old.retain(|saved| {
        saved
            .modified
            .elapsed()
            .is_ok_and(|age| age > Duration::from_hours(24) * days)
    });
    let failures: Vec<String> = old
        .iter()
        .filter_map(|saved| saved.delete().err())
        .map(|error| format!("{error:#}"))
        .collect();
    screen.say(&format!(
        "Deleted {}.",
        count(old.len() - failures.len(), "conversation")
    ));
    if !failures.is_empty() {
        bail!(failures.join("\n"));
    }
    Ok(())
}

pub fn trace(
    config: &Config,
    screen: &mut Screen,
    id: Option<&str>,
    format: TraceFormat,
    extent: Extent,
) -> Result<()> {
    let saved = match id {
        Some(id) => store::find(&config.folders.conversations(), id)?,
        None => latest(config, screen)?,
    };
    let (bytes, contents) = saved.read_whole(References::Kept)?;
    if let Some(line) = contents.damaged.first() {
        screen.warn(&format!(
            "{}:{line} is damaged, and is passed over.",
            saved.path.display()
        ));
    }
    let mut out = |text: &str| screen.write(Stream::Out, text.as_bytes());
    match format {
        TraceFormat::Markdown => {
            trace::markdown::write(&Trace::new(&contents.lines).limited_to(extent)?, out)
        }
        TraceFormat::Html => {
            trace::html::write(&Trace::new(&contents.lines).limited_to(extent)?, out)
        }
        TraceFormat::Jsonl => {
            for (number, line) in (1..).zip(String::from_utf8_lossy(&bytes).lines()) {
                if !contents.damaged.contains(&number) {
                    out(&(crate::foreign::escape(line) + "\n"));
                }
            }
        }
    }
    Ok(())
}

/// This folder's latest conversation. Another folder's is taken only if it has none, and that is said.
fn latest(config: &Config, screen: &mut Screen) -> Result<Saved> {
    let folder = config.folders.conversations();
    if let Some(own) = store::latest_in(&folder, &config.folders.working) {
        return Ok(own);
    }
    let other = store::list(&folder)
        .into_iter()
        .next()
        .context("there is no saved conversation yet.")?;
    screen.warn(&format!(
        "This folder has no conversation, so this is {}, from {}.",
        other.id,
        other.beginning().folder
    ));
    Ok(other)
}
