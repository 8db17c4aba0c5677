//! Reaching a server by URL: Streamable HTTP, and the older HTTP+SSE that rmcp has dropped.

use std::error::Error;
use std::io;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{FutureExt, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
};
use rmcp::transport::{AuthClient, AuthError, AuthorizationManager};
use url::Url;

use super::lines::TextTransport;
use super::moved;
use super::streamable::{HttpError, TappedClient};
use super::tap::Tap;
use crate::config::Remote;
use crate::mcp::Failure;
use crate::mcp::failure::Challenge;
use crate::net::{self, sse};
use crate::text::shorten;

/// The HTTP client for one connection, with the server's headers and any OAuth tokens.
#[derive(Clone)]
pub struct Dialer {
    url: Url,
    pub client: TappedClient,
    pub auth: Option<AuthClient<TappedClient>>,
}

impl Dialer {
    pub fn new(remote: &Remote, login: Option<AuthorizationManager>, tap: Tap) -> Result<Self> {
        let url = remote.url.clone();
        let http = net::client_with_session(&url, remote.headers.clone()).build();
        let http = http.map_err(|error| anyhow!(net::root_cause(&error)))?;
        let address = Default::default();
        let client = TappedClient { http, tap, address };
        let auth = login.map(|login| AuthClient::new(client.clone(), login));
        Ok(Self { url, client, auth })
    }

    pub fn streamable<C: StreamableHttpClient>(&self, http: C) -> StreamableHttpClientTransport<C> {
        // rmcp would replace a session unsaid, even for a 404 to the optional GET. The `Server` does it and says so.
        let config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .reinit_on_expired_session(false);
        StreamableHttpClientTransport::with_client(http, config)
    }

    pub async fn sse(&self) -> Result<TextTransport> {
        let get = self.client.http.get(self.url.clone());
        let response = self.send(get.header(ACCEPT, "text/event-stream")).await?;
        let url = response.url().clone();
        let mut events = sse::events(sse::body(response)).boxed();
        let path = match events.try_next().await? {
            Some(first) if first.event.as_deref() == Some("endpoint") => first.data,
            _ => None,
        };
        let endpoint = url.join(path.context("it names no endpoint for messages")?.trim())?;
        ensure!(
            endpoint.origin() == url.origin(),
            "it wants messages sent to another origin, {}, which would get its headers too",
            net::display(&endpoint)
        );
        let messages = events.try_filter_map(async |event| match event.event.as_deref() {
            None | Some("message") => Ok(event.data),
            Some(_) => Ok(None),
        });
        let dialer = self.clone();
        let send = move |text: String| {
            let dialer = dialer.clone();
            let post = dialer.client.http.post(endpoint.clone());
            let post = post.header(CONTENT_TYPE, "application/json").body(text);
            async move { dialer.send(post).await.map(drop).map_err(io::Error::from) }.boxed()
        };
        let tap = self.client.tap.clone();
        Ok(TextTransport::new(tap, messages.boxed(), Box::new(send)))
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Response, Failure> {
        if let Some(auth) = &self.auth {
            match auth.get_access_token().await {
                Ok(token) => request = request.bearer_auth(token),
                Err(AuthError::AuthorizationRequired) => {}
                Err(error) => return Err(failure_of(&HttpError::Auth(error))),
            }
        }
        let response = moved::send(&self.client.http, request)
            .await
            .map_err(|error| Failure::Lost(net::root_cause(&error.without_url())))?;
        match self.client.unless_refused(response).await {
            Ok(response) if response.status().is_success() => Ok(response),
            Ok(response) => Err(Failure::of_response(response).await),
            Err(refusal) => Err(failure_of(&refusal)),
        }
    }
}

/// What a transport's error means for the request. Its words leave out the URL, which may hold a token.
pub fn failure_of(error: &(dyn Error + 'static)) -> Failure {
    let from_io = |error: &io::Error| {
        let carried = error.get_ref().and_then(|cause| cause.downcast_ref());
        carried.map_or_else(|| Failure::Lost(error.to_string()), Failure::clone)
    };
    match error.downcast_ref::<HttpError>() {
        Some(error) if let Some(header) = error.auth_challenge() => {
            Failure::Unauthorized(Challenge(header.into()))
        }
        Some(HttpError::Client(error)) => {
            let cause = net::root_cause(error.source().unwrap_or(error));
            if error.is_connect() {
                Failure::NotSent(cause.into())
            } else {
                Failure::Lost(cause)
            }
        }
        Some(HttpError::SessionExpired) => {
            Failure::NotSent("it does not know the session that it gave (HTTP 404)".into())
        }
        Some(HttpError::Auth(AuthError::TokenRefreshFailed(_))) => Failure::NoToken,
        Some(HttpError::Io(error)) => from_io(error),
        _ if let Some(error) = error.downcast_ref() => from_io(error),
        _ => Failure::Lost(shorten(&net::root_cause(error), 400).into()),
    }
}
