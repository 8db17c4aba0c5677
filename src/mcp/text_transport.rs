//! A transport over anything that carries one JSON text at a time: stdio, and HTTP+SSE.
//!
//! rmcp's own would fail a whole list for one malformed tool, and lose a reply that follows stray output.

use std::io;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, CustomResult, ServerJsonRpcMessage, ServerResult};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::Value;

use super::wire::Wire;

/// A server that sends requests and reads none of our answers would fill our memory with them.
const MAX_UNSENT: usize = 10_000;

type Send = Box<dyn Fn(String) -> BoxFuture<'static, io::Result<()>> + std::marker::Send>;

pub struct TextTransport {
    wire: Arc<Wire>,
    incoming: BoxStream<'static, io::Result<String>>,
    /// Dropping it ends the server's input.
    send: Option<Send>,
    /// Each message holds a clone until it is written.
    unsent: Arc<()>,
}

impl TextTransport {
    pub fn new(wire: Arc<Wire>, incoming: BoxStream<'static, io::Result<String>>, send: Send) -> Self {
        Self { wire, incoming, send: Some(send), unsent: Arc::default() }
    }
}

impl Transport<RoleClient> for TextTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + std::marker::Send + 'static {
        let sending = serde_json::to_string(&message).map_err(io::Error::from).and_then(|text| {
            self.wire.log('→', &text);
            Ok(self.send.as_ref().ok_or(io::ErrorKind::BrokenPipe)?(text))
        });
        let unsent = self.unsent.clone();
        async move { sending?.await.inspect(|()| drop(unsent)) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            // A server that floods us must not starve everything else.
            tokio::task::consume_budget().await;
            if Arc::strong_count(&self.unsent) > MAX_UNSENT {
                self.wire.set_fault(Some(format!("it has left {MAX_UNSENT} of our messages unread")));
                return None;
            }
            let line = match self.incoming.next().await? {
                Ok(line) => line,
                Err(error) => {
                    let is_too_large = error.kind() == io::ErrorKind::FileTooLarge;
                    self.wire.set_fault(
                        is_too_large.then(|| "it sent a message larger than the limit of 16 MiB".into()),
                    );
                    return None;
                }
            };
            // What is printed without a newline ends up in front of the next message.
            let starts = line.match_indices('{').map(|(at, _)| at).take(8);
            let found = starts.into_iter().find_map(|at| Some((at, decode(&line[at..])?)));
            let junk = line[..found.as_ref().map_or(line.len(), |(at, _)| *at)].trim();
            if !junk.is_empty() {
                self.wire.stderr.push(&format!("[not JSON-RPC, on stdout] {junk}"));
            }
            if let Some((at, message)) = found {
                self.wire.log('←', line[at..].trim_end());
                self.wire.observe(&message);
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.send = None;
        Ok(())
    }
}

#[derive(Deserialize)]
struct Response {
    id: rmcp::model::RequestId,
    result: Value,
}

/// A result stays raw JSON, except in the handshake, where rmcp reads it.
fn decode(text: &str) -> Option<ServerJsonRpcMessage> {
    match serde_json::from_str(text) {
        Ok(Response { id, result })
            if ["protocolVersion", "supportedVersions"].iter().all(|key| result.get(key).is_none()) =>
        {
            Some(ServerJsonRpcMessage::response(ServerResult::CustomResult(CustomResult(result)), id))
        }
        Err(error) if error.to_string().starts_with("recursion limit") => decode_too_deep(text),
        _ => serde_json::from_str(text).ok(),
    }
}

/// A result that nests past the parser's limit still has to answer its request. In a list of tools it
/// costs only the tools at fault, which keep their name and get a schema that the depth check refuses.
fn decode_too_deep(text: &str) -> Option<ServerJsonRpcMessage> {
    use serde_json::value::RawValue;
    #[derive(Deserialize)]
    struct Shallow<T> {
        id: rmcp::model::RequestId,
        result: T,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        tools: Vec<Box<RawValue>>,
        next_cursor: Option<String>,
    }
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let Ok(Shallow::<Page> { id, result }) = serde_json::from_str(text) else {
        let id = serde_json::from_str::<Shallow<serde::de::IgnoredAny>>(text).ok()?.id;
        let error = rmcp::ErrorData::parse_error("the result is nested deeper than the limit of 128", None);
        return Some(ServerJsonRpcMessage::error(error, Some(id)));
    };
    let tools = result.tools.iter().filter_map(|tool| {
        serde_json::from_str(tool.get()).ok().or_else(|| {
            let name = serde_json::from_str::<Named>(tool.get()).ok()?.name;
            let too_deep = (0..100).fold(Value::Null, |inner, _| serde_json::json!({"items": inner}));
            Some(serde_json::json!({"name": name, "inputSchema": too_deep}))
        })
    });
    let page = serde_json::json!({"tools": tools.collect::<Value>(), "nextCursor": result.next_cursor});
    Some(ServerJsonRpcMessage::response(ServerResult::CustomResult(CustomResult(page)), id))
}
