//! A transport over anything that carries one JSON text at a time: stdio, and HTTP+SSE.
//!
//! rmcp's own would lose a reply that follows stray output, and gives no access to the frames' text.

use std::io;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;

use super::tap::{Carrier, Channel, Passed, Tap};
use crate::mcp::Diagnostic;
use crate::mcp::diagnostic::HangUp;
use crate::text::shorten;

/// A server that sends requests and reads none of our answers would fill our memory with them.
const MAX_UNSENT: usize = 10_000;
/// How many opening braces of a line are tried as the start of its frame.
const MAX_STARTS: usize = 8;

type Sender = Box<dyn Fn(String) -> BoxFuture<'static, io::Result<()>> + Send>;

pub struct TextTransport {
    tap: Tap,
    incoming: BoxStream<'static, io::Result<String>>,
    /// Dropping it ends the server's input.
    send: Option<Sender>,
    /// Each message holds a clone until it is written.
    unsent: Arc<()>,
}

impl TextTransport {
    pub fn new(tap: Tap, incoming: BoxStream<'static, io::Result<String>>, send: Sender) -> Self {
        Self {
            tap,
            incoming,
            send: Some(send),
            unsent: Arc::default(),
        }
    }

    /// What rmcp should see of a line. Whatever is printed without a newline ends up in front of a frame.
    fn read(&self, line: &str) -> Option<Passed> {
        let tap = &self.tap;
        let starts = || line.match_indices('{').map(|(at, _)| at).take(MAX_STARTS);
        let sound = |at| Some((at, tap.receive(&line[at..], Channel::Shared)?));
        let broken = |at| Some((at, tap.receive_broken(&line[at..], Channel::Shared)?));
        let found = starts().find_map(sound);
        let found = found.or_else(|| starts().find_map(broken));
        let stray = line[..found.as_ref().map_or(line.len(), |(at, _)| *at)].trim();
        if !stray.is_empty() {
            tap.wire.log_received(&format!("(not JSON-RPC) {stray}"));
            let stray = shorten(stray, 8_000).into();
            tap.wire.note(Diagnostic::StrayOutput(stray));
        }
        found.map(|(_, frame)| frame)
    }
}

impl Transport<RoleClient> for TextTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let text = self.tap.send(&message, Carrier::Text);
        let sending = self.send.as_ref().map(|send| send(text));
        let unsent = self.unsent.clone();
        async move {
            sending.ok_or(io::ErrorKind::BrokenPipe)?.await?;
            drop(unsent);
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            // A server that floods us must not starve everything else.
            tokio::task::consume_budget().await;
            if Arc::strong_count(&self.unsent) > MAX_UNSENT {
                *self.tap.wire.hang_up.lock() = Some(HangUp::ReadsNothing);
                return None;
            }
            let line = match self.incoming.next().await? {
                Ok(line) => line,
                Err(error) => {
                    let is_too_large = error.kind() == io::ErrorKind::FileTooLarge;
                    *self.tap.wire.hang_up.lock() = is_too_large.then_some(HangUp::MessageTooLarge);
                    return None;
                }
            };
            if let Some(message) = self.read(&line).and_then(|frame| frame.into_message().ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.send = None;
        Ok(())
    }
}
