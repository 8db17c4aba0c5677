//! The commands that change the user's files, trust, approvals and logins.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::json;

use crate::config::cli::Add;
use crate::config::definition::Definition;
use crate::config::edit::{self, Scope, ServerList};
use crate::config::options::EntryOptions;
use crate::config::server_file::Entry;
use crate::config::trust::Consent;
use crate::config::{Config, SERVER_FILE, other_hosts, shipped};
use crate::error::Misuse;
use crate::foreign::{self, one_line};
use crate::host::Servers;
use crate::text::count;
use crate::tools::remembered::Remembered;
use crate::ui::console::Console;
use crate::ui::lists::{self, Row};
use crate::ui::screen::{Screen, Stream};

pub fn init(config: &Config, screen: &mut Screen) -> Result<()> {
    for (name, is_new) in edit::write_starters(config)? {
        screen.say(&if is_new {
            format!("Wrote {name}.")
        } else {
            format!("Kept {name}, which is already there.")
        });
        // The user has just asked for these entries.
        if name == SERVER_FILE && is_new {
            trust_entries(config, |name| {
                shipped::ENTRIES.iter().any(|entry| entry.name == name)
            })?;
        }
    }
    Ok(())
}

/// Gives the consents of the chosen entries alone, since the rest of the file may be a stranger's.
fn trust_entries(config: &Config, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    let specs = config
        .configured_servers()?
        .into_iter()
        .filter(|spec| is_chosen(&spec.name));
    let consents: Vec<Consent> = specs.flat_map(|spec| spec.consents).collect();
    if consents.is_empty() {
        Ok(())
    } else {
        config.trust(&consents)
    }
}

pub fn add(config: &Config, screen: &mut Screen, server: Add) -> Result<()> {
    let name = server.name.clone();
    let mut list = ServerList::for_adding(config, server.scope.into())?;
    let mut definition = definition_of(server.target, config.options.entry.clone())?;
    if list.is_users(config) {
        definition = edit::with_absolute_paths(definition, &config.folders.working);
    }
    list.add(&name, &definition)?;
    save(&list, config, screen)?;
    screen.say(&format!("Added {name} to {}.", list.path.display()));
    let written = config
        .configured_servers()?
        .into_iter()
        .find(|spec| spec.name == name);
    if let Some(Err(fault)) = written.map(|spec| spec.launch) {
        screen.hint(&format!("It cannot start yet: {fault}"));
    }
    trust_entries(config, |other| other == name)
}

/// Saves a list that has been added to. The user's first takes the place of the shipped one, and that is said.
fn save(list: &ServerList, config: &Config, screen: &mut Screen) -> Result<()> {
    if config.server_files()?.is_empty() {
        screen.hint("This list takes the place of the shipped servers. `hobnob add time -- hobnob serve time` adds one of them.");
    }
    list.save()
}

fn definition_of(
    mut target: Vec<String>,
    EntryOptions {
        env,
        headers: header,
        roots,
        ..
    }: EntryOptions,
) -> Result<Definition> {
    let first = target.remove(0);
    if first.starts_with("http://") || first.starts_with("https://") {
        if !target.is_empty() || !env.is_empty() {
            return Err(Misuse::error("a URL takes only --header, given before it."));
        }
        return Ok(Definition {
            url: Some(first),
            headers: header.into_iter().collect(),
            ..Definition::default()
        });
    }
    if !header.is_empty() {
        return Err(Misuse::error("--header is for a server with a URL."));
    }
    if first.contains(' ') && !first.contains(['/', '\\']) {
        return Err(Misuse::error(
            "give the command and its arguments as separate words.",
        ));
    }
    Ok(Definition {
        command: Some(first),
        args: target,
        roots: roots
            .iter()
            .map(|root| root.display().to_string())
            .collect(),
        env: env.into_iter().collect(),
        ..Definition::default()
    })
}

pub fn remove(config: &Config, screen: &mut Screen, name: &str, scope: Scope) -> Result<()> {
    let mut list = ServerList::for_removing(config, scope, name)?;
    list.remove(name)?;
    list.save()?;
    screen.say(&format!("Removed {name} from {}.", list.path.display()));
    Ok(())
}

