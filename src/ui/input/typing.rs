//! All that the user types while the host works, kept so that none of it is lost.
//!
//! A message goes to the agent's inbox, and reaches the model at the turn's next step. A command, and any
//! line after it, waits for the prompt. Whatever has not been sent when the work fails goes back to the draft.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anstyle::Style;
use tokio::time::Instant;

use super::draft::{Action, Draft};
use super::keys::Keys;
use crate::host::Inbox;
use crate::platform::Terminal;
use crate::text::foreign::{self, one_line};
use crate::ui::screen::Layout;

/// After this long with no key, the user has stopped typing.
const PAUSE: Duration = Duration::from_millis(700);
const MAX_DRAFT_ROWS: usize = 6;

/// The user's side of a chat, while it is not their turn.
pub struct Typing {
    keys: Keys,
    pub inbox: Inbox,
    /// Whether a line is for the model.
    is_message: fn(&str) -> bool,
    draft: Draft,
    for_prompt: VecDeque<String>,
    last_key: Instant,
}

/// What some keys ask of the console.
#[derive(PartialEq, Eq)]
pub enum Wish {
    Nothing,
    Cancel,
    /// Enter on an empty line.
    Skip,
}

impl Typing {
    pub fn new(terminal: Arc<Terminal>, inbox: Inbox, is_message: fn(&str) -> bool) -> Self {
        Self {
            keys: Keys::new(terminal),
            inbox,
            is_message,
            draft: Draft::default(),
            for_prompt: VecDeque::new(),
            last_key: Instant::now(),
        }
    }

    /// Stops the terminal from echoing what is typed.
    pub fn listen(&mut self) {
        self.keys.listen();
    }

    /// Waits for keys, and acts on them. Dropping the future loses none.
    pub async fn next(&mut self) -> Wish {
        let keys = self.keys.next().await;
        self.act(&keys)
    }

    fn act(&mut self, keys: &str) -> Wish {
        self.last_key = Instant::now();
        match self.draft.feed(keys) {
            None => {}
            Some(Action::Cancel) => return Wish::Cancel,
            Some(Action::Submit(line)) if line.trim().is_empty() => return Wish::Skip,
            Some(Action::Submit(line)) => {
                if self.for_prompt.is_empty() && (self.is_message)(&line) {
                    self.inbox.steer(line.trim());
                } else {
                    self.for_prompt.push_back(line);
                }
            }
        }
        Wish::Nothing
    }

    /// When the user will have stopped typing, if they are in the middle of a line. A question waits till
    /// then, so that the end of a word cannot answer it.
    pub fn busy_until(&mut self) -> Option<Instant> {
        self.catch_up();
        let end = self.last_key + PAUSE;
        (!self.draft.is_empty() && end > Instant::now()).then_some(end)
    }

    fn catch_up(&mut self) {
        let keys = self.keys.take();
        if !keys.is_empty() {
            self.act(&keys);
        }
    }

    /// After work that succeeded: the messages that it did not take start the next turn.
    pub fn pass_on(&mut self) {
        self.catch_up();
        let messages = self.inbox.take_steering();
        if !messages.is_empty() {
            self.for_prompt.push_front(messages.join("\n"));
        }
    }

    /// After work that failed or was cancelled: nothing more is sent until the user has seen it again.
    /// Returns the commands that were waiting, which cannot stand in one message with the rest.
    pub fn hold_back(&mut self) -> Vec<String> {
        self.catch_up();
        let waiting = self.for_prompt.drain(..);
        let (messages, commands): (Vec<_>, _) = waiting.partition(|line| (self.is_message)(line));
        let mut lines = self.inbox.take_steering();
        lines.extend(messages);
        lines.extend((!self.draft.is_empty()).then(|| self.draft.take()));
        self.draft.before = lines.join("\n");
        commands
    }

    /// Keeps what was typed at a question that was then cancelled.
    pub fn keep(&mut self, text: String) {
        if !text.is_empty() {
            self.for_prompt.push_back(text);
        }
    }

    /// The next line that was entered ahead.
    pub fn take_line(&mut self) -> Option<String> {
        self.for_prompt.pop_front()
    }

    pub fn take_draft(&mut self) -> String {
        self.draft.take()
    }

    /// The rows that stand beneath the reply: what is queued, and then the draft with its cursor.
    pub fn rows(&self, layout: Layout) -> Vec<String> {
        let row = |line: &String| layout.dim_row(&format!("queued: {}", one_line(line)));
        let steering = self.inbox.queued();
        let mut rows: Vec<String> = steering.iter().chain(&self.for_prompt).map(row).collect();
        if !self.draft.is_empty() {
            let draft = layout.wrap(&self.draft_with_cursor(layout), 3);
            let hidden = draft.len().saturating_sub(MAX_DRAFT_ROWS);
            rows.extend(draft.iter().skip(hidden).map(|row| format!("› {row}")));
        }
        rows
    }

    fn draft_with_cursor(&self, layout: Layout) -> String {
        let before = foreign::clean(&self.draft.before);
        let after = foreign::clean(&self.draft.after);
        match after.chars().next() {
            Some(next) if layout.has_colour && !next.is_whitespace() => {
                let (under_cursor, rest) = after.split_at(next.len_utf8());
                before + &layout.style(Style::new().invert(), under_cursor) + rest
            }
            _ => format!("{before}▏{after}"),
        }
    }
}
