//! What the records add up to: the messages that the model sees next.
//!
//! [`History::apply`] takes the records one by one, as they are written and again when a file is resumed.
//! The history is valid after any prefix of any log: each call has one result, and the results of a reply
//! stand in the order of its calls.
//!
//! A *round* is a message with the results that answer its calls. Messages are never removed, except by an
//! undo. Compaction only changes what is shown of them, so a position means the same in every later record.

mod helpers;
mod stopped;
mod undo;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::ledger::{Charge, Destination, Ledger};
use super::loaded_skills::LoadedSkills;
use super::{Briefing, Call, Record, Source, cut};
use crate::json::Lenient;
use crate::protocol::{Message, Part, Role, ToolCall, Usage};
use crate::text::quoted;
use helpers::HelperPast;
use undo::Undone;

/// What the model is told about a call that was sent, and whose answer never came.
pub const UNKNOWN_OUTCOME: &str = "The outcome of this call is unknown: it may or may not have taken effect. Check before you repeat it.";

/// The state of a conversation.
#[derive(Default)]
pub struct History {
    messages: Vec<Stored>,
    turns: Vec<PastTurn>,
    /// How many turns have begun, the undone ones included.
    begun: usize,
    /// What can be brought back, until the next turn begins.
    undone: Vec<Undone>,
    /// The changes of turns that have left the history, until the model is told of them.
    untold: Vec<Call>,
    /// An earlier summary comes back into use when the turn of a later one is undone.
    summaries: Vec<Digest>,
    /// Only the latest counts, as with the summaries.
    notes: Vec<Digest>,
    contexts: Vec<ServerContext>,
    /// None while the front of the next request is free to change.
    briefing: Option<Arc<Briefing>>,
    /// The contexts, the summary with its skills, and the notes. Their message is kept, so that it is encoded only once.
    lead: Option<Lead>,
    /// Each call's id, with the number by which the user knows it. An undo frees no number.
    call_numbers: HashMap<String, usize>,
    /// Those calls of the latest round that have been sent, by their id.
    sent: HashMap<String, Call>,
    /// The arguments that the user has put in place of the model's, by the call's id.
    edits: HashMap<String, Value>,
    /// The task that each of those has become, if it has.
    tasks: HashMap<String, String>,
    /// The own history of each helper whose answer is not here yet, by the id of its call.
    helpers: HashMap<String, HelperPast>,
    /// The ids of the changes that their servers have reported as done.
    done: HashSet<String>,
    agent: Option<String>,
    found_tools: Vec<String>,
    skills: LoadedSkills,
    local_data: Vec<Source>,
    has_cut_results: bool,
    ledger: Ledger,
    /// Where the latest request for a reply or a summary went.
    destination: Option<Arc<Destination>>,
    /// The models that have made a call in their API's own way, and not as text.
    native_callers: HashSet<String>,
}

/// A message, whole and as the model now sees it.
struct Stored {
    whole: Arc<Message>,
    shown: Arc<Message>,
    /// How many of the shown parts, counted from the end, were added while the present briefing held.
    added_parts: usize,
}

impl Stored {
    fn new(whole: &Arc<Message>, shown: &Arc<Message>) -> Self {
        Self {
            whole: whole.clone(),
            shown: shown.clone(),
            added_parts: 0,
        }
    }

    fn without_added_parts(&self) -> Arc<Message> {
        let mut message = self.shown.clone();
        if self.added_parts > 0 {
            let parts = &mut Arc::make_mut(&mut message).parts;
            parts.truncate(parts.len() - self.added_parts);
        }
        message
    }
}

/// One question, with all that was done about it.
#[derive(Clone)]
pub struct PastTurn {
    pub question: String,
    /// The position of its first message.
    start: usize,
    /// How many messages the question became.
    opening: usize,
    /// The calls that were sent and are not read-only.
    pub changes: Vec<Call>,
    /// Those of turns that had left the history, which its first message names.
    told_changes: Vec<Call>,
    /// How many `turn` records come before its own.
    pub(super) ordinal: usize,
    is_answered: bool,
}

/// A summary, or notes.
struct Digest {
    /// How many messages, from the first, it is about.
    covers: usize,
    text: String,
}

struct ServerContext {
    /// None where it holds the context of every server.
    server: Option<String>,
    text: String,
}

/// What the model is given before the messages.
struct Lead {
    alone: Arc<Message>,
    /// The user's message that comes next, and one that holds both, since many models refuse two in a row.
    joined: Option<(Arc<Message>, Arc<Message>)>,
}

