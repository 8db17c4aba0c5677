//! Talking to models. Each wire format is a pure encoder and decoder, and [`Model::complete`] is the one
//! place that sends and retries. Provider JSON stays in this folder.

pub mod chat;
mod client;
mod error;
pub mod local;
mod messages;
mod responses;
pub mod schema;
mod stream;
mod wire;

use std::time::Duration;

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use serde_json::Value;

use crate::config::cli::Api;
use crate::config::endpoint::{Endpoint, Tuning};
use crate::config::providers::{COMPATIBLE, OPENAI, WindowSource};
use crate::platform::Child;
pub use client::Client;
pub use error::{Error, Kind};
use schema::Dialect;
use wire::{Decoder, Target};
pub use wire::{Delta, RawCall, Reply, Request, Stop, ToolSpec};

/// The most tools in one request. It is OpenAI's limit, and the lowest that any provider is known to have.
pub const MAX_TOOLS: usize = 128;
const RETRIES: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub struct Model {
    pub name: String,
    /// As the user would name it to `--model`.
    pub label: String,
    pub client: Client,
    pub tuning: Tuning,
    /// What this endpoint has turned out to accept.
    pub takes_images: bool,
    pub takes_tools: bool,
    pub dialect: Dialect,
    /// Where the window is still to be learned from.
    pub window_source: WindowSource,
    pub window: Option<usize>,
    /// It stops when the model is dropped.
    pub server: Option<Child>,
}

/// What happens during [`Model::complete`].
pub enum Attempt<'a> {
    Sending,
    Delta(Delta),
    Failed { error: &'a Error, retry_in: Option<Duration> },
}

impl Model {
    pub fn new(endpoint: Endpoint, name: &str, tuning: Tuning) -> Result<Self> {
        let is_bare = *endpoint.provider == OPENAI && *endpoint.quirks != OPENAI;
        Ok(Self {
            name: name.into(),
            label: if is_bare { name.into() } else { format!("{}:{name}", endpoint.provider.name) },
            takes_images: true,
            takes_tools: true,
            dialect: if endpoint.quirks.wants_plain_schemas { Dialect::Plain } else { Dialect::Full },
            window_source: endpoint.quirks.window,
            window: None,
            client: Client::new(endpoint, tuning.stall_timeout)?,
            tuning,
            server: None,
        })
    }

    pub fn served_by(self, server: Child) -> Self {
        Self { label: format!("local:{}", self.name), server: Some(server), ..self }
    }

    /// Tells this model's own JSON from that of every other model and format.
    pub fn identity(&self) -> String {
        format!("{} {:?}", self.label, self.client.endpoint.api).to_lowercase()
    }

    pub fn encode(&self, request: Request) -> Value {
        let Endpoint { api, quirks, .. } = self.client.endpoint;
        let identity = self.identity();
        let target = Target {
            name: &self.name,
            identity: &identity,
            quirks,
            tuning: &self.tuning,
            takes_images: self.takes_images,
        };
        match api {
            Api::Chat => chat::encode(request, &target),
            Api::Responses => responses::encode(request, &target),
            Api::Messages => messages::encode(request, &target),
        }
    }

    pub async fn complete(&mut self, body: &Value, mut observe: impl FnMut(Attempt)) -> Result<Reply, Error> {
        let backoff =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(RETRIES);
        let mut backoff = backoff.build();
        loop {
            observe(Attempt::Sending);
            let mut has_spoken = false;
            let show = |delta| {
                has_spoken |= matches!(&delta, Delta::Text(text) if !text.trim().is_empty());
                observe(Attempt::Delta(delta));
            };
            let mut error = match self.attempt(body, show).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // A second answer after half of the first would read as one.
            let retry_in = match error.kind {
                Kind::Transient { wait: Some(wait) } if wait > LONGEST_WAIT => {
                    error.message +=
                        &format!("\nIt asks for a wait of {} s. Try again then.", wait.as_secs());
                    None
                }
                Kind::Transient { wait } if !has_spoken => backoff.next().map(|usual| wait.unwrap_or(usual)),
                _ => None,
            };
            observe(Attempt::Failed { error: &error, retry_in });
            tokio::time::sleep(retry_in.ok_or(error)?).await;
        }
    }

    async fn attempt(&mut self, body: &Value, show: impl FnMut(Delta)) -> Result<Reply, Error> {
        let response = self.client.post(body).await?;
        let reply =
            stream::read(crate::sse::body(response).boxed(), decoder(self.client.endpoint.api), show).await?;
        // Ollama behind a plain base URL drops old messages just as silently.
        let is_unknown = *self.client.endpoint.quirks == COMPATIBLE && self.window.is_none();
        if is_unknown && reply.assembled["system_fingerprint"] == "fp_ollama" {
            self.window_source = WindowSource::Ollama;
        }
        Ok(reply)
    }
}

fn decoder(api: Api) -> Box<dyn Decoder> {
    match api {
        Api::Chat => Box::<chat::ChatDecoder>::default(),
        Api::Responses => Box::<responses::ResponsesDecoder>::default(),
        Api::Messages => Box::<messages::MessagesDecoder>::default(),
    }
}
