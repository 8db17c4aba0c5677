//! One configured server through its life: starting, serving, crashing and starting again.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::catalog::listing::read_offer;
use super::failure::{Challenge, Outage, RpcError};
use super::handler::Handler;
use super::hub::Shared;
use super::inspection::{INSPECT, Inspectable};
use super::results::Capability;
use super::transport::connection::Connection;
use super::transport::{connect, stdio};
use super::{Diagnostic, Failure, Offer, RequestScope, Wire, roots};
use crate::config::{Launch, ServerSpec};
use crate::json::{RawJson, prepare_first_check};
use crate::platform::clock;
use crate::protocol::{Hint, Problem};

/// Restarts in a row with no answered request between them.
const MAX_RESTARTS: usize = 3;
/// How many times its `toolTimeout` a call may take while it reports progress.
const MAX_EXTENSION: u32 = 10;
/// How often a running call is looked at for progress.
const PROGRESS_CHECK: Duration = Duration::from_millis(250);
/// How long a remembered server that nobody needs yet leaves the processor to the first request.
const HEAD_START: Duration = Duration::from_millis(20);
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
const REFRESH_TIMEOUT: Duration = Duration::from_secs(10);
/// Between two tries at a server that is down.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A server that keeps asking for more scopes must not keep the user logging in.
const MAX_LOGINS: usize = 2;

/// Where a server stands.
#[derive(Clone, Default)]
pub enum ServerState {
    #[default]
    Off,
    Starting,
    Ready,
    NeedsLogin(Challenge),
    Failed(Problem),
}

#[derive(Default)]
struct Condition {
    state: ServerState,
    connection: Option<Arc<Connection>>,
    /// It outlives a crash, so that the model keeps its tools while the server is restarted.
    offer: Arc<Offer>,
}

/// One configured server. It outlives each of its connections.
pub struct Server {
    pub spec: ServerSpec,
    pub wire: Arc<Wire>,
    pub(super) shared: Arc<Shared>,
    status: watch::Sender<Condition>,
    /// Is told when somebody waits for the start.
    needed: Notify,
    reconnecting: tokio::sync::Mutex<()>,
    restarts: AtomicUsize,
    /// Whether the user has been told of the present failure.
    reported: AtomicBool,
    /// When its lists have to be read again: at the time that it has named, or now if they could not be read.
    lists_expire: Mutex<Option<Instant>>,
    /// When a connection that had ended was last replaced.
    renewed: Mutex<Option<Instant>>,
}

