//! What the records add up to: the messages that the model sees next.
//!
//! It is valid after any prefix of any log. Every call has one result, and results follow the order of calls.

use std::collections::HashSet;
use std::sync::Arc;

use super::record::{Call, Record};
use crate::message::{Message, Part, Role, ToolCall, Usage};
use crate::text::{byte_size, prefix};

/// The most of one result that the model sees at once.
pub const MAX_RESULT: usize = 48_000;
pub const UNKNOWN_OUTCOME: &str =
    "The outcome of this call is unknown: it may or may not have taken effect. Check before you repeat it.";

#[derive(Default)]
pub struct History {
    entries: Vec<Entry>,
    turns: Vec<Turn>,
    /// Each with the number of messages that it stands for. Earlier ones come back into use after an undo.
    summaries: Vec<(usize, String)>,
    call_ids: HashSet<String>,
    /// The ids of the calls in the latest reply that were sent.
    sent: HashSet<String>,
    pub context: Option<String>,
    /// The tools that `find_tools` has found, oldest first.
    pub found: Vec<String>,
    pub has_cut_results: bool,
    pub usage: Usage,
    pub requests: usize,
}

struct Entry {
    whole: Arc<Message>,
    shown: Arc<Message>,
}

#[derive(Clone)]
pub struct Turn {
    pub question: String,
    start: usize,
    opening: usize,
    /// The calls that were sent and are not read-only.
    pub changes: Vec<Call>,
}

impl History {
    pub fn apply(&mut self, record: &Record) {
        match record {
            Record::Message { message } if message.role == Role::Tool => return self.add_result(message),
            Record::Call(call) => {
                self.sent.insert(call.id.clone());
                if let Some(turn) = self.turns.last_mut().filter(|_| !call.read_only) {
                    turn.changes.push(call.clone());
                }
                return;
            }
            Record::Found { tools } => {
                self.found.retain(|name| !tools.contains(name));
                return self.found.extend(tools.iter().cloned());
            }
            Record::Tools { .. } | Record::Result { .. } => return,
            _ => self.close_calls(),
        }
        match record {
            Record::Message { message } => {
                self.sent.clear();
                self.call_ids.extend(message.calls().map(|call| call.id.clone()));
                self.entries.push(Entry { whole: message.clone(), shown: message.clone() });
            }
            Record::Turn { question, opening } => {
                self.turns.push(Turn {
                    question: question.clone(),
                    start: self.len(),
                    opening: *opening,
                    changes: Vec::new(),
                });
            }
            Record::Context { text } => self.context = Some(text.clone()),
            Record::Response { usage, .. } => {
                self.usage += *usage;
                self.requests += 1;
            }
            Record::Shorten { messages, max_bytes } => self.shorten(*messages, *max_bytes),
            Record::Summary { messages, text } => {
                self.summaries.push((self.boundary_at_or_before(*messages), text.clone()))
            }
            Record::DropReasoning => {
                for entry in self.entries.iter_mut().filter(|entry| entry.shown.native.is_some()) {
                    Arc::make_mut(&mut entry.shown).native = None;
                }
            }
            Record::Undo => {
                let start = self.turns.pop().map_or(self.len(), |turn| turn.start);
                self.entries.truncate(start);
                self.summaries.retain(|(messages, _)| *messages <= start);
            }
            _ => {}
        }
    }

    /// Gives a result to each call that has none, as after a crash.
    pub fn close_calls(&mut self) {
        for call in self.open_calls() {
            self.add_result(&Arc::new(Message::failure(
                &call.id,
                format!("hobnob stopped before it had a result. {UNKNOWN_OUTCOME}"),
            )));
        }
    }

    pub fn open_calls(&self) -> Vec<ToolCall> {
        let Some((caller, results)) = self.entries[self.last_round()..].split_first() else {
            return Vec::new();
        };
        let answered: HashSet<&str> =
            results.iter().filter_map(|entry| entry.whole.call_id.as_deref()).collect();
        caller.whole.calls().filter(|call| !answered.contains(&*call.id)).cloned().collect()
    }

    pub fn was_sent(&self, call_id: &str) -> bool {
        self.sent.contains(call_id)
    }

    pub fn knows_call(&self, call_id: &str) -> bool {
        self.call_ids.contains(call_id)
    }

    fn add_result(&mut self, message: &Arc<Message>) {
        let round = self.last_round();
        let Some((caller, results)) = self.entries[round..].split_first() else { return };
        let order = |result: &Message| {
            caller.whole.calls().position(|call| Some(&call.id) == result.call_id.as_ref())
        };
        let position = order(message);
        if let (Some(_), Err(at)) =
            (position, results.binary_search_by_key(&position, |entry| order(&entry.whole)))
        {
            let shown = cut(message, MAX_RESULT, true);
            self.has_cut_results |= shown.is_some();
            self.entries.insert(
                round + 1 + at,
                Entry { whole: message.clone(), shown: shown.unwrap_or_else(|| message.clone()) },
            );
        }
    }

