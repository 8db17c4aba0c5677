//! One step of a turn: a request to the model, sent again in another form where its refusal says how.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::Agent;
use crate::config::providers::WindowSource;
use crate::conversation::record::Record;
use crate::event::Event;
use crate::llm::schema::Dialect;
use crate::llm::{self, Attempt, Delta, Kind, Reply, Request, ToolSpec};
use crate::mcp::catalog::Catalog;

const MAX_RECOVERIES: usize = 12;

/// What stands in a request before its messages. It stays the same from turn to turn, so that caches hit.
pub(super) struct Preamble {
    pub system: String,
    pub tools: Arc<[ToolSpec]>,
}

impl Agent {
    pub(super) fn preamble(&mut self, template: &str, catalog: &Arc<Catalog>) -> Preamble {
        let tools = if self.takes_tools() { self.offered_tools(catalog) } else { Arc::default() };
        Preamble { system: self.system_prompt(template, catalog), tools }
    }

    pub(super) fn takes_tools(&self) -> bool {
        self.model.as_ref().is_none_or(|model| model.takes_tools)
    }

    /// The system prompt as it would be sent now.
    pub fn current_system(&mut self) -> Result<String> {
        Ok(self.preamble(&self.settings.system_template()?, &self.hub.catalog()).system)
    }

    /// The history in the chat shape, system prompt first.
    pub fn dump(&mut self) -> Result<Vec<Value>> {
        let request = Request {
            system: &self.current_system()?,
            messages: &self.conversation.history().messages(),
            tools: &[],
        };
        Ok(llm::chat::dump(request, &self.model.as_ref().map(llm::Model::identity).unwrap_or_default()))
    }

    pub(super) async fn ask_model(&mut self, template: &str, catalog: &Arc<Catalog>) -> Result<Reply> {
        self.learn_window().await?;
        for _ in 0..MAX_RECOVERIES {
            let preamble = self.preamble(template, catalog);
            self.stay_within_window(&preamble).await?;
            // Shortening a result adds the tool that reads it.
            let preamble = self.preamble(template, catalog);
            let messages = self.conversation.history().messages();
            let body = self.model()?.encode(Request {
                system: &preamble.system,
                messages: &messages,
                tools: &preamble.tools,
            });
            match self.send(&body, false).await? {
                Ok(reply) => {
                    self.after_reply(&preamble, &reply).await?;
                    return Ok(reply);
                }
                Err(error) => self.recover(error, &preamble).await?,
            }
        }
        bail!("the endpoint kept refusing the request. `hobnob trace` shows each attempt.")
    }

    /// Each attempt goes into the log. A summary's text is not shown.
    pub(super) async fn send(&mut self, body: &Value, is_summary: bool) -> Result<Result<Reply, llm::Error>> {
        let Self { model, conversation, reporter, current, .. } = self;
        let model = model.as_mut().context("no model is chosen.")?;
        let (label, url) = (model.label.clone(), crate::http::display(&model.client.completion_url()));
        let observe = |attempt: Attempt| match attempt {
            Attempt::Sending => {
                reporter.status(if is_summary {
                    "Summarising".into()
                } else {
                    format!("Waiting for {label}")
                });
                conversation.add_request(&label, &url, is_summary, body);
            }
            Attempt::Delta(_) if is_summary => {}
            Attempt::Delta(Delta::Reasoning(text)) => reporter.emit(Event::Reasoning { text }),
            Attempt::Delta(Delta::Text(text)) => {
                current.iter_mut().for_each(|turn| turn.partial_text.push_str(&text));
                reporter.emit(Event::Text { text });
            }
            Attempt::Failed { error, retry_in } => {
                conversation.append(Record::Failure { error: error.to_string() });
                if let Some(wait) = retry_in {
                    reporter.warn(format!("Retrying in {:.1} s: {error}", wait.as_secs_f64()));
                    reporter.status("Waiting to retry");
                }
            }
        };
        let mut outcome = model.complete(body, observe).await;
        if let Ok(reply) = &mut outcome {
            conversation.append(Record::Response { body: reply.assembled.take(), usage: reply.usage });
            current.iter_mut().for_each(|turn| turn.usage += reply.usage);
        }
        current.iter_mut().for_each(|turn| turn.partial_text.clear());
        Ok(outcome)
    }

    /// Changes what the next request will be, or else gives up with the error.
    async fn recover(&mut self, error: llm::Error, preamble: &Preamble) -> Result<()> {
        let messages = self.conversation.history().messages();
        let model = self.model()?;
        let notice = match &error.kind {
            Kind::Overflow { window, prompt_tokens } => {
                if !self.recover_from_overflow(preamble, *window, *prompt_tokens).await? {
                    bail!(
                        "{error}\nThe request is too large even when compacted. /undo takes the last message back."
                    );
                }
                return Ok(());
            }
            Kind::UnboundReasoning if messages.iter().any(|message| message.native.is_some()) => {
                self.conversation.append(Record::DropReasoning);
                "The model's earlier reasoning no longer fits the conversation, and is left out from here on."
                    .into()
            }
            Kind::ImagesRefused
                if model.takes_images && messages.iter().any(|message| message.images().next().is_some()) =>
            {
                model.takes_images = false;
                format!("Images are now only named to {}, because {error}", model.label)
            }
            Kind::ToolsUnsupported if !preamble.tools.is_empty() => {
                model.takes_tools = false;
                format!("The chat goes on without tools, and /model chooses a model that has them: {error}")
            }
            Kind::ToolRefused { .. } if model.dialect == Dialect::Full && !preamble.tools.is_empty() => {
                model.dialect = Dialect::Plain;
                format!("Tool schemas are now sent in a plainer form, because {error}")
            }
            Kind::ToolRefused { parameter } => {
                match self.toolbox.withhold_blamed(&preamble.tools, parameter, &error.message) {
                    Some(name) => format!("The tool {name} is no longer offered, because {error}"),
                    None => return Err(error.into()),
                }
            }
            _ => return Err(error.into()),
        };
        self.reporter.warn(notice);
        Ok(())
    }

    async fn after_reply(&mut self, preamble: &Preamble, reply: &Reply) -> Result<()> {
        if self.model()?.window_source == WindowSource::Ollama {
            // Only the reply has revealed that this is Ollama.
            self.learn_window().await?;
            self.warn_if_over_window(preamble);
        } else {
            self.calibrate(preamble, reply.usage.input_tokens as usize);
        }
        Ok(())
    }

    async fn learn_window(&mut self) -> Result<()> {
        let reporter = self.reporter.clone();
        let model = self.model()?;
        let source = model.window_source;
        if source == WindowSource::None {
            return Ok(());
        }
        reporter.status(format!("Loading {}", model.label));
        let learned = model.client.window(source, &model.name).await;
        model.window_source = WindowSource::None;
        model.window = model.window.into_iter().chain(learned).min();
        if source == WindowSource::Ollama {
            // Its default, and the safe guess.
            let window = *model.window.get_or_insert(4096);
            let verb = if learned.is_some() { "runs" } else { "is taken to run" };
            reporter.notice(format!(
                "Ollama {verb} {} with a window of {window} tokens, and the conversation is compacted to fit. \
                 OLLAMA_CONTEXT_LENGTH, set for the Ollama server, raises it.",
                model.name
            ));
        }
        Ok(())
    }
}
