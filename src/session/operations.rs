//! The operations that a front end has on a conversation.

use anyhow::{Context, Result};
use serde_json::Value;

use super::compaction::Compactor;
use super::results::Results;
use super::state::ConversationState;
use super::turn::Turn;
use super::{Breakdown, Inbox, Input, Setup};
use crate::conversation::{Conversation, Record, Source, history};
use crate::llm::{self, Model};
use crate::protocol::{Answer, Message, Role};
use crate::tools::Executor;

/// Works on one conversation at a time. Steering and cancelling go through its [`Inbox`].
pub struct Agent {
    state: ConversationState,
    inbox: Inbox,
}

impl Agent {
    pub fn new(conversation: Conversation) -> Self {
        Self {
            state: ConversationState::new(conversation),
            inbox: Inbox::default(),
        }
    }

    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    pub fn conversation(&self) -> &Conversation {
        &self.state.conversation
    }

    /// For what is recorded between turns.
    pub fn conversation_mut(&mut self) -> &mut Conversation {
        &mut self.state.conversation
    }

    /// Leaves the present conversation for another.
    pub fn open(&mut self, conversation: Conversation) {
        self.state = ConversationState::new(conversation);
    }

    /// Adds messages that were written elsewhere.
    pub fn import(&mut self, messages: Vec<Message>) {
        let conversation = &mut self.state.conversation;
        conversation.add_local_data(Source::Imported);
        for message in messages {
            conversation.stage(Record::Message {
                message: message.into(),
            });
        }
    }

    /// Runs one turn. However it ends, even if the future is dropped, it leaves a history that the next
    /// request accepts, safely on disk.
    pub async fn ask(&mut self, input: Input, model: &Model, setup: Setup<'_>) -> Result<Answer> {
        self.collect_tasks(setup).await?;
        let mut turn = Turn::begin(input, &mut self.state, model, setup);
        let outcome = self.inbox.until_cancelled(turn.run(&self.inbox)).await;
        turn.end(&outcome);
        outcome
    }

    /// Replaces the history by a summary. `keep` is what the user wants kept in it, and may be empty.
    pub async fn compact(&mut self, keep: &str, model: &Model, setup: Setup<'_>) -> Result<()> {
        self.collect_tasks(setup).await?;
        let mut compactor = Compactor {
            state: &mut self.state,
            model,
            setup,
        };
        self.inbox
            .until_cancelled(compactor.summarise_all(keep))
            .await
    }

    /// Gives the calls of a resumed conversation the results that their tasks have come to.
    async fn collect_tasks(&mut self, setup: Setup<'_>) -> Result<()> {
        let Setup {
            config,
            reporter,
            hub,
            ..
        } = setup;
        let executor = Executor {
            gate: setup.gate(),
            tools: &setup.toolset(hub.catalog(), None),
        };
        executor
            .collect_tasks(
                &mut self.state.conversation,
                &mut Results::new(reporter, &config.secrets),
            )
            .await
    }

    /// Takes back the latest turn, and returns it with the input that would ask it again.
    pub fn undo(&mut self) -> Result<(history::PastTurn, Input)> {
        let conversation = &mut self.state.conversation;
        let history = conversation.history();
        let turn = history
            .turns()
            .last()
            .context("there is no turn to take back.")?
            .clone();
        let opening = history.opening();
        let steering = history
            .shown(opening.end..history.len())
            .filter(|message| message.role == Role::User);
        let messages = history
            .shown(opening)
            .chain(steering)
            .map(|message| Message::clone(message))
            .collect();
        conversation.stage(Record::Undo);
        conversation.sync();
        let input = Input {
            question: turn.question.clone(),
            messages,
            local_data: Vec::new(),
            records: Vec::new(),
        };
        Ok((turn, input))
    }

    /// The system prompt as it would be sent now.
    pub fn system_prompt(&mut self, model: Option<&Model>, setup: Setup) -> Result<String> {
        let tools = setup.toolset(setup.hub.catalog(), model);
        let preamble = self.state.preamble(
            &setup.config.system_template()?.text,
            &tools,
            model,
            setup.config,
        );
        Ok(match model {
            Some(model) => model.system_as_sent(&preamble.system, &preamble.tools),
            None => preamble.system,
        })
    }

    /// What the next request would be made of.
    pub fn breakdown(&mut self, model: Option<&Model>, setup: Setup) -> Result<Breakdown> {
        let tools = setup.toolset(setup.hub.catalog(), model);
        let template = setup.config.system_template()?.text;
        let preamble = self.state.preamble(&template, &tools, model, setup.config);
        Ok(Breakdown::of(
            &preamble,
            &tools.catalog,
            &self.conversation().history().for_model(),
        ))
    }

    /// The history in the chat shape, system prompt first.
    pub fn dump(&mut self, model: Option<&Model>, setup: Setup) -> Result<Vec<Value>> {
        let system = self.system_prompt(model, setup)?;
        let identity = model.map(Model::identity).unwrap_or_default();
        Ok(llm::portable::dump(
            &system,
            &self.conversation().history().for_model(),
            &identity,
        ))
    }
}
