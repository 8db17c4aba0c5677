//! Why a request failed, and what can be done about it.
//!
//! [`Error`] classes a failure by its remedy: first by the status and the error's code, and then by whole
//! words, which [`wording`] provides. Where the endpoint objects to the form of the request, [`amend`]
//! turns the objection into a change of the endpoint's profile.

pub(super) mod amend;
mod wait;
mod wording;

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::text::shorten;
use wording::Wording;

/// A request that gave no reply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}{}", hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default())]
pub struct Error {
    pub kind: Kind,
    /// What happened, in the endpoint's own words where it had any.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
    wording: Wording,
}

/// What would make the request work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Another key.
    Authentication,
    /// Sending it again, after the wait that the endpoint named, if it named one.
    Transient { wait: Option<Duration> },
    /// Sending it again once a local server has loaded its model.
    Loading,
    /// A smaller request.
    Overflow {
        window: Option<usize>,
        prompt_tokens: Option<usize>,
    },
    /// Fewer tools, as the model's profile now says.
    TooManyTools,
    /// Leaving out the signed reasoning, which no longer matches what came before it.
    UnboundReasoning,
    /// Asking again, since the provider refused a call that the model itself wrote.
    BadCall,
    /// Perhaps another form of the same request.
    Refused,
    /// Nothing that we can do.
    Final,
}

const BILLING: &[&str] = &[
    "insufficient quota",
    "insufficient balance",
    "spend limit",
    "credit balance",
    "usage limit exceeded",
    "billing hard limit",
    "billing not active",
    "billing error",
    "out of budget",
];
const ABOUT_KEYS: &[&str] = &[
    "key",
    "token",
    "credentials",
    "authentication",
    "unauthorized",
];
/// Gemini and xAI say this with status 400.
const WRONG_KEY: &[&str] = &[
    "api key not valid",
    "api key invalid",
    "invalid api key",
    "incorrect api key",
];
const BAD_CALL: &[&str] = &[
    "tool use failed",
    "tool call validation failed",
    "failed to call a function",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
    "malformed function call",
    "output parse failed",
    "invalid sequence as part of tool use",
];
const OVERFLOW: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "context limit",
    "context the overflows",
    "exceeds the context",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "prompt exceeds max length",
    "request too large",
    "input token count",
    "prompt token count",
    "maximum number of tokens",
    "maximum prompt length",
    "maximum model length",
    "allowed input length",
    "maximum input length",
    "range of input length",
    "model token limit",
    "input tokens exceed",
    "inputs tokens max new tokens",
    "reduce the length of the messages",
    "too many tokens",
    "maximum allowed token size",
    "max tokens must be at least 1 got",
];
/// Groq goes on to mention the window, though the prompt is not at fault.
const REPLY_LIMIT: &[&str] = &["tokens must be less than or equal to"];
/// Such an error repeats the name of a model or of a container, which may hold any words.
const NO_SUCH_MODEL: &[&str] = &[
    "model not found",
    "not found try pulling",
    "does not exist",
    "decommissioned",
    "pull image",
];
const BEFORE_WINDOW: &[&str] = &[
    "n ctx",
    ">",
    "context length is",
    "context length is only",
    "context length of only",
    "context length of",
    "context length",
    "context size is",
    "context size",
    "model length of",
    "prompt length is",
    "tokens allowed",
    "allowed input length of",
    "input length is",
    "length should be 1",
    "model with",
    "cannot exceed",
    "token size",
    "limit of",
    "limit is",
    "limit",
];
const BEFORE_PROMPT_TOKENS: &[&str] = &[
    "n keep",
    "resulted in",
    "too long",
    "token count",
    "token count of",
    "request contains",
    "request has",
    "prompt contains",
    "prompt has",
    "current length is",
    "keep the first",
    "requested about",
    "requested",
    "request",
    "received",
    "input length",
    "input",
];
const UNBOUND: &[&str] = &[
    "bound to a different conversation",
    "invalid signature",
    "invalid encrypted content",
    "corrupted thought signature",
    "without its required",
    "blocks in the latest assistant message cannot be modified",
];
const LOADING: &[&str] = &["loading model", "model is loading", "currently loading"];
const TEMPORARY: &[&str] = &[
    "overloaded",
    "rate limit",
    "server error",
    "api error",
    "slow down",
    "timeout",
    "unavailable",
];
/// Local servers report a fault in the request with status 500, and these words tell it from their own.
const BLAMES_REQUEST: &[&str] = &[
    "not supported",
    "unsupported",
    "not support",
    "must",
    "requires",
    "jinja",
    "conversion failed",
    "failed to parse",
    "failed to load image",
    "invalid image",
    "for image input",
];

