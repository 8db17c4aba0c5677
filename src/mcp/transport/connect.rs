//! Opening a connection, which means finding out which revision and transport a server speaks.
//!
//! There are four [`Approach`]es, tried in turn. Most servers take the first. Where it was slow or failed,
//! the one that worked is remembered in the cache, and is tried first the next time.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rmcp::model::{ErrorCode, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::remote::{self, Dialer};
use super::stdio;
use super::tap::Tap;
use crate::config::{HttpKind, Launch, Program, ServerSpec};
use crate::mcp::handler::Handler;
use crate::mcp::hub::Shared;
use crate::mcp::login::oauth;
use crate::mcp::{Failure, Wire};
use crate::platform::{Child, files};
use crate::protocol::Problem;
use crate::text::shorten;

/// A handshake that takes longer has waited for an answer to the probe that never came.
const SLOW_PROBE: Duration = Duration::from_secs(5);

/// One way to start a conversation with a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Approach {
    /// Probe with `server/discover`, and fall back to `initialize` on the same connection.
    Negotiate,
    /// Only `server/discover`, for a server that was too slow for the probe and then refused `initialize`.
    Discover,
    /// Only `initialize`, for an old server that the probe breaks.
    Initialize,
    /// `initialize` over the older HTTP+SSE transport.
    Sse,
}

/// Where a server is.
enum Route<'a> {
    Stdio(&'a Program),
    Remote(Box<Dialer>),
}

/// Why an approach did not work.
enum Setback {
    /// Another approach would fail alike.
    Final(anyhow::Error),
    /// The server speaks only a newer revision than the one that was tried.
    WantsModern(String),
    Other(String),
}

pub async fn connect(spec: &ServerSpec, shared: &Shared, handler: Handler) -> Result<Connection> {
    let tap = Tap::new(handler.wire.clone());
    let route = match spec.launch.as_ref().map_err(Problem::clone)? {
        Launch::Stdio(program) => Route::Stdio(program),
        Launch::Remote(remote) => {
            let login = oauth::restore(remote, shared).await?;
            Route::Remote(Dialer::new(remote, login, tap.clone())?.into())
        }
    };
    let memory = Memory::read(spec, shared);
    let mut may_be_modern_only = memory.approach == Some(Approach::Discover);
    let mut reason = None;
    for approach in memory.order(approaches(spec)) {
        if approach == Approach::Discover && !may_be_modern_only {
            continue;
        }
        let started = Instant::now();
        let words = match attempt(approach, &route, shared, &tap, handler.clone()).await {
            Ok(session) => {
                let sat_out_probe = approach == Approach::Negotiate
                    && session.info.is_legacy()
                    && started.elapsed() > SLOW_PROBE;
                memory.note_success(if sat_out_probe {
                    Approach::Initialize
                } else {
                    approach
                });
                return Ok(session);
            }
            Err(Setback::Final(error)) => return Err(error),
            Err(Setback::WantsModern(words)) => {
                may_be_modern_only = true;
                words
            }
            Err(Setback::Other(words)) => words,
        };
        // Every server is meant to understand `initialize` or say why not, so that reason is the telling one.
        if reason.is_none() || approach == Approach::Initialize {
            reason = Some(words);
        }
    }
    Err(anyhow!(reason.unwrap_or_default()))
}

/// Forgets which approach worked, so that the next connection probes again.
pub fn forget(spec: &ServerSpec, shared: &Shared) {
    let _ = std::fs::remove_file(Memory::file(spec, shared));
}

/// The approach that worked the last time. It is only a cache, so no failure to read or write it matters.
struct Memory {
    file: PathBuf,
    approach: Option<Approach>,
}

impl Memory {
    fn file(spec: &ServerSpec, shared: &Shared) -> PathBuf {
        shared.folders.cache.join("protocols").join(&spec.identity)
    }

    fn read(spec: &ServerSpec, shared: &Shared) -> Self {
        let file = Self::file(spec, shared);
        Self {
            approach: files::load_json(&file).unwrap_or_default(),
            file,
        }
    }

