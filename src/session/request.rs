//! Sending a request to the model, with each attempt going into the log.

use std::mem;

use serde_json::Value;
use tokio::sync::Notify;

use super::Session;
use crate::conversation::{Briefing, Record};
use crate::llm::{Delta, Model, ModelError, Reply, Request, Step, TurnFacts};
use crate::net;
use crate::protocol::{Event, Message, Part, Retraction, Role};
use crate::text::byte_size;

/// In a smaller window a summary that rambles would fill it. In a larger one a limit could starve reasoning.
const LARGE_WINDOW: usize = 32_000;

/// Sends the requests of one conversation.
pub struct Requester<'a> {
    pub session: &'a Session,
    pub model: &'a Model,
}

/// What a request is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Reply,
    Summary,
    Notes,
}

impl Requester<'_> {
    /// Asks for the next reply to the history. Its text is shown as it comes, and gathered in `shown`.
    pub async fn reply(
        &self,
        briefing: &Briefing,
        answer_schema: Option<&Value>,
        facts: &TurnFacts<'_>,
        shown: &mut String,
    ) -> Result<Reply, ModelError> {
        let messages = self.session.conversation.history().for_model();
        let request = Request {
            tools: &briefing.tools,
            added_tools: briefing.added_tools,
            conversation: Some(&self.session.conversation.id),
            answer_schema,
            turn: Some(facts),
            ..Request::plain(&briefing.system, &messages, None)
        };
        let mut call_bytes = 0;
        let no_retry = Notify::new();
        let observe = |step: Step| match step {
            Step::Delta(delta) => self.show(delta, shown, &mut call_bytes),
            Step::Abandoned => {
                call_bytes = 0;
                self.withdraw(mem::take(shown));
                if self.session.budget.check().is_err() {
                    no_retry.notify_one();
                }
            }
            step => self.log(step, Occasion::Reply),
        };
        tokio::select! {
            biased;
            () = no_retry.notified() => Err(ModelError::fatal("the budget is spent.")),
            outcome = Box::pin(self.model.complete(request, observe)) => outcome,
        }
    }

    /// Asks for a summary or for notes, which are not shown. An empty reply is not asked for again.
    pub async fn aside(&self, occasion: Occasion, parts: Vec<Part>) -> Result<Reply, ModelError> {
        let is_small = |window: &usize| *window < LARGE_WINDOW;
        let limit = self.session.window().filter(is_small).map(|all| all / 5);
        let messages = [Message::new(Role::User, parts).into()];
        let request = Request::plain("", &messages, limit);
        let observe = |step: Step| self.log(step, occasion);
        Box::pin(self.model.complete_once(request, observe)).await
    }

    fn log(&self, step: Step, purpose: Occasion) {
        let (reporter, conversation) = (&self.session.reporter, &self.session.conversation);
        let label = self.model.label();
        let waiting = match purpose {
            Occasion::Reply => format!("Waiting for {label}"),
            Occasion::Summary => "Summarising".into(),
            Occasion::Notes => "Taking notes".into(),
        };
        match step {
            Step::Sending { url, body } => {
                reporter.status(waiting);
                let is_summary = purpose != Occasion::Reply;
                conversation.add_request(label, &net::display(url), is_summary, body);
            }
            Step::Delta(_) | Step::Abandoned => {}
            Step::Received { body, usage } => {
                conversation.append(Record::Response { body, usage });
                self.session.budget.pay(&conversation.history());
            }
            Step::Failed(error) => conversation.append(Record::Failure {
                error: error.message.clone(),
            }),
            Step::Again { warning } => {
                reporter.warn(warning);
                reporter.status("Waiting to retry");
            }
            Step::Loading => reporter.detailed_status(waiting, "the server is loading it"),
        }
    }

    fn withdraw(&self, text: String) {
        if !text.is_empty() {
            let cause = Retraction::BrokenOff;
            self.session.reporter.emit(Event::Retract { text, cause });
        }
    }

    fn show(&self, delta: Delta, shown: &mut String, call_bytes: &mut usize) {
        self.session.reporter.emit(match delta {
            Delta::Call(bytes) => {
                *call_bytes += bytes;
                Event::Status {
                    text: "The model is writing a call".into(),
                    detail: byte_size(*call_bytes),
                }
            }
            Delta::Reasoning(text) => Event::Reasoning { text },
            Delta::Text(text) => {
                shown.push_str(&text);
                Event::Text { text }
            }
            Delta::Retract(text) => {
                shown.clear();
                let cause = Retraction::Reasoning;
                Event::Retract { text, cause }
            }
        });
    }
}