impl History {
    /// Takes the next record.
    pub fn apply(&mut self, record: &Record) {
        if ends_round(record) {
            self.close_open_calls();
        }
        match record {
            Record::Turn { question, opening } => self.begin_turn(question, *opening),
            Record::Message { message } if message.role == Role::Tool => self.add_result(message),
            Record::Message { message } => self.begin_round(message),
            Record::Call(Call { by_user: true, .. }) => {}
            Record::Call(call) => self.note_sent(call),
            Record::Task { id, task } => drop(self.tasks.insert(id.clone(), task.clone())),
            Record::Sample(sample) => {
                let destination = Destination::new(&sample.model, &sample.url);
                self.ledger
                    .add(Charge::new(destination, sample.usage, &sample.response));
            }
            Record::Found { tools } => {
                self.found_tools.retain(|name| !tools.contains(name));
                self.found_tools.extend(tools.iter().cloned());
            }
            Record::Skill { name, text, id } => {
                self.note_local_data(&Source::Skill);
                self.skills
                    .add(name, text, id.as_deref(), self.messages.len())
            }
            Record::LocalData { source } => self.note_local_data(source),
            Record::Context { text, server } => {
                self.contexts.push(ServerContext {
                    server: server.clone(),
                    text: text.clone(),
                });
                if self.briefing.is_none() {
                    self.renew_lead();
                } else if !text.is_empty() {
                    self.add_parts([Part::Text(format!("\n{text}"))]);
                }
            }
            Record::Briefing(briefing) => {
                self.end_briefing();
                self.briefing = Some(briefing.clone());
            }
            Record::Addendum(addendum) => {
                if let Some(briefing) = &mut self.briefing {
                    Arc::make_mut(briefing).add(addendum);
                    self.add_parts(addendum.parts());
                }
            }
            Record::Request { model, url, .. } | Record::Model { model, url } => {
                self.destination = Some(Destination::new(model, url));
            }
            Record::Response { body, usage } => {
                if let Some(destination) = self.destination.clone() {
                    if has_native_call(body) {
                        self.native_callers.insert(destination.model.clone());
                    }
                    self.ledger.add(Charge::new(destination, *usage, body));
                }
            }
            Record::Shorten {
                messages,
                max_bytes,
            } => self.shorten(*messages, *max_bytes),
            Record::Summary { messages, text } => {
                let (covers, text) = (self.start_of_round_at(*messages), text.clone());
                self.summaries.push(Digest { covers, text });
                self.end_briefing();
            }
            Record::Notes { messages, text } => {
                let (covers, text) = (*messages, text.clone());
                self.notes.push(Digest { covers, text });
                self.end_briefing();
            }
            Record::End { error } => {
                if let Some(turn) = self.turns.last_mut() {
                    turn.is_answered = error.is_none();
                }
            }
            Record::DropReasoning => self.drop_reasoning(),
            Record::Result {
                id,
                result,
                error: None,
                ..
            } => self.note_outcome(id, result),
            Record::Inherited { changes, done } => {
                self.done.extend(done.iter().cloned());
                for call in changes {
                    self.note_change(call);
                }
            }
            Record::Agent { name } => self.agent = Some(name.clone()),
            Record::Undo => self.undo(),
            Record::Redo => self.redo(),
            Record::Fork { changes, .. } => {
                self.undone.clear();
                self.untold.clone_from(changes);
            }
            _ => {}
        }
        self.join_lead();
    }

    fn begin_turn(&mut self, question: &str, opening: usize) {
        self.turns.push(PastTurn {
            question: question.into(),
            start: self.len(),
            opening,
            changes: Vec::new(),
            told_changes: Vec::new(),
            ordinal: self.begun,
            is_answered: false,
        });
        self.begun += 1;
        self.undone.clear();
    }

    fn begin_round(&mut self, message: &Arc<Message>) {
        self.sent.clear();
        self.tasks.clear();
        for call in message.calls() {
            let next = self.call_numbers.len() + 1;
            self.call_numbers.entry(call.id.clone()).or_insert(next);
        }
        let mut stored = Stored::new(message, message);
        if message.role == Role::User
            && let Some(changes) = self.tell_changes()
        {
            Arc::make_mut(&mut stored.shown).parts.push(changes);
        }
        self.messages.push(stored);
    }

    /// The calls that a crash has left without a result, and that are tasks at their servers. Each has its task's id.
    pub fn open_tasks(&self) -> Vec<(Call, String)> {
        let task_of = |call: &ToolCall| {
            let sent = self.sent.get(&call.id).cloned();
            sent.zip(self.tasks.get(&call.id).cloned())
        };
        self.open_calls().iter().filter_map(task_of).collect()
    }

