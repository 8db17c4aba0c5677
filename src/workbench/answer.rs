//! Asking a server for something, and putting its answer in the one form in which answers are compared.

use std::fmt::Write;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::conversation::Conversation;
use crate::host::Servers;
use crate::json::{self, Lenient, RawJson};
use crate::mcp::{Failure, FileStore, PromptResult, ResourceResult, ToolResult};
use crate::protocol::Part;
use crate::protocol::message::text_of;
use crate::text::digest;
use crate::tools::{CallError, Caller, Outcome, Output};

/// After this, the diff is still right, but no longer the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// What a server answered.
pub enum ServerAnswer {
    Tool(ToolResult),
    Resource(ResourceResult),
    Prompt(PromptResult),
    /// The words of a JSON-RPC error.
    Refusal(String),
}

impl ServerAnswer {
    /// The error says why the server gave no answer at all.
    fn of_call(outcome: Outcome) -> Result<Self, String> {
        match outcome {
            Ok(Output::Resource(result)) => Ok(Self::Resource(result)),
            Ok(output) => Ok(Self::Tool(ToolResult(
                output.raw().cloned().unwrap_or_default(),
            ))),
            Err(CallError::Failed { failure, .. }) if matches!(*failure, Failure::Refused(_)) => {
                Ok(Self::Refusal(failure.to_string()))
            }
            Err(error) => Err(error.to_string()),
        }
    }

    pub fn of_prompt(outcome: Result<PromptResult, Failure>) -> Result<Self, String> {
        match outcome {
            Ok(result) => Ok(Self::Prompt(result)),
            Err(failure @ Failure::Refused(_)) => Ok(Self::Refusal(failure.to_string())),
            Err(failure) => Err(failure.to_string()),
        }
    }

    pub fn raw(&self) -> Option<&RawJson> {
        match self {
            Self::Tool(ToolResult(raw))
            | Self::Resource(ResourceResult(raw))
            | Self::Prompt(PromptResult(raw)) => Some(raw),
            Self::Refusal(_) => None,
        }
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Refusal(_)) || matches!(self, Self::Tool(result) if result.is_error())
    }

    fn parts(&self) -> Vec<Part> {
        let files = FileStore(None);
        match self {
            Self::Tool(result) => files.tool_result(result),
            Self::Resource(result) => files.resource(result),
            Self::Prompt(result) => files
                .prompt(result)
                .into_iter()
                .flat_map(|message| message.parts)
                .collect(),
            Self::Refusal(words) => vec![Part::Text(words.clone())],
        }
    }

    /// What a model would read.
    pub fn text(&self) -> String {
        text_of(&self.parts())
    }

    /// Its text, without the structured content that a model would also read.
    pub fn own_text(&self) -> String {
        let Self::Tool(result) = self else {
            return self.text();
        };
        let texts = result
            .blocks()
            .filter_map(|block| block["text"].as_str().map(String::from));
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Its structured content, or else its text if that is JSON.
    pub fn json(&self) -> Option<Value> {
        match self {
            Self::Tool(result) if let Some(structured) = result.structured() => {
                serde_json::from_str(structured).ok()
            }
            _ => serde_json::from_str(&self.text()).ok(),
        }
    }

    /// A text that is equal for two answers only if they mean the same. Binary content is given by its digest.
    pub fn comparable(&self) -> String {
        let mut text = String::from(if self.is_error() { "[isError]\n" } else { "" });
        let (blocks, structured): (Vec<Value>, _) = match self {
            Self::Tool(result) if result.misshapen_content().is_none() => {
                (result.blocks().collect(), result.structured())
            }
            Self::Resource(result) => (result.contents().collect(), None),
            Self::Prompt(result) => (
                result
                    .messages()
                    .flat_map(|mut message| {
                        [json!({"text": message["role"]}), message["content"].take()]
                    })
                    .collect(),
                None,
            ),
            _ => return text + &self.text(),
        };
        let mut lines: Vec<String> = blocks.into_iter().map(comparable_block).collect();
        let structured = structured
            .map(canonical)
            .filter(|structured| !lines.contains(structured));
        lines.extend(structured);
        let _ = write!(text, "{}", lines.join("\n"));
        text
    }
}

fn comparable_block(mut block: Value) -> String {
    if let Some(text) = block["text"].as_str() {
        return canonical(text);
    }
    for place in ["/data", "/blob", "/resource/blob"] {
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

/// Makes the calls of one file, with the answers to any forms given beforehand.
pub struct Prober<'a> {
    pub servers: &'a Servers,
    pub caller: Caller,
    pub conversation: Conversation,
}

impl Prober<'_> {
    /// `forms` are results of `elicitation/create`, in the order in which the server will ask.
    pub async fn call(
        &mut self,
        name: &str,
        arguments: Map<String, Value>,
        forms: Vec<Value>,
    ) -> Result<ServerAnswer, String> {
        let catalog = self.servers.hub().refresh().await;
        let tool = catalog.offered_as(name);
        if let Some(tool) = tool {
            tool.server.wire.forms.prepare(forms);
        }
        let outcome = self
            .servers
            .execute(self.caller, name, arguments, &mut self.conversation)
            .await;
        if tool.is_some_and(|tool| tool.server.wire.forms.discard_prepared())
            && self.caller != Caller::Replay
        {
            return Err("The server did not show a form for each of the answers.".into());
        }
        ServerAnswer::of_call(outcome)
    }
}

/// A prompt takes only strings.
pub fn prompt_arguments(arguments: &Map<String, Value>) -> Vec<(String, String)> {
    arguments
        .iter()
        .map(|(name, value)| (name.clone(), value.to_plain()))
        .collect()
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
