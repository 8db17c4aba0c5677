//! Answering a server's request for a reply from the model, while one of its calls runs.
//!
//! The request goes to the model alone: with no tools, and with nothing of the conversation.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;

use super::Budget;
use crate::conversation::{Record, Sample};
use crate::json::{Lenient, RawJson};
use crate::llm::{Model, Request, Step, Stop};
use crate::mcp::{FileStore, PromptResult, SamplingRequest};
use crate::net;
use crate::protocol::{Message, Problem};
use crate::text::byte_size;
use crate::tools::{Executor, Gate};

const MAX_PER_TURN: usize = 16;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_REPLY_TOKENS: u64 = 4_096;

/// Serves the requests of one turn.
pub struct Sampler<'a> {
    pub model: &'a Model,
    pub budget: &'a Budget,
    pub requests: Receiver<SamplingRequest>,
    pub served: usize,
}

impl Sampler<'_> {
    /// Serves the requests that the calls of `executor` bring about, one at a time, until it is dropped.
    pub async fn serve(&mut self, executor: &Executor) -> std::convert::Infallible {
        while let Some(mut request) = self.requests.recv().await {
            let sampling = Box::pin(self.sample(&request.server, &request.params, executor));
            tokio::select! {
                biased;
                () = request.reply.closed() => {}
                result = sampling => drop(request.reply.send(result)),
            }
        }
        std::future::pending().await
    }

    async fn sample(&mut self, server: &str, params: &Value, executor: &Executor) -> Result<Value> {
        self.check_bounds(params)?;
        let messages = messages_of(params);
        let system = params["systemPrompt"].text();
        let wanted = params["maxTokens"].as_u64().unwrap_or(u64::MAX);
        let max_tokens = wanted.clamp(1, MAX_REPLY_TOKENS) as usize;
        let shown = shown_to_user(system, &messages, max_tokens);
        let is_approved = Gate(executor).approves_sampling(server, shown).await;
        ensure!(
            is_approved,
            "it asked to use the model, and the user has not approved that"
        );
        let (reporter, label) = (&executor.reporter, self.model.label());
        reporter.notice(format!("The server {server} is asking {label}."));
        let mut sample = Sample {
            server: server.into(),
            model: label.into(),
            ..Sample::default()
        };
        let observe = |step: Step| match step {
            Step::Sending { url, body } => {
                sample.url = net::display(url);
                sample.request = json!(body);
            }
            Step::Received { body, usage } => {
                sample.response = body;
                sample.usage += usage;
            }
            _ => {}
        };
        let request = Request::plain(system, &messages, Some(max_tokens));
        let asking = self.model.complete_once(request, observe);
        // The time is the model's, so it does not count against the call's limit.
        let outcome = reporter.with_clock_stopped(asking).await;
        let is_answered = !sample.response.is_null();
        executor.conversation.append(Record::Sample(sample.into()));
        if is_answered {
            self.budget.pay(&executor.conversation.history());
        }
        let reply = outcome.map_err(|error| {
            reporter
                .warn(Problem::from(error).behind(format!("The model gave {server} no reply: ")));
            // A provider's error may quote the user's account or key.
            anyhow!("the model gave no reply")
        })?;
        let stop_reason = match reply.stop {
            Stop::TokenLimit => "maxTokens",
            _ => "endTurn",
        };
        let content = json!({"type": "text", "text": reply.text});
        Ok(
            json!({"role": "assistant", "content": content, "model": self.model.name(), "stopReason": stop_reason}),
        )
    }

    fn check_bounds(&mut self, params: &Value) -> Result<()> {
        ensure!(self.budget.check().is_ok(), "the user's budget is spent");
        self.served += 1;
        if self.served > MAX_PER_TURN {
            bail!("servers may ask the model at most {MAX_PER_TURN} times in a turn");
        }
        if params.to_string().len() > MAX_REQUEST_BYTES {
            let limit = byte_size(MAX_REQUEST_BYTES);
            bail!("its request to the model is larger than the limit of {limit}");
        }
        if !params["tools"].items().is_empty() {
            bail!("it offered the model tools, which hobnob does not pass on");
        }
        Ok(())
    }
}

/// They have the form of a prompt's messages, except that one may hold a list of blocks.
fn messages_of(params: &Value) -> Vec<Arc<Message>> {
    let mut one_block_each = Vec::new();
    for message in params["messages"].items() {
        let blocks = match &message["content"] {
            Value::Array(blocks) => blocks,
            block => std::slice::from_ref(block),
        };
        let alone = |block| json!({"role": message["role"], "content": block});
        one_block_each.extend(blocks.iter().map(alone));
    }
    let prompt = PromptResult(RawJson::new(&json!({"messages": one_block_each})));
    let messages = FileStore(None).prompt(&prompt);
    messages.into_iter().map(Arc::new).collect()
}

fn shown_to_user(system: &str, messages: &[Arc<Message>], max_tokens: usize) -> Value {
    let message = |message: &Arc<Message>| json!({"role": message.role, "text": message.text()});
    json!({"system": system, "messages": messages.iter().map(message).collect::<Value>(), "maxTokens": max_tokens})
}
