//! The answers to one server's forms: those that a test has prepared, and those that the user has given.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde_json::Value;

/// Each answer is a result of `elicitation/create`.
#[derive(Default)]
pub struct Forms {
    prepared: Mutex<VecDeque<Value>>,
    given: Mutex<Vec<Value>>,
}

impl Forms {
    /// These are sent, in order, in place of asking the user.
    pub fn prepare(&self, answers: Vec<Value>) {
        *self.prepared.lock() = answers.into();
    }

    /// Returns whether any was left.
    pub fn discard_prepared(&self) -> bool {
        !std::mem::take(&mut *self.prepared.lock()).is_empty()
    }

    pub(super) fn next_prepared(&self) -> Option<Value> {
        self.prepared.lock().pop_front()
    }

    pub(super) fn note_given(&self, answer: &Value) {
        self.given.lock().push(answer.clone());
    }

    /// The answers that have been sent since this was last called, for the recording.
    pub fn take_given(&self) -> Vec<Value> {
        std::mem::take(&mut self.given.lock())
    }
}
