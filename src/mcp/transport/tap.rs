//! Where the frames of one connection pass between its transport and rmcp.
//!
//! rmcp matches replies to requests, but would parse each result into its own types, which drops what it
//! does not know and fails a whole list for one item. So the tap keeps each reply to a request of ours as
//! the server sent it, and hands rmcp an empty one. The handshake is rmcp's own, and passes through.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use reqwest::StatusCode;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
    ServerResult,
};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::frame::{self, Frame, NonFinite};
use crate::config::Strictness;
use crate::json::{Lenient, RawJson, depth};
use crate::mcp::catalog::offer::MAX_SCHEMA_DEPTH;
use crate::mcp::failure::RpcError;
use crate::mcp::strict::{self, Era, Slip};
use crate::mcp::{Diagnostic, Failure, Wire, without_bulk};
use crate::text::shorten;

/// Clones belong to the same connection.
#[derive(Clone)]
pub struct Tap {
    pub wire: Arc<Wire>,
    /// By the text of their id, since some servers return a number as a string.
    requests: Arc<Mutex<HashMap<String, AwaitedReply>>>,
    /// Whether the server writes `jsonrpc` in its frames. JSON without that is then a line of its log.
    names_protocol: Arc<AtomicBool>,
    has_sent_initialize: Arc<AtomicBool>,
}

struct AwaitedReply {
    id: RequestId,
    method: String,
    /// The request and its reply, for the log.
    frames: Vec<String>,
    reader: Recipient,
    non_finite: NonFinite,
    reply: Option<Result<RawJson, Failure>>,
}

/// Who reads the reply to a request.
#[derive(Clone, Copy, PartialEq)]
enum Recipient {
    Rmcp,
    Us,
    /// Over HTTP, rmcp needs the tools' schemas to put arguments in headers.
    Both,
}

/// How frames travel.
#[derive(Clone, Copy, PartialEq)]
pub enum Carrier {
    Text,
    StreamableHttp,
}

