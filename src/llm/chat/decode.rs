//! Reading a chat completion.

use serde_json::{Value, json};

use super::calls::{CallDraft, CallDrafts, arguments_of};
use crate::json::Lenient;
use crate::llm::wire::{
    Decoded, Decoder, Decoding, RawReply, append_text, output_tokens, tokens, unless_empty,
    without_nulls,
};
use crate::llm::{ModelError, Remedy, Stop};
use crate::protocol::Usage;

const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub struct ChatDecoder {
    progress: Decoding,
    content: String,
    reasoning: Value,
    reasoning_content: Value,
    reasoning_details: Vec<Value>,
    /// Claude's signed thinking, as LiteLLM passes it on.
    thinking_blocks: Vec<Value>,
    extra_content: Value,
    refusal: Value,
    drafts: CallDrafts,
    finish_reason: String,
    /// The latest of the fields around `choices`, such as `id` and `usage`.
    envelope: serde_json::Map<String, Value>,
}

impl Decoder for ChatDecoder {
    fn feed(&mut self, event: &Value, output: &mut Decoded) -> Result<(), ModelError> {
        let choice = &event["choices"][0];
        for holder in [event, choice] {
            if !holder["error"].is_null() {
                return Err(ModelError::in_stream(holder));
            }
        }
        for key in ["id", "model", "system_fingerprint", "usage"] {
            if !event[key].is_null() && self.envelope.get(key) != Some(&event[key]) {
                self.envelope.insert(key.into(), event[key].clone());
            }
        }
        // Moonshot and Groq put the usage elsewhere.
        for usage in [&choice["usage"], &event["x_groq"]["usage"]] {
            if usage.is_object() {
                self.envelope.entry("usage").or_insert(usage.clone());
            }
        }
        // Some streams end by repeating everything as `message`.
        let is_blank = self.content.is_empty() && self.drafts.count() == 0;
        if choice["delta"].is_object() {
            self.absorb(&choice["delta"], output);
        } else if choice["message"].is_object() && is_blank {
            self.absorb(&choice["message"], output);
            // A reply that was not streamed is whole, or its JSON could not have been read.
            self.finish_reason = "stop".into();
            self.progress = Decoding::Complete;
        }
        if self.drafts.count() > MAX_CALLS {
            let cause = format!("the reply has more than the limit of {MAX_CALLS} tool calls");
            return Err(ModelError::fatal(cause));
        }
        let reason = choice["finish_reason"].text().to_lowercase();
        match reason.as_str() {
            "" => {}
            "error" | "network_error" | "insufficient_system_resource" | "abort" => {
                return Err(ModelError::transient("the provider broke off the reply"));
            }
            _ if reason.contains("malformed_function_call") => {
                let cause = "the provider could not read the model's call";
                return Err(ModelError::new(Remedy::BadCall, cause));
            }
            _ => {
                self.finish_reason = reason;
                self.progress = Decoding::Complete;
            }
        }
        Ok(())
    }

    fn done(&mut self) {
        self.progress = Decoding::Closed;
    }

    fn progress(&self) -> Decoding {
        self.progress
    }

    fn finish(self: Box<Self>, _: &mut Decoded) -> RawReply {
        let drafts = self.drafts.finish();
        let extras = drafts
            .iter()
            .map(|draft| without_nulls(json!({"extra_content": draft.extra_content})));
        let is_signed = drafts.iter().any(|draft| !draft.extra_content.is_null());
        // Where the same thought comes under several names, `reasoning` is the copy that is only for show.
        let is_copy = !self.reasoning_content.is_null() || !self.reasoning_details.is_empty();
        let native = without_nulls(json!({
            "reasoning": (!is_copy).then_some(&self.reasoning),
            "reasoning_content": self.reasoning_content,
            "reasoning_details": unless_empty(self.reasoning_details.into_iter()),
            "thinking_blocks": unless_empty(self.thinking_blocks.into_iter()),
            "extra_content": self.extra_content,
            "tool_calls": unless_empty(extras.filter(|_| is_signed)),
        }));

        let mut message = native.clone();
        message["role"] = "assistant".into();
        message["content"] = self.content.as_str().into();
        message["reasoning"] = self.reasoning;
        message["refusal"] = self.refusal.clone();
        message["tool_calls"] = unless_empty(drafts.iter().map(|CallDraft { call, extra_content, .. }| {
            let function = json!({"name": call.name, "arguments": call.arguments});
            without_nulls(json!({"id": call.id, "type": "function", "function": function, "extra_content": extra_content}))
        }));
        let mut assembled = Value::Object(self.envelope);
        assembled["choices"] =
            json!([{"message": without_nulls(message), "finish_reason": self.finish_reason}]);

        let usage = &assembled["usage"];
        let details = &usage["prompt_tokens_details"];
        let (cached, written) = (
            tokens(&details["cached_tokens"]),
            tokens(&details["cache_write_tokens"]),
        );
        RawReply {
            text: self.content + self.refusal.text(),
            calls: drafts.into_iter().map(|draft| draft.call).collect(),
            stop: match self.finish_reason.as_str() {
                "length" | "max_tokens" | "model_length" | "model_context_window_exceeded" => {
                    Stop::TokenLimit
                }
                "safety" | "sensitive" | "recitation" | "refusal" | "prohibited_content" => {
                    Stop::Refused
                }
                reason if reason.starts_with("content_filter") || !self.refusal.is_null() => {
                    Stop::Refused
                }
                "stop" | "tool_calls" | "function_call" | "tool_use" | "end_turn" | "eos" => {
                    Stop::Finished
                }
                _ => Stop::Unstated,
            },
            usage: Usage {
                input_tokens: tokens(&usage["prompt_tokens"]),
                cached_tokens: cached.max(tokens(&usage["prompt_cache_hit_tokens"])),
                cache_write_tokens: written.max(tokens(&usage["cache_creation_input_tokens"])),
                output_tokens: output_tokens(usage, "prompt_tokens", "completion_tokens"),
            },
            native: if native == json!({}) {
                Value::Null
            } else {
                native
            },
            assembled,
        }
    }
}

