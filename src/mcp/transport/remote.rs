//! Reaching a server by URL: Streamable HTTP, and the older HTTP+SSE that rmcp has dropped.

use std::io;

use anyhow::{Context, Result, anyhow, bail};
use futures::{FutureExt, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response};
use rmcp::transport::AuthClient;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, InsufficientScopeError, StreamableHttpClient, StreamableHttpClientTransport,
    StreamableHttpClientTransportConfig, StreamableHttpError,
};

use super::lines::TextTransport;
use super::moved;
use super::streamable::TappedClient;
use super::tap::Tap;
use crate::config::Remote;
use crate::mcp::Failure;
use crate::mcp::failure::{Challenge, HttpStatus};
use crate::net::{self, sse};
use crate::text::shorten;

/// The HTTP client for one connection, with the server's headers and any OAuth tokens.
#[derive(Clone)]
pub struct Dialer {
    remote: Remote,
    pub client: TappedClient,
    pub auth: Option<AuthClient<TappedClient>>,
}

impl Dialer {
    pub fn new(
        remote: &Remote,
        manager: Option<rmcp::transport::AuthorizationManager>,
        tap: Tap,
    ) -> Result<Self> {
        let builder = net::client_for(&remote.url)
            .default_headers(remote.headers.clone())
            .redirect(reqwest::redirect::Policy::none());
        let client = TappedClient {
            http: builder
                .build()
                .map_err(|error| anyhow!(net::root_cause(&error)))?,
            tap,
            address: Default::default(),
        };
        let auth = manager.map(|manager| AuthClient::new(client.clone(), manager));
        Ok(Self {
            remote: remote.clone(),
            client,
            auth,
        })
    }

    pub fn streamable<C: StreamableHttpClient>(
        &self,
        client: C,
    ) -> StreamableHttpClientTransport<C> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.remote.url.as_str());
        StreamableHttpClientTransport::with_client(client, config)
    }

    pub async fn sse(&self) -> Result<TextTransport> {
        let response = self
            .send(
                self.client
                    .http
                    .get(self.remote.url.clone())
                    .header(ACCEPT, "text/event-stream"),
            )
            .await?;
        let url = response.url().clone();
        let mut events = sse::events(sse::body(response)).boxed();
        let first = events
            .try_next()
            .await?
            .filter(|event| event.event.as_deref() == Some("endpoint"));
        let endpoint = url.join(
            first
                .and_then(|event| event.data)
                .context("it names no endpoint for messages")?
                .trim(),
        )?;
        if endpoint.origin() != url.origin() {
            bail!(
                "it wants messages sent to another origin, {}, which would get its headers too",
                net::display(&endpoint)
            );
        }
        let messages = events.try_filter_map(async |event| {
            Ok(event
                .data
                .filter(|_| event.event.is_none_or(|name| name == "message")))
        });
        let dialer = self.clone();
        let send = move |text: String| {
            let request = dialer
                .client
                .http
                .post(endpoint.clone())
                .header(CONTENT_TYPE, "application/json")
                .body(text);
            let dialer = dialer.clone();
            async move {
                dialer
                    .send(request)
                    .await
                    .map(drop)
                    .map_err(io::Error::other)
            }
            .boxed()
        };
        Ok(TextTransport::new(
            self.client.tap.clone(),
            messages.boxed(),
            Box::new(send),
        ))
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Response, Failure> {
        if let Some(auth) = &self.auth
            && let Ok(token) = auth.get_access_token().await
        {
            request = request.bearer_auth(token);
        }
        let response = moved::send(&self.client.http, request)
            .await
            .map_err(|error| Failure::Lost(net::root_cause(&error.without_url())))?;
        let challenge = response
            .headers()
            .get(WWW_AUTHENTICATE)
            .and_then(|value| value.to_str().ok());
        match (response.status().as_u16(), challenge) {
            (401, _) | (403, Some(_)) => {
                let challenge = Challenge(challenge.unwrap_or_default().into());
                self.client.tap.note_refusal(response).await;
                Err(Failure::Unauthorized(challenge))
            }
            (200..300, _) => Ok(response),
            _ => Err(Failure::Status(HttpStatus::read(response).await)),
        }
    }
}

/// What a transport's error means for the request. Its words leave out the URL, which may hold a token.
pub fn failure_of(error: &(dyn std::error::Error + 'static)) -> Failure {
    let from_io = |error: &io::Error| match error
        .get_ref()
        .and_then(|cause| cause.downcast_ref::<Failure>())
    {
        Some(failure) => failure.clone(),
        None => Failure::Lost(error.to_string()),
    };
    let unauthorized = |header: &String| Failure::Unauthorized(Challenge(header.clone()));
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::AuthRequired(AuthRequiredError {
            www_authenticate_header: header,
            ..
        }))
        | Some(StreamableHttpError::InsufficientScope(InsufficientScopeError {
            www_authenticate_header: header,
            ..
        })) => unauthorized(header),
        Some(StreamableHttpError::Client(error)) => {
            let cause = net::root_cause(std::error::Error::source(error).unwrap_or(error));
            if error.is_connect() {
                Failure::NotSent(cause.into())
            } else {
                Failure::Lost(cause)
            }
        }
        Some(StreamableHttpError::Io(error)) => from_io(error),
        _ => error.downcast_ref().map_or_else(
            || Failure::Lost(shorten(&net::root_cause(error), 400).into()),
            from_io,
        ),
    }
}
