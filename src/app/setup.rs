//! The commands that change the user's files, trust and approvals.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;

use crate::agent::approval::Remembered;
use crate::config::cli::Add;
use crate::config::definition::Definition;
use crate::config::edit::{self, ServerList};
use crate::config::{Settings, server_file};
use crate::text::count;
use crate::ui::console::Console;
use crate::ui::lists::{self, Row};
use crate::ui::screen::{Screen, Stream};
use crate::ui::session::{Misuse, describe};

/// What it writes equals the shipped entries, which need no consent.
pub fn init(screen: &mut Screen) -> Result<()> {
    for (name, is_new) in edit::write_starters()? {
        screen.say(&if is_new {
            format!("Wrote {name}.")
        } else {
            format!("Kept {name}, which is already there.")
        });
    }
    Ok(())
}

pub fn add(
    settings: &Settings,
    screen: &mut Screen,
    Add { name, env, header, mut target }: Add,
) -> Result<()> {
    let misuse = |message: &str| Err(Misuse(message.into()).into());
    let (first, is_url) =
        (target.remove(0), |word: &str| word.starts_with("http://") || word.starts_with("https://"));
    let definition = match is_url(&first) {
        true if !target.is_empty() || !env.is_empty() => {
            return misuse("a URL takes only --header, given before it.");
        }
        true => {
            Definition { url: Some(first), headers: header.into_iter().collect(), ..Definition::default() }
        }
        false if !header.is_empty() => return misuse("--header is for a server with a URL."),
        false if first.contains(' ') && !first.contains(['/', '\\']) => {
            return misuse("give the command and its arguments as separate words.");
        }
        false => Definition {
            command: Some(first),
            args: target,
            env: env.into_iter().collect(),
            ..Definition::default()
        },
    };
    let mut list = ServerList::open(settings)?;
    list.add(&name, &definition)?;
    list.save()?;
    screen.say(&format!("Added {name} to {}.", list.path.display()));
    // Just this entry: the rest of the file may be a stranger's.
    let written = settings.configured_servers()?.into_iter().find(|spec| spec.name == name);
    if let Some(fault) = written.as_ref().and_then(|spec| spec.launch.as_ref().err()) {
        screen.hint(&format!("It cannot start yet: {fault}"));
    }
    settings.trust(written.and_then(|spec| spec.consent).as_slice())
}

pub fn remove(settings: &Settings, screen: &mut Screen, name: &str) -> Result<()> {
    let mut list = ServerList::open(settings)?;
    list.remove(name)?;
    list.save()?;
    screen.say(&format!("Removed {name} from {}.", list.path.display()));
    Ok(())
}

pub async fn import(settings: &Settings, console: &mut Console, file: Option<PathBuf>) -> Result<()> {
    let mut sources = Vec::new();
    for path in file.clone().map_or_else(|| edit::other_hosts_files(settings), |file| vec![file]) {
        match server_file::read(&path) {
            Ok(entries) => sources.extend((!entries.is_empty()).then_some((path, entries))),
            Err(error) if file.is_none() => console.reporter.warn(format!("{error:#}")),
            Err(error) => return Err(error),
        }
    }
    if sources.is_empty() {
        bail!("no servers were found. Name the other host's file: hobnob import FILE");
    }
    let mut list = ServerList::open(settings)?;
    let mut imported = 0;
    for (path, entries) in sources {
        let names: Vec<&str> = entries.iter().map(|entry| &*entry.name).collect();
        let question =
            crate::foreign::one_line(&format!("Import {} from {}?", names.join(", "), path.display()));
        // The user's own config needs no consent, so a folder's file must not slip into it unasked.
        let needs_asking = console.reporter.attended || (path.is_relative() && list.path.is_absolute());
        if file.is_none() && needs_asking && !console.confirm(&question).await? {
            console.reporter.notice(format!("Passed over. `hobnob import {}` imports it.", path.display()));
            continue;
        }
        for entry in entries {
            let adding = entry.definition.map_err(anyhow::Error::msg).and_then(|definition| {
                list.add(&entry.name, &Definition { auto_approve: Vec::new(), ..definition })
            });
            match adding {
                Ok(()) => {
                    console.screen.say(&crate::foreign::one_line(&format!(
                        "{} from {}",
                        entry.name,
                        path.display()
                    )));
                    imported += 1;
                }
                Err(error) => console.reporter.warn(format!("{} is passed over: {error}", entry.name)),
            }
        }
    }
    if imported > 0 {
        list.save()?;
    }
    console.catch_up();
    console.screen.say(&format!(
        "Imported {} into {}, without approvals.",
        count(imported, "server"),
        list.path.display()
    ));
    Ok(())
}

pub fn trust(settings: &Settings, screen: &mut Screen) -> Result<()> {
    let servers = settings.configured_servers()?.into_iter().filter_map(|spec| spec.consent);
    let consents: Vec<_> = servers.chain(settings.model_consents()?).collect();
    if consents.is_empty() {
        screen.say("Nothing in this folder needs your trust.");
        return Ok(());
    }
    settings.trust(&consents)?;
    screen.say("Trusted, as it stands now:");
    describe(screen, Stream::Out, &consents);
    Ok(())
}

pub fn approvals(settings: &Settings, screen: &mut Screen, revoke: Option<&str>) -> Result<()> {
    let Some(tool) = revoke else {
        let row = |Remembered { server, name, .. }| Row {
            json: json!({"name": name, "server": server}),
            facts: format!("({server})"),
            description: String::new(),
            name,
        };
        lists::print(
            screen,
            Remembered::all(settings)?.into_iter().map(row).collect(),
            "remembered approvals",
            settings.options.json,
        );
        return Ok(());
    };
    if Remembered::revoke(settings, tool)?.is_empty() {
        bail!("no approval of {tool} is remembered. `hobnob approvals` lists them.");
    }
    screen.say(&format!("{tool} will be asked about again."));
    Ok(())
}
