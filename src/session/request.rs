//! Sending a request to the model, with each attempt going into the log.

use serde_json::Value;

use super::system::Preamble;
use crate::conversation::{Conversation, Record};
use crate::llm::{Delta, Model, ModelError, Reply, Request, Step, TurnFacts};
use crate::net;
use crate::protocol::{Event, Message, Reporter, Role};
use crate::text::byte_size;

/// Sends the requests of one conversation.
pub struct Requester<'a> {
    pub model: &'a Model,
    pub conversation: &'a mut Conversation,
    pub reporter: &'a Reporter,
}

/// What a request is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Reply,
    Summary,
}

impl Requester<'_> {
    /// Asks for the next reply to the history. Its text is shown as it comes, and gathered in `shown`.
    pub async fn reply(
        &mut self,
        preamble: &Preamble,
        answer_schema: Option<&Value>,
        facts: &dyn TurnFacts,
        shown: &mut String,
    ) -> Result<Reply, ModelError> {
        let messages = self.conversation.history().for_model();
        let request = Request {
            system: &preamble.system,
            messages: &messages,
            tools: &preamble.tools,
            answer_schema,
            max_tokens: None,
            turn: Some(facts),
            retry: None,
        };
        let model = self.model;
        let mut call_bytes = 0;
        let observe = |step: Step| match step {
            Step::Delta(delta) => self.show(delta, shown, &mut call_bytes),
            step => self.log(step, Occasion::Reply),
        };
        model.complete(request, observe).await
    }

    /// Asks for a summary, which is not shown. An empty one is not asked for again.
    pub async fn summary(
        &mut self,
        text: String,
        max_tokens: Option<usize>,
    ) -> Result<Reply, ModelError> {
        let messages = [Message::from_text(Role::User, text).into()];
        let request = Request::plain("", &messages, max_tokens);
        let model = self.model;
        model
            .complete_once(request, |step| self.log(step, Occasion::Summary))
            .await
    }

    fn log(&mut self, step: Step, purpose: Occasion) {
        let label = self.model.label();
        match step {
            Step::Sending { url, body } => {
                match purpose {
                    Occasion::Reply => self.reporter.status(format!("Waiting for {label}")),
                    Occasion::Summary => self.reporter.status("Summarising"),
                }
                self.conversation.add_request(
                    label,
                    &net::display(url),
                    purpose == Occasion::Summary,
                    body,
                );
            }
            Step::Delta(_) => {}
            Step::Received { body, usage } => {
                self.conversation.append(Record::Response { body, usage })
            }
            Step::Failed(error) => self.conversation.append(Record::Failure {
                error: error.message.clone(),
            }),
            Step::Again { warning } => {
                self.reporter.warn(warning);
                self.reporter.status("Waiting to retry");
            }
            Step::Loading => self
                .reporter
                .detailed_status(format!("Waiting for {label}"), "the server is loading it"),
        }
    }

    fn show(&self, delta: Delta, shown: &mut String, call_bytes: &mut usize) {
        self.reporter.emit(match delta {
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
                Event::Retract { text }
            }
        });
    }
}
