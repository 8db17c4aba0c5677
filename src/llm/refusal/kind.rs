//! The remedy for a failure: first by its status, and then by its words.

use std::time::Duration;

use serde_json::Value;

use super::wait;
use super::wording::Wording;

/// What would make the request work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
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

const BILLING: &[&str] = &["insufficient quota", "spend limit", "credit balance"];
/// Gemini and xAI say this with status 400.
const WRONG_KEY: &[&str] = &["api key not valid", "incorrect api key"];
const BAD_CALL: &[&str] = &[
    "tool use failed",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
];
const OVERFLOW: &[&str] = &[
    "context length",
    "context size",
    "context limit",
    "exceeds the context window",
    "context window exceeds",
    "context window exceeded",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "prompt exceeds max length",
    "input token count",
    "prompt token count",
    "maximum prompt length",
    "allowed input length",
    "range of input length",
    "model token limit",
    "reduce the length of the messages",
    "n ctx",
];
const BEFORE_WINDOW: &[&str] = &[
    "n ctx",
    ">",
    "context length is",
    "context length of only",
    "context length of",
    "context length",
    "context size is",
    "context size",
    "prompt length is",
    "tokens allowed",
    "allowed input length of",
    "length should be 1",
    "model with",
    "limit of",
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
    "keep the first",
    "requested about",
    "requested",
    "request",
    "input length",
    "input",
];
const UNBOUND: &[&str] = &[
    "invalid signature",
    "bound to a different conversation",
    "invalid encrypted content",
    "corrupted thought signature",
    "blocks in the latest assistant message cannot be modified",
];
/// Local servers report a fault in the request with status 500, and these words tell it from their own.
const BLAMES_REQUEST: &[&str] = &[
    "not supported",
    "unsupported",
    "must alternate",
    "param requires",
    "conversion failed",
    "missing data required",
    "length of 9",
    "string too long",
];

/// The status that an error under status 200 stands for, where its words tell.
pub fn implied_status(wording: &Wording) -> Option<u16> {
    if wording.has(&["rate limit"]) {
        Some(429)
    } else if wording.has(&["overloaded", "server error", "api error"]) {
        Some(500)
    } else {
        None
    }
}

/// The kind of a failure that has come for the first time.
pub fn classify(status: Option<u16>, details: &Value, wording: &Wording) -> Remedy {
    let transient = || Remedy::Transient {
        wait: wait::in_body(details),
    };
    match status {
        _ if wording.has(BILLING) => Remedy::Final,
        Some(401) => Remedy::Authentication,
        Some(402) => Remedy::Refused,
        // Providers also answer 403 for a region, a model or a text that they do not allow.
        Some(403) if wording.has(&["key", "token"]) => Remedy::Authentication,
        Some(403) => Remedy::Final,
        Some(413) => overflow(details, wording),
        // A request that is larger than a whole minute's budget never gets through by waiting.
        Some(429) if wording.has(&["request too large"]) => {
            proven_overflow(details, wording).unwrap_or_else(transient)
        }
        // Gemini names a short wait even for a quota that is zero, or is the day's.
        Some(429) if wording.has(&["limit 0", "per day per project"]) => Remedy::Final,
        Some(408 | 409 | 429) => transient(),
        _ if wording.has(BAD_CALL) => Remedy::BadCall,
        Some(503) if wording.has(&["loading model"]) => Remedy::Loading,
        Some(500..) => transient(),
        _ if wording.has(WRONG_KEY) => Remedy::Authentication,
        _ if wording.has(OVERFLOW) => overflow(details, wording),
        _ if wording.has(UNBOUND) => Remedy::UnboundReasoning,
        _ => Remedy::Refused,
    }
}

/// The kind of a 5xx that has come twice for one request, if it blames that request.
pub fn classify_repeated(details: &Value, wording: &Wording) -> Option<Remedy> {
    if wording.has(OVERFLOW) {
        return proven_overflow(details, wording);
    }
    wording.has(BLAMES_REQUEST).then_some(Remedy::Refused)
}

/// A busy server may mention its window in passing, so its own numbers must show the overflow.
fn proven_overflow(details: &Value, wording: &Wording) -> Option<Remedy> {
    match overflow(details, wording) {
        kind @ Remedy::Overflow {
            window: Some(window),
            prompt_tokens: Some(prompt_tokens),
        } if prompt_tokens >= window => Some(kind),
        _ => None,
    }
}

fn overflow(details: &Value, wording: &Wording) -> Remedy {
    /// A smaller number is a position or a status, and not a count of tokens.
    const LEAST_TOKENS: usize = 100;
    let stated = |key: &str| details[key].as_u64().map(|number| number as usize);
    let found = |phrases: &[&str]| {
        let mut numbers = wording.numbers_after(phrases).into_iter();
        numbers.find(|number| *number >= LEAST_TOKENS)
    };
    let prompt_tokens = stated("n_prompt_tokens")
        .or_else(|| wording.number_before(&["in the messages"]))
        .or_else(|| found(BEFORE_PROMPT_TOKENS));
    let window = stated("n_ctx")
        .filter(|window| *window > 0)
        .or_else(|| found(BEFORE_WINDOW));
    Remedy::Overflow {
        window,
        prompt_tokens,
    }
}
