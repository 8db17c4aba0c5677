//! A conversation with a model and servers. Each method is one thing that a user asks for, done whole.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::entering::ask_on_entering;
use super::models::ModelChooser;
use super::recorded_model::RecordedModel;
use super::trial::Rehearsal;
use super::{Environment, Servers, Shortcut, keys, saved};
use crate::config::{Config, FoldersModel, Mode, ModelName, Origin, Start};
use crate::conversation::{Conversation, Record, Saved, store};
use crate::llm::{self, Model, Need};
use crate::mcp::{FileStore, Server};
use crate::net;
use crate::platform::files::{self, MIB};
use crate::protocol::{Answer, Cancelled, Reporter, ToolCall};
use crate::session::{Agent, Breakdown, Inbox, Input, InputReader};
use crate::text::foreign::one_line;
use crate::text::{count, shorten};

const MAX_IMPORTED_HISTORY: usize = 64 * MIB;

/// The whole application, for any front end.
pub struct Host {
    environment: Environment,
    servers: Servers,
    /// Chosen when it is first needed, since much can be done without one.
    model: Option<Model>,
    has_looked_for_model: bool,
    /// That of a resumed conversation, until it is settled where that goes on. `model` is not for it meanwhile.
    recorded_model: Option<RecordedModel>,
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
            recorded_model: None,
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
        self.config().note_new_secrets();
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
        config.note_secrets_of_servers();
        let folder = config.folders.conversations();
        match &config.options.start {
            Start::New => {}
            Start::Latest => self.resume(&saved::latest(&self.environment)?)?,
            Start::Picked => self.resume_picked().await?,
            Start::Saved { id } => self.resume(&store::find(&folder, id)?)?,
            Start::Messages(path) => self.import(path)?,
        }
        // `--model` beside `--continue` or `--resume` is the user's word for that very conversation.
        if config.options.model.name.is_some() {
            self.recorded_model = None;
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
        self.agent.import(
            messages.with_context(|| {
                format!("{} is not a history in the chat format", path.display())
            })?,
        );
        Ok(())
    }

    /// Goes on with a saved conversation.
    pub fn resume(&mut self, saved: &Saved) -> Result<()> {
        if saved.id == self.conversation().id() {
            bail!("that is this conversation.");
        }
        let config = self.config();
        let conversation = Conversation::resume(saved, &config, self.reporter())?;
        let after = count(conversation.history().turns().len(), "turn");
        self.reporter()
            .notice(format!("Resumed {}, after {after}.", saved.id));
        let began_in = saved.beginning().folder;
        if !began_in.is_empty() && began_in != config.folders.working.to_string_lossy() {
            self.reporter().warn(format!(
                "This conversation began in the folder {began_in}. Its calls now go to the servers and files of {}.",
                config.folders.working.display()
            ));
        }
        self.recorded_model = conversation.history().destination().map(RecordedModel::of);
        self.agent.open(conversation);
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

    /// The model for a conversation that has just been resumed.
    async fn model_after_resume(&self, recorded: &RecordedModel) -> Result<Model> {
        let chooser = ModelChooser(&self.environment);
        // `--model` was given before this conversation was picked, so it does not take it off this computer.
        if let Some(option) = &self.config().options.model.name {
            let name = ModelName::parse(option);
            let named = match &self.model {
                Some(model) if ModelName::parse(model.label()) == name => model.clone(),
                _ => chooser.named(name).await?,
            };
            if !recorded.would_leave_computer_for(&named.client().endpoint) {
                return Ok(named);
            }
        }
        recorded.choose(&chooser, self.model.as_ref()).await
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
        let config = self.config().with_folders_model(FoldersModel::Considered);
        self.environment
            .require_consent(&config.all_consents()?)
            .await?;
        self.environment.set_config(config);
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
        self.recorded_model = None;
        self.reporter().notice("This is a new conversation.");
    }

    /// The model, which is chosen now if it has not been.
    pub async fn require_model(&mut self) -> Result<Model> {
        if let Some(recorded) = &self.recorded_model {
            // The user may have mended their settings since the last try.
            if std::mem::replace(&mut self.has_looked_for_model, true) {
                self.environment.reload();
            }
            self.model = Some(self.model_after_resume(recorded).await?);
            self.recorded_model = None;
        }
        if let Some(model) = &self.model {
            let renewed = ModelChooser(&self.environment)
                .with_renewed_key(model)
                .await?;
            return Ok(self.model.insert(renewed).clone());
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
    ) -> Result<Rehearsal> {
        let model = self.require_model().await?;
        Ok(Rehearsal::run(question, stop_at, &model, &self.servers).await)
    }

    /// Goes on with another model.
    pub async fn switch_model(&mut self, name: &str) -> Result<()> {
        // A name is looked for where the conversation is, and that is not where the one before it was.
        if self.recorded_model.is_some() && ModelName::with_provider(name).is_none() {
            self.require_model().await?;
        }
        let chooser = ModelChooser(&self.environment);
        let present = match &self.recorded_model {
            Some(recorded) => recorded.served(&chooser).await.unwrap_or_default(),
            None => self.model.clone(),
        };
        let model = chooser.switch(name, present.as_ref()).await?;
        self.reporter()
            .notice(format!("The model is now {}.", model.label()));
        let conversation = self.agent.conversation_mut();
        // A conversation that has never been sent has nowhere to go back to.
        if conversation.history().destination().is_some() {
            conversation.append(Record::Model {
                model: model.label().into(),
                url: net::display(&model.client().endpoint.url),
            });
        }
        self.model = Some(model);
        self.recorded_model = None;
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
        config.note_new_secrets();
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
        self.config().note_new_secrets();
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
            let endpoint = &model.client().endpoint;
            let provider = endpoint.provider;
            // A new key comes with the address in the settings, which must not move the conversation.
            if model.is_run_by_us()
                || ModelChooser(&self.environment)
                    .configured(endpoint)
                    .is_none()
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
