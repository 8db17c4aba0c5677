//! The line that the user types during a turn, or at a question.
//!
//! rustyline cannot share the screen with a reply that is streaming in, nor give up a read when a question lapses.
//! So the raw keys come here, and edit rustyline's own buffer as they would at the prompt.

use std::mem;
use std::sync::LazyLock;

use regex::Regex;
use rustyline::line_buffer::{ChangeListener, DeleteListener, Direction, LineBuffer, WordAction};
use rustyline::{At, Movement, Word};

use super::completion::can_complete;
use crate::text::pattern;

/// One key, which is an escape sequence, a line ending or a control, or else a run of text.
static KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\x1b(?:\[[0-?]*[@-~]|O.|.)?|\r\n|\P{Cc}+|."));
const MAX_UNDO: usize = 100;

/// The text so far, with its cursor.
pub struct Draft {
    line: LineBuffer,
    /// The buffer does not grow by itself.
    capacity: usize,
    killed: Killed,
    /// The text and the cursor before each change that can be undone.
    earlier: Vec<(String, usize)>,
    latest: Option<EditKind>,
}

/// What a key asks for, besides a change of the text.
#[derive(Debug, PartialEq)]
pub enum Action {
    Submit(String),
    Cancel,
    Complete,
    /// Up or Ctrl-P, with no line above.
    Recall,
    /// Ctrl-D, with no text.
    End,
}

/// A run of changes of one kind is undone, or yanked, as one.
#[derive(Clone, Copy, PartialEq)]
enum EditKind {
    Typing,
    Killing,
    Other,
}

/// The text that Ctrl-Y brings back.
#[derive(Default)]
struct Killed {
    text: String,
    is_killing: bool,
}

impl Default for Draft {
    fn default() -> Self {
        Self {
            line: LineBuffer::with_capacity(0),
            capacity: 0,
            killed: Killed::default(),
            earlier: Vec::new(),
            latest: None,
        }
    }
}

impl Draft {
    /// Takes keys up to the first that asks for something, and leaves the rest in `keys`.
    ///
    /// They have come together, so an Enter with more after it is part of a paste, and so is a Tab after that.
    pub fn feed(&mut self, keys: &mut String) -> Option<Action> {
        let all = mem::take(keys);
        let is_paste =
            all.trim_end_matches(['\r', '\n']).contains(['\r', '\n']) || all.contains("\x1b[200~");
        for key in KEY.find_iter(&all) {
            let action = match key.as_str() {
                "\r" | "\n" | "\r\n" if key.end() == all.len() => Action::Submit(self.take()),
                "\x1b" | "\x1b\x1b" => Action::Cancel,
                "\t" if all == "\t" || (!is_paste && can_complete(self.before())) => {
                    Action::Complete
                }
                "\x04" if self.is_empty() => Action::End,
                "\x1b[A" | "\x1bOA" | "\x10" if !self.before().contains('\n') => Action::Recall,
                key => {
                    self.edit(key);
                    continue;
                }
            };
            *keys = all[key.end()..].into();
            return Some(action);
        }
        None
    }

    fn edit(&mut self, key: &str) {
        use Movement::{
            BackwardChar, BackwardWord, BeginningOfLine, EndOfLine, ForwardChar, ForwardWord,
        };
        match key {
            // The last two are the forms of Shift-Enter.
            "\r" | "\n" | "\r\n" | "\x1b\r" | "\x1b[13;2u" | "\x1b[27;2;13~" => self.insert("\n"),
            "\x7f" | "\x08" => self.delete(EditKind::Other, BackwardChar(1)),
            "\x1b[3~" | "\x04" => self.delete(EditKind::Other, ForwardChar(1)),
            "\x15" => self.delete(EditKind::Killing, BeginningOfLine),
            "\x0b" => self.delete(EditKind::Killing, EndOfLine),
            "\x17" => self.delete(EditKind::Killing, BackwardWord(1, Word::Big)),
            "\x1b\x7f" | "\x1b\x08" => self.delete(EditKind::Killing, BackwardWord(1, Word::Emacs)),
            "\x1bd" => self.delete(EditKind::Killing, ForwardWord(1, At::AfterEnd, Word::Emacs)),
            "\x19" => {
                self.latest = None;
                self.insert(&self.killed.text.clone());
            }
            "\x14" => self.change(EditKind::Other, |line, killed| line.transpose_chars(killed)),
            "\x1bt" => self.change(EditKind::Other, |line, killed| {
                line.transpose_words(1, killed)
            }),
            "\x1bc" => self.change(EditKind::Other, |line, killed| {
                line.edit_word(WordAction::Capitalize, killed)
            }),
            "\x1bl" => self.change(EditKind::Other, |line, killed| {
                line.edit_word(WordAction::Lowercase, killed)
            }),
            "\x1bu" => self.change(EditKind::Other, |line, killed| {
                line.edit_word(WordAction::Uppercase, killed)
            }),
            "\x1f" if let Some((text, cursor)) = self.earlier.pop() => {
                self.line.update(&text, cursor, &mut self.killed);
                self.latest = None;
            }
            _ if key == "\t" || !key.starts_with(char::is_control) => {
                // Typing is undone a word at a time.
                self.latest
                    .take_if(|_| !key.starts_with(char::is_alphanumeric));
                self.insert(key)
            }
            _ => self.move_cursor(key),
        }
    }

    fn move_cursor(&mut self, key: &str) {
        self.latest = None;
        let line = &mut self.line;
        match key {
            "\x1b[D" | "\x1bOD" | "\x02" => _ = line.move_backward(1),
            "\x1b[C" | "\x1bOC" | "\x06" => _ = line.move_forward(1),
            "\x1b[H" | "\x1bOH" | "\x1b[1~" | "\x1b[7~" | "\x01" => _ = line.move_home(),
            "\x1b[F" | "\x1bOF" | "\x1b[4~" | "\x1b[8~" | "\x05" => _ = line.move_end(),
            "\x1bb" | "\x1b[1;5D" | "\x1b[1;3D" => _ = line.move_to_prev_word(Word::Emacs, 1),
            "\x1bf" | "\x1b[1;5C" | "\x1b[1;3C" => {
                _ = line.move_to_next_word(At::AfterEnd, Word::Emacs, 1)
            }
            "\x1b[A" | "\x1bOA" | "\x10" => self.move_to_line(|before, _| before.rfind('\n')),
            "\x1b[B" | "\x1bOB" | "\x0e" => {
                self.move_to_line(|before, after| Some(before.len() + after.find('\n')? + 1))
            }
            _ => {}
        }
    }

    /// Keeps the column. `somewhere` gives a position in that line, from the text before and after the cursor.
    fn move_to_line(&mut self, somewhere: fn(&str, &str) -> Option<usize>) {
        let column = self
            .before()
            .chars()
            .rev()
            .take_while(|c| *c != '\n')
            .count();
        let Some(position) = somewhere(self.before(), self.after()) else {
            return;
        };
        self.line.set_pos(position);
        self.line.move_home();
        let skipped = self.after().chars().take_while(|c| *c != '\n').take(column);
        let bytes: usize = skipped.map(char::len_utf8).sum();
        self.line.set_pos(self.line.pos() + bytes);
    }

    pub fn insert(&mut self, text: &str) {
        let needed = self.line.len() + text.len();
        // Changing a word's case can make it three times as long.
        if needed * 3 > self.capacity {
            self.capacity = needed * 6;
            let old = mem::replace(&mut self.line, LineBuffer::with_capacity(self.capacity));
            self.line.update(&old, old.pos(), &mut self.killed);
        }
        self.change(EditKind::Typing, |line, killed| {
            line.yank(text, 1, killed).is_some()
        });
    }

    /// Puts `text` in place of what stands between `start` and the cursor.
    pub fn replace_from(&mut self, start: usize, text: &str) {
        self.change(EditKind::Other, |line, killed| {
            line.delete_range(start..line.pos(), killed);
            true
        });
        self.insert(text);
    }

    fn delete(&mut self, kind: EditKind, extent: Movement) {
        if kind == EditKind::Killing && self.latest != Some(kind) {
            self.killed.text.clear();
        }
        self.change(kind, |line, killed| line.kill(&extent, killed));
    }

    fn change(&mut self, kind: EditKind, make: impl FnOnce(&mut LineBuffer, &mut Killed) -> bool) {
        let goes_on = kind == EditKind::Typing && self.latest == Some(kind);
        let earlier = (!goes_on).then(|| (self.line.as_str().to_owned(), self.line.pos()));
        if make(&mut self.line, &mut self.killed) {
            // Undoing a deletion leaves the cursor after the text that comes back.
            let earlier =
                earlier.map(
                    |(text, cursor)| match text.len().checked_sub(self.line.len()) {
                        Some(deleted @ 1..) if text.is_char_boundary(self.line.pos() + deleted) => {
                            (text, self.line.pos() + deleted)
                        }
                        _ => (text, cursor),
                    },
                );
            self.earlier.extend(earlier);
            self.earlier
                .drain(..self.earlier.len().saturating_sub(MAX_UNDO));
        }
        self.latest = Some(kind);
    }

    pub fn before(&self) -> &str {
        &self.line[..self.line.pos()]
    }

    pub fn after(&self) -> &str {
        &self.line[self.line.pos()..]
    }

    pub fn is_empty(&self) -> bool {
        self.line.is_empty()
    }

    /// Returns the whole text, and leaves none.
    pub fn take(&mut self) -> String {
        mem::take(self).line.into_string()
    }
}

impl DeleteListener for Killed {
    fn start_killing(&mut self) {
        self.is_killing = true;
    }

    fn delete(&mut self, _: usize, text: &str, direction: Direction) {
        match direction {
            _ if !self.is_killing => {}
            Direction::Forward => self.text.push_str(text),
            Direction::Backward => self.text.insert_str(0, text),
        }
    }

    fn stop_killing(&mut self) {
        self.is_killing = false;
    }
}

impl ChangeListener for Killed {
    fn insert_char(&mut self, _: usize, _: char) {}
    fn insert_str(&mut self, _: usize, _: &str) {}
    fn replace(&mut self, _: usize, _: &str, _: &str) {}
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn press(draft: &mut Draft, keys: &str) -> Option<Action> {
        draft.feed(&mut keys.into())
    }

    #[test]
    fn a_line_can_be_put_right() {
        let keys = "use miles\x17metrs\x1b[De\x01só\x7fo \r";
        let submitted = Action::Submit("so use metres".into());
        assert_eq!(press(&mut Draft::default(), keys), Some(submitted));
    }

    #[test]
    fn a_paste_is_one_message() {
        let mut draft = Draft::default();
        assert_eq!(press(&mut draft, "one\r\n\ttwo\rthree"), None);
        let submitted = Action::Submit("one\n\ttwo\nthree".into());
        assert_eq!(press(&mut draft, "\r"), Some(submitted));
    }

    #[test]
    fn typing_is_undone_a_word_at_a_time() {
        let mut draft = Draft::default();
        for key in "ab cd\x1fX".chars() {
            press(&mut draft, &key.to_string());
        }
        assert_eq!(draft.take(), "abX");
    }

    #[test]
    fn escape_cancels_and_keeps_the_text() {
        let mut draft = Draft::default();
        assert_eq!(press(&mut draft, "keep\x1b"), Some(Action::Cancel));
        assert_eq!(draft.take(), "keep");
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn no_key_puts_a_control_in_the_text(mut keys in "([\x00-\x1f\x7f\\[O0-9~A-Hé ŉ]|\x1b[bcdfltu]|\x1b\\[[A-D]){0,40}") {
            let mut draft = Draft::default();
            while draft.feed(&mut keys).is_some() {}
            prop_assert!(!draft.take().contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        }
    }
}