impl ChatDecoder {
    fn absorb(&mut self, delta: &Value, output: &mut Decoded) {
        let details = delta["reasoning_details"].items();
        // Providers that send the same thought under several names would show it twice.
        let in_details = details
            .iter()
            .flat_map(|one| [&one["text"], &one["summary"]]);
        let named = ["reasoning_content", "reasoning", "reasoning_text"].map(|key| &delta[key]);
        let mut thoughts = named.into_iter().chain(in_details);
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
        for block in delta["thinking_blocks"].items() {
            self.absorb_thinking(block, output);
        }
        if !delta["extra_content"].is_null() {
            self.extra_content = delta["extra_content"].clone();
        }

        let content = &delta["content"];
        for part in content.items() {
            // Mistral's thinking is a part that has parts of its own.
            for thought in part["thinking"].items() {
                output.reasoning(thought["text"].text());
            }
            output.reasoning(part["thinking"].text());
        }
        let in_parts = content.items().iter().map(|part| &part["text"]);
        for text in in_parts.chain([content]).map(Lenient::text) {
            self.content.push_str(text);
            output.text(text);
        }
        if let Some(more) = delta["refusal"].nonempty() {
            append_text(&mut self.refusal, more);
            output.text(more);
        }
        // The form from before there could be several calls.
        let only_call = delta.get("function_call").filter(|call| call.is_object());
        let only_call = only_call.map(|call| json!({"function": call}));
        let fragments = delta["tool_calls"].items().iter().chain(&only_call);
        for fragment in fragments.take(MAX_CALLS + 1) {
            output.keep(&fragment["function"]["name"]);
            output.keep(&fragment["extra_content"]);
            output.arguments(arguments_of(fragment));
            self.drafts.absorb(fragment);
        }
    }

    /// A block streams as pieces, and ends with its signature. That last piece may repeat all of the text.
    fn absorb_thinking(&mut self, piece: &Value, output: &mut Decoded) {
        output.keep(piece);
        let is_open = |block: &&mut Value| {
            block["type"] == "thinking"
                && piece["type"] == "thinking"
                && block["signature"].text().is_empty()
        };
        let Some(block) = self.thinking_blocks.last_mut().filter(is_open) else {
            let mut block = piece.clone();
            if let Some(fields) = block.as_object_mut() {
                fields.shift_remove("index");
                self.thinking_blocks.push(block);
            }
            return;
        };
        let signature = piece["signature"].text();
        if signature.is_empty() || piece["thinking"] != block["thinking"] {
            append_text(&mut block["thinking"], piece["thinking"].text());
        }
        block["signature"] = signature.into();
    }

    /// A signed thought streams as pieces under one index, and its signature holds only for the whole.
    fn absorb_detail(&mut self, detail: &Value, output: &mut Decoded) {
        let continues = |last: &&mut Value| {
            matches!(
                detail["type"].text(),
                "reasoning.text" | "reasoning.summary"
            ) && (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
                && last["signature"].nonempty().is_none()
                && (detail["id"].is_null() || detail["id"] == last["id"])
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            output.keep(detail);
            return self.reasoning_details.push(detail.clone());
        };
        for (key, value) in detail.entries().filter(|(_, value)| !value.is_null()) {
            if key == "text" || key == "summary" {
                append_text(&mut last[key], value.text());
            } else {
                last[key] = value.clone();
            }
        }
    }
}
