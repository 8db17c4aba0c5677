//! The slash commands.

use anyhow::{Context, Result, anyhow, bail};
use clap::Parser;

use super::Session;
use crate::agent::approval::Gate;
use crate::config::{SHIPPED_PROMPT, SYSTEM_FILE, cli};
use crate::conversation::{Conversation, store};
use crate::ui::lists;
use crate::ui::screen::{DIM, PLAIN, Stream};
use crate::ui::words::split;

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
}
