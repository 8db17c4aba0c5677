//! Serving a bundled server over Streamable HTTP.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use rmcp::ServerHandler;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::{TcpListener, lookup_host};

use crate::text::digest;

pub const TOKEN_VARIABLE: &str = "HOBNOB_HTTP_TOKEN";

pub struct HttpOptions<'a> {
    /// `[HOST:]PORT`.
    pub address: &'a str,
    pub token: Option<&'a str>,
    /// Is given the server's URL once it listens.
    pub announce: fn(&str),
}

pub async fn serve(server: impl ServerHandler + Clone, options: HttpOptions<'_>) -> Result<()> {
    let address = resolve(options.address).await;
    let address = address
        .with_context(|| format!("--http takes PORT or HOST:PORT, not {}", options.address))?;
    ensure!(
        address.ip().is_loopback() || options.token.is_some(),
        "other computers could reach {address}, so it needs a bearer token. Set {TOKEN_VARIABLE} to a long random one."
    );
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, guard(address));
    let mut router = axum::Router::new().nest_service("/mcp", service);
    if let Some(token) = options.token {
        router = router.layer(middleware::from_fn_with_state(digest(token), require_token));
    }
    (options.announce)(&format!("http://{}/mcp", listener.local_addr()?));
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    Ok(axum::serve(listener, router).await?)
}

async fn resolve(address: &str) -> Option<SocketAddr> {
    if let Ok(port) = address.trim_start_matches(':').parse() {
        return Some((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = lookup_host(address).await.ok()?;
    found.min_by_key(SocketAddr::is_ipv6)
}

/// A web page can reach a loopback port, directly or by pointing its own name at it. `Origin` gives away
/// the first and `Host` the second. Beyond loopback we have any number of names, and the token does that job.
fn guard(address: SocketAddr) -> StreamableHttpServerConfig {
    let names = ["localhost", "127.0.0.1", "[::1]"];
    let origins = names.map(|name| [format!("http://{name}:*"), format!("https://{name}:*")]);
    let config = StreamableHttpServerConfig::default().with_allowed_origins(origins.as_flattened());
    if !address.ip().is_loopback() {
        return config.disable_allowed_hosts();
    }
    config.with_allowed_hosts(names.into_iter().chain([address.ip().to_string().as_str()]))
}

/// Digests are compared, so that the time taken says nothing about the token.
async fn require_token(State(wanted): State<String>, mut request: Request, next: Next) -> Response {
    if let Some(value) = request.headers().get(header::AUTHORIZATION)
        && let Some((scheme, token)) = value.to_str().unwrap_or_default().split_once(' ')
        && scheme.eq_ignore_ascii_case("bearer")
        && digest(token) == wanted
    {
        return next.run(request).await;
    }
    // A foreign page gets 403 with or without the token. rmcp judges an OPTIONS by its headers, and never serves it.
    *request.method_mut() = Method::OPTIONS;
    let judged = next.run(request.map(|_| Body::empty())).await;
    if judged.status() == StatusCode::FORBIDDEN {
        return judged;
    }
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    let words = "A bearer token is required.";
    (StatusCode::UNAUTHORIZED, challenge, words).into_response()
}
