//! Why a request to a server gave no result.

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
    /// The server answered with an HTTP error, and perhaps did not look at the request.
    #[error("{0}")]
    Status(HttpStatus),
    #[error("{0}")]
    Unauthorized(Challenge),
}

/// A JSON-RPC error, as far as the server gave one.
#[derive(Clone, Debug, PartialEq)]
pub struct RpcError {
    pub code: Option<i64>,
    pub message: String,
    pub data: Value,
    /// Of the HTTP response whose body it was.
    pub status: Option<reqwest::StatusCode>,
}

/// An HTTP response that is neither a success nor a JSON-RPC error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("it answered HTTP {status}{}{body}", if body.is_empty() { "" } else { ": " })]
pub struct HttpStatus {
    pub status: reqwest::StatusCode,
    /// Its start.
    pub body: String,
}

/// The server wants a login, or wider scopes. It holds the `WWW-Authenticate` header.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("it asks for a login")]
pub struct Challenge(pub String);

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
            Self::NotSent(_) | Self::Unauthorized(_) => true,
            Self::Status(answer) => answer.status.is_client_error(),
            Self::Refused(error) => error.status.is_some_and(|status| status.is_client_error()),
            Self::Lost(_) | Self::Unfinished(_) => false,
        }
    }
}

impl HttpStatus {
    pub fn new(status: reqwest::StatusCode, body: &str) -> Self {
        Self {
            status,
            body: shorten(body.trim(), 1_000).into(),
        }
    }

    /// A body that is large or slow in coming is left out.
    pub async fn read(response: reqwest::Response) -> Self {
        let status = response.status();
        if let Some(advice) = moved::advice(&response) {
            return Self::new(status, &advice);
        }
        let reading = clock::timeout(
            std::time::Duration::from_secs(2),
            net::read_body(response, 1 << 16),
        );
        let body = reading.await.and_then(Result::ok).unwrap_or_default();
        Self::new(status, &String::from_utf8_lossy(&body))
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
