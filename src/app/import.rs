//! `hobnob import`: copying other hosts' servers into a list of ours.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::config::registry::Published;
use crate::config::{Config, Consent, Definition, Scope, ServerList, import, workspace};
use crate::text::count;
use crate::text::foreign::one_line;
use crate::ui::Console;
use crate::ui::adding::{Addition, describe, note_if_first, show_written, warn_of_secrets};

/// A file to import.
struct ForeignFile {
    path: PathBuf,
    entries: Vec<import::ForeignEntry>,
    /// Whether the user wrote it, named it or said yes to it. A file that was found in this folder may be a stranger's.
    is_vouched_for: bool,
}

/// Copies the servers of another host's file, or of each such file that is found.
pub async fn run(
    config: &Config,
    console: &mut Console,
    file: Option<PathBuf>,
    scope: Scope,
) -> Result<()> {
    if let Some(path) = &file
        && let Some(published) = Published::in_file(path)?
    {
        let addition = Addition::of_published(&published, config, Definition::default())?;
        return addition.write(scope, config, &mut console.screen);
    }
    let reporter = console.reporter.clone();
    let needs_no_consent = ServerList::for_adding(config, scope)?.needs_no_consent();
    let mut sources = match file {
        Some(path) => vec![ForeignFile {
            entries: import::read(&path, config)?,
            path,
            is_vouched_for: true,
        }],
        None => found_sources(config, console).await?,
    };
    sources.retain(|source| {
        let would_run_unasked = needs_no_consent && !source.is_vouched_for;
        if would_run_unasked {
            reporter.notice(passed_over(&source.path));
        }
        !would_run_unasked
    });
    if sources.iter().all(|source| source.entries.is_empty()) {
        bail!("there is nothing to import. You can name the other host's file: hobnob import FILE");
    }

    let mut list = ServerList::for_adding(config, scope)?;
    let mut copied = Vec::new();
    for source in &sources {
        for entry in &source.entries {
            match copy(entry, &source.path, &mut list, config) {
                Ok(definition) => copied.push((source, entry, definition)),
                Err(error) => reporter.warn(format!("{} is passed over: {error}", entry.name)),
            }
        }
    }
    console.catch_up();
    let screen = &mut console.screen;
    if !copied.is_empty() {
        note_if_first(config, screen)?;
        list.save()?;
    }
    for (source, entry, definition) in &copied {
        let name = &entry.name;
        let mut origin = format!("{name} from {}", source.path.display());
        if definition.disabled {
            origin += ", disabled";
        }
        screen.say(&one_line(&origin));
        if source.is_vouched_for {
            let consent = consent_to(name, definition, &source.path, &list.folder, config);
            show_written(consent, &list, config, screen)?;
        }
        if !entry.unread_keys.is_empty() {
            screen.warn(&one_line(&format!(
                "{name} comes without what these settings did in the other host: {}.",
                entry.unread_keys.join(", ")
            )));
        }
        warn_of_secrets(name, definition, &list, config, screen);
    }
    screen.say(&format!(
        "Imported {} into {}, without approvals.",
        count(copied.len(), "server"),
        list.path.display()
    ));
    Ok(())
}

/// A file in the working folder may be a stranger's, so nothing of its commands is hidden.
fn consent_to(
    name: &str,
    definition: &Definition,
    file: &Path,
    folder: &Path,
    config: &Config,
) -> Consent {
    let consent = Consent::for_entry(folder, name, definition);
    if !config.folders.home.starts_with(folder)
        && workspace::check_inside(&config.folders.working.join(file), folder).is_ok()
    {
        consent
    } else {
        consent.masking_secrets_of(definition)
    }
}

fn copy(
    entry: &import::ForeignEntry,
    file: &Path,
    list: &mut ServerList,
    config: &Config,
) -> Result<Definition> {
    let definition = entry.definition.clone().map_err(anyhow::Error::msg)?;
    let mut definition = definition.without_approvals();
    if workspace::check_inside(file, &config.folders.working).is_ok() {
        list.start_here(&mut definition, config);
    }
    list.add(&entry.name, &definition)?;
    Ok(definition)
}

/// The other hosts' files that have servers, less those that the user passes over.
async fn found_sources(config: &Config, console: &mut Console) -> Result<Vec<ForeignFile>> {
    let reporter = console.reporter.clone();
    let mut chosen = Vec::new();
    for path in import::other_hosts_files(config) {
        let entries = import::read(&path, config)
            .inspect_err(|error| reporter.warn(format!("{error:#}")))
            .unwrap_or_default();
        if entries.is_empty() {
            continue;
        }
        if reporter.is_attended() {
            console.catch_up();
            for entry in &entries {
                if let Ok(definition) = entry.definition.clone().map(Definition::without_approvals)
                {
                    let consent = consent_to(
                        &entry.name,
                        &definition,
                        &path,
                        &config.folders.working,
                        config,
                    );
                    describe(&[consent.description], &mut console.screen);
                }
            }
            let question = format!("Import these from {}?", path.display());
            if !console.wait_for(reporter.confirm(question)).await? {
                reporter.notice(passed_over(&path));
                continue;
            }
        }
        chosen.push(ForeignFile {
            is_vouched_for: reporter.is_attended() || path.is_absolute(),
            path,
            entries,
        });
    }
    Ok(chosen)
}

fn passed_over(path: &Path) -> String {
    let path = path.display();
    format!("Passed over. `hobnob import {path}` imports it.")
}
