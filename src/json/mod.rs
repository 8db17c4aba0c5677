//! JSON that is kept as text.
//!
//! A parsed `Value` can take forty times the memory of its text, and serialising it again takes time. So
//! what is only stored or passed on, such as a server's result or a message that was encoded for a model,
//! is a [`RawJson`]. The functions here work on such text without parsing it, and [`body`] joins such pieces
//! into a request. For JSON that is parsed, [`lenient`] has forgiving reads, and [`check`] holds it to a schema.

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
        let json = serde_json::value::to_raw_value(value);
        Self::holding(json.expect("a JSON value always serialises"))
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
        let json = RawValue::from_string(compact);
        Self::holding(json.expect("white space between tokens means nothing"))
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
            let span = |(name, value): (String, &RawValue)| {
                let start = value.get().as_ptr().addr() - text.as_ptr().addr();
                (name, start..start + value.get().len())
            };
            fields.into_iter().map(span).collect()
        };
        let span = self.0.fields.get_or_init(locate).get(name)?;
        Some(&text[span.clone()]).filter(|value| *value != "null")
    }

    /// The value of a field that is small, or else null.
    pub fn small_field(&self, name: &str) -> Value {
        let value = self.field(name).and_then(parse_if_small);
        value.unwrap_or_default()
    }

    /// The items of a field, unparsed. There are none unless it is an array.
    pub fn items_of(&self, name: &str) -> Vec<&RawValue> {
        serde_json::from_str(self.field(name).unwrap_or("[]")).unwrap_or_default()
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
        let compute = || Sha256::digest(self.text()).into();
        *self.0.hash.get_or_init(compute)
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
    (json.len() <= MAX_PARSED).then(|| serde_json::from_str(json).ok())?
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
        let (segment, length) = match json.find('"').unwrap_or(json.len()) {
            _ if json.is_empty() => return None,
            0 => {
                let length = literal_length(json);
                (Segment::String(&json[..length]), length)
            }
            length => (Segment::Other(&json[..length]), length),
        };
        json = &json[length..];
        Some(segment)
    })
}

/// The length of the string literal that `json` starts with. One that is never closed takes all the rest.
fn literal_length(json: &str) -> usize {
    let mut quotes = json.match_indices('"').skip(1).map(|(at, _)| at);
    let backslashes_before = |at: usize| at - json[..at].trim_end_matches('\\').len();
    let closing = quotes.find(|at| backslashes_before(*at) % 2 == 0);
    closing.map_or(json.len(), |at| at + 1)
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
    let (mut copied, mut end) = (0, 0);
    while let Some(offset) = json[end..].find('"') {
        let start = end + offset;
        end = start + literal_length(&json[start..]);
        if is_chosen(&json[end..])
            && let Some(new) = decode(&json[start..end]).and_then(|value| change(&value))
        {
            changed.extend([&json[copied..start], &Value::String(new).to_string()]);
            copied = end;
        }
    }
    (copied > 0).then(|| changed + &json[copied..])
}

fn decode(literal: &str) -> Option<Cow<'_, str>> {
    if literal.contains('\\') {
        return serde_json::from_str(literal).ok().map(Cow::Owned);
    }
    Some(literal.strip_prefix('"')?.strip_suffix('"')?.into())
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
