//! Taking turns back, and bringing them back.
//!
//! What a turn has changed in the world stays. The model is told of that with the user's next message, so that the
//! messages before it stay as a provider has cached them.

use std::mem;

use itertools::{Itertools, chain};

use super::{Digest, History, PastTurn, Stored};
use crate::conversation::Call;
use crate::conversation::loaded_skills::LoadedSkills;
use crate::protocol::Part;
use crate::text::quoted;

/// All that an undo took out of the history.
pub struct Undone {
    turn: PastTurn,
    messages: Vec<Stored>,
    skills: LoadedSkills,
    summaries: Vec<Digest>,
    notes: Vec<Digest>,
    /// The history's untold changes before it.
    untold: Vec<Call>,
}

impl History {
    pub(super) fn undo(&mut self) {
        let remaining = self.changes_after(self.turns.len().saturating_sub(1));
        let Some(turn) = self.turns.pop() else { return };
        self.end_briefing();
        let is_later = |digest: &mut Digest| digest.covers > turn.start;
        self.undone.push(Undone {
            messages: self.messages.split_off(turn.start),
            skills: self.skills.split_off(turn.start),
            summaries: self.summaries.extract_if(.., is_later).collect(),
            notes: self.notes.extract_if(.., is_later).collect(),
            untold: mem::replace(&mut self.untold, remaining),
            turn,
        });
        self.renew_lead();
    }

    pub(super) fn redo(&mut self) {
        let Some(undone) = self.undone.pop() else {
            return;
        };
        self.turns.push(undone.turn);
        self.messages.extend(undone.messages);
        self.skills.append(undone.skills);
        self.summaries.extend(undone.summaries);
        self.notes.extend(undone.notes);
        self.untold = undone.untold;
        self.end_briefing();
    }

    /// The turn that a redo would bring back.
    pub fn latest_undone(&self) -> Option<&PastTurn> {
        self.undone.last().map(|undone| &undone.turn)
    }

    /// The changes that a model would not know of if it had only the first `turns`.
    pub fn changes_after(&self, turns: usize) -> Vec<Call> {
        let later = self.turns.iter().skip(turns);
        let known = later.flat_map(|turn| chain(&turn.told_changes, &turn.changes));
        known.chain(&self.untold).cloned().collect()
    }

    /// The words for the changes that the model has not been told of. They count as told in the latest turn.
    pub(super) fn tell_changes(&mut self) -> Option<Part> {
        let turn = self.turns.last_mut().filter(|_| !self.untold.is_empty())?;
        let about = "\nFrom the host: these calls were made in turns that are no longer part of this conversation. \
            Whatever they changed remains in effect";
        let text = quoted(about, "calls", &self.untold.iter().join("\n"));
        turn.told_changes.append(&mut self.untold);
        Some(Part::Text(text))
    }
}
