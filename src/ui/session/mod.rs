//! A run with servers: the chat, one question, or one of the commands that need no model.

mod call;
mod chat;
pub mod commands;
mod conversation;
mod models;
mod prompts;
mod servers;
mod setup;

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::console::{Console, Interrupted};
use super::editor::Editor;
use super::screen::Stream;
use crate::agent::input::{Input, MAX_ATTACHMENT};
use crate::agent::{Abort, Agent};
use crate::config::Settings;
use crate::config::endpoint::ModelName;
use crate::conversation::{Conversation, store};
use crate::files;
use crate::mcp::Hub;
use crate::platform::Supervisor;
pub use commands::List;
pub use prompts::find_prompt;
pub use servers::describe;

pub struct Session {
    pub console: Console,
    pub agent: Agent,
    supervisor: Supervisor,
    editor: Option<Editor>,
    /// Lines that were typed while we listened for the Enter that skips a wait.
    typed_ahead: std::collections::VecDeque<String>,
    /// The servers that the user has chosen not to wait for.
    skipped: Vec<Arc<crate::mcp::Server>>,
    is_at_prompt: bool,
}

/// An error in how a command was typed, which has its own exit status.
#[derive(Debug)]
pub struct Misuse(pub String);

impl std::fmt::Display for Misuse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}

impl Session {
    pub fn new(settings: Settings, is_ask: bool) -> Result<Self> {
        let (console, supervisor) = (Console::new(&settings, is_ask)?, Supervisor::default());
        let reporter = console.reporter.clone();
        settings.variables.warnings().for_each(|warning| reporter.warn(warning));
        let hub = Hub::new(&settings, reporter.clone(), supervisor.clone());
        let conversation = Conversation::new(&settings, &reporter);
        let agent = Agent::new(settings.into(), hub, conversation, reporter);
        Ok(Self {
            console,
            agent,
            supervisor,
            editor: None,
            typed_ahead: Default::default(),
            skipped: Vec::new(),
            is_at_prompt: false,
        })
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.agent.settings.clone()
    }

    fn editor(&mut self) -> Result<&Editor> {
        let settings = self.settings();
        let editor = match self.editor.take() {
            Some(editor) => editor,
            None => {
                let history =
                    (!settings.options.no_save).then(|| settings.folders.data.join("input_history"));
                Editor::start(history, settings.secrets.clone(), self.console.screen.layout(Stream::Err))?
            }
        };
        Ok(self.editor.insert(editor))
    }

    /// Opens the conversation that the options name, and starts the servers.
    async fn begin(&mut self) -> Result<()> {
        let settings = self.settings();
        let (options, folder) = (&settings.options, settings.folders.conversations());
        // Where it is missing or unreadable, that should be said before anything is started.
        settings.system_template()?;
        if let Some(path) = &options.messages {
            self.load_messages(path)?;
        } else if let Some(id) = &options.resume {
            self.resume(&store::find(&folder, id)?)?;
        } else if options.continue_latest {
            self.resume(&store::latest_in(&folder, &settings.folders.working)?)?;
        }
        self.start_servers().await
    }

    pub async fn ask(&mut self, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Misuse("the question is empty.".into()).into());
        }
        self.begin().await?;
        self.require_model().await?;
        let mut piped = Vec::new();
        if !std::io::stdin().is_terminal() {
            self.console.reporter.status("Reading standard input");
            let reading = tokio::task::spawn_blocking(|| {
                files::read_bounded(std::io::stdin(), MAX_ATTACHMENT, "standard input")
            });
            piped = self.console.drive(async { reading.await? }).await?;
        }
        self.wait_for_servers().await?;
        let mut input = match commands::command_line(text.trim()) {
            Some(line) => self.prompt_input(line, false).await?,
            None => self.question_input(text).await?,
        };
        if !piped.trim_ascii().is_empty() {
            self.agent.attach_piped(&mut input, &piped)?;
        }
        self.run_turn(input).await
    }

    async fn question_input(&mut self, text: &str) -> Result<Input> {
        let text = text.strip_prefix('/').filter(|rest| rest.starts_with('/')).unwrap_or(text);
        self.console.drive(self.agent.question(text)).await
    }

    /// Runs a turn, and again with another key if the user has one for a key that is refused.
    async fn run_turn(&mut self, mut input: Input) -> Result<()> {
        loop {
            let Err(error) = self.try_turn(input).await else { return Ok(()) };
            let Some(model) = self.agent.model.clone().filter(|model| !model.is_run_by_us()) else {
                return Err(error);
            };
            let provider = model.client().endpoint.provider;
            if !self.replace_refused_key(&error, provider).await? {
                return Err(error);
            }
            self.use_model(ModelName::Served(provider, model.name().into())).await?;
            if self.agent.conversation.history().turns().last().is_some_and(|turn| !turn.changes.is_empty()) {
                bail!("the turn stopped after it had changed something. Say how to go on.");
            }
            (_, input) = self.agent.undo()?;
        }
    }

    /// Offers a list that is narrowed by typing, or a numbered one where the cursor cannot be moved.
    async fn pick(&mut self, prompt: &str, labels: &[String]) -> Result<Option<usize>> {
        if !self.console.screen.is_rich(Stream::Err) {
            return self.console.ask(async |asker| asker.pick(prompt, labels).await).await;
        }
        self.console.catch_up();
        self.editor()?.pick(prompt, labels).await
    }

    async fn try_turn(&mut self, input: Input) -> Result<()> {
        let outcome = self.console.drive(self.agent.turn(input)).await;
        let abort = outcome
            .as_ref()
            .err()
            .map(|error| if error.is::<Interrupted>() { Abort::Cancelled } else { Abort::Failed(error) });
        self.agent.end_turn(abort);
        self.console.catch_up();
        outcome
    }

    /// `was_interrupted` leaves a moment for the cancellations to reach the servers.
    pub async fn close(&mut self, was_interrupted: bool) {
        if was_interrupted {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        self.agent.hub.close().await;
    }
}
