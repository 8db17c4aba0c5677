//! What the three wire formats have in common.
//!
//! A [`Format`] writes the parts of a request, and gives a [`Decoder`] that reads the events of a reply.
//! Both are pure: they know nothing of HTTP, of retries or of the log.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::chat::ChatFormat;
use super::messages::Messages;
use super::responses::Responses;
use super::{ModelError, schema};
use crate::config::{Api, Caching, Dialect, Field, Profile, Tuning};
use crate::json::{Body, RawJson};
use crate::protocol::{Message, ToolSpec, Usage};
use crate::text::{digest, shorten};

/// The Messages format requires a limit on the reply, and thinking counts against it.
const DEFAULT_MAX_TOKENS: usize = 32_000;

/// What a model is asked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Arc<Message>],
    pub tools: &'a Arc<[ToolSpec]>,
    /// How many of the tools, counted from the end, a [`Part::Tools`] brings in.
    pub added_tools: usize,
    /// The id of the conversation, for a request that the next one will start with.
    pub conversation: Option<&'a str>,
    /// A limit on this reply alone, in place of any that the user has set.
    pub max_tokens: Option<usize>,
    /// The JSON Schema that the endpoint is asked to hold the reply to.
    pub answer_schema: Option<&'a Value>,
    /// Set for a request that is a step of a turn.
    pub turn: Option<&'a TurnFacts<'a>>,
    /// Set where the last message is advice about a reply that could not be used.
    pub retry: Option<Retry<'a>>,
}

impl<'a> Request<'a> {
    /// A request that belongs to no turn, and offers no tools.
    pub fn plain(system: &'a str, messages: &'a [Arc<Message>], max_tokens: Option<usize>) -> Self {
        static NO_TOOLS: LazyLock<Arc<[ToolSpec]>> = LazyLock::new(Arc::default);
        Self {
            system,
            messages,
            tools: &NO_TOOLS,
            added_tools: 0,
            conversation: None,
            max_tokens,
            answer_schema: None,
            turn: None,
            retry: None,
        }
    }
}

/// What the turn knows that helps to tell a call from an answer.
pub struct TurnFacts<'a> {
    /// What the user has typed in this turn.
    pub words: &'a str,
    /// Whether this model has made a call in the API's own way, in this conversation.
    pub has_called_natively: bool,
    /// Whether a text is JSON that fits the schema which the user gave for the answer.
    pub fits_answer_schema: &'a (dyn Fn(&str) -> bool + Sync),
    /// Whether the tool of this name changes nothing.
    pub only_reads: &'a (dyn Fn(&str) -> bool + Sync),
}

/// What is demanded of a reply that is asked for again.
#[derive(Clone, Copy)]
pub enum Retry<'a> {
    Free,
    /// The endpoint is asked to let the model do nothing but call this tool.
    MustCall(&'a str),
}

/// The model that a request is encoded for.
pub struct Target<'a> {
    pub name: &'a str,
    /// Matches [`crate::protocol::Native::model`] in the messages that this model made.
    pub identity: &'a str,
    pub profile: &'a Profile,
    pub tuning: &'a Tuning,
    /// As in [`Request::max_tokens`].
    pub max_tokens: Option<usize>,
    /// As in [`Request::answer_schema`], unless the endpoint has refused it.
    pub answer_schema: Option<&'a Value>,
    /// As in [`Request::conversation`]. Any other request is not worth writing to a cache.
    pub conversation: Option<&'a str>,
    /// Whether the API's own field demands a call.
    pub requires_call: bool,
    /// Whether the user chose the wire format, so that no refusal may change it.
    pub is_api_named: bool,
}

impl<'a> Target<'a> {
    /// One that demands nothing of the reply.
    pub fn new(name: &'a str, identity: &'a str, profile: &'a Profile, tuning: &'a Tuning) -> Self {
        Self {
            name,
            identity,
            profile,
            tuning,
            max_tokens: None,
            answer_schema: None,
            conversation: None,
            requires_call: false,
            is_api_named: false,
        }
    }

    /// What tells Claude to cache all that comes before it, if it is wanted.
    pub fn cache_mark(&self) -> Option<Value> {
        let is_taken =
            self.profile.caching == Caching::Marked && self.profile.takes(Field::CacheControl);
        (is_taken && self.conversation.is_some()).then(|| json!({"type": "ephemeral"}))
    }

    /// The system prompt as the content of a message. Only a block can have a mark.
    pub fn system_content(&self, text: &str) -> Value {
        match self.cache_mark() {
            Some(mark) => json!([{"type": "text", "text": text, "cache_control": mark}]),
            None => text.into(),
        }
    }

    /// The start of a body, with the fields that all formats have.
    pub fn body(&self) -> Body {
        let mut body = Body::default();
        body.set("model", self.name);
        body.set("stream", true);
        body.set("temperature", self.tuning.temperature);
        if let Some(field) = self.profile.affinity {
            body.set(field.name(), self.conversation.map(digest));
        }
        // At the top level the mark follows the conversation's end.
        body.set("cache_control", self.cache_mark());
        body
    }

    /// The most tokens that the reply is asked to have, if a limit is sent at all.
    pub fn reply_limit(&self) -> Option<usize> {
        let required = (self.profile.api == Api::Messages).then_some(DEFAULT_MAX_TOKENS);
        let wanted = self.max_tokens.or(self.tuning.max_tokens).or(required);
        wanted.into_iter().chain(self.profile.max_reply).min()
    }
}

