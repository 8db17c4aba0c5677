//! Chat completions: OpenAI's older format, and the one that nearly every other endpoint imitates.
//!
//! This file writes requests. [`decode`] reads replies, with [`calls`] for their tool calls.

mod calls;
mod decode;

use serde_json::{Value, json};

use super::wire::{BodyParts, Decoder, Format, Target, unless_empty, without_nulls};
use crate::config::{EmptyContent, Field, ReasoningReplay};
use crate::json::{Body, Lenient};
use crate::protocol::{Message, Role, ToolSpec};

/// What Gemini takes in place of a signature, for a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct ChatFormat;

impl Format for ChatFormat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn system(&self, text: &str, target: &Target) -> Value {
        json!({"role": "system", "content": target.system_content(text)})
    }

    fn tool(&self, tool: &ToolSpec) -> Value {
        let function =
            json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
        json!({"type": "function", "function": function})
    }

    fn messages(&self, messages: &[Message], target: &Target) -> Vec<Value> {
        let encode = |message: &Message| match message.role {
            Role::User => user(message),
            Role::Assistant => assistant(message, target),
            Role::Tool => result(message, messages, target),
        };
        messages.iter().map(encode).collect()
    }

    fn body(&self, target: &Target, parts: BodyParts) -> Body {
        let profile = target.profile;
        let limit_field = if profile.takes(Field::MaxTokens) {
            Field::MaxTokens
        } else {
            Field::MaxCompletionTokens
        };
        let forbids_reasoning = profile.tools_need_no_reasoning && !parts.tools.is_empty();
        let effort = if forbids_reasoning {
            Some("none")
        } else {
            target.tuning.reasoning.as_deref()
        };
        let mut body = target.body();
        body.set("stream_options", json!({"include_usage": true}));
        body.set(limit_field.name(), target.reply_limit());
        body.set("reasoning_effort", effort);
        let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        body.set("response_format", target.answer_schema.map(format));
        body.set("tool_choice", target.requires_call.then_some("required"));
        body.set_array("tools", parts.tools);
        let messages = parts.system.into_iter().chain(parts.messages);
        body.set_array("messages", messages.collect());
        body
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::ChatDecoder>::default()
    }
}

fn user(message: &Message) -> Value {
    if message.images().next().is_none() {
        return json!({"role": "user", "content": message.text()});
    }
    let text = json!({"type": "text", "text": message.text()});
    let images = message
        .images()
        .map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
    let content: Value = [text].into_iter().chain(images).collect();
    json!({"role": "user", "content": content})
}

fn result(message: &Message, exchange: &[Message], target: &Target) -> Value {
    let mut encoded =
        json!({"role": "tool", "tool_call_id": message.call_id, "content": message.text()});
    let mut calls = exchange.iter().flat_map(Message::calls);
    if target.profile.names_results
        && let Some(call) = calls.find(|call| message.answers(call))
    {
        encoded["name"] = call.name.as_str().into();
    }
    encoded
}

fn assistant(message: &Message, target: &Target) -> Value {
    let profile = target.profile;
    let native = match message.native_for(target.identity) {
        Some(native) if profile.reasoning != ReasoningReplay::Refused => native,
        _ => &Value::Null,
    };
    let is_unsigned = profile.needs_thought_signatures && native["tool_calls"].is_null();
    let calls = message.calls().enumerate().map(|(index, call)| {
        let extra_content = if is_unsigned {
            json!({"google": {"thought_signature": NO_SIGNATURE}})
        } else {
            native["tool_calls"][index]["extra_content"].clone()
        };
        let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
        without_nulls(
            json!({"id": call.id, "type": "function", "function": function, "extra_content": extra_content}),
        )
    });
    let mut encoded = without_nulls(json!({
        "role": "assistant",
        "content": message.text(),
        "tool_calls": unless_empty(calls),
        "reasoning": native["reasoning"],
        "reasoning_content": native["reasoning_content"],
        "reasoning_details": native["reasoning_details"],
        "thinking_blocks": native["thinking_blocks"],
        "extra_content": native["extra_content"],
    }));
    if encoded["content"] == "" {
        encoded["content"] = match profile.empty_content {
            EmptyContent::Null => Value::Null,
            EmptyContent::EmptyText => "".into(),
            EmptyContent::Placeholder => "I will use a tool.".into(),
        };
    }
    let lacks_reasoning = encoded["reasoning_content"].text().is_empty();
    if profile.reasoning == ReasoningReplay::Required && lacks_reasoning {
        // An empty string counts as missing.
        encoded["reasoning_content"] = " ".into();
    }
    encoded
}
