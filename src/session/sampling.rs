//! Answering a server's request for a reply from the model, while one of its calls runs.
//!
//! The request goes to the model alone: with no tools, and with nothing of the conversation.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;

use super::Setup;
use crate::conversation::{Record, Sample};
use crate::json::{Lenient, RawJson};
use crate::llm::{Model, Request, Step, Stop};
use crate::mcp::{FileStore, PromptResult, SamplingRequest};
use crate::net;
use crate::protocol::{Message, Usage};
use crate::text::byte_size;
use crate::tools::CallError;

const MAX_PER_TURN: usize = 16;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_REPLY_TOKENS: usize = 4_096;

/// Serves the requests of one turn.
pub struct Sampler<'a> {
    model: &'a Model,
    setup: Setup<'a>,
    served: usize,
    /// Whether a request was refused only because nobody was there to approve it.
    pub lacked_approval: bool,
    /// What is still to go into the log, which the executor holds meanwhile.
    pub records: Vec<Record>,
}

impl<'a> Sampler<'a> {
    pub fn new(model: &'a Model, setup: Setup<'a>) -> Self {
        Self {
            model,
            setup,
            served: 0,
            lacked_approval: false,
            records: Vec::new(),
        }
    }

    /// Serves requests one at a time, until it is dropped.
    pub async fn serve(
        &mut self,
        mut requests: Receiver<SamplingRequest>,
    ) -> std::convert::Infallible {
        while let Some(SamplingRequest {
            server,
            params,
            mut reply,
        }) = requests.recv().await
        {
            tokio::select! {
                () = reply.closed() => {}
                result = self.sample(&server, &params) => drop(reply.send(result)),
            }
        }
        std::future::pending().await
    }

    async fn sample(&mut self, server: &str, params: &Value) -> Result<Value, String> {
        self.check_bounds(params)?;
        let messages = messages_of(params);
        let system = params["systemPrompt"].text();
        let wanted = params["maxTokens"]
            .as_u64()
            .map_or(MAX_REPLY_TOKENS, |tokens| tokens as usize);
        let max_tokens = wanted.clamp(1, MAX_REPLY_TOKENS);
        let reporter = self.setup.reporter;
        let shown = shown_to_user(system, &messages, max_tokens);
        self.setup
            .gate()
            .approve_sampling(server, shown)
            .await
            .map_err(|refusal| {
                self.lacked_approval |= matches!(refusal, CallError::Unattended { .. });
                "it asked to use the model, and the user has not approved that"
            })?;

        reporter.notice(format!(
            "The server {server} is asking {}.",
            self.model.label()
        ));
        let request = Request::plain(system, &messages, Some(max_tokens));
        let mut sample = Sample {
            server: server.into(),
            model: self.model.label().into(),
            url: String::new(),
            request: Value::Null,
            response: Value::Null,
            usage: Usage::default(),
        };
        let observe = |step: Step| match step {
            Step::Sending { url, body } => {
                sample.url = net::display(url);
                sample.request =
                    serde_json::from_slice(body.to_json().as_ref()).unwrap_or_default();
            }
            Step::Received { body, usage } => {
                sample.response = body;
                sample.usage += usage;
            }
            _ => {}
        };
        // The time is the model's, so it does not count against the call's limit.
        let outcome = reporter
            .with_clock_stopped(self.model.complete_once(request, observe))
            .await;
        self.records.push(Record::Sample(sample.into()));
        let reply = outcome.map_err(|error| {
            reporter.warn(format!(
                "The model gave {server} no reply: {}",
                error.message
            ));
            // A provider's error may quote the user's account or key.
            "the model gave no reply".to_owned()
        })?;
        let stop_reason = if reply.stop == Stop::TokenLimit {
            "maxTokens"
        } else {
            "endTurn"
        };
        Ok(
            json!({"role": "assistant", "content": {"type": "text", "text": reply.text}, "model": self.model.name(), "stopReason": stop_reason}),
        )
    }

    fn check_bounds(&mut self, params: &Value) -> Result<(), String> {
        self.served += 1;
        if self.served > MAX_PER_TURN {
            return Err(format!(
                "servers may ask the model at most {MAX_PER_TURN} times in a turn"
            ));
        }
        if params.to_string().len() > MAX_REQUEST_BYTES {
            return Err(format!(
                "its request to the model is larger than the limit of {}",
                byte_size(MAX_REQUEST_BYTES)
            ));
        }
        if !params["tools"].items().is_empty() {
            return Err("it offered the model tools, which hobnob does not pass on".into());
        }
        Ok(())
    }
}

/// They have the form of a prompt's messages, except that one may hold a list of blocks.
fn messages_of(params: &Value) -> Vec<Arc<Message>> {
    let one_block_each = params["messages"].items().iter().flat_map(|message| {
        let content = &message["content"];
        let blocks = content
            .as_array()
            .map_or(std::slice::from_ref(content), Vec::as_slice);
        blocks
            .iter()
            .map(|block| json!({"role": message["role"], "content": block}))
    });
    let prompt = PromptResult(RawJson::new(
        &json!({"messages": one_block_each.collect::<Value>()}),
    ));
    FileStore(None)
        .prompt(&prompt)
        .into_iter()
        .map(Arc::new)
        .collect()
}

fn shown_to_user(system: &str, messages: &[Arc<Message>], max_tokens: usize) -> Value {
    let message = |message: &Arc<Message>| json!({"role": message.role, "text": message.text()});
    json!({"system": system, "messages": messages.iter().map(message).collect::<Value>(), "maxTokens": max_tokens})
}