    /// Gives a result to each call that has none, as after a crash.
    pub fn close_open_calls(&mut self) {
        for call in self.open_calls() {
            let result = self.lacking_result(
                &call.id,
                "hobnob stopped before it had a result.",
                UNKNOWN_OUTCOME,
            );
            self.add_result(&Arc::new(result));
        }
    }

    /// Data stays local even if its turn is undone, since a later message may repeat it.
    fn note_local_data(&mut self, source: &Source) {
        if !self.local_data.contains(source) {
            self.local_data.push(source.clone());
        }
    }

    fn note_sent(&mut self, call: &Call) {
        let round = self.messages.get(self.last_round());
        let asked = round.and_then(|round| round.whole.calls().find(|asked| asked.id == call.id));
        if asked.is_some_and(|asked| asked.arguments != call.arguments) {
            self.edits.insert(call.id.clone(), call.arguments.clone());
        }
        self.sent.insert(call.id.clone(), call.clone());
        self.note_change(call);
    }

    fn note_change(&mut self, call: &Call) {
        if let Some(turn) = self.turns.last_mut()
            && !call.read_only
        {
            turn.changes.push(call.clone());
        }
    }

    /// Results arrive in any order, and each is put at the place of its call. A stray or a second one is dropped.
    fn add_result(&mut self, result: &Arc<Message>) {
        let round = self.last_round();
        let Some((caller, earlier_results)) = self.messages[round..].split_first() else {
            return;
        };
        let order_of =
            |result: &Message| caller.whole.calls().position(|call| result.answers(call));
        let Some(order) = order_of(result) else {
            return;
        };
        let Err(place) =
            earlier_results.binary_search_by_key(&Some(order), |earlier| order_of(&earlier.whole))
        else {
            return;
        };
        if let Some(id) = result.call_id.as_ref().filter(|_| !result.is_error) {
            self.helpers.remove(id);
        }
        let cut = cut::first_view(result).map(Arc::new);
        self.has_cut_results |= cut.is_some();
        let stored = Stored::new(result, cut.as_ref().unwrap_or(result));
        self.messages.insert(round + 1 + place, stored);
    }

    /// Adds to what the model sees of the latest message.
    fn add_parts(&mut self, parts: impl IntoIterator<Item = Part>) {
        let Some(latest) = self.messages.last_mut() else {
            return;
        };
        for part in parts {
            Arc::make_mut(&mut latest.shown).parts.push(part);
            latest.added_parts += 1;
        }
    }

    /// What was added to the messages goes with it, since the next front says all that.
    fn end_briefing(&mut self) {
        self.briefing = None;
        for stored in self.messages.iter_mut().filter(|one| one.added_parts > 0) {
            *stored = Stored::new(&stored.whole, &stored.without_added_parts());
        }
        self.renew_lead();
    }

    fn shorten(&mut self, messages: usize, max_bytes: usize) {
        self.end_briefing();
        let summarised = self.summarised();
        for stored in self.messages.iter_mut().take(messages).skip(summarised) {
            if cut::is_worth_shortening(&stored.shown, max_bytes)
                && !self.skills.are_in(&stored.shown)
            {
                stored.shown = cut::shortened(&stored.whole, max_bytes).into();
                self.has_cut_results = true;
            }
        }
    }

    fn drop_reasoning(&mut self) {
        for Stored { shown, .. } in &mut self.messages {
            if shown.native.is_some() {
                Arc::make_mut(shown).native = None;
            }
        }
    }

    fn renew_lead(&mut self) {
        let contexts = self.contexts.iter().map(|context| context.text.trim());
        let skills = self.skills.among_first(self.summarised());
        let introduced = |summary| format!("A summary of our conversation so far:\n\n{summary}");
        let summary = self.summary().map(introduced);
        let about = "Your own notes on tool results that have since been shortened";
        let notes = self.notes().map(|notes| quoted(about, "notes", notes));
        let sections = contexts.chain(skills);
        let sections = sections.chain(summary.as_deref()).chain(notes.as_deref());
        let text = sections.filter(|section| !section.is_empty()).join("\n\n");
        self.lead = (!text.is_empty()).then(|| Lead {
            alone: Message::from_text(Role::User, text).into(),
            joined: None,
        });
    }

    fn join_lead(&mut self) {
        let first = self.after_lead().next();
        let first = first.filter(|first| first.role == Role::User).cloned();
        let Some(lead) = &mut self.lead else { return };
        let known = lead.joined.as_ref().map(|(first, _)| Arc::as_ptr(first));
        if known == first.as_ref().map(Arc::as_ptr) {
            return;
        }
        lead.joined = first.map(|first| {
            let gap = [Part::Text(String::new())];
            let parts = [&lead.alone.parts[..], &gap, &first.parts].concat();
            (first, Message::new(Role::User, parts).into())
        });
    }

