//! The history in the chat shape, in which it is printed and imported.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::Engine;
use serde_json::{Value, json};

use super::arrange::{self, Placement};
use super::chat::ChatFormat;
use super::wire::{Format, Target, arguments_text};
use crate::config::{CallStyle, Profile, Tuning};
use crate::json::Lenient;
use crate::protocol::{Image, Message, Part, Role, ToolCall};

/// With the fields that go back to the model called `identity`.
pub fn dump(system: &str, messages: &[Arc<Message>], identity: &str) -> Vec<Value> {
    let profile = Profile::default();
    let tuning = Tuning::default();
    let target = Target::new("", identity, &profile, &tuning);
    let placement = Placement {
        is_first: false,
        system: None,
        calls: CallStyle::Native,
        sent_images: Vec::new(),
    };
    let encode =
        |exchange| ChatFormat.messages(&arrange::arrange(exchange, &placement, &profile), &target);
    let system = (!system.is_empty()).then(|| ChatFormat.system(system, &target));
    let exchanges = arrange::exchanges(messages).flat_map(encode);
    system.into_iter().chain(exchanges).collect()
}

/// A system message is passed over: the system prompt always comes from its file.
pub fn load(history: &Value) -> Result<Vec<Message>> {
    let entries = history.as_array().or(history["messages"].as_array());
    let entries = entries.context("it should be a JSON array")?;
    let mut messages: Vec<Message> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        if !matches!(entry["role"].text(), "system" | "developer") {
            let message =
                message(entry, &messages).with_context(|| format!("message {}", index + 1))?;
            messages.extend((!message.parts.is_empty()).then_some(message));
        }
    }
    Ok(messages)
}

fn message(entry: &Value, earlier: &[Message]) -> Result<Message> {
    let mut parts = match &entry["content"] {
        Value::String(text) if !text.is_empty() || entry["role"] == "tool" => {
            vec![Part::Text(text.clone())]
        }
        Value::String(_) | Value::Null => Vec::new(),
        Value::Array(parts) => parts.iter().map(part).collect::<Result<_>>()?,
        _ => bail!("\"content\" should be text or a list of parts"),
    };
    match entry["role"].text() {
        "user" => Ok(Message::new(Role::User, parts)),
        "assistant" => {
            for call in entry["tool_calls"].items() {
                parts.push(Part::Call(tool_call(call)?));
            }
            Ok(Message::new(Role::Assistant, parts))
        }
        "tool" => {
            let id = entry["tool_call_id"].text();
            let caller = earlier.iter().rfind(|message| message.role != Role::Tool);
            if !caller.is_some_and(|caller| caller.calls().any(|call| call.id == id)) {
                bail!("its \"tool_call_id\" answers no call in the message before it");
            }
            Ok(Message::result(id, parts, false))
        }
        _ => bail!("\"role\" should be system, user, assistant or tool"),
    }
}

fn part(part: &Value) -> Result<Part> {
    if let Some(text) = part["text"].as_str() {
        return Ok(Part::Text(text.into()));
    }
    let data = part["image_url"]["url"].text().split_once(";base64,");
    let bytes = data.and_then(|(_, data)| base64::prelude::BASE64_STANDARD.decode(data).ok());
    let image = bytes.and_then(|bytes| Image::from_bytes(&bytes));
    image
        .map(Part::Image)
        .context("a part should be text, or an image in a data: URL")
}

fn tool_call(call: &Value) -> Result<ToolCall> {
    let (Some(id), Some(name)) = (call["id"].nonempty(), call["function"]["name"].nonempty())
    else {
        bail!("a tool call needs an \"id\" and a \"function\" with a \"name\"");
    };
    let arguments = match arguments_text(&call["function"]["arguments"]).trim() {
        "" => json!({}),
        text => Value::Object(
            serde_json::from_str(text).context("a call's arguments are not a JSON object")?,
        ),
    };
    let (id, name) = (id.into(), name.into());
    Ok(ToolCall {
        id,
        name,
        arguments,
    })
}
