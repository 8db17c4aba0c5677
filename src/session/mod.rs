//! One conversation at work: ask the model, approve, call, repeat. It never prints.
//!
//! Asking a [`Session`] starts a [`turn`], which takes steering and cancellation from the [`inbox`]. Before each
//! request, [`offer`] chooses the tools, [`system`] writes the system prompt, and the [`briefer`] tells the
//! model what has changed in them. [`compaction`] keeps the whole
//! within the window, by the sizes in [`estimate`], and has the model take [`notes`] first. [`request`] sends it and logs each attempt, and [`results`]
//! turns each call's outcome into a message. While calls run, the turn serves their wishes for [`sampling`] and for
//! [`helpers`]. All of it stops at the [`budget`], and an [`agent`] may narrow it.

mod agent;
mod attachments;
mod breakdown;
mod briefer;
mod budget;
mod compaction;
pub mod cost;
pub mod estimate;
mod helpers;
mod inbox;
mod input;
mod notes;
mod offer;
mod own_words;
mod repeats;
mod request;
mod results;
mod sampling;
mod structured;
mod summary;
mod system;
mod turn;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::config::{Config, LiveConfig, Retention, SessionOptions};
use crate::conversation::{Briefing, Conversation, PastTurn, Record, Saved, Source};
use crate::llm::{Model, portable};
use crate::mcp::Hub;
use crate::protocol::{Answer, Message, Reporter, Role, SessionId, Shortfall, ToolCall};
use crate::tools::{Caller, Executor, Narrowing, Toolset};
use briefer::Briefer;
use compaction::Compactor;
use estimate::TokenEstimate;
use results::Results;
use turn::Turn;

pub use budget::{Budget, Spent};
pub use helpers::AgentModels;
pub use inbox::Inbox;
pub use input::{Input, InputReader};

/// One conversation, with all that is its own. It shares only the config and the servers with others.
pub struct Session {
    pub options: Rc<SessionOptions>,
    pub reporter: Reporter,
    pub conversation: Rc<Conversation>,
    pub inbox: Inbox,
    pub budget: Rc<Budget>,
    /// None until one is chosen, since much can be done without.
    pub model: Option<Model>,
    config: LiveConfig,
    hub: Hub,
    narrowing: Rc<Narrowing>,
    agent_models: Rc<dyn AgentModels>,
    /// For a helper, where the turn that it helps notes a refused call.
    parents_refusal: Option<Rc<Cell<Option<Shortfall>>>>,
    estimate: Rc<RefCell<TokenEstimate>>,
    briefer: RefCell<Briefer>,
    /// What was wrong with the system prompt's files at the last turn, and so has been said.
    template_warnings: RefCell<Vec<String>>,
}

impl Session {
    /// A session with a new conversation.
    pub fn new(
        mut options: SessionOptions,
        config: LiveConfig,
        hub: Hub,
        agent_models: Rc<dyn AgentModels>,
        mut reporter: Reporter,
    ) -> Self {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        reporter.speaker.session = Some(SessionId(OPENED.fetch_add(1, Relaxed)));
        let folder = config.get().folders.working.join(&options.folder);
        options.folder = folder.components().collect();
        Self {
            conversation: new_conversation(&options, &config.get(), &reporter).into(),
            budget: Budget::new(options.allowance).into(),
            options: options.into(),
            reporter,
            inbox: Inbox::default(),
            model: None,
            config,
            hub,
            narrowing: Rc::default(),
            agent_models,
            parents_refusal: None,
            estimate: Rc::default(),
            briefer: RefCell::default(),
            template_warnings: RefCell::default(),
        }
    }

    /// A session with a conversation of its own, which has this one's folder, model and local data, and which is
    /// cancelled with it. It has this one's options too, after `narrow` has changed them.
    pub fn child(&self, narrow: impl FnOnce(&mut SessionOptions)) -> Self {
        let mut options = SessionOptions::clone(&self.options);
        narrow(&mut options);
        let mut child = Self::new(
            options,
            self.config.clone(),
            self.hub.clone(),
            self.agent_models.clone(),
            self.reporter.clone(),
        );
        child.inbox = self.inbox.child();
        child.narrowing = self.narrowing.clone();
        child.budget = self.budget.clone();
        child.model = self.model.as_ref().map(Model::for_another_session);
        let conversation = Rc::get_mut(&mut child.conversation).expect("nothing shares it yet");
        conversation.inherit(&self.conversation);
        child
    }

    /// This session as it is now, for looking at while a turn has the original.
    pub fn twin(&self) -> Self {
        let mut twin = self.child(|options| options.policy = self.options.policy.shared());
        twin.conversation = self.conversation.clone();
        twin.estimate = self.estimate.clone();
        twin.model.clone_from(&self.model);
        twin
    }

    /// Leaves the present conversation for a saved one, or else for a new one.
    pub fn open(&mut self, saved: Option<&Saved>) -> Result<()> {
        let config = self.config.get();
        self.go_on_with(match saved {
            Some(saved) => Conversation::resume(saved, &config, &self.reporter)?,
            None => new_conversation(&self.options, &config, &self.reporter),
        })
    }

