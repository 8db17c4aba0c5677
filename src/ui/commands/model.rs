//! The commands about the model and what it is told.

use anyhow::{Context, Result, bail};

use super::{Repl, WrongUsage};
use crate::config::{SYSTEM_FILE, shipped};
use crate::platform::files;
use crate::text::foreign::one_line;
use crate::ui::input::external;
use crate::ui::{PLAIN, Stream};

pub async fn model(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => list_models(repl).await,
        [name] => repl.console.drive(repl.chat.switch_model(name)).await,
        _ => bail!(WrongUsage),
    }
}

async fn list_models(repl: &mut Repl<'_>) -> Result<()> {
    let label = repl
        .console
        .drive(repl.chat.require_model())
        .await?
        .to_owned();
    let models = repl.console.drive(repl.chat.models()).await;
    let models = models.with_context(|| format!("the model is {label}, but cannot list others"))?;
    for (name, is_in_use) in models {
        let mark = if is_in_use { '*' } else { ' ' };
        repl.console
            .screen
            .print(&format!("{mark} {}", one_line(&name)));
    }
    repl.hint(&format!(
        "The model is {label}. /model NAME or /model PROVIDER:NAME switches."
    ))
}

pub async fn reasoning(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match *arguments {
        [] => {}
        ["default"] => repl.chat.set_reasoning(None),
        [effort] => repl.chat.set_reasoning(Some(effort.into())),
        _ => bail!(WrongUsage),
    }
    let effort = repl.chat.reasoning().unwrap_or("the model's default");
    repl.hint(&format!("The reasoning effort is {effort}."))
}

pub async fn usage(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    let all = repl.chat.spending();
    if all.is_empty() {
        repl.console.screen.say("No tokens have been used yet.");
    }
    for spending in all {
        repl.console.screen.say(&spending.to_string());
    }
    if let Some(window) = repl.chat.window() {
        repl.console
            .screen
            .say(&format!("The window is {window} tokens."));
    }
    Ok(())
}

pub async fn context(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    let breakdown = repl.console.drive(repl.chat.breakdown()).await?;
    let total = breakdown.iter().map(|(_, tokens)| tokens).sum::<usize>();
    let screen = &mut repl.console.screen;
    for (kind, tokens) in &breakdown {
        let share = tokens * 100 / total.max(1);
        screen.show(
            Stream::Out,
            PLAIN,
            &format!("{tokens:>7} {share:>3}% "),
            &one_line(kind),
        );
    }
    let share = match repl.chat.window() {
        Some(window) => format!(
            "which is {}% of the window of {window}",
            total * 100 / window
        ),
        None => "and the window is not known".into(),
    };
    screen.say(&format!("That is about {total} tokens, {share}."));
    Ok(())
}

pub async fn system(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => {
            let prompt = repl.console.drive(repl.chat.system_prompt()).await?;
            repl.console.screen.print(&prompt);
            Ok(())
        }
        ["edit"] => edit_system(repl).await,
        _ => bail!(WrongUsage),
    }
}

/// The shipped prompt is first copied to the user's config folder, where it then applies everywhere.
async fn edit_system(repl: &mut Repl<'_>) -> Result<()> {
    let config = repl.chat.config();
    let path = config
        .prompt_files()
        .template
        .map_or_else(|| config.folders.config.join(SYSTEM_FILE), |(path, _)| path);
    if !path.exists() {
        files::replace(&path, shipped::PROMPT)?;
    }
    external::edit_file(repl.console, &config, &path).await?;
    repl.console
        .reporter
        .notice(format!("The next turn uses {}.", path.display()));
    Ok(())
}