impl ToolSpec {
    /// Those of `tools` that the endpoint has not refused.
    pub(super) fn usable<'t>(all: &'t [Self], profile: &Profile) -> impl Iterator<Item = &'t Self> {
        let withheld = &profile.withheld_tools;
        all.iter().filter(|tool| !withheld.contains(&tool.name))
    }

    /// The JSON Schema of a call of this tool, for an endpoint that can enforce a schema but not a call.
    pub(super) fn call_schema(&self) -> Value {
        let arguments = schema::adapt(&self.schema, Dialect::Plain);
        json!({
            "type": "object",
            "properties": {"name": {"enum": [self.name]}, "arguments": arguments},
            "required": ["name", "arguments"],
        })
    }

    /// The tool within the endpoint's limits.
    pub(super) fn fit(&self, profile: &Profile) -> Self {
        let description = match self.description.trim() {
            // Bedrock refuses an empty description.
            "" => self.name.as_str().into(),
            text if text.len() <= profile.max_description => text.into(),
            text => shorten(text, profile.max_description.saturating_sub('…'.len_utf8())),
        };
        let schema = match profile.schemas {
            Dialect::Full => self.schema.clone(),
            Dialect::Plain => schema::adapt(&self.schema, Dialect::Plain),
        };
        Self {
            name: self.name.clone(),
            description: description.into(),
            schema,
        }
    }
}

/// The parts of a body that are encoded once, and kept.
#[derive(Clone, Default)]
pub struct BodyParts {
    pub system: Option<RawJson>,
    pub tools: Vec<RawJson>,
    pub messages: Vec<RawJson>,
}

/// One wire format.
pub trait Format: Sync {
    /// The path that follows the base URL.
    fn path(&self) -> &'static str;
    fn system(&self, text: &str, target: &Target) -> Value;
    fn tool(&self, tool: &ToolSpec) -> Value;
    /// Encodes the messages of one exchange.
    fn messages(&self, messages: &[Message], target: &Target) -> Vec<Value>;
    /// Puts the messages last, so that each request starts with the bytes of the one before.
    fn body(&self, target: &Target, parts: BodyParts) -> Body;
    fn decoder(&self) -> Box<dyn Decoder>;
}

/// A reply as the endpoint sent it.
#[derive(Debug, Default, PartialEq)]
pub struct RawReply {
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

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    Finished,
    TokenLimit,
    Refused,
    /// The provider has given up on the reply, and asks that it be dropped.
    Abandoned,
    /// The stream ended with no reason, or with one that is not known to mean that the reply is whole.
    Unstated,
}

/// The next piece of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
    /// The text so far, which is given here whole, has turned out to be reasoning.
    Retract(String),
    /// So many more bytes of a call have come.
    Call(usize),
}

/// Takes what a decoder has to show, and counts all that it keeps.
#[derive(Default)]
pub struct Decoded {
    pub deltas: Vec<Delta>,
    pub kept_bytes: usize,
}

impl Decoded {
    pub fn text(&mut self, text: &str) {
        self.push(text, Delta::Text);
    }

    pub fn reasoning(&mut self, text: &str) {
        self.push(text, Delta::Reasoning);
    }

    /// Takes a piece of a call's arguments, which is counted and not shown.
    pub fn arguments(&mut self, piece: &Value) {
        let bytes = arguments_text(piece).len();
        self.kept_bytes += bytes;
        self.deltas.push(Delta::Call(bytes));
    }

    pub fn keep(&mut self, value: &Value) {
        self.kept_bytes += arguments_text(value).len();
    }

    fn push(&mut self, text: &str, delta: fn(String) -> Delta) {
        self.kept_bytes += text.len();
        if !text.is_empty() {
            self.deltas.push(delta(text.into()));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Decoding {
    #[default]
    Open,
    /// The reply is whole, though its usage may still follow.
    Complete,
    Closed,
}

pub trait Decoder: Send {
    /// Takes one event, or a whole response from an endpoint that does not stream.
    fn feed(&mut self, event: &Value, output: &mut Decoded) -> Result<(), ModelError>;
    /// Takes `[DONE]`, which only chat completions treat as the end of a reply.
    fn done(&mut self) {}
    fn progress(&self) -> Decoding;
    fn finish(self: Box<Self>, output: &mut Decoded) -> RawReply;
}

/// Arguments come as a string, an object or nothing.
pub fn arguments_text(arguments: &Value) -> Cow<'_, str> {
    match arguments {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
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

/// Gemini and xAI count thinking only in the total.
pub fn output_tokens(usage: &Value, input_key: &str, output_key: &str) -> u64 {
    let rest = tokens(&usage["total_tokens"]).saturating_sub(tokens(&usage[input_key]));
    match usage.get(input_key) {
        Some(_) => rest.max(tokens(&usage[output_key])),
        None => tokens(&usage[output_key]),
    }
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
    Some(items.collect::<Vec<_>>())
        .filter(|items| !items.is_empty())
        .into()
}

/// The part of a window that is kept free for the reply: a fifth, or up to half where `max_tokens` asks.
pub fn reply_reserve(window: usize, max_tokens: Option<usize>) -> usize {
    max_tokens.unwrap_or(0).clamp(window / 5, window / 2)
}

pub fn format_of(api: Api) -> &'static dyn Format {
    match api {
        Api::Chat => &ChatFormat,
        Api::Responses => &Responses,
        Api::Messages => &Messages,
    }
}