/// What the transport knows of the request that a frame belongs to.
#[derive(Clone, Copy)]
pub enum Channel<'a> {
    /// It came over a channel that all requests share.
    Shared,
    /// It is one of the events in the HTTP response to this request.
    Stream(&'a RequestId),
    /// It is the whole HTTP response to this request.
    Body(&'a RequestId, StatusCode),
}

/// What rmcp is to see of a frame.
pub enum Passed {
    Frame(String),
    /// Only that the request with this id has its result. Having rmcp parse even an empty one is slow.
    Answered(RequestId),
}

impl Passed {
    pub fn into_message(self) -> serde_json::Result<ServerJsonRpcMessage> {
        match self {
            Self::Frame(text) => serde_json::from_str(&text),
            Self::Answered(id) => Ok(JsonRpcMessage::response(ServerResult::empty(()), id)),
        }
    }

    pub fn into_text(self) -> String {
        match self {
            Self::Frame(text) => text,
            Self::Answered(id) => empty_result(id),
        }
    }
}

fn empty_result(id: impl Serialize) -> String {
    json!({"jsonrpc": "2.0", "id": id, "result": {}}).to_string()
}

impl Tap {
    pub fn new(wire: Arc<Wire>) -> Self {
        Self {
            wire,
            requests: Arc::default(),
            names_protocol: Arc::default(),
            has_sent_initialize: Arc::default(),
        }
    }

    /// Takes note of a message that is about to be sent, and returns its text.
    pub fn send(&self, message: &ClientJsonRpcMessage, carrier: Carrier) -> String {
        let text = serde_json::to_string(message).expect("rmcp's messages have only string keys");
        if let JsonRpcMessage::Request(request) = message {
            let method = request.request.method();
            self.has_sent_initialize
                .fetch_or(method == "initialize", Relaxed);
            let reader = match &request.request {
                ClientRequest::InitializeRequest(_)
                | ClientRequest::DiscoverRequest(_)
                | ClientRequest::SubscriptionsListenRequest(_) => Recipient::Rmcp,
                ClientRequest::ListToolsRequest(_) if carrier == Carrier::StreamableHttp => {
                    Recipient::Both
                }
                _ => Recipient::Us,
            };
            let non_finite = match method {
                "tools/call" | "tasks/get" => NonFinite::Word,
                _ => NonFinite::Null,
            };
            let awaited = AwaitedReply {
                id: request.id.clone(),
                method: method.into(),
                frames: vec![format!("→ {}", without_bulk(&text))],
                reader,
                non_finite,
                reply: None,
            };
            self.requests.lock().insert(request.id.to_string(), awaited);
        }
        self.wire.log_sent(&text);
        text
    }

    /// Takes a frame, and returns what rmcp should see of it. `None` if the text is not a frame at all.
    pub fn receive(&self, text: &str, origin: Channel) -> Option<Passed> {
        let repaired;
        let (frame, json) = match Frame::read_if_sound(text) {
            Some(frame) => (frame, text),
            None => {
                repaired = frame::repair(text, NonFinite::Null);
                (serde_json::from_str(&repaired).ok()?, repaired.as_str())
            }
        };
        let has_version = frame.jsonrpc.is_some();
        let needs_version =
            self.names_protocol.fetch_or(has_version, Relaxed) && matches!(origin, Channel::Shared);
        // A strict command names the missing field at once, where a chat would wait for a better reply.
        let is_lenient = self.wire.strictness == Strictness::Lenient;
        if !frame.is_json_rpc() || (needs_version && !has_version && is_lenient) {
            return None;
        }
        self.wire.log_received(text.trim_end());
        if json != text {
            self.wire.note(Diagnostic::RepairedJson);
        }
        if let Some(method) = &frame.method {
            self.judge(|| strict::judge_message(json, method));
            self.wire.observe(method, json);
            return Some(Passed::Frame(json.into()));
        }
        let mut requests = self.requests.lock();
        let key = match origin {
            Channel::Body(asked, _) => asked.to_string(),
            Channel::Stream(asked) if frame.id.is_null() => asked.to_string(),
            _ => frame.id.to_plain(),
        };
        // The first reply to a request is the one that counts.
        let Some(request) = requests.get_mut(&key).filter(|it| it.reply.is_none()) else {
            // An error with no id may answer any request, or a notification, so it is given to none.
            if frame.id.is_null() && !frame.error.is_null() {
                let error = RpcError::read(&frame.error).to_string();
                self.wire.note(Diagnostic::StrayError(error));
            } else if frame.id.is_null() {
                self.judge(strict::answer_to_notification);
            }
            return Some(Passed::Frame(empty_result(&frame.id)));
        };
        request.frames.push(format!("← {}", without_bulk(json)));
        // A client that does not know this server's revision expects any kind of refusal, and so does one over HTTP.
        let may_be_any_refusal = request.method == "server/discover"
            || matches!(origin, Channel::Body(_, status) if !status.is_success());
        if frame.error.is_null() || !may_be_any_refusal {
            self.judge(|| strict::judge_reply(json, &request.method, self.era()));
        }
        if json != text && request.non_finite == NonFinite::Word {
            let worded = frame::repair(text, NonFinite::Word);
            let frame = serde_json::from_str(&worded).ok()?;
            return Some(request.answer(reply_in(&frame, origin)));
        }
        Some(request.answer(reply_in(&frame, origin)))
    }

    pub fn judge(&self, find_slips: impl FnOnce() -> Vec<Slip>) {
        if self.wire.strictness == Strictness::Strict {
            for slip in find_slips() {
                self.wire.note(Diagnostic::Slip(slip));
            }
        }
    }

    fn era(&self) -> Era {
        match self.has_sent_initialize.load(Relaxed) {
            true => Era::Legacy,
            false => Era::Modern,
        }
    }

    /// The frames of a request that is still awaited.
    pub fn take_frames(&self, id: &RequestId) -> Vec<String> {
        let mut requests = self.requests.lock();
        let request = requests.get_mut(&id.to_string());
        request
            .map(|request| std::mem::take(&mut request.frames))
            .unwrap_or_default()
    }

    /// Takes text that [`Self::receive`] could not read. If it was meant as a reply, its request fails now.
    pub fn receive_broken(&self, text: &str, origin: Channel) -> Option<Passed> {
        let key = match origin {
            Channel::Body(asked, _) => asked.to_string(),
            _ => frame::id_of_broken(text)?.into(),
        };
        let mut requests = self.requests.lock();
        let request = requests.get_mut(&key).filter(|it| it.reply.is_none())?;
        let fault = serde_json::from_str::<&RawValue>(&frame::repair(text, NonFinite::Null)).err();
        self.wire.log_received(text.trim_end());
        let cause = fault.map_or("JSON-RPC".into(), |fault| format!("valid JSON ({fault})"));
        let start = shorten(text.trim(), 200);
        let failure = Failure::Lost(format!("its reply is not {cause}: {start}"));
        Some(request.answer(Err(failure)))
    }

    /// The reply to a request of ours, once rmcp has reported its arrival. It also ends the wait for one.
    pub fn take_reply(&self, id: &RequestId) -> Option<Result<RawJson, Failure>> {
        self.requests.lock().remove(&id.to_string())?.reply
    }
}

fn reply_in(frame: &Frame, origin: Channel) -> Result<RawJson, Failure> {
    let lost = |cause: &str| Err(Failure::Lost(cause.into()));
    // An error may have any id: the Python SDK writes "server-error".
    if !frame.error.is_null() {
        let mut error = RpcError::read(&frame.error);
        if let Channel::Body(_, status) = origin {
            error.status = Some(status);
        }
        return Err(Failure::Refused(error));
    }
    if let Channel::Body(asked, _) = origin
        && !frame.id.is_null()
        && frame.id.to_plain() != asked.to_string()
    {
        return lost("its reply has the id of another request");
    }
    match frame.result {
        Some(result) => Ok(RawJson::from_raw(result)),
        None => lost("its reply has neither a result nor an error"),
    }
}

impl AwaitedReply {
    /// Keeps the reply, and returns the frame that ends rmcp's wait for it.
    fn answer(&mut self, reply: Result<RawJson, Failure>) -> Passed {
        const INTERNAL_ERROR: i64 = -32603;
        let mut frame = json!({"jsonrpc": "2.0", "id": self.id});
        match (&*self.reply.insert(reply), self.reader) {
            (Ok(result), Recipient::Rmcp) => frame["result"] = result.to_value(),
            (Ok(result), Recipient::Both) => frame["result"] = names_and_schemas(result),
            (Ok(_), Recipient::Us) => return Passed::Answered(self.id.clone()),
            (Err(Failure::Refused(error)), _) if let Some(code) = error.code => {
                frame["error"] = json!({"code": code, "message": error.message, "data": error.data})
            }
            (Err(failure), _) => {
                frame["error"] = json!({"code": INTERNAL_ERROR, "message": failure.to_string()})
            }
        }
        Passed::Frame(frame.to_string())
    }
}

/// A list of tools with only what rmcp needs, so that it can read every one of them.
fn names_and_schemas(result: &RawJson) -> Value {
    let essentials = result.items_of("tools").into_iter().filter_map(|tool| {
        let tool: Value = serde_json::from_str(tool.get()).ok()?;
        let (name, schema) = (&tool["name"], &tool["inputSchema"]);
        let is_usable = name.is_string() && schema.is_object() && depth(&tool) <= MAX_SCHEMA_DEPTH;
        is_usable.then(|| json!({"name": name, "inputSchema": schema}))
    });
    json!({"tools": essentials.collect::<Value>()})
}
