//! Prompts and skills as commands: from `NAME arg=value`, or `NAME some words`, to what the host is asked.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;
use tokio::runtime::Handle;

use crate::host::{Servers, Shortcut, UserRequest};
use crate::mcp::{Catalog, Prompt, PromptArgument, Server};
use crate::protocol::Problem;
use crate::text::foreign::one_line;
use crate::text::{shorten, suggestion, words};
use crate::ui::input::editor::Suggest;
use crate::ui::screen::DIM;
use crate::ui::view::lists;
use crate::ui::{Console, Stream};

/// A prompt's arguments, by name.
type Values = Vec<(String, String)>;

/// The request for the prompt that `line` names. With no values in it, a user is asked for the optional ones too.
///
/// No prompt goes by a name in `taken`. `commands` are the other names that the user may have meant.
pub async fn request(
    console: &mut Console,
    servers: &mut Servers,
    line: &str,
    taken: &[&str],
    commands: &[&str],
) -> Result<UserRequest> {
    console.wait_for(servers.wait()).await?;
    let catalog = servers.hub().catalog();
    let mut shortcuts = Shortcut::all(&servers.config(), &catalog, taken);
    let (name, prose) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if let Some(index) = shortcuts
        .iter()
        .position(|shortcut| shortcut.name() == name)
    {
        return Ok(UserRequest::Shortcut {
            shortcut: shortcuts.swap_remove(index),
            words: prose.trim().into(),
            typed: format!("/{line}"),
        });
    }
    let commands: Vec<&str> = commands
        .iter()
        .copied()
        .chain(shortcuts.iter().map(Shortcut::name))
        .collect();
    let words = words::split(line)?;
    let (name, given) = words
        .split_first()
        .map_or(("", &[][..]), |(name, given)| (name.as_str(), given));
    let (server, prompt) = catalog
        .prompt(name, taken)
        .ok_or_else(|| unknown(name, &catalog, taken, &commands))?;
    let misuse = |fault: String| {
        Problem::misuse(format!(
            "{fault} Use it as /{name} {}",
            lists::arguments(prompt)
        ))
    };

    let mut values = inline_values(prompt, given).map_err(misuse)?;
    for argument in prompt
        .arguments
        .iter()
        .filter(|argument| argument.required || given.is_empty())
    {
        if console.reporter.is_attended() && !is_given(&values, &argument.name) {
            let suggest = ArgumentValues::new(
                server,
                prompt,
                &argument.name,
                values.clone(),
                Handle::current(),
            );
            values.extend(
                ask_for(console, argument, suggest)
                    .await?
                    .map(|value| (argument.name.clone(), value)),
            );
        }
        if argument.required && !is_given(&values, &argument.name) {
            bail!(misuse(format!(
                "the argument {} is required.",
                argument.name
            )));
        }
    }
    Ok(UserRequest::Prompt {
        server: server.clone(),
        name: prompt.name.clone(),
        arguments: values,
        typed: format!("/{line}"),
    })
}

async fn ask_for(
    console: &mut Console,
    argument: &PromptArgument,
    suggest: ArgumentValues,
) -> Result<Option<String>> {
    console
        .screen
        .show(Stream::Err, DIM, "  ", &argument.description);
    let label = format!(
        "{}{}: ",
        one_line(&argument.name),
        if argument.required { "" } else { " (optional)" }
    );
    let typed = console
        .read_value(&label, suggest)
        .await?
        .unwrap_or_default();
    Ok(Some(typed.trim().to_owned()).filter(|value| !value.is_empty()))
}

fn unknown(name: &str, catalog: &Catalog, taken: &[&str], commands: &[&str]) -> Problem {
    let prompts = catalog
        .prompts(taken)
        .into_iter()
        .map(|listed| listed.command);
    let known: Vec<String> = commands
        .iter()
        .map(|name| (*name).to_owned())
        .chain(prompts)
        .map(|name| format!("/{name}"))
        .collect();
    let qualified: Vec<&str> = known
        .iter()
        .map(String::as_str)
        .filter(|known| known.ends_with(&format!(":{name}")))
        .collect();
    let hint = if qualified.is_empty() {
        suggestion(&format!("/{name}"), &known)
    } else {
        format!(" Use {}.", qualified.join(" or "))
    };
    let kind = if commands.is_empty() {
        "prompt"
    } else {
        "command"
    };
    Problem::misuse(format!(
        "there is no {kind} /{}.{hint} To send a slash, start with //.",
        shorten(name, 80)
    ))
}

fn is_given(values: &Values, name: &str) -> bool {
    values.iter().any(|(given, _)| given == name)
}

/// Values without a name fill the remaining arguments in order.
fn inline_values(prompt: &Prompt, words: &[String]) -> Result<Values, String> {
    let mut values = Values::new();
    let mut unnamed = Vec::new();
    for word in words {
        match word.split_once('=').filter(|(name, _)| !name.contains(' ')) {
            Some((name, value))
                if prompt
                    .arguments
                    .iter()
                    .any(|argument| argument.name == name) =>
            {
                values.push((name.into(), value.into()));
            }
            Some((name, _)) => return Err(format!("it has no argument {name}.")),
            None => unnamed.push(word.clone()),
        }
    }
    for value in unnamed {
        let open = prompt
            .arguments
            .iter()
            .find(|argument| !is_given(&values, &argument.name));
        let open = open.ok_or("there are too many values; put quotes around one with spaces.")?;
        values.push((open.name.clone(), value));
    }
    Ok(values)
}

/// The values of one argument of a prompt, as its server suggests them.
pub struct ArgumentValues {
    server: Arc<Server>,
    prompt: String,
    argument: String,
    known: Values,
    runtime: Handle,
}

impl ArgumentValues {
    /// `known` holds the other arguments so far, which the suggestions may depend on.
    pub fn new(
        server: &Arc<Server>,
        prompt: &Prompt,
        argument: &str,
        known: Values,
        runtime: Handle,
    ) -> Self {
        Self {
            server: server.clone(),
            prompt: prompt.name.clone(),
            argument: argument.into(),
            known,
            runtime,
        }
    }
}

impl Suggest for ArgumentValues {
    fn complete(&self, typed: &str) -> (usize, Vec<String>) {
        let reference = json!({"type": "ref/prompt", "name": self.prompt});
        (
            0,
            self.runtime.block_on(self.server.complete(
                reference,
                &self.argument,
                typed,
                self.known.clone(),
            )),
        )
    }
}