    fn order(&self, mut approaches: Vec<Approach>) -> Vec<Approach> {
        approaches.sort_by_key(|approach| Some(*approach) != self.approach);
        approaches
    }

    /// A server that declines the probe politely is probed each time, so that its upgrade is noticed.
    fn note_success(&self, approach: Approach) {
        if approach != self.approach.unwrap_or(Approach::Negotiate) {
            let _ = files::replace(&self.file, serde_json::json!(approach).to_string());
        }
    }
}

/// The approaches that the server's entry allows.
fn approaches(spec: &ServerSpec) -> Vec<Approach> {
    let mut approaches = match spec.definition.protocol {
        None => vec![
            Approach::Negotiate,
            Approach::Discover,
            Approach::Initialize,
        ],
        Some(_) => vec![Approach::Initialize],
    };
    match spec.definition.http_kind {
        _ if spec.is_stdio() => {}
        None => approaches.push(Approach::Sse),
        Some(HttpKind::Http) => {}
        Some(HttpKind::Sse) => approaches = vec![Approach::Sse],
    }
    approaches
}

/// Each attempt needs a fresh process or connection: the probe breaks some old servers for good.
async fn attempt(
    approach: Approach,
    route: &Route<'_>,
    shared: &Shared,
    tap: &Tap,
    handler: Handler,
) -> Result<Connection, Setback> {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let mode = match approach {
        Approach::Negotiate => ClientLifecycleMode::Auto {
            preferred_versions,
            legacy_version: None,
        },
        Approach::Discover => ClientLifecycleMode::Discover { preferred_versions },
        Approach::Initialize | Approach::Sse => ClientLifecycleMode::Initialize,
    };
    *tap.wire.hang_up.lock() = None;
    let mut child = None;
    let handshake = match route {
        Route::Stdio(program) => {
            tap.wire.stderr.clear();
            let (transport, process) =
                stdio::spawn(program, &shared.supervisor, tap).map_err(Setback::Final)?;
            child = Some(process);
            handler.serve_with_lifecycle(transport, mode).await
        }
        Route::Remote(dialer) if approach == Approach::Sse => {
            let transport =
                dialer
                    .sse()
                    .await
                    .map_err(|error| match error.downcast::<Failure>() {
                        Ok(failure) => Setback::from(failure),
                        Err(error) => Setback::Other(format!("{error:#}")),
                    })?;
            handler.serve_with_lifecycle(transport, mode).await
        }
        Route::Remote(dialer) => match &dialer.auth {
            Some(auth) => {
                handler
                    .serve_with_lifecycle(dialer.streamable(auth.clone()), mode)
                    .await
            }
            None => {
                handler
                    .serve_with_lifecycle(dialer.streamable(dialer.client.clone()), mode)
                    .await
            }
        },
    };
    match handshake {
        Ok(service) => Ok(Connection::new(service, child, tap.clone())),
        Err(ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => {
            Err(explain(*fallback, child, &tap.wire).await)
        }
        Err(error) => Err(explain(error, child, &tap.wire).await),
    }
}

async fn explain(error: ClientInitializeError, child: Option<Child>, wire: &Wire) -> Setback {
    if let Some(cause) = *wire.hang_up.lock() {
        return Setback::Final(cause.into());
    }
    let has_hung_up = matches!(
        error,
        ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }
    );
    if let Some(child) = child.filter(|_| has_hung_up)
        && let Some(last_words) = stdio::last_words(&child, wire).await
    {
        return Setback::Other(last_words);
    }
    let words = format!("the handshake failed: {}", shorten(&error.to_string(), 400));
    match error {
        ClientInitializeError::TransportError { error, .. } => {
            remote::failure_of(&*error.error).into()
        }
        ClientInitializeError::JsonRpcError(error)
            if error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION =>
        {
            Setback::WantsModern(words)
        }
        _ => Setback::Other(words),
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unauthorized(challenge) => Self::Final(challenge.into()),
            Failure::NotSent(cause) => Self::Final(anyhow!(
                "cannot reach it: {cause}. Check its \"url\", and that it is running."
            )),
            other => Self::Other(other.to_string()),
        }
    }
}
