//! Requests on one live connection. Results stay JSON, so that nothing a server sends is lost to typing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::StatusCode;
use rmcp::model::{ClientRequest, RequestId, ServerResult, SubscriptionFilter};
use rmcp::service::{PeerRequestOptions, RequestHandle, RunningService};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::tap::Tap;
use super::{remote, stdio};
use crate::json::{Lenient, RawJson};
use crate::mcp::elicitation::elicit;
use crate::mcp::failure::RpcError;
use crate::mcp::handler::Handler;
use crate::mcp::results::{Capability, ServerInfo};
use crate::mcp::{Failure, RequestScope, Wire};
use crate::platform::{self, Child, clock};

const MAX_INPUT_ROUNDS: u32 = 10;
/// Every log message is asked for, since the wire keeps them all.
const LOG_LEVEL: &str = "debug";

/// One connection to a server, from its handshake until it closes.
pub struct Connection {
    pub info: ServerInfo,
    service: RunningService<RoleClient, Handler>,
    child: Option<Child>,
    tap: Tap,
    /// The open subscriptions, which end when the set is dropped.
    listeners: Mutex<JoinSet<()>>,
}

impl Connection {
    pub fn new(
        service: RunningService<RoleClient, Handler>,
        child: Option<Child>,
        tap: Tap,
    ) -> Self {
        let info = ServerInfo::read(json!(service.peer_info()));
        let announces = |list| (info.capabilities[list]["listChanged"] == true).then_some(true);
        let mut filter = SubscriptionFilter::new();
        filter.tools_list_changed = announces("tools");
        filter.prompts_list_changed = announces("prompts");
        filter.resources_list_changed = announces("resources");
        let mut listeners = JoinSet::new();
        if !info.is_legacy() && filter != SubscriptionFilter::new() {
            listeners.spawn(listen(service.peer().clone(), filter, tap.wire.clone()));
        }
        Self {
            info,
            service,
            child,
            tap,
            listeners: listeners.into(),
        }
    }

    pub fn wire(&self) -> &Wire {
        &self.tap.wire
    }

    pub fn is_closed(&self) -> bool {
        // After we hang up, rmcp goes on for a while with the answers that it still owes.
        self.wire().hang_up.lock().is_some()
            || self.service.is_transport_closed()
            || self.child.as_ref().is_some_and(Child::has_exited)
    }

    /// A legacy server sends log messages only once it has been told a level.
    pub async fn ask_for_log_messages(&self) {
        if self.info.is_legacy() && self.info.has(Capability::Logging) {
            let params = json!({"level": LOG_LEVEL});
            let request = self.send("logging/setLevel", &params, None);
            // A server that never answers must not hold up its own start.
            clock::timeout(Duration::from_secs(1), request).await;
        }
    }

    /// Asks to be told when a resource changes, where the server can do that.
    pub fn subscribe(self: Arc<Self>, uri: &str) {
        if self.info.capabilities["resources"]["subscribe"] != true
            || !self.wire().attached.lock().insert(uri.into())
        {
            return;
        }
        if self.info.is_legacy() {
            return self.send_unheeded("resources/subscribe", json!({"uri": uri}));
        }
        let mut filter = SubscriptionFilter::new();
        filter.resource_subscriptions = Some(vec![uri.into()]);
        let listening = listen(self.service.peer().clone(), filter, self.tap.wire.clone());
        self.listeners.lock().spawn(listening);
    }

    /// Sends a request in the background, whose answer does not matter.
    pub fn send_unheeded(self: Arc<Self>, method: &'static str, params: Value) {
        tokio::spawn(async move {
            clock::timeout(Duration::from_secs(5), self.send(method, &params, None)).await;
        });
    }

    /// Closes a child's stdin, and returns the wait for its exit. `None` for a remote server.
    pub fn end_input(&self) -> Option<impl Future + use<>> {
        let exit = self.child.as_ref()?.exited();
        self.service.cancellation_token().cancel();
        Some(exit)
    }

    /// Ends the session at a remote server. A child is ended by being dropped.
    pub async fn close(mut self) {
        if self.child.is_none() {
            let patience = Duration::from_millis(500);
            let _ = self.service.close_with_timeout(patience).await;
        } else if let Some(patience) = platform::WAIT_FOR_CHILDREN
            && let Some(exit) = self.end_input()
        {
            clock::timeout(patience, exit).await;
        }
    }

    /// A request, repeated for as long as the server answers it by asking the user for input.
    pub async fn request(
        &self,
        method: &str,
        original: &Value,
        scope: &Arc<RequestScope>,
    ) -> Result<RawJson, Failure> {
        let mut params = original.clone();
        for round in 0..MAX_INPUT_ROUNDS {
            let result = match self.send(method, &params, Some(scope)).await {
                Err(Failure::Refused(error)) if self.visit(&error, scope).await => continue,
                // The server has already seen an earlier round.
                Err(failure @ (Failure::NotSent(_) | Failure::NoToken)) if round > 0 => {
                    return Err(Failure::unfinished(failure));
                }
                outcome => outcome?.0,
            };
            let kind = result.small_field("resultType");
            if kind.is_null() || kind == "complete" || (kind == "task" && method == "tools/call") {
                return Ok(result);
            }
            if kind != "input_required" {
                let cause = format!("its result has the unknown resultType {kind}");
                return Err(Failure::Unfinished(cause));
            }
            params = self.with_answers(original, &result, scope).await?;
            if params == *original {
                let cause = "it wants input, and gave neither a question nor a state to go on from";
                return Err(Failure::unfinished(cause));
            }
            if params.get("inputResponses").is_none() {
                tokio::time::sleep(Duration::from_millis(50) * round).await;
            }
        }
        let cause = format!("it still wanted input after {MAX_INPUT_ROUNDS} rounds");
        Err(Failure::Unfinished(cause))
    }