    /// Leaves the present conversation for a copy of its first `turns`.
    pub fn fork(&mut self, turns: usize) -> Result<()> {
        self.go_on_with(self.conversation.fork(turns, &self.config.get())?)
    }

    fn go_on_with(&mut self, conversation: Conversation) -> Result<()> {
        self.take_agent_for(&conversation)?;
        self.conversation = conversation.into();
        self.estimate.take();
        self.briefer.take();
        Ok(())
    }

    /// Adds messages that were written elsewhere.
    pub fn import(&self, messages: Vec<Message>) {
        self.conversation.add_local_data(Source::Imported);
        for message in messages.into_iter().map(Arc::new) {
            self.conversation.stage(Record::Message { message });
        }
    }

    /// The tools that can be called now.
    pub fn tools(&self) -> Toolset {
        Toolset {
            hub: self.hub.clone(),
            catalog: self.narrowing.applied_to(self.hub.catalog()),
            narrowing: self.narrowing.clone(),
            config: self.config.get(),
            options: self.options.clone(),
            window: self.window(),
            withdrawn: Vec::new(),
        }
    }

    /// The way to the servers, under this session's policy.
    pub fn executor(&self, caller: Caller) -> Executor {
        Executor::new(self.tools(), &self.conversation, &self.reporter, caller)
    }

    /// For the user's own requests whose records are held back, and may never be logged.
    pub fn holding_executor(&self) -> Executor {
        let mut executor = self.executor(Caller::User);
        executor.held_records = Some(Rc::default());
        executor
    }

    /// The model's window, if it is known.
    pub fn window(&self) -> Option<usize> {
        self.model.as_ref()?.profile().window
    }

    /// Runs one turn. However it ends, even if the future is dropped, it leaves a history that the next
    /// request accepts, safely on disk.
    pub async fn ask(&mut self, input: Input) -> Result<Answer> {
        self.ask_until(input, &|_| false).await
    }

    /// As [`Self::ask`]. A reply with a call that `is_last` cancels the turn, before any of its calls is made.
    pub async fn ask_until(
        &mut self,
        input: Input,
        is_last: &dyn Fn(&ToolCall) -> bool,
    ) -> Result<Answer> {
        let model = self.prepare().await?;
        let mut turn = Turn::begin(input, self, model);
        let outcome = self.inbox.until_cancelled(turn.run(is_last)).await;
        turn.end(&outcome);
        outcome
    }

    /// Replaces the history by a summary. `keep` is what the user wants kept in it, and may be empty.
    pub async fn compact(&mut self, keep: &str) -> Result<()> {
        let mut compactor = Compactor::new(self, self.prepare().await?);
        self.inbox
            .until_cancelled(compactor.summarise_all(keep))
            .await
    }

    /// Gives the calls of a resumed conversation the results that their tasks have come to, and returns the model.
    async fn prepare(&self) -> Result<&Model> {
        let (executor, mut results) = (self.executor(Caller::Model), Results::default());
        self.inbox
            .until_cancelled(executor.collect_tasks(&mut results))
            .await?;
        self.model.as_ref().context("this session has no model.")
    }

    /// Takes back the latest turn, and returns it with the input that would ask it again.
    pub fn undo(&mut self) -> Result<(PastTurn, Input)> {
        let history = self.conversation.history();
        let turn = history
            .turns()
            .last()
            .cloned()
            .context("there is no turn to take back.")?;
        let opening = history.opening();
        let later = history.whole().skip(opening.end);
        let steering = later.filter(|message| message.role == Role::User);
        let messages = history.whole().take(opening.end).skip(opening.start);
        let mut input = Input::plain(&turn.question);
        input.messages = messages.chain(steering).cloned().collect();
        drop(history);
        self.conversation.stage(Record::Undo);
        self.conversation.sync();
        Ok((turn, input))
    }

    /// What the model would know at the next request.
    fn next_briefing(&self) -> Result<Arc<Briefing>> {
        self.briefer.borrow_mut().look_again();
        Ok(self.preview(&self.template()?, &self.tools()))
    }

    /// The system prompt as it would be sent now.
    pub fn system_prompt(&self) -> Result<String> {
        let briefing = self.next_briefing()?;
        Ok(match &self.model {
            Some(model) => model.system_as_sent(&briefing.system, briefing.first_tools()),
            None => briefing.system.clone(),
        })
    }

    /// The history in the chat shape, system prompt first.
    pub fn dump(&self) -> Result<Vec<Value>> {
        let identity = self.model.as_ref().map(Model::identity).unwrap_or_default();
        let messages = self.conversation.history().for_model();
        Ok(portable::dump(&self.system_prompt()?, &messages, &identity))
    }
}

fn new_conversation(
    options: &SessionOptions,
    config: &Config,
    reporter: &Reporter,
) -> Conversation {
    match options.retention {
        Retention::Logged => Conversation::new(&options.folder, config, reporter),
        Retention::Unsaved => Conversation::unsaved(&options.folder, config, reporter),
        Retention::Unlogged => Conversation::unlogged(config, reporter),
    }
}
