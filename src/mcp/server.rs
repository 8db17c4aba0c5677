//! One configured server through its life: starting, serving, crashing and starting again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use reqwest::header::AUTHORIZATION;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::offer::Offer;
use super::remote::Challenge;
use super::session::{Failure, Session};
use super::wire::Wire;
use super::{Host, connect, oauth, stdio};
use crate::config::server::{Launch, Remote, ServerSpec};

/// Restarts in a row with no answered request between them.
const MAX_RESTARTS: usize = 3;
/// A server that keeps asking for more scopes must not keep the user logging in.
const MAX_LOGINS: usize = 2;

#[derive(Clone)]
pub enum State {
    Off,
    Starting,
    Ready,
    NeedsLogin(Challenge),
    Failed(String),
}

#[derive(Clone)]
struct Status {
    state: State,
    session: Option<Arc<Session>>,
    /// It outlives a crash, so that the model keeps its tools while the server is restarted.
    offer: Arc<Offer>,
}

pub struct Server {
    pub spec: ServerSpec,
    pub wire: Arc<Wire>,
    host: Arc<Host>,
    status: watch::Sender<Status>,
    reconnecting: tokio::sync::Mutex<()>,
    restarts: AtomicUsize,
    /// Whether the user has been told of the present failure.
    reported: AtomicBool,
}

impl Server {
    pub fn new(spec: ServerSpec, host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self {
            wire: Wire::new(&spec.name, host.reporter.clone(), host.shows_frames),
            status: watch::Sender::new(Status { state: State::Off, session: None, offer: Arc::default() }),
            reconnecting: tokio::sync::Mutex::default(),
            restarts: AtomicUsize::new(0),
            reported: AtomicBool::new(false),
            spec,
            host,
        })
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn state(&self) -> State {
        self.status.borrow().state.clone()
    }

    pub fn offer(&self) -> Arc<Offer> {
        self.status.borrow().offer.clone()
    }

    /// Whether it has ended since its last request, and will be started again for the next.
    pub fn has_crashed(&self) -> bool {
        matches!(self.state(), State::Ready) && self.live_session().is_none()
    }

    /// Why it is unavailable, if it is.
    pub fn problem(&self) -> Option<String> {
        match self.state() {
            State::Off | State::Ready => None,
            State::Starting => Some("it is still starting.".into()),
            State::NeedsLogin(_) => Some(self.login_remedy()),
            State::Failed(reason) => Some(reason),
        }
    }

    fn set(&self, state: State) {
        self.reported.store(false, Relaxed);
        self.status.send_replace(Status { state, session: None, offer: Arc::default() });
    }

