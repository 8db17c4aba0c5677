//! Reading a chat completion.

use serde_json::{Value, json};

use super::calls::{self, Draft};
use crate::llm::Error;
use crate::llm::wire::{
    Decoder, Output, Progress, Reply, Stop, append_text, tokens, unless_empty, without_nulls,
};
use crate::message::Usage;
use crate::text::Lenient;

const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub struct ChatDecoder {
    progress: Progress,
    content: String,
    think_tags: ThinkTags,
    reasoning: Value,
    reasoning_content: Value,
    reasoning_details: Vec<Value>,
    extra_content: Value,
    refusal: Value,
    drafts: Vec<Draft>,
    finish_reason: String,
    /// The latest of the fields around `choices`, such as `id` and `usage`.
    envelope: serde_json::Map<String, Value>,
}

impl Decoder for ChatDecoder {
    fn feed(&mut self, event: &Value, output: &mut Output) -> Result<(), Error> {
        let choice = &event["choices"][0];
        if let Some(failed) = [event, choice].into_iter().find(|holder| !holder["error"].is_null()) {
            return Err(Error::in_stream(failed));
        }
        for key in ["id", "model", "system_fingerprint", "usage"] {
            if !event[key].is_null() && self.envelope.get(key) != Some(&event[key]) {
                self.envelope.insert(key.into(), event[key].clone());
            }
        }
        // Some streams end by repeating everything as `message`.
        let is_blank = self.think_tags.raw.is_empty() && self.drafts.is_empty();
        if choice["delta"].is_object() {
            self.absorb(&choice["delta"], output);
        } else if choice["message"].is_object() && is_blank {
            self.absorb(&choice["message"], output);
            self.progress = Progress::Complete;
        }
        if self.drafts.len() > MAX_CALLS {
            return Err(Error::rejected(format!(
                "the reply has more than the limit of {MAX_CALLS} tool calls"
            )));
        }
        match choice["finish_reason"].text() {
            "" => {}
            "error" | "insufficient_system_resource" => {
                return Err(Error::transient("the provider broke off the reply"));
            }
            reason => (self.finish_reason, self.progress) = (reason.into(), Progress::Complete),
        }
        Ok(())
    }

    fn done(&mut self) {
        self.progress = Progress::Closed;
    }

    fn progress(&self) -> Progress {
        self.progress
    }

    fn finish(mut self: Box<Self>, output: &mut Output) -> Reply {
        self.think_tags.release(true, &mut self.content, output);
        self.drafts.retain(|draft| !draft.call.name.is_empty() || !draft.call.arguments.is_empty());
        let extras =
            self.drafts.iter().map(|draft| without_nulls(json!({"extra_content": draft.extra_content})));
        let is_signed = self.drafts.iter().any(|draft| !draft.extra_content.is_null());
        let native = without_nulls(json!({
            "reasoning_content": self.reasoning_content,
            "reasoning_details": unless_empty(self.reasoning_details.drain(..)),
            "extra_content": self.extra_content,
            "tool_calls": unless_empty(extras.filter(|_| is_signed)),
        }));

        let mut message = native.clone();
        message["role"] = "assistant".into();
        message["content"] = self.think_tags.raw.into();
        message["reasoning"] = self.reasoning;
        message["refusal"] = self.refusal.clone();
        message["tool_calls"] = unless_empty(self.drafts.iter().map(|Draft { call, extra_content, .. }| {
            let function = json!({"name": call.name, "arguments": call.arguments});
            without_nulls(json!({"id": call.id, "type": "function", "function": function, "extra_content": extra_content}))
        }));
        let mut assembled = Value::Object(self.envelope);
        assembled["choices"] =
            json!([{"message": without_nulls(message), "finish_reason": self.finish_reason}]);

        let usage = &assembled["usage"];
        let cached = tokens(&usage["prompt_tokens_details"]["cached_tokens"]);
        Reply {
            text: self.content + self.refusal.text(),
            calls: self.drafts.into_iter().map(|draft| draft.call).collect(),
            stop: match self.finish_reason.to_lowercase().as_str() {
                "length" | "max_tokens" | "model_length" => Stop::TokenLimit,
                reason if reason.starts_with("content_filter") || !self.refusal.is_null() => Stop::Refused,
                _ => Stop::Finished,
            },
            usage: Usage {
                input_tokens: tokens(&usage["prompt_tokens"]),
                cached_tokens: cached.max(tokens(&usage["prompt_cache_hit_tokens"])),
                output_tokens: tokens(&usage["completion_tokens"]),
            },
            native: if native == json!({}) { Value::Null } else { native },
            assembled,
        }
    }
}

