//! Prompts and skills as commands: from `NAME arg=value`, or `NAME some words`, to what the chat is asked.

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;

use super::prompt_input::PromptInput;
use crate::host::{Chat, Effort, Shortcut, UserRequest};
use crate::protocol::Problem;
use crate::text::foreign::one_line;
use crate::text::{shorten, suggestion};
use crate::ui::input::editor::Typed;
use crate::ui::input::suggestions::Suggestions;
use crate::ui::screen::DIM;
use crate::ui::{Console, Stream};

/// The request for the prompt that `line` names. With no values in it, a user is asked for the optional ones too.
///
/// `commands` are the other names that the user may have meant.
pub async fn request(
    console: &mut Console,
    chat: &mut Chat,
    line: &str,
    commands: &[&str],
) -> Result<UserRequest> {
    let (name, prose) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    console.wait_for(chat.wait_for_shortcut(name)).await?;
    let takes_prose =
        |shortcut: &Shortcut| shortcut.name() == name && shortcut.arguments().is_none();
    let (shortcut, given) = match chat.shortcuts().into_iter().find(takes_prose) {
        Some(shortcut) => (shortcut, PromptInput::after(prose.trim())),
        None => {
            // A server's name may have a space in it.
            let quoted = line.strip_prefix('"').and_then(|rest| rest.split_once('"'));
            let (name, prose) = quoted.unwrap_or((name, prose));
            let Some(prompt) = chat.served_prompt(name) else {
                bail!(unknown(name, chat, commands));
            };
            let given = values_for(&prompt, prose.trim(), console, chat).await?;
            (prompt, given)
        }
    };
    Ok(UserRequest::Shortcut {
        shortcut,
        words: given.words,
        arguments: given.values,
        typed: format!("/{line}"),
    })
}

async fn values_for(
    prompt: &Shortcut,
    given: &str,
    console: &mut Console,
    chat: &Chat,
) -> Result<PromptInput> {
    let arguments = prompt.arguments().unwrap_or_default();
    let usage = format!("Use it as /{} {}", prompt.name(), prompt.usage());
    let misuse = |fault: anyhow::Error| Problem::misuse(format!("{fault} {usage}"));
    let PromptInput { mut values, words } = PromptInput::read(given, arguments).map_err(misuse)?;
    for argument in arguments {
        let name = &argument.name;
        let is_wanted = (argument.required || given.is_empty()) && !values.contains_key(name);
        if is_wanted && console.reporter.is_attended() {
            let suggest = async |typed: &str, effort| {
                let mut found = Suggestions::default();
                if effort == Effort::Full {
                    found.candidates = chat.values(prompt, (name, typed), &values).await;
                }
                found
            };
            let about = &argument.description;
            console.screen.show(Stream::Err, DIM, "  ", about);
            let need = if argument.required { "" } else { " (optional)" };
            let label = format!("{}{need}: ", one_line(name));
            let typed = console
                .editor
                .read(&mut console.screen, &label, "", None, suggest);
            if let Typed::Line(value) | Typed::Unfinished(value) = typed.await?
                && !value.trim().is_empty()
            {
                values.insert(name.clone(), value.trim().into());
            }
        }
        if argument.required && !values.contains_key(name) {
            bail!(misuse(anyhow!("the argument {name} is required.")));
        }
    }
    Ok(PromptInput { values, words })
}

fn unknown(name: &str, chat: &Chat, commands: &[&str]) -> Problem {
    let shortcuts = chat.shortcuts();
    let names = commands.iter().copied();
    let names = names.chain(shortcuts.iter().map(Shortcut::name));
    let known = names.map(|name| format!("/{name}")).collect_vec();
    let ending = format!(":{name}");
    let mut qualified = known.iter().filter(|one| one.ends_with(&ending));
    let near = match &*qualified.join(" or ") {
        "" => suggestion(&format!("/{name}"), &known),
        qualified => format!(" Use {qualified}."),
    };
    let kind = match commands {
        [] => "prompt",
        _ => "command",
    };
    let name = shorten(name, 80);
    Problem::misuse(format!(
        "there is no {kind} /{name}.{near} To send a slash, start with //."
    ))
}
