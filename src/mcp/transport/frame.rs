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

/// What stands in for `NaN` and `Infinity`, which JSON does not have.
#[derive(Clone, Copy, PartialEq)]
pub enum NonFinite {
    /// The word as a string, so that the reader of a result does not take it for a missing value.
    Word,
    /// For a schema or a notification, where null means no bound and a string would be malformed.
    Null,
}

/// Makes `text` valid JSON where its only faults are those that JavaScript and Python commit.
pub fn repair(text: &str, non_finite: NonFinite) -> String {
    static NOT_A_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern("NaN|-?Infinity"));
    let replacement = match non_finite {
        NonFinite::Word => "\"$0\"",
        NonFinite::Null => "null",
    };
    let repaired = segments(text).map(|segment| match segment {
        Segment::String(literal) => repair_string(literal),
        Segment::Other(tokens) if tokens.contains(['N', 'I']) => {
            NOT_A_NUMBER.replace_all(tokens, replacement)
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

/// The id of a reply that is not valid JSON. Only the envelope's own counts, before the result or after it.
pub fn id_of_broken(text: &str) -> Option<&str> {
    static REPLY: LazyLock<Regex> = LazyLock::new(|| {
        let field = |name| format!(r#"\s*["']{name}["']\s*:\s*"#);
        let version = format!(r#"{}["']2\.0["']\s*"#, field("jsonrpc"));
        let id = format!(r#"{}"?([0-9]+)"?\s*"#, field("id"));
        let body = field("(?:result|error)");
        let before = format!("{id},(?:{version},)?{body}");
        let after = format!(r"{body}.*,{id}(?:,{version})?\}}\s*$");
        pattern(&format!(r"(?s)^\s*\{{(?:{version},)?(?:{before}|{after})"))
    });
    if !text.contains("jsonrpc") {
        return None;
    }
    let found = REPLY.captures(text)?;
    Some(found.get(1).or(found.get(2))?.as_str())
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
            serde_json::from_str::<Value>(&repair(broken, NonFinite::Null)).unwrap(),
            expected
        );
        assert_eq!(
            repair("[NaN,-Infinity]", NonFinite::Word),
            r#"["NaN","-Infinity"]"#
        );
    }

    #[test]
    fn a_broken_reply_is_known_only_by_its_own_id() {
        for (text, id) in [
            (r#"{"jsonrpc":"2.0","id":3,"result":{"id":4"#, Some("3")),
            (
                r#"{"result":{"id":4,oops},"jsonrpc":"2.0","id":3}"#,
                Some("3"),
            ),
            ("{'jsonrpc': '2.0', 'id': 3, 'result': None}", Some("3")),
            (r#"{"jsonrpc":"2.0","result":{"id":4,"name":"#, None),
            (
                "got {'jsonrpc': '2.0', 'id': 3, 'method': 'last_error'}",
                None,
            ),
        ] {
            assert_eq!(id_of_broken(text), id, "{text}");
        }
    }
}