    /// The `original` parameters, with the user's answers to what the server has `asked`.
    async fn with_answers(
        &self,
        original: &Value,
        asked: &RawJson,
        scope: &Arc<RequestScope>,
    ) -> Result<Value, Failure> {
        let (mut params, asked) = (original.clone(), asked.to_value());
        if !asked["requestState"].is_null() {
            params["requestState"] = asked["requestState"].clone();
        }
        let requests: Vec<_> = asked["inputRequests"].entries().collect();
        if !requests.is_empty() {
            params["inputResponses"] = self.service.service().answer_all(requests, scope).await?;
        }
        Ok(params)
    }

    /// Whether `error` names pages that a legacy server wants visited before it will act, and the user went to all.
    async fn visit(&self, error: &RpcError, scope: &Arc<RequestScope>) -> bool {
        let pages = error.data["elicitations"].items();
        if error.code != Some(RpcError::URL_ELICITATION_REQUIRED) || pages.is_empty() {
            return false;
        }
        for page in pages {
            if elicit(self.wire(), page, std::slice::from_ref(scope)).await["action"] != "accept" {
                return false;
            }
        }
        let server = &self.wire().server;
        let question = format!("Have you finished there, so that {server} can be asked again?");
        scope.reporter.confirm(question).await
    }

    /// Sends one request, once. The connection's own requests, such as those for lists, have no scope.
    ///
    /// Returns the result as the server sent it, and what rmcp made of as much as the tap showed it.
    pub async fn send(
        &self,
        method: &str,
        params: &Value,
        scope: Option<&Arc<RequestScope>>,
    ) -> Result<(RawJson, Option<ServerResult>), Failure> {
        // Through text, because serde cannot buffer an integer of over 64 bits out of a `Value`.
        let request: ClientRequest =
            serde_json::from_str(&json!({"method": method, "params": params}).to_string())
                .map_err(|error| Failure::NotSent(error.to_string().into()))?;
        let mut options = PeerRequestOptions::no_options();
        if !self.info.is_legacy() {
            let meta = json!({"io.modelcontextprotocol/logLevel": LOG_LEVEL});
            options.meta = serde_json::from_value(meta).ok();
        }
        let Ok(handle) = self
            .service
            .send_cancellable_request(request, options)
            .await
        else {
            return Err(Failure::NotSent("the connection is closed".into()));
        };
        let mut pending = Pending {
            id: handle.id.clone(),
            progress_token: json!(handle.progress_token).to_string(),
            handle: None,
            tap: &self.tap,
        };
        if let Some(scope) = scope {
            self.wire().open(&pending.progress_token, scope);
        }
        let outcome = (&mut pending.handle.insert(handle).rx).await;
        pending.handle = None;
        if let Some(scope) = scope {
            scope
                .frames
                .lock()
                .extend(self.tap.take_frames(&pending.id));
        }
        let outcome = outcome.unwrap_or(Err(ServiceError::TransportClosed));
        match (self.tap.take_reply(&pending.id), outcome) {
            (Some(reply), outcome) => Ok((reply?, outcome.ok())),
            (None, Ok(_)) => Err(Failure::Lost("its reply was lost".into())),
            (None, Err(error)) => Err(self.failure(error).await),
        }
    }

    /// Whether `failure` shows that a remote server has restarted, and no longer knows this session.
    ///
    /// The specification has it answer 404, but servers also answer 400 or a JSON-RPC error of their own. A ping
    /// that fails in the very same way shows that the session is at fault, and not the request.
    pub async fn is_forgotten(&self, failure: &Failure) -> bool {
        const PING_TIMEOUT: Duration = Duration::from_secs(5);
        let may_blame_session = match failure {
            Failure::NotSent(_) => return true,
            Failure::Refused(error) => error.code != Some(RpcError::METHOD_NOT_FOUND),
            Failure::Status { status, .. } => {
                matches!(*status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND)
            }
            Failure::Lost(_)
            | Failure::Unfinished(_)
            | Failure::Unauthorized(_)
            | Failure::NoToken => false,
        };
        if !may_blame_session || !self.info.is_legacy() {
            return false;
        }
        let pong = clock::timeout(PING_TIMEOUT, self.send("ping", &json!({}), None)).await;
        matches!(pong, Some(Err(again)) if again == *failure)
    }

    /// Why a request ended with no reply.
    async fn failure(&self, error: ServiceError) -> Failure {
        let reason = match error {
            ServiceError::TransportSend(error) => match remote::failure_of(&*error.error) {
                Failure::Lost(reason) => reason,
                failure => return failure,
            },
            ServiceError::TransportClosed => "the connection closed".into(),
            other => other.to_string(),
        };
        let hang_up = *self.wire().hang_up.lock();
        let last_words = match (hang_up, &self.child) {
            (Some(cause), _) => Some(cause.to_string()),
            (None, Some(child)) => stdio::last_words(child, self.wire()).await,
            (None, None) => None,
        };
        Failure::Lost(last_words.unwrap_or(reason))
    }
}

/// A request that has no reply yet. Dropping it, by a timeout or by Ctrl-C, tells the server.
struct Pending<'a> {
    id: RequestId,
    /// `None` once there is nothing left to cancel.
    handle: Option<RequestHandle<RoleClient>>,
    progress_token: String,
    tap: &'a Tap,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.tap.wire.close(&self.progress_token);
        self.tap.take_reply(&self.id);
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
