//! The text that a model was given, from which it may be quoting.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::forms::WrittenCall;
use super::names;
use crate::json::Lenient;
use crate::llm::Request;
use crate::protocol::{Message, Part, Role};
use crate::text::pattern;

/// How far from a tool's name the rest of its call may stand, beyond the length of the arguments.
const REACH: usize = 200;
/// So many words of a call's arguments are enough to know it by.
const MAX_WORDS: usize = 30;
static TAG: LazyLock<Regex> = LazyLock::new(|| pattern("tool_call|TOOL_CALL|<function|<invoke"));

/// The user's messages with their attachments, and the tools' results.
#[derive(Clone, Copy, Default)]
pub struct Sources<'a> {
    system: &'a str,
    messages: &'a [Arc<Message>],
}

/// How much of a call stands in a text, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Echo {
    None,
    /// A call of the same tool, which the model may have corrected or translated.
    SameTool,
    SameCall,
    /// The same call between tags, which a local server takes out of a quotation and passes on as a call.
    SameTaggedCall,
}

impl<'a> Sources<'a> {
    pub fn of(request: Request<'a>) -> Self {
        // The advice of a retry repeats the model's own call.
        let given = request.messages.len() - usize::from(request.retry.is_some());
        Self {
            system: request.system,
            messages: &request.messages[..given],
        }
    }

    /// Only what has come since the model last answered.
    pub fn of_this_turn(self) -> Self {
        let is_answer =
            |message: &Arc<Message>| message.role == Role::Assistant && !message.has_calls();
        let messages = self.messages.rsplit(is_answer).next().unwrap_or_default();
        Self { messages, ..self }
    }

    fn texts(self) -> impl Iterator<Item = &'a str> {
        let given = self.messages.iter();
        let given = given.filter(|message| message.role != Role::Assistant);
        let parts = given.flat_map(|message| &message.parts);
        parts.filter_map(Part::text)
    }

    /// Whether a line starts with `tag`, as a reply that repeats that line would.
    pub fn have_line_starting(self, tag: &str) -> bool {
        let starts_line = |text: &str| {
            text.contains(tag) && text.lines().any(|line| line.trim_start().starts_with(tag))
        };
        self.texts().any(starts_line)
    }

    pub fn hold(self, tag: &str) -> bool {
        self.system.contains(tag) || self.texts().any(|text| text.contains(tag))
    }

    pub fn echo_of(self, call: &WrittenCall) -> Echo {
        let echoes = self.texts().map(|text| echo_in(text, call));
        echoes.max().unwrap_or(Echo::None)
    }

    /// This is asked of every call, so one quick search rules out most texts.
    pub fn hold_tagged(self, call: &WrittenCall) -> bool {
        let mut tagged = self.texts().filter(|text| TAG.is_match(text));
        tagged.any(|text| echo_in(text, call) == Echo::SameTaggedCall)
    }

    pub fn have_result(self) -> bool {
        self.messages
            .iter()
            .any(|message| message.role == Role::Tool)
    }

    /// Whether the model has really made this call.
    pub fn have_call(self, call: &WrittenCall) -> bool {
        let mut made = self.messages.iter().flat_map(|message| message.calls());
        made.any(|made| call.is_like(&made.name, &made.arguments))
    }
}

/// A page may hold a call as JSON, YAML or XML, escaped, or with a mark before each line. So the text is not
/// parsed: a call stands where the tool's name has the words of a call, and of these arguments, around it.
pub fn echo_in(text: &str, call: &WrittenCall) -> Echo {
    let name = names::bare_name(&call.name);
    if name.is_empty() || !text.contains(name) {
        return Echo::None;
    }
    let mut words = Vec::new();
    add_words(&call.arguments, &mut words);
    words.truncate(MAX_WORDS);
    let reach = REACH + 2 * call.arguments.to_string().len();
    let mut best = Echo::None;
    let mut next = 0;
    for (at, _) in text.match_indices(name) {
        // The stretch around one mention takes in those that follow closely, which keeps the work linear.
        if at < next {
            continue;
        }
        next = at + reach / 2;
        let start = text.floor_char_boundary(at.saturating_sub(reach));
        let end = text.floor_char_boundary(next + reach);
        best = best.max(echo_around(&text[start..end], name, &words));
    }
    best
}

fn echo_around(text: &str, name: &str, words: &[String]) -> Echo {
    let is_tagged = TAG.is_match(text);
    // A call with no arguments has too few words to be told from a tool's signature or its definition.
    let other_signs = [&format!("{name}("), "parameter", "args"];
    let is_call = is_tagged
        || text.contains("arguments")
        || (!words.is_empty() && other_signs.iter().any(|sign| text.contains(sign)));
    // Only a word's end is sure, since an escape such as `\n` may stand before it.
    let has_word = |word: &String| {
        let mut after = text.split(word.as_str()).skip(1);
        after.any(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric()))
    };
    match (is_call, words.iter().all(has_word)) {
        (false, _) => Echo::None,
        (true, false) => Echo::SameTool,
        (true, true) if is_tagged => Echo::SameTaggedCall,
        (true, true) => Echo::SameCall,
    }
}

/// The ASCII words of the keys and the values, which every way of escaping leaves as they are.
fn add_words(value: &Value, words: &mut Vec<String>) {
    let mut add = |text: &str| {
        let split = text.split(|c: char| !c.is_ascii_alphanumeric());
        words.extend(split.filter(|word| !word.is_empty()).map(String::from));
    };
    value.entries().for_each(|(key, _)| add(key));
    if value.is_string() || value.is_number() {
        add(&value.to_plain());
    }
    let inner = value.entries().map(|(_, inner)| inner).chain(value.items());
    inner.for_each(|inner| add_words(inner, words));
}
