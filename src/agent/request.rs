//! One step of a turn: a request to the model, made smaller and sent again where it does not fit.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;

use super::Agent;
use crate::conversation::record::Record;
use crate::event::Event;
use crate::llm::{self, Delta, Kind, Need, Reply, Request, Step, ToolSpec};
use crate::mcp::catalog::Catalog;

const MAX_RECOVERIES: usize = 12;

/// What stands in a request before its messages. It stays the same from turn to turn, so that caches hit.
pub(super) struct Preamble {
    pub system: String,
    pub tools: Arc<[ToolSpec]>,
}

/// What a request is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Reply,
    /// Its text is not shown.
    Summary,
}

impl Agent {
    pub(super) fn preamble(&mut self, template: &str, catalog: &Arc<Catalog>) -> Preamble {
        let tools = self.offered_tools(catalog);
        Preamble { system: self.system_prompt(template, catalog), tools }
    }

    /// The system prompt as it would be sent now.
    pub fn current_system(&mut self) -> Result<String> {
        let preamble = self.preamble(&self.settings.system_template()?, &self.hub.catalog());
        Ok(match &self.model {
            Some(model) => model.system_as_sent(&preamble.system, &preamble.tools),
            None => preamble.system,
        })
    }

    /// The history in the chat shape, system prompt first.
    pub fn dump(&mut self) -> Result<Vec<Value>> {
        let identity = self.model.as_ref().map(llm::Model::identity).unwrap_or_default();
        Ok(llm::chat::dump(&self.current_system()?, &self.conversation.history().messages(), &identity))
    }

    pub(super) async fn ask_model(&mut self, template: &str, catalog: &Arc<Catalog>) -> Result<Reply> {
        for _ in 0..MAX_RECOVERIES {
            let preamble = self.preamble(template, catalog);
            self.discover(&preamble).await?;
            // What was discovered may change the tools, and shortening a result adds the tool that reads it.
            let preamble = self.preamble(template, catalog);
            self.stay_within_window(&preamble).await?;
            let preamble = self.preamble(template, catalog);
            let messages = self.conversation.history().messages();
            let request = Request {
                system: &preamble.system,
                messages: &messages,
                tools: &preamble.tools,
                max_tokens: None,
            };
            match self.send(request, Purpose::Reply).await? {
                Ok(reply) => {
                    self.after_reply(&preamble, &reply).await?;
                    return Ok(reply);
                }
                Err(error) => self.recover(error, &preamble).await?,
            }
        }
        bail!("the endpoint kept refusing the request. `hobnob trace` shows each attempt.")
    }

    async fn discover(&mut self, preamble: &Preamble) -> Result<()> {
        let need = Need { has_tools: !preamble.tools.is_empty(), tokens: self.guess(preamble) };
        self.model()?.discover(need, &self.reporter).await;
        Ok(())
    }

    /// Each attempt goes into the log.
    pub(super) async fn send(
        &mut self,
        request: Request<'_>,
        purpose: Purpose,
    ) -> Result<Result<Reply, llm::Error>> {
        let model = self.model()?;
        let outcome = model.complete(request, |step| self.observe(step, model.label(), purpose)).await;
        if let Some(turn) = &mut self.current {
            turn.partial_text.clear();
        }
        Ok(outcome)
    }

    fn observe(&mut self, step: Step, label: &str, purpose: Purpose) {
        match step {
            Step::Sending { url, body } => {
                self.reporter.status(match purpose {
                    Purpose::Reply => format!("Waiting for {label}"),
                    Purpose::Summary => "Summarising".into(),
                });
                self.conversation.add_request(
                    label,
                    &crate::http::display(url),
                    purpose == Purpose::Summary,
                    body,
                );
            }
            Step::Delta(_) if purpose == Purpose::Summary => {}
            Step::Delta(delta) => self.show(delta),
            Step::Received { body, usage } => {
                self.conversation.append(Record::Response { body, usage });
                if let Some(turn) = &mut self.current {
                    turn.usage += usage;
                }
            }
            Step::Failed(error) => self.conversation.append(Record::Failure { error: error.to_string() }),
            Step::Again { warning } => {
                self.reporter.warn(warning);
                self.reporter.status("Waiting to retry");
            }
            Step::Loading => self.reporter.status(format!("Waiting for {label}: the server is loading it")),
        }
    }

    fn show(&mut self, delta: Delta) {
        let Some(turn) = &mut self.current else { return };
        self.reporter.emit(match delta {
            Delta::Reasoning(text) => Event::Reasoning { text },
            Delta::Text(text) => {
                turn.partial_text.push_str(&text);
                Event::Text { text }
            }
            Delta::Retract(text) => {
                turn.partial_text.clear();
                Event::Retract { text }
            }
        });
    }

    /// Changes what the next request will be, or else gives up with the error.
    async fn recover(&mut self, error: llm::Error, preamble: &Preamble) -> Result<()> {
        let has_reasoning =
            || self.conversation.history().messages().iter().any(|message| message.native.is_some());
        match error.kind {
            Kind::Overflow { window, prompt_tokens } => {
                if !self.recover_from_overflow(preamble, window, prompt_tokens).await? {
                    bail!(
                        "{error}\nThe request is too large even when compacted. /undo takes the last message back."
                    );
                }
            }
            Kind::UnboundReasoning if has_reasoning() => {
                self.conversation.append(Record::DropReasoning);
                self.reporter
                    .warn("The model's earlier reasoning no longer fits the conversation, and is left out from here on.");
            }
            // The model's profile has the new limit, which the next offer of tools keeps to.
            Kind::TooManyTools => {}
            _ => return Err(error.into()),
        }
        Ok(())
    }

    async fn after_reply(&mut self, preamble: &Preamble, reply: &Reply) -> Result<()> {
        let window = self.window();
        // Only the reply may have revealed which server this is.
        self.discover(preamble).await?;
        if self.window() == window {
            self.calibrate(preamble, reply.usage.input_tokens as usize);
        } else {
            self.warn_if_over_window(preamble);
        }
        Ok(())
    }
}