impl Error {
    pub(super) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: None,
            wording: Wording::default(),
        }
    }

    pub(super) fn fatal(message: impl Into<String>) -> Self {
        Self::new(Kind::Final, message)
    }

    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self::new(Kind::Transient { wait: None }, message)
    }

    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let parsed = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
        let mut error = Self::read(Some(status), &parsed);
        error.message = format!("the endpoint answered {status}: {}", error.message);
        if let Kind::Transient { wait } = &mut error.kind {
            *wait = crate::http::retry_after(headers).or(*wait);
            if headers
                .get("x-should-retry")
                .is_some_and(|value| value == "false")
            {
                error.kind = Kind::Final;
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
        Self {
            kind: classify(status, details, &wording),
            message: shorten(&message, 1000).into(),
            hint: None,
            wording,
        }
    }

    /// Whether a request in another form might be accepted.
    pub(super) fn blames_request(&self) -> bool {
        match self.kind {
            _ if self.wording.has_any(NO_SUCH_MODEL) && !self.wording.has("schema") => false,
            Kind::Refused | Kind::Overflow { .. } => true,
            Kind::Transient { wait: None } => self.wording.has_any(BLAMES_REQUEST),
            _ => false,
        }
    }

    /// Whether the address itself seems to be wrong.
    pub(super) fn is_unknown_path(&self) -> bool {
        self.wording.has("unexpected endpoint")
    }
}

fn classify(status: Option<u16>, details: &Value, wording: &Wording) -> Kind {
    let transient = || Kind::Transient {
        wait: wait::in_body(details),
    };
    match status {
        _ if wording.has_any(BILLING) => Kind::Final,
        Some(401) => Kind::Authentication,
        // Providers also answer 403 for a region, a model or a text that they do not allow.
        Some(403) if wording.has_any(ABOUT_KEYS) => Kind::Authentication,
        Some(403) => Kind::Final,
        Some(413 | 429) if exceeds_minutes_budget(wording) => overflow(details, wording),
        Some(408 | 409 | 429) => transient(),
        Some(402) => Kind::Refused,
        _ if wording.has_any(BAD_CALL) => Kind::BadCall,
        Some(400) if wording.has_any(WRONG_KEY) => Kind::Authentication,
        Some(413) => overflow(details, wording),
        Some(400)
            if wording.has_any(REPLY_LIMIT) && !wording.has("inputs") && !wording.has("prompt") =>
        {
            Kind::Refused
        }
        _ if wording.has_any(OVERFLOW) => overflow(details, wording),
        _ if wording.has_any(UNBOUND) => Kind::UnboundReasoning,
        Some(500..) if wording.has_any(LOADING) => Kind::Loading,
        Some(500..) => transient(),
        None if wording.has_any(TEMPORARY) => transient(),
        _ => Kind::Refused,
    }
}

/// A request that is larger than a whole minute's budget never gets through by waiting.
fn exceeds_minutes_budget(wording: &Wording) -> bool {
    match (
        wording.number_after(&["limit"]),
        wording.number_after(&["requested"]),
    ) {
        (Some(limit), Some(requested)) => limit > 0 && requested > limit && wording.has("tokens"),
        _ => wording.has("request too large"),
    }
}

