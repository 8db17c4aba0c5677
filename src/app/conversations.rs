//! `history` and `trace`, which read the folder of saved conversations.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::cli::{HistoryOptions, TraceFormat, TraceOptions};
use crate::config::Config;
use crate::conversation::{Extent, Query, References, Saved, Trace, store, trace};
use crate::host::Row;
use crate::text::{count, foreign};
use crate::ui::view::lists;
use crate::ui::{Forgotten, Progress, Screen, Stream};

/// How many conversations are read between two reports of progress.
const BATCH: usize = 500;

pub fn history(config: &Config, screen: &mut Screen, options: HistoryOptions) -> Result<()> {
    match (options.delete, options.delete_older_than) {
        (Some(id), _) => delete(config, screen, &id),
        (None, Some(days)) => delete_older(config, screen, days),
        (None, None) => list(config, screen, &options.words),
    }
}

fn list(config: &Config, screen: &mut Screen, words: &[String]) -> Result<()> {
    let saved = store::list(&config.folders.conversations());
    let query = Query::new(words)?;
    let row = |saved: &Saved| Some(Row::of_conversation(saved, &query.passages(saved)?));
    let mut rows = Vec::new();
    let progress = Progress::begin("Reading conversations", saved.len());
    for (number, batch) in saved.chunks(BATCH).enumerate() {
        progress.show(number * BATCH, screen);
        rows.par_extend(batch.par_iter().filter_map(row));
    }
    let what = match words {
        [] => "saved conversations",
        _ => "such conversations",
    };
    lists::print(screen, rows, what, config.options.output.form);
    Ok(())
}

fn delete(config: &Config, screen: &mut Screen, id: &str) -> Result<()> {
    let saved = store::find(&config.folders.conversations(), id)?;
    let mut forgotten = Forgotten::default();
    delete_one(&saved, &mut forgotten)?;
    forgotten.erase(config)?;
    screen.say(&format!("Deleted {}.", saved.id));
    Ok(())
}

fn delete_one(saved: &Saved, forgotten: &mut Forgotten) -> Result<()> {
    let questions = saved.questions();
    saved.delete()?;
    forgotten.add(&saved.id, &questions);
    Ok(())
}

fn delete_older(config: &Config, screen: &mut Screen, days: u32) -> Result<()> {
    let mut old = store::list(&config.folders.conversations());
    let limit = Duration::from_hours(24) * days;
    old.retain(|saved| saved.modified.elapsed().is_ok_and(|age| age > limit));
    let mut failures = Vec::new();
    let mut forgotten = Forgotten::default();
    let progress = Progress::begin("Deleting conversations", old.len());
    for (done, saved) in old.iter().enumerate() {
        progress.show(done, screen);
        if let Err(error) = delete_one(saved, &mut forgotten) {
            failures.push(format!("{error:#}"));
        }
    }
    forgotten.erase(config)?;
    let deleted = count(old.len() - failures.len(), "conversation");
    screen.say(&format!("Deleted {deleted}."));
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

pub fn trace(config: &Config, screen: &mut Screen, options: TraceOptions) -> Result<()> {
    let extent = match options.turn {
        Some(turn) => Extent::Turn(turn),
        None if options.full => Extent::Whole,
        None => Extent::Brief,
    };
    let saved = match &options.id {
        Some(id) => store::find(&config.folders.conversations(), id)?,
        None => latest(config, screen)?,
    };
    if options.follow {
        return follow(&saved, extent, screen);
    }
    let (bytes, contents) = saved.read_whole(References::Kept)?;
    if let Some(warning) = contents.damage_warning(&saved.path) {
        screen.warn(&warning);
    }
    let mut out = |text: &str| screen.write(Stream::Out, text.as_bytes());
    let shown = || Trace::new(&contents.lines).limited_to(extent);
    match options.format {
        TraceFormat::Markdown => trace::markdown::write(&shown()?, out),
        TraceFormat::Html => trace::html::write(&shown()?, out),
        TraceFormat::Jsonl => {
            for (number, line) in (1..).zip(String::from_utf8_lossy(&bytes).lines()) {
                if !contents.damaged.contains(&number) {
                    out(&(foreign::escape(line) + "\n"));
                }
            }
        }
    }
    Ok(())
}

fn follow(saved: &Saved, extent: Extent, screen: &mut Screen) -> Result<()> {
    let (mut follower, mut known_size) = (trace::markdown::Follower::default(), 0);
    loop {
        let size = std::fs::metadata(&saved.path)
            .context("the conversation is gone")?
            .len();
        if std::mem::replace(&mut known_size, size) != size {
            let (_, contents) = saved.read_whole(References::Kept)?;
            let trace = Trace::new(&contents.lines).limited_to(extent)?;
            follower.write_news(&trace, |text| screen.write(Stream::Out, text.as_bytes()));
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// This folder's latest conversation. Another folder's is taken only if it has none, and that is said.
fn latest(config: &Config, screen: &mut Screen) -> Result<Saved> {
    let folder = config.folders.conversations();
    if let Some(own) = store::latest_in(&folder, &config.folders.working) {
        return Ok(own);
    }
    let other = store::list(&folder).into_iter().next();
    let other = other.context("there is no saved conversation yet.")?;
    screen.warn(&format!(
        "This folder has no conversation, so this is {}, from {}.",
        other.id,
        other.beginning().folder
    ));
    Ok(other)
}
