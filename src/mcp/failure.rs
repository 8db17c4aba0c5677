//! Why a request to a server gave no result.

use std::time::Duration;

use reqwest::{Response, StatusCode};
use serde_json::Value;

use super::transport::moved;
use crate::json::Lenient;
use crate::net;
use crate::platform::clock;
use crate::protocol::Problem;
use crate::text::shorten;

/// A request's failure, by what it says about whether the server acted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The server answered with a JSON-RPC error.
    #[error("{0}")]
    Refused(RpcError),
    /// The request never reached the server.
    #[error("{0}")]
    NotSent(Problem),
    /// No answer came that could be read, so the server may or may not have acted.
    #[error("{0}")]
    Lost(String),
    /// The server answered, but the exchange came to no result. It may have done some of the work.
    #[error("{0}")]
    Unfinished(String),
    /// The server answered with an HTTP error that holds no JSON-RPC error, and perhaps did not look at the request.
    #[error("it answered HTTP {status}{}{body}", if body.is_empty() { "" } else { ": " })]
    Status { status: StatusCode, body: String },
    #[error("{0}")]
    Unauthorized(Challenge),
    /// The login may still be good, and so may the session.
    #[error("its authorization server is not renewing the login just now. Try again later.")]
    NoToken,
}

/// A JSON-RPC error, as far as the server gave one.
#[derive(Clone, Debug, PartialEq)]
pub struct RpcError {
    pub code: Option<i64>,
    pub message: String,
    pub data: Value,
    /// Of the HTTP response whose body it was.
    pub status: Option<StatusCode>,
}

/// The server wants a login, or wider scopes. It holds the `WWW-Authenticate` header.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("it asks for a login")]
pub struct Challenge(pub String);

/// A remote server cannot be reached, or its gateway says that it is not there yet.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(pub String);

impl Failure {
    /// Of the JSON-RPC error, if it is one.
    pub fn code(&self) -> Option<i64> {
        match self {
            Self::Refused(error) => error.code,
            _ => None,
        }
    }

    pub fn unfinished(cause: impl ToString) -> Self {
        Self::Unfinished(cause.to_string())
    }

    /// Whether the request was stopped before the server's own code could act on it.
    pub fn is_turned_away(&self) -> bool {
        match self {
            Self::NotSent(_) | Self::Unauthorized(_) | Self::NoToken => true,
            Self::Status { status, .. } => status.is_client_error(),
            Self::Refused(error) => error.status.is_some_and(|status| status.is_client_error()),
            Self::Lost(_) | Self::Unfinished(_) => false,
        }
    }

    /// Keeps only the start of the body.
    pub(super) fn status(status: StatusCode, body: &str) -> Self {
        let body = shorten(body.trim(), 1_000).into();
        Self::Status { status, body }
    }

    /// A body that is large or slow in coming is left out.
    pub(super) async fn of_response(response: Response) -> Self {
        let status = response.status();
        if let Some(advice) = moved::advice(&response) {
            return Self::status(status, &advice);
        }
        let reading = clock::timeout(Duration::from_secs(2), net::read_body(response, 1 << 16));
        let body = reading.await.and_then(Result::ok).unwrap_or_default();
        Self::status(status, &String::from_utf8_lossy(&body))
    }
}

/// rmcp's transport errors have no place for a failure, so it travels as the cause of an I/O error.
impl From<Failure> for std::io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(failure)
    }
}

impl RpcError {
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    /// The headers do not fit the arguments, as after a change of the tool's schema.
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    /// Takes the error in any shape, even a bare string.
    pub fn read(error: &Value) -> Self {
        let message = error["message"].nonempty().or(error.nonempty());
        Self {
            code: error["code"].as_i64(),
            message: message.map_or_else(|| error.to_string(), String::from),
            data: error["data"].clone(),
            status: None,
        }
    }
}

impl std::fmt::Display for RpcError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.code {
            Some(code) => write!(f, "error {code}: {}", self.message)?,
            None => write!(f, "an error that has no code: {}", self.message)?,
        }
        if !self.data.is_null() {
            write!(f, " {}", shorten(&self.data.to_string(), 1000))?;
        }
        Ok(())
    }
}
