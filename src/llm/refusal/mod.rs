//! Why a request failed, and what can be done about it.
//!
//! A [`ModelError`] has the [`kind`] of its remedy, which goes by its status and by whole words, as [`wording`]
//! provides them. Where the endpoint objects to the form of the request, [`amend`] turns the objection into
//! a change of the endpoint's profile.
//!
//! Each phrase that is looked for needs a real error in `tests/fixtures/refusals.txt`, or a test fails.

pub mod amend;
pub mod kind;
#[cfg(test)]
mod samples;
mod wait;
mod wording;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::net;
use crate::protocol::{Hint, Problem, ProblemKind};
use crate::text::shorten;
use wording::Wording;

pub use kind::Remedy;

/// A request that gave no reply.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelError {
    pub kind: Remedy,
    /// What happened, in the endpoint's own words where it had any.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<Box<Hint>>,
    status: Option<u16>,
    wording: Wording,
    /// What a 5xx means if the same request gets it again. The box keeps every `Result` small.
    kind_if_repeated: Option<Box<Remedy>>,
}

impl ModelError {
    pub(super) fn new(kind: Remedy, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: None,
            status: None,
            wording: Wording::default(),
            kind_if_repeated: None,
        }
    }

    pub(super) fn with_hint(self, hint: Hint) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self::new(Remedy::Final, message)
    }

    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self::new(Remedy::Transient { wait: None }, message)
    }

    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let parsed = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
        let mut error = Self::read(Some(status), &parsed);
        error.message = format!("the endpoint answered {status}: {}", error.message);
        if let Remedy::Transient { wait } = &mut error.kind {
            *wait = net::retry_after(headers).or(*wait);
            if headers
                .get("x-should-retry")
                .is_some_and(|value| value == "false")
            {
                error.kind = Remedy::Final;
            }
        }
        error
    }

    /// An error that arrived under status 200.
    pub(super) fn in_stream(event: &Value) -> Self {
        let code = event["error"]["code"]
            .as_u64()
            .or(event["error"]["status_code"].as_u64());
        let status = code
            .and_then(|code| code.try_into().ok())
            .filter(|code| (400..600).contains(code));
        let mut error = Self::read(status, event);
        error.message = format!("the endpoint reported an error: {}", error.message);
        error
    }

    fn read(status: Option<u16>, body: &Value) -> Self {
        let message = match message_in(body, 0) {
            Some(message) if message.is_empty() => "no message".into(),
            Some(message) => message,
            None => body.to_string(),
        };
        let details = if body["error"].is_object() {
            &body["error"]
        } else {
            body
        };
        // A proxy's error page may mention anything.
        let is_page = message.starts_with('<') && body.is_string();
        let wording = if is_page {
            Wording::default()
        } else {
            Wording::of(details)
        };
        let status = status.or_else(|| kind::implied_status(&wording));
        let kind = kind::classify(status, details, &wording);
        let kind_if_repeated = match (status, kind) {
            (Some(500..), Remedy::Transient { .. }) => kind::classify_repeated(details, &wording),
            _ => None,
        };
        Self {
            status,
            wording,
            kind_if_repeated: kind_if_repeated.map(Box::new),
            ..Self::new(kind, shorten(&message, 1000))
        }
    }

    /// This error as a fault of the request, if it is a 5xx that blames the request in the same words as
    /// `earlier`, which the same request got.
    pub(super) fn repeating(&self, earlier: &Self) -> Option<Self> {
        let kind = **self.kind_if_repeated.as_ref()?;
        let is_same = self.status == earlier.status && self.wording.is_like(&earlier.wording);
        is_same.then(|| Self {
            kind,
            ..self.clone()
        })
    }

    fn is_server_error(&self) -> bool {
        matches!(self.status, Some(500..))
    }

    /// Whether its cause may be gone by the next request: a lack of credit, a minute's budget, or the
    /// upstream server that a gateway happened to choose.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self.status, Some(402 | 429 | 502..)) || self.wording.has(&["tpm"])
    }

    /// Whether the address itself seems to be wrong.
    pub(super) fn is_unknown_path(&self) -> bool {
        self.wording.has(&["unexpected endpoint"])
    }
}

