//! Running the helpers that a turn's calls of `delegate` ask for.
//!
//! A helper is a child session that writes to its parent's file. It runs inside the parent's turn, so whatever ends
//! that turn ends the helper too.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::channel::mpsc::UnboundedReceiver;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;

use super::{Input, Session};
use crate::config::{Agent, AnswerMode, Offering, SessionOptions};
use crate::llm::Model;
use crate::protocol::{Answer, Cancelled, HelperName, Part, Shortfall, ToolCall};
use crate::tools::{CallError, Errand, Executor, Outcome, Output};

/// More wait their turn, since a provider limits the rate of requests.
const MAX_AT_ONCE: usize = 8;
const ROLE: &str = "\n[You are a helper. Another assistant gave you this task, and gets only your last message. Put all \
    that it needs in that, and say what you changed or could not do.]";
const GO_ON: &str = "You were stopped. Go on with the task from where you were.";

/// Finds the model that an agent's file names. Only the host can, since that may need a key or the user's consent.
#[async_trait(?Send)]
pub trait AgentModels {
    /// `None` if the `present` one stays.
    async fn model_of(&self, agent: &Agent, present: Option<&Model>) -> Result<Option<Model>>;
}

/// How the user stops a helper, short of cancelling the turn.
#[derive(Debug, thiserror::Error)]
pub enum Interruption {
    #[error("the user has sent a message that you had not seen. Read it first.")]
    Steered,
    #[error("the user did not let it go on.")]
    Declined,
}

/// Serves the errands of one turn.
pub struct Helpers<'a> {
    pub session: &'a Session,
    pub errands: UnboundedReceiver<Errand>,
    /// The model of each agent that has been used, by the agent's name.
    pub models: Mutex<HashMap<String, Option<Model>>>,
    /// The tasks whose latest helper has failed.
    pub unfinished: RefCell<HashSet<String>>,
}

impl Helpers<'_> {
    /// Serves the errands that the calls of `executor` bring. It returns only if the user wants the job ended.
    pub async fn serve(&mut self, executor: &Executor) {
        let (session, models, unfinished) = (self.session, &self.models, &self.unfinished);
        let run = async |errand: Errand| {
            let Errand {
                call,
                task,
                agent,
                reply,
            } = errand;
            let mut helper = session.helper(&call, &task, agent.clone(), executor);
            let answer = async {
                if let Some(agent) = &agent {
                    helper
                        .take_up(agent, &mut *models.lock().await, session)
                        .await?;
                }
                helper.ask(helper.input_for(&task)).await
            };
            let answer = Box::pin(answer).await;
            match answer.as_ref().map_err(|error| error.downcast_ref()) {
                Err(Some(Interruption::Declined)) => return Err(Cancelled),
                Err(Some(Interruption::Steered)) => {}
                Err(None) => _ = unfinished.borrow_mut().insert(task),
                Ok(_) => _ = unfinished.borrow_mut().remove(&task),
            }
            let _ = reply.send(outcome_of(answer, &call, executor));
            Ok(())
        };
        let errands = self.errands.by_ref().map(Ok);
        // The executor holds the channel's other end, so the errands never run out.
        let _ = errands.try_for_each_concurrent(MAX_AT_ONCE, run).await;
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
        helper.inbox = self.inbox.for_helper();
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
        let history = self.conversation.history();
        if history.len() > 0 {
            return Input::plain(&format!("{GO_ON}\n{}", history.report_of_changes(|_| true)));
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
