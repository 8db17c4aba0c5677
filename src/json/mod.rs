//! JSON that is kept as text.
//!
//! A parsed `Value` can take forty times the memory of its text, and serialising it again takes time. So
//! what is only stored or passed on, such as a server's result or a message that was encoded for a model,
//! is a [`RawJson`]. The functions here work on such text without parsing it.

mod body;
mod check;
mod lenient;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

pub use body::{Body, Content};
pub use check::{
    Checker, Faults, Fit, check_value, depth, fill_defaults, prepare_first_check, schema_fault,
};
pub use lenient::{Lenient, LenientSchema};

/// Larger JSON is not parsed merely to be checked, compared or indented.
const MAX_PARSED: usize = 1 << 20;

/// One JSON value, on one line. Clones share the bytes.
#[derive(Clone, Debug)]
pub struct RawJson(Arc<JsonText>);

#[derive(Debug)]
struct JsonText {
    json: Box<RawValue>,
    hash: OnceLock<[u8; 32]>,
    /// Where the value of each field stands in the text.
    fields: OnceLock<BTreeMap<String, Range<usize>>>,
}

impl RawJson {
    pub fn new(value: &Value) -> Self {
        Self::holding(
            serde_json::value::to_raw_value(value).expect("a JSON value always serialises"),
        )
    }

    /// Keeps everything but the white space between tokens.
    pub fn from_raw(raw: &RawValue) -> Self {
        let mut compact = String::with_capacity(raw.get().len());
        for segment in segments(raw.get()) {
            match segment {
                Segment::String(literal) => compact.push_str(literal),
                Segment::Other(tokens) => compact.extend(tokens.split_ascii_whitespace()),
            }
        }
        if compact.len() == raw.get().len() {
            return Self::holding(raw.to_owned());
        }
        Self::holding(
            RawValue::from_string(compact).expect("white space between tokens means nothing"),
        )
    }

    fn holding(json: Box<RawValue>) -> Self {
        Self(Arc::new(JsonText {
            json,
            hash: OnceLock::new(),
            fields: OnceLock::new(),
        }))
    }

    pub fn text(&self) -> &str {
        self.0.json.get()
    }

    /// Null where the value is nested too deeply to be parsed.
    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    /// The text of one field of an object, unless it is absent or null. The object is scanned only once.
    pub fn field(&self, name: &str) -> Option<&str> {
        let text = self.text();
        let locate = || {
            let fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(text).unwrap_or_default();
            let span = |value: &str| {
                let start = value.as_ptr().addr() - text.as_ptr().addr();
                start..start + value.len()
            };
            fields
                .into_iter()
                .map(|(name, value)| (name, span(value.get())))
                .collect()
        };
        let span = self.0.fields.get_or_init(locate).get(name)?;
        Some(&text[span.clone()]).filter(|value| *value != "null")
    }

    /// The value of a field that is small, or else null.
    pub fn small_field(&self, name: &str) -> Value {
        self.field(name)
            .and_then(parse_if_small)
            .unwrap_or_default()
    }

    /// The items of a field, unparsed. There are none unless it is an array.
    pub fn items_of(&self, name: &str) -> Vec<&RawValue> {
        self.field(name)
            .and_then(|array| serde_json::from_str(array).ok())
            .unwrap_or_default()
    }

    /// As [`Self::items_of`], with each item as a copy that can be kept.
    pub fn copy_items_of(&self, name: &str) -> Vec<Self> {
        let items = self.items_of(name).into_iter();
        items.map(|item| Self::holding(item.to_owned())).collect()
    }

    /// Indented, unless it is very large.
    pub fn pretty(&self) -> Cow<'_, str> {
        parse_if_small(self.text()).map_or(self.text().into(), |value| format!("{value:#}").into())
    }

    /// The SHA-256 of the text, which is computed on first use.
    pub fn hash(&self) -> [u8; 32] {
        *self
            .0
            .hash
            .get_or_init(|| Sha256::digest(self.text()).into())
    }
}

impl Default for RawJson {
    fn default() -> Self {
        Self::new(&Value::Null)
    }
}

impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.text() == other.text()
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    /// Goes through a `Value`, because serde cannot read a `RawValue` inside a tagged enum.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|value| Self::new(&value))
    }
}

/// `text` as it stands between the quotes of a JSON string.
pub fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

pub fn parse_if_small(json: &str) -> Option<Value> {
    (json.len() <= MAX_PARSED)
        .then(|| serde_json::from_str(json).ok())
        .flatten()
}

/// A stretch of JSON text.
pub enum Segment<'a> {
    /// A string literal with its quotes.
    String(&'a str),
    /// All that stands between two string literals.
    Other(&'a str),
}

/// Splits JSON text into its string literals and the rest. The text need not be valid.
pub fn segments(mut json: &str) -> impl Iterator<Item = Segment<'_>> {
    std::iter::from_fn(move || {
        let Range { start, end } = first_literal(json).unwrap_or(json.len()..json.len());
        let (segment, rest) = json.split_at(if start == 0 { end } else { start });
        json = rest;
        match segment {
            "" => None,
            literal if start == 0 => Some(Segment::String(literal)),
            other => Some(Segment::Other(other)),
        }
    })
}

/// Where the first literal starts. Its end is looked for only if it stands at the very start.
fn first_literal(json: &str) -> Option<Range<usize>> {
    let start = json.find('"')?;
    if start > 0 {
        return Some(start..start);
    }
    let is_escaped = |at: usize| {
        json.as_bytes()[..at]
            .iter()
            .rev()
            .take_while(|byte| **byte == b'\\')
            .count()
            % 2
            == 1
    };
    let closing = json
        .match_indices('"')
        .skip(1)
        .find(|(at, _)| !is_escaped(*at));
    Some(0..closing.map_or(json.len(), |(at, _)| at + 1))
}

/// Rewrites the strings that are values, and leaves keys alone. `change` returns `None` for no change, and
/// so does this.
pub fn map_strings(json: &str, change: impl FnMut(&str) -> Option<String>) -> Option<String> {
    let is_value = |after: &str| !after.trim_start().starts_with(':');
    map_chosen(json, is_value, change)
}

/// As [`map_strings`], with the keys too.
pub fn map_keys_and_strings(
    json: &str,
    change: impl FnMut(&str) -> Option<String>,
) -> Option<String> {
    map_chosen(json, |_| true, change)
}

/// `is_chosen` gets the text that follows a string.
fn map_chosen(
    json: &str,
    is_chosen: impl Fn(&str) -> bool,
    mut change: impl FnMut(&str) -> Option<String>,
) -> Option<String> {
    let mut changed = String::new();
    let mut copied = 0;
    let mut end = 0;
    for segment in segments(json) {
        let (Segment::String(text) | Segment::Other(text)) = segment;
        let start = end;
        end += text.len();
        if matches!(segment, Segment::Other(_)) || !is_chosen(&json[end..]) {
            continue;
        }
        if let Some(new) = decode(text).and_then(|value| change(&value)) {
            changed.push_str(&json[copied..start]);
            changed.push_str(&Value::String(new).to_string());
            copied = end;
        }
    }
    (copied > 0).then(|| changed + &json[copied..])
}

fn decode(literal: &str) -> Option<Cow<'_, str>> {
    if literal.contains('\\') {
        return serde_json::from_str(literal).ok().map(Cow::Owned);
    }
    literal
        .strip_prefix('"')?
        .strip_suffix('"')
        .map(Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn compacting_changes_no_string(key in "[ \"\\\\a:]{0,6}", text in "[ \"\\\\\né:]{0,9}") {
            let value = json!({&key: [text, 1, {}]});
            let indented = RawValue::from_string(format!("{value:#}")).unwrap();
            prop_assert_eq!(RawJson::from_raw(&indented), RawJson::new(&value));
        }

        #[test]
        fn only_values_are_mapped(key in "[\"\\\\a:]{0,6}", text in "[\"\\\\a:]{0,9}") {
            let mapped = map_strings(&json!({&key: [text, 1]}).to_string(), |text| Some(text.to_uppercase()));
            prop_assert_eq!(mapped, Some(json!({&key: [text.to_uppercase(), 1]}).to_string()));
        }
    }
}
