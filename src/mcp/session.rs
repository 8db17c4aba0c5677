//! Requests on one live connection. Results stay JSON, so that nothing a server sends is lost to typing.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rmcp::model::{ClientRequest, ServerResult, SubscriptionFilter};
use rmcp::service::{PeerRequestOptions, RequestHandle, RunningService};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::elicitation::{Handler, elicit};
use super::offer::{Offer, Prompt, Resource, Tool};
use super::remote::{self, Challenge};
use super::wire::Wire;
use crate::platform::Child;
use crate::text::{Lenient, shorten};

const MAX_INPUT_ROUNDS: u32 = 10;
const MAX_PAGES: usize = 2_000;
const MAX_ITEMS: usize = 50_000;
const METHOD_NOT_FOUND: i32 = -32601;
const URL_ELICITATION_REQUIRED: i32 = -32042;

#[derive(Debug)]
pub enum Failure {
    /// The server answered with a JSON-RPC error.
    Refused {
        code: i32,
        message: String,
        data: Value,
    },
    /// The request never reached the server.
    NotSent(String),
    /// No answer came, so the server may or may not have acted.
    Lost(String),
    Unauthorized(Challenge),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Refused { code, message, data: Value::Null } => write!(f, "error {code}: {message}"),
            Self::Refused { code, message, data } => {
                write!(f, "error {code}: {message} {}", shorten(&data.to_string(), 1000))
            }
            Self::NotSent(reason) | Self::Lost(reason) => f.write_str(reason),
            Self::Unauthorized(challenge) => challenge.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}

pub struct Session {
    service: RunningService<RoleClient, Handler>,
    child: Option<Child>,
    wire: Arc<Wire>,
    /// The outcome of the handshake.
    info: Value,
    _listening: DropGuard,
}

impl Session {
    pub fn new(service: RunningService<RoleClient, Handler>, child: Option<Child>, wire: Arc<Wire>) -> Self {
        let info = service.peer_info().map_or(Value::Null, |info| {
            json!({"revision": info.protocol_version, "capabilities": info.capabilities, "instructions": info.instructions})
        });
        let ended = CancellationToken::new();
        let session = Self { service, child, wire, info, _listening: ended.clone().drop_guard() };
        let mut filter = SubscriptionFilter::new();
        let announces =
            |list: &str| (session.info["capabilities"][list]["listChanged"] == true).then_some(true);
        filter.tools_list_changed = announces("tools");
        filter.prompts_list_changed = announces("prompts");
        filter.resources_list_changed = announces("resources");
        if !session.is_legacy() && filter != SubscriptionFilter::new() {
            let listening = listen(session.service.peer().clone(), filter, session.wire.clone());
            tokio::spawn(ended.run_until_cancelled_owned(listening));
        }
        session
    }

    pub fn is_legacy(&self) -> bool {
        self.info["revision"].text() < "2026-07-28"
    }

    pub fn is_closed(&self) -> bool {
        // After we hang up, rmcp goes on for a while with the answers that it still owes.
        self.wire.fault().is_some()
            || self.service.is_transport_closed()
            || self.child.as_ref().is_some_and(Child::has_exited)
    }

    pub fn can(&self, capability: &str) -> bool {
        !self.info["capabilities"][capability].is_null()
    }

    /// Ends the session at a remote server. A child is ended by being dropped.
    pub async fn close(mut self) {
        if self.child.is_none() {
            let _ = self.service.close_with_timeout(Duration::from_millis(500)).await;
        }
    }

    /// A request, repeated for as long as the server answers it by asking the user for input.
    pub async fn request(&self, method: &str, mut params: Value) -> Result<Value, Failure> {
        let original = params.clone();
        for round in 0..MAX_INPUT_ROUNDS {
            let result = match self.send(method, &params).await {
                Err(Failure::Refused { code: URL_ELICITATION_REQUIRED, data, .. })
                    if self.visit(&data).await =>
                {
                    continue;
                }
                outcome => outcome?,
            };
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            params = original.clone();
            if let Some(state) = result.get("requestState").filter(|state| !state.is_null()) {
                params["requestState"] = state.clone();
            }
            for (key, input) in result["inputRequests"].as_object().into_iter().flatten() {
                if input["method"] != "elicitation/create" {
                    return Err(Failure::Lost(format!(
                        "it asked for {}, which hobnob does not offer",
                        input["method"]
                    )));
                }
                params["inputResponses"][key] = elicit(&self.wire, &input["params"]).await;
            }
            if params.get("inputResponses").is_none() {
                tokio::time::sleep(Duration::from_millis(50) * round).await;
            }
        }
        Err(Failure::Lost(format!("it still wanted input after {MAX_INPUT_ROUNDS} rounds")))
    }

    /// Whether the user went to every page that a legacy server wants visited before it will act.
    async fn visit(&self, data: &Value) -> bool {
        for request in data["elicitations"].items() {
            if elicit(&self.wire, request).await["action"] != "accept" {
                return false;
            }
        }
        let question = format!("Have you finished there, so that {} can be asked again?", self.wire.server);
        !data["elicitations"].items().is_empty() && self.wire.reporter.confirm(question).await
    }

    pub async fn send(&self, method: &str, params: &Value) -> Result<Value, Failure> {
        // Through text, because serde cannot buffer an integer of over 64 bits out of a `Value`.
        let request: ClientRequest =
            serde_json::from_str(&json!({"method": method, "params": params}).to_string())
                .map_err(|error| Failure::NotSent(error.to_string()))?;
        let handle = self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let handle = handle.map_err(|_| Failure::NotSent("the connection is closed".into()))?;
        let token = json!(handle.progress_token).to_string();
        self.wire.watch_progress(&token, params["name"].nonempty().unwrap_or(&self.wire.server));
        let mut pending = Pending { handle: Some(handle), token, wire: &self.wire };
        match pending.outcome().await {
            Ok(ServerResult::CustomResult(result)) => Ok(result.0),
            Ok(typed) => Ok(json!(typed)),
            Err(error) => Err(self.failure(error).await),
        }
    }