impl Server {
    pub fn new(spec: ServerSpec, shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            wire: Wire::new(
                &spec.name,
                shared.reporter.clone(),
                shared.detail,
                shared.strictness,
            ),
            status: watch::Sender::default(),
            needed: Notify::new(),
            reconnecting: tokio::sync::Mutex::default(),
            restarts: AtomicUsize::new(0),
            reported: AtomicBool::new(false),
            lists_expire: Mutex::default(),
            renewed: Mutex::default(),
            spec,
            shared,
        })
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn state(&self) -> ServerState {
        self.status.borrow().state.clone()
    }

    pub fn offer(&self) -> Arc<Offer> {
        self.status.borrow().offer.clone()
    }

    /// Where the relative paths in its arguments start, if it runs on this computer.
    pub fn folder(&self) -> Option<PathBuf> {
        let Ok(Launch::Stdio(program)) = &self.spec.launch else {
            return None;
        };
        let own = self.inspectable().map(|inspectable| inspectable.folder);
        Some(own.unwrap_or_else(|| program.folder.path().clone()))
    }

    /// An inspection shows a server the arguments of a call that is not yet approved, so a remote one gets none.
    pub fn inspectable(&self) -> Option<Inspectable> {
        let offer = self.offer();
        let declared = offer.info.capabilities["experimental"].get(INSPECT)?;
        Inspectable::deserialize(declared)
            .ok()
            .filter(|_| self.spec.is_stdio())
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.status.borrow().state, ServerState::Starting)
    }

    /// Whether it is starting, and a model can be told of it meanwhile.
    pub fn is_remembered(&self) -> bool {
        self.status.borrow().offer.is_remembered
    }

    /// Whether it has ended since its last request, and will be started again for the next.
    pub fn has_crashed(&self) -> bool {
        matches!(self.state(), ServerState::Ready) && self.live_connection().is_none()
    }

    /// Whether it may have forgotten what it was told before `time`.
    pub fn was_renewed_since(&self, time: Instant) -> bool {
        self.renewed.lock().is_some_and(|renewed| renewed > time)
    }

    /// Why it is unavailable, if it is.
    pub fn problem(&self) -> Option<Problem> {
        match self.state() {
            ServerState::Off | ServerState::Ready => None,
            ServerState::Starting if self.is_remembered() => None,
            ServerState::Starting => Some("it is still starting.".into()),
            ServerState::NeedsLogin(_) => Some(self.remedy()),
            ServerState::Failed(reason) => Some(reason),
        }
    }

    fn set(&self, state: ServerState) {
        let mut offer = Offer::default();
        if let ServerState::Failed(_) | ServerState::NeedsLogin(_) = state {
            offer.lost_tools = self.former_tools();
        }
        self.reported.store(false, Relaxed);
        self.status.send_replace(Condition {
            state,
            connection: None,
            offer: offer.into(),
        });
    }

    /// Returns at once. A server that is running is started afresh.
    pub fn start(self: &Arc<Self>) {
        self.restarts.store(0, Relaxed);
        self.wire.diagnostics.lock().clear();
        self.set(ServerState::Starting);
        if let Some(offer) = self.recall() {
            self.status
                .send_modify(|status| status.offer = offer.into());
        }
        let (server, mut changes) = (self.clone(), self.status.subscribe());
        tokio::spawn(async move {
            let connect = async {
                if server.is_remembered() {
                    let _ = tokio::time::timeout(HEAD_START, server.needed.notified()).await;
                }
                prepare_first_check();
                server.connect().await
            };
            let outage = tokio::select! {
                biased;
                _ = changes.changed() => None,
                outage = connect => outage,
            };
            if outage.is_some() {
                changes.mark_unchanged();
                tokio::select! {
                    biased;
                    _ = changes.changed() => {}
                    () = Box::pin(server.outlast_outage()) => {}
                }
            }
        });
    }

    /// Tries again in the background, so that no turn waits for a server that is down.
    async fn outlast_outage(&self) {
        let mut pause = Duration::from_secs(1);
        loop {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            match self.open().await {
                Err(error) if error.is::<Outage>() => continue,
                Err(error) => self.fail(error),
                Ok(_) => {
                    let notice = format!("Server {} is available now.", self.name());
                    self.shared.reporter.notice(notice);
                }
            }
            return;
        }
    }

    /// Also asks again which revision it speaks, since its author may just have changed that.
    pub fn restart(self: &Arc<Self>) {
        let _ = std::fs::remove_file(connect::memory_file(self));
        self.outdate();
        self.start();
    }

    pub fn stop(&self) {
        self.set(ServerState::Off);
    }

    pub async fn close(&self) {
        let connection = self.status.borrow().connection.clone();
        self.stop();
        if let Some(connection) = connection.and_then(Arc::into_inner) {
            connection.close().await;
        }
    }

    /// Ends its input, and returns whether its program is still running after `patience`.
    pub async fn outlives_its_input(&self, patience: Duration) -> bool {
        let exit = self
            .live_connection()
            .and_then(|connection| connection.end_input());
        match exit {
            Some(exit) => clock::timeout(patience, exit).await.is_none(),
            None => false,
        }
    }

    pub async fn started(&self) {
        self.needed.notify_one();
        let has_started = |status: &Condition| !matches!(status.state, ServerState::Starting);
        let _ = self.status.subscribe().wait_for(has_started).await;
    }

    /// Makes a connection and reads the lists, for the first time or after a crash.
    async fn open(&self) -> Result<Arc<Connection>> {
        // A user who is watching can skip the first wait, so the default limit does not apply to it.
        let default = if self.shared.reporter.is_attended() && self.is_starting() {
            Duration::from_hours(24)
        } else {
            STARTUP_TIMEOUT
        };
        let limit = self.spec.startup_timeout().unwrap_or(default);
        let began = Instant::now();
        let opening = async {
            // Connecting and logging in are boxed, or every request's future would have room for them.
            let connection = Box::pin(connect::connect(self)).await?;
            let listing = read_offer(&connection, &self.spec);
            match tokio::join!(listing, connection.ask_for_log_messages()).0 {
                Ok(offer) => Ok((Arc::new(connection), offer)),
                Err(Failure::Unauthorized(challenge)) => Err(challenge.into()),
                Err(failure) => Err(anyhow!("tools/list failed: {failure}")),
            }
        };
        let (connection, mut offer) = clock::timeout(limit, opening).await.ok_or_else(|| {
            let (seconds, stderr) = (limit.as_secs_f64(), stdio::stderr_excerpt(&self.wire));
            anyhow!("it did not start within {seconds} s. \"startupTimeout\" sets how long to wait.{stderr}")
        })??;
        offer.startup = began.elapsed();
        if !self.spec.roots.is_empty() && connection.info.is_legacy() {
            tokio::time::sleep(roots::TIME_TO_APPLY).await;
        }
        self.note_reading(&offer);
        self.remember(&offer);
        self.status.send_replace(Condition {
            state: ServerState::Ready,
            connection: Some(connection.clone()),
            offer: offer.into(),
        });
        Ok(connection)
    }

    /// As [`Self::open`], but a failure becomes the server's state. Returns it if it may pass by itself.
    pub(super) async fn connect(&self) -> Option<Outage> {
        let error = self.open().await.err()?;
        let outage = error.downcast_ref().cloned();
        self.fail(error);
        outage
    }

    fn fail(&self, error: anyhow::Error) {
        // The next run waits for it, and so reports the failure.
        self.outdate();
        self.set(match error.downcast() {
            Ok(challenge) => ServerState::NeedsLogin(challenge),
            // It may have failed because it expected to start in the working folder.
            Err(error) if self.spec.starts_privately() => {
                let place = "It started in a private folder, because this one is not trusted.";
                ServerState::Failed(Hint::Trust.after(format!("{error:#}\n{place}")))
            }
            Err(error) => ServerState::Failed(error.into()),
        });
    }

    /// Brings it up to date before it is used: offers a login, reports a failure once, follows changed lists.
    pub async fn refresh(&self) {
        if !self.reported.load(Relaxed) {
            for _ in 0..MAX_LOGINS {
                let ServerState::NeedsLogin(challenge) = self.state() else {
                    break;
                };
                if !self.offer_login(&challenge).await {
                    break;
                }
                self.connect().await;
            }
            self.report_problem();
        }
        if self.wire.lists_changed.load(Relaxed) {
            self.read_lists_again().await;
        }
    }

    /// Says why it is unavailable, unless that has been said.
    pub fn report_problem(&self) {
        if let Some(problem) = self.problem()
            && !self.reported.swap(true, Relaxed)
        {
            let lead = format!("Server {} is unavailable: ", self.name());
            self.shared.reporter.warn(problem.behind(lead));
        }
    }

    fn note_reading(&self, offer: &Offer) {
        let now = Instant::now();
        *self.lists_expire.lock() = offer.lifetime.and_then(|time| now.checked_add(time));
    }

    async fn read_lists_again(&self) {
        let Some(connection) = self.live_connection() else {
            return;
        };
        // The lists count as expired until they are read, since the reading may fail or be cancelled.
        *self.lists_expire.lock() = Some(Instant::now());
        let outcome = clock::timeout(REFRESH_TIMEOUT, read_offer(&connection, &self.spec)).await;
        let note_failure = |cause| self.wire.note(Diagnostic::RefreshFailed(cause));
        let offer = match outcome {
            Some(Ok(offer)) => offer,
            Some(Err(failure)) => return note_failure(failure.to_string()),
            None => return note_failure("no answer came".into()),
        };
        self.note_reading(&offer);
        // Keeping the old offer keeps all that was made from it.
        if !offer.has_same_lists(&self.offer()) {
            self.status
                .send_modify(|status| status.offer = offer.into());
        }
    }

    /// Has the next refresh read the lists, if they are past their time or could not be read. Each turn does this once.
    pub fn retry_stale_lists(&self) {
        let mut expiry = self.lists_expire.lock();
        if expiry.take_if(|end| *end <= Instant::now()).is_some() {
            self.wire.lists_changed.store(true, Relaxed);
        }
    }

    pub(super) fn handler(&self) -> Handler {
        Handler {
            wire: self.wire.clone(),
            roots: self.spec.roots.clone(),
        }
    }

    /// Has the user told when this resource changes.
    pub fn subscribe(&self, uri: &str) {
        if let Some(connection) = self.live_connection() {
            connection.subscribe(uri);
        }
    }

    pub(super) fn send_unheeded(&self, method: &'static str, params: Value) {
        if let Some(connection) = self.live_connection() {
            connection.send_unheeded(method, params);
        }
    }

    fn live_connection(&self) -> Option<Arc<Connection>> {
        let connection = self.status.borrow().connection.clone();
        connection.filter(|connection| !connection.is_closed())
    }

    fn disconnect(&self, connection: &Arc<Connection>) {
        let is_same = |ours: &mut Arc<Connection>| Arc::ptr_eq(ours, connection);
        self.status
            .send_if_modified(|status| status.connection.take_if(is_same).is_some());
    }

    /// The live connection, or a new one if the last has ended.
    async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        let _alone = self.reconnecting.lock().await;
        if let Some(connection) = self.live_connection() {
            return Ok(connection);
        }
        if !matches!(self.state(), ServerState::Ready) {
            let problem = self.problem().unwrap_or_else(|| "it is turned off.".into());
            return Err(Failure::NotSent(problem));
        }
        if self.spec.is_stdio() && self.restarts.fetch_add(1, Relaxed) >= MAX_RESTARTS {
            let reason = Hint::Restart(self.name().into()).after("it keeps crashing.");
            self.set(ServerState::Failed(reason.clone()));
            return Err(Failure::NotSent(reason));
        }
        self.shared.reporter.notice(if self.spec.is_stdio() {
            format!("Restarting {}.", self.name())
        } else {
            format!("Reconnecting to {}, in a new session.", self.name())
        });
        let failure = |error: anyhow::Error| Failure::NotSent(error.into());
        self.open()
            .await
            .inspect(|_| *self.renewed.lock() = Some(Instant::now()))
            .map_err(|error| error.downcast().map_or_else(failure, Failure::Unauthorized))
    }

    /// A request is sent again only where the server certainly did not act on it.
    pub async fn request(
        &self,
        method: &str,
        params: &Value,
        scope: &Arc<RequestScope>,
    ) -> Result<RawJson, Failure> {
        let mut logins = 0;
        let mut may_reconnect = !self.spec.is_stdio();
        let mut may_list_again = !self.spec.is_stdio();
        loop {
            let failure = match Box::pin(self.connection()).await {
                Ok(connection) => {
                    let request = Box::pin(connection.request(method, params, scope));
                    let failure = match self.within_time(request, scope).await {
                        Ok(result) => return Ok(result),
                        Err(failure) => failure,
                    };
                    let has_new_schema = failure.code() == Some(RpcError::HEADER_MISMATCH);
                    if has_new_schema
                        && !connection.info.is_legacy()
                        && mem::take(&mut may_list_again)
                    {
                        Box::pin(self.read_lists_again()).await;
                        continue;
                    }
                    if may_reconnect && Box::pin(connection.is_forgotten(&failure)).await {
                        may_reconnect = false;
                        self.disconnect(&connection);
                        if method != "tools/call" || failure.is_turned_away() {
                            continue;
                        }
                    }
                    failure
                }
                Err(failure) => failure,
            };
            let Failure::Unauthorized(challenge) = failure else {
                return Err(failure);
            };
            logins += 1;
            if logins > MAX_LOGINS || !self.offer_login(&challenge).await {
                return Err(Failure::NotSent(self.remedy()));
            }
            self.status.send_modify(|status| status.connection = None);
        }
    }

    /// Whether it is running, and may suggest values for arguments.
    pub fn completes(&self) -> bool {
        self.live_connection()
            .is_some_and(|live| live.info.has(Capability::Completions) || live.info.is_legacy())
    }

    async fn within_time(
        &self,
        mut request: BoxFuture<'_, Result<RawJson, Failure>>,
        scope: &RequestScope,
    ) -> Result<RawJson, Failure> {
        let limit = self.spec.tool_timeout();
        let mut waited = Duration::ZERO;
        let mut deadline = limit;
        loop {
            let step = PROGRESS_CHECK.min(deadline - waited);
            if let Some(outcome) = self.shared.reporter.timeout(step, &mut request).await {
                if let Ok(_) | Err(Failure::Refused(_)) = outcome {
                    self.restarts.store(0, Relaxed);
                }
                scope.has_progressed.store(false, Relaxed);
                return outcome;
            }
            waited += step;
            // Each sign of progress starts the limit again, up to a cap.
            if scope.has_progressed.swap(false, Relaxed) {
                deadline = (waited + limit).min(limit * MAX_EXTENSION);
            }
            if waited >= deadline {
                let seconds = waited.as_secs_f64();
                let cause = format!("it timed out after {seconds:.1} s, by the \"toolTimeout\"");
                return Err(Failure::Lost(cause));
            }
        }
    }
}
