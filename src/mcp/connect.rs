//! Finding out which revision and transport a server speaks, and remembering it where that was slow.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rmcp::model::{ErrorCode, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use serde::{Deserialize, Serialize};

use super::Host;
use super::elicitation::Handler;
use super::remote::{self, Challenge, Dialer};
use super::session::Session;
use super::wire::Wire;
use crate::config::definition::HttpKind;
use crate::config::server::{Launch, Program, ServerSpec};
use crate::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Approach {
    /// `server/discover`, then `initialize` on the same connection.
    Negotiate,
    Discover,
    Initialize,
    Sse,
}

enum Route<'a> {
    Stdio(&'a Program),
    Remote(Box<Dialer>),
}

enum Failure {
    /// Another approach would fail alike.
    Final(anyhow::Error),
    Refused {
        reason: String,
        wants_modern: bool,
    },
}

pub async fn connect(spec: &ServerSpec, host: &Host, wire: &Arc<Wire>) -> Result<Session> {
    let route = match spec.launch.as_ref().map_err(|fault| anyhow!("{fault}"))? {
        Launch::Stdio(program) => Route::Stdio(program),
        Launch::Remote(remote) => {
            Route::Remote(Dialer::new(remote, super::oauth::restore(remote, host).await?)?.into())
        }
    };
    let memory = memory_file(spec, host);
    let remembered: Option<Approach> = files::load_json(&memory).unwrap_or_default();
    let mut approaches = approaches(spec);
    approaches.sort_by_key(|approach| Some(*approach) != remembered);

    let mut reasons = Vec::new();
    let mut needs_discover = remembered == Some(Approach::Discover);
    for approach in approaches {
        if approach == Approach::Discover && !needs_discover {
            continue;
        }
        let started = Instant::now();
        match attempt(approach, &route, host, wire).await {
            Ok(session) => {
                let sat_out_the_probe = session.is_legacy() && started.elapsed() > Duration::from_secs(5);
                let approach = if approach == Approach::Negotiate && sat_out_the_probe {
                    Approach::Initialize
                } else {
                    approach
                };
                // A server that declines the probe politely is asked each time, so that its upgrade is noticed.
                if remembered != Some(approach) && (remembered.is_some() || approach != Approach::Negotiate) {
                    let _ = files::replace(&memory, serde_json::to_vec(&approach)?);
                }
                return Ok(session);
            }
            Err(Failure::Final(error)) => return Err(error),
            Err(Failure::Refused { reason, wants_modern }) => {
                needs_discover |= wants_modern;
                reasons.push((approach, reason));
            }
        }
    }
    // Every server is meant to understand `initialize` or say why not, so that reason is the telling one.
    let telling = reasons.into_iter().min_by_key(|(approach, _)| *approach != Approach::Initialize);
    Err(anyhow!(telling.map(|(_, reason)| reason).unwrap_or_default()))
}

pub fn forget(spec: &ServerSpec, host: &Host) {
    let _ = std::fs::remove_file(memory_file(spec, host));
}

fn memory_file(spec: &ServerSpec, host: &Host) -> PathBuf {
    host.folders.cache.join("protocols").join(&spec.identity)
}

fn approaches(spec: &ServerSpec) -> Vec<Approach> {
    let kind = spec.definition.http_kind.filter(|_| !spec.is_stdio());
    let is_useful = |approach: &Approach| match approach {
        Approach::Sse => !spec.is_stdio() && kind != Some(HttpKind::Http),
        _ if kind == Some(HttpKind::Sse) => false,
        Approach::Initialize => true,
        Approach::Negotiate | Approach::Discover => spec.definition.protocol.is_none(),
    };
    [Approach::Negotiate, Approach::Discover, Approach::Initialize, Approach::Sse]
        .into_iter()
        .filter(is_useful)
        .collect()
}

/// Each attempt needs a fresh process or connection: the probe breaks some old servers for good.
async fn attempt(
    approach: Approach,
    route: &Route<'_>,
    host: &Host,
    wire: &Arc<Wire>,
) -> Result<Session, Failure> {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let mode = match approach {
        Approach::Negotiate => ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
        Approach::Discover => ClientLifecycleMode::Discover { preferred_versions },
        Approach::Initialize | Approach::Sse => ClientLifecycleMode::Initialize,
    };
    let handler = Handler(wire.clone());
    wire.set_fault(None);
    let mut child = None;
    let served = match route {
        Route::Stdio(program) => {
            wire.stderr.clear();
            let (transport, process) =
                super::stdio::spawn(program, &host.supervisor, wire).map_err(Failure::Final)?;
            child = Some(process);
            handler.serve_with_lifecycle(transport, mode).await
        }
        Route::Remote(dialer) if approach == Approach::Sse => match dialer.sse(wire).await {
            Ok(transport) => handler.serve_with_lifecycle(transport, mode).await,
            Err(error) if error.is::<Challenge>() => return Err(Failure::Final(error)),
            Err(error) => return Err(Failure::Refused { reason: format!("{error:#}"), wants_modern: false }),
        },
        Route::Remote(dialer) => match &dialer.auth {
            Some(auth) => handler.serve_with_lifecycle(dialer.streamable(auth.clone(), wire), mode).await,
            None => handler.serve_with_lifecycle(dialer.streamable(dialer.http.clone(), wire), mode).await,
        },
    };
    let error = match served {
        Ok(service) => return Ok(Session::new(service, child, wire.clone())),
        Err(ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => *fallback,
        Err(error) => error,
    };
    let mut reason = match &error {
        ClientInitializeError::TransportError { error, .. } => {
            if let Some(challenge) = remote::challenge_in(&*error.error) {
                return Err(Failure::Final(challenge.into()));
            }
            let reason = remote::explain(&*error.error);
            if remote::is_unreachable(&*error.error) {
                return Err(Failure::Final(anyhow!(
                    "cannot reach it: {reason}. Check its \"url\", and that it is running."
                )));
            }
            reason
        }
        other => format!("the handshake failed: {}", crate::text::shorten(&other.to_string(), 400)),
    };
    if let Some(fault) = wire.fault() {
        return Err(Failure::Final(anyhow!(fault)));
    }
    let is_hang_up = matches!(
        error,
        ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }
    );
    if let Some(child) = child.filter(|_| is_hang_up) {
        reason = super::stdio::last_words(&child, wire).await.unwrap_or(reason);
    }
    let wants_modern = matches!(&error, ClientInitializeError::JsonRpcError(error) if error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION);
    Err(Failure::Refused { reason, wants_modern })
}
