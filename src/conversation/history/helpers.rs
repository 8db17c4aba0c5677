//! What a helper's records mean for the conversation that it helps.
//!
//! Its messages stay its own. Its costs, its changes and its local data count here too. Until its answer has come,
//! its past is kept, so that a helper which was stopped can say how far it got and go on from there.

use itertools::{Itertools, chain};

use super::History;
use crate::conversation::{Line, Record};
use crate::protocol::{Message, Part, ToolCall};

#[derive(Default)]
pub struct HelperPast {
    history: History,
    /// Those of its records that decide what its model sees.
    records: Vec<Record>,
}

impl History {
    /// Takes the next line, whoever's it is.
    pub fn apply_line(&mut self, line: &Line) {
        let Some(call_id) = &line.helper else {
            return self.apply(&line.record);
        };
        let helper = self.helpers.entry(call_id.clone()).or_default();
        let known = helper.history.charges().len();
        helper.history.apply(&line.record);
        if let Some(charge) = helper.history.charges().get(known) {
            self.ledger.add(charge.clone());
        }
        match &line.record {
            Record::LocalData { source } => self.note_local_data(source),
            Record::Call(call) => self.note_change(call),
            Record::Context { .. }
            | Record::Turn { .. }
            | Record::Message { .. }
            | Record::Skill { .. }
            | Record::Found { .. }
            | Record::Notes { .. }
            | Record::Shorten { .. }
            | Record::Summary { .. }
            | Record::DropReasoning => helper.records.push(line.record.clone()),
            _ => {}
        }
    }

    pub fn has_stopped_helpers(&self) -> bool {
        !self.helpers.is_empty()
    }

    /// The result for a `delegate` call that has none because of `cause`, if its helper had begun.
    pub(super) fn result_of_helper(&self, call_id: &str, cause: &str) -> Option<Message> {
        let helper = &self.helpers.get(call_id)?.history;
        let last = helper.turns.len().checked_sub(1)?;
        if let Some(answer) = helper
            .answer_in(last)
            .filter(|_| helper.turns[last].is_answered)
        {
            return Some(Message::result(call_id, vec![Part::Text(answer)], false));
        }
        let words = format!(
            "{cause} The helper did not finish. If its task is still wanted, delegate it in the same words, and it \
             goes on from where it was. {}",
            helper.report_of_changes(|_| true)
        );
        Some(Message::failure(call_id, words))
    }

    /// The records by which a helper goes on from the one that last had the task of `call`, if that was stopped.
    pub fn inheritance_of(&self, call: &ToolCall) -> Option<Vec<Record>> {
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
        let HelperPast { history, records } = self.helpers.get(&calls.iter().rfind(has_run)?.id)?;
        let changes = Record::Inherited {
            changes: history.changes_after(0),
            done: history.done.iter().cloned().sorted().collect(),
        };
        Some(chain(records.iter().cloned(), [changes]).collect())
    }
}
