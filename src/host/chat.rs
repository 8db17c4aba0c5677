//! A conversation with a model and servers. Each method is one thing that a user asks for, done whole.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::entering::ask_on_entering;
use super::environment::Environment;
use super::models::ModelChooser;
use super::servers::Servers;
use super::shortcuts::Shortcut;
use super::trial::Trial;
use super::{keys, saved};
use crate::agent::input::{Input, InputReader};
use crate::agent::{Agent, Breakdown, Inbox};
use crate::config::endpoint::ModelName;
use crate::config::options::{Mode, Start};
use crate::config::{Config, Origin};
use crate::conversation::Conversation;
use crate::conversation::history::Destination;
use crate::conversation::store::{self, Saved};
use crate::error::Cancelled;
use crate::event::{Answer, Reporter};
use crate::files::{self, MIB};
use crate::foreign::one_line;
use crate::llm::{self, Model, Need};
use crate::mcp::Server;
use crate::mcp::content::FileStore;
use crate::message::ToolCall;
use crate::text::{count, shorten};

const MAX_IMPORTED_HISTORY: usize = 64 * MIB;

/// The whole application, for any front end.
pub struct Host {
    environment: Environment,
    servers: Servers,
    /// Chosen when it is first needed, since much can be done without one.
    model: Option<Model>,
    has_looked_for_model: bool,
    /// Set from a resume until the next use of the model.
    wants_recorded_model: bool,
    agent: Agent,
}

/// What the user asks.
pub enum UserRequest {
    /// Their own words, in which `@` attaches files and resources.
    Text(String),
    /// Piped input that is the whole question.
    Piped(Vec<u8>),
    /// One of their own prompts or a skill, with the words after its name.
    Shortcut {
        shortcut: Shortcut,
        words: String,
        typed: String,
    },
    /// A server's prompt. `typed` is how they called for it.
    Prompt {
        server: Arc<Server>,
        name: String,
        arguments: Vec<(String, String)>,
        typed: String,
    },
}

