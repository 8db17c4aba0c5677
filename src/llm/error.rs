//! A model request's failure, classed by its remedy.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::text::{Lenient, shorten};

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Authentication,
    /// Sending the same request again may work.
    Transient {
        wait: Option<Duration>,
    },
    Overflow {
        window: Option<usize>,
        prompt_tokens: Option<usize>,
    },
    /// Signed reasoning no longer matches what came before it.
    UnboundReasoning,
    ImagesRefused,
    /// The model takes no tools at all.
    ToolsUnsupported,
    /// Some tool's definition was refused. The parameter may say which.
    ToolRefused {
        parameter: String,
    },
    Rejected,
}

const BILLING: &[&str] = &[
    "insufficient_quota",
    "spend_limit",
    "credit_balance",
    "credit balance",
    "usage_limit_exceeded",
    "billing_",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context",
    "longer than the context length",
    "prompt is too long",
    "request_too_large",
    "exceed_context_size",
    "exceeds the available context",
    "exceeds the maximum number of tokens",
    "input token count",
    "exceed context limit",
];
const TEMPORARY: &[&str] = &["overloaded", "rate_limit", "server_error", "api_error", "slow_down", "timeout"];
const IMAGES: &[&str] = &["image", "multimodal", "vision"];
const TOOLS: &[&str] = &["schema", "grammar", "function_declaration", "tools[", "tools."];
const NO_TOOLS: &[&str] = &["does not support tools", "support tool use", "tools param requires"];
const UNBOUND: &[&str] =
    &["bound to a different conversation", "invalid `signature`", "invalid_encrypted_content"];

impl Error {
    pub fn rejected(message: impl Into<String>) -> Self {
        Self { kind: Kind::Rejected, message: message.into() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { kind: Kind::Transient { wait: None }, message: message.into() }
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let parsed = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
        let mut error = Self::classify(Some(status), &parsed);
        error.message = format!("the endpoint answered {status}: {}", error.message);
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let wait = retry_after(header("retry-after-ms"), header("retry-after"));
        if matches!(error.kind, Kind::Transient { .. }) {
            error.kind = if header("x-should-retry") == Some("false") {
                Kind::Rejected
            } else {
                Kind::Transient { wait }
            };
        }
        error
    }

    /// An error that arrived under status 200.
    pub fn in_stream(event: &Value) -> Self {
        let status = event["error"]["code"].as_u64().and_then(|code| code.try_into().ok());
        let mut error = Self::classify(status, event);
        error.message = format!("the endpoint reported an error: {}", error.message);
        error
    }

    fn classify(status: Option<u16>, body: &Value) -> Self {
        let message = message_in(body, 0).unwrap_or_else(|| body.to_string());
        let message = shorten(if body == "" { "no message" } else { &message }, 1000).into_owned();
        let details = if body["error"].is_object() { &body["error"] } else { body };
        let everything = details.to_string().to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| everything.contains(sign));
        let kind = match status {
            _ if says(BILLING) => Kind::Rejected,
            Some(401 | 403) => Kind::Authentication,
            Some(408 | 409 | 429) => Kind::Transient { wait: None },
            _ if says(OVERFLOW) || status == Some(413) => {
                let number = |key: &str, before: &[&str]| {
                    let stated = details[key].as_u64().map(|number| number as usize);
                    stated.or_else(|| before.iter().find_map(|words| number_after(&everything, words)))
                };
                Kind::Overflow {
                    window: number(
                        "n_ctx",
                        &["context length is ", "tokens > ", "allowed (", "context size ("],
                    ),
                    prompt_tokens: number(
                        "n_prompt_tokens",
                        &["resulted in ", "too long: ", "token count (", "request ("],
                    ),
                }
            }
            _ if says(UNBOUND) => Kind::UnboundReasoning,
            _ if says(NO_TOOLS) => Kind::ToolsUnsupported,
            // A proxy's error page may mention anything.
            Some(500..) if body.is_string() => Kind::Transient { wait: None },
            // llama.cpp reports these two with status 500.
            Some(400 | 422 | 500) if says(TOOLS) => {
                Kind::ToolRefused { parameter: details["param"].text().into() }
            }
            Some(400 | 404 | 415 | 422 | 500) if says(IMAGES) => Kind::ImagesRefused,
            Some(500..) => Kind::Transient { wait: None },
            None if says(TEMPORARY) => Kind::Transient { wait: None },
            _ => Kind::Rejected,
        };
        Self { kind, message }
    }
}