    /// The messages that no summary stands for.
    fn after_lead(&self) -> impl Iterator<Item = &Arc<Message>> {
        let first_unsummarised = self.summarised();
        // A question that is still being worked on stays word for word, though its first rounds are summarised.
        let opening = self.opening();
        let is_summarised_mid_turn =
            opening.start < first_unsummarised && first_unsummarised < self.len();
        let kept = if is_summarised_mid_turn {
            opening.start..opening.end.min(first_unsummarised)
        } else {
            0..0
        };
        self.shown(kept)
            .chain(self.shown(first_unsummarised..self.len()))
    }

    /// What the model is sent next.
    pub fn for_model(&self) -> Vec<Arc<Message>> {
        let (lead, replaced) = match &self.lead {
            Some(lead) if let Some((_, both)) = &lead.joined => (Some(both), 1),
            Some(lead) => (Some(&lead.alone), 0),
            None => (None, 0),
        };
        let rest = self.after_lead().skip(replaced);
        lead.into_iter().chain(rest).cloned().collect()
    }

    /// The number of messages, the summarised ones included.
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    /// The messages at these positions, as the model sees them.
    pub fn shown(&self, positions: Range<usize>) -> impl DoubleEndedIterator<Item = &Arc<Message>> {
        let stored = self.messages.get(positions).unwrap_or_default();
        stored.iter().map(|stored| &stored.shown)
    }

    /// As [`Self::shown`], without what the host has added to them.
    pub fn said(&self, positions: Range<usize>) -> impl Iterator<Item = Arc<Message>> {
        let stored = self.messages.get(positions).unwrap_or_default();
        stored.iter().map(Stored::without_added_parts)
    }

    /// Whether the model's list of tools has this name.
    pub fn has_offered(&self, name: &str) -> bool {
        let mut tools = self.briefing.iter().flat_map(|told| told.tools.iter());
        tools.any(|tool| tool.name == name)
    }

    /// The position at which the latest round starts.
    pub fn last_round(&self) -> usize {
        self.start_of_round_at(self.len().saturating_sub(1))
    }

    /// The nearest place to cut, at or before `position`, that does not part a call from its result.
    fn start_of_round_at(&self, position: usize) -> usize {
        let Some(earlier) = self.messages.get(..position.saturating_add(1)) else {
            return self.len();
        };
        let is_start = |stored: &Stored| stored.whole.role != Role::Tool;
        earlier.iter().rposition(is_start).unwrap_or(0)
    }

    /// The calls of the latest round that have no result yet.
    pub fn open_calls(&self) -> Vec<ToolCall> {
        let Some((caller, results)) = self.messages[self.last_round()..].split_first() else {
            return Vec::new();
        };
        let answered: HashSet<_> = results.iter().flat_map(|one| &one.whole.call_id).collect();
        let is_open = |call: &&ToolCall| !answered.contains(&call.id);
        caller.whole.calls().filter(is_open).cloned().collect()
    }

    /// Whether a call of the latest round has gone to its server.
    pub fn was_sent(&self, call_id: &str) -> bool {
        self.sent.contains_key(call_id)
    }

    /// The words for the model, if a call was sent with other arguments than it gave.
    pub fn edit_of(&self, call_id: &str) -> Option<String> {
        let sent = self.edits.get(call_id)?;
        Some(format!(
            "[The user changed the arguments. The call was made with: {sent}]"
        ))
    }

    /// The arguments with which a call was made.
    pub fn arguments_of<'a>(&'a self, call: &'a ToolCall) -> &'a Value {
        self.edits.get(&call.id).unwrap_or(&call.arguments)
    }

    pub fn has_native_call_of(&self, model: &str) -> bool {
        self.native_callers.contains(model)
    }

    pub fn knows_call(&self, call_id: &str) -> bool {
        self.call_numbers.contains_key(call_id)
    }

    /// The number by which the user knows a call. The first is 1.
    pub fn call_number(&self, call_id: &str) -> usize {
        self.call_numbers.get(call_id).copied().unwrap_or_default()
    }

    /// Every message uncut, the summarised ones included.
    pub fn whole(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.messages.iter().map(|stored| &*stored.whole)
    }

    /// The uncut messages of the turn at this index.
    pub fn whole_turn(&self, index: usize) -> impl DoubleEndedIterator<Item = &Message> {
        let start_of = |index| {
            self.turns
                .get(index)
                .map_or(self.len(), |turn: &PastTurn| turn.start)
        };
        let messages = self.messages.get(start_of(index)..start_of(index + 1));
        messages
            .unwrap_or_default()
            .iter()
            .map(|stored| &*stored.whole)
    }

