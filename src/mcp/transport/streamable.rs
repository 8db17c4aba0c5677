//! The HTTP client beneath rmcp's Streamable HTTP transport.
//!
//! rmcp keeps the session and reconnects streams. Its own client parses each response before we could see
//! it, so this one makes the POST itself, and passes every frame through the [`Tap`].

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, RequestId};
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, InsufficientScopeError, StreamableHttpClient, StreamableHttpError,
    StreamableHttpPostResponse,
};
use serde_json::json;
use sse_stream::Sse;

use super::moved;
use super::tap::{Carrier, Channel, Passed, Tap};
use super::wire::Direction;
use crate::mcp::Failure;
use crate::mcp::failure::HttpStatus;
use crate::net::{self, MAX_EVENT, sse};

const SESSION_HEADER: &str = "mcp-session-id";

type HttpError = StreamableHttpError<reqwest::Error>;
type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct TappedClient {
    pub http: reqwest::Client,
    pub tap: Tap,
    /// Where the latest POST ended up, which is where rmcp's own requests have to go too.
    pub address: Arc<Mutex<Option<Arc<str>>>>,
}

impl StreamableHttpClient for TappedClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let mut request = (self.http.post(uri.as_ref()))
            .header(ACCEPT, "text/event-stream, application/json")
            .header(CONTENT_TYPE, "application/json")
            .headers(headers.into_iter().collect())
            .body(self.tap.send(&message, Carrier::StreamableHttp));
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(session) = &session {
            request = request.header(SESSION_HEADER, session.as_ref());
        }
        let response = moved::send(&self.http, request).await?;
        if response.status().is_redirection() {
            return Err(
                std::io::Error::other(Failure::Status(HttpStatus::read(response).await)).into(),
            );
        }
        self.note_address(response.url());
        if let Some(error) = authorization_error(&response) {
            self.tap.note_refusal(response).await;
            return Err(error);
        }
        let status = response.status();
        if status == StatusCode::NOT_FOUND && session.is_some() {
            return Err(HttpError::SessionExpired);
        }
        let JsonRpcMessage::Request(asked) = &message else {
            return if status.is_success() {
                Ok(StreamableHttpPostResponse::Accepted)
            } else {
                Err(failed(status, ""))
            };
        };
        let is_probe = matches!(asked.request, ClientRequest::DiscoverRequest(_));
        match self.read_response(response, &asked.id).await {
            // A server of an older revision may refuse the probe in any way, and `initialize` then follows.
            Err(_) if is_probe && status.is_client_error() && status != StatusCode::FORBIDDEN => {
                let refusal = json!({"code": -32600, "message": format!("server/discover was answered with HTTP {status}")});
                let frame = json!({"jsonrpc": "2.0", "id": asked.id, "error": refusal}).to_string();
                Ok(StreamableHttpPostResponse::Json(
                    serde_json::from_str(&frame)?,
                    None,
                ))
            }
            outcome => outcome,
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.http
            .delete_session(self.address_for(uri), session, token, headers)
            .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        Ok(self.tapped(
            self.http
                .get_stream(self.address_for(uri), session, last_event, token, headers)
                .await?,
            None,
        ))
    }
}

impl TappedClient {
    fn note_address(&self, url: &url::Url) {
        *self.address.lock() = Some(url.as_str().into());
    }

    fn address_for(&self, configured: Arc<str>) -> Arc<str> {
        self.address.lock().clone().unwrap_or(configured)
    }

    async fn read_response(
        &self,
        response: Response,
        asked: &RequestId,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let status = response.status();
        let header = |name| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let session = header(SESSION_HEADER).map(String::from);
        if matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT) {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let is_stream = header("content-type")
            .is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"));
        if status.is_success() && is_stream {
            let events = sse::events(sse::body(response));
            let events =
                events.map(|event| event.map_err(|error| sse_stream::Error::Body(error.into())));
            return Ok(StreamableHttpPostResponse::Sse(
                self.tapped(events.boxed(), Some(asked.clone())),
                session,
            ));
        }
        let body = net::read_body(response, MAX_EVENT)
            .await
            .map_err(std::io::Error::other)?;
        let body = String::from_utf8_lossy(&body);
        let origin = Channel::Body(asked, status);
        let frame = match self.tap.receive(&body, origin) {
            None if status.is_success() => self.tap.receive_broken(&body, origin),
            frame => frame,
        };
        let Some(frame) = frame else {
            self.tap.wire.log(
                Direction::Received,
                &format!("HTTP {status} {}", body.trim()),
            );
            return Err(failed(status, &body));
        };
        Ok(StreamableHttpPostResponse::Json(
            frame.into_message()?,
            session,
        ))
    }

    /// `asked` is the request that the events answer, if there is one.
    fn tapped(&self, events: Events, asked: Option<RequestId>) -> Events {
        let tap = self.tap.clone();
        let pass = move |mut event: Sse| {
            if matches!(event.event.as_deref(), None | Some("" | "message")) {
                let data = event.data.take().unwrap_or_default();
                let origin = asked.as_ref().map_or(Channel::Shared, Channel::Stream);
                event.data = tap
                    .receive(&data, origin)
                    .or_else(|| tap.receive_broken(&data, origin))
                    .map(Passed::into_text);
            }
            event
        };
        events.map(move |event| event.map(&pass)).boxed()
    }
}

fn authorization_error(response: &Response) -> Option<HttpError> {
    let challenge = response
        .headers()
        .get(WWW_AUTHENTICATE)
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into());
    match (response.status(), challenge) {
        (StatusCode::UNAUTHORIZED, challenge) => Some(HttpError::AuthRequired(
            AuthRequiredError::new(challenge.unwrap_or_default()),
        )),
        (StatusCode::FORBIDDEN, Some(challenge)) => Some(HttpError::InsufficientScope(
            InsufficientScopeError::new(challenge, None),
        )),
        _ => None,
    }
}

/// rmcp's error has no place for a status with its body, so they travel as the cause of an I/O error.
fn failed(status: StatusCode, body: &str) -> HttpError {
    std::io::Error::other(Failure::Status(HttpStatus::new(status, body))).into()
}
