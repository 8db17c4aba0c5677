//! How whoever asked for calls hears of their outcomes.

use super::{CallError, Effect, Outcome};
use crate::conversation::Conversation;
use crate::protocol::ToolCall;

/// Follows the calls of one reply as they run.
pub trait Listener {
    /// Says why a call should not be made after all, now that the calls before it have been.
    fn admit(&mut self, _: &ToolCall, _: &Effect) -> Result<(), CallError> {
        Ok(())
    }

    /// The words for a call that gave no output, which may be a script's.
    fn explain(&mut self, refusal: &CallError, _: &mut Conversation) -> String {
        refusal.to_string()
    }

    /// Takes the outcome of a call. Those that run together finish in any order.
    fn finish(&mut self, call: &ToolCall, outcome: Outcome, conversation: &mut Conversation);
}

/// Keeps the outcome of a call that is made alone.
pub(super) struct OnlyOutcome(pub Outcome);

impl Listener for OnlyOutcome {
    fn finish(&mut self, _: &ToolCall, outcome: Outcome, _: &mut Conversation) {
        self.0 = outcome;
    }
}
