//! Serving a bundled server over Streamable HTTP.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use rmcp::ServerHandler;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use url::Url;

use crate::net;
use crate::text::digest;

pub const TOKEN_VARIABLE: &str = "HOBNOB_HTTP_TOKEN";

pub struct HttpOptions<'a> {
    /// `[HOST:]PORT`.
    pub address: &'a str,
    pub token: Option<&'a str>,
}

struct Guard {
    is_loopback: bool,
    /// Digests are compared, so that the time taken says nothing about the token.
    token_digest: Option<String>,
}

pub async fn serve(
    server: impl ServerHandler + Clone,
    binding: HttpOptions<'_>,
    announce: impl FnOnce(&str),
) -> Result<()> {
    let address = match binding.address.trim_start_matches(':').parse() {
        Ok(port) => Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port))),
        Err(_) => tokio::net::lookup_host(binding.address)
            .await
            .ok()
            .and_then(|found| found.min_by_key(SocketAddr::is_ipv6)),
    };
    let address = address
        .with_context(|| format!("--http takes PORT or HOST:PORT, not {}", binding.address))?;
    let guard = Guard {
        is_loopback: address.ip().is_loopback(),
        token_digest: binding.token.map(digest),
    };
    if !guard.is_loopback && guard.token_digest.is_none() {
        bail!(
            "other computers could reach {address}, so it needs a bearer token. Set {TOKEN_VARIABLE} to a long random one."
        );
    }
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))?;
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(LocalSessionManager::default()),
        config,
    );
    let router = axum::Router::new()
        .nest_service("/mcp", service)
        .layer(middleware::from_fn_with_state(Arc::new(guard), admit));
    announce(&format!("http://{}/mcp", listener.local_addr()?));
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |connection| drop(connection.set_nodelay(true)));
    Ok(axum::serve(listener, router).await?)
}

/// A web page can reach a loopback port, directly or by pointing its own name at it. `Origin` gives away
/// the first and `Host` the second. Beyond loopback we have any number of names, and the token does that job.
fn refusal(guard: &Guard, headers: &HeaderMap) -> Option<Response> {
    let header = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let host = header(header::HOST).and_then(|host| Url::parse(&format!("http://{host}")).ok());
    let is_our_host = host
        .as_ref()
        .is_some_and(|host| !guard.is_loopback || net::is_loopback(host));
    let is_our_origin = header(header::ORIGIN).is_none_or(|origin| {
        Url::parse(origin).is_ok_and(|origin| {
            net::is_loopback(&origin) || Some(origin.origin()) == host.map(|host| host.origin())
        })
    });
    if !is_our_host || !is_our_origin {
        return Some(
            (StatusCode::FORBIDDEN, "This Origin or Host is not allowed.").into_response(),
        );
    }
    let token = header(header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    if guard.token_digest.is_some() && token.map(|(_, token)| digest(token)) != guard.token_digest {
        return Some(
            (
                StatusCode::UNAUTHORIZED,
                [(header::WWW_AUTHENTICATE, "Bearer")],
                "A bearer token is required.",
            )
                .into_response(),
        );
    }
    None
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    match refusal(&guard, request.headers()) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}