/// Gemini wraps its error in an array, and OpenRouter nests the upstream one as JSON text.
fn message_in(body: &Value, depth: usize) -> Option<String> {
    match body {
        Value::String(text) => {
            let nested =
                serde_json::from_str(text).ok().filter(|nested: &Value| depth < 8 && !nested.is_string());
            nested.and_then(|nested| message_in(&nested, depth + 1)).or_else(|| Some(text.clone()))
        }
        Value::Array(items) => items.iter().find_map(|item| message_in(item, depth + 1)),
        Value::Object(_) => {
            let own = ["error", "message", "detail", "msg"]
                .iter()
                .find_map(|key| message_in(&body[key], depth + 1));
            match (own, message_in(&body["metadata"]["raw"], depth + 1)) {
                (Some(own), Some(upstream)) => Some(format!("{own}: {upstream}")),
                (own, upstream) => own.or(upstream),
            }
        }
        _ => None,
    }
}

fn number_after(text: &str, words: &str) -> Option<usize> {
    let digits = text.split_once(words)?.1.chars().take_while(|c| c.is_ascii_digit() || *c == ',');
    digits.filter(char::is_ascii_digit).collect::<String>().parse().ok().filter(|number| *number > 0)
}

fn retry_after(milliseconds: Option<&str>, seconds_or_date: Option<&str>) -> Option<Duration> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let seconds =
        milliseconds.and_then(number).map(|ms| ms / 1000.0).or_else(|| number(seconds_or_date?)).or_else(
            || {
                let date = jiff::fmt::rfc2822::parse(seconds_or_date?).ok()?;
                Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64())
            },
        )?;
    Duration::try_from_secs_f64(seconds).ok()
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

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
        let overflow = |window, prompt_tokens| Kind::Overflow { window, prompt_tokens };
        for (status, body, kind) in [
            (529, r#"{"error": {"type": "overloaded_error"}}"#, Kind::Transient { wait: None }),
            (
                429,
                r#"{"error": {"message": "input token count per minute"}}"#,
                Kind::Transient { wait: None },
            ),
            (
                429,
                r#"{"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}"#,
                Kind::Rejected,
            ),
            (500, r#"<html><link type="image/png"></html>"#, Kind::Transient { wait: None }),
            (402, "no credit", Kind::Rejected),
            (400, "prompt is too long: 210 tokens > 200 maximum", overflow(Some(200), Some(210))),
            (
                500,
                r#"{"error": {"type": "exceed_context_size_error", "n_ctx": 8, "n_prompt_tokens": 9}}"#,
                overflow(Some(8), Some(9)),
            ),
            (400, r#"{"error": {"code": "context_length_exceeded"}}"#, overflow(None, None)),
        ] {
            assert_eq!(error(status, body).kind, kind, "{body}");
        }
    }

    #[test]
    fn retry_after_takes_each_form() {
        assert_eq!(retry_after(Some("250"), Some("9")), Some(Duration::from_millis(250)));
        assert_eq!(retry_after(None, Some("2")), Some(Duration::from_secs(2)));
        assert!(retry_after(None, Some("Fri, 01 Jan 2100 00:00:00 GMT")) > Some(Duration::from_secs(1000)));
        assert_eq!(retry_after(None, Some("-1")), None);
    }
}
