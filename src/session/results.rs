//! From the outcome of each call to the message that answers it. Whatever goes wrong with a call is a
//! result for the model to read.

use std::collections::HashMap;

use super::Inbox;
use super::repeats::{Repeats, TELL_AFTER};
use crate::config::{MASK, Secrets, Unfilled};
use crate::conversation::Conversation;
use crate::mcp::FileStore;
use crate::protocol::{Event, Message, Part, Reporter, Shortfall, ToolCall};
use crate::tools::{CallError, Effect, Listener, Outcome, Output};

/// Follows the calls of one turn.
pub struct Results<'a> {
    reporter: &'a Reporter,
    secrets: &'a Secrets,
    repeats: Repeats,
    refusal: Option<Shortfall>,
    /// How many calls have had a result, and how many of those failed.
    finished: usize,
    failed: usize,
    /// The tool of a call of the latest reply that failed.
    last_failure: Option<String>,
    /// Whether the user had sent a message when the latest reply ended, which the model has not seen.
    is_overtaken: bool,
    /// The latest reply's results as the server gave them, by the call's id, where the model is given another text.
    whole_texts: HashMap<String, String>,
}

impl<'a> Results<'a> {
    pub fn new(reporter: &'a Reporter, secrets: &'a Secrets) -> Self {
        Self {
            reporter,
            secrets,
            repeats: Repeats::default(),
            refusal: None,
            finished: 0,
            failed: 0,
            last_failure: None,
            is_overtaken: false,
            whole_texts: HashMap::new(),
        }
    }

    /// Takes the calls of the next reply, and the inbox as it was when the model had chosen them.
    pub fn expect<'c>(&mut self, calls: impl Iterator<Item = &'c ToolCall>, inbox: &Inbox) {
        self.repeats.expect(calls);
        self.is_overtaken = !inbox.queued().is_empty();
        self.whole_texts.clear();
        self.last_failure = None;
    }

    pub fn is_overtaken(&self) -> bool {
        self.is_overtaken
    }

    /// A result of the latest reply, as the server gave it.
    pub fn whole_text(&self, result: &Message) -> String {
        let whole = result
            .call_id
            .as_ref()
            .and_then(|id| self.whole_texts.get(id));
        whole.cloned().unwrap_or_else(|| result.text())
    }

    /// The tool that the model keeps calling to no effect, once that has gone on too long.
    pub fn stuck_on(&self) -> Option<&str> {
        self.repeats.stuck_on()
    }

    /// Why a call of this turn was not allowed, if one was not.
    pub fn refusal(&self) -> Option<Shortfall> {
        self.refusal
    }

    /// The tool of a call that failed in the latest reply which had calls, if other calls succeeded.
    pub fn unmended_failure(&self) -> Option<&str> {
        self.last_failure
            .as_deref()
            .filter(|_| !self.have_all_failed())
    }

    pub fn have_all_failed(&self) -> bool {
        self.finished > 0 && self.failed == self.finished
    }
}

impl Listener for Results<'_> {
    fn admit(&mut self, call: &ToolCall, effect: &Effect) -> Result<(), CallError> {
        if self.is_overtaken && effect.runs_alone() {
            Err(CallError::Overtaken)
        } else if self.repeats.is_exhausted(call) {
            Err(CallError::Repeated)
        } else {
            Ok(())
        }
    }

    /// A dying server's stderr may hold its token, which the model is not given.
    fn explain(&mut self, refusal: &CallError, conversation: &mut Conversation) -> String {
        self.refusal = self.refusal.or(match refusal {
            CallError::Unattended { .. } => Some(Shortfall::ApprovalNeeded),
            CallError::Denied(_) | CallError::Declined | CallError::DeclinedBecause(_) => {
                Some(Shortfall::CallRefused)
            }
            _ => None,
        });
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
        // Finding a tool, or giving way to the user, neither answers anything nor fails to.
        let is_aside = matches!(
            outcome,
            Ok(Output::Found { .. }) | Err(CallError::Overtaken)
        );
        // The user knows of a call that they declined.
        let is_declined = matches!(
            outcome,
            Err(CallError::Declined | CallError::DeclinedBecause(_))
        );
        let files = FileStore(conversation.files_folder());
        let for_model = match &outcome {
            Ok(Output::Tool(result)) => result.for_model().map(|result| files.tool_result(&result)),
            _ => None,
        };
        let hint = match &outcome {
            Ok(Output::Tool(result)) => result.hint(),
            _ => None,
        };
        let mut message = match outcome {
            Ok(output) => Message::result(&call.id, output.parts(&files), output.is_error()),
            Err(refusal) => Message::failure(&call.id, self.explain(&refusal, conversation)),
        };
        if for_model.is_some() || hint.is_some() {
            self.whole_texts.insert(call.id.clone(), message.text());
        }
        if let Some(parts) = for_model {
            message.parts = parts;
        }
        message
            .parts
            .extend(hint.map(|hint| Part::Text(format!("[{hint}]"))));
        if !is_aside {
            self.finished += 1;
            self.failed += usize::from(message.is_error);
            if message.is_error && !is_declined {
                self.last_failure = Some(call.name.clone());
            }
        }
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
            text: message.text(),
            is_error: message.is_error,
            hint: None,
            number: conversation.history().call_number(&call.id),
        });
        conversation.add_message(message);
    }
}
