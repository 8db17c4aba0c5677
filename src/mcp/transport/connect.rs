//! Opening a connection, which means finding out which revision and transport a server speaks.
//!
//! There are four [`Approach`]es, tried in turn. Most servers take the first. Where it was slow or failed,
//! the one that worked is remembered in the cache, and is tried first the next time.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rmcp::model::{ErrorCode, ProtocolVersion};
use rmcp::service::{
    ClientInitializeError as HandshakeError, ClientLifecycleMode, ClientServiceExt,
};
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::remote::{self, Dialer};
use super::stdio;
use super::tap::Tap;
use crate::config::{HttpKind, Launch, Program, ServerSpec};
use crate::mcp::failure::Outage;
use crate::mcp::login::oauth;
use crate::mcp::{Failure, Server, Wire};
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
    Other(anyhow::Error),
}

/// The file that names the approach that worked the last time. It is only a cache, so no failure to use it matters.
pub fn memory_file(server: &Server) -> PathBuf {
    let folder = server.shared.folders.cache.join("protocols");
    folder.join(&server.spec.identity)
}

pub async fn connect(server: &Server) -> Result<Connection> {
    let tap = Tap::new(server.wire.clone());
    let route = match server.spec.launch.as_ref().map_err(Problem::clone)? {
        Launch::Stdio(program) => Route::Stdio(program),
        Launch::Remote(remote) => {
            let login = oauth::restore(remote, &server.shared).await?;
            Route::Remote(Dialer::new(remote, login, tap.clone())?.into())
        }
    };
    let memory = memory_file(server);
    let remembered: Option<Approach> = files::load_json(&memory).unwrap_or_default();
    let mut approaches = allowed_approaches(&server.spec);
    approaches.sort_by_key(|approach| Some(*approach) != remembered);
    let mut may_be_modern_only = remembered == Some(Approach::Discover);
    let mut reason = None;
    for mut approach in approaches {
        if approach == Approach::Discover && !may_be_modern_only {
            continue;
        }
        let started = Instant::now();
        let error = match attempt(approach, &route, server, &tap).await {
            Ok(connection) => {
                // A server that declines the probe promptly is probed each time, so that its upgrade is noticed.
                let fell_back = approach == Approach::Negotiate && connection.info.is_legacy();
                if fell_back && started.elapsed() > SLOW_PROBE {
                    approach = Approach::Initialize;
                }
                if approach != remembered.unwrap_or(Approach::Negotiate) {
                    let _ = files::replace(&memory, serde_json::json!(approach).to_string());
                }
                return Ok(connection);
            }
            Err(Setback::Final(error)) => return Err(error),
            Err(Setback::WantsModern(words)) => {
                may_be_modern_only = true;
                anyhow!(words)
            }
            Err(Setback::Other(error)) => error,
        };
        // Every server is meant to understand `initialize` or say why not, so that reason is the telling one.
        if reason.is_none() || approach == Approach::Initialize {
            reason = Some(error);
        }
    }
    Err(reason.expect("there is always an approach to try"))
}

fn allowed_approaches(spec: &ServerSpec) -> Vec<Approach> {
    use Approach::{Discover, Initialize, Negotiate, Sse};
    let mut approaches = match spec.definition.protocol {
        None => vec![Negotiate, Discover, Initialize],
        Some(_) => vec![Initialize],
    };
    match spec.definition.http_kind {
        _ if spec.is_stdio() => {}
        None => approaches.push(Sse),
        Some(HttpKind::Http) => {}
        Some(HttpKind::Sse) => approaches = vec![Sse],
    }
    approaches
}

/// Each attempt needs a fresh process or connection: the probe breaks some old servers for good.
async fn attempt(
    approach: Approach,
    route: &Route<'_>,
    server: &Server,
    tap: &Tap,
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
    let handler = server.handler();
    let mut child = None;
    let handshake = match route {
        Route::Stdio(program) => {
            tap.wire.stderr.clear();
            let (transport, process) =
                stdio::spawn(program, &server.shared.supervisor, tap).map_err(Setback::Final)?;
            child = Some(process);
            handler.serve_with_lifecycle(transport, mode).await
        }
        Route::Remote(dialer) if approach == Approach::Sse => {
            let setback = |error: anyhow::Error| match error.downcast::<Failure>() {
                Ok(failure) => failure.into(),
                Err(error) => Setback::Other(error),
            };
            let transport = dialer.sse().await.map_err(setback)?;
            handler.serve_with_lifecycle(transport, mode).await
        }
        Route::Remote(dialer) if let Some(auth) = &dialer.auth => {
            let transport = dialer.streamable(auth.clone());
            handler.serve_with_lifecycle(transport, mode).await
        }
        Route::Remote(dialer) => {
            let transport = dialer.streamable(dialer.client.clone());
            handler.serve_with_lifecycle(transport, mode).await
        }
    };
    let error = match handshake {
        Ok(service) => return Ok(Connection::new(service, child, tap.clone())),
        Err(HandshakeError::LegacyFallbackFailed { fallback, .. }) => *fallback,
        Err(error) => error,
    };
    Err(explain(error, child, &tap.wire).await)
}

async fn explain(error: HandshakeError, child: Option<Child>, wire: &Wire) -> Setback {
    if let Some(cause) = *wire.hang_up.lock() {
        return Setback::Final(cause.into());
    }
    if let HandshakeError::ConnectionClosed(_) | HandshakeError::TransportError { .. } = error
        && let Some(child) = child
        && let Some(last_words) = stdio::last_words(&child, wire).await
    {
        return Setback::Other(anyhow!(last_words));
    }
    let words = format!("the handshake failed: {}", shorten(&error.to_string(), 400));
    let wrong_revision = ErrorCode::UNSUPPORTED_PROTOCOL_VERSION;
    match error {
        HandshakeError::TransportError { error, .. } => remote::failure_of(&*error.error).into(),
        HandshakeError::JsonRpcError(error) if error.code == wrong_revision => {
            Setback::WantsModern(words)
        }
        _ => Setback::Other(anyhow!(words)),
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unauthorized(challenge) => Self::Final(challenge.into()),
            Failure::NotSent(cause) => Self::Final(anyhow!(Outage(format!(
                "cannot reach it: {cause}. Check its \"url\", and that it is running."
            )))),
            Failure::NoToken => Self::Final(anyhow!(Outage(failure.to_string()))),
            Failure::Status { status, .. } if matches!(status.as_u16(), 429 | 502..=504) => {
                Self::Other(anyhow!(Outage(failure.to_string())))
            }
            other => Self::Other(anyhow!(other.to_string())),
        }
    }
}
