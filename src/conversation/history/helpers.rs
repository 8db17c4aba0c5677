//! What a helper's records mean for the conversation that it helps.
//!
//! Its messages stay its own. Its costs, its changes and its local data count here too. Until its answer has come,
//! its history is kept, so that a helper which was stopped can say how far it got and go on from there.

use itertools::{Itertools, chain};

use super::{History, Stored};
use crate::conversation::{Call, Line, Record};
use crate::protocol::{Message, Part, ToolCall};

impl History {
    /// Takes the next line, whoever's it is.
    pub fn apply_line(&mut self, line: &Line) {
        let Some(call_id) = &line.helper else {
            return self.apply(&line.record);
        };
        let helper = self.helpers.entry(call_id.clone()).or_default();
        let known = helper.charges().len();
        helper.apply(&line.record);
        if let Some(charge) = helper.charges().get(known) {
            self.ledger.add(charge.clone());
        }
        match &line.record {
            Record::LocalData { source } => self.note_local_data(source),
            Record::Call(call) => self.note_change(call),
            _ => {}
        }
    }

    /// The result for a call that has none, because of `cause`. `outcome` is what is said where no helper says more.
    pub fn lacking_result(&self, call_id: &str, cause: &str, outcome: &str) -> Message {
        let Some(helper) = self.helpers.get(call_id) else {
            let edit = self.edit_of(call_id);
            return Message::failure(call_id, chain([cause, outcome], edit.as_deref()).join(" "));
        };
        let last = helper.turns.len().checked_sub(1);
        let answered = last.filter(|last| helper.turns[*last].is_answered);
        if let Some(answer) = answered.and_then(|last| helper.answer_in(last)) {
            return Message::result(call_id, vec![Part::Text(answer)], false);
        }
        let describe = |change: &Call| {
            let outcome = match helper.whole_result(&change.id) {
                Some(result) if !result.is_error => "done",
                _ => "it failed, or its outcome is unknown",
            };
            format!("\n- {change} ({outcome})")
        };
        let changes = helper.changes_after(0).iter().map(describe).join("");
        let changes = match changes.is_empty() {
            true => "It has changed nothing.".into(),
            false => format!("It made these changes, which must not be made twice:{changes}"),
        };
        let words = format!(
            "{cause} The helper did not finish. Delegate the same task in the same words, and it goes on from where \
             it was. {changes}"
        );
        Message::failure(call_id, words)
    }

    /// The history of the helper that last had the task of `call`, if it was stopped.
    pub fn stopped_helper(&self, call: &ToolCall) -> Option<&History> {
        let earlier = self.messages[..self.last_round()].iter();
        let mut calls = earlier
            .flat_map(|stored| stored.whole.calls())
            .collect_vec();
        calls.retain(|other| other.name == call.name && other.arguments == call.arguments);
        // A call that started no helper, such as a denied one, says nothing about the task.
        let has_run = |other: &&&ToolCall| {
            let result = self.whole_result(&other.id);
            self.helpers.contains_key(&other.id) || result.is_some_and(|result| !result.is_error)
        };
        self.helpers.get(&calls.iter().rfind(has_run)?.id)
    }

    /// The records that give the next helper these messages, and the changes that they made.
    pub fn as_records(&self) -> Vec<Record> {
        let task = self.turns.first().map(|turn| turn.question.clone());
        let turn = task.map(|question| Record::Turn {
            question,
            opening: 1,
        });
        let message = |stored: &Stored| Record::Message {
            message: stored.whole.clone(),
        };
        let changes = Record::Inherited {
            changes: self.changes_after(0),
        };
        chain!(turn, self.messages.iter().map(message), [changes]).collect()
    }
}
