//! Anthropic's Messages format.

use std::collections::BTreeMap;
use std::iter::once;
use std::mem;

use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::wire::{
    BodyParts, Decoded, Decoder, Decoding, Format, RawCall, RawReply, Target, append_text,
    arguments_text, tokens, unless_empty, without_nulls,
};
use super::{ModelError, Stop};
use crate::config::{NoThinking, Thinking};
use crate::json::{Body, Lenient};
use crate::protocol::{Message, Role, ToolCall, ToolSpec, Usage};

/// The later version, 2026-10-21, refuses `temperature`.
pub const VERSION: &str = "2023-06-01";

pub struct Messages;

impl Format for Messages {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn system(&self, text: &str, target: &Target) -> Value {
        target.system_content(text)
    }

    fn tool(&self, tool: &ToolSpec) -> Value {
        json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})
    }

    /// Roles must alternate, and tool results count as the user's.
    fn messages(&self, messages: &[Message], target: &Target) -> Vec<Value> {
        let is_assistants = |message: &Message| message.role == Role::Assistant;
        let turn = |run: &[Message]| {
            let role = match run[0].role {
                Role::Assistant => "assistant",
                Role::User | Role::Tool => "user",
            };
            let mut content = run
                .iter()
                .flat_map(|message| blocks(message, target))
                .collect_vec();
            // Nothing may come between the results of one reply.
            content.sort_by_key(|block| block["type"] != "tool_result");
            json!({"role": role, "content": content})
        };
        let runs = messages.chunk_by(|a, b| is_assistants(a) == is_assistants(b));
        runs.map(turn).collect()
    }

    fn body(&self, target: &Target, parts: BodyParts) -> Body {
        let mut body = target.body();
        body.set("max_tokens", target.reply_limit());
        let format = |schema| json!({"format": {"type": "json_schema", "schema": schema}});
        let mut output_config = target.answer_schema.map(format).unwrap_or_default();
        let shown = json!({"type": "adaptive", "display": "summarized"});
        let thinking = match (target.tuning.reasoning.as_deref(), target.profile.thinking) {
            (None, Thinking::Unasked) => shown,
            (None, _) => Value::Null,
            (Some("none"), _) => match target.profile.no_thinking {
                NoThinking::Disabled => json!({"type": "disabled"}),
                NoThinking::BetweenTools => json!({"type": "between_tools"}),
            },
            (Some(effort), Thinking::Adaptive | Thinking::Unasked) => {
                output_config["effort"] = effort.into();
                shown
            }
            (Some(effort), Thinking::Budget) => {
                let budget = thinking_budget(effort, target.reply_limit().unwrap_or_default());
                json!({"type": "enabled", "budget_tokens": budget})
            }
        };
        body.set("thinking", thinking);
        body.set("output_config", output_config);
        let choice = target.requires_call.then(|| json!({"type": "any"}));
        body.set("tool_choice", choice);
        body.set_piece("system", parts.system);
        body.set_array("tools", parts.tools);
        body.set_array("messages", parts.messages);
        body
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<MessagesDecoder>::default()
    }
}

/// The budget is part of the reply's limit, and the API takes none below 1,024 tokens.
fn thinking_budget(effort: &str, reply_limit: usize) -> usize {
    let share = match effort {
        "minimal" | "low" => reply_limit / 16,
        "medium" => reply_limit / 4,
        _ => reply_limit / 2,
    };
    share.max(1_024)
}

