//! `history`, `trace` and `replay`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use regex::Regex;

use super::Status;
use crate::agent::approval::Gate;
use crate::agent::replay::Replay;
use crate::config::Settings;
use crate::config::cli::TraceFormat;
use crate::conversation::trace::{self, Trace};
use crate::conversation::{record, store};
use crate::files::{self, MIB};
use crate::text::count;
use crate::ui::lists;
use crate::ui::screen::{Screen, Stream, WARNING};
use crate::ui::session::Session;

pub fn list(settings: &Settings, screen: &mut Screen, words: &[String]) -> Result<()> {
    let saved = store::list(&settings.folders.conversations());
    let rows = saved.iter().filter(|saved| saved.mentions_all(words)).map(lists::conversation).collect();
    lists::print(
        screen,
        rows,
        if words.is_empty() { "saved conversations" } else { "such conversations" },
        settings.options.json,
    );
    Ok(())
}

pub fn delete(settings: &Settings, screen: &mut Screen, id: &str) -> Result<()> {
    let saved = store::find(&settings.folders.conversations(), id)?;
    saved.delete()?;
    screen.say(&format!("Deleted {}.", saved.id));
    Ok(())
}

pub fn delete_older(settings: &Settings, screen: &mut Screen, days: u32) -> Result<()> {
    let mut old = store::list(&settings.folders.conversations());
    old.retain(|saved| saved.modified.elapsed().is_ok_and(|age| age > Duration::from_hours(24) * days));
    let failures: Vec<String> =
        old.iter().filter_map(|saved| saved.delete().err()).map(|error| format!("{error:#}")).collect();
    screen.say(&format!("Deleted {}.", count(old.len() - failures.len(), "conversation")));
    if !failures.is_empty() {
        bail!(failures.join("\n"));
    }
    Ok(())
}

pub fn trace(settings: &Settings, screen: &mut Screen, id: Option<&str>, format: TraceFormat) -> Result<()> {
    let folder = settings.folders.conversations();
    let saved = match id {
        Some(id) => store::find(&folder, id)?,
        None => store::list(&folder).into_iter().next().context("there is no saved conversation yet.")?,
    };
    let contents = saved.read()?;
    if let Some(line) = contents.damaged.first() {
        screen.show(
            Stream::Err,
            WARNING,
            "! ",
            &format!("{}:{line} is damaged, and is passed over.", saved.path.display()),
        );
    }
    let mut out = |text: &str| screen.write(Stream::Out, text.as_bytes());
    match format {
        TraceFormat::Markdown => trace::markdown::write(&Trace::new(&contents.lines), out),
        TraceFormat::Html => trace::html::write(&Trace::new(&contents.lines), out),
        TraceFormat::Jsonl => {
            for line in &contents.lines {
                out(&(crate::foreign::escape(&serde_json::to_string(line)?) + "\n"));
            }
        }
    }
    Ok(())
}

pub async fn replay(session: &mut Session, file: &Path, ignore: &[Regex]) -> Result<Status> {
    let (text, name) = (files::read_text(file, 1024 * MIB)?, file.display().to_string());
    // With a final newline, a torn last line counts as damage: a test must not pass on half of its calls.
    let recording = record::parse(format!("{}\n", text.trim()).as_bytes(), &name)?;
    if let Some(line) = recording.damaged.first() {
        bail!("{name}:{line}: this line is damaged. Record the conversation again.");
    }
    session.start_servers().await?;
    session.wait_for_servers().await?;
    let (settings, reporter) = (session.settings(), session.console.reporter.clone());
    let replay =
        Replay { hub: &session.agent.hub, gate: Gate { settings: &settings, reporter: &reporter }, ignore };
    let report = session.console.drive(async { Ok(replay.run(&recording.lines).await) }).await?;
    let summary =
        format!("Replayed {}: {}.", count(report.replayed, "call"), count(report.differences, "difference"));
    session.console.screen.print(&(report.text + &summary));
    Ok(if report.differences == 0 { Status::Done } else { Status::Failed })
}
