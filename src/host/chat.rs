//! A session as a front end holds it. Each method is one thing that a user asks for, done whole.

use std::cell::Ref;
use std::mem;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures::future::OptionFuture;
use serde_json::{Map, Value};

use super::consent::ask_on_entering;
use super::own_commands::OwnCommand;
use super::recorded_model::RecordedModel;
use super::{Host, Shortcut, saved};
use crate::config::{Config, Mode, ModelName, Origin, Ruling, Start};
use crate::conversation::{History, PastTurn, Record, Saved, store};
use crate::llm::{Model, Need, portable};
use crate::net;
use crate::platform::files::{self, MIB};
use crate::protocol::{Answer, AnswerSource, Cancelled, Event, Hint, Problem, Reporter, Speaker};
use crate::session::{AgentModels, Inbox, Input, InputReader, Session, Spent};
use crate::text::count;

const MAX_IMPORTED_HISTORY: usize = 64 * MIB;

/// One session on a host.
pub struct Chat {
    pub host: Host,
    pub(crate) session: Session,
    choice: ModelChoice,
    /// The reasoning effort, which outlasts a change of model.
    reasoning: Option<String>,
    first_wait: FirstWait,
    pub(super) own_commands: Vec<OwnCommand>,
}

/// Where the choice of this conversation's model stands.
enum ModelChoice {
    Unchosen,
    /// It has been looked for, and the user may have mended their settings since.
    Unfound,
    /// A resumed conversation had this one. The session's present model is not for it until that is settled.
    FromLog(RecordedModel),
    Made,
}

/// What is still to be said when the servers are first ready.
#[derive(PartialEq)]
enum FirstWait {
    Ahead,
    /// With the number of tools, which the greeting could not give.
    CountsTools,
    Over,
}

/// What the user asks.
pub enum UserRequest {
    /// Their own words, in which `@` attaches files and resources.
    Text(String),
    /// Piped input that is the whole question.
    Piped(Vec<u8>),
    /// A prompt or a skill. `typed` is how they called for it.
    Shortcut {
        shortcut: Shortcut,
        words: String,
        arguments: Map<String, Value>,
        typed: String,
    },
}

