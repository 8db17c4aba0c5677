//! The HTTP client beneath rmcp's Streamable HTTP transport.
//!
//! rmcp keeps the session and reconnects streams. Its own client parses each response before we could see
//! it, so this one makes the POST itself, and passes every frame through the [`Tap`].

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, RequestId};
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, InsufficientScopeError, StreamableHttpClient, StreamableHttpError,
    StreamableHttpPostResponse as Posted,
};
use serde_json::json;
use sse_stream::Sse;

use super::moved;
use super::tap::{Carrier, Channel, Passed, Tap};
use crate::mcp::Failure;
use crate::net::{self, MAX_EVENT, sse};

const SESSION_HEADER: &str = "mcp-session-id";

pub type HttpError = StreamableHttpError<reqwest::Error>;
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
    ) -> Result<Posted, HttpError> {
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
        let status = response.status();
        if status.is_redirection() {
            return Err(HttpError::Io(Failure::of_response(response).await.into()));
        }
        *self.address.lock() = Some(response.url().as_str().into());
        let response = self.unless_refused(response).await?;
        if status == StatusCode::NOT_FOUND && session.is_some() {
            return Err(HttpError::SessionExpired);
        }
        let asked = match &message {
            JsonRpcMessage::Request(asked) => asked,
            _ if status.is_success() => return Ok(Posted::Accepted),
            _ => return Err(HttpError::Io(Failure::status(status, "").into())),
        };
        let is_probe = matches!(asked.request, ClientRequest::DiscoverRequest(_));
        match self.read_response(response, &asked.id).await {
            // A server of an older revision may refuse the probe in any way, and `initialize` then follows.
            Err(_) if is_probe && status.is_client_error() && status != StatusCode::FORBIDDEN => {
                let refusal = json!({"code": -32600, "message": format!("server/discover was answered with HTTP {status}")});
                let frame = json!({"jsonrpc": "2.0", "id": asked.id, "error": refusal}).to_string();
                Ok(Posted::Json(serde_json::from_str(&frame)?, None))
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
        let uri = self.address.lock().clone().unwrap_or(uri);
        self.http.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let uri = self.address.lock().clone().unwrap_or(uri);
        let opening = (self.http).get_stream(uri, session, last_event, token, headers);
        Ok(self.tapped(opening.await?, None))
    }
}

impl TappedClient {
    /// Fails if the response asks for a login. rmcp passes on only its header, so the wire keeps all that it says.
    pub async fn unless_refused(&self, response: Response) -> Result<Response, HttpError> {
        let header = response.headers().get(WWW_AUTHENTICATE);
        let header = header.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let challenge = header.clone().unwrap_or_default();
        let error = match response.status() {
            StatusCode::UNAUTHORIZED => HttpError::AuthRequired(AuthRequiredError::new(challenge)),
            StatusCode::FORBIDDEN if header.is_some() => {
                HttpError::InsufficientScope(InsufficientScopeError::new(challenge, None))
            }
            _ => return Ok(response),
        };
        let mut words = Failure::of_response(response).await.to_string();
        if let Some(header) = header {
            words += &format!(" (WWW-Authenticate: {header})");
        }
        self.tap.wire.log_received(&words);
        *self.tap.wire.refusal.lock() = Some(words);
        Err(error)
    }

    async fn read_response(&self, response: Response, id: &RequestId) -> Result<Posted, HttpError> {
        let status = response.status();
        if matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT) {
            return Ok(Posted::Accepted);
        }
        let header = |name| response.headers().get(name)?.to_str().ok();
        let session = header(SESSION_HEADER).map(String::from);
        let kind = header("content-type").unwrap_or_default().to_lowercase();
        if status.is_success() && kind.starts_with("text/event-stream") {
            let events = sse::events(sse::body(response));
            let events = events.map_err(|error| sse_stream::Error::Body(error.into()));
            let events = self.tapped(events.boxed(), Some(id.clone()));
            return Ok(Posted::Sse(events, session));
        }
        let body = net::read_body(response, MAX_EVENT).await;
        let body = body.map_err(io::Error::other)?;
        let body = String::from_utf8_lossy(&body);
        let origin = Channel::Body(id, status);
        let frame = match self.tap.receive(&body, origin) {
            None if status.is_success() => self.tap.receive_broken(&body, origin),
            frame => frame,
        };
        let Some(frame) = frame else {
            let words = format!("HTTP {status} {}", body.trim());
            self.tap.wire.log_received(&words);
            return Err(HttpError::Io(Failure::status(status, &body).into()));
        };
        Ok(Posted::Json(frame.into_message()?, session))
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
        events.map_ok(pass).boxed()
    }
}
