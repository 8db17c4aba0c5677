//! What the three wire formats have in common: a request going in, and a reply coming out.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::Error;
use crate::config::endpoint::Tuning;
use crate::config::providers::Provider;
use crate::message::{Image, Message, Usage};

#[derive(Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Arc<Message>],
    pub tools: &'a [ToolSpec],
}

/// The model that a request is encoded for.
pub struct Target<'a> {
    pub name: &'a str,
    /// Matches [`crate::message::Native::model`] in the messages that this model made.
    pub identity: &'a str,
    pub quirks: &'a Provider,
    pub tuning: &'a Tuning,
    pub takes_images: bool,
}

impl Target<'_> {
    pub fn images<'m>(&self, message: &'m Message) -> Vec<&'m Image> {
        if self.takes_images { message.images().collect() } else { Vec::new() }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<RawCall>,
    /// What has to go back with this message. Null if nothing does.
    pub native: Value,
    pub stop: Stop,
    pub usage: Usage,
    /// The stream put together, in the provider's own shape, for the trace.
    pub assembled: Value,
}

/// A call as the model wrote it. The id may be empty or repeated, and the arguments may not be JSON.
#[derive(Debug, Default, PartialEq)]
pub struct RawCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    Finished,
    TokenLimit,
    Refused,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
}

/// Takes what a decoder has to show, and counts all that it keeps.
#[derive(Default)]
pub struct Output {
    pub deltas: Vec<Delta>,
    pub kept_bytes: usize,
}

impl Output {
    pub fn text(&mut self, text: &str) {
        self.push(text, Delta::Text);
    }

    pub fn reasoning(&mut self, text: &str) {
        self.push(text, Delta::Reasoning);
    }

    pub fn keep(&mut self, value: &Value) {
        self.kept_bytes += value.as_str().map_or_else(|| value.to_string().len(), str::len);
    }

    fn push(&mut self, text: &str, delta: fn(String) -> Delta) {
        self.kept_bytes += text.len();
        if !text.is_empty() {
            self.deltas.push(delta(text.into()));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Open,
    /// The reply is whole, though its usage may still follow.
    Complete,
    Closed,
}

pub trait Decoder: Send {
    /// Takes one event, or a whole response from an endpoint that does not stream.
    fn feed(&mut self, event: &Value, output: &mut Output) -> Result<(), Error>;
    /// Takes `[DONE]`, which only chat completions treat as the end of a reply.
    fn done(&mut self) {}
    fn progress(&self) -> Progress;
    fn finish(self: Box<Self>, output: &mut Output) -> Reply;
}

/// Arguments come as a string, an object or nothing.
pub fn arguments_text(arguments: &Value) -> Cow<'_, str> {
    match arguments {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

/// Another provider's call id may be too long, or hold characters that this one refuses.
pub fn portable_id(id: &str) -> Cow<'_, str> {
    let is_legal = id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_legal { id.into() } else { format!("call_{}", crate::text::digest(id)).into() }
}

pub fn append_text(slot: &mut Value, more: &str) {
    match slot {
        Value::String(text) => text.push_str(more),
        _ => *slot = more.into(),
    }
}

pub fn tokens(count: &Value) -> u64 {
    count.as_u64().unwrap_or(0)
}

/// Removes the fields that are null, since APIs refuse a null where they accept absence.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// APIs refuse an empty list of tools.
pub fn unless_empty(items: impl Iterator<Item = Value>) -> Value {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty()).into()
}