/// Gemini wraps its error in an array, and OpenRouter nests the upstream one as JSON text.
fn message_in(body: &Value, depth: usize) -> Option<String> {
    const MAX_DEPTH: usize = 8;
    match body {
        Value::String(text) => {
            let nested = serde_json::from_str::<Value>(text).ok();
            let nested = nested.filter(|nested| depth < MAX_DEPTH && !nested.is_string());
            nested
                .and_then(|nested| message_in(&nested, depth + 1))
                .or_else(|| Some(text.clone()))
        }
        Value::Array(items) => items.iter().find_map(|item| message_in(item, depth + 1)),
        Value::Object(_) => {
            let keys = ["error", "message", "detail", "msg"];
            let own = keys
                .iter()
                .find_map(|key| message_in(&body[key], depth + 1));
            let place = body["loc"]
                .as_array()
                .and_then(|path| path.last()?.as_str());
            let more = message_in(&body["metadata"]["raw"], depth + 1).or(place.map(String::from));
            match (own, more) {
                (Some(own), Some(more)) => Some(format!("{own}: {more}")),
                (own, more) => own.or(more),
            }
        }
        _ => None,
    }
}

impl From<ModelError> for Problem {
    fn from(error: ModelError) -> Self {
        let kind = match error.kind {
            Remedy::Authentication => ProblemKind::RefusedKey,
            _ => ProblemKind::Other,
        };
        Self {
            kind,
            cause: error.message,
            hint: error.hint.map(|hint| *hint),
        }
    }
}

impl From<ModelError> for anyhow::Error {
    fn from(error: ModelError) -> Self {
        Problem::from(error).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, body: &str) -> ModelError {
        ModelError::from_response(status, &HeaderMap::new(), body)
    }

    #[test]
    fn the_providers_own_words_are_found() {
        for body in [
            r#"[{"error": {"message": "the cause"}}]"#,
            r#"{"error": "the cause"}"#,
            r#"{"error": {"message": "Provider error", "metadata": {"raw": "{\"error\":{\"message\":\"the cause\"}}"}}}"#,
            r#"{"detail": [{"msg": "the cause"}]}"#,
            "the cause\n",
        ] {
            assert!(error(400, body).message.ends_with(": the cause"), "{body}");
        }
    }

    #[test]
    fn words_in_passing_decide_nothing() {
        let transient = Remedy::Transient { wait: None };
        for (status, body, kind) in [
            (429, "input token count per minute", transient),
            (429, "no capacity at context length 8192", transient),
            (429, "request too large for now", transient),
            (503, "no replica has context length 8192", transient),
            (500, "invalid signature from upstream", transient),
            (502, "failed to parse upstream response", transient),
            (
                500,
                r#"<html>context length <link type="image/png"></html>"#,
                transient,
            ),
            (
                400,
                r#"{"error": {"code": "tool_use_failed", "failed_generation": "credit balance"}}"#,
                Remedy::BadCall,
            ),
        ] {
            let error = error(status, body);
            assert_eq!(error.kind, kind, "{body}");
            assert_eq!(error.repeating(&error), None, "{body}");
        }
    }

    #[test]
    fn a_5xx_repeats_only_in_the_same_words() {
        let first = error(500, "Unsupported param: tools (request 17)");
        assert_eq!(first.kind, Remedy::Transient { wait: None });
        let again = error(500, "Unsupported param: tools (request 18)");
        assert_eq!(again.repeating(&first).unwrap().kind, Remedy::Refused);
        assert_eq!(again.repeating(&error(500, "busy")), None);
    }
}
