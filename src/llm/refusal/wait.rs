//! How long an endpoint asks us to wait, where it says so in the body of its error.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::text::pattern;

/// Gemini's `retryDelay`, or words such as "try again in 1m2.5s" and "retry after 6 seconds".
static NAMED_WAIT: LazyLock<Regex> = LazyLock::new(|| {
    let lead = "retry_?delay[^a-z0-9]+|(?:try again|retry|reset|resets) (?:in|after) ";
    let amount =
        r"[0-9]+(?:\.[0-9]+)? ?(?:milliseconds?|seconds?|secs?|minutes?|mins?|hours?|ms|s|m|h) ?";
    pattern(&format!("(?:{lead})((?:{amount})+)"))
});

pub fn in_body(details: &Value) -> Option<Duration> {
    let text = details.to_string().to_lowercase();
    let waits = NAMED_WAIT.captures_iter(&text).filter_map(|found| {
        let wait: jiff::SignedDuration = found[1].trim().parse().ok()?;
        Duration::try_from(wait).ok()
    });
    // Gemini gives the wait twice, once rounded down.
    waits.max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_body_takes_each_form() {
        for (body, milliseconds) in [
            (
                json!({"message": "Please retry in 12.5s.", "details": [{"retryDelay": "12s"}]}),
                12_500,
            ),
            (json!({"details": [{"retryDelay": "34s"}]}), 34_000),
            (json!("Please try again in 1m23.5s. Need more?"), 83_500),
            (json!("Please try again in 250ms."), 250),
            (json!("Please retry after 6 seconds."), 6_000),
        ] {
            assert_eq!(
                in_body(&body),
                Some(Duration::from_millis(milliseconds)),
                "{body}"
            );
        }
    }
}