    /// What the model answered in the turn at this index, if it did.
    pub fn answer_in(&self, index: usize) -> Option<String> {
        let last = self.whole_turn(index).next_back()?;
        (last.role == Role::Assistant).then(|| last.text())
    }

    /// The uncut result of a call.
    pub fn whole_result(&self, call_id: &str) -> Option<&Arc<Message>> {
        let mut latest_first = self.messages.iter().rev().map(|stored| &stored.whole);
        latest_first.find(|message| message.call_id.as_deref() == Some(call_id))
    }

    /// Whether a `Shorten` record with these values would gain anything.
    pub fn can_shorten(&self, messages: usize, max_bytes: usize) -> bool {
        self.shown(self.summarised()..messages)
            .any(|message| self.would_shorten(message, max_bytes))
    }

    pub fn would_shorten(&self, message: &Message, max_bytes: usize) -> bool {
        cut::is_worth_shortening(message, max_bytes) && !self.skills.are_in(message)
    }

    pub fn notes(&self) -> Option<&str> {
        let notes = self.notes.last().map(|notes| notes.text.as_str());
        notes.filter(|text| !text.is_empty())
    }

    /// How many messages, from the first, have had their results noted.
    pub fn noted(&self) -> usize {
        self.notes.last().map_or(0, |notes| notes.covers)
    }

    /// Where the job in hand starts. A turn that was stopped is part of it, since the next may say only "go on".
    pub fn start_of_job(&self) -> usize {
        let unanswered = self.turns.iter().rev().take_while(|turn| !turn.is_answered);
        unanswered.last().map_or(self.len(), |turn| turn.start)
    }

    /// How many messages, from the first, the summary stands for.
    pub fn summarised(&self) -> usize {
        self.summaries.last().map_or(0, |summary| summary.covers)
    }

    pub fn summary(&self) -> Option<&str> {
        self.summaries.last().map(|summary| summary.text.as_str())
    }

    pub fn begun(&self) -> usize {
        self.begun
    }

    pub fn turns(&self) -> &[PastTurn] {
        &self.turns
    }

    /// The positions of the messages that opened the latest turn.
    pub fn opening(&self) -> Range<usize> {
        let Some(turn) = self.turns.last() else {
            return 0..0;
        };
        turn.start..turn.start.saturating_add(turn.opening).min(self.len())
    }

    /// Whether this server's `context` has been read.
    pub fn has_context_of(&self, server: &str) -> bool {
        self.contexts
            .iter()
            .any(|context| context.server.as_ref().is_none_or(|name| name == server))
    }

    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    pub fn briefing(&self) -> Option<&Arc<Briefing>> {
        self.briefing.as_ref()
    }

    pub fn loaded_skills(&self) -> &LoadedSkills {
        &self.skills
    }

    /// The tools that `find_tools` has found, oldest first.
    pub fn found_tools(&self) -> &[String] {
        &self.found_tools
    }

    /// Where the data that may be private came from, in the order in which it came.
    pub fn local_data(&self) -> &[Source] {
        &self.local_data
    }

    pub fn has_cut_results(&self) -> bool {
        self.has_cut_results
    }

    /// The tokens of all requests so far.
    pub fn usage(&self) -> Usage {
        self.ledger.usage
    }

    pub fn charges(&self) -> &[Charge] {
        &self.ledger.charges
    }

    pub fn destination(&self) -> Option<&Destination> {
        self.destination.as_deref()
    }
}

/// Whether a response, in any of the three formats, holds a call.
fn has_native_call(response: &Value) -> bool {
    let is_call = |item: &Value| matches!(item["type"].text(), "function_call" | "tool_use");
    let holds_call = |key: &str| response[key].items().iter().any(is_call);
    let calls = response["choices"][0]["message"]["tool_calls"].items();
    !calls.is_empty() || holds_call("output") || holds_call("content")
}

/// Whether a record comes only after every call has its result. Finding one sooner means that there was a crash.
fn ends_round(record: &Record) -> bool {
    match record {
        Record::Message { message } => message.role != Role::Tool,
        Record::Turn { .. }
        | Record::Briefing(_)
        | Record::Addendum(_)
        | Record::Request { .. }
        | Record::End { .. }
        | Record::Shorten { .. }
        | Record::Summary { .. }
        | Record::Notes { .. }
        | Record::Fork { .. }
        | Record::Inherited { .. }
        | Record::Undo => true,
        _ => false,
    }
}