    fn shorten(&mut self, messages: usize, max_bytes: usize) {
        let start = self.summarised();
        for entry in self
            .entries
            .iter_mut()
            .take(messages)
            .skip(start)
            .filter(|entry| is_longer(&entry.shown, max_bytes))
        {
            entry.shown = cut(&entry.whole, max_bytes, false).unwrap_or_else(|| entry.shown.clone());
            self.has_cut_results = true;
        }
    }

    pub fn can_shorten(&self, messages: usize, max_bytes: usize) -> bool {
        self.shown(self.summarised()..messages).any(|message| is_longer(message, max_bytes))
    }

    /// The number of messages, the summarised ones included.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn shown(&self, range: std::ops::Range<usize>) -> impl DoubleEndedIterator<Item = &Arc<Message>> {
        self.entries.get(range).unwrap_or_default().iter().map(|entry| &entry.shown)
    }

    /// Where the latest message that is not a result stands.
    pub fn last_round(&self) -> usize {
        self.boundary_at_or_before(self.len().saturating_sub(1))
    }

    /// The nearest place to cut that does not part a call from its result.
    fn boundary_at_or_before(&self, index: usize) -> usize {
        let is_boundary =
            |at: &usize| self.entries.get(*at).is_none_or(|entry| entry.whole.role != Role::Tool);
        (0..=index.min(self.len())).rev().find(is_boundary).unwrap_or(0)
    }

    pub fn summarised(&self) -> usize {
        self.summaries.last().map_or(0, |(messages, _)| *messages)
    }

    pub fn summary(&self) -> Option<&str> {
        self.summaries.last().map(|(_, text)| text.as_str())
    }

    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// Where the messages that opened the latest turn stand.
    pub fn opening(&self) -> std::ops::Range<usize> {
        self.turns
            .last()
            .map_or(0..0, |turn| turn.start..turn.start.saturating_add(turn.opening).min(self.len()))
    }

    pub fn whole_result(&self, call_id: &str) -> Option<&Arc<Message>> {
        self.entries
            .iter()
            .rev()
            .map(|entry| &entry.whole)
            .find(|message| message.call_id.as_deref() == Some(call_id))
    }

    pub fn messages(&self) -> Vec<Arc<Message>> {
        let start = self.summarised();
        // A question that is still being worked on stays word for word, though its first rounds are summarised.
        let opening = if start < self.len() { self.opening() } else { 0..0 };
        let rest = self.shown(opening.start..opening.end.min(start)).chain(self.shown(start..self.len()));
        let mut rest = rest.cloned().peekable();
        let mut messages = Vec::new();
        if let Some(summary) = self.summary() {
            messages.push(
                Message::from_text(Role::User, format!("A summary of our conversation so far:\n\n{summary}"))
                    .into(),
            );
            // Many chat templates insist that roles alternate.
            if rest.peek().is_none_or(|next| next.role == Role::User) {
                messages.push(Message::from_text(Role::Assistant, "Understood.").into());
            }
        }
        messages.extend(rest);
        messages
    }
}

/// Whether cutting would gain more than the marker costs.
fn is_longer(message: &Message, max_bytes: usize) -> bool {
    const MARKER: usize = 250;
    message.role == Role::Tool
        && (message.text().len() > max_bytes.saturating_add(MARKER) || message.images().next().is_some())
}

fn cut(message: &Message, max_bytes: usize, keeps_images: bool) -> Option<Arc<Message>> {
    let text = message.text();
    if text.len() <= max_bytes {
        return (!keeps_images).then(|| Message { parts: vec![Part::Text(text)], ..message.clone() }.into());
    }
    let start = prefix(&text, max_bytes);
    let start = start.rfind('\n').filter(|end| *end > max_bytes / 2).map_or(start, |end| &start[..=end]);
    let id = message.call_id.as_deref().unwrap_or_default();
    let marker = format!(
        "\n[Cut: the whole is {}. Call read_result with id \"{id}\" and offset {} to read on, or with find to search it.]",
        byte_size(text.len()),
        start.len()
    );
    let images = message.images().filter(|_| keeps_images).cloned().map(Part::Image);
    let parts = [Part::Text(start.to_owned() + &marker)].into_iter().chain(images).collect();
    Some(Message::result(id, parts, message.is_error).into())
}