fn blocks(message: &Message, target: &Target) -> Vec<Value> {
    let mut calls = message.calls();
    if let Some(native) = message.native_for(target.identity) {
        // Our record of a call has the mended id and arguments.
        let replay = |block: &Value| match block["type"].text() {
            "tool_use" => calls.next().map(|call| tool_use(block.clone(), call)),
            "text" if block["text"].text().trim().is_empty() => None,
            _ => Some(block.clone()),
        };
        return native.items().iter().filter_map(replay).collect();
    }
    let text = message.text();
    let text = (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    let images = message.images().map(|image| {
        let kind = if image.is_scan() { "document" } else { "image" };
        json!({"type": kind, "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
    });
    let mut content =
        chain!(text, images, calls.map(|call| tool_use(json!({}), call))).collect_vec();
    let Some(id) = &message.call_id else {
        return content;
    };
    let reference = |tool: &ToolSpec| json!({"type": "tool_reference", "tool_name": tool.name});
    let references = message.added_tools().map(reference).collect_vec();
    // References stand alone in their result, and an error holds only text. What else it has comes after it.
    let after = if references.is_empty() {
        content
            .extract_if(.., |block| message.is_error && block["type"] != "text")
            .collect()
    } else {
        mem::replace(&mut content, references)
    };
    let result = without_nulls(json!({
        "type": "tool_result",
        "tool_use_id": id,
        "content": unless_empty(content.into_iter()),
        "is_error": message.is_error.then_some(true),
    }));
    once(result).chain(after).collect()
}

fn tool_use(mut block: Value, call: &ToolCall) -> Value {
    block["type"] = "tool_use".into();
    block["id"] = call.id.as_str().into();
    block["name"] = call.name.as_str().into();
    block["input"] = call.arguments.clone();
    block
}

#[derive(Default)]
struct MessagesDecoder {
    progress: Decoding,
    message: Value,
    /// Each block with the JSON of its input so far.
    blocks: BTreeMap<u64, (Value, String)>,
}

impl Decoder for MessagesDecoder {
    fn feed(&mut self, event: &Value, output: &mut Decoded) -> Result<(), ModelError> {
        let latest = self.blocks.keys().next_back().copied();
        let index = event["index"].as_u64();
        match event["type"].text() {
            "message_start" => self.update(&event["message"], &event["message"]["usage"]),
            "content_block_start" => {
                let unused = index.filter(|index| !self.blocks.contains_key(index));
                let next = latest.map_or(0, |last| last.saturating_add(1));
                self.start(unused.unwrap_or(next), &event["content_block"], output);
            }
            "content_block_delta" => self.extend(index.or(latest), &event["delta"], output),
            "message_delta" => self.update(&event["delta"], &event["usage"]),
            "message_stop" => self.progress = Decoding::Closed,
            "message" => {
                for (index, block) in (0..).zip(event["content"].items()) {
                    self.start(index, block, output);
                }
                self.update(event, &event["usage"]);
                self.progress = Decoding::Closed;
            }
            _ if !event["error"].is_null() => return Err(ModelError::in_stream(event)),
            _ => {}
        }
        Ok(())
    }

    fn progress(&self) -> Decoding {
        self.progress
    }

    fn finish(mut self: Box<Self>, _: &mut Decoded) -> RawReply {
        let mut reply = RawReply::default();
        let mut content = Vec::new();
        for (mut block, input) in self.blocks.into_values() {
            if block["type"] == "text" {
                reply.text.push_str(block["text"].text());
            } else if block["type"] == "tool_use" {
                let arguments = if input.is_empty() {
                    arguments_text(&block["input"]).into()
                } else {
                    input
                };
                block["input"] =
                    serde_json::from_str(&arguments).unwrap_or_else(|_| arguments.as_str().into());
                reply.calls.push(RawCall {
                    id: block["id"].text().into(),
                    name: block["name"].text().into(),
                    arguments,
                });
            }
            content.push(block);
        }
        reply.stop = match self.message["stop_reason"].text() {
            "max_tokens" | "model_context_window_exceeded" => Stop::TokenLimit,
            "refusal" => Stop::Refused,
            "schema_enforcement_failed" => Stop::Abandoned,
            "end_turn" | "tool_use" | "stop_sequence" => Stop::Finished,
            _ => Stop::Unstated,
        };
        let used = |kind: &str| tokens(&self.message["usage"][kind]);
        let cached_tokens = used("cache_read_input_tokens");
        let cache_write_tokens = used("cache_creation_input_tokens");
        let uncached = used("input_tokens").saturating_add(cache_write_tokens);
        reply.usage = Usage {
            input_tokens: uncached.saturating_add(cached_tokens),
            cached_tokens,
            cache_write_tokens,
            output_tokens: used("output_tokens"),
        };
        reply.native = content.into();
        self.message["content"] = reply.native.clone();
        RawReply {
            assembled: self.message,
            ..reply
        }
    }
}

impl MessagesDecoder {
    fn start(&mut self, index: u64, block: &Value, output: &mut Decoded) {
        if block.is_object() {
            output.keep(block);
            output.text(block["text"].text());
            output.reasoning(block["thinking"].text());
            self.blocks.insert(index, (block.clone(), String::new()));
        }
    }

    fn extend(&mut self, index: Option<u64>, delta: &Value, output: &mut Decoded) {
        let Some((block, input)) = index.and_then(|index| self.blocks.get_mut(&index)) else {
            return;
        };
        for field in ["text", "thinking", "signature"] {
            if let Some(more) = delta[field].as_str() {
                append_text(&mut block[field], more);
            }
        }
        input.push_str(delta["partial_json"].text());
        if let Some(piece) = delta.get("partial_json") {
            output.arguments(piece);
        }
        output.kept_bytes += delta["signature"].text().len();
        output.text(delta["text"].text());
        output.reasoning(delta["thinking"].text());
    }

    fn update(&mut self, fields: &Value, usage: &Value) {
        let is_news = |(key, value): &(&String, &Value)| !value.is_null() && *key != "usage";
        for (key, value) in fields.entries().filter(is_news) {
            self.message[key] = value.clone();
        }
        for (key, value) in usage.entries().filter(is_news) {
            self.message["usage"][key] = value.clone();
        }
        if fields["stop_reason"].is_string() {
            self.progress = Decoding::Complete;
        }
    }
}
