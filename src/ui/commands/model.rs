//! The commands about the model and what it is told.

use anyhow::{Context, Result};

use crate::config::{Config, SYSTEM_FILE, shipped};
use crate::host::Chat;
use crate::platform::files;
use crate::text::foreign::one_line;
use crate::ui::input::external;
use crate::ui::{Console, PLAIN, Screen, Stream};

pub async fn list(console: &mut Console, chat: &mut Chat) -> Result<()> {
    let label = console.drive(chat.require_model()).await?.to_owned();
    let models = console.drive(chat.models()).await;
    let models = models.with_context(|| format!("the model is {label}, but cannot list others"))?;
    for (name, is_in_use) in models {
        let mark = if is_in_use { '*' } else { ' ' };
        console.screen.print(&format!("{mark} {}", one_line(&name)));
    }
    let hint = format!("The model is {label}. /model NAME or /model PROVIDER:NAME switches.");
    console.screen.hint(&hint);
    Ok(())
}

pub fn reasoning(screen: &mut Screen, chat: &mut Chat, effort: Option<&str>) {
    match effort {
        None => {}
        Some("default") => chat.set_reasoning(None),
        Some(effort) => chat.set_reasoning(Some(effort.into())),
    }
    let effort = chat.reasoning().unwrap_or("the model's default");
    screen.hint(&format!("The reasoning effort is {effort}."));
}

pub fn usage(screen: &mut Screen, chat: &Chat) {
    let all = chat.spending();
    if all.is_empty() {
        screen.say("No tokens have been used yet.");
    }
    for spending in all {
        screen.say(&spending.to_string());
    }
    if let Some(window) = chat.window() {
        screen.say(&format!("The window is {window} tokens."));
    }
}

pub fn context(screen: &mut Screen, chat: &Chat) -> Result<()> {
    let breakdown = chat.breakdown()?;
    let total = breakdown.iter().map(|(_, tokens)| tokens).sum::<usize>();
    for (kind, tokens) in &breakdown {
        let figures = format!("{tokens:>7} {:>3}% ", tokens * 100 / total.max(1));
        screen.show(Stream::Out, PLAIN, &figures, &one_line(kind));
    }
    let share = match chat.window() {
        Some(size) => format!("which is {}% of the window of {size}", total * 100 / size),
        None => "and the window is not known".into(),
    };
    screen.say(&format!("That is about {total} tokens, {share}."));
    Ok(())
}

/// The shipped prompt is first copied to the user's config folder, where it then applies everywhere.
pub async fn edit_system(console: &mut Console, config: &Config) -> Result<()> {
    let path = match config.prompt_files().template {
        Some((path, _)) => path,
        None => config.folders.config.join(SYSTEM_FILE),
    };
    if !path.exists() {
        files::replace(&path, shipped::PROMPT)?;
    }
    external::edit_file(console, &path).await?;
    let notice = format!("The next turn uses {}.", path.display());
    console.reporter.notice(notice);
    Ok(())
}
