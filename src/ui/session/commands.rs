//! The slash commands, and servers' prompts as commands.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use clap::Parser;

use super::{Misuse, Session};
use crate::agent::approval::Gate;
use crate::agent::input::Input;
use crate::config::{SHIPPED_PROMPT, SYSTEM_FILE, cli};
use crate::conversation::trace::Trace;
use crate::conversation::{Conversation, store};
use crate::mcp::Server;
use crate::mcp::catalog::Catalog;
use crate::mcp::offer::Prompt;
use crate::text::{count, shorten, suggestion};
use crate::ui::completion::PromptArgument;
use crate::ui::lists;
use crate::ui::screen::{DIM, PLAIN, Stream};

pub struct Command {
    pub name: &'static str,
    pub usage: &'static str,
    pub about: &'static str,
}

const fn command(name: &'static str, usage: &'static str, about: &'static str) -> Command {
    Command { name, usage, about }
}

pub const COMMANDS: &[Command] = &[
    command("help", "", "Show this list"),
    command("tools", "", "List the tools"),
    command("call", "[TOOL] [name=value]...", "Call a tool yourself"),
    command("resources", "[URI]", "List the resources, or show one"),
    command("prompts", "", "List the prompts, each of which is a command too"),
    command("servers", "[on|off NAME]", "List the servers, or turn one on or off"),
    command("reload", "[NAME]", "Apply a changed config, or restart a server"),
    command("logs", "SERVER [--frames]", "Show a server's stderr, or its JSON-RPC frames"),
    command("login", "SERVER", "Log in to a remote server"),
    command("model", "[NAME]", "List the models, or switch to one"),
    command("system", "[edit]", "Show the system prompt, or edit it"),
    command("messages", "", "Print the history as JSON"),
    command("trace", "", "Show each request and call, with its time"),
    command("usage", "", "Show the tokens used"),
    command("compact", "", "Replace the history by a summary"),
    command("undo", "", "Take back the last turn"),
    command("retry", "", "Ask the last question again"),
    command("clear", "", "Start a new conversation"),
    command("resume", "[ID]", "Go on with a saved conversation"),
    command("exit", "", "Leave, as exit, quit and Ctrl-D do"),
];

const KEYS: &str = "@path attaches a file and @URI a resource. Tab completes, Ctrl-R searches earlier input, Alt-Enter \
    adds a line, and Ctrl-C cancels. // starts a message with a slash.";

#[derive(Clone, Copy)]
pub enum List {
    Servers,
    Tools,
    Resources,
    Prompts,
}

pub fn is_built_in(name: &str) -> bool {
    name == "quit" || COMMANDS.iter().any(|command| command.name == name)
}

/// What follows the slash, where the line is a command.
pub fn command_line(line: &str) -> Option<&str> {
    line.strip_prefix('/').filter(|rest| !rest.starts_with('/'))
}

pub fn find_prompt<'a>(catalog: &'a Catalog, name: &str) -> Option<(&'a Arc<Server>, &'a Prompt)> {
    let mut prompts = catalog.prompts(is_built_in).into_iter();
    let found = prompts.find(|(command, server, prompt)| {
        command == name || name.split_once(':') == Some((server.name(), &prompt.name))
    });
    found.map(|(_, server, prompt)| (server, prompt))
}

