//! The commands that change the user's files, trust, approvals and logins.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;

use crate::config::{Config, Consent, SERVER_FILE, SYSTEM_FILE, Scope, ServerList, edit, shipped};
use crate::host::{Host, Row};
use crate::tools::Remembered;
use crate::ui::adding::show_and_trust;
use crate::ui::view::lists;
use crate::ui::{Console, Screen};

pub fn init(config: &Config, screen: &mut Screen) -> Result<()> {
    let above = config.folders.nearest(SERVER_FILE);
    for (name, is_new) in edit::write_starters(config)? {
        screen.say(&if is_new {
            format!("Wrote {name}.")
        } else {
            format!("Kept {name}, which is already there.")
        });
        if name == SERVER_FILE && is_new {
            if let Some(above) = &above {
                let path = above.path.display();
                screen.warn(&format!("In this folder, it takes the place of {path}."));
            }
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
    if (prompts.awaiting_trust.iter()).any(|file| file.path == Path::new(SYSTEM_FILE)) {
        screen.hint(&format!("The system prompt that you had is used in place of {SYSTEM_FILE}, until you run `hobnob trust` here."));
    }
    Ok(())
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