impl Chat {
    pub(super) fn new(host: Host, session: Session) -> Self {
        Self {
            reasoning: host.config().options.model.tuning.reasoning.clone(),
            host,
            session,
            choice: ModelChoice::Unchosen,
            first_wait: FirstWait::Ahead,
            own_commands: Vec::new(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.host.config()
    }

    /// Whose updates are this chat's.
    pub fn speaker(&self) -> &Speaker {
        &self.session.reporter.speaker
    }

    /// The way to steer or cancel a turn while it runs.
    pub fn inbox(&self) -> Inbox {
        self.session.inbox.clone()
    }

    /// A chat that inherits this one's folder, policy, model and local data, and is cancelled with it.
    pub fn child(&self) -> Self {
        let mut child = Self::new(self.host.clone(), self.session.child(|_| {}));
        child.reasoning.clone_from(&self.reasoning);
        if matches!(self.choice, ModelChoice::Made) {
            child.choice = ModelChoice::Made;
        }
        child
    }

    pub(super) fn history(&self) -> Ref<'_, History> {
        self.session.conversation.history()
    }

    fn reporter(&self) -> &Reporter {
        &self.session.reporter
    }

    /// Opens the conversation that the options name, and starts the servers in the background.
    pub async fn start(&mut self) -> Result<()> {
        let declined = ask_on_entering(&self.host).await?;
        let config = self.config();
        self.check_system_prompt(&config)?;
        self.host.report_unused_files();
        config.note_secrets_of_servers();
        self.session
            .take_agent_for(&self.session.conversation.clone())?;
        match &self.session.options.start.clone() {
            Start::New => {}
            Start::Latest => self.resume_saved(&saved::latest(&self.host)?)?,
            Start::Picked => self.resume_picked().await?,
            Start::Saved { id } => self.resume(id)?,
            Start::Messages(path) => self.import(path)?,
        }
        // A model that is named beside the conversation is the user's word for that very conversation.
        if config.options.model.name.is_some() {
            self.choice = ModelChoice::Unchosen;
        }
        self.host.start_without(&declined).await
    }

    /// A prompt that is missing or unreadable is said before anything is started, and so is a folder's own.
    fn check_system_prompt(&self, config: &Config) -> Result<()> {
        let files = config.prompt_files();
        for reason in files.passed_over {
            self.reporter().warn(reason);
        }
        if let Some((path, Origin::Folder)) = files.template {
            let path = path.display();
            let notice = format!("Using this folder's {path} as the system prompt.");
            self.reporter().notice(notice);
        }
        config.system_template().map(drop)
    }

    fn import(&self, path: &Path) -> Result<()> {
        let text = files::read_text(path, MAX_IMPORTED_HISTORY)?;
        let text = text.reporting(|damage| self.reporter().warn(damage));
        let load = || portable::load(&serde_json::from_str(&text)?);
        let fault = format!("{} is not a history in the chat format", path.display());
        self.session.import(load().context(fault)?);
        Ok(())
    }

    /// Goes on with the saved conversation that has this id.
    pub fn resume(&mut self, id: &str) -> Result<()> {
        self.resume_saved(&store::find(&self.config().folders.conversations(), id)?)
    }

    /// Goes on with the saved conversation that the user picks.
    pub async fn resume_picked(&mut self) -> Result<()> {
        self.resume_saved(&saved::pick(&self.host, self.id()).await?)
    }

    fn resume_saved(&mut self, saved: &Saved) -> Result<()> {
        ensure!(saved.id != self.id(), "that is this conversation.");
        self.session.open(Some(saved))?;
        self.own_commands.clear();
        let (id, turns) = (&saved.id, count(self.turns(), "turn"));
        self.reporter()
            .notice(format!("Resumed {id}, after {turns}."));
        let (began_in, folder) = (saved.beginning().folder, &self.session.options.folder);
        if !began_in.is_empty() && began_in != folder.to_string_lossy() {
            self.reporter().warn(format!(
                "This conversation began in the folder {began_in}. Its calls now go to the servers and files of {}.",
                folder.display()
            ));
        }
        let recorded = self.history().destination().map(RecordedModel::of);
        self.choice = recorded.map_or(ModelChoice::Unfound, ModelChoice::FromLog);
        Ok(())
    }

    /// Starts a new conversation.
    pub fn clear(&mut self) -> Result<()> {
        self.session.open(None)?;
        self.own_commands.clear();
        self.choice = ModelChoice::Unfound;
        self.reporter().notice("This is a new conversation.");
        Ok(())
    }

    pub fn reasoning(&self) -> Option<&str> {
        self.reasoning.as_deref()
    }

    /// Sets the reasoning effort, for this model and for any later one.
    pub fn set_reasoning(&mut self, effort: Option<String>) {
        if let Some(model) = &self.session.model {
            model.set_reasoning(effort.clone());
        }
        self.reasoning = effort;
    }

    fn set_model(&mut self, model: Model) -> &Model {
        model.set_reasoning(self.reasoning.clone());
        self.choice = ModelChoice::Made;
        self.session.model.insert(model)
    }

    /// The name of the model, if one has been chosen.
    pub fn model_label(&self) -> Option<&str> {
        self.session.model.as_ref().map(Model::label)
    }

    /// Chooses the model now if that has not been done, and returns its name.
    pub async fn require_model(&mut self) -> Result<&str> {
        let model = match (&self.choice, &self.session.model) {
            (ModelChoice::FromLog(recorded), present) => {
                self.host.reread_variables();
                Box::pin(recorded.model(&self.host, present.as_ref())).await?
            }
            (_, Some(model)) => model.clone(),
            (_, None) => {
                let earlier = mem::replace(&mut self.choice, ModelChoice::Unfound);
                if matches!(earlier, ModelChoice::Unfound) {
                    self.host.reread_variables();
                }
                match self.agents_model().await? {
                    Some(model) => model,
                    None => Box::pin(self.host.shared_model()).await?,
                }
            }
        };
        let model = self.host.with_renewed_key(&model).await?;
        Ok(self.set_model(model).label())
    }

    /// The model that the agent's file names, unless the user has named one.
    async fn agents_model(&self) -> Result<Option<Model>> {
        match self.session.agent() {
            Some(agent) if self.config().options.model.name.is_none() => {
                self.host.model_of(agent, None).await
            }
            _ => Ok(None),
        }
    }

    /// Uses the model that a run would start with, given this name.
    pub async fn use_model(&mut self, name: &str) -> Result<()> {
        if self.model_label() != Some(name) {
            let model = self.host.named_model(ModelName::parse(name)).await?;
            self.set_model(model);
        }
        Ok(())
    }

    /// Goes on with another model.
    pub async fn switch_model(&mut self, name: &str) -> Result<()> {
        // A bare name is looked for at this conversation's endpoint, which a resume may have changed.
        if matches!(self.choice, ModelChoice::FromLog(_))
            && ModelName::with_provider(name).is_none()
        {
            self.require_model().await?;
        }
        let present = match &self.choice {
            ModelChoice::FromLog(recorded) => recorded.served(&self.host).await.unwrap_or_default(),
            _ => self.session.model.clone(),
        };
        let model = Box::pin(self.host.switched_model(name, present.as_ref())).await?;
        // A model that we run stops once no session has it.
        self.host.first_model.take();
        let url = net::display(&model.client().endpoint.url);
        let model = self.set_model(model).label().to_owned();
        self.reporter().notice(format!("The model is now {model}."));
        let conversation = &self.session.conversation;
        // A conversation that has never been sent has nowhere to go back to.
        if conversation.history().destination().is_some() {
            conversation.append(Record::Model { model, url });
        }
        Ok(())
    }

    /// The models that the endpoint lists, each with whether it is the one in use.
    pub async fn models(&self) -> Result<Vec<(String, bool)>> {
        let model = self.session.model.as_ref().context("no model is chosen.")?;
        let names = model.client().models().await?.into_iter();
        Ok(names
            .map(|name| (name.clone(), name == model.name()))
            .collect())
    }

    /// Waits for all the servers.
    pub async fn wait(&mut self) {
        self.host.wait().await;
        self.note_first_wait();
    }

    /// Waits for the server of the prompt or the skill of this name, or until none is left that could have it.
    pub async fn wait_for_shortcut(&mut self, name: &str) {
        let find = |chat: &Self| chat.shortcuts().into_iter().find(|one| one.name() == name);
        self.wait_for_unknown().await;
        if let Some(server) = find(self).as_ref().and_then(Shortcut::server) {
            self.host.wait_for(|_| Some(server.clone())).await;
        }
        if find(self).is_none() {
            self.wait().await;
        }
    }

    /// Waits for the servers whose offers are not remembered.
    pub async fn wait_for_unknown(&mut self) {
        self.host.wait_for_unknown().await;
        self.note_first_wait();
    }

    /// Says what only the servers' tools can show.
    fn note_first_wait(&mut self) {
        let due = mem::replace(&mut self.first_wait, FirstWait::Over);
        if due == FirstWait::CountsTools {
            let tools = count(self.tool_count(), "tool");
            self.reporter()
                .notice(format!("The servers offer {tools}."));
        }
        if due != FirstWait::Over {
            self.warn_of_idle_rules();
            if let Some(agent) = self.session.agent() {
                self.session.name_what_is_ignored(agent);
            }
        }
    }

    /// Starts the servers for requests that belong to no conversation.
    pub async fn start_servers(&self) -> Result<()> {
        self.host.start().await?;
        if self.session.options.policy.has(Ruling::Deny, |_| true) {
            self.host.settle_unknown().await;
            self.warn_of_idle_rules();
        }
        Ok(())
    }

    /// Has the first wait end by saying how many tools there are.
    pub fn count_tools_when_ready(&mut self) {
        self.first_wait = FirstWait::CountsTools;
    }

    /// Runs one turn, with `piped` attached. The model is chosen and the servers are awaited first.
    pub async fn ask(&mut self, request: UserRequest, piped: &[u8]) -> Result<Answer> {
        self.within_budget(async |chat| {
            let inbox = chat.inbox();
            let input = inbox
                .until_cancelled(chat.input_for(request, piped))
                .await?;
            chat.run_turn(input).await
        })
        .await
    }

    /// A job that its budget stops has an empty answer, which says so.
    async fn within_budget(
        &mut self,
        job: impl AsyncFnOnce(&mut Self) -> Result<Answer>,
    ) -> Result<Answer> {
        let (budget, reporter) = (self.session.budget.clone(), self.reporter().clone());
        let (usage_before, begun_before) = (self.history().usage(), self.history().begun());
        let outcome = match budget.check() {
            Ok(()) => budget.within_time(&reporter, job(self)).await,
            Err(spent) => Err(spent.into()),
        };
        let spent: Spent = match outcome {
            Ok(answer) => return Ok(answer),
            Err(error) => error.downcast()?,
        };
        let warning = match self.history().begun() == begun_before {
            true => format!("Your message was not sent. {spent}"),
            false => format!("The job was stopped before its end. {spent}"),
        };
        let hint = self.saved_id().map(Hint::Resume);
        reporter.warn(Problem {
            hint,
            ..warning.into()
        });
        let answer = Answer {
            text: String::new(),
            usage: self.history().usage().since(usage_before),
            incomplete: Some(spent.shortfall()),
            all_calls_failed: false,
            conversation: self.saved_id(),
            source: AnswerSource::Nobody,
        };
        reporter.emit(Event::Answer(answer.clone()));
        Ok(answer)
    }

    /// A local model may have to be asked about itself, or be loaded, which need not wait for the servers.
    async fn prepare(&mut self) -> Result<()> {
        self.require_model().await?;
        let (model, reporter) = (self.session.model.clone(), self.reporter().clone());
        let need = Need {
            has_tools: self.host.hub.has_unknown() || self.tool_count() > 0,
            tokens: 0,
        };
        let inquiry = model.as_ref().map(|model| model.inquire(need, &reporter));
        tokio::join!(
            self.wait_for_unknown(),
            Box::pin(OptionFuture::from(inquiry))
        );
        self.config().note_new_secrets();
        Ok(())
    }

    async fn input_for(&mut self, request: UserRequest, piped: &[u8]) -> Result<Input> {
        Box::pin(self.prepare()).await?;
        let reader = InputReader::new(&self.session);
        let mut input = match request {
            UserRequest::Piped(bytes) => reader.piped_question(&bytes)?,
            UserRequest::Text(text) => reader.question(&text).await?,
            UserRequest::Shortcut {
                shortcut,
                words,
                arguments,
                typed,
            } => Input {
                question: typed.clone(),
                ..match shortcut {
                    Shortcut::Served(prompt) => {
                        reader.prompt(&prompt, arguments, &words, &typed).await?
                    }
                    Shortcut::Prompt(prompt) => {
                        Box::pin(self.own_prompt(&prompt, &words, &reader)).await?
                    }
                    Shortcut::Skill(skill) => reader.skill(&skill, &words).await?,
                }
            },
        };
        if !piped.trim_ascii().is_empty() {
            Box::pin(reader.attach_piped(&mut input, piped)).await?;
        }
        self.attach_own_commands(&mut input);
        self.check_size(&input).await?;
        self.own_commands.clear();
        Ok(input)
    }

    /// Warns of attachments that take over a quarter of the window. A user who is there may then stop them.
    async fn check_size(&self, input: &Input) -> Result<()> {
        /// A usual size of the window, for a model that has not told its own.
        const ASSUMED_WINDOW: usize = 128_000;
        let (tokens, window) = (input.attached_tokens(), self.session.window());
        let size = match window {
            _ if tokens <= window.unwrap_or(ASSUMED_WINDOW) / 4 => return Ok(()),
            None => format!("This message has about {tokens} tokens."),
            Some(window) => format!(
                "This message has about {tokens} tokens, which is {}% of the window.",
                tokens * 100 / window
            ),
        };
        if !self.reporter().is_attended() || self.config().options.mode == Mode::OneAnswer {
            self.reporter().warn(size);
        } else if !self.reporter().confirm(format!("{size} Send it?")).await {
            bail!(Cancelled);
        }
        Ok(())
    }

    /// Takes the last turn back, and asks it again.
    pub async fn retry(&mut self) -> Result<Answer> {
        self.within_budget(async |chat| {
            chat.inbox().until_cancelled(chat.prepare()).await?;
            let input = chat.take_back()?;
            chat.run_turn(input).await
        })
        .await
    }

    /// Runs a turn, and runs it again if its key is refused and the user has another.
    async fn run_turn(&mut self, mut input: Input) -> Result<Answer> {
        loop {
            let error = match Box::pin(self.session.ask(input)).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let model = self.session.model.clone().context("no model is chosen.")?;
            let model = Box::pin(self.host.with_another_key(&model, error)).await?;
            self.set_model(model);
            let has_changed = |turn: &PastTurn| !turn.changes.is_empty();
            if self.history().turns().last().is_some_and(has_changed) {
                bail!("the turn stopped after it had changed something. Say how to go on.");
            }
            (_, input) = self.session.undo()?;
        }
    }

    /// Replaces the history by a summary. `keep` is what the user wants kept in it, and may be empty.
    pub async fn compact(&mut self, keep: &str) -> Result<()> {
        self.require_model().await?;
        self.session.compact(keep).await
    }
}
