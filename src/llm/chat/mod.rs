//! Chat completions: OpenAI's older format, and the one that nearly every other endpoint imitates.

mod calls;
mod decode;
mod history;

use serde_json::{Value, json};

use super::wire::{Request, Target, unless_empty, without_nulls};
use crate::message::{Image, Message, Role};
pub use decode::ChatDecoder;
pub use history::{dump, load};

/// What Gemini takes in place of a signature, for a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub fn encode(request: Request, target: &Target) -> Value {
    let tools = request.tools.iter().map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
        json!({"type": "function", "function": function})
    });
    let limit =
        if target.quirks.wants_max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
    let mut body = json!({
        "model": target.name,
        "stream": true,
        "stream_options": {"include_usage": true},
        "temperature": target.tuning.temperature,
        limit: target.tuning.max_tokens,
        "reasoning_effort": target.tuning.reasoning,
    });
    body["tools"] = unless_empty(tools);
    body["messages"] = messages(request, target).into();
    without_nulls(body)
}

fn messages(request: Request, target: &Target) -> Vec<Value> {
    let mut encoded = Vec::with_capacity(request.messages.len() + 1);
    if !request.system.is_empty() {
        encoded.push(json!({"role": "system", "content": request.system}));
    }
    for run in request.messages.chunk_by(|a, b| a.role == Role::Tool && b.role == Role::Tool) {
        encoded.extend(run.iter().map(|message| match message.role {
            Role::User => user(&message.text(), &target.images(message)),
            Role::Assistant => assistant(message, target),
            Role::Tool => json!({"role": "tool", "tool_call_id": message.call_id, "content": message.text()}),
        }));
        // A tool message takes only text, and nothing may come between the results of one reply.
        let results = run.iter().filter(|message| message.role == Role::Tool);
        let images: Vec<_> = results.flat_map(|message| target.images(message)).collect();
        if !images.is_empty() {
            encoded.push(user("These are the images in the tool results above.", &images));
        }
    }
    encoded
}

fn user(text: &str, images: &[&Image]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let images =
        images.iter().map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
    let content: Value = [json!({"type": "text", "text": text})].into_iter().chain(images).collect();
    json!({"role": "user", "content": content})
}

fn assistant(message: &Message, target: &Target) -> Value {
    let native = message.native_for(target.identity).unwrap_or(&Value::Null);
    let calls = message.calls().enumerate().map(|(index, call)| {
        let extra = match &native["tool_calls"][index]["extra_content"] {
            Value::Null if target.quirks.wants_thought_signatures && native.is_null() => {
                json!({"google": {"thought_signature": NO_SIGNATURE}})
            }
            extra => extra.clone(),
        };
        let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
        without_nulls(
            json!({"id": call.id, "type": "function", "function": function, "extra_content": extra}),
        )
    });
    let mut encoded = without_nulls(json!({
        "role": "assistant",
        "content": "",
        "tool_calls": unless_empty(calls),
        "reasoning_content": native["reasoning_content"],
        "reasoning_details": native["reasoning_details"],
        "extra_content": native["extra_content"],
    }));
    encoded["content"] = Some(message.text()).filter(|text| !text.is_empty()).into();
    encoded
}
