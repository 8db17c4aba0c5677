//! From the outcome of each call to the message that answers it. Whatever goes wrong with a call is a
//! result for the model to read.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use itertools::Itertools;

use super::repeats::{Repeats, TELL_AFTER};
use super::{Budget, Inbox, Session};
use crate::protocol::{Event, FIND_TOOLS, Hint, Message, Part, ToolCall};
use crate::tools::{CallError, Company, Effect, Executor, Listener, Outcome, Output};

/// Follows the calls of one turn.
#[derive(Default)]
pub struct Results {
    pub repeats: Repeats,
    budget: Option<Rc<Budget>>,
    /// How many calls have had a result, and how many of those failed.
    finished: usize,
    failed: usize,
    /// The tool of a call of the latest reply that failed.
    last_failure: Option<String>,
    precedence: Precedence,
    /// The latest reply's results as the server gave them, by the call's id, where the model is given another text.
    whole_texts: HashMap<String, String>,
    /// The user hears of each way out once in a turn.
    given_hints: Vec<Hint>,
}

/// Whether the latest reply's calls come before the user's latest message.
#[derive(Default)]
enum Precedence {
    #[default]
    CallsFirst,
    /// A message was in this inbox when the reply ended. It may yet be taken back.
    MessageFirst(Inbox),
    /// A call has been left out for the message, and the later ones may depend on that call.
    GivenWay,
}

impl Results {
    /// Whether the user has sent a message that the model had not seen when it chose the latest calls.
    pub fn is_overtaken(&self) -> bool {
        match &self.precedence {
            Precedence::CallsFirst => false,
            Precedence::MessageFirst(inbox) => inbox.has_news(),
            Precedence::GivenWay => true,
        }
    }

    /// Takes the calls of the next reply, and the session's inbox as it was when the model had chosen them.
    pub fn expect<'c>(&mut self, calls: impl Iterator<Item = &'c ToolCall>, session: &Session) {
        let inbox = &session.inbox;
        self.budget = Some(session.budget.clone());
        self.repeats.expect(calls);
        self.precedence = match inbox.has_news() {
            true => Precedence::MessageFirst(inbox.clone()),
            false => Precedence::CallsFirst,
        };
        self.whole_texts.clear();
        self.last_failure = None;
    }

    /// A result of the latest reply, as the server gave it.
    pub fn whole_text(&self, result: &Message) -> String {
        let whole = result
            .call_id
            .as_ref()
            .and_then(|id| self.whole_texts.get(id));
        whole.cloned().unwrap_or_else(|| result.text())
    }

    /// The tool of a call that failed in the latest reply which had calls, if other calls succeeded.
    pub fn unmended_failure(&self) -> Option<&str> {
        self.last_failure
            .as_deref()
            .filter(|_| !self.have_all_failed())
    }

    fn message_for(&mut self, call: &ToolCall, outcome: &Outcome, executor: &Executor) -> Message {
        let files = executor.files();
        let mut message = match outcome {
            Ok(output) => Message::result(&call.id, output.parts(&files), output.is_error()),
            Err(error) => Message::failure(&call.id, executor.explain(error)),
        };
        let Ok(Output::Tool(result)) = outcome else {
            return message;
        };
        let (for_model, hint) = (result.for_model(), result.hint());
        if for_model.is_some() || hint.is_some() {
            self.whole_texts.insert(call.id.clone(), message.text());
        }
        if let Some(result) = for_model {
            message.parts = files.tool_result(&result);
        }
        if let Some(hint) = hint {
            message.parts.push(Part::Text(format!("[{hint}]")));
        }
        message
    }

    pub fn have_all_failed(&self) -> bool {
        self.finished > 0 && self.failed == self.finished
    }
}

impl Listener for Results {
    fn admit(&mut self, call: &ToolCall, effect: &Effect) -> Result<(), CallError> {
        if let Some(Err(spent)) = self.budget.as_ref().map(|budget| budget.check()) {
            Err(CallError::Impossible(spent.to_string().into()))
        } else if self.is_overtaken() && effect.company() != Company::Reads {
            self.precedence = Precedence::GivenWay;
            Err(CallError::Overtaken)
        } else if self.repeats.is_exhausted(call) {
            Err(CallError::Repeated)
        } else {
            Ok(())
        }
    }

    fn finish(&mut self, call: &ToolCall, outcome: Outcome, executor: &Executor) {
        let mut message = self.message_for(call, &outcome, executor);
        // Finding a tool, or giving way to the user, neither answers anything nor fails to.
        let has_found = call.name == FIND_TOOLS && outcome.is_ok();
        if !has_found && !matches!(outcome, Err(CallError::Overtaken)) {
            self.finished += 1;
            self.failed += usize::from(message.is_error);
            // The user knows of a call that they declined.
            if message.is_error && !matches!(outcome, Err(CallError::Declined(_))) {
                self.last_failure = Some(call.name.clone());
            }
        }
        if !matches!(outcome, Err(CallError::Repeated))
            && let repeats @ TELL_AFTER.. = self.repeats.count(call, &message)
        {
            let note = format!(
                "[You have now made this same call {repeats} times in a row, with the same result. Do not repeat it. \
             Try something else, or answer the user.]"
            );
            // The note comes first, since the end of a long result is cut.
            message.parts.insert(0, Part::Text(note));
        }
        let hint = outcome.err().and_then(|error| error.hint());
        executor.reporter.emit(Event::ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: message.text(),
            is_error: message.is_error,
            number: executor.conversation.history().call_number(&call.id),
        });
        if let Some(hint) = hint
            && self.given_hints.iter().all(|given| *given != hint)
        {
            self.given_hints.push(hint.clone());
            executor
                .reporter
                .warn(hint.after(format!("{} was not run.", call.name)));
        }
        let edit = executor.conversation.history().edit_of(&call.id);
        if let Some(edit) = edit {
            let whole = self.whole_texts.entry(call.id.clone());
            whole.or_insert_with(|| message.text());
            message.parts.insert(0, Part::Text(edit));
        }
        if let Some(note) = note_of_restarts(executor) {
            let whole = self.whole_texts.entry(call.id.clone());
            whole.or_insert_with(|| message.text());
            message.parts.insert(0, Part::Text(note));
        }
        executor.conversation.add_message(message);
    }
}

/// A model would otherwise take an empty basket, or a closed page, for the result of its earlier calls.
fn note_of_restarts(executor: &Executor) -> Option<String> {
    let since = executor
        .conversation
        .told_of_restarts
        .replace(Instant::now());
    let servers = executor.tools.catalog.servers();
    let renewed = servers.filter(|server| server.was_renewed_since(since));
    let names = renewed.map(|server| server.name()).join(" and ");
    (!names.is_empty()).then(|| {
        format!(
            "[The session with the server {names} had ended, and a new one was opened. What the server held in \
            memory from earlier calls may be gone.]"
        )
    })
}