fn overflow(details: &Value, wording: &Wording) -> Kind {
    /// A smaller number is a position or a status, and not a count of tokens.
    const LEAST_TOKENS: usize = 100;
    let stated = |key: &str| details[key].as_u64().map(|number| number as usize);
    let found = |phrases: &[&str]| {
        let mut numbers = phrases
            .iter()
            .filter_map(|phrase| wording.number_after(&[phrase]));
        numbers.find(|number| *number >= LEAST_TOKENS)
    };
    let prompt_tokens = stated("n_prompt_tokens")
        .or_else(|| wording.number_before("in the messages"))
        .or_else(|| found(BEFORE_PROMPT_TOKENS));
    let window = stated("n_ctx")
        .filter(|window| *window > 0)
        .or_else(|| found(BEFORE_WINDOW));
    Kind::Overflow {
        window,
        prompt_tokens,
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

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, body: &str) -> Error {
        Error::from_response(status, &HeaderMap::new(), body)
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
    fn errors_are_classed_by_remedy() {
        let transient = Kind::Transient { wait: None };
        for (status, body, kind) in [
            (529, r#"{"error": {"type": "overloaded_error"}}"#, transient),
            (
                429,
                r#"{"error": {"message": "input token count per minute"}}"#,
                transient,
            ),
            (
                429,
                "tokens per min: Limit 6000, Used 5000, Requested 2000. See /settings/billing",
                transient,
            ),
            (
                429,
                r#"{"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}"#,
                Kind::Final,
            ),
            (
                500,
                r#"<html>context length <link type="image/png"></html>"#,
                transient,
            ),
            (
                400,
                "API key not valid. Please pass a valid API key.",
                Kind::Authentication,
            ),
            (
                400,
                r#"{"error": {"code": "tool_use_failed", "failed_generation": "credit balance"}}"#,
                Kind::BadCall,
            ),
            (503, "Loading model", Kind::Loading),
            (
                400,
                "`max_tokens` must be less than or equal to `8192`, which is less than the `context_window`",
                Kind::Refused,
            ),
        ] {
            assert_eq!(error(status, body).kind, kind, "{body}");
        }
    }

    #[test]
    fn an_overflow_gives_its_numbers() {
        for (status, body) in [
            (400, "prompt is too long: 9000 tokens > 8192 maximum"),
            (
                400,
                "too many tokens: the total cannot exceed 8192 - received 9000",
            ),
            (
                400,
                "Input length 9000 exceeds maximum allowed token size 8192",
            ),
            (
                500,
                r#"{"error": {"type": "exceed_context_size_error", "n_ctx": 8192, "n_prompt_tokens": 9000}}"#,
            ),
            (
                400,
                "request (9000 tokens) exceeds the available context size (8192 tokens)",
            ),
            (
                400,
                "maximum context length is 8,192 tokens. You requested 9500 tokens (9000 in the messages)",
            ),
            (
                400,
                "The input token count (9000) exceeds the maximum number of tokens allowed (8192)",
            ),
            (
                400,
                "This model's maximum prompt length is 8192 but the request contains 9000 tokens.",
            ),
            (
                400,
                "Prompt contains 9000 tokens, too large for model with 8192 maximum context length",
            ),
            (
                400,
                "The input (9000 tokens) is longer than the model's context length (8192 tokens)",
            ),
            (
                400,
                "to keep is greater than the context length (n_keep: 9000>= n_ctx: 8192)",
            ),
            (
                400,
                "Trying to keep the first 9000 tokens. It is loaded with context length of only 8192 tokens",
            ),
            (
                429,
                "Request too large for m on tokens per min (TPM): Limit 8192, Requested 9000.",
            ),
        ] {
            let expected = Kind::Overflow {
                window: Some(8192),
                prompt_tokens: Some(9000),
            };
            assert_eq!(error(status, body).kind, expected, "{body}");
        }
    }
}
