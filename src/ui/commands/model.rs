//! The commands about the model and what it is told.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::chat::{Chat, WrongUsage};
use crate::config::{SYSTEM_FILE, shipped};
use crate::foreign::one_line;
use crate::text::count;
use crate::ui::words;

pub async fn model(chat: &mut Chat<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => list_models(chat).await,
        [name] => chat.console.drive(chat.host.switch_model(name)).await,
        _ => bail!(WrongUsage),
    }
}

async fn list_models(chat: &mut Chat<'_>) -> Result<()> {
    let model = chat.console.drive(chat.host.require_model()).await?;
    let label = model.label();
    let names = chat.console.drive(model.client().models()).await;
    let names = names.with_context(|| format!("the model is {label}, but cannot list others"))?;
    let line = |name: &String| {
        format!(
            "{} {}",
            if name == model.name() { '*' } else { ' ' },
            one_line(name)
        )
    };
    chat.console
        .screen
        .print(&names.iter().map(line).collect::<Vec<_>>().join("\n"));
    chat.console.screen.hint(&format!(
        "The model is {label}. /model NAME or /model PROVIDER:NAME switches."
    ));
    Ok(())
}

pub async fn usage(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    let history = chat.host.conversation().history();
    let window = chat.host.model().and_then(|model| model.profile().window);
    let window = window
        .map(|tokens| format!(" The window is {tokens} tokens."))
        .unwrap_or_default();
    chat.console.screen.say(&format!(
        "{}: {}.{window}",
        count(history.requests(), "request"),
        history.usage()
    ));
    Ok(())
}

pub async fn system(chat: &mut Chat<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => {
            let prompt = chat.console.drive(chat.host.system_prompt()).await?;
            chat.console.screen.print(&prompt);
            Ok(())
        }
        ["edit"] => edit_system(chat).await,
        _ => bail!(WrongUsage),
    }
}

/// The shipped prompt is first copied to the user's config folder, where it then applies everywhere.
async fn edit_system(chat: &mut Chat<'_>) -> Result<()> {
    let config = chat.host.config();
    let path = config
        .system_file()
        .found
        .map_or_else(|| config.folders.config.join(SYSTEM_FILE), |(path, _)| path);
    if !path.exists() {
        crate::files::replace(&path, shipped::PROMPT)?;
    }
    let named = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| config.variables.real(name));
    let editor = named.unwrap_or(crate::platform::DEFAULT_EDITOR);
    // The path of a program may hold spaces, and so may a command with options.
    let editor = if Path::new(editor).is_file() {
        vec![editor.into()]
    } else {
        words::split(editor)?
    };
    let command: Vec<OsString> = editor
        .into_iter()
        .map(Into::into)
        .chain([path.clone().into()])
        .collect();
    chat.console
        .hand_over(&command)
        .await
        .context("set EDITOR to your editor")?;
    chat.console
        .reporter
        .notice(format!("The next turn uses {}.", path.display()));
    Ok(())
}
