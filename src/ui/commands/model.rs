//! The commands about the model and what it is told.

use anyhow::{Context, Result, bail};

use super::chat::{Chat, WrongUsage};
use crate::config::{SYSTEM_FILE, shipped};
use crate::foreign::one_line;
use crate::host::cost;
use crate::ui::external;
use crate::ui::screen::{PLAIN, Stream};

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

pub async fn reasoning(chat: &mut Chat<'_>, arguments: &[&str]) -> Result<()> {
    match *arguments {
        [] => {}
        ["default"] => chat.host.set_reasoning(None),
        [effort] => chat.host.set_reasoning(Some(effort.into())),
        _ => bail!(WrongUsage),
    }
    let config = chat.host.config();
    let effort = config
        .options
        .model
        .tuning
        .reasoning
        .as_deref()
        .unwrap_or("the model's default");
    chat.console
        .screen
        .hint(&format!("The reasoning effort is {effort}."));
    Ok(())
}

pub async fn usage(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    let all = cost::by_model(chat.host.conversation().history());
    if all.is_empty() {
        chat.console.screen.say("No tokens have been used yet.");
    }
    for spending in all {
        chat.console.screen.say(&spending.to_string());
    }
    if let Some(window) = chat.host.model().and_then(|model| model.profile().window) {
        chat.console
            .screen
            .say(&format!("The window is {window} tokens."));
    }
    Ok(())
}

pub async fn context(chat: &mut Chat<'_>, _: &[&str]) -> Result<()> {
    let breakdown = chat.console.drive(chat.host.breakdown()).await?;
    let total = breakdown.total();
    let screen = &mut chat.console.screen;
    for (kind, tokens) in &breakdown.0 {
        let share = tokens * 100 / total.max(1);
        screen.show(
            Stream::Out,
            PLAIN,
            &format!("{tokens:>7} {share:>3}% "),
            &one_line(kind),
        );
    }
    let share = match chat.host.model().and_then(|model| model.profile().window) {
        Some(window) => format!(
            "which is {}% of the window of {window}",
            total * 100 / window
        ),
        None => "and the window is not known".into(),
    };
    screen.say(&format!("That is about {total} tokens, {share}."));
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
        .prompt_files()
        .template
        .map_or_else(|| config.folders.config.join(SYSTEM_FILE), |(path, _)| path);
    if !path.exists() {
        crate::files::replace(&path, shipped::PROMPT)?;
    }
    external::edit_file(chat.console, &config, &path).await?;
    chat.console
        .reporter
        .notice(format!("The next turn uses {}.", path.display()));
    Ok(())
}