    /// Returns at once. A server that is running is started afresh.
    pub fn start(self: &Arc<Self>) {
        self.restarts.store(0, Relaxed);
        self.set(State::Starting);
        let (server, mut changes) = (self.clone(), self.status.subscribe());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = server.connect() => {}
            }
        });
    }

    /// Also asks again which revision it speaks, since its author may just have changed that.
    pub fn restart(self: &Arc<Self>) {
        connect::forget(&self.spec, &self.host);
        self.start();
    }

    pub fn stop(&self) {
        self.set(State::Off);
    }

    pub async fn close(&self) {
        let session = self.status.borrow().session.clone();
        self.stop();
        if let Some(session) = session.and_then(Arc::into_inner) {
            session.close().await;
        }
    }

    pub async fn started(&self) {
        let _ = self.status.subscribe().wait_for(|status| !matches!(status.state, State::Starting)).await;
    }

    async fn open(&self) -> Result<Arc<Session>> {
        let limit = self.spec.startup_timeout(self.host.reporter.attended);
        let opening = async {
            let session = connect::connect(&self.spec, &self.host, &self.wire).await?;
            match session.offer(|tool| self.spec.offers(tool)).await {
                Ok(offer) => Ok((Arc::new(session), offer)),
                Err(Failure::Unauthorized(challenge)) => Err(challenge.into()),
                Err(failure) => Err(anyhow!("tools/list failed: {failure}")),
            }
        };
        let (session, offer) = tokio::time::timeout(limit, opening).await.map_err(|_| {
            let (seconds, stderr) = (limit.as_secs_f64(), stdio::stderr_excerpt(&self.wire));
            anyhow!("it did not start within {seconds} s. \"startupTimeout\" sets how long to wait.{stderr}")
        })??;
        self.status.send_replace(Status {
            state: State::Ready,
            session: Some(session.clone()),
            offer: offer.into(),
        });
        Ok(session)
    }

    async fn connect(&self) {
        if let Err(error) = self.open().await {
            self.set(
                error.downcast().map_or_else(|error| State::Failed(format!("{error:#}")), State::NeedsLogin),
            );
        }
    }

    /// Brings it up to date before it is used: offers a login, reports a failure once, follows changed lists.
    pub async fn attend(&self) {
        if !self.reported.load(Relaxed) {
            for _ in 0..MAX_LOGINS {
                let State::NeedsLogin(challenge) = self.state() else { break };
                if !self.offer_login(&challenge).await {
                    break;
                }
                self.connect().await;
            }
            if let Some(problem) = self.problem() {
                self.reported.store(true, Relaxed);
                self.host.reporter.warn(format!("Server {} is unavailable: {problem}", self.name()));
            }
        }
        if let Some(session) = self.live_session().filter(|_| self.wire.lists_changed.load(Relaxed)) {
            let listing = session.offer(|tool| self.spec.offers(tool));
            if let Ok(Ok(offer)) = tokio::time::timeout(Duration::from_secs(10), listing).await {
                self.status.send_modify(|status| status.offer = offer.into());
            }
        }
    }

    fn live_session(&self) -> Option<Arc<Session>> {
        self.status.borrow().session.clone().filter(|session| !session.is_closed())
    }

    fn disconnect(&self, session: &Arc<Session>) {
        self.status
            .send_if_modified(|status| status.session.take_if(|ours| Arc::ptr_eq(ours, session)).is_some());
    }

    async fn session(&self) -> Result<Arc<Session>, Failure> {
        let _alone = self.reconnecting.lock().await;
        if let Some(session) = self.live_session() {
            return Ok(session);
        }
        if !matches!(self.state(), State::Ready) {
            return Err(Failure::NotSent(self.problem().unwrap_or_else(|| "it is turned off.".into())));
        }
        if self.spec.is_stdio() && self.restarts.fetch_add(1, Relaxed) >= MAX_RESTARTS {
            let reason = format!("it keeps crashing. `/reload {}` starts it again.", self.name());
            self.set(State::Failed(reason.clone()));
            return Err(Failure::NotSent(reason));
        }
        let verb = if self.spec.is_stdio() { "Restarting" } else { "Reconnecting to" };
        self.host.reporter.notice(format!("{verb} {}.", self.name()));
        let failure = |error: anyhow::Error| Failure::NotSent(format!("{error:#}"));
        self.open().await.map_err(|error| error.downcast().map_or_else(failure, Failure::Unauthorized))
    }

    /// A request is sent again only where the server certainly did not act on it.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, Failure> {
        let (mut logins, mut may_reconnect) = (0, !self.spec.is_stdio());
        loop {
            let failure = match self.session().await {
                Ok(session) => match self.timed_request(&session, method, &params).await {
                    Ok(result) => return Ok(result),
                    Err(failure) if may_reconnect && was_forgotten(&session, &failure).await => {
                        may_reconnect = false;
                        self.disconnect(&session);
                        continue;
                    }
                    Err(failure) => failure,
                },
                Err(failure) => failure,
            };
            let Failure::Unauthorized(challenge) = failure else { return Err(failure) };
            logins += 1;
            if logins > MAX_LOGINS || !self.offer_login(&challenge).await {
                return Err(Failure::NotSent(self.login_remedy()));
            }
            self.status.send_modify(|status| status.session = None);
        }
    }

    pub async fn read(&self, uri: &str) -> Result<Value, Failure> {
        self.request("resources/read", json!({"uri": uri})).await
    }

    async fn timed_request(&self, session: &Session, method: &str, params: &Value) -> Result<Value, Failure> {
        let limit = self.spec.tool_timeout();
        let outcome = self.host.reporter.timeout(limit, session.request(method, params.clone())).await;
        if matches!(outcome, Some(Ok(_) | Err(Failure::Refused { .. }))) {
            self.restarts.store(0, Relaxed);
        }
        outcome.unwrap_or_else(|| {
            Err(Failure::Lost(format!("it timed out after {} s, the \"toolTimeout\"", limit.as_secs_f64())))
        })
    }

    /// What the server suggests for an argument of a prompt or a variable of a template.
    pub async fn complete(
        &self,
        reference: Value,
        name: &str,
        typed: &str,
        known: Vec<(String, String)>,
    ) -> Vec<String> {
        let Some(session) =
            self.live_session().filter(|session| session.can("completions") || session.is_legacy())
        else {
            return Vec::new();
        };
        let known: Value = known.into_iter().collect();
        let params = json!({"ref": reference, "argument": {"name": name, "value": typed}, "context": {"arguments": known}});
        let asked =
            tokio::time::timeout(Duration::from_secs(2), session.send("completion/complete", &params)).await;
        let values = asked.ok().and_then(Result::ok).map(|result| result["completion"]["values"].clone());
        values.and_then(|values| serde_json::from_value(values).ok()).unwrap_or_default()
    }

    /// A server whose entry carries its own credentials is not offered OAuth.
    fn oauth_remote(&self) -> Result<&Remote> {
        match &self.spec.launch {
            Ok(Launch::Remote(remote)) if !remote.headers.contains_key(AUTHORIZATION) => Ok(remote),
            Ok(Launch::Remote(_)) => {
                bail!("{} has an Authorization header. Remove it to use OAuth.", self.name())
            }
            Ok(Launch::Stdio(_)) => bail!("{} runs on this computer, and needs no login.", self.name()),
            Err(fault) => bail!("{fault}"),
        }
    }

    fn login_remedy(&self) -> String {
        match self.oauth_remote() {
            Ok(_) => format!("it asks for a login. Run `hobnob login {}`.", self.name()),
            Err(_) => "it refused the Authorization header (401 or 403). Check the token.".into(),
        }
    }

    async fn offer_login(&self, challenge: &Challenge) -> bool {
        let Ok(remote) = self.oauth_remote() else { return false };
        let wish = if challenge.0.contains("insufficient_scope") { "more permissions" } else { "a login" };
        let reporter = &self.host.reporter;
        if !reporter.confirm(format!("Server {} asks for {wish}. Log in now?", self.name())).await {
            return false;
        }
        let outcome = oauth::login(remote, Some(challenge), &self.host).await;
        outcome
            .inspect_err(|error| reporter.warn(format!("The login to {} failed: {error:#}", self.name())))
            .is_ok()
    }

    pub async fn login(&self) -> Result<()> {
        let remote = self.oauth_remote()?;
        self.connect().await;
        let challenge = if let State::NeedsLogin(challenge) = self.state() { Some(challenge) } else { None };
        oauth::login(remote, challenge.as_ref(), &self.host).await
    }

    /// Returns whether there was a login to forget.
    pub async fn logout(&self) -> Result<bool> {
        super::credentials::Vault::new(self.oauth_remote()?, &self.host).forget().await
    }
}

/// Whether a remote server has restarted and no longer knows our session. Some answer 400 for that, where
/// the specification says 404. The ping tells it from a tool's own complaint about some other session.
async fn was_forgotten(session: &Session, failure: &Failure) -> bool {
    let words = failure.to_string().to_lowercase();
    let blames_session = match failure {
        Failure::NotSent(_) => return true,
        Failure::Refused { .. } => words.contains("session") || words.contains("not initialized"),
        Failure::Lost(_) => words.contains("http 400") || words.contains("answered 404"),
        Failure::Unauthorized(_) => false,
    };
    blames_session
        && session.is_legacy()
        && tokio::time::timeout(Duration::from_secs(5), session.send("ping", &json!({})))
            .await
            .is_ok_and(|pong| pong.is_err_and(|again| again.to_string() == failure.to_string()))
}