/// The command's name, and its values. Only quotes are special: a backslash belongs to a Windows path.
fn split(line: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars().peekable();
    while let Some(c) = characters.next() {
        let may_open = word.as_ref().is_none_or(|word| word.ends_with(['=', ':']) && !word.contains('{'));
        match (quote, c) {
            (Some('"'), '\\') => word
                .get_or_insert_default()
                .push(characters.next_if(|next| matches!(next, '"' | '\\')).unwrap_or(c)),
            (Some(open), _) if open == c => quote = None,
            (None, '"' | '\'') if may_open => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    if quote.is_some() {
        return Err(Misuse("a quote is not closed.".into()).into());
    }
    words.extend(word);
    Ok(words)
}

/// The words of a command that may still be unfinished, for completion.
pub fn words(line: &str) -> Option<Vec<String>> {
    split(line).ok().filter(|words| !words.is_empty())
}

impl Session {
    pub(super) async fn command(&mut self, line: &str) -> Result<()> {
        let words = split(line)?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        match words[..] {
            ["help" | "?"] | [] => self.help(),
            ["servers"] => self.list(List::Servers).await?,
            ["tools"] => self.list(List::Tools).await?,
            ["resources"] => self.list(List::Resources).await?,
            ["prompts"] => self.list(List::Prompts).await?,
            ["resources", uri] => self.read(uri, None, false).await?,
            ["call", ..] => {
                let call = cli::Call::try_parse_from(&words).map_err(|error| {
                    anyhow!("{}", crate::text::first_line(&error.to_string()).trim_start_matches("error: "))
                })?;
                self.call(call, false).await?;
            }
            ["servers", state @ ("on" | "off"), name] | ["servers", name, state @ ("on" | "off")] => {
                self.switch_server(name, state == "on").await?
            }
            ["reload"] => self.reload(None).await?,
            ["reload", name] => self.reload(Some(name)).await?,
            ["logs", name] => self.logs(name, false).await?,
            ["logs", name, "--frames"] | ["logs", "--frames", name] => self.logs(name, true).await?,
            ["login", name] => self.login(name).await?,
            ["model"] => self.list_models().await?,
            ["model", name] => self.switch_model(name).await?,
            ["system"] => {
                self.wait_for_servers().await?;
                self.console.screen.print(&self.agent.current_system()?);
            }
            ["system", "edit"] => self.edit_system().await?,
            ["messages"] => {
                self.wait_for_servers().await?;
                self.console.screen.json(&self.agent.dump()?);
            }
            ["trace"] => self.timeline()?,
            ["usage"] => self.usage(),
            ["compact"] => {
                self.require_model().await?;
                self.console.drive(self.agent.compact()).await?;
            }
            ["undo"] => drop(self.undo()?),
            ["retry"] => {
                self.require_model().await?;
                self.wait_for_servers().await?;
                let input = self.undo()?;
                self.run_turn(input).await?;
            }
            ["clear"] => {
                self.agent.set_conversation(Conversation::new(&self.agent.settings, &self.console.reporter));
                self.console.reporter.notice("This is a new conversation.");
            }
            ["resume"] => self.pick_conversation().await?,
            ["resume", id] => {
                self.switch_conversation(&store::find(&self.agent.settings.folders.conversations(), id)?)?
            }
            [name, ..] => {
                if let Some(Command { name, usage, .. }) =
                    COMMANDS.iter().find(|command| command.name == name)
                {
                    bail!("use it as /{name} {usage}");
                }
                self.wait_for_servers().await?;
                let input = self.prompt_input(line, true).await?;
                self.require_model().await?;
                self.run_turn(input).await?;
            }
        }
        self.console.catch_up();
        Ok(())
    }

    fn help(&mut self) {
        let screen = &mut self.console.screen;
        let is_narrow = screen.layout(Stream::Out).width.is_some_and(|width| width < 64);
        for Command { name, usage, about } in COMMANDS {
            let form = format!("/{name} {usage}");
            if is_narrow {
                screen.say(&form);
                screen.show(Stream::Out, DIM, "  ", about);
            } else {
                screen.show(Stream::Out, PLAIN, &format!("{form:<30}"), about);
            }
        }
        screen.say(&format!("\n{KEYS}"));
    }

    pub async fn list(&mut self, list: List) -> Result<()> {
        // At the prompt, `/servers` is how one sees who is still starting.
        if !(self.is_at_prompt && matches!(list, List::Servers)) {
            self.wait_for_servers().await?;
        }
        let (settings, catalog) = (self.settings(), self.agent.hub.catalog());
        let (rows, what) = match list {
            List::Servers => (lists::servers(&self.agent.hub), "servers"),
            List::Tools => (
                lists::tools(&catalog, &Gate { settings: &settings, reporter: &self.console.reporter }),
                "tools",
            ),
            List::Resources => (lists::resources(&catalog), "resources"),
            List::Prompts => (lists::prompts(&catalog), "prompts"),
        };
        lists::print(&mut self.console.screen, rows, what, settings.options.json);
        Ok(())
    }

    /// Runs `NAME arg=value` as a server's prompt. Values without a name fill the arguments in order.
    pub(super) async fn prompt_input(&mut self, line: &str, has_built_ins: bool) -> Result<Input> {
        let (words, catalog) = (split(line)?, self.agent.hub.catalog());
        let name = words.first().map_or("", String::as_str);
        let Some((server, prompt)) = find_prompt(&catalog, name) else {
            let built_in = COMMANDS.iter().filter(|_| has_built_ins).map(|command| command.name.to_owned());
            let known: Vec<String> = built_in
                .chain(catalog.prompts(is_built_in).into_iter().map(|(name, ..)| name))
                .map(|name| format!("/{name}"))
                .collect();
            let clashing: Vec<&str> = known
                .iter()
                .map(String::as_str)
                .filter(|known| known.ends_with(&format!(":{name}")))
                .collect();
            let hint = if clashing.is_empty() {
                suggestion(&format!("/{name}"), &known)
            } else {
                format!(" Use {}.", clashing.join(" or "))
            };
            let kind = if has_built_ins { "command" } else { "prompt" };
            return Err(Misuse(format!(
                "there is no {kind} /{}.{hint} To send a slash, start with //.",
                shorten(name, 80)
            ))
            .into());
        };
        let usage = |fault: String| Misuse(format!("{fault} Use it as /{name} {}", lists::arguments(prompt)));
        let (named, unnamed): (Vec<&String>, Vec<&String>) = words[1..]
            .iter()
            .partition(|word| word.split_once('=').is_some_and(|(key, _)| !key.contains(' ')));
        let mut values: Vec<(String, String)> = named
            .iter()
            .filter_map(|word| word.split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        if let Some((key, _)) =
            values.iter().find(|(key, _)| !prompt.arguments.iter().any(|argument| argument.name == *key))
        {
            return Err(usage(format!("it has no argument {key}.")).into());
        }
        let open: Vec<_> = prompt
            .arguments
            .iter()
            .filter(|argument| !values.iter().any(|(key, _)| *key == argument.name))
            .collect();
        if unnamed.len() > open.len() {
            return Err(usage("there are too many values; put quotes around one with spaces.".into()).into());
        }
        values.extend(
            open.iter().zip(&unnamed).map(|(argument, value)| (argument.name.clone(), (*value).clone())),
        );

        let asks_for_all = words.len() == 1 && self.console.reporter.attended;
        for argument in open[unnamed.len()..].iter().filter(|argument| argument.required || asks_for_all) {
            let missing = || usage(format!("the argument {} is required.", argument.name));
            if !self.console.reporter.attended {
                return Err(missing().into());
            }
            self.console.screen.show(Stream::Err, DIM, "  ", &argument.description);
            let label = crate::foreign::one_line(&format!(
                "{}{}:",
                argument.name,
                if argument.required { "" } else { " (optional)" }
            ));
            let suggest = PromptArgument::new(
                server,
                &prompt.name,
                &argument.name,
                values.clone(),
                &tokio::runtime::Handle::current(),
            );
            match self
                .editor()?
                .read(&format!("{label} "), suggest, false)
                .await?
                .filter(|value| !value.trim().is_empty())
            {
                Some(value) => values.push((argument.name.clone(), value.trim().into())),
                None if argument.required => return Err(missing().into()),
                None => {}
            }
        }
        self.console.drive(self.agent.prompt(server, &prompt.name, values, &format!("/{line}"))).await
    }

    /// The shipped prompt is first copied to the user's config folder, where it then applies everywhere.
    async fn edit_system(&mut self) -> Result<()> {
        let settings = self.settings();
        let path = settings.system_file().unwrap_or_else(|| settings.folders.config.join(SYSTEM_FILE));
        if !path.exists() {
            crate::files::replace(&path, SHIPPED_PROMPT)?;
        }
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| settings.variables.real(name))
            .unwrap_or(crate::platform::DEFAULT_EDITOR);
        let words = if std::path::Path::new(editor).is_file() { vec![editor.into()] } else { split(editor)? };
        let words: Vec<_> =
            words.into_iter().map(Into::into).chain([path.clone().into_os_string()]).collect();
        self.console.hand_over(&words).await.context("set EDITOR to your editor")?;
        self.console.reporter.notice(format!("The next turn uses {}.", path.display()));
        Ok(())
    }

    fn timeline(&mut self) -> Result<()> {
        let lines = Trace::new(&self.agent.conversation.lines()?).timeline();
        if lines.is_empty() {
            bail!("there is no turn to trace yet.");
        }
        self.console.screen.print(&lines.join("\n"));
        if !self.agent.settings.options.no_save {
            self.console
                .screen
                .hint(&format!("`hobnob trace {}` shows every request in full.", self.agent.conversation.id));
        }
        Ok(())
    }

    fn usage(&mut self) {
        let history = self.agent.conversation.history();
        let window = self
            .agent
            .model
            .as_ref()
            .and_then(|model| model.window)
            .map(|tokens| format!(" The window is {tokens} tokens."));
        self.console.screen.say(&format!(
            "{}: {}.{}",
            count(history.requests, "request"),
            history.usage,
            window.unwrap_or_default()
        ));
    }

    fn undo(&mut self) -> Result<Input> {
        let (turn, input) = self.agent.undo()?;
        let reporter = &self.console.reporter;
        reporter.notice(format!("Took back: {}", shorten(&crate::foreign::one_line(&turn.question), 200)));
        for call in turn.changes {
            reporter.warn(format!(
                "Whatever this changed remains in effect: {} {}",
                call.name,
                shorten(&call.arguments.to_string(), 300)
            ));
        }
        Ok(input)
    }

    async fn pick_conversation(&mut self) -> Result<()> {
        let mut saved = store::list(&self.agent.settings.folders.conversations());
        saved.retain(|saved| saved.id != self.agent.conversation.id);
        saved.truncate(15);
        let rows: Vec<_> = saved.iter().map(lists::conversation).collect();
        if !self.is_at_prompt || rows.is_empty() {
            lists::print(&mut self.console.screen, rows, "other conversations", false);
            return Ok(());
        }
        let labels: Vec<String> =
            rows.iter().map(|row| format!("{} {}", row.name, row.description)).collect();
        match self.console.ask(async |asker| asker.pick("Conversation:", &labels).await).await? {
            Some(index) => self.switch_conversation(&saved[index]),
            None => Ok(()),
        }
    }

    fn switch_conversation(&mut self, saved: &store::Saved) -> Result<()> {
        if saved.id == self.agent.conversation.id {
            bail!("that is this conversation.");
        }
        self.resume(saved)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_quotes_that_start_a_value_are_special() {
        let words = super::split(r#"call a="x \"y\"" b='1 2' c=it's d=C:\dir e={"k":"v"} """#).unwrap();
        assert_eq!(words, ["call", r#"a=x "y""#, "b=1 2", "c=it's", r"d=C:\dir", r#"e={"k":"v"}"#, ""]);
        assert!(super::split("call a='open").is_err());
    }
}
