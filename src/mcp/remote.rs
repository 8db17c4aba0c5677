//! Reaching a server by URL: Streamable HTTP, and the older HTTP+SSE that rmcp has dropped.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures::{FutureExt, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response};
use rmcp::transport::AuthClient;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
};

use super::text_transport::TextTransport;
use super::wire::{Tapped, Wire};
use crate::config::server::Remote;
use crate::{http, sse};

/// The server wants a login, or wider scopes. It holds the `WWW-Authenticate` header.
#[derive(Clone, Debug)]
pub struct Challenge(pub String);

impl std::fmt::Display for Challenge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it asks for a login")
    }
}

impl std::error::Error for Challenge {}

/// The HTTP client for one server, with its headers and any OAuth tokens.
#[derive(Clone)]
pub struct Dialer {
    pub remote: Remote,
    pub http: reqwest::Client,
    pub auth: Option<AuthClient<reqwest::Client>>,
}

impl Dialer {
    pub fn new(remote: &Remote, manager: Option<rmcp::transport::AuthorizationManager>) -> Result<Self> {
        let http = http::client_for(&remote.url).default_headers(remote.headers.clone()).build()?;
        Ok(Self {
            remote: remote.clone(),
            auth: manager.map(|manager| AuthClient::new(http.clone(), manager)),
            http,
        })
    }

    pub fn streamable<C>(&self, client: C, wire: &Arc<Wire>) -> Tapped<StreamableHttpClientTransport<C>>
    where
        C: rmcp::transport::streamable_http_client::StreamableHttpClient,
    {
        let config = StreamableHttpClientTransportConfig::with_uri(self.remote.url.as_str());
        Tapped(StreamableHttpClientTransport::with_client(client, config), wire.clone())
    }

    pub async fn sse(&self, wire: &Arc<Wire>) -> Result<TextTransport> {
        let url = &self.remote.url;
        let response = self.send(self.http.get(url.clone()).header(ACCEPT, "text/event-stream")).await?;
        let mut events = sse::events(sse::body(response)).boxed();
        let first = events.try_next().await?.filter(|event| event.event.as_deref() == Some("endpoint"));
        let endpoint = url
            .join(first.and_then(|event| event.data).context("it names no endpoint for messages")?.trim())?;
        if endpoint.origin() != url.origin() {
            bail!(
                "it wants messages sent to another origin, {}, which would get its headers too",
                http::display(&endpoint)
            );
        }
        let messages = events.try_filter_map(async |event| {
            Ok(event.data.filter(|_| event.event.is_none_or(|name| name == "message")))
        });
        let dialer = self.clone();
        let send = move |text: String| {
            let request =
                dialer.http.post(endpoint.clone()).header(CONTENT_TYPE, "application/json").body(text);
            let dialer = dialer.clone();
            let to_io = |error: anyhow::Error| {
                error.downcast::<Challenge>().map_or_else(io::Error::other, io::Error::other)
            };
            async move { dialer.send(request).await.map(drop).map_err(to_io) }.boxed()
        };
        Ok(TextTransport::new(wire.clone(), messages.boxed(), Box::new(send)))
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Response> {
        if let Some(auth) = &self.auth
            && let Ok(token) = auth.get_access_token().await
        {
            request = request.bearer_auth(token);
        }
        let response =
            request.send().await.map_err(|error| anyhow!(http::root_cause(&error.without_url())))?;
        let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        match (response.status().as_u16(), challenge) {
            (401, _) | (403, Some(_)) => Err(Challenge(challenge.unwrap_or_default().into()).into()),
            (200..300, _) => Ok(response),
            _ => bail!("it answered {}", response.status()),
        }
    }
}

/// Finds a demand for authorization among the causes of a transport's error.
pub fn challenge_in(error: &(dyn std::error::Error + 'static)) -> Option<Challenge> {
    use rmcp::transport::streamable_http_client::{AuthRequiredError, InsufficientScopeError};
    std::iter::successors(Some(error), |error| (*error).source()).find_map(|error| {
        let ours =
            error.downcast_ref::<io::Error>().and_then(|error| error.get_ref()?.downcast_ref::<Challenge>());
        let login = error.downcast_ref::<AuthRequiredError>().map(|error| &error.www_authenticate_header);
        let scope =
            error.downcast_ref::<InsufficientScopeError>().map(|error| &error.www_authenticate_header);
        // rmcp reports a 401 that has no WWW-Authenticate header as an unexpected response.
        let is_bare_401 = error.to_string().contains("HTTP 401");
        let header = ours.map(|ours| &ours.0).or(login).or(scope).cloned();
        header.or_else(|| is_bare_401.then(String::new)).map(Challenge)
    })
}

fn reqwest_error<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a reqwest::Error> {
    use rmcp::transport::streamable_http_client::StreamableHttpError;
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>()? {
        StreamableHttpError::Client(error) => Some(error),
        _ => None,
    }
}

/// Whether the request failed before it could reach the server.
pub fn is_unreachable(error: &(dyn std::error::Error + 'static)) -> bool {
    reqwest_error(error).is_some_and(reqwest::Error::is_connect)
}

/// A transport's error in words, without the URL, which may hold a token.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = reqwest_error(error).and_then(std::error::Error::source).unwrap_or(error);
    crate::text::shorten(&http::root_cause(cause), 400).into()
}