    async fn failure(&self, error: ServiceError) -> Failure {
        let reason = match error {
            ServiceError::McpError(error) => {
                return Failure::Refused {
                    code: error.code.0,
                    message: error.message.into(),
                    data: error.data.into(),
                };
            }
            ServiceError::TransportSend(error) => match remote::challenge_in(&*error.error) {
                Some(challenge) => return Failure::Unauthorized(challenge),
                None if remote::is_unreachable(&*error.error) => {
                    return Failure::NotSent(remote::explain(&*error.error));
                }
                None => remote::explain(&*error.error),
            },
            ServiceError::TransportClosed => "the connection closed".into(),
            other => other.to_string(),
        };
        let last_words = match (self.wire.fault(), &self.child) {
            (None, Some(child)) => super::stdio::last_words(child, &self.wire).await,
            (fault, _) => fault,
        };
        Failure::Lost(last_words.unwrap_or(reason))
    }

    /// `is_wanted` filters the tools by name.
    pub async fn offer(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Offer, Failure> {
        self.wire.lists_changed.store(false, Relaxed);
        // Some servers have tools and forget to say so.
        let declares_nothing =
            !["tools", "resources", "prompts"].iter().any(|capability| self.can(capability));
        let (listed, resources, templates, prompts) = tokio::join!(
            self.list(self.can("tools") || declares_nothing, "tools/list", "tools"),
            self.list_or_warn("resources", "resources/list", "resources"),
            self.list_or_warn("resources", "resources/templates/list", "resourceTemplates"),
            self.list_or_warn("prompts", "prompts/list", "prompts"),
        );
        let mut names = HashSet::new();
        let mut tools = Vec::new();
        for definition in listed?.into_iter().filter(|tool| is_wanted(tool["name"].text())) {
            match Tool::read(definition) {
                Ok(tool) if names.insert(tool.name.clone()) => tools.push(Arc::new(tool)),
                Ok(tool) => {
                    self.warn(format!("two tools are named {}, so the second is left out.", tool.name))
                }
                Err(fault) => self.warn(format!("{fault}, so it is left out.")),
            }
        }
        Ok(Offer {
            revision: self.info["revision"].text().into(),
            instructions: self.info["instructions"].text().trim().into(),
            tools,
            has_resources: self.can("resources"),
            resources: resources.iter().chain(&templates).filter_map(Resource::read).collect(),
            prompts: prompts.iter().filter_map(Prompt::read).collect(),
        })
    }

    async fn list_or_warn(&self, capability: &str, method: &str, key: &str) -> Vec<Value> {
        self.list(self.can(capability), method, key).await.unwrap_or_else(|failure| {
            if matches!(failure, Failure::Refused { .. }) {
                self.warn(format!("{method} failed: {failure}"));
            }
            Vec::new()
        })
    }

    async fn list(&self, is_offered: bool, method: &str, key: &str) -> Result<Vec<Value>, Failure> {
        let (mut items, mut seen, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut params = json!({});
        while is_offered && cursors.insert(params.to_string()) {
            let page = match self.send(method, &params).await {
                Err(Failure::Refused { code: METHOD_NOT_FOUND, .. }) => break,
                page => page?,
            };
            let before = items.len();
            items.extend(
                page[key]
                    .items()
                    .iter()
                    .filter(|item| seen.insert(crate::text::digest(item.to_string())))
                    .cloned(),
            );
            let only_repeats = items.len() == before && !page[key].items().is_empty();
            let Some(cursor) = page["nextCursor"].as_str().filter(|_| !only_repeats) else { break };
            if cursors.len() >= MAX_PAGES || items.len() >= MAX_ITEMS {
                self.warn(format!(
                    "{method} does not end, so only its first {} items are used.",
                    items.len()
                ));
                break;
            }
            params = json!({"cursor": cursor});
        }
        Ok(items)
    }

    fn warn(&self, text: String) {
        self.wire.reporter.warn(format!("Server {}: {text}", self.wire.server));
    }
}

/// Tells the server when a request is abandoned, by a timeout or by Ctrl-C.
struct Pending<'a> {
    handle: Option<RequestHandle<RoleClient>>,
    token: String,
    wire: &'a Wire,
}

impl Pending<'_> {
    async fn outcome(&mut self) -> Result<ServerResult, ServiceError> {
        let handle = self.handle.as_mut().ok_or(ServiceError::TransportClosed)?;
        let outcome = (&mut handle.rx).await.unwrap_or(Err(ServiceError::TransportClosed));
        self.handle = None;
        outcome
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.wire.unwatch_progress(&self.token);
        if let Some(handle) = self.handle.take() {
            tokio::spawn(handle.cancel(Some("cancelled by the host".into())));
        }
    }
}

/// A modern server reports changes only while this request is open. The wire acts on what arrives.
async fn listen(peer: Peer<RoleClient>, filter: SubscriptionFilter, wire: Arc<Wire>) {
    let mut pause = Duration::from_secs(1);
    while !peer.is_transport_closed() {
        match peer.listen(filter.clone()).await {
            Ok(mut subscription) => {
                while let Ok(Some(_)) = subscription.next().await {}
                // What changes before the next subscription would go unreported.
                wire.lists_changed.store(true, Relaxed);
            }
            Err(ServiceError::McpError(_)) => return,
            Err(_) => {}
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(60));
    }
}
