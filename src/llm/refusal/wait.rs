//! How long an endpoint asks us to wait, where it says so in the body of its error.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use super::wording::sought;
use crate::text::pattern;

const BEFORE_WAIT: &[&str] = &["retrydelay", "try again in", "retry in", "retry after"];

/// A span such as "1m2.5s" or "6 seconds", at the start of a text but for punctuation.
static SPAN: LazyLock<Regex> = LazyLock::new(|| {
    let amount =
        r"[0-9]+(?:\.[0-9]+)? ?(?:milliseconds?|seconds?|secs?|minutes?|mins?|hours?|ms|s|m|h) ?";
    pattern(&format!("^[^a-z0-9]+((?:{amount})+)"))
});

pub fn in_body(details: &Value) -> Option<Duration> {
    let text = details.to_string().to_lowercase();
    let rests = sought(BEFORE_WAIT).flat_map(|lead| text.split(lead).skip(1));
    let waits = rests.filter_map(|rest| {
        let wait: jiff::SignedDuration = SPAN.captures(rest)?[1].trim().parse().ok()?;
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
