//! From the outcome of each call to the message that answers it. Whatever goes wrong with a call is a
//! result for the model to read.

use super::repeats::{Repeats, TELL_AFTER};
use crate::config::secrets::{MASK, Secrets, Unfilled};
use crate::conversation::Conversation;
use crate::event::{Event, Reporter};
use crate::mcp::content::FileStore;
use crate::message::{Message, Part, ToolCall, text_of};
use crate::tools::{CallError, Listener, Outcome, Output};

/// Follows the calls of one turn.
pub struct Results<'a> {
    reporter: &'a Reporter,
    secrets: &'a Secrets,
    repeats: Repeats,
    lacked_approval: bool,
}

impl<'a> Results<'a> {
    pub fn new(reporter: &'a Reporter, secrets: &'a Secrets) -> Self {
        Self {
            reporter,
            secrets,
            repeats: Repeats::default(),
            lacked_approval: false,
        }
    }

    /// Takes the calls of the next reply.
    pub fn expect<'c>(&mut self, calls: impl Iterator<Item = &'c ToolCall>) {
        self.repeats.expect(calls);
    }

    /// The tool that the model keeps calling to no effect, once that has gone on too long.
    pub fn stuck_on(&self) -> Option<&str> {
        self.repeats.stuck_on()
    }

    /// Whether a call was refused only because nobody was there to approve it.
    pub fn lacked_approval(&self) -> bool {
        self.lacked_approval
    }
}

impl Listener for Results<'_> {
    fn admits(&mut self, call: &ToolCall) -> bool {
        !self.repeats.is_exhausted(call)
    }

    /// A dying server's stderr may hold its token, which the model is not given.
    fn explain(&mut self, refusal: &CallError, conversation: &mut Conversation) -> String {
        self.lacked_approval |= matches!(refusal, CallError::Unattended);
        let words = refusal.to_string();
        let masked = self.secrets.mask(&words);
        if masked != words {
            let mut unfilled = Unfilled::default();
            unfilled.add(MASK);
            conversation.add_unfilled(unfilled);
        }
        masked.into_owned()
    }

    fn finish(&mut self, call: &ToolCall, outcome: Outcome, conversation: &mut Conversation) {
        let is_repeat = matches!(outcome, Err(CallError::Repeated));
        let files = FileStore(conversation.files_folder());
        let for_model = match &outcome {
            Ok(Output::Tool(result)) => result.for_model().map(|result| files.tool_result(&result)),
            _ => None,
        };
        let mut message = match outcome {
            Ok(output) => Message::result(&call.id, output.parts(&files), output.is_error()),
            Err(refusal) => Message::failure(&call.id, self.explain(&refusal, conversation)),
        };
        let for_user =
            for_model.map(|parts| text_of(&std::mem::replace(&mut message.parts, parts)));
        let repeats = if is_repeat {
            0
        } else {
            self.repeats.count(call, &message)
        };
        if repeats >= TELL_AFTER {
            let note = format!(
                "[You have now made this same call {repeats} times in a row, with the same result. Do not repeat it. \
                 Try something else, or answer the user.]"
            );
            // The note comes first, since the end of a long result is cut.
            message.parts.insert(0, Part::Text(note));
        }
        self.reporter.emit(Event::ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: for_user.unwrap_or_else(|| message.text()),
            is_error: message.is_error,
            number: conversation.history().call_number(&call.id),
        });
        conversation.add_message(message);
    }
}
