//! The text that a model was given, from which it may be quoting.

use std::sync::Arc;

use super::forms::{self, WrittenCall};
use super::names;
use crate::llm::wire::Request;
use crate::message::{Message, Part, Role};
use crate::text::prefix;

/// Each place is parsed to the end of its text. Past this many, any call counts as quoted.
const MAX_PLACES: usize = 200;
/// How far before a tool's name its call may start.
const LEAD: usize = 120;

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
        let is_answer = |message: &Arc<Message>| {
            message.role == Role::Assistant && message.calls().next().is_none()
        };
        let messages = self.messages.rsplit(is_answer).next().unwrap_or_default();
        Self { messages, ..self }
    }

    fn texts(self) -> impl Iterator<Item = &'a str> {
        let given = self.messages.iter();
        let given = given.filter(|message| message.role != Role::Assistant);
        given
            .flat_map(|message| &message.parts)
            .filter_map(|part| match part {
                Part::Text(text) => Some(text.as_str()),
                _ => None,
            })
    }

    pub fn hold(self, tag: &str) -> bool {
        self.system.contains(tag) || self.texts().any(|text| text.contains(tag))
    }

    pub fn echo_of(self, call: &WrittenCall) -> Echo {
        let echoes = self.texts().map(|text| echo_in(text, call));
        echoes.max().unwrap_or(Echo::None)
    }

    /// Whether the model has really made this call.
    pub fn have_call(self, call: &WrittenCall) -> bool {
        let mut made = self.messages.iter().flat_map(|message| message.calls());
        made.any(|made| call.is_like(&made.name, &made.arguments))
    }
}

/// A result that is JSON holds the text with its quotes and line breaks escaped, so it is also read without those.
pub fn echo_in(text: &str, call: &WrittenCall) -> Echo {
    let name = names::bare(&call.name);
    if name.is_empty() || !text.contains(name) {
        return Echo::None;
    }
    let unescaped = text.replace("\\\"", "\"").replace("\\n", "\n");
    echo_as_written(text, call).max(echo_as_written(&unescaped, call))
}

fn echo_as_written(text: &str, call: &WrittenCall) -> Echo {
    let name = names::bare(&call.name);
    let mut best = Echo::None;
    let mut places = 0;
    for (at, _) in text.match_indices(name) {
        let lead = text.floor_char_boundary(at.saturating_sub(LEAD));
        let marks = text[lead..at].match_indices(['<', '[', '{']);
        let starts = marks.map(|(offset, _)| lead + offset).chain([at]);
        for written in starts.map(|start| &text[start..]) {
            if !forms::opens_call(prefix(written, LEAD + name.len()), name) {
                continue;
            }
            places += 1;
            if places > MAX_PLACES {
                return best.max(Echo::SameCall);
            }
            best = best.max(echo_at(written, call));
        }
    }
    best
}

fn echo_at(written: &str, call: &WrittenCall) -> Echo {
    let is_tagged = forms::is_tagged(written);
    let Some(parsed) = forms::parse(written) else {
        return if is_tagged {
            Echo::SameTool
        } else {
            Echo::None
        };
    };
    let echo = |other: &WrittenCall| match call.is_like(&other.name, &other.arguments) {
        true if is_tagged => Echo::SameTaggedCall,
        true => Echo::SameCall,
        false if names::bare(&other.name) == names::bare(&call.name) => Echo::SameTool,
        false => Echo::None,
    };
    parsed.calls.iter().map(echo).max().unwrap_or(Echo::None)
}