impl ChatDecoder {
    fn absorb(&mut self, delta: &Value, output: &mut Output) {
        let details = delta["reasoning_details"].items();
        // Providers that send the same thought under several names would show it twice.
        let in_details = details.iter().flat_map(|detail| [&detail["text"], &detail["summary"]]);
        let mut thoughts = [&delta["reasoning_content"], &delta["reasoning"]].into_iter().chain(in_details);
        output.reasoning(thoughts.find_map(Lenient::nonempty).unwrap_or_default());
        if let Some(more) = delta["reasoning_content"].as_str() {
            append_text(&mut self.reasoning_content, more);
        }
        if let Some(more) = delta["reasoning"].nonempty() {
            append_text(&mut self.reasoning, more);
        }
        for detail in details {
            self.absorb_detail(detail, output);
        }
        if !delta["extra_content"].is_null() {
            self.extra_content = delta["extra_content"].clone();
        }

        let parts = delta["content"].items().iter().map(|part| part["text"].text());
        self.think_tags.raw.extend(parts.chain([delta["content"].text()]));
        self.think_tags.release(false, &mut self.content, output);
        if let Some(more) = delta["refusal"].nonempty() {
            append_text(&mut self.refusal, more);
            output.text(more);
        }
        for fragment in delta["tool_calls"].items().iter().take(MAX_CALLS + 1) {
            for kept in [
                &fragment["function"]["arguments"],
                &fragment["function"]["name"],
                &fragment["extra_content"],
            ] {
                output.keep(kept);
            }
            calls::absorb(&mut self.drafts, fragment);
        }
    }

    /// A signed thought streams as pieces under one index, and its signature holds only for the whole.
    fn absorb_detail(&mut self, detail: &Value, output: &mut Output) {
        let continues = |last: &&mut Value| {
            matches!(detail["type"].text(), "reasoning.text" | "reasoning.summary")
                && (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
                && last["signature"].nonempty().is_none()
                && (detail["id"].is_null() || detail["id"] == last["id"])
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            output.keep(detail);
            return self.reasoning_details.push(detail.clone());
        };
        for (key, value) in detail.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            if key == "text" || key == "summary" {
                append_text(&mut last[key], value.text());
            } else {
                last[key] = value.clone();
            }
        }
    }
}

/// Servers that do not parse a model's reasoning leave it at the start of the content, in `<think>` tags.
#[derive(Default)]
struct ThinkTags {
    raw: String,
    released: usize,
    phase: Phase,
}

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    Start,
    Thinking,
    AfterThinking,
    Answering,
}

impl ThinkTags {
    const OPEN: &str = "<think>";
    const CLOSE: &str = "</think>";

    /// Passes on all that cannot be part of a tag.
    fn release(&mut self, is_last: bool, answer: &mut String, output: &mut Output) {
        let mut rest = &self.raw[self.released..];
        if self.phase == Phase::Start {
            if let Some(after) = rest.trim_start().strip_prefix(Self::OPEN) {
                (self.phase, rest) = (Phase::Thinking, after);
            } else if is_last || rest.len() > 1024 || !Self::OPEN.starts_with(rest.trim_start()) {
                self.phase = Phase::Answering;
            }
        }
        if self.phase == Phase::Thinking {
            let (thought, after) = match rest.split_once(Self::CLOSE) {
                Some(halves) => {
                    self.phase = Phase::AfterThinking;
                    halves
                }
                None => {
                    let partial_tag =
                        rest.rfind('<').filter(|at| !is_last && Self::CLOSE.starts_with(&rest[*at..]));
                    rest.split_at(partial_tag.unwrap_or(rest.len()))
                }
            };
            output.reasoning(thought);
            rest = after;
        }
        if self.phase == Phase::AfterThinking {
            output.kept_bytes += rest.len() - rest.trim_start().len();
            rest = rest.trim_start();
            self.phase = if rest.is_empty() { Phase::AfterThinking } else { Phase::Answering };
        }
        if self.phase == Phase::Answering {
            output.text(rest);
            answer.push_str(rest);
            rest = "";
        }
        self.released = self.raw.len() - rest.len();
    }
}
