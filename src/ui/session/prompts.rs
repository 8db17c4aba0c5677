//! Servers' prompts, as commands.

use std::sync::Arc;

use anyhow::Result;

use super::commands::{COMMANDS, is_built_in};
use super::{Misuse, Session};
use crate::agent::input::Input;
use crate::mcp::Server;
use crate::mcp::catalog::Catalog;
use crate::mcp::offer::Prompt;
use crate::text::{shorten, suggestion};
use crate::ui::completion::PromptArgument;
use crate::ui::lists;
use crate::ui::screen::{DIM, Stream};
use crate::ui::words::split;

pub fn find_prompt<'a>(catalog: &'a Catalog, name: &str) -> Option<(&'a Arc<Server>, &'a Prompt)> {
    let mut prompts = catalog.prompts(is_built_in).into_iter();
    let found = prompts.find(|(command, server, prompt)| {
        command == name || name.split_once(':') == Some((server.name(), &prompt.name))
    });
    found.map(|(_, server, prompt)| (server, prompt))
}

fn unknown(catalog: &Catalog, name: &str, has_built_ins: bool) -> Misuse {
    let built_in = COMMANDS.iter().filter(|_| has_built_ins).map(|command| command.name.to_owned());
    let prompts = catalog.prompts(is_built_in).into_iter().map(|(name, ..)| name);
    let known: Vec<String> = built_in.chain(prompts).map(|name| format!("/{name}")).collect();
    let clashing: Vec<&str> =
        known.iter().map(String::as_str).filter(|known| known.ends_with(&format!(":{name}"))).collect();
    let hint = if clashing.is_empty() {
        suggestion(&format!("/{name}"), &known)
    } else {
        format!(" Use {}.", clashing.join(" or "))
    };
    let kind = if has_built_ins { "command" } else { "prompt" };
    Misuse(format!("there is no {kind} /{}.{hint} To send a slash, start with //.", shorten(name, 80)))
}

fn is_given(values: &[(String, String)], name: &str) -> bool {
    values.iter().any(|(key, _)| key == name)
}

/// Values without a name fill the remaining arguments in order.
fn inline_values(prompt: &Prompt, words: &[String]) -> Result<Vec<(String, String)>, String> {
    let (mut values, mut unnamed) = (Vec::new(), Vec::new());
    for word in words {
        match word.split_once('=').filter(|(key, _)| !key.contains(' ')) {
            Some((key, value)) if prompt.arguments.iter().any(|argument| argument.name == key) => {
                values.push((key.into(), value.into()))
            }
            Some((key, _)) => return Err(format!("it has no argument {key}.")),
            None => unnamed.push(word.clone()),
        }
    }
    for value in unnamed {
        let open = prompt.arguments.iter().find(|argument| !is_given(&values, &argument.name));
        values.push((
            open.ok_or("there are too many values; put quotes around one with spaces.")?.name.clone(),
            value,
        ));
    }
    Ok(values)
}

impl Session {
    /// Gets the prompt that `NAME arg=value` names. With no values given, a user is asked for the optional ones too.
    pub(super) async fn prompt_input(&mut self, line: &str, has_built_ins: bool) -> Result<Input> {
        let (words, catalog) = (split(line)?, self.agent.hub.catalog());
        let name = words.first().map_or("", String::as_str);
        let (server, prompt) =
            find_prompt(&catalog, name).ok_or_else(|| unknown(&catalog, name, has_built_ins))?;
        let usage = |fault: String| Misuse(format!("{fault} Use it as /{name} {}", lists::arguments(prompt)));
        let mut values = inline_values(prompt, &words[1..]).map_err(usage)?;
        let is_attended = self.console.reporter.attended;
        for argument in prompt.arguments.iter().filter(|argument| argument.required || words.len() == 1) {
            if is_attended && !is_given(&values, &argument.name) {
                self.console.screen.show(Stream::Err, DIM, "  ", &argument.description);
                let label = format!(
                    "{}{}: ",
                    crate::foreign::one_line(&argument.name),
                    if argument.required { "" } else { " (optional)" }
                );
                let suggest = PromptArgument::new(
                    server,
                    &prompt.name,
                    &argument.name,
                    values.clone(),
                    &tokio::runtime::Handle::current(),
                );
                let typed = self.editor()?.read(&label, suggest, false).await?.unwrap_or_default();
                values
                    .extend((!typed.trim().is_empty()).then(|| (argument.name.clone(), typed.trim().into())));
            }
            if argument.required && !is_given(&values, &argument.name) {
                return Err(usage(format!("the argument {} is required.", argument.name)).into());
            }
        }
        self.console.drive(self.agent.prompt(server, &prompt.name, values, &format!("/{line}"))).await
    }
}
