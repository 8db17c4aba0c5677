//! Finding out which answers to forms were a call's own, where other calls were open at the time.

use std::collections::{HashSet, VecDeque};

use serde_json::{Value, json};

use crate::json::Lenient;
use crate::mcp::SHARED;

/// Each try makes the call again.
const MAX_TRIES: usize = 200;

/// The ways to choose a call's answers from those that were recorded with it. Their order always stays.
pub struct AnswerChoices<'a> {
    recorded: &'a [Value],
    /// Each is the positions of some answers. The call takes as many of them as it shows forms.
    untried: VecDeque<Vec<usize>>,
    seen: HashSet<Vec<usize>>,
    present: Vec<usize>,
}

impl<'a> AnswerChoices<'a> {
    pub fn new(recorded: &'a [Value]) -> Self {
        Self {
            recorded,
            untried: VecDeque::new(),
            seen: HashSet::new(),
            present: (0..recorded.len()).collect(),
        }
    }

    fn is_shared(&self, position: usize) -> bool {
        self.recorded[position].get(SHARED).is_some()
    }

    /// The answers of the present choice, as a server gets them.
    pub fn answers(&self) -> VecDeque<Value> {
        let unmarked = |position: &usize| {
            let fields = self.recorded[*position].entries();
            fields
                .filter(|(key, _)| *key != SHARED)
                .map(|(key, value)| (key, value.clone()))
                .collect()
        };
        let mut answers: VecDeque<Value> = self.present.iter().map(unmarked).collect();
        // A wrong choice may leave too few, which is no reason to ask the user.
        let left_out = self.recorded.len() - self.present.len();
        answers.extend(vec![json!({"action": "cancel"}); left_out]);
        answers
    }

    /// Goes on to another choice, after the call has taken `used` of the answers. Returns whether there is one.
    pub fn advance(&mut self, used: usize) -> bool {
        for place in 0..used.min(self.present.len()) {
            let mut fewer = self.present.clone();
            let is_doubtful = self.is_shared(fewer.remove(place));
            if is_doubtful
                && fewer.len() >= used
                && self.seen.len() < MAX_TRIES
                && self.seen.insert(fewer.clone())
            {
                self.untried.push_back(fewer);
            }
        }
        let Some(next) = self.untried.pop_front() else {
            return false;
        };
        self.present = next;
        true
    }
}
