//! Running the helpers that a turn's calls of `delegate` ask for.
//!
//! A helper is a child session that writes to its parent's file. It runs inside the parent's turn, so whatever ends
//! that turn ends the helper too.

use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use tokio::sync::Mutex;

use super::{Input, Session};
use crate::config::{Agent, AnswerMode, Offering, SessionOptions};
use crate::llm::Model;
use crate::protocol::{Answer, HelperName, Part, Shortfall, ToolCall};
use crate::tools::{CallError, Errand, Executor, Outcome, Output};

/// More wait their turn, since a provider limits the rate of requests.
const MAX_AT_ONCE: usize = 8;
const ROLE: &str = "\n[You are a helper. Another assistant gave you this task, and gets only your last message. Put all \
    that it needs in that, and say what you changed or could not do.]";
const GO_ON: &str =
    "You were stopped. Go on with the task from where you were, and make no change twice.";

/// Finds the model that an agent's file names. Only the host can, since that may need a key or the user's consent.
#[async_trait(?Send)]
pub trait AgentModels {
    /// `None` if the `present` one stays.
    async fn model_of(&self, agent: &Agent, present: Option<&Model>) -> Result<Option<Model>>;
}

/// Serves the errands of one turn.
pub struct Helpers<'a> {
    pub session: &'a Session,
    pub errands: UnboundedReceiver<Errand>,
    /// The model of each agent that has been used, by the agent's name.
    pub models: Mutex<HashMap<String, Option<Model>>>,
}

impl Helpers<'_> {
    /// Serves the errands that the calls of `executor` bring, until it is dropped.
    pub async fn serve(&mut self, executor: &Executor) -> Infallible {
        let (session, models) = (self.session, &self.models);
        let run = async |errand: Errand| {
            let Errand {
                call,
                task,
                agent,
                reply,
            } = errand;
            let outcome = async {
                let mut helper = session.helper(&call, &task, agent.clone(), executor);
                if let Some(agent) = &agent {
                    helper
                        .take_up(agent, &mut *models.lock().await, session)
                        .await?;
                }
                let answer = helper.ask(helper.input_for(&task)).await;
                outcome_of(answer, &call, executor)
            };
            let _ = reply.send(Box::pin(outcome).await);
        };
        (&mut self.errands)
            .for_each_concurrent(MAX_AT_ONCE, |errand| run(errand))
            .await;
        std::future::pending().await
    }
}

impl Session {
    fn helper(
        &self,
        call: &ToolCall,
        task: &str,
        agent: Option<Arc<Agent>>,
        executor: &Executor,
    ) -> Self {
        let number = self.conversation.history().call_number(&call.id);
        let label = match &agent {
            Some(agent) => format!("Helper {number} ({})", agent.name),
            None => format!("Helper {number}"),
        };
        let mut helper = self.child(|options: &mut SessionOptions| {
            options.policy = self.options.policy.shared();
            options.turn.delegate = Offering::Never;
            options.turn.answer = AnswerMode::Both;
            options.answer_schema = None;
        });
        helper.reporter.speaker.parent_call = Some(call.id.clone());
        helper.reporter.speaker.helper = Some(HelperName {
            call_id: call.id.clone(),
            label,
            task: task.into(),
        });
        helper.narrowing = Rc::new(self.narrowing.with(agent));
        helper.parents_refusal = Some(executor.refusal.clone());
        helper.conversation = self
            .conversation
            .for_helper(call, &self.config.get())
            .into();
        helper
    }

    /// Takes the agent's model. What its file has in vain is said when it is first used in a turn.
    async fn take_up(
        &mut self,
        agent: &Agent,
        models: &mut HashMap<String, Option<Model>>,
        parent: &Session,
    ) -> Result<()> {
        if !models.contains_key(&agent.name) {
            let model = self
                .agent_models
                .model_of(agent, self.model.as_ref())
                .await?;
            models.insert(agent.name.clone(), model);
            parent.name_what_is_ignored(agent);
        }
        if let Some(model) = &models[&agent.name] {
            self.model = Some(model.for_another_session());
        }
        Ok(())
    }

    /// The task is a model's words, so an `@` in it attaches nothing.
    fn input_for(&self, task: &str) -> Input {
        if self.conversation.history().len() > 0 {
            return Input::plain(GO_ON);
        }
        let mut input = Input::plain(task);
        input.messages[0].parts.push(Part::Text(ROLE.into()));
        input
    }
}

fn outcome_of(answer: Result<Answer>, call: &ToolCall, executor: &Executor) -> Outcome {
    let answer = answer.map_err(|error| {
        let cause = format!("The helper stopped: {error:#}\n");
        let history = executor.conversation.history();
        CallError::Midway(history.lacking_result(&call.id, &cause, "").text())
    })?;
    let caveat = match answer.incomplete {
        Some(Shortfall::TokenLimit) => "This answer was cut short.",
        Some(Shortfall::CallNotMade) => "The helper wrote a call, and did not make it.",
        Some(Shortfall::NotNoted) => "The helper lost sight of some of its results.",
        _ if answer.all_calls_failed => "Every call of the helper failed, or was refused.",
        _ => return Ok(Output::Text(answer.text)),
    };
    executor
        .refusal
        .set(executor.refusal.get().or(answer.incomplete));
    Ok(Output::Text(format!("[{caveat}]\n{}", answer.text)))
}
