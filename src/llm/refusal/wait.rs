//! How long an endpoint asks us to wait before we try again.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// Gemini's `retryDelay`, or words such as "try again in 1m2.5s" and "retry after 6 seconds".
static NAMED_WAIT: LazyLock<Regex> = LazyLock::new(|| {
    let lead = "retry_?delay[^a-z0-9]+|(?:try again|retry|reset|resets) (?:in|after) ";
    let amount = r"[0-9]+(?:\.[0-9]+)? ?(?:milliseconds?|seconds?|secs?|minutes?|mins?|hours?|ms|s|m|h) ?";
    Regex::new(&format!("(?:{lead})((?:{amount})+)")).expect("the pattern is valid")
});

pub fn in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| header(name)?.parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(header("retry-after")?).ok()?;
        Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds = number("retry-after-ms")
        .map(|milliseconds| milliseconds / 1000.0)
        .or_else(|| number("retry-after"))
        .or_else(until_date)?;
    Duration::try_from_secs_f64(seconds).ok()
}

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

    fn from_headers(pairs: &[(&'static str, &str)]) -> Option<Duration> {
        let pairs = pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        in_headers(&pairs.collect())
    }

    #[test]
    fn a_header_takes_each_form() {
        let both = [("retry-after-ms", "250"), ("retry-after", "9")];
        assert_eq!(from_headers(&both), Some(Duration::from_millis(250)));
        assert_eq!(from_headers(&[("retry-after", "2")]), Some(Duration::from_secs(2)));
        let by_date = from_headers(&[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")]);
        assert!(by_date > Some(Duration::from_secs(1000)));
        assert_eq!(from_headers(&[("retry-after", "-1")]), None);
    }

    #[test]
    fn a_body_takes_each_form() {
        for (body, milliseconds) in [
            (json!({"message": "Please retry in 12.5s.", "details": [{"retryDelay": "12s"}]}), 12_500),
            (json!({"details": [{"retryDelay": "34s"}]}), 34_000),
            (json!("Please try again in 1m23.5s. Need more?"), 83_500),
            (json!("Please try again in 250ms."), 250),
            (json!("Please retry after 6 seconds."), 6_000),
        ] {
            assert_eq!(in_body(&body), Some(Duration::from_millis(milliseconds)), "{body}");
        }
    }
}
