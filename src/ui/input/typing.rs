//! All that the user types while the host works, kept so that none of it is lost.
//!
//! A message goes to the session's inbox, and reaches the model at the turn's next step. A command that only
//! looks is answered at once. Any other, and any line after it, waits for the prompt. Whatever has not been sent when the work fails goes back to the draft.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anstyle::Style;
use tokio::time::Instant;

use super::completion::Completions;
use super::draft::{Action, Draft};
use super::keys::Keys;
use super::suggestions::Suggestions;
use crate::host::{Effort, Inbox};
use crate::platform::Terminal;
use crate::text::foreign::{self, one_line};
use crate::text::prefix;
use crate::ui::screen::{DIM, Layout, WARNING};

/// After this long with no key, the user has stopped typing.
const PAUSE: Duration = Duration::from_millis(700);
const MAX_DRAFT_ROWS: usize = 6;

/// Whether a line is a message, given the names of the prompts.
pub type MessageTest = fn(&str, &[String]) -> bool;

/// The user's side of a chat, while it is not their turn.
pub struct Typing {
    keys: Keys,
    pub inbox: Inbox,
    /// Whether a line is for the model.
    is_message: MessageTest,
    pub prompts: Vec<String>,
    /// The keys after one that has asked for something.
    unread: String,
    draft: Draft,
    /// What stands beneath the draft until the next key.
    offers: Suggestions,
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
    /// Tab.
    Complete,
    /// A command, which [`Typing::queue`] takes back unless it only looks.
    Command(String),
}

impl Typing {
    pub fn new(terminal: Arc<Terminal>, inbox: Inbox, is_message: MessageTest) -> Self {
        Self {
            keys: Keys::new(terminal),
            inbox,
            is_message,
            prompts: Vec::new(),
            unread: String::new(),
            draft: Draft::default(),
            offers: Suggestions::default(),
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
        if self.unread.is_empty() {
            self.unread = self.keys.next().await;
        }
        self.act()
    }

    fn act(&mut self) -> Wish {
        self.last_key = Instant::now();
        self.offers = Suggestions::default();
        match self.draft.feed(&mut self.unread) {
            None | Some(Action::End) => {}
            Some(Action::Cancel) => return Wish::Cancel,
            Some(Action::Complete) => return Wish::Complete,
            Some(Action::Recall) => self.take_back(),
            Some(Action::Submit(line)) if line.trim().is_empty() => return Wish::Skip,
            Some(Action::Submit(line)) if !(self.is_message)(&line, &self.prompts) => {
                return Wish::Command(line);
            }
            Some(Action::Submit(line)) if self.for_prompt.is_empty() => {
                self.inbox.steer(line.trim())
            }
            Some(Action::Submit(line)) => self.queue(line),
        }
        Wish::Nothing
    }

    /// Keeps a line for the prompt.
    pub fn queue(&mut self, line: String) {
        self.for_prompt.push_back(line);
    }

    /// Moves the latest queued line into an empty draft.
    fn take_back(&mut self) {
        if self.draft.is_empty()
            && let Some(line) = self
                .for_prompt
                .pop_back()
                .or_else(|| self.inbox.take_latest())
        {
            self.draft.insert(&line);
        }
    }

    /// Completes the word before the cursor, and lists the candidates if there are several.
    pub async fn complete(&mut self, completions: &Completions<'_>) {
        let found = completions
            .suggest(self.draft.before(), Effort::Local)
            .await;
        let completed = found.completed(&self.draft.before()[found.start..]);
        self.draft.replace_from(found.start, &completed);
        if found.candidates.len() > 1 {
            self.offers = found;
        }
    }

    /// Whether the name of a command is being typed.
    pub fn wants_menu(&self) -> bool {
        let typed = self.draft.before();
        typed.starts_with('/') && !typed.contains(char::is_whitespace)
    }

    pub async fn show_menu(&mut self, completions: &Completions<'_>) {
        self.offers = completions
            .suggest(self.draft.before(), Effort::Instant)
            .await;
    }

    /// When the user will have stopped typing, if they are in the middle of a line. A question waits till
    /// then, so that the end of a word cannot answer it.
    pub fn busy_until(&mut self) -> Option<Instant> {
        self.catch_up();
        let end = self.last_key + PAUSE;
        (!self.draft.is_empty() && end > Instant::now()).then_some(end)
    }

    fn catch_up(&mut self) {
        self.unread += &self.keys.take();
        while !self.unread.is_empty() {
            if let Wish::Command(line) = self.act() {
                self.queue(line);
            }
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
        let (messages, commands): (Vec<_>, _) =
            waiting.partition(|line| (self.is_message)(line, &self.prompts));
        let mut lines = self.inbox.take_steering();
        lines.extend(messages);
        lines.extend((!self.draft.is_empty()).then(|| self.draft.take()));
        self.draft.insert(&lines.join("\n"));
        commands
    }

    /// Keeps what was typed at a question that was then cancelled.
    pub fn keep(&mut self, text: &str) {
        if !text.is_empty() && !self.draft.is_empty() {
            self.draft.insert("\n");
        }
        self.draft.insert(text);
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
        if self
            .for_prompt
            .iter()
            .any(|line| (self.is_message)(line, &self.prompts))
        {
            rows.push(layout.style(
                WARNING,
                &layout.fit("  What follows a command waits for the turn to end."),
            ));
        }
        if !self.draft.is_empty() {
            rows.extend(self.draft_rows(layout).iter().map(|row| format!("› {row}")));
        } else if !rows.is_empty() {
            rows.push(layout.dim_row("  ↑ takes it back"));
        }
        rows.extend(
            self.offers
                .rows(layout)
                .iter()
                .map(|row| layout.style(DIM, row)),
        );
        rows
    }

    /// The rows around the cursor. No more is looked at than could fill them, however much was pasted.
    fn draft_rows(&self, layout: Layout) -> Vec<String> {
        let enough = MAX_DRAFT_ROWS * layout.width.unwrap_or(80) * size_of::<char>();
        let before = self.draft.before();
        let before = foreign::clean(
            &before[before.floor_char_boundary(before.len().saturating_sub(enough))..],
        );
        let after = foreign::clean(prefix(self.draft.after(), enough));
        let rows_to_cursor = layout.wrap(&format!("{before}▏"), 3).len();
        let text = match after.chars().next() {
            Some(next) if layout.has_colour && !next.is_whitespace() => {
                let (under_cursor, rest) = after.split_at(next.len_utf8());
                before + &layout.style(Style::new().invert(), under_cursor) + rest
            }
            _ => format!("{before}▏{after}"),
        };
        let rows = layout.wrap(&text, 3).into_iter();
        rows.skip(rows_to_cursor.saturating_sub(MAX_DRAFT_ROWS))
            .take(MAX_DRAFT_ROWS)
            .collect()
    }
}