/// Copies the servers of another host's file, or of each such file that is found.
pub async fn import(
    config: &Config,
    console: &mut Console,
    file: Option<PathBuf>,
    scope: Scope,
) -> Result<()> {
    let is_into_own_config = ServerList::for_adding(config, scope)?.path.is_absolute();
    let sources = match file {
        Some(path) => vec![(other_hosts::read(&path, config)?, path)],
        None => {
            chosen_sources(config, console, |path| {
                path.is_relative() && is_into_own_config
            })
            .await?
        }
    };
    if sources.iter().all(|(entries, _)| entries.is_empty()) {
        bail!("no servers were found. Name the other host's file: hobnob import FILE");
    }
    let mut list = ServerList::for_adding(config, scope)?;
    let mut imported = 0;
    for (entries, path) in sources {
        for entry in entries {
            let definition = entry
                .definition
                .map_err(anyhow::Error::msg)
                .map(Definition::without_approvals);
            match definition.and_then(|definition| list.add(&entry.name, &definition)) {
                Ok(()) => {
                    console.screen.say(&one_line(&format!(
                        "{} from {}",
                        entry.name,
                        path.display()
                    )));
                    imported += 1;
                }
                Err(error) => console
                    .reporter
                    .warn(format!("{} is passed over: {error}", entry.name)),
            }
        }
    }
    if imported > 0 {
        save(&list, config, &mut console.screen)?;
    }
    console.catch_up();
    console.screen.say(&format!(
        "Imported {} into {}, without approvals.",
        count(imported, "server"),
        list.path.display()
    ));
    Ok(())
}

/// The other hosts' files that have servers, less those that the user passes over.
async fn chosen_sources(
    config: &Config,
    console: &mut Console,
    is_strangers: impl Fn(&Path) -> bool,
) -> Result<Vec<(Vec<Entry>, PathBuf)>> {
    let reporter = console.reporter.clone();
    // The user's own config needs no consent, so a folder's file must not slip into it unasked.
    let needs_asking = |path: &Path| reporter.is_attended() || is_strangers(path);
    let mut chosen = Vec::new();
    for path in other_hosts::files(config) {
        let entries = other_hosts::read(&path, config)
            .inspect_err(|error| reporter.warn(format!("{error:#}")))
            .unwrap_or_default();
        let names: Vec<&str> = entries.iter().map(|entry| entry.name.as_str()).collect();
        let question = format!("Import {} from {}?", names.join(", "), path.display());
        if names.is_empty()
            || !needs_asking(&path)
            || console.wait_for(reporter.confirm(question)).await?
        {
            chosen.push((entries, path));
        } else {
            reporter.notice(format!(
                "Passed over. `hobnob import {}` imports it.",
                path.display()
            ));
        }
    }
    Ok(chosen)
}

pub fn trust(config: &Config, screen: &mut Screen) -> Result<()> {
    let consents = config.all_consents()?;
    config.trust(&consents)?;
    screen.say("You now trust the following:");
    screen.queue(
        Stream::Out,
        consents
            .iter()
            .flat_map(|consent| foreign::outline(&consent.description)),
    );
    screen.paint(Vec::new());
    Ok(())
}

pub fn list_approvals(config: &Config, screen: &mut Screen) -> Result<()> {
    let row = |Remembered { server, name, .. }| Row {
        json: json!({"name": name, "server": server}),
        facts: format!("({server})"),
        description: String::new(),
        name,
    };
    let rows = Remembered::all(config)?.into_iter().map(row).collect();
    lists::print(
        screen,
        rows,
        "remembered approvals",
        config.options.output.form,
    );
    Ok(())
}

pub fn revoke_approval(config: &Config, screen: &mut Screen, tool: &str) -> Result<()> {
    if Remembered::revoke(config, tool)?.is_empty() {
        bail!("no approval of {tool} is remembered. `hobnob approvals` lists them.");
    }
    screen.say(&format!("{tool} will be asked about again."));
    Ok(())
}

pub async fn login(console: &mut Console, servers: &Servers, name: &str) -> Result<()> {
    console.drive(servers.login(name)).await?;
    console.screen.say(&format!("Logged in to {name}."));
    Ok(())
}

pub async fn logout(console: &mut Console, servers: &Servers, name: &str) -> Result<()> {
    let had_login = console.drive(servers.logout(name)).await?;
    console.screen.say(&if had_login {
        format!("Logged out of {name}.")
    } else {
        format!("There was no login to {name}.")
    });
    Ok(())
}
