//! Reading one JSON-RPC frame from a server, keeping all of it that can be kept.
//!
//! Servers cut strings in the middle of an emoji, write `NaN`, and send errors with no code. A strict
//! parser drops such a frame, and its request then waits for an answer that has already come.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{Segment, segments};
use crate::text::pattern;

/// The parts of a frame that say what it is. The result is left unparsed.
#[derive(Deserialize)]
pub struct Frame<'a> {
    #[serde(default)]
    pub id: Value,
    pub method: Option<String>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    pub result: Option<&'a RawValue>,
    #[serde(default)]
    pub error: Value,
    pub jsonrpc: Option<Value>,
}

fn even_if_null<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl<'a> Frame<'a> {
    /// `None` if the text may first need a [`repair`].
    pub fn read_if_sound(text: &'a str) -> Option<Self> {
        // Half of a pair would pass here, and fail only when the string is read.
        let has_surrogates = text.contains("\\ud") || text.contains("\\uD");
        (!has_surrogates).then(|| serde_json::from_str(text).ok())?
    }

    /// A server's stray output may be JSON too.
    pub fn is_json_rpc(&self) -> bool {
        self.jsonrpc.is_some()
            || (!self.id.is_null() && (self.result.is_some() || !self.error.is_null()))
    }
}

/// Makes `text` valid JSON where its only faults are those that JavaScript and Python commit.
pub fn repair(text: &str) -> String {
    static NOT_A_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern("NaN|-?Infinity"));
    let repaired = segments(text).map(|segment| match segment {
        Segment::String(literal) => repair_string(literal),
        Segment::Other(tokens) if tokens.contains(['N', 'I']) => {
            NOT_A_NUMBER.replace_all(tokens, "null")
        }
        Segment::Other(tokens) => tokens.into(),
    });
    repaired.collect()
}

fn repair_string(literal: &str) -> Cow<'_, str> {
    static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
        let pair = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}";
        pattern(&format!(
            r"\\\\|{pair}|(?<half>\\u[dD][89a-fA-F][0-9a-fA-F]{{2}})|(?<control>[\x00-\x1f])"
        ))
    });
    SUSPECT.replace_all(literal, |found: &Captures| {
        match (found.name("half"), found.name("control")) {
            (Some(_), _) => "\\ufffd".into(),
            (_, Some(control)) => format!("\\u{:04x}", control.as_str().as_bytes()[0]),
            _ => found[0].to_owned(),
        }
    })
}

/// The ids that text which is not JSON may have been the reply to. The reply's own is the first or the last.
pub fn possible_ids(text: &str) -> Vec<Value> {
    static ID: LazyLock<Regex> = LazyLock::new(|| pattern(r#"["']id["'] ?: ?"?([0-9]+)"#));
    let is_reply = text.contains("jsonrpc") && (text.contains("result") || text.contains("error"));
    let mut ids = ID
        .captures_iter(text)
        .filter(|_| is_reply)
        .map(|found| Value::from(&found[1]));
    ids.next().into_iter().chain(ids.last()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_can_be_kept_is_kept() {
        let broken =
            "[\"cut \\ud83c\", \"\\udf4e \\ud83c\\udf4e \\\\ud83c\", \"NaN\ta\", NaN, -Infinity]";
        let expected = json!(["cut \u{fffd}", "\u{fffd} 🍎 \\ud83c", "NaN\ta", null, null]);
        assert_eq!(
            serde_json::from_str::<Value>(&repair(broken)).unwrap(),
            expected
        );
    }
}
