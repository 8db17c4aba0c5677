//! The commands that change the user's files, trust, approvals and logins.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::cli::Add;
use crate::config::{
    Config, Consent, Definition, EntryOptions, SERVER_FILE, SYSTEM_FILE, Scope, ServerList, Shown,
    edit, shipped,
};
use crate::host::{Host, Row};
use crate::protocol::Problem;
use crate::text::foreign::{self, one_line};
use crate::tools::Remembered;
use crate::ui::view::lists;
use crate::ui::{Console, Screen, Stream};

pub fn init(config: &Config, screen: &mut Screen) -> Result<()> {
    for (name, is_new) in edit::write_starters(config)? {
        screen.say(&if is_new {
            format!("Wrote {name}.")
        } else {
            format!("Kept {name}, which is already there.")
        });
        if name == SERVER_FILE && is_new {
            for entry in shipped::ENTRIES.iter() {
                if let Ok(definition) = &entry.definition {
                    let consent =
                        Consent::for_entry(&config.folders.working, &entry.name, definition);
                    show_and_trust(vec![consent], config, screen)?;
                }
            }
        }
    }
    let prompts = config.prompt_files();
    if prompts.awaiting_trust.contains(&SYSTEM_FILE.into()) {
        screen.hint(&format!("Your own system prompt is used in place of {SYSTEM_FILE}, until you run `hobnob trust` here."));
    }
    Ok(())
}

/// Shows an entry that has just been written to `list`. One in any other file than the folder's needs no consent,
/// and a consent would cover its twin in the folder, which runs the folder's code.
pub(super) fn show_written(
    entry: Consent,
    list: &ServerList,
    config: &Config,
    screen: &mut Screen,
) -> Result<()> {
    if list.is_folders(config) {
        return show_and_trust(vec![entry], config, screen);
    }
    describe(&[entry.description], screen);
    Ok(())
}

/// Grants what the user has asked for by a command. The consent to an entry covers nothing that the folder's
/// `.env` steers it with, and not the folder itself.
fn show_and_trust(consents: Vec<Consent>, config: &Config, screen: &mut Screen) -> Result<()> {
    let (shown, ()) = Shown::by(consents, |items| describe(&items, screen));
    config.trust().grant(shown)
}

pub(super) fn describe(items: &[Vec<String>], screen: &mut Screen) {
    let lines = items.iter().flat_map(|item| foreign::outline(item));
    screen.queue(Stream::Out, lines);
    screen.paint(Vec::new());
}

/// Warns of a secret in an entry of a project's list, since such a file is often committed.
pub(super) fn warn_of_secrets(
    name: &str,
    definition: &Definition,
    list: &ServerList,
    config: &Config,
    screen: &mut Screen,
) {
    let entry = definition.to_entry().to_string();
    if !list.is_users(config) && definition.written_secrets().mask_json(entry.clone()) != entry {
        screen.warn(&format!(
            "{} holds a secret, which is now in {}. Before you commit that file, move the secret to .env and write ${{NAME}} in its place.",
            one_line(name),
            list.path.display()
        ));
    }
}

pub fn add(config: &Config, screen: &mut Screen, server: Add) -> Result<()> {
    let name = server.name.clone();
    let mut list = ServerList::for_adding(config, server.scope.into())?;
    let mut definition = definition_of(server.target, config.options.entry.clone())?;
    let mut changes = Vec::new();
    if list.is_users(config) {
        changes = edit::make_paths_absolute(&mut definition, &config.folders.working);
    }
    list.add(&name, &definition)?;
    save(&list, config, screen)?;
    screen.say(&format!("Added {name} to {}.", list.path.display()));
    for (typed, written) in changes {
        screen.say(&one_line(&format!(
            "{typed} is written as {written}, so that it is found from any folder."
        )));
    }
    let consent = Consent::for_entry(&config.folders.working, &name, &definition);
    let consent = consent.masking_secrets_of(&definition);
    show_written(consent, &list, config, screen)?;
    warn_of_secrets(&name, &definition, &list, config, screen);
    let in_use = config.configured_servers()?;
    match in_use.iter().find(|spec| spec.name == name) {
        Some(spec) if spec.is_folders && !list.is_folders(config) => {
            screen.warn(&format!(
                "In this folder, the folder's own entry named {name} takes its place."
            ));
        }
        Some(spec) if let Err(fault) = &spec.launch => {
            screen.hint(&format!("It cannot start yet: {fault}"))
        }
        Some(spec) if !config.trust().missing(&spec.consents)?.is_empty() => {
            screen.hint("It uses this folder's files, which hobnob asks about when it starts. `hobnob trust` accepts them.");
        }
        _ => {}
    }
    Ok(())
}

/// Saves a list that has been added to. The user's first takes the place of the shipped one, and that is said.
pub(super) fn save(list: &ServerList, config: &Config, screen: &mut Screen) -> Result<()> {
    if config.server_files()?.is_empty() {
        screen.hint("This list takes the place of the shipped servers. `hobnob add time -- hobnob serve time` adds one of them.");
    }
    list.save()
}

fn definition_of(mut target: Vec<String>, entry: EntryOptions) -> Result<Definition> {
    let first = target.remove(0);
    if first.starts_with("http://") || first.starts_with("https://") {
        let misuse = Problem::misuse("a URL takes only --header, given before it.");
        ensure!(target.is_empty() && entry.env.is_empty(), misuse);
        return Ok(Definition {
            url: Some(first),
            headers: entry.headers.into_iter().collect(),
            ..Definition::default()
        });
    }
    if !entry.headers.is_empty() {
        bail!(Problem::misuse("--header is for a server with a URL."));
    }
    if first.contains(' ') && !first.contains(['/', '\\']) {
        let advice = "give the command and its arguments as separate words.";
        bail!(Problem::misuse(advice));
    }
    let roots = entry.roots.iter().map(|root| root.display().to_string());
    Ok(Definition {
        command: Some(first),
        args: target,
        roots: roots.collect(),
        env: entry.env.into_iter().collect(),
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

pub fn trust(config: &Config, screen: &mut Screen) -> Result<()> {
    let consents = config.all_consents()?;
    screen.say("You now trust the following:");
    show_and_trust(consents, config, screen)
}

pub fn list_approvals(config: &Config, screen: &mut Screen) -> Result<()> {
    let row = |Remembered { server, name, .. }| Row {
        json: json!({"name": name, "server": server}),
        facts: format!("({server})"),
        description: String::new(),
        name,
    };
    let rows = Remembered::all(config)?.into_iter().map(row).collect();
    let form = config.options.output.form;
    lists::print(screen, rows, "remembered approvals", form);
    Ok(())
}

pub fn revoke_approval(config: &Config, screen: &mut Screen, tool: &str) -> Result<()> {
    if Remembered::revoke(config, tool)?.is_empty() {
        bail!("no approval of {tool} is remembered. `hobnob approvals` lists them.");
    }
    screen.say(&format!("{tool} will be asked about again."));
    Ok(())
}

pub async fn login(console: &mut Console, host: &Host, name: &str) -> Result<()> {
    console.drive(host.login(name)).await?;
    console.screen.say(&format!("Logged in to {name}."));
    Ok(())
}

pub async fn logout(console: &mut Console, host: &Host, name: &str) -> Result<()> {
    let had_login = console.drive(host.logout(name)).await?;
    console.screen.say(&if had_login {
        format!("Logged out of {name}.")
    } else {
        format!("There was no login to {name}.")
    });
    Ok(())
}