impl Host {
    /// A host with a new conversation, and with nothing started.
    pub fn new(environment: Environment) -> Self {
        let agent = Agent::new(Conversation::new(
            &environment.config(),
            &environment.reporter,
        ));
        Self {
            servers: Servers::new(environment.clone()),
            environment,
            model: None,
            has_looked_for_model: false,
            wants_recorded_model: false,
            agent,
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.environment.config()
    }

    pub fn servers(&self) -> &Servers {
        &self.servers
    }

    pub fn servers_mut(&mut self) -> &mut Servers {
        &mut self.servers
    }

    /// For a call of the user's own, which is recorded in the conversation and not shown to the model.
    pub fn servers_and_conversation(&mut self) -> (&mut Servers, &mut Conversation) {
        (&mut self.servers, self.agent.conversation_mut())
    }

    /// The model, if one has been chosen.
    pub fn model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    pub fn conversation(&self) -> &Conversation {
        self.agent.conversation()
    }

    /// The way to steer or cancel a turn while it runs.
    pub fn inbox(&self) -> Inbox {
        self.agent.inbox().clone()
    }

    fn reporter(&self) -> &Reporter {
        &self.environment.reporter
    }

    /// Opens the conversation that the options name, and starts the servers in the background.
    pub async fn start(&mut self) -> Result<()> {
        let declined = ask_on_entering(&self.environment).await?;
        let config = self.config();
        self.check_system_prompt(&config)?;
        self.servers.report_unused_files();
        let folder = config.folders.conversations();
        match &config.options.start {
            Start::New => {}
            Start::Latest => self.resume(&saved::latest(&self.environment)?)?,
            Start::Picked => self.resume_picked().await?,
            Start::Saved { id } => self.resume(&store::find(&folder, id)?)?,
            Start::Messages(path) => self.import(path)?,
        }
        self.servers.start_without(&declined).await
    }

    /// A prompt that is missing or unreadable is said before anything is started, and so is a folder's own.
    fn check_system_prompt(&self, config: &Config) -> Result<()> {
        let files = config.prompt_files();
        for reason in files.passed_over {
            self.reporter().warn(reason);
        }
        if let Some((path, Origin::Folder)) = files.template {
            self.reporter().notice(format!(
                "Using this folder's {} as the system prompt.",
                path.display()
            ));
        }
        config.system_template().map(drop)
    }

    fn import(&mut self, path: &Path) -> Result<()> {
        let text = files::read_text(path, MAX_IMPORTED_HISTORY)?
            .reporting(|damage| self.reporter().warn(damage));
        let messages = serde_json::from_str(&text)
            .map_err(Into::into)
            .and_then(|history| llm::portable::load(&history));
        self.agent.import(messages.with_context(|| {
            format!("{} is not a history as /messages prints it", path.display())
        })?);
        Ok(())
    }

    /// Goes on with a saved conversation.
    pub fn resume(&mut self, saved: &Saved) -> Result<()> {
        if saved.id == self.conversation().id() {
            bail!("that is this conversation.");
        }
        let config = self.config();
        config.note_secrets_of_servers();
        let conversation = Conversation::resume(saved, &config, self.reporter())?;
        let after = count(conversation.history().turns().len(), "turn");
        self.reporter()
            .notice(format!("Resumed {}, after {after}.", saved.id));
        self.agent.open(conversation);
        self.wants_recorded_model = config.options.model.name.is_none();
        Ok(())
    }

    /// Goes on with the saved conversation that the user picks.
    pub async fn resume_picked(&mut self) -> Result<()> {
        let saved = saved::pick(&self.environment, self.conversation().id()).await?;
        self.resume(&saved)
    }

    pub fn set_title(&mut self, title: &str) -> Result<()> {
        self.agent.conversation_mut().set_title(title)
    }

    /// Goes back to the model of a conversation that has just been resumed, where that can still be done.
    async fn take_recorded_model(&mut self) {
        let Some(Destination { model: label, url }) =
            self.agent.conversation().history().destination()
        else {
            return;
        };
        if self
            .model
            .as_ref()
            .is_some_and(|model| model.label() == label)
        {
            return;
        }
        match ModelChooser(&self.environment).recorded(label, url).await {
            Ok(Some(model)) => self.model = Some(model),
            Ok(None) => self.reporter().notice(format!(
                "This conversation had {label} at {url}, which is not the address now."
            )),
            Err(error) => self.reporter().warn(format!(
                "This conversation had {label}, which cannot be used now: {error:#}"
            )),
        }
    }

    /// Sets the reasoning effort, for this model and for any later one.
    pub fn set_reasoning(&mut self, effort: Option<String>) {
        let mut config = Config::clone(&self.config());
        config.options.model.tuning.reasoning.clone_from(&effort);
        self.environment.set_config(config);
        if let Some(model) = &self.model {
            model.set_reasoning(effort);
        }
    }

    /// Asks for all that the folder can be trusted with, and applies it.
    pub async fn trust(&mut self) -> Result<()> {
        self.environment
            .require_consent(&self.config().all_consents()?)
            .await?;
        self.reporter().notice("This folder is trusted.");
        self.servers.reload(None).await
    }

    /// Warns of attachments that take over a quarter of the window. A user who is there may then stop them.
    async fn check_size(&self, input: &Input, model: &Model) -> Result<()> {
        /// A usual size of the window, for a model that has not told its own.
        const ASSUMED_WINDOW: usize = 128_000;
        let tokens = input.attached_tokens();
        let window = model.profile().window;
        if tokens <= window.unwrap_or(ASSUMED_WINDOW) / 4 {
            return Ok(());
        }
        let share =
            window.map(|window| format!(", which is {}% of the window", tokens * 100 / window));
        let size = format!(
            "This message has about {tokens} tokens{}.",
            share.unwrap_or_default()
        );
        if !self.reporter().is_attended() || self.config().options.mode == Mode::OneAnswer {
            self.reporter().warn(size);
        } else if !self.reporter().confirm(format!("{size} Send it?")).await {
            bail!(Cancelled);
        }
        Ok(())
    }

    /// Starts a new conversation.
    pub fn clear(&mut self) {
        self.agent
            .open(Conversation::new(&self.config(), self.reporter()));
        self.reporter().notice("This is a new conversation.");
    }

    /// The model, which is chosen now if it has not been.
    pub async fn require_model(&mut self) -> Result<Model> {
        if std::mem::take(&mut self.wants_recorded_model) {
            self.take_recorded_model().await;
        }
        if let Some(model) = &self.model {
            return Ok(model.clone());
        }
        // The user may have written a key to `.env` since the last try.
        if std::mem::replace(&mut self.has_looked_for_model, true) {
            self.environment.reload();
        }
        let model = ModelChooser(&self.environment).first().await?;
        Ok(self.model.insert(model).clone())
    }

    /// Uses the model that `--model` would choose for this name.
    pub async fn use_model(&mut self, name: &str) -> Result<()> {
        if self
            .model
            .as_ref()
            .is_none_or(|model| model.label() != name)
        {
            self.model = Some(
                ModelChooser(&self.environment)
                    .named(ModelName::parse(name))
                    .await?,
            );
        }
        Ok(())
    }

    /// Puts a question in a conversation of its own, to see what the model calls.
    pub async fn trial(
        &mut self,
        question: &str,
        stop_at: &dyn Fn(&ToolCall) -> bool,
    ) -> Result<Trial> {
        let model = self.require_model().await?;
        Ok(Trial::run(question, stop_at, &model, &self.servers).await)
    }

    /// Goes on with another model.
    pub async fn switch_model(&mut self, name: &str) -> Result<()> {
        let model = ModelChooser(&self.environment)
            .switch(name, self.model.as_ref())
            .await?;
        self.reporter()
            .notice(format!("The model is now {}.", model.label()));
        self.model = Some(model);
        self.wants_recorded_model = false;
        Ok(())
    }

    /// Runs one turn, with `piped` attached. The model is chosen and the servers are awaited first.
    pub async fn ask(&mut self, request: UserRequest, piped: &[u8]) -> Result<Answer> {
        self.inbox()
            .until_cancelled(Box::pin(self.prepare_and_ask(request, piped)))
            .await
    }

    async fn prepare_and_ask(&mut self, request: UserRequest, piped: &[u8]) -> Result<Answer> {
        let model = self.require_model().await?;
        self.wait_for_servers_and(&model).await;
        let config = self.config();
        let setup = self.servers.setup(&config);
        let reader = InputReader {
            setup,
            files: FileStore(self.conversation().files_folder()),
        };
        let mut input = match request {
            UserRequest::Piped(bytes) => reader.piped_question(&bytes)?,
            UserRequest::Text(text) => reader.question(&text).await?,
            UserRequest::Shortcut {
                shortcut,
                words,
                typed,
            } => match shortcut {
                Shortcut::Prompt(prompt) => reader.own_prompt(&prompt, &words, &typed).await?,
                Shortcut::Skill(skill) => {
                    reader
                        .skill(&skill, &words, &typed, model.profile().window)
                        .await?
                }
            },
            UserRequest::Prompt {
                server,
                name,
                arguments,
                typed,
            } => reader.prompt(&server, &name, arguments, &typed).await?,
        };
        if !piped.trim_ascii().is_empty() {
            reader.attach_piped(&mut input, piped)?;
        }
        self.check_size(&input, &model).await?;
        self.run_turn(input).await
    }

    /// A local model may have to be asked about itself, or be loaded, which need not wait for the servers.
    async fn wait_for_servers_and(&mut self, model: &Model) {
        let need = Need {
            has_tools: self.servers.hub().has_starting(),
            tokens: 0,
        };
        let reporter = &self.environment.reporter;
        tokio::join!(self.servers.wait(), model.inquire(need, reporter));
    }

    /// Takes the last turn back, and asks it again.
    pub async fn retry(&mut self) -> Result<Answer> {
        self.require_model().await?;
        self.servers.wait().await;
        let input = self.undo()?;
        self.run_turn(input).await
    }

    /// Runs a turn, and runs it again if its key is refused and the user has another.
    async fn run_turn(&mut self, mut input: Input) -> Result<Answer> {
        loop {
            let model = self.require_model().await?;
            let config = self.config();
            let setup = self.servers.setup(&config);
            let error = match self.agent.ask(input, &model, setup).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let provider = model.client().endpoint.provider;
            if model.is_run_by_us()
                || !keys::replace_if_refused(&self.environment, &error, provider).await?
            {
                return Err(error);
            }
            self.model = Some(
                ModelChooser(&self.environment)
                    .named(ModelName::Served(provider, model.name().into()))
                    .await?,
            );
            if self
                .conversation()
                .history()
                .turns()
                .last()
                .is_some_and(|turn| !turn.changes.is_empty())
            {
                bail!("the turn stopped after it had changed something. Say how to go on.");
            }
            (_, input) = self.agent.undo()?;
        }
    }

    /// Takes the last turn back, names the changes that remain, and returns its input.
    pub fn undo(&mut self) -> Result<Input> {
        let (turn, input) = self.agent.undo()?;
        self.reporter()
            .notice(format!("Took back: {}", in_brief(&turn.question)));
        for call in turn.changes {
            let arguments = call.arguments.to_string();
            self.reporter().warn(format!(
                "Whatever this changed remains in effect: {} {}",
                call.name,
                shorten(&arguments, 300)
            ));
        }
        Ok(input)
    }

    /// Replaces the history by a summary. `keep` is what the user wants kept in it, and may be empty.
    pub async fn compact(&mut self, keep: &str) -> Result<()> {
        let model = self.require_model().await?;
        let config = self.config();
        let setup = self.servers.setup(&config);
        self.agent.compact(keep, &model, setup).await
    }

    /// The system prompt as it would be sent now.
    pub async fn system_prompt(&mut self) -> Result<String> {
        self.servers.wait().await;
        let config = self.config();
        let setup = self.servers.setup(&config);
        self.agent.system_prompt(self.model.as_ref(), setup)
    }

    /// What the next request would be made of.
    pub async fn breakdown(&mut self) -> Result<Breakdown> {
        self.servers.wait().await;
        let config = self.config();
        self.agent
            .breakdown(self.model.as_ref(), self.servers.setup(&config))
    }

    /// The history in the chat shape, system prompt first.
    pub async fn messages(&mut self) -> Result<Vec<Value>> {
        self.servers.wait().await;
        let config = self.config();
        let setup = self.servers.setup(&config);
        self.agent.dump(self.model.as_ref(), setup)
    }

    /// Writes what is left of the conversation, and returns the servers so that they can be closed.
    pub fn finish(self) -> Servers {
        self.servers
    }
}

fn in_brief(question: &str) -> String {
    shorten(&one_line(question), 200).into()
}
