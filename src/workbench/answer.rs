//! Asking a server for something, and putting its answer in the one form in which answers are compared.

use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::json::{self, Lenient};
use crate::mcp::FileStore;
use crate::protocol::Problem;
use crate::protocol::message::text_of;
use crate::text::digest;
use crate::tools::{Outcome, Output};

/// After this long, a diff is still right, but no longer the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

const BINARY_FIELDS: [&str; 3] = ["/data", "/blob", "/resource/blob"];

/// What a server answered.
pub enum ServerAnswer {
    Given(Output),
    /// The words of a JSON-RPC error.
    Refusal(String),
}

impl ServerAnswer {
    /// The error says why the server gave no answer at all.
    pub fn of(outcome: Outcome) -> Result<Self> {
        match outcome {
            Ok(output) => Ok(Self::Given(output)),
            Err(error) if let Some(words) = error.refusal() => Ok(Self::Refusal(words)),
            Err(error) => bail!(Problem {
                hint: error.hint(),
                ..error.to_string().into()
            }),
        }
    }

    pub fn is_error(&self) -> bool {
        !matches!(self, Self::Given(output) if !output.is_error())
    }

    /// What a model would read.
    pub fn text(&self) -> String {
        match self {
            Self::Given(output) => text_of(&output.parts(&FileStore(None))),
            Self::Refusal(words) => words.clone(),
        }
    }

    /// Its text, without the structured content that a model would also read.
    pub fn own_text(&self) -> String {
        let Self::Given(Output::Tool(result)) = self else {
            return self.text();
        };
        let text_in = |block: Value| block["text"].as_str().map(String::from);
        result.blocks().filter_map(text_in).join("\n")
    }

    /// Whether `part` is in its text, or in any string of it, such as a link or what is meant for the user alone.
    pub fn holds(&self, part: &str) -> bool {
        let whole = self.whole();
        // JSON in a text may have it in escapes.
        let is_in = |text: &str| text.contains(part) || canonical(text).contains(part);
        let is_in_meta = whole
            .get("_meta")
            .is_some_and(|meta| is_in(&meta.to_string()));
        is_in(&self.text()) || is_in_meta || strings_in(&whole).any(is_in)
    }

    /// The bytes of its text, and of its binary content as it was sent.
    pub fn size(&self) -> usize {
        let blocks = match self {
            Self::Given(Output::Tool(result)) => result.blocks().collect(),
            Self::Given(Output::Resource(result)) => result.contents().collect(),
            Self::Given(Output::Prompt(result)) => result
                .messages()
                .map(|mut message| message["content"].take())
                .collect(),
            _ => Vec::new(),
        };
        let binary = blocks.iter().cartesian_product(BINARY_FIELDS);
        let binary = binary.filter_map(|(block, place)| block.pointer(place)?.as_str());
        self.text().len() + binary.map(str::len).sum::<usize>()
    }

    fn whole(&self) -> Value {
        match self {
            Self::Given(output) => serde_json::from_str(output.raw().text()).unwrap_or_default(),
            Self::Refusal(words) => words.as_str().into(),
        }
    }

    /// Its structured content, or else its text if that is JSON.
    pub fn json(&self) -> Option<Value> {
        match self {
            Self::Given(Output::Tool(result)) if let Some(structured) = result.structured() => {
                serde_json::from_str(structured).ok()
            }
            _ => serde_json::from_str(&self.text()).ok(),
        }
    }

    /// A text that is equal for two answers only if they mean the same. Binary content is given by its digest.
    pub fn comparable(&self) -> String {
        let mark = if self.is_error() { "[isError]\n" } else { "" };
        let with_role =
            |mut message: Value| [json!({"text": message["role"]}), message["content"].take()];
        let (blocks, structured): (Vec<Value>, _) = match self {
            Self::Given(Output::Tool(result)) if result.misshapen_content().is_none() => {
                (result.blocks().collect(), result.structured())
            }
            Self::Given(Output::Resource(result)) => (result.contents().collect(), None),
            Self::Given(Output::Prompt(result)) => {
                (result.messages().flat_map(with_role).collect(), None)
            }
            _ => return format!("{mark}{}", self.text()),
        };
        let mut lines: Vec<String> = blocks.into_iter().map(comparable_block).collect();
        if let Some(structured) = structured.map(canonical)
            && !lines.contains(&structured)
        {
            lines.push(structured);
        }
        format!("{mark}{}", lines.join("\n"))
    }
}

/// Those that are the server's own words. A block's type and its binary content are not.
fn strings_in(value: &Value) -> Box<dyn Iterator<Item = &str> + '_> {
    let is_words = |(name, field): &(&String, &Value)| {
        !(field.is_string() && ["type", "resultType", "data", "blob"].contains(&name.as_str()))
    };
    let fields = value.entries().filter(is_words).map(|(_, field)| field);
    let inner = value.items().iter().chain(fields).flat_map(strings_in);
    Box::new(value.as_str().into_iter().chain(inner))
}

fn comparable_block(mut block: Value) -> String {
    if let Some(text) = block["text"].as_str() {
        return canonical(text);
    }
    for place in BINARY_FIELDS {
        if let Some(Value::String(data)) = block.pointer_mut(place) {
            *data = format!("digest {}", digest(&*data));
        }
    }
    sorted(block)
}

/// Text as it is, unless it is JSON, whose order of keys and layout mean nothing.
pub fn canonical(text: &str) -> String {
    json::parse_if_small(text).map_or_else(|| text.into(), sorted)
}

pub fn sorted(mut value: Value) -> String {
    value.sort_all_objects();
    without_idle_zeros(&mut value);
    format!("{value:#}")
}

/// 3.0 and 3 are one number. The digits are never parsed as a float, which could make two numbers equal.
fn without_idle_zeros(value: &mut Value) {
    match value {
        Value::Number(number) => {
            let text = number.to_string();
            if text.contains('.')
                && !text.contains(['e', 'E'])
                && let Ok(shorter) = text.trim_end_matches('0').trim_end_matches('.').parse()
            {
                *number = shorter;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(without_idle_zeros),
        Value::Object(fields) => fields.values_mut().for_each(without_idle_zeros),
        _ => {}
    }
}

/// A unified diff, or `None` if the texts are equal. `names` are those of the two sides.
pub fn difference(old: &str, new: &str, names: [&str; 2]) -> Option<String> {
    (old != new).then(|| {
        let [old, new] = [old, new].map(|text| format!("{text}\n"));
        let diff = similar::TextDiff::configure()
            .timeout(DIFF_TIMEOUT)
            .diff_lines(&old, &new);
        diff.unified_diff().header(names[0], names[1]).to_string()
    })
}

/// A prompt takes only strings.
pub fn as_strings(arguments: Map<String, Value>) -> Map<String, Value> {
    let plain = |(name, value): (String, Value)| (name, value.to_plain().into());
    arguments.into_iter().map(plain).collect()
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn json_is_compared_by_value() {
        assert_eq!(
            canonical(r#"{"b": [3.0, 0.50], "a": 100}"#),
            canonical(r#"{"a":100,"b":[3,0.5]}"#)
        );
        assert_ne!(canonical("9007199254740993"), canonical("9007199254740992"));
        assert_ne!(canonical("100"), canonical("1"));
    }
}
